"""Applies speed signs: along their lanes, straight on through junctions, and throughout a zone."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from hdsim.roads.build.lane_draft import HEADING, LIMIT, USUAL_LIMIT, LaneDraft
from hdsim.roads.build.signal_assignment import LaneSignal
from hdsim.roads.opendrive.model import Values

_MOST_TURN = math.radians(45)  # of a connector that goes straight on
_TURN_MARGIN = math.radians(15)  # by which it may turn more than the straightest of its approach
_RECORD_REACH = 2  # samples after a sign within which a new record belongs with it


class _Posted(NamedTuple):
    """The last sign that a driver has passed."""

    limit: float  # m/s; NaN if it ends a limit
    zone: bool
    unsigned: float  # m/s that would hold at the sign without it
    usual: float  # m/s by the type of road there, or NaN


def apply_speed_signs(lanes: list[LaneDraft], signs: dict[LaneDraft, list[LaneSignal]]) -> None:
    """Overwrite the limits, which must be complete, wherever a sign holds."""
    if not signs:
        return
    entering: dict[LaneDraft, _Posted] = {}
    # A zone's sign at a junction's exit is for all who leave that way, whichever connector the file has put it on.
    at_exit = {
        lane
        for lane, found in signs.items()
        if lane.junction is not None and found[-1].signal.zone and found[-1].sample > len(lane.samples) * 2 / 3
    }
    sources = dict(pair for lane in lanes if lane is lane.bundle[0] for pair in _sources(lane.bundle, at_exit))
    pending = deque(signs)
    for_signs = {lane: signs.get(lane, []) for lane in lanes}
    while pending:
        lane = pending.popleft()
        if leaving := _along(lane, entering.get(lane), for_signs[lane])[1]:
            for after in _onward(lane):
                if sources.get(after) is lane and after not in entering:
                    entering[after] = leaving
                    pending.append(after)
    _spread_zones(lanes, for_signs, entering)
    for lane in lanes:
        if lane in entering or lane in signs:
            lane.samples[:, LIMIT] = _along(lane, entering.get(lane), for_signs[lane])[0]


def _onward(lane: LaneDraft) -> list[LaneDraft]:
    return [other for after in lane.next for other in after.bundle]


def _along(lane: LaneDraft, entering: _Posted | None, signs: list[LaneSignal]) -> tuple[Values, _Posted | None]:
    """A lane's limits, and the sign that still holds at its end.

    A sign holds until the next, or until the type of road changes. A change in the file's own records ends it too,
    but in a zone a lower record only caps it.
    """
    unsigned, usual = lane.samples[:, LIMIT], lane.samples[:, USUAL_LIMIT]
    stretches = [(0, 0, entering)] if entering else []
    for sign in signs:
        first = math.ceil(sign.sample - 1e-6)
        at = min(first + _RECORD_REACH, len(unsigned) - 1)
        stretches.append((first, at, _Posted(sign.signal.speed, sign.signal.zone, unsigned[at], usual[at])))
    limits, leaving = unsigned.copy(), None
    for first, at, posted in stretches:
        ended = np.abs(usual - posted.usual) > 0
        if not posted.zone:
            ended |= np.abs(unsigned - posted.unsigned) > 1e-6
        ended[:at] = False
        holds = ~np.logical_or.accumulate(ended)
        signed = np.where(posted.zone & (unsigned < posted.unsigned), np.minimum(unsigned, posted.limit), posted.limit)
        limits[first:] = np.where(holds & ~np.isnan(signed), signed, unsigned)[first:]
        leaving = posted if holds[-1] else None
    return limits, leaving


def _turn(lane: LaneDraft) -> float:
    """Radians that a connector turns. Zero for any other lane."""
    if lane.junction is None:
        return 0.0
    return abs(math.remainder(lane.samples[-1, HEADING] - lane.samples[0, HEADING], math.tau))


def _approach(lane: LaneDraft) -> list[LaneDraft]:
    """The bundle from which a connector comes. For any other lane, its own."""
    return lane.previous[0].bundle if lane.junction is not None and lane.previous else lane.bundle


def _goes_straight(lane: LaneDraft) -> bool:
    if lane.junction is None:
        return True
    ways = [after for entry in _approach(lane) for after in entry.next] if lane.previous else [lane]
    if len({id(after.bundle) for way in ways for after in way.next}) == 1 and len(ways) >= _arrivals(lane):
        return True  # a mere bend
    return _turn(lane) < min(_MOST_TURN, min(map(_turn, ways)) + _TURN_MARGIN)


def _arrivals(connector: LaneDraft) -> int:
    return len({before for after in _onward(connector) for before in after.previous})


def _sources(bundle: list[LaneDraft], at_exit: set[LaneDraft]) -> list[tuple[LaneDraft, LaneDraft]]:
    """Each lane of a bundle with the lane whose sign it keeps: the nearest on the main road that leads straight in."""
    arrivals = [
        (rank, before)
        for rank, lane in enumerate(bundle)
        for before in lane.previous
        if lane.junction is not None or before in at_exit or _goes_straight(before)
    ]
    if not arrivals:
        return []
    main = min(
        (before for _, before in arrivals),
        key=lambda before: (before not in at_exit, before.pieces[-1].ramp, -len(_approach(before)), _turn(before)),
    )
    arrivals = [(rank, before) for rank, before in arrivals if _approach(before) is _approach(main)]
    return [
        (lane, min(arrivals, key=lambda arrival: (abs(arrival[0] - rank), _turn(arrival[1])))[1])
        for rank, lane in enumerate(bundle)
    ]


def _spread_zones(
    lanes: list[LaneDraft], signs: dict[LaneDraft, list[LaneSignal]], entering: dict[LaneDraft, _Posted]
) -> None:
    """Carry a zone's limit round corners, into streets that have a higher one and that nobody enters without a sign."""
    settled = set(entering)
    pending = deque(lane for lane in lanes if not any(other.previous for other in lane.bundle))
    while pending:
        lane = pending.popleft()
        if lane not in settled:
            settled.add(lane)
            pending += [] if signs[lane] else _onward(lane)
    pending += [lane for lane in lanes if lane in entering or signs[lane]]
    while pending:
        lane = pending.popleft()
        leaving = _along(lane, entering.get(lane), signs[lane])[1]
        if leaving is None or not leaving.zone:
            continue
        for after in _onward(lane):
            lowest = entering[after].limit if after in entering else after.samples[0, LIMIT]
            if after not in settled and leaving.limit < lowest:
                entering[after] = leaving
                pending.append(after)
