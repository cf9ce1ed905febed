"""The way out when vehicles block each other, or one is too close behind an obstacle: edge round, or else back up."""

from hdsim.geometry import clamp, separation
from hdsim.jit import Record, kernel, rare_kernel
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.path import start_shift, swept_gap
from hdsim_drivers.controller.speed import slow_for
from hdsim_drivers.controller.state import OBSTACLE_AHEAD

STUCK_SECONDS = 6.0  # besides the driver's own patience, which keeps two drivers from trying at once
SQUEEZE_SPEED = 1.3  # m/s
SQUEEZE_LENGTH = 9.0  # m, besides the vehicle's own
BACKING = 3.5  # m
OFFSET_STEP = 0.7  # m
OFFSET_STEPS = 5  # to each side
RUN_PER_OFFSET = 1.7  # m forward for each m sideways


@kernel
def _blocker(scene: Record, state: Record, scratch: Record) -> int:
    """The number of the standing object right in front that the driver has stopped for, or -1."""
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        stopped_for = seen.id == state.stop_id and state.stop_gap < 1.0
        behind = seen.id == state.leader.id and state.leader.gap < state.leader.standstill_gap + 1.5
        in_front = 0.0 < placed.along < state.vehicle.length + seen.length + 12.0 and abs(placed.lateral) < 5.0
        if (stopped_for or behind) and in_front and (seen.standing > 0.0 or seen.hazards):
            return number
    return -1


@kernel
def _way_is_free(roads: Roads, scene: Record, state: Record, scratch: Record) -> bool:
    for number in range(scene.count):
        seen = scene.objects[number]
        reach = SQUEEZE_LENGTH + state.vehicle.length + 0.5 * seen.length
        near = scratch.placed[number].along > -1.0 and (seen.x - scene.x) ** 2 + (seen.y - scene.y) ** 2 < reach * reach
        if near and (seen.speed > 0.3 or swept_gap(roads, scene, state, scratch.box, seen, SQUEEZE_LENGTH) < FAR):
            return False
    return True


@rare_kernel
def _find_way_round(roads: Roads, scene: Record, state: Record, scratch: Record) -> bool:
    before = state.shift_from, state.shift_to, state.shift_length, state.shift_done
    for attempt in range(2, 2 * OFFSET_STEPS + 2):
        change = OFFSET_STEP * (attempt // 2) * (1.0 if attempt % 2 == 0 else -1.0)
        start_shift(state, state.d, state.d + change, 1.5 + RUN_PER_OFFSET * abs(change))
        if abs(state.shift_to) < 4.0 and _way_is_free(roads, scene, state, scratch):
            state.squeezing, state.changing, state.next_escape = True, 0, scene.t + state.patience
            return True
    state.shift_from, state.shift_to, state.shift_length, state.shift_done = before
    return False


@rare_kernel
def _room_behind(scene: Record, state: Record, scratch: Record) -> float:
    room, box = min(BACKING, state.s), scratch.box
    box.cos, box.sin, box.length, box.width = scene.cos, scene.sin, state.vehicle.length, state.vehicle.width
    for number in range(scene.count):
        seen, back = scene.objects[number], 0.5
        behind = (seen.x - scene.x) * scene.cos + (seen.y - scene.y) * scene.sin < 0.0
        while behind and back < room + 0.5:
            box.x, box.y = scene.x - back * scene.cos, scene.y - back * scene.sin
            if separation(box, seen) < 0.6 + 4.0 * abs(seen.speed):
                room = back - 0.5
            back += 0.5
    return room


@kernel
def consider_squeezing(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    """Runs after the rest of a plan, and may set a new line for the next."""
    in_junction = roads.lanes[state.path.lanes[0]].junction >= 0
    if state.squeezing:
        slow_for(state, scene.speed, 0.0, SQUEEZE_SPEED, OBSTACLE_AHEAD)
        length = SQUEEZE_LENGTH + 0.5 * state.vehicle.length if in_junction else state.shift_length
        state.squeezing = state.shift_done < length
    state.looks_back &= scene.speed < 0.1
    if state.backing > 0.0:
        state.backing, state.stalled = min(state.backing, _room_behind(scene, state, scratch) + 0.1), 0.0
    number = _blocker(scene, state, scratch) if scene.standing > state.patience and scene.t >= state.next_escape else -1
    if number < 0:
        return
    seen, placed = scene.objects[number], scratch.placed[number]
    clears = abs(placed.lateral - state.shift_to) > placed.half_across + 0.5 * state.vehicle.width + 0.2
    if in_junction:
        waited = min(scene.standing - 2.0 * state.patience, seen.standing)
        if placed.facing > 0.7 or waited < STUCK_SECONDS or _find_way_round(roads, scene, state, scratch):
            return
    elif seen.hazards and clears:  # it set out on too gentle a line, or from too close
        start_shift(state, state.d, state.shift_to, 0.6 * state.vehicle.wheelbase + 1.4 * abs(state.shift_to - state.d))
        state.squeezing = swept_gap(roads, scene, state, scratch.box, seen, placed.along + 2.0) >= FAR
        if state.squeezing:
            return
    else:
        return
    room = _room_behind(scene, state, scratch)
    if state.looks_back and room > 0.5:
        state.backing = room
    state.looks_back, state.next_escape = True, scene.t + 1.0


@kernel
def back_up(scene: Record, state: Record, dt: float, command: Record) -> None:
    """At a crawl."""
    speed = -scene.speed
    state.backing -= speed * dt
    command.accel = -2.0 if state.backing < 0.25 * speed * speed else clamp(2.0 * (SQUEEZE_SPEED - speed), -1.0, 1.0)
    command.indicator, command.cause, command.cause_actor = 0, OBSTACLE_AHEAD, -1
    state.accel = 0.0
