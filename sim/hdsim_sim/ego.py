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
from hdsim.stack.frame import FRAME
from hdsim.stack.observation import Conditions, Vehicle
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS, reset_planner, route_legs
from hdsim_drivers.stacks.frame_planner import FramePlanner, start_on_route
from hdsim_drivers.stacks.sensors import STOP_LINE
from hdsim_sim.loop import EGO_STATE, EgoBuffers
from hdsim_sim.settings import EgoSettings, EpisodeSettings

EGO_HEIGHT = 1.5  # m
REFERENCE_STACK = "careful"


def ego_body(ego: EgoSettings) -> Body:
    sizes = ego.model_dump() | {"wheelbase": ego.wheelbase or round(WHEELBASE_SHARE * ego.length, 3)}
    return Body(kind="ego", height=EGO_HEIGHT, **sizes)


def ego_vehicle(ego: EgoSettings) -> dict[str, float]:
    """The fields of a `Vehicle`."""
    body = ego_body(ego)._asdict()
    return {name: body[name] for name in EgoSettings.model_fields}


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


def _sight_and_grip(settings: EpisodeSettings) -> tuple[float, float]:
    weather, sensors = WEATHER[settings.weather], settings.sensors
    return sensors.range if sensors.ground_truth else min(sensors.range, weather.visibility), weather.grip


def conditions_of(road_map: RoadMap, settings: EpisodeSettings) -> Conditions:
    sight, grip = _sight_and_grip(settings)
    return Conditions(sight=sight, grip=grip, signals_mode=settings.signals, unlit=road_map.unlit)


def prepare_planner(planner: Record, name: str, settings: EpisodeSettings) -> None:
    reset_planner(planner, *BUILTIN_STACKS[name], *_sight_and_grip(settings))


def frame_planner(road_map: RoadMap, route: Route, settings: EpisodeSettings) -> FramePlanner:
    """The built-in stack that the settings name, as the `stack` of one `Simulation` that runs from the start."""
    vehicle, (constants, memory) = Vehicle(**ego_vehicle(settings.ego)), BUILTIN_STACKS[str(settings.stack)]
    return FramePlanner(road_map, route, vehicle, settings.dt, constants, memory, *_sight_and_grip(settings))


def join_route(planner: Record, road_map: RoadMap, route: Route, route_monitor: RouteMonitor, ego: Record) -> None:
    """Tell a planner that has not driven yet how far its vehicle has come, and what it is doing."""
    controller, progress, lanes = planner["controller"], route_monitor.progress[0], road_map.roads.lanes
    start_on_route(controller, road_map, route, progress["passed"], ego)
    if progress["excused"] and progress["line_lane"] >= 0 and lanes["control"][progress["line_lane"]] == STOP_SIGN:
        controller["stopped_for"] = progress["line_lane"]
