"""Map matching of a route file's sparse waypoints to the lanes.

The nearest lane is often the wrong one: connectors overlap in a junction, and one bad choice sends the route round
the block. So each point offers several lanes, and the cheapest path through all the points chooses among them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim.roads.point_index import CELL, bucket_of, cell_of
from hdsim.roads.tables import Roads
from hdsim.routes.leaderboard import RouteRequest
from hdsim.routes.route import Route
from hdsim.routes.router import NoPathError, Router, trace
from hdsim.routes.stations import SPACING, Mask, Stations, positions

REACH = CELL  # m from a point to a lane's centre, at most
FARTHEST = 150.0  # m from which a route file's point is moved to a lane. Published routes have points 93 m off
MOST_ROUGH = 200  # such points in one route
ON_LANE = 2.0  # m from a lane's centre within which a point is on that lane
SAME_LEVEL = 3.0  # m of height
AMBIGUOUS = 2.0  # m; a lane that is at most this much farther than the nearest may be the one meant
NEXT_LANE = 4.5  # m; likewise for a lane that runs the same way as one of those
MISS_COST = 9.0  # per metre off a point; missing by one lane is cheaper than a tight lane change, but not an easy one
SHORT_LEG = 50.0  # m; a point whose neighbours are this close is skipped, as it would leave no room to change lanes


class _Candidate(NamedTuple):
    lane: int
    s: float
    distance: float  # m, seen from above
    climb: float  # m of height between the lane and the point, or NaN
    direction: complex


def lies_on_lanes(roads: Roads, requests: list[RouteRequest]) -> bool:
    """Whether the routes were evidently drawn on this map. A few points may be off the road."""
    points = np.concatenate([request.points for request in requests])
    on_lane = [any(lane.distance <= ON_LANE for lane in _lanes_near(roads, point)) for point in points]
    return bool(np.mean(on_lane) >= 0.9)


def match_rough_route(router: Router, request: RouteRequest, map_name: str) -> Route:
    """As `match_route`, but a point that is off the road moves to the nearest lane that the route can use."""
    roads, points, moves = router.stations.roads, request.points.copy(), {}
    rough = [index for index, point in enumerate(points) if not _lanes_near(roads, point)]
    if len(rough) > MOST_ROUGH:
        raise InputError(
            f"{request.where}: {len(rough):,} points are over {REACH:g} m from every lane of '{map_name}'."
        )
    for index, point in zip(rough, points[rough], strict=True):
        away = np.hypot(roads.points["x"] - point[0], roads.points["y"] - point[1])
        if away.min() > FARTHEST:
            raise InputError(f"{_name(request, index)} is over {FARTHEST:g} m from every driving lane of '{map_name}'.")
        rows = np.flatnonzero(away <= FARTHEST)
        usable = _lanes_between(router.stations, points[:index][-1:], points[index + 1 :][:1])[
            roads.points["lane"][rows]
        ]
        apart = np.hypot(away[rows], np.nan_to_num(roads.points["z"][rows] - point[2]))
        nearest = rows[np.lexsort((apart, ~usable))[0]]
        points[index], moves[index] = [roads.points[axis][nearest] for axis in "xyz"], float(away[nearest])
    route = match_route(router, replace(request, points=points), map_name)
    if not moves:
        return route
    worst = max(moves, key=moves.__getitem__)
    others = f" So were {len(moves) - 1} more of its points." * (len(moves) > 1)
    note = f"{_name(request, worst)} is {moves[worst]:.0f} m off the road, and was moved to the nearest lane.{others}"
    return replace(route, notes=(note.replace(str(request.path), request.path.name, 1),))


def _lanes_between(stations: Stations, before: Floats, after: Floats) -> Mask:
    """The lanes that can be reached from the point before, if there is one, and that lead to the point after."""
    roads = stations.roads
    bundle, links = roads.lanes["bundle"], stations.forward.tocoo()
    ends = bundle[stations.lane[links.row]], bundle[stations.lane[links.col]]
    graph = csr_matrix((np.ones(len(links.row)), ends), shape=(bundle.max() + 1,) * 2)
    usable = np.ones(len(bundle), bool)
    for network, neighbours in ((graph, before), (graph.T, after)):
        for point in neighbours:
            nearest = np.hypot(roads.points["x"] - point[0], roads.points["y"] - point[1]).argmin()
            lanes = [near.lane for near in _lanes_near(roads, point)] or [roads.points["lane"][nearest]]
            usable &= np.isfinite(dijkstra(network, indices=bundle[lanes], min_only=True))[bundle]
    return usable


def match_route(router: Router, request: RouteRequest, map_name: str) -> Route:
    stations = router.stations
    nearby = [_lanes_near(stations.roads, point) for point in request.points]
    for index, lanes in enumerate(nearby):
        if not lanes:
            raise InputError(f"{_name(request, index)} is over {REACH:g} m from every driving lane of '{map_name}'.")
    # Files that were drawn from above give every point the same height, whatever the road does.
    heights_hold = not any(all(lane.climb > SAME_LEVEL for lane in lanes) for lanes in nearby)
    if heights_hold:
        nearby = [[lane for lane in lanes if not lane.climb > SAME_LEVEL] for lanes in nearby]

    kept = _deciding_points(request)
    choices = [_by_station(stations, _plausible(nearby[index]), is_start=index == 0) for index in kept]
    waypoints = [{station: MISS_COST * lane.distance for station, lane in choice.items()} for choice in choices]
    try:
        path = router.through(waypoints)
    except NoPathError as error:
        raise InputError(
            f"{_name(request, kept[error.waypoint])} cannot be reached from point {kept[error.waypoint - 1] + 1} "
            f"by driving along the lanes of '{map_name}'."
        ) from None
    route = trace(router, path, request.id, ends=(choices[0][path[0]].s, choices[-1][path[-1]].s))
    return replace(route, scenario_count=request.scenario_count, source=request.path.name)


def _name(request: RouteRequest, index: int) -> str:
    x, y, _ = request.points[index]
    return f"{request.where}: point {index + 1} (x={x:.1f}, y={0.0 - y:.1f})"


def _lanes_near(roads: Roads, point: Floats) -> list[_Candidate]:
    """The closest place on each lane within reach, nearest first."""
    x, y, z = point
    column, row = cell_of(x, CELL), cell_of(y, CELL)
    buckets = {bucket_of(column + i, row + j, len(roads.cell_start) - 1) for i in (-1, 0, 1) for j in (-1, 0, 1)}
    found = np.concatenate([roads.cell_points[roads.cell_start[b] : roads.cell_start[b + 1]] for b in sorted(buckets)])
    rows = roads.points[found]
    offsets = (x - rows["x"]) + 1j * (y - rows["y"])
    climbs = np.abs(z - rows["z"])
    order = np.lexsort((np.abs(offsets), climbs > SAME_LEVEL))  # a ramp can pass over itself
    order = order[np.abs(offsets[order]) <= REACH]
    closest = order[np.unique(rows["lane"][order], return_index=True)[1]]

    lane, directions = rows["lane"][closest], rows["cos"][closest] + 1j * rows["sin"][closest]
    s = (found[closest] - roads.lanes["first_point"][lane]) * roads.lanes["step"][lane]
    s = np.clip(s + (offsets[closest] / directions).real, 0.0, roads.lanes["length"][lane])
    distances = np.hypot(*(positions(roads, lane, s)[:, :2] - (x, y)).T)
    columns = (values.tolist() for values in (lane, s, distances, climbs[closest], directions))
    return sorted(map(_Candidate, *columns), key=lambda candidate: candidate.distance)


def _plausible(lanes: list[_Candidate]) -> list[_Candidate]:
    """The candidates near enough to be meant. A point plainly on one side of the road means that side's direction."""
    likely = [lane for lane in lanes if lane.distance <= lanes[0].distance + AMBIGUOUS]
    return [
        lane
        for lane in lanes
        if lane.distance <= lanes[0].distance + NEXT_LANE
        and any((lane.direction / other.direction).real > 0.9 for other in likely)
    ]


