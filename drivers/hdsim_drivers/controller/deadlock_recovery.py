"""Deadlock recovery: edge round a vehicle that blocks a junction or an obstacle that is too close, or back up."""

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.geometry import clamp, separation
from hdsim.jit import Record, kernel, rare_kernel
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.constants import IN_LANE, SAME_WAY
from hdsim_drivers.controller.hazards import STANDING
from hdsim_drivers.controller.path import SWEEP_BEYOND, start_shift, swept_gap
from hdsim_drivers.controller.speed import AT_REST, slow_for
from hdsim_drivers.controller.state import GIVING_WAY, OBSTACLE_AHEAD, stop_before

STUCK_SECONDS = 10.0  # s stuck before edging round, on top of a random patience that keeps two from trying at once
QUEUE_SECONDS = 100.0  # the same behind one who is going its own way, and so is most likely just queueing
RECOVERY_SPEED = 1.3  # m/s
RECOVERY_LENGTH = 9.0  # m that a recovery runs, plus part of the vehicle's length
LONGEST_BACKING, BACKING_STEP = 3.5, 0.5  # m
OFFSET_STEP = 0.7  # m
OFFSET_STEPS = 5  # to each side
LEAST_RUN, RUN_PER_OFFSET = 1.5, 1.7  # length of the sideways move: m at least, and m more for each m of offset
LEAST_OFFSET, OFFSET_RATE, WIDEST_OFFSET = 1.0, 0.06, 4.0  # m that it leaves its path by: more for each s stuck; most
SHARP_RUN, SHARP_RUN_PER_OFFSET = 0.6, 1.4  # likewise round an obstacle, but the first is in wheelbases
OBSTACLE_CLEARANCE = 0.2  # m
AT_THE_STOP, AT_THE_LEADER = 1.0, 1.5  # m short of the stopping place or the standstill gap that count as there
BLOCKER_AHEAD, BLOCKER_ASIDE, BLOCKER_BEHIND = 12.0, 5.0, 1.0  # m within which an object may block the way
REAR_CLEARANCE, REAR_SECONDS = 0.6, 4.0  # gap kept to anything behind: m, plus s at that object's speed
BACKING_SLACK = 0.1  # m
BACKING_ACCEL, BACKING_BRAKE = 1.0, 2.0  # m/s²
BACKING_GAIN = 2.0  # 1/s
JUNCTION_PATIENCES = 2.0  # a driver in a junction first waits this many times its patience
RETRY_SECONDS = 1.0


@kernel
def _blocker(scene: Record, state: Record, scratch: Record) -> int:
    """The number of the standing object right in front that the driver has stopped for, or -1."""
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        stopped_for = seen.id == state.stop_id and state.stop_gap < AT_THE_STOP
        behind = seen.id == state.leader.id and state.leader.gap < state.leader.standstill_gap + AT_THE_LEADER
        reach = state.vehicle.length + seen.length + BLOCKER_AHEAD
        in_front = 0.0 < placed.along < reach and abs(placed.lateral) < BLOCKER_ASIDE
        if (stopped_for or behind) and in_front and (seen.hazards or (seen.standing > 0.0 and seen.kind != PEDESTRIAN)):
            return number
    return -1


@kernel
def _is_queueing_ahead(roads: Roads, state: Record, seen: Record, placed: Record) -> bool:
    if placed.on_path or placed.facing > SAME_WAY:
        return True
    if seen.lane < 0 or roads.lanes[seen.lane].next_count == 0 or state.path.count < 2:
        return False
    onward = roads.links[roads.lanes[seen.lane].first_next]
    return bool(onward == state.path.lanes[1] or (state.path.count > 2 and onward == state.path.lanes[2]))


@kernel
def _way_is_free(roads: Roads, scene: Record, state: Record, scratch: Record) -> bool:
    for number in range(scene.count):
        seen = scene.objects[number]
        reach = RECOVERY_LENGTH + state.vehicle.length + 0.5 * seen.length
        if scratch.placed[number].along <= -BLOCKER_BEHIND:
            continue
        near = (seen.x - scene.x) ** 2 + (seen.y - scene.y) ** 2 < reach * reach
        if near and (seen.speed > STANDING or swept_gap(roads, scene, state, scratch.box, seen, RECOVERY_LENGTH) < FAR):
            return False
    return True


