"""Converts a map and a route into the plain lanes, route and signals that a user's stack is given."""

from collections import defaultdict

import numpy as np

from hdsim.jit import Floats
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT, LIGHT_NAMES, STOP_SIGN, YIELD_SIGN
from hdsim.routes.route import Route
from hdsim.stack.frame import FRAME, ROUTE_POINTS, signal_key
from hdsim.stack.observation import FrameLayout, Lane, RouteInfo, StaticSignal

_CONTROL_NAMES = {LIGHT: "light", STOP_SIGN: "stop", YIELD_SIGN: "yield"}


def describe_route(road_map: RoadMap, route: Route) -> RouteInfo:
    ids = road_map.lane_ids
    lane_ids, point_lane_ids = ([ids[lane] for lane in lanes.tolist()] for lanes in (route.lanes, route.point_lanes))
    length, points = float(route.length), np.array(route.points)
    return RouteInfo(route.id, length, points, lane_ids, point_lane_ids, route.speed, float(route.start_s))


def describe_lanes(road_map: RoadMap) -> dict[str, Lane]:
    return {lane_id: _describe_lane(road_map, number) for number, lane_id in enumerate(road_map.lane_ids)}


def frame_layout(road_map: RoadMap) -> FrameLayout:
    """How to read a map's frames."""
    groups = defaultdict(list)
    for number in np.flatnonzero(road_map.roads.lanes["control"]).tolist():
        groups[signal_key(road_map.roads, number)].append(number)
    static_signals = {}
    for (control, *_), numbers in groups.items():
        kind = _CONTROL_NAMES[control]
        lane_ids = tuple(road_map.lane_ids[number] for number in numbers)
        ends = np.concatenate([_stop_line(road_map, number) for number in numbers])
        leftwards = ends @ (ends[0] - ends[1])
        line = ends[[leftwards.argmax(), leftwards.argmin()]]
        states = LIGHT_NAMES if control == LIGHT else (kind,)
        fixed = StaticSignal(f"{kind}@{lane_ids[0]}", kind, states, lane_ids, line)
        static_signals.update(dict.fromkeys(numbers, fixed))
    return FrameLayout(FRAME, ROUTE_POINTS, static_signals)


def _describe_lane(road_map: RoadMap, number: int) -> Lane:
    roads, ids = road_map.roads, road_map.lane_ids
    lane = roads.lanes[number]
    left_boundary, right_boundary = road_map.boundaries(number)
    return Lane(
        id=ids[number],
        centre=road_map.centre_line(number),
        left_boundary=left_boundary,
        right_boundary=right_boundary,
        speed_limit=road_map.lane_points(number)["limit"].astype(np.float64),
        successors=tuple(ids[other] for other in roads.successors(number)),
        predecessors=tuple(ids[other] for other in roads.predecessors(number)),
        left=ids[lane["left"]] if lane["left"] >= 0 else None,
        right=ids[lane["right"]] if lane["right"] >= 0 else None,
        junction=road_map.junction_ids[lane["junction"]] if lane["junction"] >= 0 else None,
        control=_CONTROL_NAMES.get(lane["control"]),
        stop_line=_stop_line(road_map, number) if lane["control"] else None,
    )


def _stop_line(road_map: RoadMap, number: int) -> Floats:
    lane = road_map.roads.lanes[number]
    along = np.arange(lane["point_count"]) * lane["step"]
    return np.array(
        [[np.interp(lane["stop_s"], along, axis) for axis in side.T] for side in road_map.boundaries(number)]
    )
