"""The report of `hdsim lab train`: tables, comparisons and learning curves of the adversary's training runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from hdsim.jit import Floats
from hdsim_agents_lab.common.figures import Plot, band, colour_of, legend, line_of, panels
from hdsim_agents_lab.common.results import Metric, Study
from hdsim_agents_lab.director.saved import DirectorCard
from hdsim_agents_lab.director.training.options import SEAL, Hyperparameters
from hdsim_evaluation.metrics.statistics import ratio_of_means, student_mean

SMOOTHING = 5  # iterations in the moving average
ERUPTION_FACTOR, ERUPTION_NATS = 1.25, 0.05  # an eruption is a rise in entropy by both, over its last low


def smoothed(values: Sequence[float]) -> Floats:
    """A trailing moving average."""
    return np.array([fmean(values[max(end - SMOOTHING, 0) : end]) for end in range(1, len(values) + 1)])


def eruptions(entropies: Sequence[float]) -> list[int]:
    """The iterations at which entropy erupts (rises sharply). It must fall by as much before it can erupt again."""
    found, extreme, is_erupting = [], np.inf, False
    for iteration, value in enumerate(smoothed(entropies)):
        extreme = max(extreme, value) if is_erupting else min(extreme, value)
        low, high = sorted((extreme, value))
        if high >= max(ERUPTION_FACTOR * low, low + ERUPTION_NATS):
            found += [] if is_erupting else [iteration]
            extreme, is_erupting = value, not is_erupting
    return found


UNTRAINED, CHARGED = "untrained", "evolve_charged"
FINAL_SHARE = 0.2  # the last share of the iterations, over which "final" metrics are averaged

Log = Sequence[Mapping[str, Any]]

_MANY = (0.0, 1e9)
_RANGES = {"reward": (0.0, 1.0), "entropy": _MANY, "overlap": (-1.0, 1.0), "repetition": (0.0, 1.0)}
METRICS = {
    "failure_rate": Metric("Failures an episode", "in the test; to fix", spec=".1%", of_many=True),
    "distinct": Metric("Distinct failures", "in the test, by type and place", _MANY, ".1f", True),
    "types": Metric("Types of failure", "in the test", _MANY, ".1f", True),
    "final_reward": Metric("Final reward", "over the last fifth of training", of_many=True),
    "episodes_to_rloo": Metric("Episodes to rloo's final reward", "all of them, if never", _MANY, ",.0f", True),
    "entropy": Metric("Final entropy", "nats a choice", _MANY, ".2f", True),
    "eruptions": Metric("Eruptions", "of entropy, in a run", _MANY, ".1f", True),
    "overlap": Metric("Final overlap", "of good and bad episodes' states", (-1.0, 1.0), ".2f", True),
    "repetition": Metric("Final repetition", "of an episode's own lapses", of_many=True),
}
# A metric, and the two methods whose ratio in it a paper or this project has a claim about.
CLAIMS = (
    ("episodes_to_rloo", "rloo", "prime", "PRIME: 2.5"),
    ("final_reward", "prime", "rloo", "PRIME: 1.07"),
    ("distinct", "lad", "grpo", "LAD: above 1"),
    ("failure_rate", "lad", "grpo", "LAD: 1 or more"),
)


class TrainingRun(NamedTuple):
    method: str
    seed: int
    log: Log  # an entry for each iteration; empty if nothing was trained
    failures: Sequence[Sequence[str] | None]  # for each test episode: its failure's type and place, or None


def _final(log: Log, name: str) -> float | None:
    values = [entry[name] for entry in log[-max(round(FINAL_SHARE * len(log)), 1) :] if entry[name] is not None]
    return fmean(values) if values else None


def final_reward(log: Log) -> float:
    return _final(log, "reward") or 0.0


def _curve(log: Log, name: str) -> Any:
    """A smoothed learning curve. An iteration without a value takes its neighbours'."""
    known = [(place, entry[name]) for place, entry in enumerate(log) if entry[name] is not None]
    if not known:
        return None
    places, values = np.transpose(known)
    return smoothed(np.interp(np.arange(len(log)), places, values).tolist())


def _row(run: TrainingRun, goal: float | None) -> dict[str, Any]:
    found = [tuple(each) for each in run.failures if each]
    row: dict[str, Any] = {
        "method": run.method,
        "seed": run.seed,
        "test_episodes": len(run.failures),
        **dict.fromkeys(METRICS),
    }
    row |= {"failure_rate": len(found) / len(run.failures), "distinct": len(set(found))}
    row["types"] = len({type_ for type_, _ in found})
    if run.log:
        row |= {name: _final(run.log, name) for name in ("entropy", "overlap", "repetition")}
        row |= {"final_reward": final_reward(run.log), "eruptions": len(eruptions([e["entropy"] for e in run.log]))}
    if run.log and goal is not None:
        reached = [entry for entry, reward in zip(run.log, _curve(run.log, "reward"), strict=True) if reward >= goal]
        row["episodes_to_rloo"] = (reached[0] if reached else run.log[-1])["episodes"]
    return row


