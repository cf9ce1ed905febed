"""Falsification of logical scenarios: random or evolutionary search over their ranges, and the seeds of places."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, cycle
from typing import Any, NamedTuple

import numpy as np

from hdsim.errors import InputError
from hdsim_evaluation.search.grid import MOST_REFUSED, ValidPoints
from hdsim_scenarios.base import Scenario

EXPLORING = 0.2  # share of the samples that `evolve` draws afresh
FIRST_SAMPLES = 6  # random samples of each scenario, before any is mutated
ELITE = 4  # the best samples, which are the parents
STEP = 0.18  # standard deviation of a change, in quantiles
NEW_SEED = 0.3  # chance that a mutated sample also gets a new seed, and so another place and other drivers
MUTATIONS = 10  # tried, in search of a discrete combination that is new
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
    """A search over scenarios' ranges, in which the scenarios take turns. Every sample meets its constraints.

    `finite` has valid points of those scenarios, by number, whose combinations are each to be tried at most once.
    """

    def __init__(
        self,
        scenarios: Sequence[Scenario],
        evolves: bool,
        random: np.random.Generator,
        finite: Mapping[int, ValidPoints] | None = None,
    ) -> None:
        self._scenarios, self._evolves, self._random, self._finite = scenarios, evolves, random, finite or {}
        self._tried: list[list[tuple[float, RangeSample]]] = [[] for _ in scenarios]
        self._used: dict[int, set[int]] = {number: set() for number in self._finite}
        self._unused = {number: iter(source.drawn) for number, source in self._finite.items()}
        self._turns = cycle(range(len(scenarios)))

    def propose(self) -> RangeSample:
        number = next(each for each in self._turns if self._has_more(each))
        if number in self._finite:
            return self._untried(number)
        scenario = self._scenarios[number]
        for _ in range(MOST_REFUSED):
            if scenario.admits((sample := self._drawn(number)).quantiles):
                return sample
        raise InputError(f"{MOST_REFUSED:,} combinations of '{scenario.name}' in a row break its constraints.")

    def _has_more(self, number: int) -> bool:
        return number not in self._finite or len(self._used[number]) < len(self._finite[number].drawn)

    def _untried(self, number: int) -> RangeSample:
        """A mutation that is new and valid, or else the next of the points that were drawn beforehand."""
        grid, used = self._finite[number].grid, self._used[number]
        mutated = (grid.point_at(self._drawn(number).quantiles) for _ in range(MUTATIONS * self._evolves))
        valid = (point for point in mutated if point not in used and grid.scenario.admits(grid.quantiles(point)))
        used.add(point := next(point for point in chain(valid, self._unused[number]) if point not in used))
        return RangeSample(number, 0, grid.quantiles(point))

    def _drawn(self, scenario: int) -> RangeSample:
        random, tried, size = self._random, self._tried[scenario], len(self._scenarios[scenario].ranges)
        seed = int(random.integers(2**31))
        if not self._evolves or len(tried) < FIRST_SAMPLES or random.random() < EXPLORING:
            return RangeSample(scenario, seed, tuple(random.random(size).tolist()))
        parent = sorted(tried)[random.integers(ELITE)][1]
        changed = parent.quantiles + random.normal(0.0, STEP, size)
        quantiles = 1.0 - np.abs(1.0 - np.abs(changed))  # reflected into 0 to 1
        moves = not size or random.random() < NEW_SEED
        return RangeSample(scenario, seed if moves else parent.seed, tuple(quantiles.clip(0.0, 1.0).tolist()))

    def learn(self, sample: RangeSample, score: float) -> None:
        self._tried[sample.scenario].append((score, sample))
