"""Evasive steering: keeping away from a vehicle alongside that comes too close, as far as the road allows."""

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.geometry import clamp
from hdsim.jit import Record, kernel
from hdsim.roads.locate import neighbour
from hdsim.roads.tables import FAR, LEFT, RIGHT, Roads
from hdsim_drivers.controller.constants import PARALLEL
from hdsim_drivers.controller.hazards import WANDER
from hdsim_drivers.controller.lane_change import UNHURRIED_SECONDS, shortest_change
from hdsim_drivers.controller.path import point_at, start_shift

LEAST_SPEED = 3.0  # m/s; a slower driver only brakes
ALONGSIDE_SECONDS, ALONGSIDE_GAP = 1.0, 0.5  # a vehicle counts if within these s it is within these m, lengthwise
DRIFT_SECONDS = 1.0  # for which its sideways motion is expected to last
IN_LINE = 0.3  # m of overlap in width, beyond which steering does not help
OVER_THE_LINE, VERGE_MARGIN = 0.4, 0.1  # m by which the body may cross into the next lane; m kept from the road's edge
SWERVE_SECONDS, LEAST_SWERVE, LEAST_REPLAN = 1.2, 8.0, 0.2  # s and m that a swerve takes; m of change that count


@kernel
def _room(roads: Roads, state: Record, side: int) -> float:
    """How far from its lane's centre the driver will go to one side."""
    point, half_width = point_at(roads, state.path, state.s), 0.5 * state.vehicle.width
    room = (point.room_left if side == LEFT else point.room_right) - VERGE_MARGIN
    lane = roads.lanes[state.path.lanes[0]]
    if neighbour(lane, side) >= 0 or (side != lane.kerb_side and lane.oncoming >= 0):
        room = min(room, point.half_width + OVER_THE_LINE)
    return max(room - half_width, state.d * side, 0.0)


@kernel
def steer_away(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    """Swerve if need be, and go back afterwards. Meanwhile `state.evading` is set, and no other offset is planned."""
    low, high, speed, clearance = -FAR, FAR, scene.speed, state.constants.side_clearance
    may_swerve = clearance > 0.0 and speed > LEAST_SPEED and state.passing == 0 and not state.recovering
    for number in range(scene.count if may_swerve and not roads.lanes[state.path.lanes[0]].crossed else 0):
        seen, placed = scene.objects[number], scratch.placed[number]
        reach = placed.half_along + 0.5 * state.vehicle.length + ALONGSIDE_GAP
        later = placed.along + (placed.speed_along - speed) * ALONGSIDE_SECONDS
        if min(placed.along, later) > reach or max(placed.along, later) < -reach or placed.facing < PARALLEL:
            continue
        side, apart = 1.0 if placed.lateral > state.d else -1.0, placed.half_across + 0.5 * state.vehicle.width
        if seen.hazards or seen.kind == PEDESTRIAN or abs(placed.lateral - state.d) < apart - IN_LINE:
            continue
        limit = placed.lateral - side * (apart + clearance + max(-side * seen.drift - WANDER, 0.0) * DRIFT_SECONDS)
        low, high = (low, min(high, limit)) if side > 0.0 else (max(low, limit), high)
    goal = (0.0 if state.evading else state.shift_to) + scene.lane_offset
    if low <= min(goal, state.d) and max(goal, state.d) <= high:
        if state.evading:
            state.evading = False
            start_shift(state, state.d - scene.lane_offset, 0.0, max(UNHURRIED_SECONDS * speed, shortest_change(state)))
        return
    target = clamp(goal, low, high) if low < high else 0.5 * (low + high)
    target = clamp(target, -_room(roads, state, RIGHT), _room(roads, state, LEFT)) - scene.lane_offset
    if abs(target - state.shift_to) > LEAST_REPLAN:
        state.evading = True
        start_shift(state, state.d - scene.lane_offset, target, max(SWERVE_SECONDS * speed, LEAST_SWERVE))
