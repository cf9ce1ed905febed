"""The reinforcement-learning environment of the learnt adversary (the director), and batched rollouts in it.

The policy and its random numbers stay in this process. Only the simulation between decisions is given to workers, so
they need no model, and results do not depend on them.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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
from hdsim_evaluation.search.space import Random, SearchSpace
from hdsim_scenarios.api import DEFAULT_ROUTE_COUNT
from hdsim_sim.settings import EpisodeSettings

TEST_SEED_OFFSET = 1_000_000  # added to a seed, to keep a test's routes and seeds apart from those of training
BATCH_SIZE = 64  # episodes whose snapshots are held at once

Sampler = Callable[[Sequence[SceneText], Random], Sequence[Direction]]  # e.g. `Director.sample`
Start = tuple[int, Steps]  # the number of an encounter, and any directions that are already given


@dataclass(frozen=True)
class DirectorEnv:
    """Numbered encounters. In training, number n is the n-th template as found; otherwise n seeds a random draw."""

    settings: EpisodeSettings
    routes: str | int
    templates: tuple[EncounterTemplate, ...] = ()
    is_training: bool = False
    _trees: dict[int, RolloutTree] = field(default_factory=dict, init=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return DirectorEnv, (self.settings, self.routes, self.templates, self.is_training)  # without what is cached

    @cached_property
    def space(self) -> SearchSpace:
        return search_space(self.settings, None, self.routes, drivers_only=True)[0]

    @cached_property
    def _placer(self) -> TemplatePlacer:
        return TemplatePlacer(self.space)

    def tree(self, number: int) -> RolloutTree:
        if number not in self._trees:
            if self.is_training:
                encounter = self.templates[number].original(self.space)
            else:
                encounter = self._placer.encounter(self.templates, np.random.default_rng([self.settings.seed, number]))
            self._trees[number] = RolloutTree(self.space, encounter)
        return self._trees[number]

    def held_out(self, other_map: str | None, seed: int) -> "DirectorEnv":
        """New encounters on new routes. A route file belongs to its map, so another map gets generated routes."""
        update = {"map": other_map or self.settings.map, "seed": TEST_SEED_OFFSET + seed}
        routes = DEFAULT_ROUTE_COUNT if other_map else self.routes
        return DirectorEnv(self.settings.model_copy(update=update), routes, self.templates)


_envs = deque[DirectorEnv](maxlen=2)  # a worker keeps the training and the test environment, with their caches


class Rollout(NamedTuple):
    number: int
    steps: Steps
    outcome: RolloutOutcome


class WorkerRunner:
    """Simulates rollouts in worker processes, and caches the results."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._env: DirectorEnv | None = None
        self._known: dict[Start, SceneText | RolloutOutcome] = {}

    def after(self, env: DirectorEnv, starts: Sequence[Start]) -> list[SceneText | RolloutOutcome]:
        if env is not self._env:
            self._env, self._known = env, {}
        new, size = [start for start in dict.fromkeys(starts) if start not in self._known], self._executor.size
        shares = [new[first::size] for first in range(min(size, len(new)))]
        answers = self._executor.map((calling(_advance_in_worker, env, share) for share in shares), ahead=1)
        try:
            for share, found in zip(shares, answers, strict=True):
                self._known.update(zip(share, found, strict=True))
        except ProcessDied as death:
            raise InputError(f"A worker that ran --stack '{env.settings.stack}' {death}.") from None
        return [self._known[start] for start in starts]


def groups_of(numbers: Sequence[int], size: int) -> list[Start]:
    return [(number, ()) for number in numbers for _ in range(size)]


def roll_out(
    sampler: Sampler, env: DirectorEnv, starts: Sequence[Start], seed: Sequence[int], runner: WorkerRunner | None = None
) -> list[Rollout]:
    """A rollout for each start. Without a `runner`, they are simulated in this process."""
    random = np.random.default_rng(seed)
    batches = (starts[first : first + BATCH_SIZE] for first in range(0, len(starts), BATCH_SIZE))
    return [rollout for batch in batches for rollout in _roll_out_batch(sampler, env, list(batch), random, runner)]


def _roll_out_batch(
    sampler: Sampler, env: DirectorEnv, starts: list[Start], random: Random, runner: WorkerRunner | None
) -> list[Rollout]:
    while True:
        found = runner.after(env, starts) if runner else [env.tree(number).after(steps) for number, steps in starts]
        if not (asked := {row: each for row, each in enumerate(found) if isinstance(each, SceneText)}):
            break
        for row, direction in zip(asked, sampler(list(asked.values()), random), strict=True):
            number, steps = starts[row]
            starts[row] = number, (*steps, Step(asked[row], direction))
    for number, _ in () if runner else starts:
        env.tree(number).release()
    return [Rollout(*start, end) for start, end in zip(starts, found, strict=True) if isinstance(end, RolloutOutcome)]


def _advance_in_worker(env: DirectorEnv, starts: Sequence[Start]) -> list[SceneText | RolloutOutcome]:
    if env not in _envs:
        _envs.append(env)
    env = _envs[_envs.index(env)]
    found = [env.tree(number).after(steps) for number, steps in starts]
    for number, _ in starts:
        env.tree(number).release()
    return found
