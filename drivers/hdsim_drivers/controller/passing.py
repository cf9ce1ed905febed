"""Overtaking a wreck, a parked vehicle or a cyclist within the lane, or by the oncoming lane."""

import math

from hdsim.engine.kinds import CYCLIST, PEDESTRIAN
from hdsim.geometry import clamp
from hdsim.jit import Record, kernel, rare_kernel
from hdsim.roads.locate import neighbour
from hdsim.roads.tables import FAR, LEFT, UNCONTROLLED, Roads
from hdsim_drivers.controller.choices import OVERTAKE, PROCEED, decide, standing_answer
from hdsim_drivers.controller.constants import OFF_PATH, PARALLEL
from hdsim_drivers.controller.hazards import CRAWLING, ROLLING, STANDING, claimed_width, room_to_pull_out
from hdsim_drivers.controller.lane_change import MOSTLY_OVER, SIGNAL_SECONDS, UNHURRIED_SECONDS, shortest_change
from hdsim_drivers.controller.path import gap_to, planned_offset, point_at, start_shift
from hdsim_drivers.controller.speed import slow_for, travel_time, usual_accel
from hdsim_drivers.controller.state import CHANGING_LANE, FOLLOWING

CLEARANCE = 0.7  # m from a standing object
CYCLIST_CLEARANCE = 1.1  # m
TIGHT_CLEARANCE = 0.45  # m that will do, if the driver can then stay in its lane
KERB_GAP = 0.9  # m from a cyclist's wheels to the edge of the lane
STRAIGHT_ENOUGH = 22.0  # m/s of `bend_speed`, for overtaking something that moves
TAKING_THE_LANE = 30.0  # m before a junction, from which a cyclist rides in the middle
WIDEST_ONCOMING = 1.6  # m that an oncoming vehicle reaches from the centre of its lane, with some clearance
IMPATIENT_AFTER = 20.0  # s behind an obstacle, after which oncoming traffic is asked to wait
PASSING_SPEED, SPEED_ADVANTAGE, LEAST_ADVANTAGE = 12.0, 6.0, 2.5  # m/s: least aimed at; wanted and least excess speed
MOST_KERB_OFFSET, MOST_SHYING = 1.0, 1.5  # most m from the lane's centre: for a cyclist; to avoid oncoming traffic
LANE_MARGIN, VERGE_MARGIN, LINE_TOLERANCE = 0.15, 0.1, 0.3  # m kept from the lane's edge; the road's; m over the line
PARKED_SPEED, MOVING = 0.5, 0.01  # m/s: a slower wreck can be passed; the least speed given to a cyclist

# Whether the way is clear.
START_MARGIN, GO_ON_MARGIN = 2.5, 0.5  # s to spare for setting out, and for going on
ACCEL_SHARE, LEADER_SHARE = 0.7, 0.7  # shares that a driver counts on: of its acceleration; of leaders' speed
ONCOMING_WITHIN, WIDE_PASS, NARROW_PASS = 5.0, 3.5, 2.2  # m to the side that must be free of other road users
LEADER_BRAKE = 1.0  # m/s² with which a vehicle further on may stop, and so close the way back from the oncoming lane
SLOW_PASS = 5.0  # m/s, below which a driver who is passing expects oncoming traffic to wait
ONCOMING_REACTION, ONCOMING_BRAKE = 2.5, 2.0  # s of reaction and m/s² of braking expected of that traffic

# What has to be passed.
HORIZON, CLOSING_SECONDS, HEADWAY = 10.0, 4.0, 1.3  # look-ahead: m, plus s of closing, plus s of the object's travel
OBSTACLE_WITHIN, FAR_SIDE = 2.6, 1.2  # m of lateral offset: most for an obstacle; least to pass on the kerb side
HEAD_ON, STRAYING = -0.9, 0.5  # an oncoming vehicle is avoided below this cosine, and this many m off centre
ALONGSIDE, FLANK_CLEARANCE = 0.5, 0.35  # m of gap within which something is alongside; m kept from it
WIDTH_PREVIEW = 30.0  # m ahead, at most, at which the road's width is taken

