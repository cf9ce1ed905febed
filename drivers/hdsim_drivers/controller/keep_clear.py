"""Keeping a junction clear: whether its exit has room, and taking another turn while it has none."""

from hdsim.jit import Record, kernel
from hdsim.roads.tables import FAR, GREEN, LIGHT, STOP_SIGN, Roads
from hdsim_drivers.controller.constants import GATE_MARGIN, IN_LANE
from hdsim_drivers.controller.hazards import CRAWLING, ROLLING, STANDING
from hdsim_drivers.controller.navigation import take_another_turn
from hdsim_drivers.controller.signs import LINE_MARGIN, perceived_control
from hdsim_drivers.controller.state import LIGHT_AHEAD

CLAIM_AFTER, CLAIM_AT_LIGHTS = 110.0, 90.0  # s after which a driver whose exit stays full joins the queue regardless
REROUTE_AFTER = 2.5  # s of waiting for room at the exit, before another is tried
JAM_SECONDS, NEAR_A_FORK = 20.0, 3.0  # s behind a standing queue, and m from a fork, for a driver to try another turn
STOP_AND_GO, WELL_IN = 3.0, 8.0  # a vehicle under these m/s, these m into a junction, is only moving up a queue
LINE_LOOK_AHEAD = 3  # lanes beyond a junction in which a red light, a sign or giving way may back traffic up
STEADY_ACCEL, COASTING_SECONDS = 0.4, 2.0  # within these m/s², a slow vehicle is expected to roll on for these s


@kernel
def claims_a_place(state: Record, lane: Record) -> bool:
    return bool(state.waited > (CLAIM_AT_LIGHTS if lane.control == LIGHT else CLAIM_AFTER))


@kernel
def _next_stop_line(roads: Roads, scene: Record, state: Record, after: int) -> float:
    for index in range(after + 1, min(after + 1 + LINE_LOOK_AHEAD, state.path.count)):
        lane = roads.lanes[state.path.lanes[index]]
        control, colour = perceived_control(scene, lane, state.path.lanes[index])
        if control == STOP_SIGN or (control == LIGHT and colour != GREEN):
            return state.path.starts[index] + lane.stop_s - state.s - LINE_MARGIN
        if lane.gives_way and lane.crossed:
            return state.path.starts[index] + lane.gate - state.s - GATE_MARGIN
    return FAR


@kernel
def _joins_ahead(roads: Roads, lane: Record, seen: Record) -> bool:
    """Whether a vehicle is on its way through the junction of connector `lane`, to the same exit."""
    if seen.lane < 0 or lane.junction < 0 or lane.next_count == 0:
        return False
    other = roads.lanes[seen.lane]
    is_through = other.junction == lane.junction and other.next_count > 0 and seen.s + 0.5 * seen.length > other.gate
    return bool(is_through and roads.links[other.first_next] == roads.links[lane.first_next])


@kernel
def exit_blocker(roads: Roads, scene: Record, state: Record, scratch: Record, index: int, entry: float) -> int:
    """Id of a vehicle beyond `entry` m whose queue leaves this one no room to clear lane `index` of its path, or -1."""
    lane, next_line = roads.lanes[state.path.lanes[index]], _next_stop_line(roads, scene, state, index)
    clear = state.path.starts[index] - state.s + lane.clear_from
    for number in range(scene.count):
        if not scratch.placed[number].on_path and _joins_ahead(roads, lane, scene.objects[number]):
            clear += scene.objects[number].length + state.constants.standstill_gap
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        in_lane = placed.on_path or (seen.hazards and abs(placed.lateral) < IN_LANE)
        if placed.along + placed.half_along < entry or not in_lane:
            continue
        if seen.accel < -STEADY_ACCEL:
            rolls_on = seen.speed * seen.speed / (-2.0 * seen.accel)
        elif seen.speed < ROLLING and seen.accel < STEADY_ACCEL:
            rolls_on = COASTING_SECONDS * seen.speed
        elif seen.speed < STOP_AND_GO and seen.waiting > 0.0 and placed.along > entry + WELL_IN:
            rolls_on = COASTING_SECONDS * (seen.speed + COASTING_SECONDS * max(seen.accel, 0.0))
        else:
            rolls_on = FAR
        if placed.along < next_line:
            rolls_on = min(rolls_on, next_line - placed.along - placed.half_along)
        tail = placed.along - placed.half_along + rolls_on
        for other in range(scene.count):
            if scratch.placed[other].on_path and 0.0 < scratch.placed[other].along < placed.along:
                tail -= scene.objects[other].length + state.constants.standstill_gap
        if tail < clear + state.vehicle.length + state.constants.standstill_gap:
            return seen.id
    return -1


@kernel
def has_leader_within(scene: Record, scratch: Record, distance: float) -> bool:
    """Whether a vehicle on the path has yet to clear a place that is `distance` metres from the driver's centre."""
    for number in range(scene.count):
        placed = scratch.placed[number]
        if placed.on_path and placed.along > 0.0 and placed.along - placed.half_along < distance:
            return True
    return False


@kernel
def _is_behind_a_standing_one(scene: Record, state: Record, scratch: Record) -> bool:
    for number in range(scene.count):
        placed = scratch.placed[number]
        near = placed.on_path and 0.0 < placed.along < placed.half_along + state.vehicle.length + NEAR_A_FORK
        if near and scene.objects[number].standing > JAM_SECONDS:
            return True
    return False


@kernel
def try_another_turn(roads: Roads, scene: Record, state: Record, scratch: Record, exit_is_full: bool) -> None:
    """Give up a turn whose exit stays full, or in which the queue never moves. This breaks gridlock round a block."""
    path, reach = state.path, 0.5 * state.vehicle.length + NEAR_A_FORK
    at_a_fork = path.starts[1] - state.s < reach or roads.lanes[path.lanes[0]].junction >= 0
    at_red = state.stop_cause == LIGHT_AHEAD and state.stop_gap < reach
    in_a_jam = at_a_fork and scene.standing > JAM_SECONDS and not at_red
    if (exit_is_full and scene.speed < STANDING) or (in_a_jam and _is_behind_a_standing_one(scene, state, scratch)):
        state.boxed_in += scene.t - state.planned_at
        if state.boxed_in > REROUTE_AFTER and not state.routed:
            state.boxed_in = 0.0
            take_another_turn(roads, scene, state)
    elif scene.speed > CRAWLING:
        state.boxed_in = 0.0
