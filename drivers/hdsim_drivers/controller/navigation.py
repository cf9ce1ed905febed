"""Lane-level routing: which lanes come next on a driver's path, and where a lane change is needed."""

from hdsim.engine.kinds import CYCLIST
from hdsim.jit import Ints, Record, kernel, rare_kernel
from hdsim.rng import ROUTE, uniform
from hdsim.roads.locate import neighbour, point_number, project
from hdsim.roads.tables import FAR, FORK, LEFT, RIGHT, SMALL_VEHICLE_LENGTH, Roads
from hdsim_drivers.controller.constants import EASY_BRAKE
from hdsim_drivers.controller.state import MAX_PATH

LOOK_AHEAD = 300.0  # m of path beyond the current lane
ROOM_TO_CHANGE = 55.0  # m of road that make a driver willing to pick a turn from another lane
OTHER_LANE_SHARE = 0.4  # chance that a driver with that much room does so
OTHER_CONNECTOR = 10  # lanes of detour that another way through a junction to the same exit counts as
REROUTE_DRAWS = 6  # that a driver makes in search of another turn
ON_THE_WAY, FACING_THE_WAY = 0.4, 0.95  # most m from a connector, and least cosine to it, for it still to be taken
CYCLING_LIMIT = 25.0  # m/s; cyclists keep off faster roads


@kernel
def admits(roads: Roads, lane: Record, vehicle: Record) -> bool:
    if vehicle.kind == CYCLIST:
        return bool(roads.points[lane.first_point].limit <= CYCLING_LIMIT)
    return bool(lane.max_length >= vehicle.length)


@kernel
def next_draw(state: Record) -> float:
    state.draws += 1
    return uniform(state.seed, state.id, ROUTE, state.draws)


@kernel
def _pick_next(roads: Roads, lane: Record, vehicle: Record, draw: float) -> int:
    """One of the successors that admit the vehicle; the straightest if none does."""
    choices = 0
    for link in range(lane.first_next, lane.first_next + lane.next_count):
        choices += admits(roads, roads.lanes[roads.links[link]], vehicle)
    remaining = int(draw * choices)
    for link in range(lane.first_next, lane.first_next + lane.next_count):
        if admits(roads, roads.lanes[roads.links[link]], vehicle):
            if remaining == 0:
                return roads.links[link]
            remaining -= 1
    return roads.links[lane.first_next]


@kernel
def _pick_exit(roads: Roads, state: Record, number: int, s: float) -> int:
    """The lane on which to leave a bundle that is entered on lane `number`."""
    lane = roads.lanes[number]
    while lane.next_count == 0 and lane.merge_side != 0 and neighbour(lane, lane.merge_side) >= 0:
        side = lane.merge_side
        number = neighbour(lane, side)
        lane = roads.lanes[number]
        if lane.merge_side != side:
            return number
    if lane.next_count == 0 or (lane.left < 0 and lane.right < 0) or state.vehicle.kind == CYCLIST:
        return number
    draw = next_draw(state)
    beside = neighbour(lane, LEFT if lane.right < 0 or (lane.left >= 0 and draw < 0.5 * OTHER_LANE_SHARE) else RIGHT)
    other = roads.lanes[beside]
    if draw > OTHER_LANE_SHARE or other.next_count == 0 or not admits(roads, other, state.vehicle):
        return number
    room = other.usable_to - max(other.usable_from, s)
    parts = roads.lanes[roads.links[other.first_next]].bundle != roads.lanes[roads.links[lane.first_next]].bundle
    return beside if parts and room > ROOM_TO_CHANGE else number


@kernel
def extend_route(roads: Roads, state: Record) -> None:
    """Top up the legs of a driver who has no given route. A leg is the lane on which to leave a bundle."""
    while state.leg_count < len(state.legs):
        last = roads.lanes[state.legs[state.leg_count - 1]]
        if last.next_count == 0:
            return
        number = _pick_next(roads, last, state.vehicle, next_draw(state))
        state.legs[state.leg_count] = _pick_exit(roads, state, number, 0.0)
        state.leg_count += 1


@kernel
def feed_legs(state: Record, legs: Ints) -> None:
    """Top up the legs of a driver who has a given route."""
    state.leg_count = min(len(legs) - state.legs_done, len(state.legs))
    for number in range(state.leg_count):
        state.legs[number] = legs[state.legs_done + number]


@kernel
def _next_on_route(roads: Roads, state: Record, lane: Record, leg: int) -> int:
    """The successor of `lane` that best matches `state.legs[leg]`, or -1."""
    wanted = roads.lanes[state.legs[leg]]
    best, least = -1, FAR
    for link in range(lane.first_next, lane.first_next + lane.next_count):
        option = roads.lanes[roads.links[link]]
        if option.bundle == wanted.bundle:
            detour = abs(option.rank - wanted.rank)
        elif option.junction >= 0 and option.junction == wanted.junction and min(option.next_count, wanted.next_count):
            exit_lane, wanted_exit = roads.lanes[roads.links[option.first_next]], roads.links[wanted.first_next]
            detour = OTHER_CONNECTOR if exit_lane.bundle == roads.lanes[wanted_exit].bundle else FAR
        else:
            continue
        if detour < least and (state.routed or admits(roads, option, state.vehicle)):
            best, least = roads.links[link], detour
    return best


