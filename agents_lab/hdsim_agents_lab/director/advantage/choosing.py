"""Drawing several directions and giving one, before any is simulated."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from hdsim.jit import Floats
from hdsim_agents_lab.director.batched_rollouts import Writer
from hdsim_agents_lab.director.grammar import Account, Direction, Step
from hdsim_evaluation.search.space import Random


def best(directions: Sequence[Direction], scores: Floats) -> Direction:
    return directions[int(scores.argmax())]


def weighted_vote(directions: Sequence[Direction], scores: Floats) -> Direction:
    """Each draw of a direction gives it σ(score). With equal scores it is a majority vote."""
    votes = defaultdict[Direction, float](float)
    for direction, weight in zip(directions, expit(scores), strict=True):
        votes[direction] += weight
    return max(votes, key=votes.__getitem__)


@dataclass(frozen=True)
class Choosing:
    """A `Writer`."""

    writer: Writer
    draws: int
    score: Callable[[Sequence[Step]], Floats]
    rule: Callable[[Sequence[Direction], Floats], Direction] = best

    def __call__(self, accounts: Sequence[Account], random: Random) -> list[Direction]:
        asked = [account for account in accounts for _ in range(self.draws)]
        drawn = self.writer(asked, random)
        scores = self.score(list(map(Step, asked, drawn)))
        spans = (slice(first, first + self.draws) for first in range(0, len(asked), self.draws))
        return [self.rule(drawn[span], scores[span]) for span in spans]


def no_scores(steps: Sequence[Step]) -> Floats:
    return np.zeros(len(steps))
