"""Legitimate reasons for the stack to wait, to brake or to leave its lane, as masks over its drive."""

import math
from typing import NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID, OBSTACLE, PEDESTRIAN
from hdsim.jit import Floats, Ints, Table
from hdsim.metrics.tracks import OTHER_LEVEL
from hdsim.roads.tables import LIGHT, STOP_SIGN, positions
from hdsim_sim.review.drive import IN_RANGE, EgoDrive, Mask, true_runs

IN_THE_WAY = 15.0  # m ahead of the bumper, at a standstill
LOOK_AHEAD = 4.0  # s for which everybody is taken to keep their velocity
NEAR, FIRM_BRAKING = 10.0, 2.5  # m and m/s²; a threat is within NEAR, plus the distances to react and brake
DRAWING_AWAY, RUSHING = 2.0, 5.0  # m/s faster than the stack: of a vehicle that pulls away; that rushes up behind
IMMINENT = 2.0  # s
JUNCTION_EXIT = 8.0  # m beyond a junction that must be free before entering it
ROOM = 0.5  # m beside the stack's vehicle within which somebody is in its way; twice that in a junction
WIDE_BERTH, FROM_PEOPLE = 0.8, 2.5  # m within which a vehicle, and a pedestrian, may be a threat
ACROSS = math.radians(30)  # angle to the route; a vehicle that moves at less is leaving, and not in the way
QUEUEING = 4.0  # m/s, below which somebody ahead is not leaving
GAP_NEEDED = 5.0  # s for which the way must stay free of traffic across it
AT_A_SIGN = 8.0  # s that a stop at a sign may take, with slowing down and moving off
REACTION, EMERGENCY_BRAKING = 0.5, 5.0  # s and m/s² by which to judge whether the stack could have braked
FORESIGHT = 6.0  # s before an emergency, in which it might have been seen coming
SURPRISE = 2.0  # m/s that a vehicle ahead must have lost, since it could be foreseen, to make an emergency
_WINDOW = np.arange(-39, 160, 3)  # offsets from the stack's station, among which an actor's nearest is sought
_AT_ONCE = 4096  # rows handled in one vectorised step


class _RouteBoxes(NamedTuple):
    """Other actors' boxes, in terms of the route."""

    gap: Floats  # m along the route from the stack's front bumper
    aside: Floats  # m from the strip that the stack would sweep; infinite on another level
    facing: Floats  # the cosine of the angle to the route
    station: Ints


def _others(drive: EgoDrive, wanted: Mask, within: Floats) -> tuple[Table, Ints]:
    """The rows of whoever is within so many metres at the wanted samples, and the sample of each."""
    ticks, rows = drive.own["tick"], drive.rows
    samples = np.minimum(np.searchsorted(ticks, rows["tick"]), len(ticks) - 1)
    kept = np.flatnonzero(wanted[samples] & (ticks[samples] == rows["tick"]) & (rows["id"] != EGO_ID))
    rows, samples = rows.take(kept), samples[kept]
    near = np.flatnonzero(np.abs(positions(rows) - drive.places[samples]) < within[samples] + rows["length"])
    return rows.take(near), samples[near]


def _on_route(drive: EgoDrive, rows: Table, samples: Ints, later: float = 0.0, as_driven: bool = False) -> _RouteBoxes:
    """Boxes on the route, `later` s on. With `as_driven`, a stack beside its route also sweeps the strip it is in."""
    line, headings = drive.line, np.exp(1j * rows["heading"].astype(float))
    places, station = positions(rows) + later * rows["speed"] * headings, np.zeros(len(rows), np.int32)
    furthest = 1.6 * np.abs(places - drive.places[samples]).max(initial=0.0)  # along a half circle
    about = _WINDOW[np.abs(_WINDOW) <= furthest + 3]
    for first in range(0, len(rows), _AT_ONCE):
        part = slice(first, first + _AT_ONCE)
        window = np.clip(drive.stations[samples[part], None] + about, 0, len(line.points) - 1)
        station[part] = window[np.arange(len(window)), np.abs(line.points[window] - places[part, None]).argmin(axis=1)]
    offset, turned = (places - line.points[station]) / line.tangents[station], headings / line.tangents[station]
    cos, sin, length, width = np.abs(turned.real), np.abs(turned.imag), rows["length"] / 2, rows["width"] / 2
    own = drive.own[0]
    gap = line.s[station] + offset.real - length * cos - width * sin - drive.reached[samples] - own["length"] / 2
    here = drive.stations[samples]
    beside = ((drive.places[samples] - line.points[here]) / line.tangents[here]).imag * as_driven
    across = np.minimum(np.abs(offset.imag), np.abs(offset.imag - beside))
    aside = across - length * sin - width * cos - own["width"] / 2
    level = np.abs(rows["z"] - drive.route.points[station, 2]) < OTHER_LEVEL
    return _RouteBoxes(gap, np.where(level, aside, np.inf), turned.real, station)


