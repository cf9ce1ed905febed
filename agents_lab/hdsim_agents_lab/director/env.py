"""Where rollouts take place, in a form that can be sent to another process."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hdsim.errors import InputError
from hdsim.process.remote import ProcessDied
from hdsim_agents_lab.director.encounter_templates import EncounterTemplate, TemplatePlacer
from hdsim_agents_lab.director.grammar import Direction, SceneText, Step
from hdsim_agents_lab.director.rollout import RolloutOutcome, RolloutTree, Steps
from hdsim_evaluation.campaign.modes import search_space
from hdsim_evaluation.executors.executor import Executor, calling
from hdsim_evaluation.search.space import Random, Space
from hdsim_scenarios.api import DEFAULT_ROUTE_COUNT
from hdsim_sim.settings import EpisodeSettings

TEST_SEED_OFFSET = 1_000_000  # added to a seed, to keep a test's routes and dice from those of training


@dataclass(frozen=True)
class DirectorEnv:
    """Numbered encounters. At home, number n is the n-th cast as it was found; elsewhere it is a draw from them all."""

    settings: EpisodeSettings
    routes: str | int
    templates: tuple[EncounterTemplate, ...] = ()
    is_training: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return DirectorEnv, (self.settings, self.routes, self.templates, self.is_training)  # without what is cached

    @cached_property
    def space(self) -> Space:
        return search_space(self.settings, None, self.routes)[0]

    @cached_property
    def _placer(self) -> TemplatePlacer:
        return TemplatePlacer(self.space)

    @cached_property
    def _trees(self) -> dict[int, RolloutTree]:
        return {}

    def tree(self, number: int) -> RolloutTree:
        if number not in self._trees:
            if self.is_training:
                encounter = self.templates[number].original(self.space)
            else:
                encounter = self._placer.encounter(self.templates, np.random.default_rng([self.settings.seed, number]))
            self._trees[number] = RolloutTree(self.space, encounter)
        return self._trees[number]


def held_out_env(
    training_env: EpisodeSettings,
    routes: str | int,
    other_map: str | None,
    templates: tuple[EncounterTemplate, ...],
    seed: int,
) -> DirectorEnv:
    """New encounters on new routes. A route file belongs to its map, so another map gets generated routes."""
    settings = training_env.model_copy(update={"map": other_map or training_env.map, "seed": TEST_SEED_OFFSET + seed})
    return DirectorEnv(settings, DEFAULT_ROUTE_COUNT if other_map else routes, templates)


BATCH_SIZE = 64  # episodes whose snapshots are held at once

Sampler = Callable[[Sequence[SceneText], Random], Sequence[Direction]]  # such as `Director.sample`
Start = tuple[int, Steps]  # the number of an encounter, and any directions that are already given

_envs = deque[DirectorEnv](maxlen=2)  # in a worker: those of training and of the test, each with all that it has cached


class Rollout(NamedTuple):
    number: int
    steps: Steps
    outcome: RolloutOutcome


class RolloutRunner:
    """Plays encounters in this process."""

    def after(self, env: DirectorEnv, starts: Sequence[Start]) -> list[SceneText | RolloutOutcome]:
        """For each, what the director is asked next, or how it all ended."""
        return [env.tree(number).after(steps) for number, steps in starts]

    def release(self, env: DirectorEnv, starts: Sequence[Start]) -> None:
        for number, _ in starts:
            env.tree(number).release()


class WorkerRunner(RolloutRunner):
    """Has workers play them. Nothing is asked for twice."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._env: DirectorEnv | None = None
        self._known: dict[Start, SceneText | RolloutOutcome] = {}

    def after(self, env: DirectorEnv, starts: Sequence[Start]) -> list[SceneText | RolloutOutcome]:
        if env is not self._env:
            self._env, self._known = env, {}
        new, size = [start for start in dict.fromkeys(starts) if start not in self._known], self._executor.size
        shares = [new[first::size] for first in range(min(size, len(new)))]
        answers = self._executor.map((calling(_play, env, share) for share in shares), ahead=1)
        try:
            for share, found in zip(shares, answers, strict=True):
                self._known.update(zip(share, found, strict=True))
        except ProcessDied as death:
            raise InputError(f"A worker that ran --stack '{env.settings.stack}' {death}.") from None
        return [self._known[start] for start in starts]

    def release(self, env: DirectorEnv, starts: Sequence[Start]) -> None:
        """Workers keep no snapshots."""


IN_PROCESS = RolloutRunner()


def groups_of(numbers: Sequence[int], size: int) -> list[Start]:
    return [(number, ()) for number in numbers for _ in range(size)]


def roll_out(
    sampler: Sampler, env: DirectorEnv, starts: Sequence[Start], seed: Sequence[int], runner: RolloutRunner = IN_PROCESS
) -> list[Rollout]:
    """An episode for each start."""
    random = np.random.default_rng(seed)
    batches = (starts[first : first + BATCH_SIZE] for first in range(0, len(starts), BATCH_SIZE))
    return [rollout for batch in batches for rollout in _roll_out_batch(sampler, env, list(batch), random, runner)]


def _roll_out_batch(
    sampler: Sampler, env: DirectorEnv, starts: list[Start], random: Random, runner: RolloutRunner
) -> list[Rollout]:
    while True:
        found = runner.after(env, starts)
        if not (asked := {row: each for row, each in enumerate(found) if isinstance(each, SceneText)}):
            break
        for row, direction in zip(asked, sampler(list(asked.values()), random), strict=True):
            number, steps = starts[row]
            starts[row] = number, (*steps, Step(asked[row], direction))
    runner.release(env, starts)
    return [Rollout(*start, end) for start, end in zip(starts, found, strict=True) if isinstance(end, RolloutOutcome)]


def _play(env: DirectorEnv, starts: Sequence[Start]) -> list[SceneText | RolloutOutcome]:
    if env not in _envs:
        _envs.append(env)
    env = _envs[_envs.index(env)]
    found = IN_PROCESS.after(env, starts)
    IN_PROCESS.release(env, starts)
    return found
