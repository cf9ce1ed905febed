"""A grid over a scenario's ranges, and fair sampling of the points of several grids that meet their constraints."""

import math
import random
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hdsim_scenarios.base import Scenario, level_at

MOST_REFUSED = 20_000  # points in a row that break a constraint, after which no more of a grid are drawn
SURVEYED = 200  # valid points beyond those that are needed
FINEST = 1001  # values of a continuous range


def levels_of(scenario: Scenario) -> tuple[int | None, ...]:
    """The ranges of a format that states no levels are continuous."""
    return scenario.levels or (None,) * len(scenario.ranges)


def combinations_of(scenario: Scenario) -> float:
    """How many combinations it has, valid or not. Infinite with a continuous range."""
    levels = levels_of(scenario)
    return math.inf if None in levels else math.prod(filter(None, levels))


@dataclass(frozen=True)
class Grid:
    """Every level of each discrete range, by evenly spaced values of each continuous one, ends included.

    A point is known by its number, in which the last range varies fastest.
    """

    scenario: Scenario
    counts: tuple[int, ...]  # by range

    @classmethod
    def within(cls, scenario: Scenario, most: int) -> "Grid":
        """The finest grid of at most `most` points, or else the coarsest."""
        levels = levels_of(scenario)
        counts, free = [each or 2 for each in levels], [axis for axis, each in enumerate(levels) if each is None]
        while free:
            axis = min(free, key=counts.__getitem__)
            if counts[axis] == FINEST or math.prod(counts) // counts[axis] * (counts[axis] + 1) > most:
                break
            counts[axis] += 1
        return cls(scenario, tuple(counts))

    @property
    def size(self) -> int:
        return math.prod(self.counts)

    def steps(self, point: int) -> list[int]:
        steps = []
        for count in reversed(self.counts):
            point, step = divmod(point, count)
            steps.append(step)
        return steps[::-1]

    def quantile(self, axis: int, step: int) -> float:
        if levels_of(self.scenario)[axis]:
            return (step + 0.5) / self.counts[axis]
        return self.scenario.quantile_at(axis, step / (self.counts[axis] - 1))

    def quantiles(self, point: int) -> tuple[float, ...]:
        return tuple(self.quantile(axis, step) for axis, step in enumerate(self.steps(point)))

    def point_at(self, quantiles: Sequence[float]) -> int:
        """The point of a grid of discrete ranges at which these quantiles lie."""
        point = 0
        for quantile, count in zip(quantiles, self.counts, strict=True):
            point = point * count + level_at(quantile, count)
        return point

    def shuffled(self, seed: int) -> Iterator[int]:
        """Every point once. It is a Fisher-Yates shuffle that keeps only what has moved, since a grid may be vast."""
        draws, moved, size = random.Random(seed), dict[int, int](), self.size
        for place in range(size):
            chosen = draws.randrange(place, size)
            yield moved.get(chosen, chosen)
            moved[chosen] = moved.pop(place, place)


class ValidPoints:
    """A grid's points that meet its scenario's constraints, in an order that only the seed decides."""

    def __init__(self, grid: Grid, seed: int) -> None:
        self.grid, self._points = grid, grid.shuffled(seed)
        self.drawn: list[int] = []
        self.refused, self.spare = 0, 0  # points that break a constraint, and valid ones that were not needed

    def draw(self) -> bool:
        """Add one more to `drawn`. False if none can be found."""
        for _, point in zip(range(MOST_REFUSED), self._points, strict=False):
            if self.grid.scenario.admits(self.grid.quantiles(point)):
                self.drawn.append(point)
                return True
            self.refused += 1
        return False

    def survey(self) -> None:
        """Check some more points without drawing them, to learn whether any are left and what share is valid."""
        while self.spare < SURVEYED and self.draw():
            self.drawn.pop()
            self.spare += 1

    @property
    def checked(self) -> int:
        return len(self.drawn) + self.spare + self.refused

    @property
    def is_complete(self) -> bool:
        """Whether every valid point was drawn."""
        return self.checked == self.grid.size and not self.spare


def draw_fairly(sources: Sequence[ValidPoints], budget: int) -> None:
    """Draw `budget` points in all. The grids take turns, so what a small one leaves goes to the others."""
    waiting = deque(sources)
    while waiting and budget:
        if (source := waiting.popleft()).draw():
            waiting.append(source)
            budget -= 1
    for source in waiting:
        source.survey()


def grids_within(scenarios: Sequence[Scenario], budget: int) -> list[Grid]:
    """A grid for each scenario. Those with continuous ranges share what the others leave of the budget."""
    grids: dict[int, Grid] = {}
    for number in sorted(range(len(scenarios)), key=lambda each: combinations_of(scenarios[each])):
        share = budget // (len(scenarios) - len(grids))
        grids[number] = Grid.within(scenarios[number], share)
        budget -= min(grids[number].size, share)
    return [grids[number] for number in range(len(scenarios))]


def counted_or_estimated(counts: Iterable[tuple[int, int, int]]) -> str:
    """A total over grids, in words. Each gives the points that were found, those that were checked, and its size."""
    total, is_exact = 0, True
    for found, checked, size in counts:
        total += found * size // max(checked, 1)
        is_exact &= checked == size
    return f"{total:,}" if is_exact else f"about {round(total, 2 - len(str(total))):,}"
