"""The attention model: which road users a driver notices, and which of them matter most.

A driver looks down its own path, at the junction that it is coming to, and behind before a manoeuvre.
"""

import math

import numpy as np

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.geometry import reach
from hdsim.jit import Record, kernel, record
from hdsim.roads.locate import pose_at
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.courtesy import waits_to_pass
from hdsim_drivers.controller.pedestrians import is_in_road
from hdsim_drivers.controller.state import MAX_PATH
from hdsim_drivers.scene import MAX_SEEN

MIRROR_RANGE = 130.0  # m
JUNCTION_RANGE = 140.0  # m
TALL = 1.9  # m; a vehicle this high cannot be seen through
WATCHED = 2  # junctions at once

# How far a driver looks. Each range is a distance, a time at the present speed, and a braking distance.
VIEW_RANGE, VIEW_SECONDS, VIEW_BRAKE = 22.0, 3.0, 3.0  # m, s, m/s²: down its own path
WATCH_RANGE, WATCH_SECONDS, WATCH_BRAKE = 12.0, 3.5, 1.5  # within which it starts to watch a junction
VIEW_MARGIN = 30.0  # m beyond the view range, past which only approaching things are noticed
SHORT_LINK = 4.0  # m of road beyond its own length, within which the junction after a watched one is watched too
PAST_JUNCTION = 25.0  # m that the view reaches beyond a watched junction

# Traffic at a watched junction.
APPROACH_SECONDS, APPROACH_GAP = 9.0, 9.0  # s and m within which traffic coming to it matters
NEAR_JUNCTION = 80.0  # m from any junction, within which a vehicle may yet turn towards the watched one
APPROACH_SLANT = 1.3  # factor by which such a vehicle must be approaching sooner
AT_MERGE = 200.0  # m², the squared distance from a watched merge within which anything matters
LATER_JUNCTION = 2.0  # s by which the second watched junction is less urgent

# Traffic beside and behind.
BEHIND_GAP = 1.0  # m from the rear bumper, beyond which something is behind
MIRROR_GAP, MIRROR_SECONDS = 15.0, 5.0  # m, and s at a follower's speed, within which the mirror shows it
NEXT_LANE, NEXT_LANE_SPREAD = 6.0, 0.2  # m to the side, and more for each m ahead, that may be the next lane
CLOSE_GAP, CORNER_GAP = 5.0, 10.0  # m within which anything odd is noticed; inside a junction, anything that stands
DRIFTING, STRAYING = 0.6, 0.9  # m off the centre of its lane, at which a vehicle may be, and is, leaving it
CROSSING_OVER, BRUSHING = 0.5, 2.8  # m off its lane's centre, and m to the side, at which a neighbour may touch
SIDE_GAP = 0.6  # m of clearance below which a vehicle of another lane is in the way
ALONGSIDE_GAP = 2.0  # m within which a vehicle in the next lane is noticed for no other reason
OVERTAKING_FROM, OVERTAKING_SECONDS = 4.0, 4.0  # passing faster than these m/s, the gap grows by these s of the excess
FOLLOWING, ONCOMING, ALONGSIDE, ASKEW = 0.2, 0.3, 0.8, 0.97  # cosines between two headings that delimit these relations

# Other fields of view. A spread is the m to the side that are added for each m ahead.
ROADSIDE, ROADSIDE_SPREAD, ROADSIDE_MARGIN = 12.0, 0.5, 15.0  # for pedestrians and obstacles; m beyond the view
ONCOMING_ASIDE, ONCOMING_SPREAD = 10.0, 0.8  # for oncoming traffic, before passing
REVERSING_VIEW, REVERSING_ASIDE = 12.0, 5.0  # m behind and to the side, when it looks back
FAVOUR_RANGE = 75.0  # m within which an oncoming driver is noticed who waits to get round an obstacle

# Collision courses.
THREAT_SECONDS = 7.0  # to the closest approach
NEAR_MISS = 2.4  # m between centres at the closest approach
DRIFTING_MISS, DRIFTING_MISS_SPREAD = 5.0, 0.1  # that distance for a drifting vehicle: m, plus m for each m of range

