"""Getting round a wreck, a parked vehicle or a cyclist without a lane of one's own to change to."""

import math

from hdsim.engine.kinds import CYCLIST, PEDESTRIAN
from hdsim.geometry import clamp
from hdsim.jit import Record, kernel, rare_kernel
from hdsim.roads.locate import neighbour
from hdsim.roads.tables import FAR, LEFT, UNCONTROLLED, Roads
from hdsim_drivers.controller.choices import OVERTAKE, PROCEED, decide, standing_answer
from hdsim_drivers.controller.hazards import claimed_width, room_to_pull_out
from hdsim_drivers.controller.lane_change import SIGNAL_SECONDS, shortest_change
from hdsim_drivers.controller.path import gap_to, planned_offset, point_at, start_shift
from hdsim_drivers.controller.speed import slow_for, travel_time, usual_accel
from hdsim_drivers.controller.state import CHANGING_LANE, FOLLOWING

CLEARANCE = 0.7  # m from a standing object
CYCLIST_CLEARANCE = 1.1  # m
SQUEEZE_CLEARANCE = 0.45  # m that will do, if the driver can then stay in its lane
KERB_GAP = 0.9  # m from a cyclist's wheels to the edge of the lane
STRAIGHT_ENOUGH = 22.0  # m/s of `bend_speed`, for overtaking something that moves
TAKING_THE_LANE = 30.0  # m before a junction, from which a cyclist rides in the middle
WIDEST_ONCOMING = 1.6  # m from the centre of its lane, with some clearance
IMPATIENT_AFTER = 20.0  # s behind an obstacle, after which oncoming traffic is asked to wait
PASSING_SPEED = 12.0  # m/s


@kernel
def _resting_offset(roads: Roads, state: Record) -> float:
    """Cyclists keep to the kerb side, and take the middle of the lane for a junction."""
    lane = roads.lanes[state.path.lanes[0]]
    if (
        state.vehicle.kind != CYCLIST
        or lane.conflict_count > 0
        or lane.length + lane.to_junction - state.s < TAKING_THE_LANE
    ):
        return 0.0
    return lane.kerb_side * clamp(point_at(roads, state.path, state.s).half_width - KERB_GAP, 0.0, 1.0)


@kernel
def _is_passable(state: Record, seen: Record, placed: Record) -> bool:
    if seen.hazards:
        return bool(seen.speed < 0.5)
    riding = seen.speed > 2.0 or placed.along < 0.5 * state.vehicle.length  # not waiting in the queue ahead
    return bool(
        seen.kind == CYCLIST and state.vehicle.kind != CYCLIST and placed.facing > 0.8 and placed.on_path and riding
    )


@kernel
def _way_is_clear(
    roads: Roads,
    scene: Record,
    state: Record,
    scratch: Record,
    offset: float,
    margin: float,
    crosses: bool,
    chosen: bool,
) -> bool:
    """Whether the driver can be back in its lane with `margin` seconds to spare. `crosses`: into the oncoming one.

    `chosen`: the traffic and the view are a chooser's concern, and only the road has to allow it.
    """
    end, lead = scratch.to_pass.end, scratch.to_pass.speed
    top_speed = min(state.pace, max(PASSING_SPEED, lead + 6.0))
    if top_speed < lead + 2.5:
        return False
    distance = end + 0.5 * state.vehicle.length + shortest_change(state)
    seconds = travel_time(
        distance, max(scene.speed - lead, 0.0), 0.7 * usual_accel(state, scene.speed), top_speed - lead
    )
    distance += lead * seconds
    path = state.path
    for index in range(path.count):
        lane, start = roads.lanes[path.lanes[index]], path.starts[index] - state.s
        barred = lane.conflict_count > 0 or lane.control != UNCONTROLLED or (crosses and lane.oncoming < 0)
        if barred and start < distance + (TAKING_THE_LANE if lead > 0.0 else 0.0):
            return False
    if chosen:
        return True
    if (
        lead > 0.0
        and crosses
        and (scene.sight < 2.0 * distance or point_at(roads, path, state.s).bend_speed < STRAIGHT_ENOUGH)
    ):
        return False
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        if (_is_passable(state, seen, placed) and not (lead > 0.0 and seen.hazards)) or (
            placed.along < -placed.half_along and abs(placed.lateral) < 25.0
        ):
            continue
        gap = math.sqrt((seen.x - scene.x) ** 2 + (seen.y - scene.y) ** 2) - 0.5 * (seen.length + state.vehicle.length)
        if seen.lane >= 0 and not placed.on_path and (placed.facing < 0.0 or abs(placed.lateral) > 25.0):
            coming = max(seen.speed, 2.0 if seen.speed > 0.3 else 0.0) + max(seen.accel, 0.0)
            near_road = abs(placed.lateral - offset) < 5.0 or abs(placed.lateral) > 25.0
            comes = coming * (seconds + margin)
            if lead == 0.0 and (scene.standing > IMPATIENT_AFTER or (state.passing != 0 and scene.speed < 5.0)):
                comes = min(comes, coming * (2.5 + coming / 4.0))
            if crosses and near_road and gap < distance + comes:
                return False
        elif placed.along > 0.0:
            needs = 3.5 if crosses and seen.kind != PEDESTRIAN else 2.2  # m to each side
            room = gap + 0.7 * max(placed.speed_along, 0.0) * seconds
            if abs(placed.lateral - 0.5 * offset) < needs and room < distance + margin:
                return False
    return True