def _by_station(stations: Stations, lanes: list[_Candidate], is_start: bool) -> dict[int, _Candidate]:
    """Candidates by station, plus the lanes beside them: after a turn there may be no room to cross several lanes."""
    choices = {stations.around(lane.lane, lane.s)[is_start]: lane for lane in lanes}
    for beside in stations.beside.values():
        for station, choice in list(choices.items()):
            while (station := int(beside[station])) >= 0 and station not in choices:
                width = 2 * float(stations.roads.points["half_width"][stations.point[station]])
                lane, s = int(stations.lane[station]), float(stations.s[station])
                choices[station] = choice = choice._replace(lane=lane, s=s, distance=choice.distance + width)
    return choices


def _deciding_points(request: RouteRequest) -> list[int]:
    """The indices of the points that routing must pass, without those that lie too close to others."""
    xy = request.points[:, 0] + 1j * request.points[:, 1]
    along = np.append(0.0, np.cumsum(np.abs(np.diff(xy))))
    kept = [0]
    for index in range(1, len(xy) - 1):
        is_repeat = min(abs(xy[index] - xy[kept[-1]]), along[-1] - along[index]) < 2 * SPACING
        if not is_repeat and along[index + 1] - along[kept[-1]] > SHORT_LEG:
            kept.append(index)
    if len(kept) == 1 and abs(xy[-1] - xy[0]) < 2 * SPACING:
        raise InputError(f"{_name(request, len(xy) - 1)}, its goal, is within {2 * SPACING:g} m of its start.")
    return [*kept, len(xy) - 1]
