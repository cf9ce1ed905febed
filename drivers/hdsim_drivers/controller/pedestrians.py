"""Giving way to people on foot. Whoever walks on the pavement is expected to stop at the kerb."""

from hdsim.jit import Record, rare_kernel
from hdsim.roads.point_index import CELL, bucket_of, cell_of
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.path import gap_to, point_at, swept_gap
from hdsim_drivers.controller.speed import follow, offer_leader, slow_for
from hdsim_drivers.controller.state import PEDESTRIAN_AHEAD

WALKING, RUNNING = 0.25, 2.2  # m/s
BERTH = 0.9  # m given to somebody in the road
ROAD_EDGE = 0.6  # m from a lane, within which somebody has left the pavement
STOP_SHORT = 2.5  # m
TOO_CLOSE_TO_WAIT = 1.5  # m; from nearer than this, driving on frees the way sooner than waiting does
COURTESY_BRAKE = 4.0  # m/s², the most for somebody who stands in the road but is not in the way
KERB_SWING = 1.5  # m
HORIZON = 6.0  # s


@rare_kernel
def is_in_road(roads: Roads, seen: Record) -> bool:
    column, row = cell_of(seen.x, CELL), cell_of(seen.y, CELL)
    for cell in range(9):
        bucket = bucket_of(column + cell // 3 - 1, row + cell % 3 - 1, len(roads.cell_start) - 1)
        for entry in range(roads.cell_start[bucket], roads.cell_start[bucket + 1]):
            point = roads.points[roads.cell_points[entry]]
            near = (point.x - seen.x) ** 2 + (point.y - seen.y) ** 2 < (point.half_width + ROAD_EDGE) ** 2
            if near and abs(point.z - seen.z) < 2.0:
                return True
    return False


@rare_kernel
def heed_pedestrian(
    roads: Roads,
    scene: Record,
    state: Record,
    scratch: Record,
    seen: Record,
    placed: Record,
    corridor: tuple[float, float],
) -> None:
    """`corridor` holds the lateral positions between which the vehicle would touch the person."""
    low, high = corridor
    gap, speed = gap_to(state, placed), scene.speed
    outside = max(low - placed.lateral, placed.lateral - high)
    closing = placed.speed_across if 2.0 * placed.lateral < low + high else -placed.speed_across
    berth = BERTH + min(0.12 * state.vehicle.length**2 * abs(placed.curvature), 1.5)  # long vehicles cut corners
    in_the_way, most_brake = outside < state.constants.side_margin, FAR
    if abs(closing) > WALKING:
        enters = (outside - berth) / closing if closing > 0.0 else 0.0
        leaves = (berth + (high - low + outside if closing > 0.0 else -outside)) / abs(closing)
        arrives, passed = gap / max(speed + 2.0, 4.0), (gap + state.vehicle.length) / max(speed, 2.0)
        meets = enters < min(passed + 1.0, HORIZON) and leaves > max(arrives - 1.0, 0.0)
        in_the_way = meets and (in_the_way or seen.speed > RUNNING or is_in_road(roads, seen))
    elif not in_the_way and outside < berth and gap > TOO_CLOSE_TO_WAIT:
        in_the_way, most_brake = is_in_road(roads, seen), COURTESY_BRAKE
    swing = 0.25 * state.vehicle.length**2 * abs(point_at(roads, state.path, state.s + 0.5 * gap).curvature)
    if not in_the_way and swing > KERB_SWING and outside < swing + 1.0 and -2.0 < gap < 10.0:
        # The nose of a long vehicle crosses the kerb in a tight turn: it waits for people there to move on.
        to_touch = swept_gap(roads, scene, state, scratch.box, seen, placed.along + 2.0)
        if to_touch < FAR or (seen.speed > WALKING and outside < swing and gap > 0.0):
            in_the_way, gap = True, min(to_touch + 1.0, max(gap, 0.0))
    if in_the_way and gap > -0.5:
        walking = placed.speed_along if placed.facing > 0.8 else 0.0
        follow(
            state, scratch, offer_leader(scratch, gap, walking, seen, STOP_SHORT, most_brake), speed, PEDESTRIAN_AHEAD
        )
    elif state.constants.wariness > 0.0 and outside < 2.0:
        slow_for(state, speed, gap, 7.0 + 2.0 * max(outside, 0.0), PEDESTRIAN_AHEAD)
