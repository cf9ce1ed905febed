"""Running one episode, from settings to a saved folder."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hdsim import rng
from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import COMMAND
from hdsim.errors import WorldError
from hdsim.jit import table
from hdsim.metrics.margins import pose_margins
from hdsim.metrics.route_monitor import route_completion
from hdsim.metrics.tracks import POSE
from hdsim.recording.episode import TRAJECTORIES_FILE, store_map
from hdsim.recording.writer import TableStream
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim.stack.handle import StackError, StackTimeout
from hdsim_drivers.deliberation.situation import Chooser
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.pool import set_route
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_drivers.stacks.planted_bugs import planted_bug
from hdsim_drivers.styles.self_pacing import mark_calm
from hdsim_sim.backends import Venue, venue_for
from hdsim_sim.deliberation.setup import deliberation_hooks
from hdsim_sim.ego import ego_body, start_pose
from hdsim_sim.ego_buffers import give_command
from hdsim_sim.event_log import EventLog
from hdsim_sim.hooks import NEVER, Hook, Lapses, Script, play
from hdsim_sim.llm_session import LlmSession
from hdsim_sim.plugins import lab_hooks, monitor_summary
from hdsim_sim.probes import save_curves
from hdsim_sim.recorder import TrajectoryRecorder, save_details, save_summary
from hdsim_sim.review.log import DriveLog
from hdsim_sim.review.summary import conclude_scenario, review_drive
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import NO_LAPSES, Simulation
from hdsim_sim.spec import Judge, Restage, Staging
from hdsim_sim.timeline import Enter, Lapse, Revise
from hdsim_sim.traffic.actor_sampler import ActorSampler
from hdsim_sim.traffic.initial_vehicles import check_room, first_vehicles
from hdsim_sim.traffic.parked import check_parking, parked_vehicles
from hdsim_sim.traffic.pedestrian_spawner import PedestrianSpawner, check_sidewalks, first_walkers
from hdsim_sim.traffic.spawn_clearance import count_traffic, first_with_room
from hdsim_sim.traffic.spawn_points import spawn_points_of
from hdsim_sim.traffic.spawner import TrafficSpawner
from hdsim_sim.user_stack import close_stack, handle_for, stack_for
from hdsim_sim.written_styles.style_set import StyleSet, gather_styles

TRAFFIC_SECONDS = 60.0  # the length of an episode that has neither a route nor a duration
TICKS_BETWEEN_PROGRESS = 100


def check_settings(settings: EpisodeSettings, chooser: Chooser | None = None) -> None:
    """Raise `InputError` for whatever can be seen to be wrong before any work is done."""
    ActorSampler(settings)
    deliberation_hooks(settings, LlmSession(settings), chooser)
    lab_hooks(settings, LlmSession(settings))
    road_map = load_map(settings.map, settings.signals)
    check_sidewalks(road_map, settings)
    check_parking(road_map, settings, settings.stack is not None)
    check_room(road_map, settings)
    if settings.stack in BUILTIN_STACKS:
        planted_bug(settings.stack, settings.stack_args)
    close_stack()  # its file may have changed since it was last opened
    handle_for(settings)


def populate(simulation: Simulation) -> None:
    """Apply the first state."""
    settings, route = simulation.settings, simulation.route
    present = [Enter(0, EGO_ID, ego_body(settings.ego), start_pose(route), None)] if route else []
    present += parked_vehicles(simulation.road_map, settings, route)
    vehicles = first_vehicles(simulation.road_map, settings, present)
    for entry in (*present, *vehicles, *first_walkers(simulation.road_map, settings, route)):
        simulation.apply(entry)


def traffic_hooks(
    simulation: Simulation, style_set: StyleSet, llm_session: LlmSession, chooser: Chooser | None
) -> list[Hook]:
    """What keeps the traffic of a populated simulation going."""
    keepers = [TrafficSpawner(simulation), PedestrianSpawner(simulation), Lapses(), *style_set.hooks()]
    return [*keepers, *deliberation_hooks(simulation.settings, llm_session, chooser)]


class _Progress(Hook):
    def __init__(self, report: Callable[[float], None], last_tick: int) -> None:
        self._report, self._last_tick = report, last_tick

    def before(self, simulation: Simulation) -> int:
        self._report(max(simulation.tick / self._last_tick, route_completion(simulation.route_monitor) / 100.0))
        return simulation.tick + TICKS_BETWEEN_PROGRESS


def run_episode(
    settings: EpisodeSettings,
    route: Route | None,
    folder: Path,
    maps_folder: Path | None = None,
    progress: Callable[[float], None] | None = None,
    *,
    staging: Staging | None = None,
    chooser: Chooser | None = None,
    ledger: Ledger | None = None,
    style_set: StyleSet | None = None,
    threads: int = 1,
) -> dict[str, Any]:
    """Returns the content of episode.json, which is written last. A fault of the stack is only a status.

    With `staging`, only what it says is done. A stack that lasts to its end without stalling has completed it.
    """
    style_set = style_set or (StyleSet() if staging else gather_styles(settings, ledger=ledger))
    try:
        with venue_for(settings, load_map(settings.map, settings.signals), staging is not None) as venue:
            maps = maps_folder or folder
            return _run_in(venue, route, folder, maps, progress, staging, chooser, ledger, style_set, threads)
    except Restage as other:
        return run_episode(other.settings, other.route, folder, maps_folder, progress, staging=other.staging)


def _run_in(
    venue: Venue,
    route: Route | None,
    folder: Path,
    maps_folder: Path,
    progress: Callable[[float], None] | None,
    staging: Staging | None,
    chooser: Chooser | None,
    ledger: Ledger | None,
    style_set: StyleSet,
    threads: int,
) -> dict[str, Any]:
    settings, road_map, stack = venue.settings, venue.road_map, stack_for(venue.settings)
    started = time.perf_counter()
    llm_session = LlmSession(settings, ledger)
    programs = (staging or style_set).programs
    simulation = Simulation(
        road_map, settings, route, stack=stack, programs=programs, backend=venue.backend, threads=threads
    )
    if staging:
        hooks: list[Hook] = [Script(staging.timeline)]
        hooks[0].before(simulation)
        hooks += staging.hooks(simulation) if staging.hooks else ()
    else:
        populate(simulation)
        hooks = traffic_hooks(simulation, style_set, llm_session, chooser)
    hooks = [*venue.start(), *hooks, *lab_hooks(settings, llm_session, stack.features if stack else ())]
    duration = settings.duration or (None if route else TRAFFIC_SECONDS)
    last_tick = min(max(round(duration / settings.dt), 1), NEVER) if duration else NEVER
    event_log, log, lasted = EventLog(), DriveLog(), False
    fault: StackError | WorldError | None = None
    hooks.append(event_log)
    if progress:
        hooks.append(_Progress(progress, last_tick))
    with TableStream(folder / TRAJECTORIES_FILE) as stream:
        recorder = TrajectoryRecorder(stream)
        keepers: list[Hook] = [log] * bool(route) + [recorder] * settings.record
        try:
            with stack.driving(simulation) if stack and route else nullcontext():
                lasted = _play_out(simulation, [*hooks, *keepers], last_tick, staging)
        except (StackError, WorldError) as error:
            fault = error
        event_log.after(simulation, events := simulation.backend.take_events(), simulation.trace.rows[:0])
        if not (isinstance(fault, WorldError) and simulation.trace.tally["row_count"][0]):  # else it is there already
            simulation.finish()
        rows = simulation.take_rows()
        for keeper in keepers:
            keeper.after(simulation, events, rows)
        if settings.record:
            recorder.flush(simulation)
    map_file = None
    if settings.record:
        save_details(folder, simulation, event_log, stack.features if stack else [])
        save_curves(folder, hooks)
        llm_session.save_replies(folder)
        style_set.save(folder)
        venue.save(folder)
        map_file = store_map(road_map, maps_folder)
    outcome: dict[str, Any] = {
        "status": _status(simulation, event_log, fault),
        "error": str(fault) if fault else None,
        "llm": llm_session.summary(),
        "style_notes": list(style_set.notes),
        "wall_s": round(time.perf_counter() - started, 4),
        **monitor_summary(settings, event_log.events),
        **venue.summary(),
    }
    if route:
        outcome["review"] = review = review_drive(simulation, log, event_log.events, outcome["status"])
        if lasted and outcome["status"] == "timeout":
            outcome["status"] = conclude_scenario(review)
    if staging and staging.about is not None:
        found = (hook.findings(simulation, outcome.get("review", {})) for hook in hooks if isinstance(hook, Judge))
        outcome["scenario"] = {key: value for part in (staging.about, *found) for key, value in part.items()}
    return save_summary(folder, simulation, event_log, map_file, outcome)


def _play_out(simulation: Simulation, hooks: list[Hook], last_tick: int, staging: Staging | None) -> bool:
    """True if it is staged, and lasted for as long as it was meant to."""
    if staging and staging.conduct:
        return bool(
            staging.conduct(
                simulation, lambda: play(simulation, hooks, simulation.tick + 1) and simulation.tick < last_tick
            )
        )
    return play(simulation, hooks, last_tick) and staging is not None


def _status(simulation: Simulation, event_log: EventLog, fault: Exception | None) -> str:
    if isinstance(fault, WorldError):
        return "simulator_error"
    if fault:
        return "stack_timeout" if isinstance(fault, StackTimeout) else "stack_error"
    if event_log.collided and simulation.settings.after_collision == "stop":
        return "collided"
    if simulation.status == "running":
        return "timeout" if simulation.route else "completed"
    return simulation.status


@cache
def warm_up() -> None:
    """Compile every kernel, or load it from the disk cache."""
    settings = EpisodeSettings(map="roundabout", vehicles=2, traffic="distracted", record=False)
    road_map = load_map(settings.map)
    simulation = Simulation(road_map, settings)
    populate(simulation)
    play(simulation, [Lapses()], 2)
    simulation.apply(Lapse(simulation.tick, 1, 1.0))
    simulation.apply(Revise(simulation.tick, 1, simulation.program_of(1)))
    set_route(simulation.roads, simulation.world, simulation.pool, 1, 0, 0.0, np.zeros(1, np.int32))
    first_with_room(
        simulation.roads, simulation.world, spawn_points_of(road_map), simulation.ego_buffers.legs[:0], 4.0, 9.0, False
    )
    give_command(simulation.ego_buffers.state, table(1, COMMAND), 0, 0.0, 0.0, 0, False)
    mark_calm(simulation.pool.drivers, simulation.world.actors, 0, np.zeros(1, np.int32))
    simulation.begin_lapses(NO_LAPSES)
    count_traffic(simulation.world.actors)
    simulation.backend.slot_of(-1)
    rng.draw_normal(0, 1, rng.WALK, 0)
    simulation.finish()
    pose_margins(table(1, POSE), table(1, POSE), settings.dt)