def widened(drive: EgoDrive, mask: Mask, before: float, after: float) -> Mask:
    """The mask, made true also for so many seconds before and after."""
    wide = mask.copy()
    for run in true_runs(mask):
        wide[max(run.start - drive.samples(before), 0) : run.stop + drive.samples(after)] = True
    return wide


def _reach(drive: EgoDrive) -> Floats:
    return IN_THE_WAY + LOOK_AHEAD * np.abs(drive.speed)


def _faces(drive: EgoDrive, line: float, reach: Floats) -> Mask:
    gap = line - drive.reached - drive.own["length"][0] / 2
    return (line > drive.reached - 1.0) & (gap < reach)


def at_a_light(drive: EgoDrive) -> Mask:
    """Whether a light just ahead is other than green."""
    waits = np.zeros(len(drive.t), bool)
    for line, control, signal in drive.stop_lines:
        if control == LIGHT:
            waits |= _faces(drive, line, _reach(drive)) & ~drive.is_green(signal)
    return waits


def at_a_sign(drive: EgoDrive, slow: Mask) -> Mask:
    """Whether the stack comes up to a stop or yield sign, or has not been slow there for longer than a stop takes."""
    waits = np.zeros(len(drive.t), bool)
    for line, control, _ in drive.stop_lines:
        if control >= STOP_SIGN:
            faces = _faces(drive, line, _reach(drive))
            waits |= faces & (np.cumsum(faces & slow) <= drive.samples(AT_A_SIGN))
    return waits


def must_brake_for_a_line(drive: EgoDrive) -> Mask:
    """Whether a sign, or a light that is other than green, is near enough to call for braking."""
    reach, must = NEAR + np.abs(drive.speed) + drive.speed**2 / (2.0 * FIRM_BRAKING), np.zeros(len(drive.t), bool)
    for line, control, signal in drive.stop_lines:
        must |= _faces(drive, line, reach) & (~drive.is_green(signal) if control == LIGHT else True)
    return must


def _free_up_to(drive: EgoDrive) -> Floats:
    """How far ahead the way must be free. A junction is entered only if it can be left."""
    s, front = drive.line.s, drive.reached + drive.own["length"][0] / 2
    reach = _reach(drive)
    needed = reach.copy()
    for junction in true_runs(drive.in_junction):
        entry, way_out = s[junction.start] - front, s[junction.stop - 1] + JUNCTION_EXIT - front
        needed = np.where(entry < reach, np.maximum(needed, way_out), needed)
    return needed


def held_up(drive: EgoDrive, wanted: Mask) -> tuple[Mask, Mask]:
    """Of the wanted samples: whether somebody is in the stack's way, and whether something that is parked is."""
    needed = _free_up_to(drive)
    rows, samples = _others(drive, widened(drive, wanted, 0.0, GAP_NEEDED), needed + drive.own["length"][0])
    seen, lanes = _on_route(drive, rows, samples, as_driven=True), drive.route.point_lanes
    on_it = seen.aside < ROOM * (1 + drive.in_junction[seen.station])
    on_it &= (seen.gap > -drive.own["length"][0] / 2) & (seen.gap < needed[samples])
    standing = on_it & (np.abs(rows["speed"]) < QUEUEING)
    bundles, own_lanes = drive.road_map.roads.lanes["bundle"], lanes[drive.stations[samples]]
    next_lane = (lanes[seen.station] != own_lanes) & (bundles[lanes[seen.station]] == bundles[own_lanes])
    passing = on_it & ~standing & ((seen.facing < math.cos(ACROSS)) | next_lane)
    held = widened(drive, drive.marking(samples[standing]), 0.5, 0.5)
    held |= widened(drive, drive.marking(samples[passing]), GAP_NEEDED, 0.0)
    return held & wanted, drive.marking(samples[standing & (rows["kind"] == OBSTACLE)]) & wanted


