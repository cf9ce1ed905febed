"""Episodes under a director, a wave at a time, so that it writes for all of them in one batch.

The director and its dice stay in this process. Only the simulation between its moments is given to workers, so they
need no model, and results do not depend on them.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hdsim.errors import InputError
from hdsim.process.remote import ProcessDied
from hdsim_agents_lab.director.env import DirectorEnv
from hdsim_agents_lab.director.grammar import Account, Direction, Step
from hdsim_agents_lab.director.rollout import RolloutOutcome, Steps
from hdsim_evaluation.executors.executor import Executor, calling
from hdsim_evaluation.search.space import Random

WAVE = 64  # episodes whose snapshots are held at once

Writer = Callable[[Sequence[Account], Random], Sequence[Direction]]  # such as `Director.sample`
Start = tuple[int, Steps]  # the number of an encounter, and any directions that are already given

_arenas = deque[DirectorEnv](
    maxlen=2
)  # in a worker: those of training and of the test, each with all that it has cached


class Rollout(NamedTuple):
    number: int
    steps: Steps
    outcome: RolloutOutcome


class Player:
    """Plays encounters in this process."""

    def after(self, env: DirectorEnv, starts: Sequence[Start]) -> list[Account | RolloutOutcome]:
        """For each, what the director is asked next, or how it all ended."""
        return [env.playout(number).after(steps) for number, steps in starts]

    def release(self, env: DirectorEnv, starts: Sequence[Start]) -> None:
        for number, _ in starts:
            env.playout(number).release()


class Workers(Player):
    """Has workers play them. Nothing is asked for twice."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._arena: DirectorEnv | None = None
        self._known: dict[Start, Account | RolloutOutcome] = {}

    def after(self, env: DirectorEnv, starts: Sequence[Start]) -> list[Account | RolloutOutcome]:
        if env is not self._arena:
            self._arena, self._known = env, {}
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


IN_PROCESS = Player()


def groups_of(numbers: Sequence[int], size: int) -> list[Start]:
    return [(number, ()) for number in numbers for _ in range(size)]


def roll_out(
    writer: Writer, env: DirectorEnv, starts: Sequence[Start], seed: Sequence[int], player: Player = IN_PROCESS
) -> list[Rollout]:
    """An episode for each start."""
    random = np.random.default_rng(seed)
    waves = (starts[first : first + WAVE] for first in range(0, len(starts), WAVE))
    return [rollout for wave in waves for rollout in _wave(writer, env, list(wave), random, player)]


def _wave(writer: Writer, env: DirectorEnv, starts: list[Start], random: Random, player: Player) -> list[Rollout]:
    while True:
        found = player.after(env, starts)
        if not (asked := {row: each for row, each in enumerate(found) if isinstance(each, Account)}):
            break
        for row, direction in zip(asked, writer(list(asked.values()), random), strict=True):
            number, steps = starts[row]
            starts[row] = number, (*steps, Step(asked[row], direction))
    player.release(env, starts)
    return [Rollout(*start, end) for start, end in zip(starts, found, strict=True) if isinstance(end, RolloutOutcome)]


def _play(env: DirectorEnv, starts: Sequence[Start]) -> list[Account | RolloutOutcome]:
    if env not in _arenas:
        _arenas.append(env)
    env = _arenas[_arenas.index(env)]
    found = IN_PROCESS.after(env, starts)
    IN_PROCESS.release(env, starts)
    return found
