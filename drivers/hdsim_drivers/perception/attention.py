"""Where a driver looks: down its own path, at the junction that it is coming to, and behind before a manoeuvre."""

import math

import numpy as np

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.jit import Record, kernel, record
from hdsim.roads.locate import pose_at
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.pedestrians import is_in_road
from hdsim_drivers.controller.state import MAX_PATH
from hdsim_drivers.scene import MAX_SEEN

MIRROR_RANGE = 130.0  # m
JUNCTION_RANGE = 140.0  # m
TALL = 1.9  # m; a vehicle this high cannot be seen through
NO_JUNCTION = -2  # of a spot that is not in use; -1 is a merge outside any junction
WATCHED = 2  # junctions at once
APPROACH_SECONDS = 9.0  # within which traffic coming to a watched junction matters

# Attention is shared out, so that a crowd in one place cannot blind a driver to another.
IN_LANE, BESIDE, BEHIND, AT_JUNCTION, ON_FOOT, ELSEWHERE, IGNORED = range(7)
QUOTAS = np.array([5, 5, 5, 11, 8, 6])
assert QUOTAS.sum() == MAX_SEEN

SPOT = record(("x", "f8"), ("y", "f8"), ("lane", "i4"), ("junction", "i4"))
NOTICED = record(("rank", "f8"), ("index", "i4"), ("group", "i4"))

ATTENTION = record(
    ("spots", SPOT, (WATCHED,)),
    ("noticed", NOTICED, (MAX_SEEN,)),
    ("ahead", "f8"),  # m down its own lane that matter
    ("radius", "f8"),  # m within which anything does
    ("bundles", "i4", (MAX_PATH,)),
    ("bundle_count", "i4"),
    ("spot_count", "i4"),
    ("count", "i4"),
    ("used", "i4", (len(QUOTAS),)),
    ("mirror", "i1"),  # the side on which it looks back, or 0
)


@kernel
def direct_attention(roads: Roads, controller: Record, speed: float, attention: Record) -> None:
    path = controller.path
    attention.ahead = 22.0 + speed * (3.0 + speed / 6.0)
    attention.mirror = controller.changing if controller.changing != 0 else controller.intent
    if controller.wants_to_pass:
        attention.mirror = -roads.lanes[path.lanes[0]].kerb_side
    attention.bundle_count = attention.spot_count = attention.count = 0
    for group in range(len(attention.used)):
        attention.used[group] = 0
    for index in range(MAX_PATH):  # `sift` reads on past the counts
        attention.bundles[index] = -1
    for index in range(WATCHED):
        attention.spots[index].x, attention.spots[index].junction = 1e12, NO_JUNCTION
    watch_within = 12.0 + controller.vehicle.length + speed * (3.5 + speed / 3.0)
    if controller.braking_for >= 0:
        watch_within = 4.0 * speed - 2.0
    for index in range(path.count):
        lane, start = roads.lanes[path.lanes[index]], path.starts[index] - controller.s
        if start > attention.ahead + 30.0:
            break
        attention.bundles[index], attention.bundle_count = lane.bundle, index + 1
        if lane.conflict_count > 0 and attention.spot_count < WATCHED:
            gate = lane.gate
            if start + (0.0 if lane.junction >= 0 else min(gate, lane.length)) < watch_within:
                spot = attention.spots[attention.spot_count]
                spot.x, spot.y, _, _ = pose_at(roads, lane, min(gate + 6.0, lane.length), 0.0)
                spot.lane, spot.junction = path.lanes[index], lane.junction
                attention.spot_count += 1
                attention.ahead = max(attention.ahead, start + lane.length + 25.0)
    attention.radius = (
        FAR
        if controller.wants_to_pass
        else max(attention.ahead, JUNCTION_RANGE if attention.spot_count > 0 else 7.0 * speed)
    )
    if attention.mirror != 0:
        attention.radius = max(attention.radius, MIRROR_RANGE)


@kernel
def _meets(roads: Roads, own_lane: int, other_lane: int) -> bool:
    lane = roads.lanes[own_lane]
    for row in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
        if roads.conflicts[row].other == other_lane:
            return True
    return False


@kernel
def _seconds_to_conflict(roads: Roads, attention: Record, other: Record) -> float:
    """Roughly; FAR for something that has no part in the watched junctions."""
    lane, seconds = roads.lanes[other.lane], FAR
    for index in range(attention.spot_count):
        spot = attention.spots[index]
        dx, dy = spot.x - other.x, spot.y - other.y
        squared, approach = dx * dx + dy * dy, dx * other.vx + dy * other.vy
        if lane.conflict_count > 0 and lane.junction == spot.junction:
            if other.s < 6.0 or abs(other.d) > 1.0 or _meets(roads, spot.lane, other.lane):
                seconds = min(seconds, 1e-3 * squared + 2.0 * index)
        elif spot.junction >= 0 and lane.next_junction == spot.junction:
            to_go = lane.length + lane.to_junction - other.s
            if to_go < 9.0 + APPROACH_SECONDS * other.speed and lane.next_count > 0:
                matters = lane.to_junction > 0.0 or other.indicator != 0
                for link in range(lane.first_next, lane.first_next + lane.next_count):
                    matters = matters or _meets(roads, spot.lane, roads.links[link])
                if matters:
                    seconds = min(seconds, 1.0 + to_go / (other.speed + 1.0) + 2.0 * index)
        elif (
            (approach * APPROACH_SECONDS > 1.3 * squared and lane.length + lane.to_junction - other.s < 80.0)
            or (spot.junction < 0 and approach * APPROACH_SECONDS > squared)
            or (spot.junction < 0 and squared < 200.0)
        ):
            seconds = min(seconds, 2.0 + squared / max(approach, 20.0) + 2.0 * index)
    return seconds