@kernel
def _is_flanked(scene: Record, state: Record, scratch: Record, target: float) -> bool:
    """Whether moving to an offset would crowd somebody who is alongside."""
    if abs(target - state.d) <= 0.15:
        return False
    for number in range(scene.count):
        placed = scratch.placed[number]
        alongside = abs(placed.along) < placed.half_along + 0.5 * state.vehicle.length + 0.5
        between = (placed.lateral - state.d) * (target - state.d) > 0.0
        if (
            alongside
            and between
            and abs(placed.lateral - target) < placed.half_across + 0.5 * state.vehicle.width + 0.35
        ):
            return True
    return False


@kernel
def _size_up(scene: Record, state: Record, scratch: Record, outward: int, rest: float) -> Record:
    """Sum up what has to be got round, as a PASS."""
    job, half_length = scratch.to_pass, 0.5 * state.vehicle.length
    job.least, job.most, job.reached_in, job.gap, job.end, job.speed, job.spare = -FAR, FAR, FAR, FAR, 0.0, 0.0, 0.0
    obstacle_at, unusual = FAR, False  # a cyclist beyond an obstacle is for later
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        unusual |= seen.hazards | (seen.kind == CYCLIST) | ((placed.facing < -0.9) & (abs(seen.d) > 0.5))
        if seen.hazards and placed.along > -state.vehicle.length and abs(placed.lateral) < 2.6:
            obstacle_at = min(obstacle_at, placed.along)
    for number in range(scene.count if unusual else 0):
        seen, placed = scene.objects[number], scratch.placed[number]
        if seen.kind == CYCLIST and not seen.hazards and placed.along > obstacle_at:
            continue
        across, gap = placed.lateral * outward, gap_to(state, placed)
        strays = placed.facing < -0.9 and abs(seen.d) > 0.5 and across > 1.2 and state.passing == 0
        if not (strays or _is_passable(state, seen, placed)) or placed.along + placed.half_along < -half_length - 0.5:
            continue
        closing = max(scene.speed - placed.speed_along, 0.0)
        clearance = CYCLIST_CLEARANCE if seen.kind == CYCLIST and not strays else CLEARANCE
        keep_off = placed.half_across + 0.5 * claimed_width(state) + clearance
        horizon = 10.0 + 2.0 * shortest_change(state) + 4.0 * closing + 1.3 * max(placed.speed_along, 0.0)
        if gap > horizon or abs(placed.lateral - rest) > keep_off:
            continue
        if across > 1.2:
            job.most = min(job.most, across - keep_off)
        else:
            job.least, job.gap = max(job.least, across + keep_off), min(job.gap, gap)
            job.end = max(job.end, placed.along + placed.half_along)
            job.speed = max(job.speed, placed.speed_along, 0.0 if seen.hazards else 0.01)
            job.spare = clearance - SQUEEZE_CLEARANCE if seen.hazards else 0.0
        job.reached_in = min(job.reached_in, gap * max(scene.speed, 1.0) / max(closing, 1.0))
    return job