# Attention is shared out, so that many actors in one place cannot blind a driver to another.
IN_LANE, BESIDE, BEHIND, AT_JUNCTION, ON_FOOT, ELSEWHERE, IGNORED = range(7)
QUOTAS = np.array([5, 5, 5, 11, 8, 6])
assert QUOTAS.sum() == MAX_SEEN

SPOT = record(("x", "f8"), ("y", "f8"), ("lane", "i4"), ("junction", "i4"))  # junction -1: a merge outside any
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
    attention.ahead = VIEW_RANGE + speed * (VIEW_SECONDS + speed / (2.0 * VIEW_BRAKE))
    attention.mirror = controller.changing if controller.changing != 0 else controller.intent
    if controller.wants_to_pass:
        attention.mirror = -roads.lanes[path.lanes[0]].kerb_side
    attention.bundle_count = attention.spot_count = attention.count = 0
    for group in range(len(attention.used)):
        attention.used[group] = 0
    watch_within = WATCH_RANGE + controller.vehicle.length + speed * (WATCH_SECONDS + speed / (2.0 * WATCH_BRAKE))
    if controller.braking_for >= 0:
        watch_within = 4.0 * speed - 2.0
    for index in range(path.count):
        lane, start = roads.lanes[path.lanes[index]], path.starts[index] - controller.s
        if start > attention.ahead + VIEW_MARGIN:
            break
        attention.bundles[index], attention.bundle_count = lane.bundle, index + 1
        if lane.conflict_count > 0 and attention.spot_count < WATCHED:
            gate = lane.gate
            if start + (0.0 if lane.junction >= 0 else min(gate, lane.length)) < watch_within:
                watch_within = max(watch_within, start + lane.length + controller.vehicle.length + SHORT_LINK)
                spot = attention.spots[attention.spot_count]
                spot.x, spot.y, _, _ = pose_at(roads, lane, min(gate + 6.0, lane.length), 0.0)
                spot.lane, spot.junction = path.lanes[index], lane.junction
                attention.spot_count += 1
                attention.ahead = max(attention.ahead, start + lane.length + PAST_JUNCTION)
    around = JUNCTION_RANGE if attention.spot_count > 0 else THREAT_SECONDS * speed
    if controller.s < roads.lanes[path.lanes[0]].length - FAVOUR_RANGE / 2 and roads.lanes[path.lanes[0]].oncoming >= 0:
        around = max(around, FAVOUR_RANGE)
    attention.radius = FAR if controller.wants_to_pass else max(attention.ahead, around)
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
    """Roughly the seconds until `other` reaches a watched junction; FAR if it has no part in one."""
    lane, seconds = roads.lanes[other.lane], FAR
    to_go = lane.length + lane.to_junction - other.s
    for index in range(attention.spot_count):
        spot = attention.spots[index]
        dx, dy = spot.x - other.x, spot.y - other.y
        squared, approach = dx * dx + dy * dy, dx * other.vx + dy * other.vy
        if lane.conflict_count > 0 and lane.junction == spot.junction:
            if other.s < 6.0 or abs(other.d) > 1.0 or _meets(roads, spot.lane, other.lane):
                seconds = min(seconds, 1e-3 * squared + LATER_JUNCTION * index)
        elif spot.junction >= 0 and lane.next_junction == spot.junction:
            if to_go < APPROACH_GAP + APPROACH_SECONDS * other.speed and lane.next_count > 0:
                matters = lane.to_junction > 0.0 or other.indicator != 0
                for link in range(lane.first_next, lane.first_next + lane.next_count):
                    matters = matters or _meets(roads, spot.lane, roads.links[link])
                if matters:
                    seconds = min(seconds, 1.0 + to_go / (other.speed + 1.0) + LATER_JUNCTION * index)
        elif (approach * APPROACH_SECONDS > APPROACH_SLANT * squared and to_go < NEAR_JUNCTION) or (
            spot.junction < 0 and (approach * APPROACH_SECONDS > squared or squared < AT_MERGE)
        ):
            seconds = min(seconds, 2.0 + squared / max(approach, 20.0) + LATER_JUNCTION * index)
    return seconds


