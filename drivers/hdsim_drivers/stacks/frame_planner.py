"""`FramePlanner`: the planner of the built-in stacks, called from Python with one frame at a time."""

import math

import numpy as np

from hdsim.engine.kinds import EGO
from hdsim.engine.state import ACTOR, COMMAND, VEHICLE_FIELDS
from hdsim.jit import Record, table, unchecked
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.routes.subroute import lane_positions, nearest_s
from hdsim.stack.control import SIDES, Control
from hdsim.stack.frame import FRAME
from hdsim.stack.observation import Vehicle
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.pool import WORKSPACE
from hdsim_drivers.stacks.builtin import PLANNER, locate, reset_planner, route_legs, step_planner_alone


def start_on_route(controller: Record, road_map: RoadMap, route: Route, passed: int, ego: Record) -> None:
    """Put a controller that has not driven yet on a route, of which the ACTOR `ego` has passed point `passed`."""
    bundles, position = road_map.roads.lanes["bundle"], lane_positions(route)[passed]
    lane = route.lanes[position]
    if ego["lane"] >= 0 and bundles[ego["lane"]] == bundles[lane]:
        lane = ego["lane"]
    controller["vehicle"], controller["accel"], controller["path"]["lanes"][0] = ego["vehicle"], ego["accel"], lane
    controller["set_speed"] = route.speed or 0.0
    at_the_start = passed == 0 and lane == route.lanes[0]
    controller["s"] = route.start_s if at_the_start else nearest_s(road_map, lane, ego["x"], ego["y"])
    controller["legs_done"] = len(route_legs(road_map.roads, route.lanes[: position + 1])) - 1


class FramePlanner:
    """Drives one episode from its first tick. For the same frames, it gives the commands of the compiled loop."""

    def __init__(
        self,
        road_map: RoadMap,
        route: Route,
        vehicle: Vehicle,
        dt: float,
        constants: Constants,
        memory: float,
        sight: float,
        grip: float,
    ) -> None:
        self._road_map, self._route, self._vehicle, self._has_started = road_map, route, vehicle, False
        self._frames, self._commands, planners = table(1, FRAME), table(1, COMMAND), table(1, PLANNER)
        self.frame, self.state = self._frames[0], planners[0]
        reset_planner(self.state, constants, memory, sight, grip)
        roads, legs = road_map.roads, route_legs(road_map.roads, route.lanes)
        self._arguments = roads, self._frames, legs, planners, table(1, WORKSPACE), float(dt), self._commands
        self._frame_bytes, self._command_bytes = self._frames.view(np.uint8).data, self._commands.view(np.uint8)
        self._command = self._commands[["accel", "steer", "indicator", "reverse"]]
        # Compile now, since a step has a shorter time limit than a reset.
        step_planner_alone(roads, self._frames[:0], *self._arguments[2:])
        locate(roads, table(0, ACTOR))
        self._step = unchecked(step_planner_alone)

    def __call__(self, frame: Record) -> Control:
        self._frame_bytes[:] = frame.tobytes()
        return self.step()

    def step(self, set_speed: float | None = None) -> Control:
        """The command for `self.frame`. `set_speed` replaces the map's limits, as a route's speed does; 0 does not."""
        if not self._has_started:
            self._start()
        if set_speed is not None:
            self.state["controller"]["set_speed"] = set_speed
        self._command_bytes.fill(0)
        self._step(*self._arguments)
        accel, steer, indicator, reverse = self._command.item()
        return Control(accel, steer, SIDES[indicator], reverse)

    def _start(self) -> None:
        seen, actors = self.frame["ego"], table(1, ACTOR)
        for name in ("x", "y", "z", "accel"):
            actors[name] = seen[name]
        actors["cos"], actors["sin"], actors["lane"] = math.cos(seen["heading"]), math.sin(seen["heading"]), -1
        actors["vehicle"]["kind"] = EGO
        for name in (*VEHICLE_FIELDS, "length", "width"):
            actors["vehicle"][name] = seen[name] if name in seen.dtype.names else getattr(self._vehicle, name)
        locate(self._road_map.roads, actors)
        start_on_route(self.state["controller"], self._road_map, self._route, 0, actors[0])
        self._has_started = True