@rare_kernel
def _choose_line(roads: Roads, scene: Record, state: Record, scratch: Record, rest: float) -> tuple[float, bool]:
    """The offset to make for, and whether the driver is waiting for the oncoming lane to clear."""
    job, lane, half_width = scratch.to_pass, roads.lanes[state.path.lanes[0]], 0.5 * claimed_width(state)
    outward, alone = -lane.kerb_side, lane.left < 0 and lane.right < 0
    point = point_at(roads, state.path, state.s + clamp(job.reached_in, 0.0, 30.0))
    in_lane = max(point.half_width - half_width - 0.15, 0.0)
    if alone and lane.oncoming >= 0 and job.speed == 0.0:  # a wide street has room for three abreast
        in_lane = max(in_lane, 2.0 * point.half_width - half_width - WIDEST_ONCOMING)
    room_out = (point.room_left if outward == LEFT else point.room_right) - half_width
    if job.least <= -FAR:  # only something from the other side, to shy away from
        verge = (point.room_right if outward == LEFT else point.room_left) - half_width - 0.1
        room = in_lane if neighbour(lane, -outward) >= 0 else clamp(verge, 0.0, 1.5)
        return outward * min(max(job.most, -room), rest * outward), False
    if state.shift_to * outward > 0.2:  # already on the way round
        offset = max(min(job.least - job.spare, room_out), state.shift_to * outward)
        crosses = offset > in_lane + 0.3
        state.passing = outward if crosses else state.passing
        if job.speed > 0.0:
            may_give_up = job.gap > 2.0 + (scene.speed - job.speed) ** 2 / 6.0 or scene.speed < job.speed + 0.5
        else:
            may_give_up = crosses and job.gap > room_to_pull_out(state)
        if not may_give_up:
            return outward * offset, False
        chosen = state.deliberates and standing_answer(scene, state, OVERTAKE, outward, -1) == PROCEED
        clear = (alone or not crosses) and _way_is_clear(
            roads, scene, state, scratch, outward * offset, 0.5, crosses, chosen
        )
        return outward * offset if clear else rest, False
    if job.least - job.spare <= in_lane:
        clear = job.speed == 0.0 or _way_is_clear(roads, scene, state, scratch, outward * job.least, 2.5, False, False)
        return outward * min(job.least, in_lane) if clear else rest, False
    if job.least >= min(job.most, room_out) or not alone:
        return rest, False
    if not state.wants_to_pass:
        state.intent_since = scene.t
    looked = scene.t - state.intent_since >= SIGNAL_SECONDS
    goes = looked and _way_is_clear(roads, scene, state, scratch, outward * job.least, 2.5, True, False)
    if (
        state.deliberates
        and looked
        and _way_is_clear(roads, scene, state, scratch, outward * job.least, 2.5, True, True)
    ):
        goes = decide(scene, state, OVERTAKE, outward, goes, job.gap) == PROCEED
    if goes:
        state.passing = outward
        return outward * job.least, True
    return rest, True


@kernel
def consider_passing(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    if state.changing != 0:
        state.wants_to_pass = False
        return
    speed, outward, rest = scene.speed, -roads.lanes[state.path.lanes[0]].kerb_side, _resting_offset(roads, state)
    job = _size_up(scene, state, scratch, outward, rest)
    target, waiting = _choose_line(roads, scene, state, scratch, rest) if job.reached_in < FAR else (rest, False)
    if target * outward < 0.2 and job.gap < 0.5 and job.speed > 0.0:
        slow_for(state, speed, 0.0, max(job.speed - 2.0, 0.0), FOLLOWING)  # it is too late to pass: drop back behind
    if _is_flanked(scene, state, scratch, target):
        target = state.d
    if state.passing != 0 and target * outward < 0.3 and (state.d - rest) * outward < 0.6:
        state.passing = 0
    state.wants_to_pass = waiting or state.passing != 0

    wider = job.gap < FAR and (target - state.shift_to) * outward > 0.05
    if wider or abs(target - state.shift_to) > 0.2 or (target == 0.0 and state.shift_to != 0.0):
        length = min(max(2.6 * speed + 3.0, shortest_change(state) + 2.0), job.reached_in + 0.5 * state.vehicle.length)
        start_shift(state, planned_offset(state, 0.0), target, max(length, shortest_change(state) - 1.0, 1.8 * speed))
    if state.passing != 0 and state.shift_done < 0.6 * state.shift_length:
        slow_for(state, speed, 0.0, state.shift_length / 2.0, CHANGING_LANE)
