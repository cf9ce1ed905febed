"""Distances and lanes along a route, and cutting a sub-route from it."""

from dataclasses import replace

import numpy as np

from hdsim.jit import Ints
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route


def lane_positions(route: Route) -> Ints:
    """For each point, the place in `route.lanes` of its lane. A route can use a lane twice."""
    positions, lanes, position = np.zeros(len(route.points), np.int32), route.lanes.tolist(), 0
    for first in np.flatnonzero(np.diff(route.point_lanes, prepend=-1)):
        if route.point_lanes[first] in lanes[position:]:
            position = lanes.index(route.point_lanes[first], position)
        positions[first:] = position
    return positions


def nearest_s(road_map: RoadMap, lane: int, x: float, y: float) -> float:
    points = road_map.lane_points(lane)
    return float(np.hypot(points["x"] - x, points["y"] - y).argmin() * road_map.roads.lanes["step"][lane])


def route_part(road_map: RoadMap, route: Route, first: int, last: int) -> Route:
    """The part of a route from point `first` to point `last`, adjusted so that it has at least two points."""
    first = min(max(first, 0), len(route.points) - 2)
    last = min(max(last, first + 1), len(route.points) - 1)
    positions, distances = lane_positions(route), route.distances()
    lanes = route.lanes[positions[first] : positions[last] + 1]
    return replace(
        route,
        lanes=lanes,
        start_s=nearest_s(road_map, lanes[0], *route.points[first, :2]),
        end_s=nearest_s(road_map, lanes[-1], *route.points[last, :2]),
        points=route.points[first : last + 1],
        point_lanes=route.point_lanes[first : last + 1],
        length=float(distances[last] - distances[first]),
    )
