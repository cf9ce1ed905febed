"""Surrogate safety measures between two tracks: clearance, TTC, post-encroachment time and RSS margins."""

import math
from typing import NamedTuple

from hdsim.geometry import reach, separation
from hdsim.jit import Record, Table, entry, kernel, record, table
from hdsim.metrics.tracks import POSE, along_path, between_rows, box_distance, least_gap, on_one_level

OWN_RESPONSE, OTHER_RESPONSE = 1.0, 2.0  # s; these and the next are the parameters of RSS
MAX_ACCEL, MIN_BRAKE, MAX_BRAKE, MIN_BRAKE_RIGHT_WAY = 3.5, 4.0, 8.0, 3.0  # m/s²
LATERAL_ACCEL, LATERAL_BRAKE = 0.2, 0.8  # m/s²
LATERAL_MARGIN = 0.1  # m

TTC_HORIZON = 6.0  # s
PET_HORIZON = 10.0  # s
RSS_RANGE = 100.0  # m
TTC_PRECISION = 0.01  # s
SUBSTEPS = 8  # samples per tick, when the worst moment is sought between two ticks
ALIGNED = math.cos(math.radians(45))  # RSS's distances are for traffic along the road, not across it


@kernel
def _approach(speed: float, response: float, accel: float, brake: float) -> float:
    """The distance covered by accelerating for the response time, and then braking to a stop if still closing."""
    return speed * response + 0.5 * accel * response**2 + max(speed + accel * response, 0.0) ** 2 / (2.0 * brake)


@kernel
def safe_following_gap(speed: float, lead_speed: float) -> float:
    return max(_approach(speed, OWN_RESPONSE, MAX_ACCEL, MIN_BRAKE) - lead_speed**2 / (2.0 * MAX_BRAKE), 0.0)


@kernel
def safe_oncoming_gap(speed: float, other_speed: float) -> float:
    """RSS's safe gap to an oncoming vehicle, which is taken to be the one on the wrong side of the road."""
    own = _approach(speed, OWN_RESPONSE, MAX_ACCEL, MIN_BRAKE_RIGHT_WAY)
    return own + _approach(other_speed, OTHER_RESPONSE, MAX_ACCEL, MIN_BRAKE)


@kernel
def safe_lateral_gap(closing: float, other_closing: float) -> float:
    """RSS's safe sideways gap, from each vehicle's sideways speed towards the other."""
    own = _approach(closing, OWN_RESPONSE, LATERAL_ACCEL, LATERAL_BRAKE)
    return max(own + _approach(other_closing, OTHER_RESPONSE, LATERAL_ACCEL, LATERAL_BRAKE) + LATERAL_MARGIN, 0.0)


class Margins(NamedTuple):
    """The worst margins, each with its time `_t`. One that does not apply is infinite, and its details are NaN."""

    clearance: float = math.inf  # m between the boxes
    clearance_t: float = math.nan
    ttc: float = math.inf  # s to a collision, if both kept their speeds along the paths that they really took
    ttc_t: float = math.nan
    closing_speed: float = math.nan  # m/s at that collision
    pet: float = math.inf  # s from one leaving a spot to the other entering it; positive if `own` passed first
    pet_t: float = math.nan  # when the second one entered
    own_arrival: float = math.nan  # when each one's centre came nearest to that spot
    other_arrival: float = math.nan
    spot_x: float = math.nan
    spot_y: float = math.nan
    pet_angle: float = math.nan  # radians between the paths there: near 0 one follows the other, and `pet` is its gap
    rss_longitudinal: float = math.inf  # m over the safe distance to an `other` ahead and not safely to one side
    rss_longitudinal_t: float = math.nan
    rss_lateral: float = math.inf  # m over the safe sideways distance, while the two are abreast
    rss_lateral_t: float = math.nan


_FOUND = record(*((name, "f8") for name in Margins._fields))


