"""Means, ratios and shares with their 95% intervals, and AUROC."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr, betaincinv, ndtri, stdtrit

ERROR_RATE = 0.05
UNBOUNDED = (-math.inf, math.inf)
RATIO_RESAMPLES = 4000

Bounds = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    n: int

    def __format__(self, spec: str) -> str:
        """The mean and its interval: `f"{estimate:.1f}"` gives, say, `4.2 [3.9, 4.5]`."""
        return f"{self.mean:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


def clustered_error(values: ArrayLike, clusters: Sequence[Hashable]) -> tuple[float, int]:
    """The cluster-robust standard error of the mean, and its degrees of freedom. One cluster gives infinity and 0."""
    numbers = {cluster: number for number, cluster in enumerate(dict.fromkeys(clusters))}
    if (freedom := len(numbers) - 1) < 1:
        return math.inf, 0
    sample = np.asarray(values, float)
    residuals = np.bincount([numbers[cluster] for cluster in clusters], weights=sample - sample.mean())
    return math.sqrt((freedom + 1) / freedom * float(residuals @ residuals)) / len(sample), freedom


def _margin(values: Sequence[float], clusters: Sequence[Hashable]) -> float:
    error, freedom = clustered_error(values, clusters)
    return float(stdtrit(freedom, 1 - ERROR_RATE / 2)) * error if freedom else math.inf


def student_mean(values: Sequence[float], bounds: Bounds = UNBOUNDED) -> Estimate | None:
    """The mean of independent values, or None if there are none. One value's interval reaches each finite bound."""
    if not (count := len(values)):
        return None
    mean, margin = float(np.mean(values)), _margin(values, range(count))
    ends = max(mean - margin, bounds[0]), min(mean + margin, bounds[1])
    low, high = (end if math.isfinite(end) else mean for end in ends)
    return Estimate(mean, low, high, count)


def bounded_mean(values: Sequence[float], clusters: Sequence[Hashable], bounds: Bounds) -> Estimate | None:
    """The mean of values that lie within `bounds`, or None if there are none.

    Values of one cluster, such as repeats of a route, are not independent, so the interval is Student's with a
    cluster-robust standard error. If there is only one cluster, its values are the units.

    Equal values would give that interval no width, though an outcome as rare as 3 in n is easily missed in n tries. So
    the interval also leaves room for that share of unseen values at either bound.
    """
    if not (count := len(values)):
        return None
    mean, margin = float(np.mean(values)), _margin(values, clusters if len(set(clusters)) > 1 else range(count))
    unseen, (lowest, highest) = 1 - ERROR_RATE ** (1 / count), bounds
    low = mean - max(margin, unseen * (mean - lowest))
    high = mean + max(margin, unseen * (highest - mean))
    return Estimate(mean, max(low, lowest), min(high, highest), count)


def resamples(count: int, times: int) -> NDArray[np.int64]:
    """Bootstrap indices, (times, count), drawn with replacement. They are the same at every call."""
    return np.random.default_rng(0).integers(count, size=(times, count))


def bootstrapped(value: float, resampled: ArrayLike, count: int) -> Estimate:
    """`value`, with the 95% percentile interval of its `resampled` values."""
    low, high = np.quantile(np.asarray(resampled), [ERROR_RATE / 2, 1 - ERROR_RATE / 2]).tolist()
    return Estimate(value, low, high, count)


def ratio_of_means(above: Sequence[float], below: Sequence[float]) -> Estimate | None:
    """The ratio of the means of paired values, bootstrapped. None unless the denominator is above zero."""
    if sum(below) <= 0.0:
        return None
    picks = resamples(len(above), RATIO_RESAMPLES)
    tops, bottoms = (np.array(values)[picks].sum(axis=1) for values in (above, below))
    return bootstrapped(sum(above) / sum(below), tops[bottoms > 0] / bottoms[bottoms > 0], len(above))


def share_bounds(count: int, total: int) -> Bounds:
    """Clopper and Pearson's exact 95% interval for the share `count / total`."""
    low = betaincinv(count, total - count + 1, ERROR_RATE / 2) if count else 0.0
    high = betaincinv(count + 1, total - count, 1 - ERROR_RATE / 2) if count < total else 1.0
    return float(low), float(high)


def mcnemar_p(one: int, other: int) -> float:
    """McNemar's exact two-sided test, from the numbers of pairs in which only the one, or only the other, failed."""
    return min(2.0 * float(bdtr(min(one, other), one + other, 0.5)), 1.0) if one + other else 1.0


def paired_difference(up: int, down: int, pairs: int) -> Estimate:
    """The change of a share, where `up` of the pairs gained the outcome and `down` lost it.

    The interval is Bonett and Price's (2012): Wald's, after adding one pair of each of these two kinds.
    """
    count = pairs + 2
    centre, differing, mean = (up - down) / count, (up + down + 2) / count, (up - down) / pairs
    margin = float(ndtri(1 - ERROR_RATE / 2)) * math.sqrt((differing - centre**2) / count)
    return Estimate(mean, max(centre - margin, -1.0), min(centre + margin, 1.0), pairs)


def auroc(scores: NDArray[Any], failed: NDArray[np.bool_], groups: NDArray[Any] | None = None) -> float | None:
    """The chance that a failure scores above a success, ties counting half. With `groups`, only within a group."""
    wins, pairs, groups = 0.0, 0, np.zeros(len(scores)) if groups is None else groups
    for own in (groups == group for group in np.unique(groups)):
        bad, good = scores[own & failed], np.sort(scores[own & ~failed])
        wins += (good.searchsorted(bad, "left") + good.searchsorted(bad, "right")).sum() / 2
        pairs += len(bad) * len(good)
    return float(wins / pairs) if pairs else None
