"""The step that decided an episode: as replay shows it to be, and as scores name it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hdsim.jit import Floats
from hdsim_agents_lab.director.batched_rollouts import Rollout, Writer, roll_out
from hdsim_agents_lab.director.env import DirectorEnv
from hdsim_agents_lab.director.grammar import WAIT
from hdsim_agents_lab.director.rollout import Steps

CONTINUATIONS = 16  # from each step, to learn the chance of a failure from there
LEAST_LOSS = 0.25  # of that chance, at the step where a miss was decided


def _lowest_below_zero(values: Floats) -> int:
    return int(values.argmin()) if values.min() < 0.0 else 0


RULES: dict[str, Callable[[Floats], int]] = {
    "running_sum": lambda scores: int(scores.cumsum().argmin()),
    "lowest": _lowest_below_zero,
    "drop": lambda scores: _lowest_below_zero(np.diff(scores, prepend=scores[0])),
}


class Decided(NamedTuple):
    steps: Steps
    step: int


def decisive_lapses(env: DirectorEnv, episodes: Sequence[Rollout]) -> list[Decided]:
    """Of the failures that are gone if one certain direction becomes `wait`, and stay if any other does."""
    found = []
    for number, steps, outcome in dict.fromkeys(episodes):
        if outcome.failure and len(steps) > 1:
            playout, script = env.playout(number), {step.account.moment: step.direction for step in steps}
            needed = [not playout.scripted(script | {moment: WAIT}).failure for moment in script]
            found += [Decided(steps, needed.index(True))] if sum(needed) == 1 else []
            playout.release()
    return found


def decisive_mistakes(
    writer: Writer, env: DirectorEnv, episodes: Sequence[Rollout], seed: Sequence[int]
) -> list[Decided]:
    """Of the misses in encounters that the writer can win: the step that cost the most of its chance."""
    winnable = {episode.number for episode in episodes if episode.outcome.failure}
    misses = [each for each in dict.fromkeys(episodes) if each.number in winnable and not each.outcome.failure]
    starts = list(dict.fromkeys((each.number, each.steps[:end]) for each in misses for end in range(len(each.steps))))
    ends = roll_out(writer, env, [start for start in starts for _ in range(CONTINUATIONS)], seed)
    rewards = np.reshape([end.outcome.reward for end in ends], (len(starts), CONTINUATIONS))
    chances, found = dict(zip(starts, rewards.mean(axis=1), strict=True)), []
    for number, steps, _ in (each for each in misses if len(each.steps) > 1):
        losses = -np.diff([*(chances[number, steps[:end]] for end in range(len(steps))), 0.0])
        found += [Decided(steps, int(losses.argmax()))] if losses.max() >= LEAST_LOSS else []
    return found
