"""A Gaussian process classifier of pass and fail over a scenario's parameters.

It has a logistic likelihood under Laplace's approximation, and a Matérn 3/2 kernel with a length for each parameter
(Rasmussen and Williams, Gaussian Processes for Machine Learning, algorithms 3.1 and 5.1).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit

from hdsim.jit import Floats, Ints

VARIANCE = 3000.0  # of the log odds. It is large, since an episode's outcome has no noise
USUAL_LENGTH, LENGTH_SPREAD = 1.0, 1.0  # the log-normal prior of a length, in widths of the parameter's range
LENGTHS = (0.05, 30.0)
NEWTON_STEPS, TUNING_STEPS = 40, 15
CHUNK = 2000  # points whose kernel rows are held at once


class Classifier(NamedTuple):
    points: Floats  # (n, features)
    weights: Floats  # (n,)
    lengths: Floats  # (features,)

    def log_odds(self, points: Floats) -> Floats:
        """Of a failure, at each of the (m, features) points."""
        own, starts = self.points / self.lengths, range(0, len(points), CHUNK)
        return np.concatenate([_kernel(points[at : at + CHUNK] / self.lengths, own) @ self.weights for at in starts])


def _kernel(ones: Floats, others: Floats) -> Floats:
    apart = math.sqrt(3.0) * cdist(ones, others)
    return np.asarray((1.0 + apart) * np.exp(-apart))


class _Mode(NamedTuple):
    weights: Floats
    odds: Floats
    log_posterior: float


def _at(weights: Floats, kernel: Floats, signs: Floats) -> _Mode:
    odds = kernel @ weights
    return _Mode(weights, odds, float(-0.5 * weights @ odds - np.logaddexp(0.0, -signs * odds).sum()))


def _curvature(kernel: Floats, odds: Floats) -> tuple[Floats, tuple[Floats, bool]]:
    root = np.sqrt(expit(odds) * expit(-odds))
    return root, cho_factor(np.eye(len(odds)) + root[:, None] * kernel * root, lower=True, check_finite=False)


def _mode(kernel: Floats, signs: Floats) -> _Mode:
    """Newton's method, with halved steps where it overshoots."""
    mode = _at(np.zeros(len(signs)), kernel, signs)
    for _ in range(NEWTON_STEPS):
        root, factor = _curvature(kernel, mode.odds)
        pull = root**2 * mode.odds + signs * expit(-signs * mode.odds)
        step = pull - root * cho_solve(factor, root * (kernel @ pull), check_finite=False) - mode.weights
        tries = (_at(mode.weights + step / 2**halved, kernel, signs) for halved in range(12))
        before, mode = mode, next((each for each in tries if each.log_posterior >= mode.log_posterior), mode)
        if mode.log_posterior - before.log_posterior < 1e-4:
            break
    return mode


def fit(points: Floats, fails: Sequence[bool], lengths: Floats) -> Classifier:
    scaled = points / lengths
    mode = _mode(VARIANCE * _kernel(scaled, scaled), np.where(fails, 1.0, -1.0))
    return Classifier(points, VARIANCE * mode.weights, lengths)


def tuned_lengths(points: Floats, fails: Sequence[bool], owners: Ints) -> Floats:
    """The most probable lengths, by feature. `owners` numbers each feature's parameter, whose features share one."""
    signs, count = np.where(fails, 1.0, -1.0), int(owners.max()) + 1
    squares = [cdist(own, own, "sqeuclidean") for own in (points[:, owners == each] for each in range(count))]

    def cost(logs: Floats) -> tuple[float, Floats]:
        inverse = np.exp(-2.0 * logs)
        apart = np.sqrt(3.0 * sum(square * each for square, each in zip(squares, inverse, strict=True)))
        decay = VARIANCE * np.exp(-apart)
        mode = _mode(kernel := (1.0 + apart) * decay, signs)
        root, factor = _curvature(kernel, mode.odds)
        precision = root[:, None] * cho_solve(factor, np.diag(root), check_finite=False)
        variances = VARIANCE - ((kernel @ precision) * kernel).sum(axis=1)
        by_odds = -0.5 * variances * root**2 * (1.0 - 2.0 * expit(mode.odds))
        by_mode = by_odds - precision @ (kernel @ by_odds)
        by_kernel = 0.5 * (np.outer(mode.weights, mode.weights) - precision) + np.outer(by_mode, mode.weights)
        slopes = 3.0 * inverse * [(by_kernel * decay * square).sum() for square in squares]
        unusual = (logs - math.log(USUAL_LENGTH)) / LENGTH_SPREAD
        evidence = mode.log_posterior - np.log(np.diag(factor[0])).sum()
        return float(0.5 * unusual @ unusual - evidence), unusual / LENGTH_SPREAD - slopes

    start, bounds = np.full(count, math.log(USUAL_LENGTH)), [tuple(np.log(LENGTHS))] * count
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": TUNING_STEPS})
    return np.asarray(np.exp(best.x.round(1))[owners])  # rounded, so that rounding errors steer no search
