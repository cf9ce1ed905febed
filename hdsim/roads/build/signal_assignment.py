"""Assigns OpenDRIVE's lights and signs to the lanes that they govern, and places each lane's stop line."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hdsim.roads.build.chaining import split_bundle
from hdsim.roads.build.lane_draft import HEADING, NO_LENGTH, PIECE, ROAD_S, WIDTH, LaneDraft, LanePiece, X, Y, Z
from hdsim.roads.opendrive.geometry import pose_at
from hdsim.roads.opendrive.model import Network, Placement, Road, Signal
from hdsim.roads.opendrive.notes import IGNORED, Notebook
from hdsim.roads.opendrive.object_signs import speed_objects
from hdsim.roads.opendrive.signs import JUNCTION_REACH
from hdsim.roads.tables import LIGHT, STOP_SIGN, YIELD_SIGN

_FAR_SIDE_REACH = 8.0  # m past a junction within which a light faces traffic that has yet to cross
_PRIORITY_REACH = 1000.0  # m
_ONE_LINE = 6.0  # m within which signals share a stop line
_SAMPLE_REACH = 8.0  # m from a place on a lane within which that lane has a sample

_CONTROLS = {"light": LIGHT, "stop": STOP_SIGN, "yield": YIELD_SIGN}  # of several controls, the lowest value wins
_POLE = ((0, 0),)  # CARLA's validity for a signal that acts only through its references


class LaneSignal(NamedTuple):
    signal: Signal
    sample: float  # position along the lane, as an index of its samples
    all_lanes: bool  # the file does not narrow it to some lanes


class StopLine(NamedTuple):
    kind: int
    signal_id: str
    s: float  # m along the lane


def assign_signals(network: Network, lanes: list[LaneDraft], notebook: Notebook) -> dict[LaneDraft, list[LaneSignal]]:
    """For each lane that has any, its signals in the order of travel."""
    on_road = defaultdict[str, list[tuple[LanePiece, LaneDraft]]](list)
    for lane in lanes:
        for piece in lane.pieces:
            on_road[piece.road.id].append((piece, lane))
    assigned = defaultdict[LaneDraft, list[LaneSignal]](list)
    for signal, road, placement in _placements(network, notebook):
        facing = [(piece, lane) for piece, lane in on_road[road.id] if _faces(placement, piece)]
        if not facing:
            notebook.add(IGNORED, "A signal faces no driving lane", f"signal {signal.id} on road {road.id}")
            continue
        # The sign may stand in a section of no length, or on the boundary between two.
        nearest = min((piece.section for piece, _ in facing), key=lambda section: section.distance_to(placement.s))
        s = np.clip(placement.s, 0, road.length)
        for piece, lane in facing:
            if piece.section is nearest:
                rows = np.flatnonzero(lane.samples[:, PIECE] == piece.number)[:: 1 if piece.forward else -1]
                road_s = lane.samples[rows, ROAD_S]
                if lane.junction is not None or road_s[0] - 0.1 <= s <= road_s[-1] + 0.1:
                    sample = float(np.interp(placement.s, road_s, rows))
                    assigned[lane].append(LaneSignal(signal, sample, not placement.validity))
    for lane, painted in _painted_stops(network, lanes, notebook):
        assigned[lane].append(painted)
    return {lane: sorted(found, key=lambda each: each.sample) for lane, found in assigned.items()}


def _placements(network: Network, notebook: Notebook) -> Iterator[tuple[Signal, Road, Placement]]:
    signals: dict[str, dict[str, Signal]] = {}  # by id and meaning
    for signal in (signal for road in network.roads.values() for signal in road.signals):
        meanings = signals.setdefault(signal.id, {})
        if signal.meaning == "other":
            finding = "Signals other than lights for vehicles and stop, yield, priority and speed signs have no effect"
            notebook.add(IGNORED, finding, f"type {signal.kind[:40] or 'none'}")
        else:
            meanings[signal.meaning] = signal
    referenced = set()
    for road in network.roads.values():
        for signal_id, placement in road.signal_references:
            if signal_id not in signals:
                notebook.add(IGNORED, "A reference names a signal that is not in the map", f"signal {signal_id}")
            # Maps for CARLA have `orientation` reversed. A reference on a one-way road can only be for its traffic.
            ways = {lane.forward for section in road.sections for lane in section.driving_lanes()}
            for signal in signals.get(signal_id, {}).values():
                referenced.add(signal_id)
                yield signal, road, placement._replace(forward=None) if len(ways) == 1 else placement
    for road in network.roads.values():
        for signal in road.signals:
            placement = signal.placement
            only_a_pole = placement.validity == _POLE or (road.junction is not None and not placement.validity)
            if signal.meaning != "other" and not (only_a_pole and signal.id in referenced):
                yield signal, road, placement._replace(validity=()) if only_a_pole else placement
        for signal in speed_objects(road):
            yield signal, road, signal.placement


def _painted_stops(
    network: Network, lanes: list[LaneDraft], notebook: Notebook
) -> Iterator[tuple[LaneDraft, LaneSignal]]:
    """Each painted stop with the lanes that it lies on, which need not be those of the road that lists it."""
    stops = [(road, stop) for road in network.roads.values() for stop in road.objects if stop.meaning == "stop"]
    if not stops:
        return
    tree = KDTree(np.concatenate([lane.samples[:, : Z + 1] for lane in lanes]), balanced_tree=False)
    owners = np.repeat(np.arange(len(lanes)), [len(lane.samples) for lane in lanes])
    for road, stop in stops:
        place, z, heading = pose_at(road, stop.s, stop.t)
        near = [lanes[n] for n in np.unique(owners[tree.query_ball_point((place.real, place.imag, z), _SAMPLE_REACH)])]
        under = {lane: sample for lane in near if (sample := _sample_under(lane, place, z)) is not None}
        read_from = [lane for lane in under if lane.junction is None] or [
            lane for lane in under if math.cos(lane.samples[round(under[lane]), HEADING] - heading - stop.heading) > 0.9
        ]
        if not read_from:
            notebook.add(IGNORED, "A painted stop lies on no driving lane", f"object {stop.id} on road {road.id}")
        signal = Signal(stop.id, "stop", math.nan, stop.t, Placement(stop.s, None, ()))
        for lane in read_from:
            for other in lane.bundle:
                yield other, LaneSignal(signal, under[lane], True)


def _sample_under(lane: LaneDraft, place: complex, z: float) -> float | None:
    """Where along a lane a place lies, as an index of its samples. None if it is not on the lane."""
    line = lane.samples[:, X] + 1j * lane.samples[:, Y]
    steps = np.diff(line)
    shares = np.clip(((place - line[:-1]) * steps.conj()).real / np.maximum(np.abs(steps) ** 2, 1e-12), 0, 1)
    misses = np.abs(line[:-1] + shares * steps - place)
    best = int(misses.argmin())
    on_it = misses[best] < lane.samples[best, WIDTH] / 2 and abs(lane.samples[best, Z] - z) < 2
    return best + float(shares[best]) if on_it else None


def _faces(placement: Placement, piece: LanePiece) -> bool:
    """Whether a signal applies to a piece. Lane ids on one side of the road are trusted over its orientation."""
    ranges = placement.validity
    if ranges and not any(low <= piece.lane <= high for low, high in ranges):
        return False
    one_sided = bool(ranges) and not min(low for low, _ in ranges) < 0 < max(high for _, high in ranges)
    return one_sided or placement.forward in (None, piece.forward)


def priority_connectors(lane_signals: dict[LaneDraft, list[LaneSignal]]) -> set[LaneDraft]:
    """The connectors of the next junction after each priority sign, which may stand well before it."""
    return {
        connector
        for lane, found in lane_signals.items()
        for assigned in found
        if assigned.signal.meaning == "priority"
        for connector in _connectors_ahead(lane, assigned, _PRIORITY_REACH)
    }


def place_controls(
    bundles: list[list[LaneDraft]], lane_signals: dict[LaneDraft, list[LaneSignal]], lights: bool
) -> tuple[list[list[LaneDraft]], dict[LaneDraft, StopLine]]:
    """The bundles, split so that no lane has more than one stop line, and the stop line of each lane that has one."""
    at_junctions = defaultdict[LaneDraft, list[StopLine]](list)
    far_side = defaultdict[LaneDraft, list[StopLine]](list)
    along_roads = defaultdict[LaneDraft, list[LaneSignal]](list)
    for lane, found in lane_signals.items():
        for assigned in found:
            kind = _CONTROLS.get(assigned.signal.meaning)
            if kind is None or (kind == LIGHT and not lights):
                continue
            control = StopLine(kind, assigned.signal.id, 0.0)
            if connectors := _connectors_ahead(lane, assigned):
                for connector in connectors:
                    at_junctions[connector].append(control)
            elif kind == LIGHT and (connector_behind := _connector_behind(lane, assigned)):
                far_side[connector_behind].append(control)
            else:
                along_roads[lane].append(assigned)
    controls = {lane: min(found, key=lambda control: control.kind) for lane, found in (far_side | at_junctions).items()}
    result = []
    for bundle in bundles:
        if along_roads.keys().isdisjoint(bundle):
            result.append(bundle)
            continue
        lines = sorted(assigned.sample for lane in bundle for assigned in along_roads.get(lane, ()))
        apart = np.diff([_distance(bundle[0], sample) for sample in lines]) > _ONE_LINE
        cuts = [round((first + second) / 2) for first, second in compress(pairwise(lines), apart)]
        parts = split_bundle(bundle, cuts)
        result += parts
        for rank, lane in enumerate(bundle):
            for assigned in along_roads.get(lane, ()):
                index = int(np.searchsorted(cuts, assigned.sample))
                part = parts[index][rank]
                s = _distance(part, assigned.sample - [0, *cuts][index])
                control = StopLine(_CONTROLS[assigned.signal.meaning], assigned.signal.id, s)
                controls[part] = min(controls.get(part, control), control, key=lambda found: found.kind)
    return result, controls


def _distance(lane: LaneDraft, sample: float) -> float:
    return float(np.interp(sample, np.arange(len(lane.samples)), lane.distances()))


def _connectors_ahead(lane: LaneDraft, assigned: LaneSignal, reach: float = JUNCTION_REACH) -> list[LaneDraft]:
    if lane.junction is not None:
        return [lane]
    ahead = lane.distances()[-1] - _distance(lane, assigned.sample)
    while ahead <= reach:
        entries = lane.bundle if assigned.all_lanes else [lane]
        if connectors := [after for entry in entries for after in entry.next if after.junction is not None]:
            return connectors
        if not lane.next or len(lane.next[0].previous) > 1:
            break
        lane = lane.next[0]
        ahead += max(lane.distances()[-1], NO_LENGTH)
    return []


def _connector_behind(lane: LaneDraft, assigned: LaneSignal) -> LaneDraft | None:
    """The connector that runs straight at a light on the far side of its junction."""
    if _distance(lane, assigned.sample) > _FAR_SIDE_REACH:
        return None
    for before in lane.previous:
        if before.junction is not None and np.cos(before.samples[0, HEADING] - lane.samples[0, HEADING]) > 0.7:
            return before
    return None
