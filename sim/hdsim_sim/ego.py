"""Sets up the ego, which is the stack's vehicle: its body, sensors, actuator delay and built-in planner."""

import math

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import WHEELBASE_SHARE, Body
from hdsim.engine.state import COMMAND
from hdsim.engine.weather import WEATHER
from hdsim.jit import Record, Table, table
from hdsim.metrics.route_monitor import RouteMonitor
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import STOP_SIGN, UNCONTROLLED, Roads
from hdsim.routes.fit import VehicleSize, size_of
from hdsim.routes.route import Route
from hdsim.routes.subroute import lane_positions, nearest_s
from hdsim.stack.frame import FRAME
from hdsim_drivers.stacks.builtin import NO_BUG, reset_planner, route_legs
from hdsim_drivers.stacks.sensors import STOP_LINE
from hdsim_sim.loop import EGO_STATE, EgoBuffers
from hdsim_sim.settings import EgoSettings, EpisodeSettings

EGO_HEIGHT = 1.5  # m
REFERENCE_STACK = "careful"


def ego_body(ego: EgoSettings) -> Body:
    sizes = ego.model_dump() | {"wheelbase": ego.wheelbase or round(WHEELBASE_SHARE * ego.length, 3)}
    return Body(kind="ego", height=EGO_HEIGHT, **sizes)


def ego_size(ego: EgoSettings) -> VehicleSize:
    body = ego_body(ego)
    return size_of(body.length, body.wheelbase, body.max_steer)


def start_pose(route: Route) -> Pose:
    (x, y, z), (next_x, next_y, _) = route.points[:2].tolist()
    return Pose(x, y, z, math.atan2(next_y - y, next_x - x))


def _stop_lines(roads: Roads, route: Route, reach: float) -> Table:
    numbers = np.flatnonzero(roads.lanes["control"] != UNCONTROLLED)
    lanes = roads.lanes[numbers]
    points = roads.points[lanes["first_point"] + np.rint(lanes["stop_s"] / lanes["step"]).astype(int)]
    lines = table(len(numbers), STOP_LINE)
    for name in ("x", "y", "z", "cos", "sin"):
        lines[name] = points[name]
    lines["lane"] = numbers
    near = np.zeros(len(lines), bool)
    for x, y, _ in route.points[::25]:
        near |= np.hypot(lines["x"] - x, lines["y"] - y) < reach + 60.0
    return lines[near]


def new_ego_buffers(roads: Roads, settings: EpisodeSettings, route: Route | None, source: int) -> EgoBuffers:
    sensors, ego_states = settings.sensors, table(1, EGO_STATE)
    if route is None:
        return EgoBuffers(ego_states, table(0, COMMAND), table(0, FRAME), table(0, STOP_LINE), table(0, np.int32))
    ego_state = ego_states[0]
    ego_state["source"], ego_state["delay_ticks"] = source, round(settings.ego.delay / settings.dt)
    ego_state["sensors"]["range"], ego_state["sensors"]["weatherproof"] = sensors.range, sensors.ground_truth
    ego_state["sensors"]["set_speed"], latency_ticks = abs(route.speed or 0.0), 0
    if not sensors.ground_truth:
        latency_ticks = round(sensors.latency / settings.dt)
        for name in ("occlusion", "position_noise", "speed_noise", "dropout"):
            ego_state["sensors"][name] = getattr(sensors, name)
    lines = _stop_lines(roads, route, sensors.range)
    return EgoBuffers(
        ego_states, table(1024, COMMAND), table(latency_ticks + 1, FRAME), lines, route_legs(roads, route.lanes)
    )


def prepare_planner(planner: Record, name: str, settings: EpisodeSettings, bug: int = NO_BUG) -> None:
    weather, sensors = WEATHER[settings.weather], settings.sensors
    sight = sensors.range if sensors.ground_truth else min(sensors.range, weather.visibility)
    reset_planner(planner, name, bug, sight, weather.grip)


def join_route(planner: Record, road_map: RoadMap, route: Route, route_monitor: RouteMonitor, ego: Record) -> None:
    """Tell a planner that has not driven yet how far its vehicle has come, and what it is doing."""
    controller, progress, lanes = planner["controller"], route_monitor.progress[0], road_map.roads.lanes
    position = lane_positions(route)[progress["passed"]]
    lane = route.lanes[position]
    if ego["lane"] >= 0 and lanes["bundle"][ego["lane"]] == lanes["bundle"][lane]:
        lane = ego["lane"]
    controller["vehicle"], controller["accel"], controller["path"]["lanes"][0] = ego["vehicle"], ego["accel"], lane
    controller["set_speed"] = route.speed or 0.0
    at_the_start = progress["passed"] == 0 and lane == route.lanes[0]
    controller["s"] = route.start_s if at_the_start else nearest_s(road_map, lane, ego["x"], ego["y"])
    controller["legs_done"] = len(route_legs(road_map.roads, route.lanes[: position + 1])) - 1
    if progress["excused"] and progress["line_lane"] >= 0 and lanes["control"][progress["line_lane"]] == STOP_SIGN:
        controller["stopped_for"] = progress["line_lane"]
