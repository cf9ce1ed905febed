"""Which of the file's lights, stop signs and yield signs governs each lane."""

from collections import defaultdict
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from hdsim.roads.build.chaining import split_bundle
from hdsim.roads.build.lane_draft import HEADING, LaneDraft
from hdsim.roads.build.pieces import NO_LENGTH
from hdsim.roads.build.signal_assignment import Posting
from hdsim.roads.opendrive import signs
from hdsim.roads.tables import LIGHT, STOP_SIGN, YIELD_SIGN

JUNCTION_REACH = 30.0  # m before a junction within which a signal is the junction's
_FAR_SIDE_REACH = 8.0  # m past a junction within which a light faces those who have yet to cross
_ONE_LINE = 6.0  # m within which signals share a stop line

_CONTROLS = {signs.LIGHT: LIGHT, signs.STOP: STOP_SIGN, signs.YIELD: YIELD_SIGN}  # the lowest value overrules


class Control(NamedTuple):
    kind: int
    signal_id: str
    s: float  # of the stop line


def place_controls(
    bundles: list[list[LaneDraft]], postings: dict[LaneDraft, list[Posting]], lights: bool
) -> tuple[list[list[LaneDraft]], dict[LaneDraft, Control]]:
    """A lane has one stop line, so the bundles come back split where they have more."""
    at_junctions = defaultdict[LaneDraft, list[Control]](list)
    far_side = defaultdict[LaneDraft, list[Control]](list)
    along_roads = defaultdict[LaneDraft, list[Posting]](list)
    for lane, found in postings.items():
        for posting in found:
            kind = _CONTROLS.get(posting.signal.meaning)
            if kind is None or (kind == LIGHT and not lights):
                continue
            control = Control(kind, posting.signal.id, 0.0)
            if connectors := _connectors_ahead(lane, posting):
                for connector in connectors:
                    at_junctions[connector].append(control)
            elif kind == LIGHT and (connector_behind := _connector_behind(lane, posting)):
                far_side[connector_behind].append(control)
            else:
                along_roads[lane].append(posting)
    controls = {lane: min(found, key=lambda control: control.kind) for lane, found in (far_side | at_junctions).items()}
    result = []
    for bundle in bundles:
        if along_roads.keys().isdisjoint(bundle):
            result.append(bundle)
            continue
        lines = sorted(posting.sample for lane in bundle for posting in along_roads.get(lane, ()))
        apart = np.diff([_distance(bundle[0], sample) for sample in lines]) > _ONE_LINE
        cuts = [round((first + second) / 2) for first, second in compress(pairwise(lines), apart)]
        parts = split_bundle(bundle, cuts)
        result += parts
        for rank, lane in enumerate(bundle):
            for posting in along_roads.get(lane, ()):
                index = int(np.searchsorted(cuts, posting.sample))
                part = parts[index][rank]
                s = _distance(part, posting.sample - [0, *cuts][index])
                control = Control(_CONTROLS[posting.signal.meaning], posting.signal.id, s)
                controls[part] = min(controls.get(part, control), control, key=lambda found: found.kind)
    return result, controls


def _distance(lane: LaneDraft, sample: float) -> float:
    return float(np.interp(sample, np.arange(len(lane.samples)), lane.distances()))


def _connectors_ahead(lane: LaneDraft, posting: Posting) -> list[LaneDraft]:
    if lane.junction is not None:
        return [lane]
    ahead = lane.distances()[-1] - _distance(lane, posting.sample)
    while ahead <= JUNCTION_REACH:
        entries = lane.bundle if posting.all_lanes else [lane]
        if connectors := [after for entry in entries for after in entry.next if after.junction is not None]:
            return connectors
        if not lane.next or len(lane.next[0].previous) > 1:
            break
        lane = lane.next[0]
        ahead += max(lane.distances()[-1], NO_LENGTH)
    return []


def _connector_behind(lane: LaneDraft, posting: Posting) -> LaneDraft | None:
    """The connector that runs straight at a light on the far side of its junction."""
    if _distance(lane, posting.sample) > _FAR_SIDE_REACH:
        return None
    for before in lane.previous:
        if before.junction is not None and np.cos(before.samples[0, HEADING] - lane.samples[0, HEADING]) > 0.7:
            return before
    return None