# The manoeuvre.
PULLING_OUT, RETURNING, BACK_IN_LANE = 0.2, 0.3, 0.6  # m of offset: planned, when out and when back; actual, when back
LEAST_WIDENING, LEAST_MOVE, LEAST_REPLAN = 0.05, 0.15, 0.2  # m of change in the offset that count
MOST_ADJUSTMENT = 0.6  # m by which a move that is under way can be widened
ABORT_GAP, ABORT_BRAKE = 2.0, 3.0  # m and m/s² with which it can still fall in behind a cyclist
GAINING, DROPPING_BACK = 0.5, 2.0  # m/s faster than the cyclist; and slower
EASY_RUN, SPARE_RUN, TIGHT_RUN = 3.0, 2.0, 1.0  # m of a sideways move: added to its time; above and below the least
QUICKEST_SECONDS, CROSSING_SECONDS = 1.8, 2.0  # s that the move takes: at least; aimed at, into the oncoming lane


@kernel
def _resting_offset(roads: Roads, state: Record) -> float:
    """Cyclists keep to the kerb side, and take the middle of the lane for a junction."""
    lane = roads.lanes[state.path.lanes[0]]
    at_junction = lane.conflict_count > 0 or lane.length + lane.to_junction - state.s < TAKING_THE_LANE
    if state.vehicle.kind != CYCLIST or at_junction:
        return 0.0
    return lane.kerb_side * clamp(point_at(roads, state.path, state.s).half_width - KERB_GAP, 0.0, MOST_KERB_OFFSET)


@kernel
def _is_passable(state: Record, seen: Record, placed: Record) -> bool:
    if seen.hazards:
        return bool(seen.speed < PARKED_SPEED)
    riding = seen.speed > ROLLING or placed.along < 0.5 * state.vehicle.length  # not waiting in the queue ahead
    in_lane = placed.facing > PARALLEL and placed.on_path
    return bool(seen.kind == CYCLIST and state.vehicle.kind != CYCLIST and in_lane and riding)


@kernel
def _way_is_clear(
    roads: Roads, scene: Record, state: Record, scratch: Record, d: float, margin: float, crosses: bool, chosen: bool
) -> bool:
    """Whether the driver can pass at the lateral offset `d`, and be back in its lane with `margin` seconds to spare.

    `crosses`: into the oncoming lane. `chosen`: traffic and view are a chooser's concern, so only the road counts.
    """
    end, lead = scratch.to_pass.end, scratch.to_pass.speed
    top_speed = min(state.target_speed, max(PASSING_SPEED, lead + SPEED_ADVANTAGE))
    if top_speed < lead + LEAST_ADVANTAGE:
        return False
    distance = end + 0.5 * state.vehicle.length + shortest_change(state)
    accel = ACCEL_SHARE * usual_accel(state, scene.speed)
    seconds = travel_time(distance, max(scene.speed - lead, 0.0), accel, top_speed - lead)
    distance += lead * seconds
    path = state.path
    for index in range(path.count):
        lane, start = roads.lanes[path.lanes[index]], path.starts[index] - state.s
        barred = lane.conflict_count > 0 or lane.control != UNCONTROLLED or (crosses and lane.oncoming < 0)
        if barred and start < distance + (TAKING_THE_LANE if lead > 0.0 else 0.0):
            return False
    if chosen:
        return True
    poor_view = scene.sight < 2.0 * distance or point_at(roads, path, state.s).bend_speed < STRAIGHT_ENOUGH
    if lead > 0.0 and crosses and poor_view:
        return False
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        behind = placed.along < -placed.half_along and abs(placed.lateral) < OFF_PATH
        if behind or (_is_passable(state, seen, placed) and not (lead > 0.0 and seen.hazards)):
            continue
        gap = math.sqrt((seen.x - scene.x) ** 2 + (seen.y - scene.y) ** 2) - 0.5 * (seen.length + state.vehicle.length)
        if seen.lane >= 0 and not placed.on_path and (placed.facing < 0.0 or abs(placed.lateral) > OFF_PATH):
            coming = max(seen.speed, ROLLING if seen.speed > STANDING else 0.0) + max(seen.accel, 0.0)
            near_road = abs(placed.lateral - d) < ONCOMING_WITHIN or abs(placed.lateral) > OFF_PATH
            comes = coming * (seconds + margin)
            if lead == 0.0 and (scene.standing > IMPATIENT_AFTER or (state.passing != 0 and scene.speed < SLOW_PASS)):
                comes = min(comes, coming * (ONCOMING_REACTION + coming / (2.0 * ONCOMING_BRAKE)))
            if crosses and near_road and gap < distance + comes:
                return False
        elif placed.along > 0.0:
            needs = WIDE_PASS if crosses and seen.kind != PEDESTRIAN else NARROW_PASS
            theirs = max(placed.speed_along, 0.0)
            stops_in = theirs * theirs / (2.0 * LEADER_BRAKE) if crosses else FAR
            room = gap + min(LEADER_SHARE * theirs * seconds, stops_in)
            if abs(placed.lateral - 0.5 * d) < needs and room < distance + margin:
                return False
    return True


