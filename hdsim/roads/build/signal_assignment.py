"""Which lanes each signal of the file speaks to, and where along them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hdsim.roads.build.lane_draft import PIECE, ROAD_S, LaneDraft, Piece
from hdsim.roads.opendrive.model import Network, Placement, Road, Signal
from hdsim.roads.opendrive.notes import IGNORED, Notebook
from hdsim.roads.opendrive.signs import OTHER

_POLE = ((0, 0),)  # CARLA's validity for a signal that acts only through its references


class Posting(NamedTuple):
    signal: Signal
    sample: float  # position along the lane, as an index of its samples
    all_lanes: bool  # the file does not narrow it to some lanes


def post_signals(
    network: Network, bundles: list[list[LaneDraft]], notebook: Notebook
) -> dict[LaneDraft, list[Posting]]:
    """For each lane that has any, its postings in the order of travel."""
    on_road = defaultdict[str, list[tuple[Piece, LaneDraft]]](list)
    for bundle in bundles:
        for lane in bundle:
            for piece in lane.pieces:
                on_road[piece.road.id].append((piece, lane))
    postings = defaultdict[LaneDraft, list[Posting]](list)
    for signal, road, placement in _placements(network, notebook):
        facing = [(piece, lane) for piece, lane in on_road[road.id] if _faces(placement, piece)]
        if not facing:
            notebook.add(IGNORED, "A signal faces no driving lane", f"signal {signal.id} on road {road.id}")
            continue
        # The sign may stand in a section of no length, or on the boundary between two.
        nearest = min((piece for piece, _ in facing), key=lambda piece: _distance(piece, placement.s)).section
        for piece, lane in facing:
            if piece.section == nearest:
                rows = np.flatnonzero(lane.samples[:, PIECE] == piece.number)[:: 1 if piece.forward else -1]
                road_s = lane.samples[rows, ROAD_S]
                if (
                    lane.junction is not None
                    or road_s[0] - 0.1 <= np.clip(placement.s, 0, road.length) <= road_s[-1] + 0.1
                ):
                    sample = float(np.interp(placement.s, road_s, rows))
                    postings[lane].append(Posting(signal, sample, not placement.validity))
    return {lane: sorted(found, key=lambda posting: posting.sample) for lane, found in postings.items()}


def _placements(network: Network, notebook: Notebook) -> Iterator[tuple[Signal, Road, Placement]]:
    signals: dict[str, Signal] = {}
    for road in network.roads.values():
        for signal in road.signals:
            if signal.meaning == OTHER:
                signals.setdefault(signal.id, signal)
                finding = "Signals other than lights for vehicles and stop, yield and speed signs have no effect"
                notebook.add(IGNORED, finding, f"signal {signal.id}")
            else:
                signals[signal.id] = signal
    referenced = set()
    for road in network.roads.values():
        for signal_id, placement in road.signal_references:
            if signal_id not in signals:
                notebook.add(IGNORED, "A reference names a signal that is not in the map", f"signal {signal_id}")
            elif signals[signal_id].meaning != OTHER:
                referenced.add(signal_id)
                yield signals[signal_id], road, placement
    for road in network.roads.values():
        for signal in road.signals:
            placement = signal.placement
            only_a_pole = placement.validity == _POLE or (road.junction is not None and not placement.validity)
            if signal.meaning != OTHER and not (only_a_pole and signal.id in referenced):
                yield signal, road, placement._replace(validity=()) if only_a_pole else placement


def _faces(placement: Placement, piece: Piece) -> bool:
    """Lane ids on one side of the road say the direction, and are more reliable than the orientation."""
    ranges = placement.validity
    if ranges and not any(low <= piece.lane <= high for low, high in ranges):
        return False
    one_sided = bool(ranges) and not min(low for low, _ in ranges) < 0 < max(high for _, high in ranges)
    return one_sided or placement.forward in (None, piece.forward)


def _distance(piece: Piece, s: float) -> float:
    section = piece.road.sections[piece.section]
    return max(section.start - s, s - section.end + 1e-9, 0.0)
