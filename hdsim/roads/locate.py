"""Map matching: between poses and Frenet coordinates (lane, s, d). `d` is metres left of the centre line."""

from hdsim.jit import Record, hot_kernel, kernel, rare_kernel
from hdsim.jit.intrinsics import prefetch
from hdsim.roads.point_index import CELL, bucket_of, cell_of
from hdsim.roads.tables import FAR, LEFT, Roads

LOST_BEYOND = 1.0  # m outside its lane, at which a body's lane is sought afresh
FORK_LENGTH = 30.0  # m over which the branches of a fork can still be mistaken for each other
HEADING_COST = 3.0  # m of misfit for being at right angles to a lane
INDICATOR_COST = 0.5  # m of misfit for a branch that the indicator does not announce


@kernel
def point_number(lane: Record, s: float) -> int:
    """The row of `points` nearest to `s`."""
    return lane.first_point + min(max(int(s * lane.per_metre + 0.5), 0), lane.point_count - 1)


@hot_kernel
def prefetch_point(roads: Roads, lane: Record, s: float) -> None:
    prefetch(roads.points[lane.first_point + min(max(int(s * lane.per_metre), 0), lane.point_count - 2)], 2)


@kernel
def neighbour(lane: Record, side: int) -> int:
    return lane.left if side == LEFT else lane.right


@hot_kernel
def pose_at(roads: Roads, lane: Record, s: float, d: float) -> tuple[float, float, float, float]:
    """x, y, and the cosine and sine of the lane's heading. Beyond its ends a lane goes straight on."""
    number = point_number(lane, s)
    point = roads.points[number]
    along = s - (number - lane.first_point) * lane.step
    turn = point.curvature * along if abs(along) < lane.step else 0.0
    cos, sin = point.cos - turn * point.sin, point.sin + turn * point.cos
    x = point.x + 0.5 * along * (point.cos + cos) - d * sin
    y = point.y + 0.5 * along * (point.sin + sin) + d * cos
    return x, y, cos, sin


@hot_kernel
def project(roads: Roads, lane: Record, s: float, x: float, y: float) -> tuple[float, float]:
    """`s` and `d` of a position, from a guess of `s`."""
    number = point_number(lane, s)
    point = roads.points[number]
    along, d = (x - point.x) * point.cos + (y - point.y) * point.sin, 0.0
    # A moving body changes its nearest point about every other tick. Arithmetic avoids an unpredictable branch.
    nearer = point_number(lane, (number - lane.first_point) * lane.step + along)
    number += (nearer - number) * (abs(along) > 0.75 * lane.step)
    for _ in range(5):
        point = roads.points[number]
        along = (x - point.x) * point.cos + (y - point.y) * point.sin
        d = (y - point.y) * point.cos - (x - point.x) * point.sin
        s = (number - lane.first_point) * lane.step + along
        if abs(along) <= 0.75 * lane.step:
            return s + along * point.curvature * d, d - 0.5 * point.curvature * along * along
        nearer = point_number(lane, s)
        if nearer == number:
            break
        number = nearer
    return s, d


@kernel
def _misfit(roads: Roads, lane: Record, s: float, d: float, body: Record) -> float:
    point = roads.points[point_number(lane, s)]
    cost = abs(d) + HEADING_COST * (1.0 - point.cos * body.cos - point.sin * body.sin)
    return cost + (INDICATOR_COST if lane.junction >= 0 and lane.turn != body.indicator else 0.0)


@kernel
def _match_best_link(roads: Roads, body: Record, first: int, count: int, s: float) -> None:
    """Put a body on whichever of some linked lanes fits it best. A negative `s` counts from their ends."""
    least = FAR
    for link in range(first, first + count):
        lane = roads.lanes[roads.links[link]]
        new_s, d = project(roads, lane, s if s >= 0.0 else lane.length + s, body.x, body.y)
        cost = _misfit(roads, lane, new_s, d, body)
        if cost < least:
            least, body.lane, body.s, body.d = cost, roads.links[link], new_s, d


@rare_kernel
def find_lane(roads: Roads, body: Record) -> None:
    """Set a body's `lane, s, d` from its pose and height alone. Far from every lane they stay as they are."""
    least, best = FAR, -1
    column, row = cell_of(body.x, CELL), cell_of(body.y, CELL)
    for cell in range(9):
        bucket = bucket_of(column + cell // 3 - 1, row + cell % 3 - 1, len(roads.cell_start) - 1)
        for entry in range(roads.cell_start[bucket], roads.cell_start[bucket + 1]):
            point = roads.points[roads.cell_points[entry]]
            distance = ((point.x - body.x) ** 2 + (point.y - body.y) ** 2) ** 0.5
            cost = distance + 2.0 * abs(point.z - body.z) + max(1.0 - point.half_width, 0.0)
            cost += HEADING_COST * (1.0 - point.cos * body.cos - point.sin * body.sin)
            if distance < 2.0 * CELL and cost < least:
                least, best = cost, roads.cell_points[entry]
    if best >= 0:
        body.lane = roads.points[best].lane
        lane = roads.lanes[body.lane]
        body.s, body.d = project(roads, lane, (best - lane.first_point) * lane.step, body.x, body.y)


@kernel
def track_lane(roads: Roads, body: Record) -> None:
    """Update `lane, s, d, z` of a body that has moved a little, from its pose and indicator as an onlooker would."""
    if body.lane >= 0:
        lane = roads.lanes[body.lane]
        body.s, body.d = project(roads, lane, float(body.s), body.x, body.y)
        if body.s < -0.2 and lane.previous_count > 0:
            _match_best_link(roads, body, lane.first_previous, lane.previous_count, float(body.s))
        elif lane.conflict_count > 0 and lane.previous_count > 0 and body.s < min(FORK_LENGTH, lane.length):
            before = roads.lanes[roads.links[lane.first_previous]]
            if before.next_count > 1:
                _match_best_link(roads, body, before.first_next, before.next_count, max(float(body.s), 0.0))
        for _ in range(4):  # several short lanes can pass in one step
            lane = roads.lanes[body.lane]
            if body.s <= lane.length or lane.next_count == 0:
                break
            _match_best_link(roads, body, lane.first_next, lane.next_count, body.s - lane.length)
        lane = roads.lanes[body.lane]
        point = roads.points[point_number(lane, float(body.s))]
        beside = lane.left if body.d > 0.0 else lane.right
        if abs(body.d) > point.half_width and beside >= 0:
            other = roads.lanes[beside]
            body.s, body.d = project(roads, other, body.s * other.length / lane.length, body.x, body.y)
            body.lane = beside
        elif (
            abs(body.d) > point.half_width + LOST_BEYOND
            or body.s > lane.length + LOST_BEYOND
            or body.s < -LOST_BEYOND
            or point.cos * body.cos + point.sin * body.sin < 0.0
        ):
            find_lane(roads, body)
    else:
        find_lane(roads, body)
    if body.lane >= 0:
        body.z = roads.points[point_number(roads.lanes[body.lane], float(body.s))].z
