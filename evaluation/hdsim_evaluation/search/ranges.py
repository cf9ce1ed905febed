"""Falsification of logical scenarios: random or evolutionary search over their ranges, and the seeds of places."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

EXPLORING = 0.2  # share of the samples that `evolve` draws afresh
FIRST_SAMPLES = 6  # random samples of each scenario, before any is mutated
ELITE = 4  # the best samples, which are the parents
STEP = 0.18  # standard deviation of a change, in quantiles
NEW_SEED = 0.3  # chance that a mutated sample also gets a new seed, and so another place and other drivers
CLEARANCE_SPEED = 2.0  # m/s, by which a clearance is weighed against a time to collision
SAFE = 10.0  # s

AT_FAULT, TO_FIX, NOT_TO_FIX = -3.0, -2.0, 0.5  # robustness of crashes; the lowest is preferred


class RangeSample(NamedTuple):
    scenario: int
    seed: int
    quantiles: tuple[float, ...]  # from 0 to 1, in each range


def robustness(findings: Mapping[str, Any]) -> float:
    """A score of an episode's safety: the lower, the nearer to a failure that is the stack's to fix."""
    if findings["failures"]:
        return min(
            AT_FAULT if failure["verdict"] == "at_fault" else TO_FIX if failure["to_fix"] else NOT_TO_FIX
            for failure in findings["failures"]
        )
    margins = {name: value for name, value in (findings["margins"] or {}).items() if value is not None}
    seconds = min(margins.get("ttc", SAFE), abs(margins.get("pet", SAFE)))
    return min(seconds + margins.get("clearance", math.inf) / CLEARANCE_SPEED, 2.0 * SAFE)


class RangeSearch:
    """A search over scenarios' ranges, in which the scenarios take turns. `sizes` are their numbers of ranges."""

    def __init__(self, sizes: Sequence[int], evolves: bool, random: np.random.Generator) -> None:
        self._sizes, self._evolves, self._random, self._count = sizes, evolves, random, 0
        self._tried: list[list[tuple[float, RangeSample]]] = [[] for _ in sizes]

    def propose(self) -> RangeSample:
        scenario, random = self._count % len(self._sizes), self._random
        self._count += 1
        tried, size, seed = self._tried[scenario], self._sizes[scenario], int(random.integers(2**31))
        if not self._evolves or len(tried) < FIRST_SAMPLES or random.random() < EXPLORING:
            return RangeSample(scenario, seed, tuple(random.random(size).tolist()))
        parent = sorted(tried)[random.integers(ELITE)][1]
        changed = parent.quantiles + random.normal(0.0, STEP, size)
        quantiles = 1.0 - np.abs(1.0 - np.abs(changed))  # reflected into 0 to 1
        moves = not size or random.random() < NEW_SEED
        return RangeSample(scenario, seed if moves else parent.seed, tuple(quantiles.clip(0.0, 1.0).tolist()))

    def learn(self, sample: RangeSample, score: float) -> None:
        self._tried[sample.scenario].append((score, sample))