def pose_margins(own: Table, other: Table, dt: float) -> Margins:
    """The margins between two tracks. Each table comes from `poses_of`, with a row every `dt` s over any time span."""
    if not len(own) or not len(other):
        return Margins()
    found = table(1, _FOUND)
    found[0] = Margins()
    _measure(own, other, dt, table(2, POSE), found)
    return Margins(*found[0].tolist())


@kernel
def _note_clearance(own: Table, other: Table, row: int, shift: int, scratch: Table, found: Record) -> None:
    a, b = scratch[0], scratch[1]
    last = row + 1 == len(own) or row + 1 - shift == len(other)
    moved = 0.0 if last else own[row + 1].s - own[row].s + other[row + 1 - shift].s - other[row - shift].s
    if separation(own[row], other[row - shift]) - moved >= found.clearance:
        return
    for step in range(SUBSTEPS if moved > 0.05 and least_gap(own[row], other[row - shift]) < 5.0 else 1):
        between_rows(own, row + step / SUBSTEPS, a)
        between_rows(other, row - shift + step / SUBSTEPS, b)
        distance = box_distance(a, b)
        if distance < found.clearance:
            found.clearance, found.clearance_t = distance, a.t


@kernel
def _note_ttc(own: Table, other: Table, me: Record, it: Record, scratch: Table, found: Record) -> None:
    a, b, speeds = scratch[0], scratch[1], abs(me.speed) + abs(it.speed)
    if speeds < 0.1:
        return
    ahead = max(least_gap(me, it), 0.0) / speeds
    while ahead < min(found.ttc, TTC_HORIZON):
        if not (
            along_path(own, me.s + abs(me.speed) * ahead, a) and along_path(other, it.s + abs(it.speed) * ahead, b)
        ):
            return
        gap = separation(a, b)
        if gap <= 0.0 and on_one_level(a, b):
            found.ttc, found.ttc_t = ahead, me.t
            found.closing_speed = math.hypot(me.speed * a.cos - it.speed * b.cos, me.speed * a.sin - it.speed * b.sin)
            return
        # The gap cannot close sooner, even with a corner swinging round.
        ahead += max(0.7 * gap / speeds, TTC_PRECISION)


@kernel
def _note_rss(own: Table, me: Record, it: Record, path: Record, found: Record) -> None:
    """Distances are along and across the path of `own`, which stands for its lane."""
    s, along, across = me.s, (it.x - me.x) * me.cos + (it.y - me.y) * me.sin, 0.0
    if along < -0.5 * (me.length + it.length):
        return
    for _ in range(5):
        s += along
        known = along_path(own, s, path)
        along = (it.x - path.x) * path.cos + (it.y - path.y) * path.sin
        across = (it.y - path.y) * path.cos - (it.x - path.x) * path.sin
        if abs(along) < 0.1:
            break
    facing = it.cos * path.cos + it.sin * path.sin
    if not known or abs(along) >= 0.1 or not on_one_level(path, it) or (abs(facing) < ALIGNED and abs(it.speed) > 0.1):
        return
    gap = abs(s + along - me.s) - 0.5 * me.length - reach(it, path.cos, path.sin)
    drift = it.speed * (it.sin * path.cos - it.cos * path.sin)
    lateral = abs(across) - 0.5 * me.width - reach(it, -path.sin, path.cos)
    lateral -= safe_lateral_gap(0.0, -drift if across > 0.0 else drift)
    if gap < 0.0 and lateral < found.rss_lateral:
        found.rss_lateral, found.rss_lateral_t = lateral, me.t
    if lateral <= 0.0 and s > me.s:
        speed, onward = max(me.speed, 0.0), it.speed * facing
        gap -= safe_following_gap(speed, onward) if onward > -0.1 else safe_oncoming_gap(speed, -onward)
        if gap < found.rss_longitudinal:
            found.rss_longitudinal, found.rss_longitudinal_t = gap, me.t


