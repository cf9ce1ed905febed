"""Comfort as nuPlan measures it: bounds on smoothed accelerations, jerks and rates of turn."""

from collections.abc import Iterable
from functools import cache
from math import factorial, inf
from typing import Any

import numpy as np

from hdsim.jit import Floats
from hdsim.metrics.tracks import Track

STEP = 0.1  # s; nuPlan's windows are counted in samples at this spacing
FEWEST_SAMPLES = 5

# The largest comfortable values, in SI units. All but the first two bound an absolute value.
BOUNDS = {
    "acceleration": 2.40,
    "deceleration": 4.05,
    "lateral_acceleration": 4.89,
    "longitudinal_jerk": 4.13,
    "jerk": 8.37,
    "yaw_rate": 0.95,
    "yaw_acceleration": 1.93,
}


@cache
def _weights(window: int, order: int, derivative: int, places: tuple[float, ...]) -> Floats:
    """A row for each place in a window: what each sample adds to the fitted polynomial's derivative there."""
    rows = [np.linalg.pinv(np.vander(np.arange(window) - at, order + 1, increasing=True))[derivative] for at in places]
    return np.array(rows) * factorial(derivative) / STEP**derivative


def savitzky_golay(values: Floats, window: int, order: int, derivative: int = 0) -> Floats:
    """As scipy's `savgol_filter`, whose import takes longer than most episodes do."""
    window = min(window, len(values))
    half = window // 2
    middle = np.correlate(values, _weights(window, order, derivative, ((window - 1) / 2,))[0])
    edges = _weights(window, order, derivative, tuple(range(window)))
    return np.concatenate([edges[:half] @ values[:window], middle[1 - window % 2 :], edges[-half:] @ values[-window:]])


def _extremes(track: Track) -> dict[str, float]:
    t = np.arange(track["t"][0], track["t"][-1] + 1e-6, STEP)
    heading = np.interp(t, track["t"], np.unwrap(track["heading"].astype(float)))
    forward, speed = (np.interp(t, track["t"], track[name]) for name in ("accel", "speed"))
    sideways = speed * np.gradient(heading, STEP)
    # Pad with the end values, or the filter would extrapolate: moving off at 3 m/s³ would read as 4.2.
    held = (np.pad(each, 15, "edge") for each in (forward, sideways, np.hypot(forward, sideways)))
    along, across, whole = (savitzky_golay(each, 8, 2) for each in held)
    curves = {
        "acceleration": along,
        "deceleration": -along,
        "lateral_acceleration": np.abs(across),
        "longitudinal_jerk": np.abs(savitzky_golay(along, 15, 2, 1)),
        "jerk": np.abs(savitzky_golay(whole, 15, 2, 1)),
        "yaw_rate": np.abs(savitzky_golay(heading, 5, 2, 1)),
        "yaw_acceleration": np.abs(savitzky_golay(heading, 5, 3, 2)),
    }
    return {name: float(curve.max(initial=0.0)) for name, curve in curves.items()}


def comfort(track: Track, left_out: Iterable[tuple[float, float]] = ()) -> dict[str, Any] | None:
    """Comfort from the columns `t, heading, speed, accel`, outside the `left_out` times. None if too little is left."""
    t, found, start = track["t"], [], -inf
    for end, resumes in (*sorted(left_out), (inf, inf)):
        part = slice(*np.searchsorted(t, [start, end]))
        if len(t[part]) and np.ptp(t[part]) >= FEWEST_SAMPLES * STEP:
            found.append(_extremes({name: column[part] for name, column in track.items()}))
        start = resumes
    if not found:
        return None
    extremes = {name: round(max(each[name] for each in found), 2) + 0.0 for name in BOUNDS}
    exceeded = [name for name, bound in BOUNDS.items() if extremes[name] > bound]
    return {"comfortable": not exceeded, "exceeded": exceeded, **extremes}
