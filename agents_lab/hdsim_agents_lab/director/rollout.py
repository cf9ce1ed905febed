"""Simulates one encounter under the learnt adversary: its choices become lapses, and episodes fork from snapshots."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import ACTIVE
from hdsim.stack.errors import StackError
from hdsim_agents_lab.director import grammar
from hdsim_agents_lab.director.grammar import DECISION_TIMES, DEGREES, WAIT, Direction, SceneText, Step
from hdsim_drivers.perception.program import Program
from hdsim_evaluation.search.space import SearchSpace
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.encounters import LAPSE_END, LAPSES, Encounter, PlannedLapse, settled_tick
from hdsim_scenarios.sites.site import ApproachType
from hdsim_sim.hooks import Script
from hdsim_sim.recorder import Recorder
from hdsim_sim.running import Checkpoint, RunningEpisode
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter, Intervention, Lapse, Revise

_LATEST = PlannedLapse("glance", LAPSE_END[1], 1.0)
_WINDOW = LAPSE_END[1] - LAPSE_END[0]
# The range of durations, in seconds, that is allowed for every kind of lapse.
_SHORTEST, _LONGEST = max(low for _, (low, _) in LAPSES.values()), min(high for _, (_, high) in LAPSES.values())

Steps = tuple[Step, ...]


class LapseCandidate(NamedTuple):
    """A driver who can have a lapse."""

    actor: int
    family: ApproachType
    program: Program
    enters: int  # the tick at which it enters
    latest_end: float  # s; the latest time at which its lapse may end


@dataclass(frozen=True)
class LapseControls:
    """A director's interface to one encounter: it describes the scene, and turns directions into interventions."""

    manoeuvre: tuple[str, int]
    dt: float
    drivers: dict[str, LapseCandidate]  # by name

    def tick(self, decision: int) -> int:
        """The tick of a decision. The first is the earliest tick at which a hazard may arise."""
        return settled_tick(self.dt) + round((DECISION_TIMES[decision] - DECISION_TIMES[0]) / self.dt)

    def scene(self, simulation: Simulation, decision: int, earlier: Iterable[Step]) -> SceneText | None:
        """The scene at this decision, or None if nobody can be given a lapse now. No driver gets two lapses."""
        tick, lapsed, backend = self.tick(decision), {step.direction[0] for step in earlier}, simulation.backend
        stack, views = backend.actor(EGO_ID), []
        for name, candidate in self.drivers.items():
            in_time = _SHORTEST <= candidate.latest_end - tick * self.dt <= _LONGEST + _WINDOW
            is_present = candidate.enters < tick and backend.slot_of(candidate.actor) is not None
            if in_time and is_present and name not in lapsed:
                actor = backend.actor(candidate.actor)
                views += [grammar.view_of(candidate.family, stack, actor)] if actor["status"] == ACTIVE else []
        return grammar.describe_scene(decision, self.manoeuvre, float(stack["speed"]), views) if views else None

    def interventions(self, step: Step) -> list[Intervention]:
        """The interventions for a step. The lapse is shortened or lengthened to end within a search's bounds."""
        if step.direction == WAIT:
            return []
        (name, kind, degree), tick = step.direction, self.tick(step.scene.decision)
        candidate, (edits, (shortest, longest)) = self.drivers[name], LAPSES[kind]
        most = candidate.latest_end - tick * self.dt
        duration = min(max(shortest + DEGREES[degree] * (longest - shortest), most - _WINDOW), most)
        lapsing = candidate.program.model_copy(update={"attention": edits})
        return [Revise(tick, candidate.actor, lapsing), Lapse(tick, candidate.actor, round(duration, 2))]


