"""Traffic violations of the stack: red lights, stop signs, speeding, and leaving its lane, the road or its route."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from hdsim.metrics.route_monitor import JUNCTION_MARGIN
from hdsim.metrics.tracks import OTHER_LEVEL
from hdsim.roads.tables import positions
from hdsim_sim.review.drive import EgoDrive, Mask, Points, Violation, true_runs, violation
from hdsim_sim.review.excuses import in_an_emergency, threatened, widened

GROSSLY, AND_BY = 1.2, 10.0 / 3.6  # speeding is over this many times the limit, and over it by these m/s
SUSTAINED = 3.0  # s
SLOWING = 0.5  # m/s² of braking from which the stack counts as coming down to the limit
ON_THE_ROUTE = 0.9  # m from the route's line, within which the lanes need not be checked
OVER_THE_LINE = 0.3  # m by which its centre may be outside the lanes, and its side outside its lane
OVER_THE_EDGE = 0.5  # m by which its side may be off the carriageway
AGAINST = -0.5  # cosine of the angle between its motion and a lane
TURNED_ROUND = -0.7  # cosine of the angle between its heading and its route
OFF_ROAD_METRES, WRONG_WAY_METRES = 3.0, 6.0
STRADDLING_SECONDS, STRADDLING_METRES = 5.0, 30.0  # least unbroken straddling: more than a lane change takes
ROLLING = 1.0  # m/s
PULLING_OUT, GETTING_BACK = 1.0, 5.0  # s before and after a threat
OVERTAKING = 2.0  # s behind a vehicle, from where the stack may pull out round it
WIDEST_SWERVE = 6.0  # m from its route; no threat calls for leaving the road by more
SAME_EXCURSION = 5.0  # s
THROWN_OFF = 10.0  # s after a collision, in which leaving the road or the route is put down to it
_NEAREST = 24  # lane points that are looked up around each sample

_RUN = {"red_light": ("red_light", "ran a red light"), "stop_infraction": ("stop_sign", "ran a stop sign")}


def lines_run(events: Iterable[dict[str, Any]]) -> Iterator[Violation]:
    """The red lights and stop signs that `RouteMonitor` saw the stack run. A late pass on amber costs only points."""
    for event in events:
        if event["kind"] in _RUN and not event.get("lawful"):
            kind, text = _RUN[event["kind"]]
            yield violation(kind, event["t"], event["x"], event["y"], event["place"], text)


def speeding(drive: EgoDrive) -> Iterator[Violation]:
    limit, speed = drive.road["limit"][drive.stations].astype(float), np.abs(drive.speed)
    for lane in np.unique(drive.own["lane"][speed > GROSSLY * limit]):
        beside = (drive.own["lane"] == lane) & (drive.route.point_lanes[drive.stations] != lane) & (lane >= 0)
        limit[beside] = np.maximum(limit[beside], drive.road_map.lane_points(lane)["limit"].max())
    over = speed > np.maximum(GROSSLY * limit, limit + AND_BY)
    keeps_it_up = over & (np.diff(speed, append=speed[-1]) > -SLOWING * drive.step)
    for period in true_runs(over):
        if keeps_it_up[period].sum() >= drive.samples(SUSTAINED):
            worst = period.start + int((speed - limit)[period].argmax())
            seconds = (period.stop - period.start) * drive.step
            text = f"drove at up to {3.6 * speed[worst]:.0f} km/h where the limit is {3.6 * limit[worst]:.0f}"
            text += f", speeding for {seconds:.0f} s"
            yield drive.violation("speeding", period.start, text, speed=speed[worst] - limit[worst], duration=seconds)


def _offsets(drive: EgoDrive) -> Points:
    """The stack's offsets from its station: along the route, and to the left of it."""
    return (drive.places - drive.line.points[drive.stations]) / drive.line.tangents[drive.stations]


class _Departures(NamedTuple):
    off_road: Mask  # outside the lanes
    off_carriageway: Mask  # and not on a shoulder either
    wrong_way: Mask  # it moves against every lane that it is in
    straddling: Mask  # it is over the line between two lanes