@kernel
def _is_flanked(scene: Record, state: Record, scratch: Record, target: float) -> bool:
    """Whether moving to an offset would come too close to somebody who is alongside."""
    if abs(target - state.d) <= LEAST_MOVE:
        return False
    for number in range(scene.count):
        placed = scratch.placed[number]
        alongside = abs(placed.along) < placed.half_along + 0.5 * state.vehicle.length + ALONGSIDE
        between = (placed.lateral - state.d) * (target - state.d) > 0.0
        too_close = abs(placed.lateral - target) < placed.half_across + 0.5 * state.vehicle.width + FLANK_CLEARANCE
        if alongside and between and too_close:
            return True
    return False


@kernel
def _find_obstructions(scene: Record, state: Record, scratch: Record, outward: int, rest: float) -> Record:
    """Fill in a PASS with what has to be passed. `rest` is the offset at which the driver would otherwise be."""
    task, half_length = scratch.to_pass, 0.5 * state.vehicle.length
    task.least, task.most, task.spare = -FAR, FAR, 0.0
    task.reached_in, task.gap, task.end, task.speed = FAR, FAR, 0.0, 0.0
    obstacle_at, unusual = FAR, False  # a cyclist beyond an obstacle is dealt with later
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        unusual |= seen.hazards | (seen.kind == CYCLIST) | ((placed.facing < HEAD_ON) & (abs(seen.d) > STRAYING))
        if seen.hazards and placed.along > -state.vehicle.length and abs(placed.lateral) < OBSTACLE_WITHIN:
            obstacle_at = min(obstacle_at, placed.along)
    for number in range(scene.count if unusual else 0):
        seen, placed = scene.objects[number], scratch.placed[number]
        if seen.kind == CYCLIST and not seen.hazards and placed.along > obstacle_at:
            continue
        across, gap = placed.lateral * outward, gap_to(state, placed)
        strays = placed.facing < HEAD_ON and abs(seen.d) > STRAYING and across > FAR_SIDE and state.passing == 0
        passed = placed.along + placed.half_along < -half_length - ALONGSIDE
        if passed or not (strays or _is_passable(state, seen, placed)):
            continue
        closing = max(scene.speed - placed.speed_along, 0.0)
        clearance = CYCLIST_CLEARANCE if seen.kind == CYCLIST and not strays else CLEARANCE
        keep_off = placed.half_across + 0.5 * claimed_width(state) + clearance
        horizon = HORIZON + 2.0 * shortest_change(state) + CLOSING_SECONDS * closing
        horizon += HEADWAY * max(placed.speed_along, 0.0)
        if gap > horizon or abs(placed.lateral - rest) > keep_off:
            continue
        if across > FAR_SIDE:
            task.most = min(task.most, across - keep_off)
        else:
            task.least, task.gap = max(task.least, across + keep_off), min(task.gap, gap)
            task.end = max(task.end, placed.along + placed.half_along)
            task.speed = max(task.speed, placed.speed_along, 0.0 if seen.hazards else MOVING)
            task.spare = clearance - TIGHT_CLEARANCE if seen.hazards else 0.0
        task.reached_in = min(task.reached_in, gap * max(scene.speed, CRAWLING) / max(closing, CRAWLING))
    return task


