"""Frenet frame of a driver's path: its planned lateral offset, and where other objects are in it."""

import math

from hdsim.geometry import clamp, reach, separation, smoothstep
from hdsim.jit import Record, hot_kernel, kernel, rare_kernel
from hdsim.roads.locate import point_number, pose_at
from hdsim.roads.tables import FAR, Roads

UNPLACED = 30.0  # m of lateral offset, beyond OFF_PATH, for an object that has no place on the path
SWEEP_STEP, SWEEP_BEYOND = 0.5, 2.0  # m; a sweep ends so far beyond an object's centre
SWEEP_MARGIN, LEAST_MARGIN = 0.2, 0.03  # m
STEERING_LAG, MOST_LAG = 0.6, 0.5  # m more of margin for each rad/s at which the path turns; at most
SETTLING_LENGTH = 12.0  # m in which a departure from the planned offset is made good, at most
LEAST_SETTLING, SETTLING_SECONDS = 5.0, 1.5  # m, plus s of travel, in which a slow driver does that
LANES_BEHIND, RANGE_BEHIND = 3, 150.0  # lanes and m behind the path in which an object is traced onto it
SURELY_ON_PATH, MOST_DETOUR = 40.0, 3.0  # on the path if this near by road (m), or under this ratio of detour
PROJECTION_STEPS, CONVERGED, DIVERGED = 5, 1.0, 3.0  # nearest-point search: most steps; limits on the last step, in m
OTHER_LEVEL, BEYOND_THE_END = 3.0, 5.0  # m


@kernel
def index_at(path: Record, s: float) -> int:
    index = 0
    while index + 1 < path.count and s > path.starts[index + 1]:
        index += 1
    return index


@kernel
def point_at(roads: Roads, path: Record, s: float) -> Record:
    index = index_at(path, s)
    return roads.points[point_number(roads.lanes[path.lanes[index]], s - path.starts[index])]


@kernel
def path_pose(roads: Roads, path: Record, s: float, d: float) -> tuple[float, float, float, float]:
    index = index_at(path, s)
    return pose_at(roads, roads.lanes[path.lanes[index]], s - path.starts[index], d)


@kernel
def planned_offset(state: Record, ahead: float) -> float:
    if state.shift_done + ahead >= state.shift_length:
        return state.shift_to
    share = smoothstep((state.shift_done + ahead) / state.shift_length)
    return state.shift_from + (state.shift_to - state.shift_from) * share


@kernel
def expected_offset(state: Record, ahead: float) -> float:
    """The planned offset `ahead` metres on, plus what will be left of the present departure from the plan."""
    departure = state.d - planned_offset(state, 0.0)
    return planned_offset(state, ahead) + departure * clamp(1.0 - ahead / state.settling, 0.0, 1.0)


@kernel
def start_shift(state: Record, start: float, target: float, length: float) -> None:
    state.shift_from, state.shift_to, state.shift_length, state.shift_done = start, target, length, 0.0


@kernel
def _position_by_lane(roads: Roads, path: Record, seen: Record) -> float:
    """Path position of an object on one of the path's lanes or on the way to its first; else FAR."""
    for index in range(path.count):
        if path.lanes[index] == seen.lane:
            return path.starts[index] + seen.s
    lane = roads.lanes[seen.lane]
    position = seen.s - lane.length
    for _ in range(LANES_BEHIND):
        if lane.next_count == 0 or position < -RANGE_BEHIND:
            break
        for link in range(lane.first_next, lane.first_next + lane.next_count):
            if roads.links[link] == path.lanes[0]:
                return position
        lane = roads.lanes[roads.links[lane.first_next]]
        position -= lane.length
    return FAR


