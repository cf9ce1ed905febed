"""The crash monitor's alarm threshold, by one-sided conformal prediction on runs without a crash."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, stdtrit

from hdsim.jit import Floats
from hdsim_evaluation.metrics.statistics import clustered_error

CONFIDENCE = 0.95
SHAPING_SHARE = 0.3  # share of the calibration runs that shape a threshold which varies with time


def extended(curves: Sequence[Floats], length: int) -> Floats:
    """The curves as an array (n, length), padded by repeating each one's last value."""
    return np.array([curve[np.minimum(np.arange(length), len(curve) - 1)] for curve in curves], float)


def exact_rank(count: int, alpha: float) -> int:
    """The rank, from 1, that bounds the chance of a false alarm by alpha. It exceeds `count` if none does."""
    return math.ceil((count + 1) * (1.0 - alpha) - 1e-9)


def least_runs(alpha: float) -> int:
    """The fewest calibration runs for which there is an exact rank."""
    return math.ceil(1.0 / alpha - 1.0 - 1e-9)


def confident_rank(count: int, alpha: float) -> int:
    """A rank whose false-alarm rate is within alpha in CONFIDENCE of calibrations; `exact_rank` is so on average.

    Given the calibration runs, the rate at rank k is Beta(count + 1 - k, k). With few runs, it is the highest rank.
    """
    ranks = np.arange(1, count + 1)
    safe = ranks[betainc(count + 1 - ranks, ranks, alpha) >= CONFIDENCE]
    return max(int(safe[0]) if len(safe) else count, exact_rank(count, alpha))


def clustered_rank(heights: Floats, routes: Sequence[Hashable], alpha: float) -> int:
    """`confident_rank`, raised until a bound clustered by route is within alpha too: runs of one route are alike."""
    ordered, rank = np.sort(heights), confident_rank(len(heights), alpha)
    while rank < len(heights):
        false = heights > ordered[rank - 1]
        error, freedom = clustered_error(false, routes)
        if not freedom or false.mean() + stdtrit(freedom, CONFIDENCE) * error <= alpha:
            break
        rank += 1
    return rank


class Band(NamedTuple):
    """The shape of a threshold, by step: it is `centre + height * scale`. The last values hold from there on."""

    centre: Floats
    scale: Floats

    def heights(self, curves: Sequence[Floats]) -> Floats:
        centre, scale = extended(self, max(map(len, curves)))
        return np.array([((curve - centre[: len(curve)]) / scale[: len(curve)]).max() for curve in curves])

    def thresholds(self, curves: Sequence[Floats], rank: int) -> Floats:
        """The thresholds that the curve of that rank touches."""
        if rank > len(curves):
            return np.array([math.inf])
        return self.centre + np.sort(self.heights(curves))[rank - 1] * self.scale


FLAT = Band(np.zeros(1), np.ones(1))


def functional_band(curves: Sequence[Floats], alpha: float) -> Band:
    """A band from the mean at each step, and the greatest distance from it among curves that are not outliers."""
    table = extended(curves, max(map(len, curves)))
    distances = np.abs(table - table.mean(axis=0))
    worst = distances.max(axis=1)
    kept = worst <= np.sort(worst)[min(exact_rank(len(curves), alpha), len(curves)) - 1]
    return Band(table.mean(axis=0), distances[kept].max(axis=0) + 1e-8)


def calibrate(
    curves: Sequence[Floats], routes: Sequence[Hashable], alpha: float, functional: bool, random: np.random.Generator
) -> tuple[Band, Floats]:
    """The band and its thresholds, from runs without a crash that played no part in training."""
    band = FLAT
    if functional and (shaping := round(SHAPING_SHARE * len(curves))):
        first, rest = np.split(random.permutation(len(curves)), [shaping])
        band = functional_band([curves[number] for number in first], alpha)
        curves, routes = [curves[number] for number in rest], [routes[number] for number in rest]
    return band, band.thresholds(curves, clustered_rank(band.heights(curves), routes, alpha))


def first_alarm(scores: Floats, thresholds: Floats) -> int | None:
    """The first step with a score strictly above its threshold."""
    above = scores > extended([thresholds], len(scores))[0]
    return int(above.argmax()) if above.any() else None