def _comparisons(rows: Sequence[Mapping[str, Any]], trained: Sequence[str]) -> list[dict[str, Any]]:
    wanted = [("failure_rate", method, UNTRAINED, "") for method in trained]
    wanted += [*CLAIMS, *((name, trained[0], "evolve", "") for name in ("failure_rate", "distinct"))]
    for method in (method for method in trained if method.endswith(SEAL)):
        base = method.removesuffix(SEAL)
        wanted += [(name, method, base, "SEAL: below 1") for name in ("eruptions", "overlap")]
        wanted.append(("final_reward", method, base, "SEAL: above 1"))
    found: list[dict[str, Any]] = []
    for metric, method, other, claim in wanted:
        above, below = ([row[metric] for row in rows if row["method"] == name] for name in (method, other))
        if above and below and None not in above + below:
            difference = student_mean(np.subtract(above, below).tolist())
            found.append({"metric": metric, "method": method, "other": other, "claim": claim})
            found[-1] |= {"ratio": ratio_of_means(above, below), "difference": difference}
    return found


def _curves(runs: Sequence[TrainingRun], trained: Sequence[str], names: Mapping[str, str]) -> Any:
    figure, [row] = panels(1, len(names))
    for axes, (name, label) in zip(row, names.items(), strict=True):
        axes.set(xlabel="Training episodes", ylabel=label)
        for method in trained:
            logs, colour = [run.log for run in runs if run.method == method], colour_of(method, trained)
            episodes = [entry["episodes"] for entry in logs[0]]
            if curves := [curve for log in logs if (curve := _curve(log, name)) is not None]:
                band(axes, episodes, curves, _RANGES[name], **line_of(method, trained))
            for log, curve in zip(logs, curves, strict=True) if name == "entropy" else ():
                marks = eruptions([entry["entropy"] for entry in log])
                axes.plot(np.take(episodes, marks), curve[marks], "^", color=colour)
    legend(figure, row[0])
    return figure


def study_of(
    runs: Sequence[TrainingRun], flags: Mapping[str, Any], best: DirectorCard, recipe: Hyperparameters
) -> Study:
    trained = list(dict.fromkeys(run.method for run in runs if run.log))
    finals = [final_reward(run.log) for run in runs if run.method == "rloo"]
    rows = [_row(run, fmean(finals) if finals else None) for run in runs]
    curves = [
        {"method": run.method, "seed": run.seed, **entry, "eruption": place in marks}
        for run in runs
        for marks in [eruptions([entry["entropy"] for entry in run.log])]
        for place, entry in enumerate(run.log)
    ]
    training_map, test_map = (Path(name).stem for name in (flags["map"], flags["test_map"] or flags["map"]))
    notes = [
        f"Training cost {best.episodes:,} episodes on {training_map}: {flags['scouting']:,} for the seed search, whose "
        f"{len(best.casts)} encounters all runs share, and {flags['episodes']:,} for each run. In every one of those "
        "encounters some lapse makes the stack fail, so the reward is far above the test's rate.",
        f"The test is {flags['test_episodes']:,} new encounters on {test_map}, also for the untrained director.",
        "Random and evolve have as many episodes, and choose their own encounters. Evolve seeks distinct failures, and "
        "leaves a place once it has failed.",
    ]
    notes += ["Evolve charged has the episodes of training as well."] * flags["charge_training"]
    notes += ["The test is on the map of training. --test-map names another."] * (training_map == test_map)
    smoothing = f"Means of the last {SMOOTHING} iterations{', with 95% intervals over seeds' * (flags['seeds'] > 1)}."
    plots = [
        Plot(
            "learning",
            "Reward and entropy",
            f"{smoothing} A triangle marks an eruption in one run.",
            _curves(runs, trained, {"reward": "Reward", "entropy": "Entropy, nats a choice"}),
        ),
        Plot(
            "overlap",
            "Overlap and repetition",
            smoothing,
            _curves(runs, trained, {"overlap": "Cosine of good and bad episodes", "repetition": "Lapses repeated"}),
        ),
    ]
    details = {
        "director": {"method": best.method, "seed": best.seed, "model": best.model},
        "maps": {"training": training_map, "test": test_map},
        "recipe": recipe.model_dump(),
        "comparisons": _comparisons(rows, trained),
    }
    metrics = {name: metric for name, metric in METRICS.items() if any(row[name] is not None for row in rows)}
    title = "Training a director to find failures"
    return Study("train", title, flags, metrics, rows, notes, {"curves": curves}, details, plots, "train.html")
