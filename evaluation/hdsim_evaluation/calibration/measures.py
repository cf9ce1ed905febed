"""Car-following measures (time gap, acceleration, jerk, reaction time, wave growth), and their fit to recordings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import find_peaks
from scipy.stats import wasserstein_distance

from hdsim.jit import Floats
from hdsim_evaluation.calibration.pairs import Pair

MOVING = 5.0  # m/s, above which a time gap counts
WINDOW = 1.0  # s over which a change of speed is taken
GRID = 0.1  # s between resampled points
STRETCH, LONGEST_LAG = 30.0, 4.0  # s: the stretch that gives one reaction time, and the longest reaction time
LEAST_CORRELATION = 0.5  # of leader's and follower's accelerations; below it, a stretch gives no reaction time
LEAST_DIP = 2.0  # m/s by which the leader slows and recovers in a wave

RECORDED = "recorded"
SPLITS = 9


def _change(t: Floats, values: Floats) -> Floats:
    """The rate of change over the window that starts at each time; NaN where it runs past the end."""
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
        correlation = effects @ cause / np.maximum(size * effects.std(axis=1) * cause.std(), 1e-9)
        if correlation.max() >= LEAST_CORRELATION:
            found.append(GRID * correlation.argmax())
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
    span: tuple[float, float]  # the range that plots show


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
    """The Wasserstein distance; None if either sample is empty."""
    return float(wasserstein_distance(first, second)) if len(first) and len(second) else None


def gap_rmse(recorded: Sequence[Pair], simulated: Sequence[Pair]) -> float:
    """The RMSE of the gap, averaged over pairs. `simulated` holds one or more repeats of `recorded`, in a row."""
    errors = (pair.gap - recorded[number % len(recorded)].gap for number, pair in enumerate(simulated))
    return float(np.mean([np.sqrt(np.nanmean(error**2)) for error in errors]))


def collisions(pairs: Sequence[Pair]) -> int:
    return sum(bool((pair.gap <= 0.0).any()) for pair in pairs)


def medians(pairs: Sequence[Pair]) -> dict[str, float | None]:
    """The median of each measure; of its magnitude, for those that go both ways about zero."""
    values = {name: pooled(pairs, name) for name in MEASURES}
    values |= {name: np.abs(values[name]) for name in ("accel", "jerk")}
    return {name: float(np.median(each)) if len(each) else None for name, each in values.items()}


def distances(first: Sequence[Pair], second: Sequence[Pair]) -> dict[str, float | None]:
    return {name: distance(pooled(first, name), pooled(second, name)) for name in MEASURES}


def goodness_of_fit(recorded: Sequence[Pair], simulated: Sequence[Pair]) -> dict[str, Any]:
    """Distances, medians, gap RMSE and collisions. `simulated` holds one or more repeats of `recorded`, in a row."""
    figures = {"wasserstein": distances(recorded, simulated), "median": medians(simulated)}
    return figures | {"gap_rmse": gap_rmse(recorded, simulated), "collisions": collisions(simulated)}


def between_halves(recorded: Sequence[Pair], seed: int) -> dict[str, Any]:
    """How far apart two real samples are: the median over random splits of the drivers."""
    random, found = np.random.default_rng(seed), {}
    splits = [np.array_split(random.permutation(len(recorded)), 2) for _ in range(SPLITS if len(recorded) > 1 else 0)]
    for name, measure in MEASURES.items():
        own = [measure.of(pair) for pair in recorded]
        apart = (distance(*(np.concatenate([own[number] for number in half]) for half in split)) for split in splits)
        known = [each for each in apart if each is not None]
        found[name] = float(np.median(known)) if known else None
    return {"wasserstein": found, "median": medians(recorded), "gap_rmse": None, "collisions": collisions(recorded)}


def shown(value: float | None, spec: str = ".3f") -> str:
    return "-" if value is None else format(value, spec)


def likeness_table(title: str, rows: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    headings = [f"{measure.label}\n{measure.unit}" for measure in MEASURES.values()]
    table = [[title, *headings, "Gap RMSE\nm", "Collisions\n"]]
    for name, row in rows.items():
        apart = map(shown, row["wasserstein"].values())
        table.append([name, *apart, shown(row["gap_rmse"], ".2f"), str(row["collisions"])])
    return table


def plot_measures(drivers: Mapping[str, Sequence[Pair]]) -> Figure:
    figure = Figure(figsize=(11.0, 5.6), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    for panel, (name, measure) in zip(panels, MEASURES.items(), strict=True):
        dense = name in ("time_gap", "accel", "jerk")
        for who, pairs in drivers.items():
            values = pooled(pairs, name)
            if ((values >= measure.span[0]) & (values <= measure.span[1])).any():
                look: dict[str, Any] = {"color": "0.8"} if who == RECORDED else {"histtype": "step", "linewidth": 1.4}
                bins, log = 41 if dense else 17, dense and measure.span[0] < 0.0
                panel.hist(values, bins, range=measure.span, density=True, log=log, label=who.replace("$", ""), **look)
        panel.set_xlabel(f"{measure.label} ({measure.unit})")
    spare.axis("off")
    spare.legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="center")
    figure.supylabel("Probability density", fontsize="medium")
    return figure


def plot_waves(drivers: Mapping[str, Sequence[Pair]]) -> Figure:
    """Speeds and gaps of the pair whose leader's speed varies most, over its first two minutes."""
    recorded = drivers[RECORDED]
    number = max(range(len(recorded)), key=lambda each: np.abs(np.diff(recorded[each].v_leader[:1200])).sum())
    figure = Figure(figsize=(11.0, 4.6), layout="constrained")
    speeds, gaps = figure.subplots(2, sharex=True)
    t = recorded[number].t - recorded[number].t[0]
    speeds.plot(t, recorded[number].v_leader, color="black", linestyle=":", label="leader")
    for who, pairs in drivers.items():
        look: dict[str, Any] = {"color": "0.7", "linewidth": 3.0} if who == RECORDED else {"linewidth": 1.2}
        speeds.plot(t, pairs[number].v_follower, label=who.replace("$", ""), **look)
        gaps.plot(t, pairs[number].gap, **look)
    speeds.set_ylabel("Speed (m/s)")
    gaps.set(xlabel="Time (s)", ylabel="Gap (m)", xlim=(0.0, min(t[-1], 120.0)))
    figure.legend(frameon=False, loc="outside right upper")
    return figure