def _departures(drive: EgoDrive) -> _Departures:
    line, roads = drive.line, drive.road_map.roads
    found = _Departures(*np.zeros((len(_Departures._fields), len(drive.t)), bool))
    offset = _offsets(drive)
    motion = np.exp(1j * drive.own["heading"].astype(float)) * np.sign(drive.speed)
    far = (np.abs(offset.imag) > ON_THE_ROUTE) | (np.abs(offset.real) > 2.0)
    doubt = np.flatnonzero(far | ((motion / line.tangents[drive.stations]).real < AGAINST))
    if not len(doubt):
        return found
    own, inside = drive.own[doubt], np.ones(len(roads.points), bool)
    for axis in "xy":
        inside &= (roads.points[axis] > own[axis].min() - 20.0) & (roads.points[axis] < own[axis].max() + 20.0)
    points = roads.points.take(np.append(np.flatnonzero(inside), [0] * _NEAREST))
    tree = scipy.spatial.KDTree(np.column_stack([points[axis] for axis in "xyz"]), balanced_tree=False)
    near = points.take(tree.query(np.column_stack([own[axis] for axis in "xyz"]), _NEAREST)[1])
    tangents = near["cos"] + 1j * near["sin"]
    offset = (drive.places[doubt, None] - positions(near)) / tangents
    abreast = (np.abs(offset.real) < 1.5) & (np.abs(near["z"] - own["z"][:, None]) < OTHER_LEVEL)
    aside, connector = np.abs(offset.imag), roads.lanes["junction"][near["lane"]] >= 0
    edge = np.where(offset.imag > 0.0, near["room_left"], near["room_right"])
    paved = abreast & (aside + own["width"][0] / 2 < edge + OVER_THE_EDGE)
    in_lane = paved & (aside < near["half_width"] + OVER_THE_LINE)
    in_lane = abreast & np.where(connector, aside < near["half_width"] + JUNCTION_MARGIN, in_lane)
    against = (motion[doubt, None] / tangents).real < AGAINST
    found.off_road[doubt] = ~in_lane.any(axis=1)
    found.off_carriageway[doubt] = ~(in_lane | paved & ~connector).any(axis=1)
    found.wrong_way[doubt] = (in_lane & against).any(axis=1) & ~(in_lane & ~against).any(axis=1)
    half, in_a_road = own["width"][0] / 2, abreast & ~connector
    fits = aside < np.maximum(near["half_width"] - half, 0.0) + OVER_THE_LINE
    under = in_a_road & (aside < near["half_width"] + half - OVER_THE_LINE)
    on_its_right = (offset.imag > 0.0) != against
    found.straddling[doubt] = (under & on_its_right).any(axis=1) & (under & ~on_its_right).any(axis=1)
    found.straddling[doubt] &= ~(abreast & fits).any(axis=1)
    return found


def _excursions(
    drive: EgoDrive, mask: Mask, allowed: float, headway: float, too_far: Mask
) -> Iterator[tuple[int, float]]:
    """The first sample and the metres of each excursion that is longer than allowed, and than a threat called for."""
    metres = np.abs(drive.speed) * drive.step * mask
    for period in true_runs(widened(drive, mask, 0.0, SAME_EXCURSION)):
        if metres[period].sum() < allowed:
            continue
        threats = threatened(drive, widened(drive, drive.marking(period), PULLING_OUT, 0.0), headway)
        excused = widened(drive, threats, PULLING_OUT, GETTING_BACK)
        excused = excused & ~too_far | [drive.is_after_impact(t, THROWN_OFF) for t in drive.t]
        if not excused[period.start] or metres[period][~excused[period]].sum() >= allowed:
            yield period.start, float(metres[period].sum())


def _straddles(drive: EgoDrive, mask: Mask) -> Iterator[Violation]:
    metres = np.abs(drive.speed) * drive.step

    def is_sustained(part: Mask, first: int = 0) -> bool:
        return any(
            np.sum(np.abs(drive.speed[first:][run]) > ROLLING) >= drive.samples(STRADDLING_SECONDS)
            and metres[first:][run].sum() >= STRADDLING_METRES
            for run in true_runs(part)
        )

    if not is_sustained(mask):
        return
    threats = threatened(drive, widened(drive, mask, GETTING_BACK, PULLING_OUT), OVERTAKING)
    mask = mask & ~widened(drive, threats, PULLING_OUT, GETTING_BACK)
    mask &= [not drive.is_after_impact(t, THROWN_OFF) for t in drive.t]
    for period in true_runs(widened(drive, mask, 0.0, SAME_EXCURSION)):
        if is_sustained(mask[period], period.start):
            driven = float(metres[period][mask[period]].sum())
            text = f"drove {driven:.0f} m astride a lane line, with nothing to get round"
            yield drive.violation("straddling", period.start, text, distance=driven)


def leaving_the_lanes(drive: EgoDrive) -> Iterator[Violation]:
    off_road, off_carriageway, wrong_way, straddling = _departures(drive)
    too_far = np.abs(_offsets(drive).imag) > WIDEST_SWERVE
    if off_carriageway.any():
        emergency = in_an_emergency(drive, widened(drive, off_carriageway, GETTING_BACK, PULLING_OUT))
        too_far |= off_carriageway & ~widened(drive, emergency, PULLING_OUT, GETTING_BACK)
    for first, metres in _excursions(drive, off_road, OFF_ROAD_METRES, 0.0, too_far):
        yield drive.violation("off_road", first, f"drove {metres:.0f} m off the road without need", distance=metres)
    for first, metres in _excursions(drive, wrong_way, WRONG_WAY_METRES, OVERTAKING, np.zeros_like(wrong_way)):
        how = "reversed" if drive.speed[first] < 0.0 else "drove"
        text = f"{how} {metres:.0f} m against the direction of its lane, with nothing to get round"
        yield drive.violation("wrong_way", first, text, distance=metres)
    yield from _straddles(drive, straddling & ~wrong_way)


def leaving_the_route(drive: EgoDrive, status: str) -> Iterator[Violation]:
    """Off-route violations. Turning round counts, so that it shows in an episode too short for getting far away."""
    if status == "deviated":
        if not drive.is_after_impact(drive.t[-1], THROWN_OFF):
            yield drive.violation("off_route", -1, "left its route")
        return
    facing = np.exp(1j * drive.own["heading"].astype(float)) * np.sign(drive.route.speed or 1.0)  # or it is to reverse
    turned = (facing / drive.line.tangents[drive.stations]).real < TURNED_ROUND
    for first in np.flatnonzero(turned)[:1].tolist():
        if not drive.is_after_impact(drive.t[first], THROWN_OFF):
            yield drive.violation("off_route", first, "turned round, and faced back along its route")
