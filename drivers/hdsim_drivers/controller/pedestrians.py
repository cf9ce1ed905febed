"""Giving way to pedestrians. One who walks on the sidewalk is expected to stop at the kerb."""

from hdsim.jit import Record, rare_kernel
from hdsim.roads.point_index import CELL, bucket_of, cell_of
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.constants import PARALLEL
from hdsim_drivers.controller.path import SWEEP_BEYOND, gap_to, point_at, swept_gap
from hdsim_drivers.controller.speed import follow, offer_leader, slow_for, stop_short
from hdsim_drivers.controller.state import PEDESTRIAN_AHEAD, stop_before

WALKING, RUNNING = 0.25, 2.2  # m/s
BERTH = 0.9  # m given to somebody in the road
ROAD_EDGE = 0.6  # m from a lane, within which somebody has left the sidewalk
STOP_SHORT = 2.5  # m
TOO_CLOSE_TO_WAIT = 1.5  # m; from nearer than this, driving on frees the way sooner than waiting does
HESITATION = 2.0  # s for which somebody who has just stopped may yet walk on
COURTESY_BRAKE = 4.0  # m/s², the most for somebody who stands in the road but is not in the way
HORIZON, TIME_MARGIN = 6.0, 1.0  # s for which a walk is predicted; s kept before and after it
SPEED_GAIN, EARLIEST_SPEED = 2.0, 4.0  # m/s assumed for the earliest arrival: added to the speed; the least
LATEST_SPEED = 2.0  # m/s, the least speed assumed for when the driver will have passed
CORNER_CUT, MOST_CUT = 0.12, 1.5  # corner cutting: m per unit of length² × curvature; the most m
NOSE_SWING, KERB_SWING, SWING_MARGIN = 0.25, 0.4, 1.5  # nose swing: factor as above; m that cross the kerb; m of margin
SWING_BEHIND, SWING_AHEAD = -2.0, 14.0  # m of gap between which the swing matters
WALK_SECONDS, WALK_MARGIN = 3.0, 0.3  # s of a walk that the swing must then keep clear of; m added to its width
PASSED = -0.5  # m of gap below which a person has been passed
WARY_WITHIN, WARY_SPEED = 2.0, 7.0  # within this many m of a person, a wary driver slows to these m/s
WARY_GAIN = 2.0  # m/s added to WARY_SPEED for each m of clearance
OTHER_LEVEL = 2.0  # m


@rare_kernel
def is_in_road(roads: Roads, seen: Record) -> bool:
    column, row = cell_of(seen.x, CELL), cell_of(seen.y, CELL)
    for cell in range(9):
        bucket = bucket_of(column + cell // 3 - 1, row + cell % 3 - 1, len(roads.cell_start) - 1)
        for entry in range(roads.cell_start[bucket], roads.cell_start[bucket + 1]):
            point = roads.points[roads.cell_points[entry]]
            near = (point.x - seen.x) ** 2 + (point.y - seen.y) ** 2 < (point.half_width + ROAD_EDGE) ** 2
            if near and abs(point.z - seen.z) < OTHER_LEVEL:
                return True
    return False


@rare_kernel
def respond_to_pedestrian(
    roads: Roads, scene: Record, state: Record, scratch: Record, number: int, low: float, high: float
) -> None:
    """Give way to object `number` if need be. It would be touched between the lateral positions `low` and `high`."""
    seen, placed = scene.objects[number], scratch.placed[number]
    gap, speed = gap_to(state, placed), scene.speed
    outside = max(low - placed.lateral, placed.lateral - high)
    closing = placed.speed_across if 2.0 * placed.lateral < low + high else -placed.speed_across
    berth = BERTH + min(CORNER_CUT * state.vehicle.length**2 * abs(placed.curvature), MOST_CUT)
    in_the_way, most_brake = outside < state.constants.side_margin, FAR
    is_hesitating = speed < LATEST_SPEED and seen.standing < HESITATION
    if abs(closing) > WALKING:
        enters = (outside - berth) / closing if closing > 0.0 else 0.0
        leaves = (berth + (high - low + outside if closing > 0.0 else -outside)) / abs(closing)
        arrives = gap / max(speed + SPEED_GAIN, EARLIEST_SPEED)
        passed = (gap + state.vehicle.length) / max(speed, LATEST_SPEED)
        meets = enters < min(passed + TIME_MARGIN, HORIZON) and leaves > max(arrives - TIME_MARGIN, 0.0)
        in_the_way = meets and (in_the_way or seen.speed > RUNNING or is_in_road(roads, seen))
    elif not in_the_way and outside < berth and (gap > TOO_CLOSE_TO_WAIT or is_hesitating):
        in_the_way, most_brake = is_in_road(roads, seen), COURTESY_BRAKE
    bend = max(abs(placed.curvature), abs(point_at(roads, state.path, state.s + 0.5 * gap).curvature))
    swing = NOSE_SWING * state.vehicle.length**2 * bend
    if not in_the_way and swing > KERB_SWING and outside < swing + SWING_MARGIN and SWING_BEHIND < gap < SWING_AHEAD:
        # The nose crosses the kerb in a tight turn: the driver waits for people there to move on.
        walk, stride = scratch.walk, seen.speed * WALK_SECONDS
        walk.x, walk.y = seen.x + 0.5 * stride * seen.cos, seen.y + 0.5 * stride * seen.sin
        walk.cos, walk.sin, walk.length, walk.width = seen.cos, seen.sin, seen.length + stride, seen.width + WALK_MARGIN
        to_touch = swept_gap(roads, scene, state, scratch.box, walk, placed.along + SWEEP_BEYOND + stride)
        if to_touch < FAR:
            stop_before(state, stop_short(to_touch, SWING_MARGIN, 0.0, speed), PEDESTRIAN_AHEAD, seen.id)
    if in_the_way and gap > PASSED:
        walking = placed.speed_along if placed.facing > PARALLEL else 0.0
        offer = offer_leader(scratch, gap, walking, seen, STOP_SHORT, most_brake)
        follow(state, scratch, offer, speed, PEDESTRIAN_AHEAD)
    elif state.constants.wariness > 0.0 and outside < WARY_WITHIN:
        slow_for(state, speed, gap, WARY_SPEED + WARY_GAIN * max(outside, 0.0), PEDESTRIAN_AHEAD)
