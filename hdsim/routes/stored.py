"""Validates a saved route's lane numbers against the map, since kernels index with them unchecked."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route

OFF_ITS_LANE = 3.0  # m from the lane's nearest point. Half-way through a change it is half a lane's width


def has_known_lanes(route: Route, road_map: RoadMap) -> bool:
    return all(0 <= lanes.min() <= lanes.max() < len(road_map.lane_ids) for lanes in (route.lanes, route.point_lanes))


def with_current_lanes(route: Route, road_map: RoadMap, path: Path) -> Route:
    """The route with valid lane numbers. If another release numbered them otherwise, its points are matched again."""
    if has_known_lanes(route, road_map) and (route.is_path or _lies_on_its_lanes(route, road_map)):
        return route
    from hdsim.routes.leaderboard import RouteRequest
    from hdsim.routes.matching import match_rough_route  # its libraries are slow to import
    from hdsim.routes.router import Router

    request = RouteRequest(path, route.id, road_map.name, route.points, route.scenario_count)
    return replace(match_rough_route(Router(road_map.roads), request, road_map.name), source=route.source)


def _lies_on_its_lanes(route: Route, road_map: RoadMap) -> bool:
    for lane in np.unique(route.point_lanes).tolist():
        own, centre = route.points[route.point_lanes == lane, :2], road_map.centre_line(lane)[:, :2]
        if any(np.hypot(*(centre - point).T).min() > OFF_ITS_LANE for point in own[[0, len(own) // 2, -1]]):
            return False
    return True