@hot_kernel
def place(roads: Roads, path: Record, own_s: float, scene: Record, seen: Record, placed: Record) -> None:
    """Express an object in the frame of a path on which the driver is at `own_s`."""
    s = _position_by_lane(roads, path, seen) if seen.lane >= 0 else FAR
    dx, dy = seen.x - scene.x, seen.y - scene.y
    # On a short loop, what is far ahead by road can be just behind, and the other way round.
    is_direct = (s - own_s) ** 2 < MOST_DETOUR * MOST_DETOUR * (dx * dx + dy * dy)
    placed.on_path = s < FAR and (abs(s - own_s) < SURELY_ON_PATH or is_direct)
    if placed.on_path:
        lane = roads.lanes[seen.lane]
        point = roads.points[point_number(lane, seen.s)]
        cos, sin, lateral = point.cos, point.sin, seen.d
    else:
        s, miss = own_s + dx * scene.cos + dy * scene.sin, FAR
        for _ in range(PROJECTION_STEPS):
            index = index_at(path, s)
            lane = roads.lanes[path.lanes[index]]
            number = point_number(lane, s - path.starts[index])
            point = roads.points[number]
            cos, sin = point.cos, point.sin
            lateral = (seen.y - point.y) * cos - (seen.x - point.x) * sin
            new_s = path.starts[index] + (number - lane.first_point) * lane.step
            new_s += (seen.x - point.x) * cos + (seen.y - point.y) * sin
            miss, s = abs(new_s - s), new_s
            if miss < CONVERGED:
                break
        if miss > DIVERGED or abs(seen.z - point.z) > OTHER_LEVEL or s > path.starts[path.count] + BEYOND_THE_END:
            lateral = math.copysign(max(abs(lateral), UNPLACED), lateral)
    placed.along, placed.lateral, placed.curvature = s - own_s, lateral, point.curvature
    placed.half_along, placed.half_across = reach(seen, cos, sin), reach(seen, -sin, cos)
    placed.facing = seen.cos * cos + seen.sin * sin
    placed.speed_along = seen.speed * placed.facing
    placed.speed_across = seen.speed * (seen.sin * cos - seen.cos * sin)


@kernel
def gap_to(state: Record, placed: Record) -> float:
    """The gap to an object ahead, in metres from bumper to bumper."""
    return placed.along - placed.half_along - 0.5 * state.vehicle.length


@kernel
def own_box(scene: Record, state: Record, box: Record) -> None:
    box.x, box.y, box.cos, box.sin = scene.x, scene.y, scene.cos, scene.sin
    box.length, box.width = state.vehicle.length, state.vehicle.width


@kernel
def tow(roads: Roads, state: Record, box: Record, ahead: float) -> None:
    """Move the vehicle's box on a little, to where it will be `ahead` metres from now. Its rear axle trails."""
    to_axle = 0.5 * state.vehicle.wheelbase
    axle_x, axle_y = box.x - to_axle * box.cos, box.y - to_axle * box.sin
    box.x, box.y, _, _ = path_pose(roads, state.path, state.s + ahead, expected_offset(state, ahead))
    towing = math.sqrt((box.x - axle_x) ** 2 + (box.y - axle_y) ** 2)
    box.cos, box.sin = (box.x - axle_x) / towing, (box.y - axle_y) / towing


@rare_kernel
def swept_gap(roads: Roads, scene: Record, state: Record, box: Record, seen: Record, limit: float) -> float:
    """How far the vehicle can go before it all but touches a standing object; FAR if it gets past, or to `limit`."""
    own_box(scene, state, box)
    # What is already close may be driven away from.
    apart, margin, ahead = separation(box, seen), SWEEP_MARGIN, 0.0
    while ahead < limit:
        tow(roads, state, box, ahead + SWEEP_STEP)
        bend = abs(point_at(roads, state.path, state.s + ahead).curvature)
        margin = max(margin, SWEEP_MARGIN + min(STEERING_LAG * bend * scene.speed, MOST_LAG))
        too_near = clamp(apart - LEAST_MARGIN, LEAST_MARGIN, margin)
        if separation(box, seen) < too_near:
            return ahead
        ahead += SWEEP_STEP
    return FAR
