"""Measures of car following, taken from gaps and speeds alone, and the distance between two samples of drivers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import find_peaks
from scipy.stats import wasserstein_distance

from hdsim.jit import Floats
from hdsim_evaluation.calibration.pairs import Pair

MOVING = 5.0  # m/s, above which a time gap counts
WINDOW = 1.0  # s over which a change of speed is taken
GRID = 0.1  # s
STRETCH, LONGEST_LAG = 30.0, 4.0  # s over which a lag is found, and within which
LEAST_LIKENESS = 0.5  # correlation of the two accelerations, below which there is no lag to speak of
LEAST_DIP = 2.0  # m/s by which the leader slows and recovers in a wave


def _change(t: Floats, values: Floats) -> Floats:
    """Over the window that starts at each time; NaN where it runs past the end."""
    return (np.interp(t + WINDOW - 1e-9, t, values, right=np.nan) - values) / WINDOW


def _finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def _on_grid(pair: Pair) -> tuple[Floats, Floats, Floats]:
    """Times, and the follower's and the leader's speeds."""
    t, known = np.arange(pair.t[0], pair.t[-1] + 1e-6, GRID), np.isfinite(pair.v_follower)
    return t, np.interp(t, pair.t[known], pair.v_follower[known]), np.interp(t, pair.t, pair.v_leader)


def time_gaps(pair: Pair) -> Floats:
    counts = (pair.v_follower > MOVING) & np.isfinite(pair.gap)
    return pair.gap[counts] / pair.v_follower[counts]


def accelerations(pair: Pair) -> Floats:
    return _finite(_change(pair.t, pair.v_follower))


def jerks(pair: Pair) -> Floats:
    return _finite(_change(pair.t, _change(pair.t, pair.v_follower)))


def reaction_times(pair: Pair) -> Floats:
    """For each stretch, the lag at which the follower's acceleration is most like the leader's."""
    t, follower, leader = _on_grid(pair)
    own, theirs = _finite(_change(t, follower)), _finite(_change(t, leader))
    size, lags, found = round(STRETCH / GRID), round(LONGEST_LAG / GRID), []
    for start in range(0, len(own) - size - lags + 1, size):
        cause = theirs[start : start + size] - theirs[start : start + size].mean()
        effects = np.lib.stride_tricks.sliding_window_view(own[start : start + size + lags], size)
        likeness = effects @ cause / np.maximum(size * effects.std(axis=1) * cause.std(), 1e-9)
        if likeness.max() >= LEAST_LIKENESS:
            found.append(GRID * likeness.argmax())
    return np.array(found)


def wave_growths(pair: Pair) -> Floats:
    """For each dip in the leader's speed, how much lower the follower's goes. Above zero, the wave grows."""
    _, follower, leader = _on_grid(pair)
    before, after = round(WINDOW / GRID), round((LONGEST_LAG + WINDOW) / GRID)
    dips = [dip for dip in find_peaks(-leader, prominence=LEAST_DIP)[0] if before <= dip < len(leader) - after]
    return np.array([leader[dip] - follower[dip - before : dip + after].min() for dip in dips])


class Measure(NamedTuple):
    label: str
    unit: str
    of: Callable[[Pair], Floats]
    span: tuple[float, float]  # for plots


MEASURES = {
    "time_gap": Measure("Time gap", "s", time_gaps, (0.0, 6.0)),
    "accel": Measure("Acceleration", "m/s²", accelerations, (-3.0, 3.0)),
    "jerk": Measure("Jerk", "m/s³", jerks, (-2.0, 2.0)),
    "reaction": Measure("Reaction time", "s", reaction_times, (0.0, LONGEST_LAG)),
    "waves": Measure("Growth of a wave", "m/s", wave_growths, (-3.0, 3.0)),
}


def pooled(pairs: Sequence[Pair], measure: str) -> Floats:
    return np.concatenate([np.zeros(0), *(MEASURES[measure].of(pair) for pair in pairs)])


def distance(first: Floats, second: Floats) -> float | None:
    """Wasserstein's; None if either sample is empty."""
    return float(wasserstein_distance(first, second)) if len(first) and len(second) else None


def gap_rmse(recorded: Sequence[Pair], simulated: Sequence[Pair]) -> float:
    """Averaged over pairs. `simulated` holds one or more repeats of `recorded`, one after another."""
    errors = (pair.gap - recorded[number % len(recorded)].gap for number, pair in enumerate(simulated))
    return float(np.mean([np.sqrt(np.nanmean(error**2)) for error in errors]))


def collisions(pairs: Sequence[Pair]) -> int:
    return sum(bool((pair.gap <= 0.0).any()) for pair in pairs)
