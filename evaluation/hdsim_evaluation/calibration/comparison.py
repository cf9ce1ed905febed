"""Simulated followers beside recorded ones: figures, a table and a plot."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hdsim_evaluation.calibration.measures import MEASURES, collisions, distance, gap_rmse, pooled
from hdsim_evaluation.calibration.pairs import Pair

RECORDED = "recorded"
SPLITS = 9


def medians(pairs: Sequence[Pair]) -> dict[str, float | None]:
    """Of the size, for measures that go both ways about zero."""
    values = {name: pooled(pairs, name) for name in MEASURES}
    values |= {name: np.abs(values[name]) for name in ("accel", "jerk")}
    return {name: float(np.median(each)) if len(each) else None for name, each in values.items()}


def distances(first: Sequence[Pair], second: Sequence[Pair]) -> dict[str, float | None]:
    return {name: distance(pooled(first, name), pooled(second, name)) for name in MEASURES}


def likeness(recorded: Sequence[Pair], simulated: Sequence[Pair]) -> dict[str, Any]:
    """`simulated` holds one or more repeats of `recorded`, one after another."""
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
    """The pair whose leader's speed varies most, over its first two minutes."""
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
