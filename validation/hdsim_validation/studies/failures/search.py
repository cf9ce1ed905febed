"""Study: groups of failures found against budget, by `evolve`, by `random`, and by whole routes in mixed traffic."""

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


def to_fix(episode: Row) -> set[str]:
    """The groups of the failures that are to fix."""
    return {each["group"] for each in episode["failures"] if each["to_fix"]}


def _found(episodes: Sequence[Row], costs: Sequence[float], budget: int) -> tuple[Floats, set[str]]:
    """How many groups were known after each episode's worth of the budget, and which in the end."""
    first: dict[str, float] = {}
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
        flags = {"search": method, "budget": budget, "routes": ROUTE_COUNT, "explain": "none"}
        episodes = options.campaign(name, seed=seed, **flags)["episodes"]
        costs = [1.0] * budget
    curve, failures = _found(episodes, costs, budget)
    wall_s = round(time.perf_counter() - started, 1)
    return {"seed": seed, "groups": sorted(failures), "wall_s": wall_s, "curve": curve.tolist()}


def _plot(runs: dict[str, list[Row]], title: str) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for method, colour in METHODS.items():
        curves = np.array([run["curve"] for run in runs[method]])
        axes.fill_between(range(curves.shape[1]), curves.min(0), curves.max(0), color=colour, alpha=0.15, lw=0)
        axes.plot(curves.mean(axis=0), color=colour, label=LABELS.get(method, method))
    axes.set(xlabel=f"Budget, in episodes of {ENCOUNTER_SECONDS:g} s", ylabel="Groups of failures to fix")
    axes.set_title(f"{title}: mean and range of {len(runs['evolve'])} seeds")
    axes.legend()
    return figure


def _more_than(what: str, ours: float, theirs: float) -> Target:
    return Target(f"evolve finds more groups than {what}", f"{ours:.1f} against {theirs:.1f}", ours > theirs)


def run(options: StudyOptions) -> StudyResult:
    budget, seeds = 40 if options.quick else 300, options.seeds(5, quick=1)
    runs = {method: [_run(options, method, seed, budget) for seed in seeds] for method in METHODS}
    means = {method: float(np.mean([len(each["groups"]) for each in runs[method]])) for method in METHODS}
    found = {method: Counter(group for each in runs[method] for group in each["groups"]) for method in METHODS}
    table = [["Method", "Groups", "By seed", "In all"]]
    for method, own in runs.items():
        by_seed = " ".join(str(len(each["groups"])) for each in own)
        table.append([LABELS.get(method, method), f"{means[method]:.1f}", by_seed, str(len(found[method]))])
    by_group = [["Seeds that found", *METHODS]]
    for name, _ in sum(found.values(), Counter()).most_common():
        by_group.append([name, *(str(found[method][name]) for method in METHODS)])
    targets = [_more_than(LABELS.get(other, other), means["evolve"], means[other]) for other in ("random", "routes")]
    results = {"map": options.map, "budget": budget, "methods": runs}
    return StudyResult(results, [table, by_group], targets, {"search.png": _plot(runs, Path(options.map).stem)})
