"""Running one encounter in memory, under any directions."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from hdsim.stack.handle import StackError
from hdsim_agents_lab.director.grammar import MOMENTS, WAIT, Account, Direction, Step
from hdsim_agents_lab.director.interventions import stage_for_directing
from hdsim_evaluation.search.space import Space
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.encounters.encounter import Encounter
from hdsim_sim.hooks import Script
from hdsim_sim.recorder import Recorder
from hdsim_sim.running import Checkpoint, RunningEpisode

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
        spec, self.cues = stage_for_directing(space, encounter)
        self._spec = spec.with_settings(record=False)
        self._known: dict[Steps, Account | RolloutOutcome] = {}
        self._forks: dict[Steps, tuple[Checkpoint, Recorder]] = {}
        self._episode: RunningEpisode | None = None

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
        self._forks, self._episode = {}, None

    def _run(self, steps: Steps) -> Account | RolloutOutcome:
        if steps and self._episode and steps[:-1] in self._forks:
            episode, (checkpoint, recorder) = self._episode, self._forks[steps[:-1]]
            episode.restore(checkpoint)
            recorder = deepcopy(recorder)
        else:
            self._episode = episode = RunningEpisode(self._spec)
            recorder = Recorder(episode, review=False)
        simulation = episode.simulation
        lapses = Script(
            done for step in steps for done in self.cues.interventions(step) if done.tick >= simulation.tick
        )
        episode.intervene()
        lapses.before(simulation)
        with episode.driving():
            for moment in range(steps[-1].account.moment + 1 if steps else 0, len(MOMENTS)):
                tick = self.cues.tick(moment)
                if tick >= episode.last_tick or not episode.play(tick, [lapses, recorder]):
                    break
                if account := self.cues.account(simulation, moment, steps):
                    if not episode.stack:
                        self._forks[steps] = episode.checkpoint(), recorder
                    return account
            if not recorder.collided:
                episode.play(episode.last_tick, [lapses, recorder])
        return outcome_of(judge_collisions(recorder.finish(episode)) if recorder.collided else [])
