"""Matches a Scenic pose, and Scenic's lanes, to a route over hdsim's lanes."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scenic.core.dynamics import RejectSimulationException
from scenic.domains.driving.roads import Lane, LaneSection
from shapely import LineString, Point

from hdsim.engine.backend import Pose
from hdsim.errors import InputError
from hdsim.jit import Record
from hdsim.roads.locate import HEADING_COST, neighbour
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FAR
from hdsim.routes.leaderboard import RouteRequest
from hdsim.routes.matching import match_route
from hdsim.routes.route import Route
from hdsim.routes.router import Router

QUARTER_TURN = math.pi / 2  # Scenic's heading 0 is north
SPACING = 5.0  # m between the points that a route is fitted to
SHORT_OF_THE_END = 3.0  # m before a lane's end at which a route stops: at the very end, the next lane fits too
SHORTEST_ROUTE, LONGEST_ROUTE = 10.0, 100_000.0  # m
USUAL_ROUTE, USUAL_SECONDS = 200.0, 20.0  # m, or s at the speed limit if that is further

_router = lru_cache(maxsize=4)(lambda road_map: Router(road_map.roads))


def nearest_point(road_map: RoadMap, x: float, y: float, heading: float, z: float | None = None) -> Record:
    """The POINT that fits best. Where roads cross at two levels, the heading or the height tells them apart."""
    points = road_map.roads.points
    misfit = np.hypot(points["x"] - x, points["y"] - y)
    misfit += HEADING_COST * (1.0 - points["cos"] * math.cos(heading) - points["sin"] * math.sin(heading))
    return points[np.argmin(misfit if z is None else misfit + 0.5 * np.abs(points["z"] - z))]


def lane_under(road_map: RoadMap, lane: Any) -> int:
    """hdsim's lane at the middle of one of Scenic's."""
    line = lane.centerline.lineString
    middle, onward = (line.interpolate(share, normalized=True) for share in (0.5, 0.51))
    heading = math.atan2(onward.y - middle.y, onward.x - middle.x)
    return int(nearest_point(road_map, middle.x, middle.y, heading)["lane"])


def trajectory_of(behavior: Any, namespace: dict[str, Any]) -> Sequence[Any] | None:
    """The first list of lanes among a behaviour's arguments, or else among the globals that it names."""
    named = (namespace.get(name) for name in _names(behavior.makeGenerator.__code__))
    for value in (*behavior._args, *behavior._kwargs.values(), *named):
        lanes = [lane for lane in value if lane is not None] if isinstance(value, list | tuple) else []
        if len(lanes) > 1 and all(isinstance(lane, Lane | LaneSection) for lane in lanes):
            return lanes
    return None


def _names(code: Any) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if hasattr(inner, "co_names"):  # each block of a `try` with interrupts is a function
            yield from _names(inner)


def route_along(road_map: RoadMap, pose: Pose, trajectory: Sequence[Any]) -> Route:
    """The route from the pose to the end of some of Scenic's lanes."""
    line = LineString([point[:2] for lane in trajectory if lane is not None for point in lane.centerline.points])
    distances = np.arange(line.length - SHORT_OF_THE_END, line.project(Point(pose.x, pose.y)) + SPACING, -SPACING)
    return _fit(road_map, pose, [(*line.interpolate(along).coords[0], math.nan) for along in distances[::-1]])


def route_onward(road_map: RoadMap, pose: Pose, length: float | None = None) -> Route:
    """The route from the pose, as straight on as the lanes go."""
    if length is not None and not SHORTEST_ROUTE <= length <= LONGEST_ROUTE:
        raise InputError(f"route_length {length} should be {SHORTEST_ROUTE:g} to {LONGEST_ROUTE:,.0f} m.")
    roads, start = road_map.roads, nearest_point(road_map, pose.x, pose.y, pose.heading, pose.z)
    number, places = int(start["lane"]), []
    left = length or max(USUAL_ROUTE, USUAL_SECONDS * float(start["limit"]))
    s = np.hypot(*(road_map.centre_line(number)[:, :2] - (pose.x, pose.y)).T).argmin() * roads.lanes["step"][number]
    while left > 0.0:
        lane, s = roads.lanes[number], s + SPACING
        while s > lane["length"] and lane["next_count"]:
            number, s = int(roads.links[lane["first_next"]]), s - lane["length"]
            lane = roads.lanes[number]
        if lane["merge_by"] < min(FAR, s + 10 * SPACING) and neighbour(lane, lane["merge_side"]) >= 0:
            number = int(neighbour(lane, lane["merge_side"]))
            lane = roads.lanes[number]
        if s > lane["length"] - SHORT_OF_THE_END and not lane["next_count"]:
            break
        places.append(tuple(road_map.centre_line(number)[min(round(s / lane["step"]), lane["point_count"] - 1)]))
        left -= SPACING
    return _fit(road_map, pose, places)


def _fit(road_map: RoadMap, pose: Pose, places: list[tuple[float, ...]]) -> Route:
    """The route from the pose through `places`. Without one, the scene is rejected, as by a Scenic requirement."""
    if len(places) * SPACING < SHORTEST_ROUTE:
        raise RejectSimulationException(f"under {SHORTEST_ROUTE:g} m of road lie ahead of a vehicle that needs a route")
    request = RouteRequest(Path("scenic"), "scenic", "", np.array([pose[:3], *places]), 0)
    try:
        route = match_route(_router(road_map), request, road_map.name)
    except InputError:
        raise RejectSimulationException(f"no route leads on from ({pose.x:.1f}, {pose.y:.1f})") from None
    ahead = route.points[1] - route.points[0]
    if ahead[0] * math.cos(pose.heading) + ahead[1] * math.sin(pose.heading) < 0.0:
        raise RejectSimulationException(f"the vehicle at ({pose.x:.1f}, {pose.y:.1f}) faces against its lane")
    return route