def directable_episode(space: SearchSpace, encounter: Encounter) -> tuple[EpisodeSpec, LapseControls]:
    """The episode without lapses, and its controls. Each driver's bounds come from planning its latest lapse."""
    drivers = [
        replace(each, lapse=_LATEST if space.programs[each.style].attention else None) for each in encounter.drivers
    ]
    timeline = space.spec(replace(encounter, drivers=tuple(drivers))).timeline or ()
    enters = {done.actor: done.tick for done in timeline if isinstance(done, Enter)}
    programs = {done.actor: done.program for done in timeline if isinstance(done, Revise)}
    dt, candidates = space.settings.dt, {}
    for lapse in (done for done in timeline if isinstance(done, Lapse)):
        actor, family, end = lapse.actor, drivers[lapse.actor - 1].way.family, lapse.tick * dt + lapse.duration
        candidates[grammar.name_of(family)] = LapseCandidate(actor, family, programs[actor], enters[actor], end)
    plain = space.spec(replace(encounter, drivers=tuple(replace(each, lapse=None) for each in drivers)))
    return plain, LapseControls(encounter.site.manoeuvre, dt, candidates)


class RolloutOutcome(NamedTuple):
    collided: bool = False
    failure: tuple[str, str] | None = None  # the type and place of a collision that the stack should fix
    error: str | None = None  # the stack's error, if it broke down

    @property
    def reward(self) -> float:
        return float(self.failure is not None)


def outcome_of(failures: Sequence[Mapping[str, Any]]) -> RolloutOutcome:
    """A rollout's outcome, from the judged collisions of the stack."""
    to_fix = ((each["type"], each["place"]) for each in failures if each["to_fix"])
    return RolloutOutcome(bool(failures), next(to_fix, None))


class RolloutTree:
    """An encounter's rollouts, cached by their directions, so that nothing is simulated twice.

    With a built-in stack, episodes fork from a snapshot where they diverge. With any other, each runs from the start.
    """

    def __init__(self, space: SearchSpace, encounter: Encounter) -> None:
        spec, self.controls = directable_episode(space, encounter)
        self._spec = spec.with_settings(record=False)
        self._known: dict[Steps, SceneText | RolloutOutcome] = {}
        self._forks: dict[Steps, tuple[Checkpoint, Recorder]] = {}
        self._episode: RunningEpisode | None = None

    def after(self, steps: Steps) -> SceneText | RolloutOutcome:
        """The scene that the director sees next, or the outcome."""
        if steps not in self._known:
            try:
                self._known[steps] = self._run(steps)
            except StackError as error:
                self._known[steps] = RolloutOutcome(error=str(error))
        return self._known[steps]

    def scripted(self, script: dict[int, Direction]) -> RolloutOutcome:
        """The outcome of a script of directions, by decision. One that is not allowed when it is due is skipped."""
        steps: Steps = ()
        while isinstance(found := self.after(steps), SceneText):
            direction = script.get(found.decision, WAIT)
            steps += (Step(found, direction if direction[0] in found.names else WAIT),)
        return found

    def release(self) -> None:
        """Free the snapshots. The cached results stay."""
        self._forks, self._episode = {}, None

    def _run(self, steps: Steps) -> SceneText | RolloutOutcome:
        if steps and self._episode and steps[:-1] in self._forks:
            episode, (checkpoint, recorder) = self._episode, self._forks[steps[:-1]]
            episode.restore(checkpoint)
            recorder = deepcopy(recorder)
        else:
            self._episode = episode = RunningEpisode(self._spec)
            recorder = Recorder(episode, review=False)
        simulation = episode.simulation
        lapses = Script(
            done for step in steps for done in self.controls.interventions(step) if done.tick >= simulation.tick
        )
        episode.intervene()
        lapses.before(simulation)
        with episode.driving():
            for decision in range(steps[-1].scene.decision + 1 if steps else 0, len(DECISION_TIMES)):
                tick = self.controls.tick(decision)
                if tick >= episode.last_tick or not episode.play(tick, [lapses, recorder]):
                    break
                if scene := self.controls.scene(simulation, decision, steps):
                    if not episode.stack:
                        self._forks[steps] = episode.checkpoint(), recorder
                    return scene
            if not recorder.collided:
                episode.play(episode.last_tick, [lapses, recorder])
        return outcome_of(judge_collisions(recorder.finish(episode)) if recorder.collided else [])
