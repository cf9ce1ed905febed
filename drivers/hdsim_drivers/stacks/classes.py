"""`Basic` and `Careful`: the built-in stacks as ordinary Python stacks, to wrap or extend."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from numbers import Real
from operator import attrgetter
from types import MappingProxyType

import numpy as np

from hdsim.engine.kinds import KIND_NAMES
from hdsim.errors import InputError, suggest
from hdsim.roads.load import map_from_text
from hdsim.roads.tables import LIGHT_NAMES
from hdsim.routes.route import Route
from hdsim.stack.control import SIDES, Control
from hdsim.stack.frame import EGO, MAX_OBJECTS, MAX_SIGNALS
from hdsim.stack.observation import Observation, ResetInfo
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_drivers.stacks.frame_planner import FramePlanner

POSTED_WITHIN = 25.0  # m from the vehicle, within which a limit of the map may be the one that it is told
CELL = 10.0  # m that the vehicle moves before that is checked again
CRAWL = 1e-3  # m/s, in place of a limit of zero

_ABOVE_ZERO = ("accel", "comfortable_brake", "stopping_brake", "cornering", "junction_speed", "trusted_brake")
_NUMBERS = ["x", "y", "z", "heading", "vx", "vy", "length", "width", "height"]
_numbers_of, _ego_numbers = attrgetter(*_NUMBERS), attrgetter(*EGO.names or ())
_KINDS = {name: number for number, name in enumerate(KIND_NAMES)}
_STATES = {name: number for number, name in enumerate(LIGHT_NAMES)}
_INDICATORS = {name: side for side, name in SIDES.items()}


def _constants_of(stack: str) -> Mapping[str, float]:
    constants, memory = BUILTIN_STACKS[stack]
    return MappingProxyType(asdict(constants) | {"memory": memory})


def _checked(constants: Mapping[str, float]) -> dict[str, float]:
    for name, value in constants.items():
        if name not in Basic.constants:
            raise InputError(f"The planner has no constant '{name}'. {suggest(name, Basic.constants)}")
        if not (isinstance(value, Real) and 0.0 <= float(value) < math.inf) or (name in _ABOVE_ZERO and not value):
            least = "above 0" if name in _ABOVE_ZERO else "of 0 or more"
            raise InputError(f"The planner's {name} is {value!r}; it must be a finite number {least}.")
    return {name: float(value) for name, value in constants.items()}


class Basic:
    """The stack `basic`. Keywords replace its `constants`."""

    constants = _constants_of("basic")
    keeps_to_lanes = True

    def __init__(self, **constants: float) -> None:
        self.constants = MappingProxyType({**self.constants, **_checked(constants)})

    def reset(self, info: ResetInfo) -> None:
        road_map, told = map_from_text(info.opendrive, info.map_name, info.signals_mode, tuple(info.unlit)), info.route
        self._lane_numbers = {name: number for number, name in enumerate(road_map.lane_ids)}
        lanes, point_lanes = (
            np.array([self._lane_numbers[name] for name in names], np.int32)
            for names in (told.lane_ids, told.point_lane_ids)
        )
        route = Route(told.id, lanes, told.start_s, 0.0, told.points, point_lanes, told.length, speed=told.speed)
        values = _checked({**Basic.constants, **self.constants})
        memory = values.pop("memory")
        self._frame_planner = FramePlanner(
            road_map, route, info.vehicle, info.dt, Constants(**values), memory, info.sight, info.grip
        )
        self._map_points, self._route_speed = road_map.roads.points, told.speed
        self._posted: dict[tuple[float, float, float], bool] = {}
        self._frame = frame = self._frame_planner.frame
        self._object_rows = frame["objects"][[*_NUMBERS, "id", "kind", "indicator", "hazards"]]
        self._signal_rows = frame["signals"][["lane", "state"]]

    def tune(self, **constants: float) -> None:
        """Change constants from now until the next `reset`."""
        state = self._frame_planner.state
        for name, value in _checked(constants).items():
            (state if name == "memory" else state["controller"]["constants"])[name] = value

    def step(self, obs: Observation) -> Control:
        frame, ego, objects = self._frame, _ego_numbers(obs.ego), obs.objects
        if len(objects) > MAX_OBJECTS:
            objects = sorted(objects, key=lambda it: math.hypot(it.x - obs.ego.x, it.y - obs.ego.y))[:MAX_OBJECTS]
        rows = [(*_numbers_of(it), it.id, _KINDS[it.kind], _INDICATORS[it.indicator], it.hazards) for it in objects]
        if not math.isfinite(obs.t + obs.speed_limit + sum(ego) + sum(map(sum, rows))):  # kernels index by position
            raise ValueError("The observation holds a number that is not finite.")
        if len({it.id for it in objects}) < len(objects):
            raise ValueError("Two objects of the observation have the same id.")
        lights = [
            (self._lane_numbers[it.lanes[0]], _STATES[it.state] if it.kind == "light" else 0)
            for it in obs.signals[:MAX_SIGNALS]
        ]
        frame["t"], frame["ego"], frame["object_count"], frame["signal_count"] = obs.t, ego, len(rows), len(lights)
        self._object_rows[: len(rows)], self._signal_rows[: len(lights)] = rows, lights
        return self._frame_planner.step(self._set_speed(obs))

    def _set_speed(self, obs: Observation) -> float:
        """The speed that replaces the map's limits, or 0. Those are kept if they agree, as they tell what is ahead."""
        if not self._route_speed and self._is_posted(obs.speed_limit, obs.ego.x, obs.ego.y):
            return 0.0
        return math.copysign(max(obs.speed_limit, CRAWL), self._route_speed or 1.0)

    def _is_posted(self, limit: float, x: float, y: float) -> bool:
        if (key := (limit, x // CELL, y // CELL)) not in self._posted:
            points = self._map_points
            near = np.flatnonzero(np.abs(points["x"] - x) < POSTED_WITHIN)
            near = near[np.abs(points["y"][near] - y) < POSTED_WITHIN]
            self._posted[key] = not len(near) or limit in points["limit"][near].tolist()
        return self._posted[key]


class Careful(Basic):
    """The stack `careful`."""

    constants = _constants_of("careful")