def in_traffic(drive: EgoDrive, wanted: Mask) -> Mask:
    """Of the wanted samples: whether somebody is near the stack's way ahead, at any speed, and is not drawing away."""
    needed, length = _free_up_to(drive), drive.own["length"][0]
    rows, samples = _others(drive, wanted, needed + length)
    seen = _on_route(drive, rows, samples)
    ahead = (seen.aside < WIDE_BERTH * (1 + drive.in_junction[seen.station])) & (seen.gap > -length)
    ahead &= (seen.gap < needed[samples]) & (rows["speed"] * seen.facing < drive.speed[samples] + DRAWING_AWAY)
    return drive.marking(samples[ahead])


def threatened(drive: EgoDrive, wanted: Mask, headway: float = 1.0, ahead_only: bool = False) -> Mask:
    """Of the wanted samples: whether somebody is near the stack's way, or is heading into it, and may be met there.

    `headway` is the seconds of its own travel that the stack may want to keep free, beyond what it takes to brake.
    """
    rows, samples = _others(drive, wanted, np.full(len(wanted), IN_RANGE))
    berth = np.where(rows["kind"] == PEDESTRIAN, FROM_PEOPLE, WIDE_BERTH)
    return drive.marking(samples[_threats(drive, rows, samples, berth, headway, ahead_only)])


def in_an_emergency(drive: EgoDrive, wanted: Mask) -> Mask:
    """Of the wanted samples: whether a threat is imminent that the stack could not have braked for in good time."""
    rows, samples = _others(drive, widened(drive, wanted, FORESIGHT, 0.0), np.full(len(wanted), IN_RANGE))
    now = _on_route(drive, rows, samples)
    along = rows["speed"] * now.facing
    closing = np.maximum(np.abs(drive.speed[samples]) - along, 0.0)
    urgent = _threats(drive, rows, samples, np.full(len(rows), WIDE_BERTH), 0.0, False)
    urgent &= now.gap < NEAR + closing * np.maximum(IMMINENT, REACTION + closing / (2.0 * EMERGENCY_BRAKING))
    ahead, nearest = (now.aside < WIDE_BERTH) & (now.gap > 0.0), np.full(len(wanted), np.inf)
    np.minimum.at(nearest, samples[ahead], now.gap[ahead])  # the nearest one ahead may hide the rest
    foreseen = ahead & (now.gap == nearest[samples]) & (along > -SURPRISE / 2)
    foreseen &= now.gap > closing * (REACTION + closing / (2.0 * EMERGENCY_BRAKING))
    for actor in np.unique(rows["id"][urgent]):
        its = rows["id"] == actor
        urgent[its] &= along[its] < np.minimum.accumulate(np.where(foreseen[its], along[its], np.inf)) - SURPRISE
    return drive.marking(samples[urgent]) & wanted


def _threats(drive: EgoDrive, rows: Table, samples: Ints, berth: Floats, headway: float, ahead_only: bool) -> Mask:
    speed = np.abs(drive.speed[samples])
    now, alongside = _on_route(drive, rows, samples, 0.0, ahead_only), drive.own["length"][0] + rows["length"]
    closing = speed - rows["speed"] * now.facing
    reach = NEAR + np.maximum(headway * speed, closing) + np.maximum(closing, 0.0) ** 2 / (2.0 * FIRM_BRAKING)
    near = (now.gap > -alongside) & (now.gap < reach) & ((closing > -DRAWING_AWAY) | (now.gap < 0.0) & (not ahead_only))
    runs_into_it = (closing < -RUSHING) & (now.gap <= -alongside) & (now.gap + alongside > IMMINENT * closing)
    threat = (near if ahead_only else near | runs_into_it) & (now.aside < berth)
    for later in np.arange(0.5, LOOK_AHEAD + 0.1, 0.5):
        then = _on_route(drive, rows, samples, later, ahead_only)
        threat |= near & (then.aside < berth) & (then.gap > -alongside) & (then.gap < NEAR + speed * (later + IMMINENT))
    return threat
