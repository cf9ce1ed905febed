"""From the weighted crashes of episodes to a crash rate, with its interval and effective sample size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import gamma

from hdsim_evaluation.crash_rate.importance_sampling import Tally
from hdsim_evaluation.metrics.statistics import ERROR_RATE, share_bounds

MILLION = 1e6


class Rate(NamedTuple):
    """Collisions per million km."""

    mean: float
    low: float
    high: float


class Efficiency(NamedTuple):
    effective_crashes: float  # as many unweighted crashes would give the same precision
    gain: float | None  # the distance that plain Monte Carlo would need for it, over the distance that was simulated


def _totals(tallies: Sequence[Tally]) -> tuple[float, float, float]:
    """The sum of the episodes' weights, that of their squares, and the largest."""
    weights = np.array([sum(hit.weight for hit in tally.hits) for tally in tallies])
    return float(weights.sum()), float(weights @ weights), float(weights.max(initial=0.0))


def crash_rate(tallies: Sequence[Tally]) -> Rate:
    """The interval is Fay and Feuer's for a weighted count. It leaves room for one more episode like the heaviest."""
    (total, squares, heaviest), scale = _totals(tallies), MILLION / max(sum(tally.km for tally in tallies), 1e-9)
    low = gamma.ppf(ERROR_RATE / 2, total**2 / squares, scale=squares / total) if total else 0.0
    more, more_squares = total + (heaviest or 1.0), squares + (heaviest or 1.0) ** 2
    high = gamma.ppf(1 - ERROR_RATE / 2, more**2 / more_squares, scale=more_squares / more)
    return Rate(scale * total, scale * float(low), scale * float(high))


def efficiency(tallies: Sequence[Tally]) -> Efficiency:
    total, squares, _ = _totals(tallies)
    if not total:
        return Efficiency(0.0, None)
    km, simulated = sum(tally.km for tally in tallies), sum(tally.simulated_km for tally in tallies)
    return Efficiency(total**2 / squares, total / squares * km / simulated)


def part_of(rate: Rate, count: int, judged: int) -> Rate:
    """The rate of a verdict that `count` of `judged` crashes had. Its interval is wide: it takes both ends at once."""
    low, high = share_bounds(count, judged)
    return Rate(rate.mean * count / max(judged, 1), rate.low * low, rate.high * high)