@kernel
def _turns_across(roads: Roads, controller: Record, attention: Record, other: Record) -> bool:
    """Whether the driver's way through the next junction meets that of a vehicle in another lane of its own road."""
    own_way, lane = attention.spots[0].lane, roads.lanes[other.lane]
    if other.lane == controller.path.lanes[0] or (roads.lanes[own_way].turn == 0 and other.indicator == 0):
        return False
    if lane.length - other.s > APPROACH_GAP + APPROACH_SECONDS * other.speed:
        return False
    for link in range(lane.first_next, lane.first_next + lane.next_count):
        if roads.lanes[roads.links[link]].turn == other.indicator and _meets(roads, own_way, roads.links[link]):
            return True
    return False


@kernel
def _is_in_the_way(controller: Record, own: Record, other: Record, aside: float) -> bool:
    return bool(aside - reach(other, -own.sin, own.cos) - 0.5 * controller.vehicle.width < SIDE_GAP)


@kernel
def rank_of(
    roads: Roads, controller: Record, attention: Record, own: Record, other: Record, hazards: bool
) -> tuple[int, float]:
    """The attention group that `other` belongs to, and its rank there: the lower, the more urgent."""
    dx, dy = other.x - own.x, other.y - own.y
    ahead, leftward = dx * own.cos + dy * own.sin, dy * own.cos - dx * own.sin
    abreast = 0.5 * (controller.vehicle.length + other.length)
    behind = ahead < -abreast - BEHIND_GAP
    aside, squared = abs(leftward), dx * dx + dy * dy
    if controller.looks_back and ahead < 0.0 and squared < (abreast + REVERSING_VIEW) ** 2 and aside < REVERSING_ASIDE:
        return BEHIND, -ahead
    if behind and attention.mirror == 0 and attention.spot_count == 0:
        return IGNORED, FAR
    view = max(attention.ahead + VIEW_MARGIN, FAVOUR_RANGE * (other.waiting > 0.0))
    if squared > view * view and dx * other.vx + dy * other.vy >= 0.0:
        return IGNORED, FAR
    distance = math.sqrt(squared)
    facing = other.cos * own.cos + other.sin * own.sin
    if hazards or other.kind == PEDESTRIAN or other.lane < 0:
        by_road = aside < ROADSIDE + ROADSIDE_SPREAD * ahead
        in_view = by_road and not behind and distance < attention.ahead + ROADSIDE_MARGIN
        if in_view and other.kind == PEDESTRIAN and not hazards:
            return ON_FOOT, 0.6 * distance + aside + (0.0 if is_in_road(roads, other) else 100.0)
        if hazards and aside < BRUSHING + NEXT_LANE_SPREAD * ahead:
            return ELSEWHERE if in_view else IGNORED, 0.02 * distance
        return ELSEWHERE if in_view else IGNORED, (0.2 if hazards else 0.6) * distance + aside
    is_just_ahead = 0.0 < ahead < abreast + CLOSE_GAP + own.speed and facing > ALONGSIDE
    if is_just_ahead and _is_in_the_way(controller, own, other, aside + SIDE_GAP):
        return IN_LANE, distance  # whichever lane it is on, and however many others there are to watch
    lane, own_lane = roads.lanes[other.lane], roads.lanes[controller.path.lanes[0]]
    if behind and attention.mirror != 0 and facing > FOLLOWING:
        if lane.bundle == own_lane.bundle:
            lanes_over = float((lane.rank - own_lane.rank) * attention.mirror + (controller.changing != 0))
        else:
            lanes_over = 1.0 if aside < NEXT_LANE + 0.4 * distance else FAR
        pulling_out = other.indicator != 0 or abs(other.d) > DRIFTING
        in_target_lane = lanes_over == 1.0 or (abs(lanes_over - 1.0) < 1.5 and pulling_out)
        if in_target_lane and distance < MIRROR_GAP + MIRROR_SECONDS * other.speed:
            return BEHIND, distance / (2.0 + max(other.speed - own.speed, 0.0))
    for index in range(attention.bundle_count):
        if attention.bundles[index] == lane.bundle:
            if index == 0 and attention.spot_count > 0 and _turns_across(roads, controller, attention, other):
                return AT_JUNCTION, distance / (other.speed + 1.0)
            if (index == 0 and other.s < controller.s and behind) or distance > attention.ahead:
                return IGNORED, FAR
            lanes_over = float(lane.rank - roads.lanes[controller.path.lanes[index]].rank)
            if lanes_over == 0.0:
                return IN_LANE, distance
            coming_over = other.indicator * lanes_over < 0.0 or other.d * lanes_over < -CROSSING_OVER
            if (abs(lanes_over) < 2.5 and coming_over) or lanes_over == attention.mirror - 2 * controller.changing:
                return BESIDE, 0.3 * max(distance - abreast, 0.1) * abs(lanes_over)
            if 0.0 < ahead < abreast + CLOSE_GAP + own.speed and _is_in_the_way(controller, own, other, aside):
                return BESIDE, 0.0  # its tail is still in this lane, or the lanes part only further on
            swings = other.length if abs(other.d) > 0.3 or facing < 0.99 else 0.0
            overtaking = OVERTAKING_SECONDS * max(own.speed - other.speed - OVERTAKING_FROM, 0.0)
            worth = distance < abreast + ALONGSIDE_GAP + swings + overtaking
            return BESIDE if worth and abs(lanes_over) == 1.0 else IGNORED, max(distance - abreast, 0.1) + 0.5
    if attention.spot_count > 0:
        seconds = _seconds_to_conflict(roads, attention, other)
        if seconds < FAR:
            return AT_JUNCTION, seconds
    if behind:
        return IGNORED, FAR
    if distance < abreast + CLOSE_GAP and (
        aside < BRUSHING or abs(facing) < ASKEW or abs(other.d) > CROSSING_OVER or attention.mirror != 0
    ):
        return ELSEWHERE, (0.02 if aside < BRUSHING else 0.3) * distance
    if controller.wants_to_pass and facing < ONCOMING:
        return ELSEWHERE if aside < ONCOMING_ASIDE + ONCOMING_SPREAD * ahead else IGNORED, 0.1 * distance
    if facing < -ALONGSIDE and aside < NEXT_LANE and distance < FAVOUR_RANGE and waits_to_pass(roads, other):
        return ELSEWHERE, 0.1 * distance
    on_mirror_side = attention.mirror != 0 and 0.0 < leftward * attention.mirror < NEXT_LANE + NEXT_LANE_SPREAD * ahead
    if on_mirror_side and facing > ALONGSIDE and distance < attention.ahead:
        return BESIDE, 0.4 * distance
    # Anything else only if it is on a collision course, strays from its lane, or stands in a tight corner.
    vx, vy = other.vx - own.speed * own.cos, other.vy - own.speed * own.sin
    closing, speed_squared = -(dx * vx + dy * vy), vx * vx + vy * vy
    miss = NEAR_MISS if abs(other.d) < DRIFTING else DRIFTING_MISS + DRIFTING_MISS_SPREAD * distance
    on_course = (dx * vy - dy * vx) ** 2 < miss * miss * speed_squared
    threatens = on_course & (closing > 0.0) & (closing < THREAT_SECONDS * speed_squared)
    strays = abs(other.d) > STRAYING and distance < attention.ahead and aside < NEXT_LANE
    cornered = own_lane.junction >= 0 and distance < abreast + CORNER_GAP and other.speed < 1.0
    return ELSEWHERE if threatens or strays or cornered else IGNORED, 0.5 * distance


@kernel
def notice(attention: Record, index: int, group: int, rank: float) -> None:
    """Note an object. If its group's quota is full, it replaces the least urgent one, unless it is that itself."""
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