@kernel
def rank_of(
    roads: Roads, controller: Record, attention: Record, own: Record, other: Record, hazards: bool
) -> tuple[int, float]:
    """The group that something belongs to, and its place in it: the lower, the more urgent."""
    dx, dy = other.x - own.x, other.y - own.y
    ahead, leftward = dx * own.cos + dy * own.sin, dy * own.cos - dx * own.sin
    abreast = 0.5 * (controller.vehicle.length + other.length)
    behind = ahead < -abreast - 1.0
    if controller.looks_back and ahead < 0.0 and dx * dx + dy * dy < (abreast + 12.0) ** 2 and abs(leftward) < 5.0:
        return BEHIND, -ahead
    if behind and attention.mirror == 0 and attention.spot_count == 0:
        return IGNORED, FAR
    if dx * dx + dy * dy > (attention.ahead + 30.0) ** 2 and dx * other.vx + dy * other.vy >= 0.0:
        return IGNORED, FAR
    distance, aside = math.sqrt(dx * dx + dy * dy), abs(leftward)
    facing = other.cos * own.cos + other.sin * own.sin
    if hazards or other.kind == PEDESTRIAN or other.lane < 0:
        in_view = not behind and distance < attention.ahead + 15.0 and aside < 12.0 + 0.5 * ahead
        if in_view and other.kind == PEDESTRIAN and not hazards:
            return ON_FOOT, 0.6 * distance + aside + (0.0 if is_in_road(roads, other) else 100.0)
        return ELSEWHERE if in_view else IGNORED, (0.2 if hazards else 0.6) * distance + aside
    lane, own_lane = roads.lanes[other.lane], roads.lanes[controller.path.lanes[0]]
    if behind and attention.mirror != 0 and facing > 0.2:
        if lane.bundle == own_lane.bundle:
            lanes_over = float((lane.rank - own_lane.rank) * attention.mirror + (controller.changing != 0))
        else:
            lanes_over = 1.0 if aside < 6.0 + 0.4 * distance else FAR
        pulling_out = other.indicator != 0 or abs(other.d) > 0.6
        if (lanes_over == 1.0 or (abs(lanes_over - 1.0) < 1.5 and pulling_out)) and distance < 15.0 + 5.0 * other.speed:
            return BEHIND, distance / (2.0 + max(other.speed - own.speed, 0.0))
    for index in range(attention.bundle_count):
        if attention.bundles[index] == lane.bundle:
            if (index == 0 and other.s < controller.s and behind) or distance > attention.ahead:
                return IGNORED, FAR
            lanes_over = float(lane.rank - roads.lanes[controller.path.lanes[index]].rank)
            if lanes_over == 0.0:
                return IN_LANE, distance
            coming_over = other.indicator * lanes_over < 0.0 or other.d * lanes_over < -0.5
            if (abs(lanes_over) < 2.5 and coming_over) or lanes_over == attention.mirror - 2 * controller.changing:
                return BESIDE, 0.3 * distance * abs(lanes_over)
            swings = other.length if abs(other.d) > 0.3 or facing < 0.99 else 0.0
            worth = distance < abreast + 2.0 + swings + 4.0 * max(own.speed - other.speed - 4.0, 0.0)
            return BESIDE if worth and abs(lanes_over) == 1.0 else IGNORED, distance
    if attention.spot_count > 0:
        seconds = _seconds_to_conflict(roads, attention, other)
        if seconds < FAR:
            return AT_JUNCTION, seconds
    if behind:
        return IGNORED, FAR
    if distance < abreast + 5.0 and (aside < 2.8 or abs(facing) < 0.97 or abs(other.d) > 0.5 or attention.mirror != 0):
        return ELSEWHERE, 0.3 * distance
    if controller.wants_to_pass and facing < 0.3:
        return ELSEWHERE if aside < 10.0 + 0.8 * ahead else IGNORED, 0.1 * distance
    if (
        attention.mirror != 0
        and facing > 0.8
        and distance < attention.ahead
        and 0.0 < leftward * attention.mirror < 6.0 + 0.2 * ahead
    ):
        return BESIDE, 0.4 * distance
    # Anything else only if it is on a collision course, strays from its lane, or stands in a tight corner.
    vx, vy = other.vx - own.speed * own.cos, other.vy - own.speed * own.sin
    closing, squared = -(dx * vx + dy * vy), vx * vx + vy * vy
    miss = 2.4 if abs(other.d) < 0.6 else 5.0 + 0.1 * distance
    threatens = 0.0 < closing < 7.0 * squared and (dx * vy - dy * vx) ** 2 < miss * miss * squared
    strays = abs(other.d) > 0.9 and distance < attention.ahead and aside < 6.0
    cornered = own_lane.junction >= 0 and distance < abreast + 10.0 and other.speed < 1.0
    return ELSEWHERE if threatens or strays or cornered else IGNORED, 0.5 * distance


@kernel
def notice(attention: Record, index: int, group: int, rank: float) -> None:
    """Keep the most urgent of each group."""
    place = attention.count
    if attention.used[group] < QUOTAS[group]:
        attention.used[group] += 1
        attention.count += 1
    else:
        worst = rank
        for other in range(attention.count):
            if attention.noticed[other].group == group and attention.noticed[other].rank > worst:
                place, worst = other, attention.noticed[other].rank
        if place == attention.count:
            return
    noticed = attention.noticed[place]
    noticed.index, noticed.group, noticed.rank = index, group, rank