@rare_kernel
def _choose_offset(roads: Roads, scene: Record, state: Record, scratch: Record, rest: float) -> tuple[float, bool]:
    """The offset to make for, and whether the driver is waiting for the oncoming lane to clear."""
    task, lane, half_width = scratch.to_pass, roads.lanes[state.path.lanes[0]], 0.5 * claimed_width(state)
    outward, alone = -lane.kerb_side, lane.left < 0 and lane.right < 0
    point = point_at(roads, state.path, state.s + clamp(task.reached_in, 0.0, WIDTH_PREVIEW))
    in_lane = max(point.half_width - half_width - LANE_MARGIN, 0.0)
    if alone and lane.oncoming >= 0 and task.speed == 0.0:  # a wide street has room for three abreast
        in_lane = max(in_lane, 2.0 * point.half_width - half_width - WIDEST_ONCOMING)
    room_out = (point.room_left if outward == LEFT else point.room_right) - half_width
    if task.least <= -FAR:  # only something from the other side, to shy away from
        verge = (point.room_right if outward == LEFT else point.room_left) - half_width - VERGE_MARGIN
        room = in_lane if neighbour(lane, -outward) >= 0 else clamp(verge, 0.0, MOST_SHYING)
        return outward * min(max(task.most, -room), rest * outward), False
    if state.shift_to * outward > PULLING_OUT:  # already on the way round
        offset = max(min(task.least - task.spare, room_out), state.shift_to * outward)
        crosses = offset > in_lane + LINE_TOLERANCE
        state.passing = outward if crosses else state.passing
        if task.speed > 0.0:
            can_fall_in = task.gap > ABORT_GAP + (scene.speed - task.speed) ** 2 / (2.0 * ABORT_BRAKE)
            may_give_up = can_fall_in or scene.speed < task.speed + GAINING
        else:
            may_give_up = crosses and task.gap > room_to_pull_out(state)
        if not may_give_up:
            return outward * offset, False
        chosen = state.deliberates and standing_answer(scene, state, OVERTAKE, outward, -1) == PROCEED
        clear = _way_is_clear(roads, scene, state, scratch, outward * offset, GO_ON_MARGIN, crosses, chosen)
        return outward * offset if clear and (alone or not crosses) else rest, False
    target = outward * task.least
    if task.least - task.spare <= in_lane:
        clear = task.speed == 0.0 or _way_is_clear(roads, scene, state, scratch, target, START_MARGIN, False, False)
        return outward * min(task.least, in_lane) if clear else rest, False
    if task.least >= min(task.most, room_out) or not alone:
        return rest, False
    if not state.wants_to_pass:
        state.intent_since = scene.t
    looked = scene.t - state.intent_since >= SIGNAL_SECONDS
    goes = looked and _way_is_clear(roads, scene, state, scratch, target, START_MARGIN, True, False)
    if state.deliberates and looked and _way_is_clear(roads, scene, state, scratch, target, START_MARGIN, True, True):
        goes = decide(scene, state, OVERTAKE, outward, goes, task.gap) == PROCEED
    if goes:
        state.passing = outward
        return target, True
    return rest, True


@kernel
def consider_passing(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    if state.changing != 0:
        state.wants_to_pass = False
        return
    speed, outward, rest = scene.speed, -roads.lanes[state.path.lanes[0]].kerb_side, _resting_offset(roads, state)
    task = _find_obstructions(scene, state, scratch, outward, rest)
    target, waiting = _choose_offset(roads, scene, state, scratch, rest) if task.reached_in < FAR else (rest, False)
    if target * outward < PULLING_OUT and task.gap < ALONGSIDE and task.speed > CRAWLING:
        slow_for(state, speed, 0.0, max(task.speed - DROPPING_BACK, 0.0), FOLLOWING)  # it is too late to pass
    if _is_flanked(scene, state, scratch, target):
        target = state.d
        if state.d * outward > point_at(roads, state.path, state.s).half_width:
            state.passing = outward  # it has to signal its way back
    if state.passing != 0 and target * outward < RETURNING and (state.d - rest) * outward < BACK_IN_LANE:
        state.passing = 0
    state.wants_to_pass, state.pulls_out = waiting or state.passing != 0, task.gap < FAR

    wider = task.gap < FAR and (target - state.shift_to) * outward > LEAST_WIDENING
    moves_out = (state.shift_to - state.shift_from) * outward > 0.0
    under_way = moves_out and state.shift_done < MOSTLY_OVER * state.shift_length
    if wider and under_way and abs(target - state.shift_to) < MOST_ADJUSTMENT:
        state.shift_to = target  # starting afresh at every plan would get it nowhere
    elif wider or abs(target - state.shift_to) > LEAST_REPLAN or (target == 0.0 and state.shift_to != 0.0):
        length = max(UNHURRIED_SECONDS * speed + EASY_RUN, shortest_change(state) + SPARE_RUN)
        length = min(length, task.reached_in + 0.5 * state.vehicle.length)
        length = max(length, shortest_change(state) - TIGHT_RUN, QUICKEST_SECONDS * speed)
        start_shift(state, planned_offset(state, 0.0), target, length)
    if state.passing != 0 and state.shift_done < MOSTLY_OVER * state.shift_length:
        slow_for(state, speed, 0.0, state.shift_length / CROSSING_SECONDS, CHANGING_LANE)
