"""Fitting a population to recorded followers, by simulating it behind their leaders."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import lsq_linear

from hdsim.jit import Floats
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.library import TYPICAL
from hdsim_drivers.styles.population import Population
from hdsim_evaluation.calibration.follow import replace_followers
from hdsim_evaluation.calibration.measures import gap_rmse, pooled, time_gaps
from hdsim_evaluation.calibration.pairs import Pair
from hdsim_evaluation.calibration.tuning import Tuning

LOWEST = Population(-0.45, 0.02, 0.02, -0.3, 0.0, 0.2)
FIRST_GUESS = Population(0.0, 0.3, 0.2, 0.0, 0.03, 0.5)  # the delay is that of published brake reactions
HIGHEST = Population(0.9, 0.6, 0.5, 0.15, 0.1, 0.9)
DOUBT = Population(1.0, 0.5, 0.08, 0.3, 0.04, 0.2)  # by how much each may leave the guess at the cost of a tolerance

STEPS = 4
PROBE = 0.06  # share of a parameter's range, for derivatives; smaller ones drown in the drivers' dice
PIECE_SECONDS, MOST_SECONDS = 180.0, 20_000.0  # of one pair, and of all that are simulated
QUANTILES = np.linspace(0.025, 0.975, 20)
TOLERANCES = {"time_gap": 0.1, "accel": 0.03}  # s and m/s², of a typical quantile
DRIFT_TOLERANCE = 0.1  # of the logarithm of the time gap, within a pair
RMSE_TOLERANCE = 0.08  # share of the mean gap
RUNS = 2 * (STEPS * (len(FIRST_GUESS) + 1) + 1)  # of all the pairs


def tuning_for(population: Population) -> Tuning:
    return Tuning(programs={TYPICAL: Program(baseline=population.baseline())})


def pieces(pairs: Sequence[Pair], seed: int) -> list[Pair]:
    """Long pairs are cut up, and a large set is thinned, so that a fit takes about the same time for any file."""
    cut = []
    for pair in pairs:
        known = np.flatnonzero((pair.gap > 0.0) & np.isfinite(pair.v_follower))
        count = max(round((pair.t[-1] - pair.t[0]) / PIECE_SECONDS), 1)
        for rows in (rows for rows in np.array_split(known, count) if len(rows) > 1):
            columns = {name: getattr(pair, name)[rows] for name in ("t", "gap", "v_follower", "v_leader")}
            cut.append(replace(pair, rows=[pair.rows[row] for row in rows], **columns))
    order = np.random.default_rng(seed).permutation(len(cut))
    seconds = np.cumsum([cut[number].t[-1] - cut[number].t[0] for number in order])
    return [cut[number] for number in sorted(order[: np.searchsorted(seconds, MOST_SECONDS) + 1])]


def _profile(pairs: Sequence[Pair]) -> Floats:
    """What is to be matched, in units of the tolerances."""
    parts = []
    for measure, tolerance in TOLERANCES.items():
        values = pooled(pairs, measure)
        parts.append(np.quantile(values if len(values) else [0.0], QUANTILES) / tolerance / np.sqrt(len(QUANTILES)))
    drifts = [np.log(np.maximum(gaps, 0.1)).std() for gaps in map(time_gaps, pairs) if len(gaps) > 1]
    return np.concatenate([*parts, [np.mean(drifts or [0.0]) / DRIFT_TOLERANCE]])


def fit_population(pairs: Sequence[Pair], seed: int, on_run: Callable[[], None] = lambda: None) -> Population:
    """It must match both as it is drawn at random, for traffic, and as it is suited to each first row.

    Every run has the same dice. The steps are Gauss and Newton's, and the best point that was tried is returned.
    """
    pairs = pieces(pairs, seed)
    target, mean_gap = _profile(pairs), float(np.mean(np.concatenate([pair.gap for pair in pairs])))
    low, high, guess, doubt = (np.array(each) for each in (LOWEST, HIGHEST, FIRST_GUESS, DOUBT))

    def misfit(values: Floats) -> Floats:
        tuning, parts = tuning_for(Population(*values.tolist())), [(values - guess) / doubt]
        for suited in (False, True):
            simulated = replace_followers(pairs, TYPICAL, seed, tuning, suited)
            parts.append(_profile(simulated) - target)
            on_run()
        return np.concatenate([*parts, [gap_rmse(pairs, simulated) / mean_gap / RMSE_TOLERANCE]])

    values, tried = guess, []
    for step in range(STEPS + 1):
        errors = misfit(values)
        tried.append((float(errors @ errors), values.tolist()))
        if step == STEPS:
            break
        probes = PROBE * (high - low) * np.where(values + PROBE * (high - low) > high, -1.0, 1.0)
        slopes = np.column_stack([misfit(values + probe) - errors for probe in np.diag(probes)]) / probes
        reach = (high - low) * 0.4 * 0.6**step
        bounds = np.maximum(low - values, -reach), np.minimum(high - values, reach)
        values = np.clip(values + lsq_linear(slopes, -errors, bounds).x, low, high)
    return Population(*(round(value, 3) for value in min(tried)[1]))