@kernel
def trace_path(roads: Roads, state: Record, path: Record, number: int) -> None:
    """Fill `path` with the lanes that follow from lane `number` of the driver's bundle."""
    path.count, path.change_by, path.ends_at, path.change_side = 0, FAR, FAR, 0
    path.starts[0] = 0.0
    on_route, junction_between = True, False
    while True:
        lane, index = roads.lanes[number], path.count
        path.lanes[index] = number
        path.starts[index + 1] = path.starts[index] + lane.length
        path.count += 1
        junction_between |= lane.junction >= 0
        on_route &= index + 1 < state.leg_count
        number = _next_on_route(roads, state, lane, index + 1) if on_route else -1
        runs_out = lane.next_count == 0 and not lane.dead_end
        if path.change_by == FAR and ((on_route and number < 0) or (runs_out and not state.routed)):
            path.change_by = path.starts[index] + lane.usable_to
            ranks = roads.lanes[state.legs[index]].rank - lane.rank if on_route else 0
            side = LEFT if ranks > 0 else RIGHT if ranks < 0 else lane.merge_side
            path.changes = max(abs(ranks), 1)
            path.change_side = 0 if junction_between else side
        if lane.next_count == 0:
            if runs_out or state.routed:
                path.ends_at = path.starts[index] + lane.usable_to
            return
        if path.count == MAX_PATH or path.starts[path.count] > path.starts[1] + LOOK_AHEAD:
            return
        if number < 0:
            on_route, number = False, _pick_next(roads, lane, state.vehicle, 0.0)


@kernel
def _can_slow_for(roads: Roads, state: Record, speed: float) -> bool:
    """Whether there is room to brake for the bends of the next lanes of the path."""
    for index in range(1, state.path.count):
        bend_speed = roads.points[roads.lanes[state.path.lanes[index]].first_point].bend_speed
        if speed * speed > bend_speed**2 + 2.0 * EASY_BRAKE * max(state.path.starts[index] - state.s - speed, 0.0):
            return False
    return True


@rare_kernel
def replan_route(roads: Roads, state: Record, number: int, may_change_lane: bool, speed: float) -> None:
    """Give up the legs of a driver who picks its own, and pick again from lane `number`, a turn that it can make."""
    for _ in range(2 * REROUTE_DRAWS):
        state.legs[0] = _pick_exit(roads, state, number, state.s if may_change_lane else FAR)
        state.leg_count = 1
        extend_route(roads, state)
        trace_path(roads, state, state.path, number)
        if _can_slow_for(roads, state, speed):
            break


@kernel
def first_obstruction(roads: Roads, lane: Record, vehicle: Record) -> float:
    """The s from which a vehicle's nose would be in a car's way. The gate may lie earlier, for a bus's sake."""
    for row in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
        conflict = roads.conflicts[row]
        if conflict.kind != FORK and conflict.large == (vehicle.length > SMALL_VEHICLE_LENGTH):
            return conflict.enter
    return FAR


@rare_kernel
def take_another_turn(roads: Roads, scene: Record, state: Record) -> None:
    """Pick another way through the junction ahead, or through this one if the vehicle still stands on such a way."""
    path, lane = state.path, roads.lanes[state.path.lanes[0]]
    if lane.junction < 0:
        blocked, nose = path.lanes[1], state.s + 0.5 * state.vehicle.length - lane.length
        for draw in range(2 * REROUTE_DRAWS):
            replan_route(roads, state, path.lanes[0], False, 0.0)
            is_open = nose < first_obstruction(roads, roads.lanes[path.lanes[1]], state.vehicle)
            if is_open if path.lanes[1] != blocked else draw >= REROUTE_DRAWS:
                break
    elif lane.previous_count > 0:
        number = _pick_next(roads, roads.lanes[roads.links[lane.first_previous]], state.vehicle, next_draw(state))
        other = roads.lanes[number]
        s, d = project(roads, other, state.s, scene.x, scene.y)
        point = roads.points[point_number(other, s)]
        in_line = abs(d) < ON_THE_WAY and point.cos * scene.cos + point.sin * scene.sin > FACING_THE_WAY
        is_open = s + 0.5 * state.vehicle.length < first_obstruction(roads, other, state.vehicle)
        if in_line and is_open and admits(roads, other, state.vehicle):
            state.s, state.d = s, d
            replan_route(roads, state, number, False, 0.0)


@kernel
def enter_next_lane(roads: Roads, state: Record, speed: float) -> None:
    number = state.path.lanes[1]
    lane = roads.lanes[number]
    state.s -= state.path.starts[1]
    if state.leg_count > 1:
        leg = roads.lanes[state.legs[1]]
        kept_to_route = _next_on_route(roads, state, roads.lanes[state.path.lanes[0]], 1) == number
        if kept_to_route or state.routed:
            for index in range(state.leg_count - 1):
                state.legs[index] = state.legs[index + 1]
            state.leg_count -= 1
            state.legs_done += 1
            if leg.bundle != lane.bundle:
                state.legs[0] = number
            if not state.routed:
                extend_route(roads, state)
            trace_path(roads, state, state.path, number)
            return
    replan_route(roads, state, number, True, speed)
