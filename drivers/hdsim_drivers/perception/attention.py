"""Where a driver looks: down its own path, at the junction that it is coming to, and behind before a manoeuvre."""

import math

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.jit import Record, kernel, record
from hdsim.roads.locate import pose_at
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.courses import gate_of
from hdsim_drivers.controller.mind import MAX_PATH
from hdsim_drivers.scene import MAX_SEEN

MIRROR_RANGE = 90.0  # m
WATCHED = 2  # junctions at once
APPROACH_SECONDS = 9.0  # within which traffic coming to a watched junction matters

SPOT = record(("x", "f8"), ("y", "f8"), ("junction", "i4"))
NOTICED = record(("rank", "f8"), ("distance", "f8"), ("index", "i4"))

GAZE = record(
    ("spots", SPOT, (WATCHED,)),
    ("noticed", NOTICED, (MAX_SEEN,)),
    ("ahead", "f8"),  # m down its own lane that matter
    ("radius", "f8"),  # m within which anything does
    ("bundles", "i4", (MAX_PATH,)),
    ("bundle_count", "i4"),
    ("spot_count", "i4"),
    ("count", "i4"),
    ("mirrors", "?"),
)


@kernel
def direct_gaze(roads: Roads, mind: Record, speed: float, gaze: Record) -> None:
    path = mind.path
    gaze.ahead = 28.0 + speed * (3.0 + speed / 6.0)
    gaze.mirrors = mind.intent != 0 or mind.changing != 0 or mind.wants_to_pass
    gaze.bundle_count = gaze.spot_count = gaze.count = 0
    watch_within = 22.0 + speed * (3.0 + speed / 3.0)
    if mind.braking_for >= 0 and speed < 0.1:
        watch_within = -FAR
    for index in range(path.count):
        lane, start = roads.lanes[path.lanes[index]], path.starts[index] - mind.s
        if start > gaze.ahead + 30.0:
            break
        gaze.bundles[index], gaze.bundle_count = lane.bundle, index + 1
        if lane.conflict_count > 0 and gaze.spot_count < WATCHED:
            gate = gate_of(roads, lane)
            if start + min(gate, lane.length) < watch_within:
                spot = gaze.spots[gaze.spot_count]
                spot.x, spot.y, _, _ = pose_at(roads, lane, min(gate + 6.0, lane.length), 0.0)
                spot.junction = lane.junction
                gaze.spot_count += 1
                gaze.ahead = max(gaze.ahead, start + lane.length + 25.0)
    gaze.radius = FAR if gaze.spot_count > 0 or mind.wants_to_pass else max(gaze.ahead, 7.0 * speed)
    if gaze.mirrors:
        gaze.radius = max(gaze.radius, MIRROR_RANGE)


@kernel
def _rank_at_junction(roads: Roads, gaze: Record, other: Record) -> float:
    lane, rank = roads.lanes[other.lane], FAR
    for index in range(gaze.spot_count):
        spot = gaze.spots[index]
        dx, dy = spot.x - other.x, spot.y - other.y
        squared, approach = dx * dx + dy * dy, dx * other.vx + dy * other.vy
        if spot.junction >= 0 and lane.junction == spot.junction:
            return 5.0
        if spot.junction >= 0 and lane.next_junction == spot.junction:
            to_go = lane.length + lane.to_junction - other.s
            if to_go < 9.0 + APPROACH_SECONDS * other.speed:
                rank = min(rank, 8.0 + 5.0 * to_go / (other.speed + 2.0))
        elif squared < 150.0:
            rank = min(rank, 15.0)
        elif approach * APPROACH_SECONDS > 1.3 * squared:
            rank = min(rank, 12.0 + 6.0 * squared / approach)
    return rank


@kernel
def rank_of(roads: Roads, mind: Record, gaze: Record, own: Record, other: Record, hazards: bool) -> float:
    """How urgently something calls for attention, lowest first, roughly in metres. FAR: it is not looked at."""
    dx, dy = other.x - own.x, other.y - own.y
    ahead, aside = dx * own.cos + dy * own.sin, abs(dy * own.cos - dx * own.sin)
    distance = math.sqrt(dx * dx + dy * dy)
    abreast = 0.5 * (mind.vehicle.length + other.length)
    facing = other.cos * own.cos + other.sin * own.sin
    behind = ahead < -abreast - 1.0
    if behind and facing > 0.5 and aside < 9.0 + 0.3 * distance:
        if gaze.mirrors and distance < min(MIRROR_RANGE, 22.0 + 3.0 * other.speed):
            return distance if aside > 1.2 else distance + 30.0
        if aside < 1.5:
            return FAR
    if hazards or other.kind == PEDESTRIAN or other.lane < 0:
        return 0.7 * distance + aside if not behind and distance < gaze.ahead + 15.0 and aside < 12.0 + 0.5 * ahead else FAR
    bundle = roads.lanes[other.lane].bundle
    for index in range(gaze.bundle_count):
        if gaze.bundles[index] == bundle:
            if behind and index == 0 and other.s < mind.s:
                return FAR
            if other.lane == mind.path.lanes[index] or gaze.mirrors or other.indicator != 0 or abs(other.d) > 0.6:
                return 0.5 * distance if distance < gaze.ahead else FAR
            return 1.5 * distance if distance < abreast + 3.0 + 1.5 * own.speed else FAR
    rank = _rank_at_junction(roads, gaze, other) if gaze.spot_count > 0 else FAR
    if behind:
        return rank
    if distance < abreast + 5.0 and (aside < 2.8 or abs(facing) < 0.97 or abs(other.d) > 0.5):
        return min(rank, distance)
    if mind.wants_to_pass and facing < 0.0 and aside < 10.0 + 0.4 * ahead:
        return min(rank, 0.3 * distance)
    # Anything else only if it is on a collision course, or strays from its lane.
    vx, vy = other.vx - own.speed * own.cos, other.vy - own.speed * own.sin
    closing, squared = -(dx * vx + dy * vy), vx * vx + vy * vy
    miss = 2.4 if abs(other.d) < 0.6 else 5.0 + 0.1 * distance
    if 0.0 < closing < 5.0 * squared and (dx * vy - dy * vx) ** 2 < miss * miss * squared:
        return min(rank, 0.6 * distance)
    return min(rank, distance) if abs(other.d) > 1.2 and distance < gaze.ahead and aside < 6.0 else rank


@kernel
def notice(gaze: Record, index: int, rank: float, distance: float) -> None:
    """Keep the most urgent."""
    place = gaze.count
    if place == len(gaze.noticed):
        place = 0
        for other in range(gaze.count):
            if gaze.noticed[other].rank > gaze.noticed[place].rank:
                place = other
        if gaze.noticed[place].rank <= rank:
            return
    else:
        gaze.count += 1
    noticed = gaze.noticed[place]
    noticed.index, noticed.rank, noticed.distance = index, rank, distance