@kernel
def _shared_rows(own: Table, other: Table, shift: int, most: int) -> tuple[int, int]:
    """A row of each track whose boxes overlap, nearest in time and at most `most` ticks apart; else (-1, -1)."""
    stride, best = 1e-3, (-1, -1)
    for row in range(1, len(other)):
        stride = max(stride, other[row].s - other[row - 1].s)
    for row in range(len(own)):
        at = max(row - shift - most, 0)
        while at <= min(row - shift + most, len(other) - 1):
            gap = least_gap(own[row], other[at])
            if gap <= 0.0 and separation(own[row], other[at]) <= 0.0 and on_one_level(own[row], other[at]):
                most, best = abs(at + shift - row) - 1, (row, at)
                at = max(at, row - shift - most - 1)
            at += max(int(min(gap / stride, 1e6)), 1)
    return best


@kernel
def _nearest_row(poses: Table, row: int, x: float, y: float) -> int:
    """The row at which the centre passes nearest to a spot that the box covers at `row`."""
    best, least = row, math.inf
    for way in (-1, 1):
        at = row
        while 0 <= at < len(poses) and abs(poses[at].s - poses[row].s) < poses[row].length + 3.0:
            distance = math.hypot(poses[at].x - x, poses[at].y - y)
            if distance < least - 1e-6:
                best, least = at, distance
            at += way
    return best


@kernel
def _point_towards(box: Record, x: float, y: float) -> tuple[float, float]:
    """The point of a box that is nearest to `x, y`."""
    along = min(max((x - box.x) * box.cos + (y - box.y) * box.sin, -0.5 * box.length), 0.5 * box.length)
    across = min(max((y - box.y) * box.cos - (x - box.x) * box.sin, -0.5 * box.width), 0.5 * box.width)
    return box.x + along * box.cos - across * box.sin, box.y + along * box.sin + across * box.cos


@kernel
def _note_pet(own: Table, other: Table, shift: int, dt: float, scratch: Table, found: Record) -> None:
    row, at = _shared_rows(own, other, shift, int(PET_HORIZON / dt + 0.5))
    if row < 0:
        return
    a, b = scratch[0], scratch[1]
    for step in range(-SUBSTEPS, SUBSTEPS + 1):
        between_rows(own, row + step / SUBSTEPS, a)
        for other_step in range(-SUBSTEPS, SUBSTEPS + 1):
            between_rows(other, at + other_step / SUBSTEPS, b)
            if abs(b.t - a.t) < abs(found.pet) and separation(a, b) <= 0.0:
                found.pet, found.pet_t = b.t - a.t, max(a.t, b.t)
    x, y = other[at].x, other[at].y
    for _ in range(4):  # projecting onto each box in turn converges on a point inside both
        x, y = _point_towards(own[row], x, y)
        x, y = _point_towards(other[at], x, y)
    me, it = own[_nearest_row(own, row, x, y)], other[_nearest_row(other, at, x, y)]
    found.spot_x, found.spot_y, found.own_arrival, found.other_arrival = x, y, me.t, it.t
    found.pet_angle = abs(math.atan2(me.cos * it.sin - me.sin * it.cos, me.cos * it.cos + me.sin * it.sin))


@entry
def _measure(own: Table, other: Table, dt: float, scratch: Table, results: Table) -> None:
    found, shift = results[0], math.floor((other[0].t - own[0].t) / dt + 0.5)
    for row in range(max(shift, 0), min(len(own), len(other) + shift)):
        me, it = own[row], other[row - shift]
        if on_one_level(me, it):
            _note_clearance(own, other, row, shift, scratch, found)
        _note_ttc(own, other, me, it, scratch, found)
        if least_gap(me, it) < RSS_RANGE:
            _note_rss(own, me, it, scratch[0], found)
    _note_pet(own, other, shift, dt, scratch, found)
