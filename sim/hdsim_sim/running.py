"""`RunningEpisode`: an episode's specification, set up on its backend and ready to be stepped."""

import copy
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import NamedTuple

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.jit import Table
from hdsim.roads.load import load_map
from hdsim_drivers.deliberation.situation import Chooser
from hdsim_drivers.llm.ledger import Ledger
from hdsim_sim.backends import open_session
from hdsim_sim.deliberation import deliberation_hooks
from hdsim_sim.ego import ego_body, start_pose
from hdsim_sim.hooks import NEVER, Hook, Lapses, Script, play
from hdsim_sim.llm_session import LlmSession
from hdsim_sim.plugins import plugin_hooks
from hdsim_sim.review.jams import JamWatch
from hdsim_sim.settings import SCRIPT
from hdsim_sim.simulation import Simulation, Snapshot
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.parked import parked_vehicles
from hdsim_sim.traffic.pedestrian_spawner import PedestrianSpawner, initial_pedestrians
from hdsim_sim.traffic.spawn_points import spawn_points_of
from hdsim_sim.traffic.vehicle_spawner import TrafficSpawner, initial_vehicles
from hdsim_sim.user_stack import stack_for
from hdsim_sim.written_styles.style_set import StyleSet, gather_styles

TRAFFIC_SECONDS = 60.0  # the length of an episode that has neither a route nor a duration


def populate(simulation: Simulation) -> None:
    """Apply the first state."""
    settings, route = simulation.settings, simulation.route
    present = [Enter(0, EGO_ID, ego_body(settings.ego), start_pose(route), None)] if route else []
    present += parked_vehicles(simulation.road_map, settings, route)
    vehicles = initial_vehicles(simulation.road_map, settings, present)
    for entry in (*present, *vehicles, *initial_pedestrians(simulation.road_map, settings, route)):
        simulation.apply(entry)


def traffic_hooks(
    simulation: Simulation, style_set: StyleSet, llm_session: LlmSession, chooser: Chooser | None
) -> list[Hook]:
    """The hooks that keep background traffic going, for a simulation that has been populated."""
    hooks = [TrafficSpawner(simulation), PedestrianSpawner(simulation), Lapses(), *style_set.hooks()]
    return [*hooks, *deliberation_hooks(simulation.settings, llm_session, chooser)]


class Checkpoint(NamedTuple):
    snapshot: Snapshot
    hooks: list[Hook]


class RunningEpisode(ExitStack):
    """An episode under way. `simulate` runs one; use it directly only to step or branch one, inside `driving()`.

    Closing it restores the backend's world.
    """

    def __init__(self, spec: EpisodeSpec, ledger: Ledger | None = None, threads: int = 1) -> None:
        super().__init__()
        self.spec, given = spec, spec.settings
        self.style_set = spec.style_set or (StyleSet() if spec.is_scripted else gather_styles(given, ledger=ledger))
        with ExitStack() as opened:
            self.session = opened.enter_context(
                open_session(given, load_map(given.map, given.signals), spec.is_scripted)
            )
            self._set_up(ledger, threads)
            self.enter_context(opened.pop_all())

    def _set_up(self, ledger: Ledger | None, threads: int) -> None:
        spec, session, settings = self.spec, self.session, self.session.settings
        if settings.stack == SCRIPT and not (spec.scenario and "entities" in spec.scenario):
            raise InputError(f"--stack {SCRIPT} needs an OpenSCENARIO file, whose actions then drive the ego.")
        self.started = time.perf_counter()
        self.stack, self.llm_session = stack_for(settings), LlmSession(settings, ledger)
        self.features = self.stack.features if self.stack else []
        self.simulation = simulation = Simulation(
            session.road_map,
            settings,
            spec.route,
            stack=self.stack,
            programs=spec.programs if spec.is_scripted else self.style_set.programs,
            backend=session.make_backend,
            threads=threads,
        )
        if settings.record and not simulation.backend.in_the_loop:
            simulation.backend.readings = []
        if spec.timeline is None:
            populate(simulation)
            hooks = traffic_hooks(simulation, self.style_set, self.llm_session, spec.chooser)
        else:
            hooks = [Script(spec.timeline)]
            hooks[0].before(simulation)
        hooks += [*(spec.hooks(simulation) if spec.hooks else ()), JamWatch()]
        self.hooks = [*session.start(), *hooks, *plugin_hooks(settings, self.llm_session.model, self.features)]
        duration = settings.duration or (None if spec.route else TRAFFIC_SECONDS)
        self.last_tick = min(max(round(duration / settings.dt), 1), NEVER) if duration else NEVER

    @property
    def time_is_up(self) -> bool:
        return self.simulation.tick >= self.last_tick

    def driving(self) -> AbstractContextManager[None]:
        """Resets a user's stack for this episode. That, and each step of the stack, may raise `StackError`."""
        return self.stack.driving(self.simulation) if self.stack and self.spec.route else nullcontext()

    def play(self, until: int, hooks: Iterable[Hook] = (), first: Iterable[Hook] = ()) -> bool:
        """Run to tick `until` or the last, with more hooks after and before its own. False if something ended it."""
        return play(self.simulation, [*first, *self.hooks, *hooks], min(until, self.last_tick))

    def intervene(self) -> None:
        """For stepping from outside: let the hooks act in the present tick, before anybody looks."""
        for hook in self.hooks:
            hook.before(self.simulation)

    def step(self) -> Table:
        """For stepping from outside: run the tick that `intervene` began, and return its EVENT rows."""
        simulation = self.simulation
        events, rows = simulation.advance(simulation.tick + 1), simulation.take_rows()
        for hook in self.hooks:
            hook.after(simulation, events, rows)
        return events

    def checkpoint(self) -> Checkpoint:
        """The episode's state, to `restore` later. It holds a built-in stack's state, but not that of a user's."""
        return Checkpoint(self.simulation.snapshot(), self._copied(self.hooks))

    def restore(self, checkpoint: Checkpoint) -> None:
        self.simulation.restore(checkpoint.snapshot)
        self.hooks = self._copied(checkpoint.hooks)

    def _copied(self, hooks: Sequence[Hook]) -> list[Hook]:
        road_map = self.simulation.road_map
        constant = self.spec.timeline or (spawn_points_of(road_map), self.style_set.styles)
        shared = {id(each): each for each in (road_map, self.simulation.settings, *constant)}
        return copy.deepcopy(list(hooks), shared)