@rare_kernel
def _find_way_round(roads: Roads, scene: Record, state: Record, scratch: Record, widest: float) -> bool:
    before = state.shift_from, state.shift_to, state.shift_length, state.shift_done
    for attempt in range(2, 2 * OFFSET_STEPS + 2):
        change = OFFSET_STEP * (attempt // 2) * (1.0 if attempt % 2 == 0 else -1.0)
        start_shift(state, state.d, state.d + change, LEAST_RUN + RUN_PER_OFFSET * abs(change))
        if abs(state.shift_to) < min(widest, WIDEST_OFFSET) and _way_is_free(roads, scene, state, scratch):
            state.recovering, state.changing, state.next_escape = True, 0, scene.t + state.patience
            return True
    state.shift_from, state.shift_to, state.shift_length, state.shift_done = before
    return False


@rare_kernel
def _space_behind(scene: Record, state: Record, scratch: Record) -> float:
    space, box = min(LONGEST_BACKING, state.s), scratch.box
    box.cos, box.sin, box.length, box.width = scene.cos, scene.sin, state.vehicle.length, state.vehicle.width
    for number in range(scene.count):
        seen, back = scene.objects[number], BACKING_STEP
        behind = (seen.x - scene.x) * scene.cos + (seen.y - scene.y) * scene.sin < 0.0
        while behind and back < space + BACKING_STEP:
            box.x, box.y = scene.x - back * scene.cos, scene.y - back * scene.sin
            if separation(box, seen) < REAR_CLEARANCE + REAR_SECONDS * abs(seen.speed):
                space = back - BACKING_STEP
            back += BACKING_STEP
    return space


@rare_kernel
def _wait_for_neighbours(scene: Record, state: Record) -> None:
    """Stop edging out while somebody comes up on that side, who has no reason to expect it."""
    for number in range(scene.count):
        seen = scene.objects[number]
        dx, dy, reach = scene.x - seen.x, scene.y - seen.y, 0.5 * (seen.length + state.vehicle.length)
        ahead, left = dx * seen.cos + dy * seen.sin, dy * seen.cos - dx * seen.sin  # the driver, as the other sees it
        aside = left if state.shift_to < state.shift_from else -left
        is_near = -reach < ahead < reach + REAR_SECONDS * seen.speed and IN_LANE < aside < BLOCKER_ASIDE
        if is_near and seen.speed > STANDING and seen.cos * scene.cos + seen.sin * scene.sin > 0.0:
            stop_before(state, 0.0, GIVING_WAY, seen.id)


@kernel
def recover_from_deadlock(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    """Edge round whatever has blocked the driver, or back up. It runs last in a plan, and may set a new offset."""
    lane = roads.lanes[state.path.lanes[0]]
    in_junction = lane.junction >= 0 or (lane.crossed and state.s + 0.5 * state.vehicle.length > lane.gate)
    in_junction |= lane.length < state.vehicle.length and lane.previous_count > 0
    if state.recovering:
        slow_for(state, scene.speed, 0.0, RECOVERY_SPEED, OBSTACLE_AHEAD)
        length = RECOVERY_LENGTH + 0.5 * state.vehicle.length if in_junction else state.shift_length
        state.recovering = state.shift_done < length
        _wait_for_neighbours(scene, state)
    state.looks_back &= scene.speed < AT_REST
    if state.backing > 0.0:
        state.backing, state.stalled = min(state.backing, _space_behind(scene, state, scratch) + BACKING_SLACK), 0.0
    number = _blocker(scene, state, scratch) if scene.standing > state.patience and scene.t >= state.next_escape else -1
    if number < 0:
        return
    seen, placed = scene.objects[number], scratch.placed[number]
    clears = abs(placed.lateral - state.shift_to) > placed.half_across + 0.5 * state.vehicle.width + OBSTACLE_CLEARANCE
    head_on = placed.facing < -SAME_WAY and not seen.hazards
    if in_junction or head_on:
        waited = min(scene.standing - JUNCTION_PATIENCES * state.patience, seen.standing)
        if waited < (QUEUE_SECONDS if _is_queueing_ahead(roads, state, seen, placed) else STUCK_SECONDS):
            return
        if swept_gap(roads, scene, state, scratch.box, seen, placed.along + SWEEP_BEYOND) >= FAR:
            return  # it is only giving way
        if _find_way_round(roads, scene, state, scratch, LEAST_OFFSET + OFFSET_RATE * waited):
            return
    elif seen.hazards and clears:  # it set out on too gentle a line, or from too close
        length = SHARP_RUN * state.vehicle.wheelbase + SHARP_RUN_PER_OFFSET * abs(state.shift_to - state.d)
        start_shift(state, state.d, state.shift_to, length)
        state.recovering = swept_gap(roads, scene, state, scratch.box, seen, placed.along + SWEEP_BEYOND) >= FAR
        if state.recovering:
            return
    else:
        return
    space = _space_behind(scene, state, scratch)
    if state.looks_back and space > BACKING_STEP:
        state.backing = space
    state.looks_back, state.next_escape = True, scene.t + RETRY_SECONDS


@kernel
def back_up(scene: Record, state: Record, dt: float, command: Record) -> None:
    speed = -scene.speed
    state.backing -= speed * dt
    accel = clamp(BACKING_GAIN * (RECOVERY_SPEED - speed), -BACKING_ACCEL, BACKING_ACCEL)
    command.accel = -BACKING_BRAKE if state.backing < 0.5 / BACKING_BRAKE * speed * speed else accel
    command.indicator, command.cause, command.cause_actor = 0, OBSTACLE_AHEAD, -1
    state.accel = 0.0
