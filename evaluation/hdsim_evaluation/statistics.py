"""Means of bounded values, with 95% intervals."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

ERROR_RATE = 0.05


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    n: int


def bounded_mean(values: Sequence[float], clusters: Sequence[Hashable], bounds: tuple[float, float]) -> Estimate | None:
    """The mean of values that lie within `bounds`, or None if there are none.

    Values of one cluster, such as repeats of a route, are not independent, so the interval is Student's with a
    cluster-robust standard error. If there is only one cluster, its values are the units.

    Equal values would give that interval no width, though an outcome as rare as 3 in n is easily missed in n tries. So
    the interval also leaves room for that share of unseen values at either bound.
    """
    count = len(values)
    if not count:
        return None
    mean = float(np.mean(values))
    numbers = {cluster: number for number, cluster in enumerate(dict.fromkeys(clusters))}
    units = [numbers[cluster] for cluster in clusters] if len(numbers) > 1 else list(range(count))
    residuals = np.bincount(units, weights=np.subtract(values, mean))
    freedom = len(residuals) - 1
    margin = math.inf
    if freedom:
        standard_error = math.sqrt((freedom + 1) / freedom * float(residuals @ residuals)) / count
        margin = float(stdtrit(freedom, 1 - ERROR_RATE / 2)) * standard_error
    unseen = 1 - ERROR_RATE ** (1 / count)
    lowest, highest = bounds
    low = mean - max(margin, unseen * (mean - lowest))
    high = mean + max(margin, unseen * (highest - mean))
    return Estimate(mean, max(low, lowest), min(high, highest), count)
