"""A user's stack, as a simulation calls it."""

import json
from pathlib import Path

from hdsim.jit import Floats, Record
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.stack.control import Control
from hdsim.stack.handle import StackHandle, open_stack
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_scenarios.cockpit import ego_body
from hdsim_scenarios.settings import EgoSettings, EpisodeSettings

_open_stacks: dict[str, StackHandle] = {}  # at most one: a stack with `reset` is built once a process


def handle_for(settings: EpisodeSettings) -> StackHandle | None:
    if settings.stack is None or settings.stack in BUILTIN_STACKS:
        return None
    recipe = settings.stack, settings.stack_args, settings.stack_process, settings.stack_timeout
    key = json.dumps([str(Path.cwd()), *recipe], default=repr)
    if key not in _open_stacks:
        close_stack()
        _open_stacks[key] = open_stack(*recipe)
    return _open_stacks[key]


def close_stack() -> None:
    while _open_stacks:
        _open_stacks.popitem()[1].close()


class UserStack:
    def __init__(self, handle: StackHandle) -> None:
        self._handle = handle
        self.features: list[Floats | None] = []

    def reset(self, road_map: RoadMap, route: Route, settings: EpisodeSettings) -> None:
        body = ego_body(settings.ego)._asdict()
        vehicle = {name: body[name] for name in EgoSettings.model_fields}
        self._handle.reset(road_map, route, settings.seed, settings.dt, vehicle)

    def __call__(self, frame: Record) -> Control:
        control = self._handle.step(frame)
        self.features.append(self._handle.features())
        return control


def live_stack(settings: EpisodeSettings, road_map: RoadMap, route: Route) -> UserStack | None:
    """The user's stack, reset for a run from the start; None for a built-in one. It may raise `StackError`."""
    if (handle := handle_for(settings)) is None:
        return None
    stack = UserStack(handle)
    stack.reset(road_map, route, settings)
    return stack
