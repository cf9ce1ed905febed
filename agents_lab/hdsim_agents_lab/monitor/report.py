"""The report of `hdsim lab monitor`: the metrics, notes and figures that compare the crash detectors."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from hdsim_agents_lab.common.figures import GREY, Plot, band, legend, line_of, panels
from hdsim_agents_lab.common.results import Metric, Study
from hdsim_agents_lab.monitor.evaluation import HIDE_AND_SEEK, LOSS_POINTS, METHODS, RATES, TIMELY, TTC
from hdsim_agents_lab.monitor.inputs import FEATURES
from hdsim_agents_lab.monitor.training import DETECTORS, UPDATES
from hdsim_evaluation.metrics.statistics import student_mean

FEW_FAILURES = 100  # with fewer crashes than this to train on, the report warns

SeedResult = dict[str, Any]

MEANINGS = {
    HIDE_AND_SEEK: "The monitor that is saved. It learns from failures whose last 0.4 to 2 s are hidden, with margins "
    "of 0.3 and 0.15, and has one threshold for all times.",
    "as_published": "Hide-and-Seek on whole runs, with the paper's margins and its threshold that changes with time.",
    "safe_lstm": "The same network, with each run's label copied to every step.",
    "safe_mlp": "The running sum of a memoryless network's outputs, with a threshold that changes with time.",
    TTC: "A threshold on the time to collision of the boxes, of whichever kind does best on the training routes.",
}


def _share(label: str, meaning: str = "", spec: str = ".1%") -> Metric:
    return Metric(label, meaning, spec=spec, of_many=True)


def _seconds(label: str, meaning: str = "") -> Metric:
    return Metric(label, meaning, (0.0, np.inf), ".2f", of_many=True)


METRICS = {
    "balanced_accuracy": _share("Balanced accuracy", "on routes used for neither training nor calibration", ".3f"),
    "detected": _share("Crashes with an alarm", "strictly before the impact"),
    "false_alarm_rate": _share("False alarms", "of the episodes without a crash"),
    "median_warning": _seconds("Median warning, s", "a missed crash counts as 0"),
    "timely": _share(f"Warned {TIMELY:g} s ahead"),
    "time_weighted_accuracy": _share(
        "Time-weighted accuracy", "an alarm earns the share of the run that is left", ".3f"
    ),
    "auroc": _share("AUROC", "of each run's highest score", ".3f"),
    "matched_auroc": _share("AUROC at equal lengths", "each pair is cut to its shorter run; a clock gets 0.5", ".3f"),
    "equal_rate_detected": _share(
        "Equal rate: with an alarm", "each threshold is moved to give the false alarms of hide and seek"
    ),
    "equal_rate_timely": _share(f"Equal rate: warned {TIMELY:g} s ahead"),
    "equal_rate_median_warning": _seconds("Equal rate: median warning, s"),
    "prevented": _share("Handover prevents", "of the crashes, when careful takes over at the alarm"),
    "caused": _share("Handover causes", "a crash, of the episodes without one"),
    "other_map_balanced_accuracy": _share("Other map: balanced accuracy", "with the same network and threshold", ".3f"),
    "other_map_false_alarm_rate": _share("Other map: false alarms"),
    "other_map_median_warning": _seconds("Other map: median warning, s"),
}


def study_of(results: Sequence[SeedResult], flags: dict[str, Any]) -> Study:
    runs = [run for result in results for run in result["runs"]]
    metrics = {name: metric for name, metric in METRICS.items() if any(name in run for run in runs)}
    own = {method: [run for run in runs if run["method"] == method] for method in METHODS}
    totals = {name: sum(run[name] for run in own[TTC]) for name in ("test_failures", "test_successes")}
    gains = [
        ours["equal_rate_median_warning"] - theirs["equal_rate_median_warning"]
        for ours, theirs in zip(own[HIDE_AND_SEEK], own[TTC], strict=True)
    ]
    details = {
        "inputs": results[0]["inputs"],
        **totals,
        "length_auroc": student_mean([result["length_auroc"] for result in results], (0.0, 1.0)),
        "warning_over_ttc": student_mean(gains),
        "ttc_kinds": dict(Counter(result["methods"][TTC]["kind"] for result in results)),
        "handovers": {
            method: {name: sum(run[f"crashes_{name}"] for run in own[method]) for name in ("prevented", "caused")}
            for method in METHODS
        },
        "types": _by_type(results),
        "meanings": MEANINGS,
    }
    title, notes = "How early a monitor sees the stack's crashes coming", _notes(results, own[HIDE_AND_SEEK], flags)
    figures = [_trade_off(results, flags["alpha"]), _learning(results)]
    return Study("monitor", title, flags, metrics, runs, notes, {}, details, figures, "monitor.html")


def _by_type(results: Sequence[SeedResult]) -> dict[str, dict[str, Any]]:
    types = np.concatenate([result["types"] for result in results])
    warnings = {name: np.concatenate([result["methods"][name]["warnings"] for result in results]) for name in METHODS}
    return {
        type_: {"count": count} | {name: float(np.median(warnings[name][types == type_])) for name in METHODS}
        for type_, count in Counter(types.tolist()).most_common()
    }


def _notes(results: Sequence[SeedResult], runs: Sequence[dict[str, Any]], flags: dict[str, Any]) -> list[str]:
    alpha, reads = flags["alpha"], "features()" if results[0]["inputs"] == FEATURES else "observations and controls"
    notes = [
        f"The networks read the stack's {reads}. Any collision of the stack is a failure, whatever its verdict.",
        f"Thresholds are set for false alarms in at most {alpha:.0%} of episodes that are like those of the "
        "calibration. Longer episodes, another map or another stack can give more.",
        "Nearly every crash is plain in its last moment, so balanced accuracy mostly shows the false alarms. "
        "Compare the methods by their warning at an equal rate.",
    ]
    if (rate := np.mean([run["false_alarm_rate"] for run in runs])) > alpha:
        notes.append(f"False alarms, at {rate:.1%}, were above alpha: the test routes differ from the calibration's.")
    if (fewest := min(run["training_failures"] for run in runs)) < FEW_FAILURES:
        notes.append(f"As few as {fewest} crashes were there to train on. A search with a larger --budget gives more.")
    if not all(result["by_route"] for result in results):
        notes.append("Too few routes had crashes to hold any out, so the test episodes are on routes seen in training.")
    if len(results) == 1:
        notes.append("One seed says nothing of the spread. Give --seeds 5 for that.")
    if flags["campaign"] and len(results) > 1:
        notes.append("The seeds split the same episodes anew, so the intervals leave out the luck of the campaign.")
    if flags["other_map"] and not any("other_map_balanced_accuracy" in run for run in runs):
        notes.append(f"The search found no crash on {flags['other_map']}, so nothing is measured there.")
    return notes


def _trade_off(results: Sequence[SeedResult], alpha: float) -> Plot:
    figure, grid = panels(1, 3)
    for axes, name in zip(grid.flat, ("detected", "timely", "median_warning"), strict=True):
        for method in METHODS:
            by_seed = [[point[name] for point in result["methods"][method]["sweep"]] for result in results]
            band(axes, RATES, by_seed, marker=".", **line_of(method, METHODS))
        axes.axvline(alpha, color=GREY, lw=0.8, ls=":")
        axes.set(
            title=METRICS[name].label, xlabel="False alarms", ylim=(0.0, None if name == "median_warning" else 1.02)
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1.0, 0))
    legend(figure, grid[0, 0])
    caption = "Each threshold is moved on the test routes to give the rate shown. The dotted line is alpha."
    return Plot("trade_off", "Warning against false alarms", caption, figure)


def _learning(results: Sequence[SeedResult]) -> Plot:
    figure, grid = panels(1, len(DETECTORS), 2.6)
    updates = np.linspace(0, UPDATES, LOSS_POINTS + 1)[1:]
    for axes, method in zip(grid.flat, DETECTORS, strict=True):
        by_seed = [result["methods"][method]["losses"] for result in results]
        band(axes, updates, by_seed, **line_of(method, METHODS))
        axes.set(title=method.replace("_", " "), xlabel="Updates")
    return Plot("learning", "Learning curves", "Each method's own loss, on its training batches.", figure)
