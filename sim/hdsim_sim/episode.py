"""`simulate`: the one function that runs an episode, from its specification to its record."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hdsim.errors import InputError, WorldError
from hdsim.metrics.route_monitor import route_completion
from hdsim.roads.load import load_map
from hdsim.stack.errors import StackError
from hdsim.stack.loading import agent_file
from hdsim_drivers.deliberation.situation import Chooser
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_sim.deliberation import deliberation_hooks
from hdsim_sim.hooks import Hook
from hdsim_sim.llm_session import LlmSession
from hdsim_sim.plugins import HOOK_SETTINGS, plugin_hooks
from hdsim_sim.record import MemoryRecord
from hdsim_sim.recorder import Recorder
from hdsim_sim.running import RunningEpisode
from hdsim_sim.settings import EMBEDDED, EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec, ScenarioEvaluator
from hdsim_sim.traffic.actor_sampler import ActorSampler
from hdsim_sim.traffic.parked import check_parking
from hdsim_sim.traffic.pedestrian_spawner import check_sidewalks
from hdsim_sim.traffic.vehicle_spawner import check_vehicle_capacity
from hdsim_sim.user_stack import close_stack, handle_for

TICKS_BETWEEN_PROGRESS = 100


def simulate(
    spec: EpisodeSpec,
    *,
    review: bool = True,
    progress: Callable[[float], None] | None = None,
    ledger: Ledger | None = None,
    threads: int = 1,
    spool_in: Path | None = None,
) -> MemoryRecord:
    """Run an episode, and return its unsaved record. A fault of the stack or the backend only sets its status.

    `review` checks the stack's whole drive for violations and progress, which takes runs of the reference driver.
    `progress` is told the share that is done. Long trajectories overflow to a nameless file in `spool_in`.
    """
    ending: bool | EpisodeSpec = False
    with RunningEpisode(spec, ledger, threads) as episode:
        recorder = Recorder(episode, review, spool_in)
        hooks: list[Hook] = [recorder, _Progress(progress, episode.last_tick)] if progress else [recorder]
        fault: StackError | WorldError | None = None
        try:
            with episode.driving():
                ending = _play_out(episode, hooks)
        except (StackError, WorldError) as error:
            fault = error
        if not isinstance(ending, EpisodeSpec):
            return recorder.finish(episode, fault, lasted=ending)
    return simulate(ending, review=review, progress=progress, ledger=ledger, threads=threads, spool_in=spool_in)


def _play_out(episode: RunningEpisode, hooks: Sequence[Hook]) -> bool | EpisodeSpec:
    """Play to the end. True if a scripted episode lasted as long as it was meant to; or a spec to run in its place."""
    spec, simulation = episode.spec, episode.simulation
    if spec.run_loop:
        return spec.run_loop(simulation, lambda: episode.play(simulation.tick + 1, hooks) and not episode.time_is_up)
    lasted = episode.play(episode.last_tick, hooks) and spec.is_scripted
    return lasted or any(isinstance(hook, ScenarioEvaluator) and hook.is_over for hook in episode.hooks)


def rehearse(spec: EpisodeSpec, until: int, *hooks: Hook) -> Simulation | None:
    """Try the start of an episode on the embedded engine, with no plug-ins and no record.

    None if the stack fails, which the episode itself will show, or can drive only in CARLA.
    """
    if agent_file(spec.settings.stack):
        return None
    plain = spec.with_settings(
        backend=EMBEDDED, duration=(until + 1) * spec.settings.dt, **dict.fromkeys(HOOK_SETTINGS)
    )
    with suppress(StackError), RunningEpisode(plain) as episode, episode.driving():
        episode.play(until, hooks)
        return episode.simulation
    return None


def check_settings(settings: EpisodeSettings, chooser: Chooser | None = None) -> None:
    """Raise `InputError` for whatever can be seen to be wrong before any work is done."""
    ActorSampler(settings)
    deliberation_hooks(settings, LlmSession(settings), chooser)
    plugin_hooks(settings, LlmSession(settings).model, ())
    road_map = load_map(settings.map, settings.signals)
    check_sidewalks(road_map, settings)
    check_parking(road_map, settings, settings.stack is not None)
    check_vehicle_capacity(road_map, settings)
    if settings.stack in BUILTIN_STACKS and settings.stack_args:
        raise InputError(_no_arguments(str(settings.stack), settings.stack_args))
    close_stack()  # its file may have changed since it was last opened
    handle_for(settings)


def _no_arguments(stack: str, args: Mapping[str, Any]) -> str:
    if "bug" in args:
        faulty = "--stack hdsim_validation.planted:Faulty"
        return f"--stack-arg 'bug': '{stack}' takes no arguments. To plant a bug, give {faulty} --stack-arg bugs=NAME."
    own = f"--stack hdsim_drivers:{stack.capitalize()}"
    return f"--stack-arg '{next(iter(args))}': '{stack}' takes no arguments. To change its constants, give {own}."


class _Progress(Hook):
    def __init__(self, report: Callable[[float], None], last_tick: int) -> None:
        self._report, self._last_tick = report, last_tick

    def before(self, simulation: Simulation) -> int:
        self._report(max(simulation.tick / self._last_tick, route_completion(simulation.route_monitor) / 100.0))
        return simulation.tick + TICKS_BETWEEN_PROGRESS
