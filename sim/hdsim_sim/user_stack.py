"""Opens a user's stack, keeps it open between episodes, and calls it in each tick."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, Protocol

from hdsim.jit import Floats, Record
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.stack.control import Control
from hdsim.stack.errors import StackError
from hdsim.stack.handle import StackHandle, open_stack
from hdsim.stack.loading import agent_file, without_loaded_stacks
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_sim.ego import conditions_of, ego_vehicle
from hdsim_sim.plugins import STACKS, load_plugin
from hdsim_sim.settings import SCRIPT, EpisodeSettings
from hdsim_sim.simulation import Simulation


class KnownFault(NamedTuple):
    steps: int  # steps that the stack answered before the fault
    error: StackError


class StackRunner(Protocol):
    """Calls a stack during one episode, which is played inside `driving`."""

    features: list[Floats | None]

    def driving(self, simulation: Simulation) -> AbstractContextManager[None]: ...

    def __call__(self, frame: Record) -> Control: ...


class _Agent(StackRunner, Protocol):
    def close(self) -> None: ...


_known_fault: ContextVar[KnownFault | None] = ContextVar("known_fault", default=None)
_is_second = ContextVar("is_second", default=False)
# The open stack, and the second if any, each with what it was opened from. One with `reset` is built once a process.
_open_stacks: dict[bool, tuple[str, StackHandle | _Agent]] = {}


def handle_for(settings: EpisodeSettings) -> StackHandle | _Agent | None:
    if settings.stack in (None, SCRIPT, *BUILTIN_STACKS):
        return None
    recipe = str(settings.stack), settings.stack_args, settings.stack_process, settings.stack_timeout
    key = json.dumps([str(Path.cwd()), *recipe], default=repr)
    if (slot := _is_second.get()) in _open_stacks and _open_stacks[slot][0] != key:
        _open_stacks.pop(slot)[1].close()
    if slot not in _open_stacks:
        is_agent = agent_file(settings.stack)
        _open_stacks[slot] = key, load_plugin(STACKS, "leaderboard")(settings) if is_agent else open_stack(*recipe)
    return _open_stacks[slot][1]


@contextmanager
def second_stack() -> Iterator[None]:
    """A stack that drives in this block is kept open beside the first. It must have a process of its own."""
    token = _is_second.set(True)
    try:
        with without_loaded_stacks():
            yield
    finally:
        _is_second.reset(token)


def keeps_to_lanes(settings: EpisodeSettings) -> bool:
    """Whether the stack drives only along lanes, so that its route must too."""
    handle = None if agent_file(settings.stack) else handle_for(settings)
    return handle.keeps_to_lanes if isinstance(handle, StackHandle) else settings.stack in BUILTIN_STACKS


def close_stack() -> None:
    while _open_stacks:
        _open_stacks.popitem()[1][1].close()


def imported_files() -> dict[str, str]:
    """Digests of the user's modules that the open stack has imported."""
    _, handle = _open_stacks.get(_is_second.get(), ("", None))
    return dict(sorted(handle.sources.items())) if isinstance(handle, StackHandle) else {}


@contextmanager
def failing(fault: KnownFault | None) -> Iterator[None]:
    """An episode that is run in this block ends with the fault, whether or not the stack would repeat it."""
    token = _known_fault.set(fault)
    try:
        yield
    finally:
        _known_fault.reset(token)


class UserStack:
    def __init__(self, handle: StackHandle) -> None:
        self._handle, self._fault = handle, _known_fault.get()
        self.features: list[Floats | None] = []

    def reset(self, road_map: RoadMap, route: Route, settings: EpisodeSettings) -> None:
        vehicle, conditions = ego_vehicle(settings.ego), conditions_of(road_map, settings)
        self._handle.reset(road_map, route, settings.seed, settings.dt, vehicle, conditions)

    @contextmanager
    def driving(self, simulation: Simulation) -> Iterator[None]:
        assert simulation.route
        self.reset(simulation.road_map, simulation.route, simulation.settings)
        yield
        if self._fault:
            raise self._fault.error

    def __call__(self, frame: Record) -> Control:
        if self._fault and len(self.features) == self._fault.steps:
            raise self._fault.error
        control = self._handle.step(frame)
        self.features.append(self._handle.features())
        return control


def stack_for(settings: EpisodeSettings) -> StackRunner | None:
    """The runner of a user's stack, or None for a built-in one."""
    handle = handle_for(settings)
    return UserStack(handle) if isinstance(handle, StackHandle) else handle


def live_stack(settings: EpisodeSettings, road_map: RoadMap, route: Route) -> UserStack | None:
    """The user's stack, reset for a run from the start; None for a built-in one. It may raise `StackError`."""
    if agent_file(settings.stack):
        raise StackError("A Leaderboard agent cannot be run on the embedded engine.")
    if not isinstance(stack := stack_for(settings), UserStack):
        return None
    stack.reset(road_map, route, settings)
    return stack
