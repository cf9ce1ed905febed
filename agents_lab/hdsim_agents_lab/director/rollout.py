"""Running one encounter in memory, under any directions."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from typing import Any, NamedTuple

from hdsim.stack.handle import StackError
from hdsim_agents_lab.director.grammar import MOMENTS, WAIT, Account, Direction, Step
from hdsim_agents_lab.director.interventions import stage_for_directing
from hdsim_agents_lab.director.unsaved import UnsavedEpisode
from hdsim_evaluation.search.space import Space
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.encounters.encounter import ENCOUNTER_SECONDS, Encounter
from hdsim_sim.event_log import EventLog
from hdsim_sim.hooks import Script, play
from hdsim_sim.simulation import Simulation, Snapshot
from hdsim_sim.user_stack import stack_for

Steps = tuple[Step, ...]


class RolloutOutcome(NamedTuple):
    collided: bool = False
    failure: tuple[str, str] | None = None  # the type and place of a collision that is to fix
    error: str | None = None  # of the stack

    @property
    def reward(self) -> float:
        return float(self.failure is not None)


def outcome_of(failures: Sequence[Mapping[str, Any]]) -> RolloutOutcome:
    """From the verdicts on the stack's collisions."""
    to_fix = ((each["type"], each["place"]) for each in failures if each["to_fix"])
    return RolloutOutcome(bool(failures), next(to_fix, None))


class Playout:
    """The same directions give the same episode, so nothing is simulated twice.

    Under a built-in stack, episodes fork from the snapshot at which they part. Any other is run from the start.
    """

    def __init__(self, space: Space, encounter: Encounter) -> None:
        self._road_map = encounter.site.road_map
        self._settings = space.settings.model_copy(update={"seed": encounter.seed})
        self._route, self._staging, self.cues = stage_for_directing(space, encounter)
        self._last_tick = round((self._settings.duration or ENCOUNTER_SECONDS) / self._settings.dt)
        self._known: dict[Steps, Account | RolloutOutcome] = {}
        self._forks: dict[Steps, tuple[Snapshot, EventLog]] = {}
        self._simulation: Simulation | None = None

    def after(self, steps: Steps) -> Account | RolloutOutcome:
        """What the director is asked next, or how it all ended."""
        if steps not in self._known:
            try:
                self._known[steps] = self._run(steps)
            except StackError as error:
                self._known[steps] = RolloutOutcome(error=str(error))
        return self._known[steps]

    def scripted(self, script: dict[int, Direction]) -> RolloutOutcome:
        """With directions by moment. One that is not allowed when its moment comes is left out."""
        steps: Steps = ()
        while isinstance(found := self.after(steps), Account):
            direction = script.get(found.moment, WAIT)
            steps += (Step(found, direction if direction[0] in found.names else WAIT),)
        return found

    def release(self) -> None:
        """Free the snapshots. What is known stays known."""
        self._forks, self._simulation = {}, None

    def _run(self, steps: Steps) -> Account | RolloutOutcome:
        stack = stack_for(self._settings)
        if steps and self._simulation and steps[:-1] in self._forks:
            simulation, (snapshot, event_log) = self._simulation, self._forks[steps[:-1]]
            simulation.restore(snapshot)
            event_log = deepcopy(event_log)
        else:
            programs, event_log = self._staging.programs, EventLog()
            simulation = Simulation(self._road_map, self._settings, self._route, stack=stack, programs=programs)
            self._simulation = simulation
        timeline = [*self._staging.timeline, *(done for step in steps for done in self.cues.interventions(step))]
        script = Script(done for done in timeline if done.tick >= simulation.tick)
        script.before(simulation)
        with stack.driving(simulation) if stack else nullcontext():
            for moment in range(steps[-1].account.moment + 1 if steps else 0, len(MOMENTS)):
                tick = self.cues.tick(moment)
                if tick >= self._last_tick or not play(simulation, [script, event_log], tick):
                    break
                if account := self.cues.account(simulation, moment, steps):
                    if not stack:
                        self._forks[steps] = simulation.snapshot(), event_log
                    return account
            if not event_log.collided:
                play(simulation, [script, event_log], self._last_tick)
        return outcome_of(judge_collisions(UnsavedEpisode(simulation, event_log)) if event_log.collided else [])
