"""Running one episode, from settings to a saved folder."""

import json
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.jit import Floats, Record
from hdsim.measures.referee import route_completion
from hdsim.recording.episode import TRAJECTORIES_FILE, store_map
from hdsim.recording.writer import TableStream
from hdsim.roads.load import load_map
from hdsim.roads.road_map import RoadMap
from hdsim.routes.generate import generate_routes
from hdsim.routes.route import Route
from hdsim.stack.control import Control
from hdsim.stack.handle import StackError, StackHandle, StackTimeout, open_stack
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_scenarios.chronicle import Chronicle
from hdsim_scenarios.cockpit import EGO_ID, ego_body, give_command, start_pose
from hdsim_scenarios.hooks import NEVER, Hook, Lapses, play
from hdsim_scenarios.recorder import TrajectoryRecorder, save_details, save_summary
from hdsim_scenarios.settings import EgoSettings, EpisodeSettings
from hdsim_scenarios.simulation import Simulation
from hdsim_scenarios.timeline import Enter, Lapse
from hdsim_scenarios.traffic.cast import Cast
from hdsim_scenarios.traffic.keeper import Keeper
from hdsim_scenarios.traffic.parked import check_parking, parked_vehicles
from hdsim_scenarios.traffic.room import first_with_room
from hdsim_scenarios.traffic.spots import spots_of
from hdsim_scenarios.traffic.start import check_room, first_vehicles
from hdsim_scenarios.traffic.walkers import WalkerKeeper, check_pavements, first_walkers

TRAFFIC_SECONDS = 60.0  # the length of an episode that has neither a route nor a duration
TICKS_BETWEEN_PROGRESS = 100

_open_stacks: dict[str, StackHandle] = {}  # at most one: a stack with `reset` is built once a process


def _handle_for(settings: EpisodeSettings) -> StackHandle | None:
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


def check_settings(settings: EpisodeSettings) -> None:
    """Raise `InputError` for whatever can be seen to be wrong before any work is done."""
    Cast(settings)
    road_map = load_map(settings.map, settings.signals)
    check_pavements(road_map, settings)
    check_parking(road_map, settings, settings.stack is not None)
    check_room(road_map, settings)
    if settings.stack in BUILTIN_STACKS and settings.stack_args:
        raise InputError(f"--stack-arg '{next(iter(settings.stack_args))}': '{settings.stack}' takes no arguments.")
    close_stack()  # its file may have changed since it was last opened
    _handle_for(settings)


def populate(simulation: Simulation) -> None:
    """Apply the first state."""
    settings, route = simulation.settings, simulation.route
    present = [Enter(0, EGO_ID, ego_body(settings.ego), start_pose(route), None)] if route else []
    present += parked_vehicles(simulation.road_map, settings, route)
    vehicles = first_vehicles(simulation.road_map, settings, present)
    for entry in (*present, *vehicles, *first_walkers(simulation.road_map, settings, route)):
        simulation.apply(entry)


class _Progress(Hook):
    def __init__(self, report: Callable[[float], None], last_tick: int) -> None:
        self._report, self._last_tick = report, last_tick

    def before(self, simulation: Simulation) -> int:
        self._report(max(simulation.tick / self._last_tick, route_completion(simulation.referee) / 100.0))
        return simulation.tick + TICKS_BETWEEN_PROGRESS


class _UserStack:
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


def run_episode(
    settings: EpisodeSettings,
    route: Route | None,
    folder: Path,
    maps_folder: Path | None = None,
    progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Returns the content of episode.json, which is written last. A fault of the stack is only a status."""
    road_map, handle = load_map(settings.map, settings.signals), _handle_for(settings)
    started = time.perf_counter()
    stack = _UserStack(handle) if handle else None
    simulation = Simulation(road_map, settings, route, stack=stack)
    populate(simulation)
    duration = settings.duration or (None if route else TRAFFIC_SECONDS)
    last_tick = min(max(round(duration / settings.dt), 1), NEVER) if duration else NEVER
    chronicle, fault = Chronicle(), None
    hooks: list[Hook] = [Keeper(simulation), WalkerKeeper(simulation), Lapses(), chronicle]
    if progress:
        hooks.append(_Progress(progress, last_tick))
    with TableStream(folder / TRAJECTORIES_FILE) as stream:
        recorder = TrajectoryRecorder(stream)
        try:
            if stack and route:
                stack.reset(road_map, route, settings)
            play(simulation, [*hooks, recorder] if settings.record else hooks, last_tick)
        except StackError as error:
            fault = error
        chronicle.after(simulation, simulation.backend.take_events(), simulation.trace.rows[:0])
        simulation.finish()
        if settings.record:
            recorder.flush(simulation)
    map_file = None
    if settings.record:
        save_details(folder, simulation, chronicle, stack.features if stack else [])
        map_file = store_map(road_map, maps_folder or folder)
    outcome = {
        "status": _status(simulation, chronicle, fault),
        "error": str(fault) if fault else None,
        "wall_s": round(time.perf_counter() - started, 4),
    }
    return save_summary(folder, simulation, chronicle, map_file, outcome)


def _status(simulation: Simulation, chronicle: Chronicle, fault: StackError | None) -> str:
    if fault:
        return "stack_timeout" if isinstance(fault, StackTimeout) else "stack_error"
    if chronicle.collided and simulation.settings.after_collision == "stop":
        return "collided"
    if simulation.status == "running":
        return "timeout" if simulation.route else "completed"
    return simulation.status


@cache
def warm_up() -> None:
    """Compile every kernel, or load it from the disk cache."""
    settings = EpisodeSettings(map="roundabout", vehicles=2, stack="basic", traffic="distracted", record=False)
    road_map = load_map(settings.map)
    simulation = Simulation(road_map, settings, generate_routes(road_map, 1, 0)[0])
    populate(simulation)
    play(simulation, [Lapses()], 2)
    simulation.apply(Lapse(simulation.tick, 1, 1.0))
    first_with_room(
        simulation.roads, simulation.world, spots_of(road_map), simulation.cockpit.legs[:0], 4.0, 9.0, False
    )
    give_command(simulation.cockpit.seat, simulation.cockpit.commands, 0, 0.0, 0.0, 0, False)
    simulation.finish()
