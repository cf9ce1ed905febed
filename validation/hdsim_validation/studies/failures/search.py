"""Study: distinct failures found against budget, by `evolve`, by `random`, and by whole routes in mixed traffic."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hdsim.jit import Floats
from hdsim_scenarios.encounters import ENCOUNTER_SECONDS
from hdsim_validation.runner import Row, StudyOptions, StudyResult, Target

METHODS = {"evolve": "#c2410c", "random": "#1d4ed8", "routes": "#4b5563"}  # with their colours
LABELS = {"routes": "whole routes in mixed traffic"}
ROUTE_COUNT = 16
SHORTEST_ROUTE_EPISODE = 75.0  # s that a route lasts on average, at least; enough are driven to fill the budget


def to_fix(episode: Row) -> set[tuple[str, str]]:
    """The type and place of each failure that is to fix."""
    return {(each["type"], each["place"]) for each in episode["failures"] if each["to_fix"]}


def _found(episodes: Sequence[Row], costs: Sequence[float], budget: int) -> tuple[Floats, set[tuple[str, str]]]:
    """How many distinct failures were known after each episode's worth of the budget, and which in the end."""
    first: dict[tuple[str, str], float] = {}
    for episode, spent in zip(episodes, np.cumsum(costs), strict=True):
        for failure in to_fix(episode) if spent <= budget else ():
            first.setdefault(failure, spent)
    return np.searchsorted(sorted(first.values()), np.arange(budget + 1), side="right").astype(float), set(first)


def _run(options: StudyOptions, method: str, seed: int, budget: int) -> Row:
    name, started = f"{method}-{seed}", time.perf_counter()
    if method == "routes":
        repeats = math.ceil(budget * ENCOUNTER_SECONDS / SHORTEST_ROUTE_EPISODE / ROUTE_COUNT)
        flags = {"traffic": ["mixed"], "routes": ROUTE_COUNT, "repeats": repeats}
        episodes = options.campaign(name, seed=seed, **flags)["episodes"]
        episodes = sorted(episodes, key=lambda episode: episode["repeat"])
        costs = [episode["simulated_s"] / ENCOUNTER_SECONDS for episode in episodes]
    else:
        flags = {"search": method, "budget": budget, "routes": ROUTE_COUNT, "explain": "distinct"}
        episodes = options.campaign(name, seed=seed, **flags)["episodes"]
        costs = [1.0] * budget
    curve, failures = _found(episodes, costs, budget)
    types = Counter(type_ for type_, _ in failures)
    wall_s = round(time.perf_counter() - started, 1)
    return {"seed": seed, "distinct": len(failures), "types": dict(types), "wall_s": wall_s, "curve": curve.tolist()}


def _plot(runs: dict[str, list[Row]], title: str) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for method, colour in METHODS.items():
        curves = np.array([run["curve"] for run in runs[method]])
        axes.fill_between(range(curves.shape[1]), curves.min(0), curves.max(0), color=colour, alpha=0.15, lw=0)
        axes.plot(curves.mean(axis=0), color=colour, label=LABELS.get(method, method))
    axes.set(xlabel=f"Budget, in episodes of {ENCOUNTER_SECONDS:g} s", ylabel="Distinct failures to fix")
    axes.set_title(f"{title}: mean and range of {len(runs['evolve'])} seeds")
    axes.legend()
    return figure


def _times_as_many(what: str, factor: int, ours: float, theirs: float) -> Target:
    claim = f"evolve finds {factor} times as many as {what}"
    return Target(claim, f"{ours:.1f} against {theirs:.1f}", ours >= max(factor * theirs, 1.0))


def run(options: StudyOptions) -> StudyResult:
    budget, seeds = 40 if options.quick else 300, options.seeds(5, quick=1)
    runs = {method: [_run(options, method, seed, budget) for seed in seeds] for method in METHODS}
    means = {method: float(np.mean([each["distinct"] for each in runs[method]])) for method in METHODS}
    types = {method: sum((Counter(each["types"]) for each in runs[method]), Counter[str]()) for method in METHODS}
    table = [["Method", "Distinct", "By seed", "Types by seed", "Types in all"]]
    for method, own in runs.items():
        by_seed = " ".join(str(each["distinct"]) for each in own), " ".join(str(len(each["types"])) for each in own)
        table.append([LABELS.get(method, method), f"{means[method]:.1f}", *by_seed, str(len(types[method]))])
    by_type = [["Type", *METHODS]]
    for name, _ in sum(types.values(), Counter()).most_common():
        by_type.append([name, *(str(types[method][name]) for method in METHODS)])
    targets = [
        _times_as_many("random", 3, means["evolve"], means["random"]),
        _times_as_many("whole routes", 10, means["evolve"], means["routes"]),
        Target("evolve finds six types over all seeds", str(len(types["evolve"])), len(types["evolve"]) >= 6),
    ]
    results = {"map": options.map, "budget": budget, "methods": runs}
    return StudyResult(results, [table, by_type], targets, {"search.png": _plot(runs, Path(options.map).stem)})
