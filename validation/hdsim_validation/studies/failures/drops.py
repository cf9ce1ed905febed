"""Study: the drop in driving score among each of the HDSim paper's 18 styles, split by verdict."""

import math

import numpy as np
from matplotlib.figure import Figure

from hdsim_drivers.styles.library import NORMAL, STYLES
from hdsim_evaluation.metrics.driving_score import driving_score
from hdsim_evaluation.metrics.statistics import Estimate
from hdsim_evaluation.verdicts import VERDICTS
from hdsim_validation.runner import Row, Rows, StudyOptions, StudyResult

STACKS = ("basic", "careful")
COLOURS = "#b91c1c", "#ea580c", "#6b7280", "#93c5fd", "#d1d5db"
CAUSES = dict(zip((*VERDICTS, "held_up", "other"), COLOURS, strict=True))  # what points are lost to


def points_lost(episode: Row) -> dict[str, float]:
    """The points lost to each cause. A score is a product of factors, so they share the loss by their logarithms."""
    weights, score = dict.fromkeys(CAUSES, 0.0), max(episode["driving_score"], 1e-9)
    for failure in episode["failures"]:
        key = "collisions_pedestrian" if failure["other_kind"] == "pedestrian" else "collisions_vehicle"
        weights[failure["verdict"]] -= math.log(driving_score(100.0, {key: 1}, 0.0, [], "1.0") / 100.0)
    if episode["blocked_by"] == "traffic":
        weights["held_up"] = -math.log(max(episode["route_completion"], 1e-9) / 100.0)
    weights["other"] = max(-math.log(score / 100.0) - sum(weights.values()), 0.0)
    total = sum(weights.values())
    return {cause: (100.0 - score) * weight / total if total else 0.0 for cause, weight in weights.items()}


def _styles(document: Row) -> dict[str, Row]:
    styles = {}
    for summary in document["traffics"]:
        episodes = [row for row in document["episodes"] if row["traffic"] == summary["traffic"]]
        losses = [points_lost(row) for row in episodes if row["driving_score"] is not None]
        verdicts = [failure["verdict"] for row in episodes for failure in row["failures"]]
        styles[summary["traffic"]] = {
            "score": summary["driving_score"],
            "change": summary["difference"],
            "points_lost": {cause: float(np.mean([loss[cause] for loss in losses])) for cause in CAUSES},
            "collisions": {verdict: verdicts.count(verdict) for verdict in VERDICTS},
        }
    return styles


def _interval(estimate: Row | None, spec: str) -> str:
    return format(Estimate(**estimate), spec) if estimate else ""


def _table(stack: str, styles: dict[str, Row]) -> Rows:
    rows = [[stack, "Score", "Change from normal", *(cause.replace("_", " ") for cause in CAUSES), "Collisions"]]
    for style, each in styles.items():
        split = (each["points_lost"][cause] - styles[NORMAL]["points_lost"][cause] for cause in CAUSES)
        cells = [f"{-points:+.1f}" if abs(points) >= 0.05 else "" for points in split]
        counts = "/".join(map(str, each["collisions"].values()))
        rows.append([style, _interval(each["score"], ".1f"), _interval(each["change"], "+.1f"), *cells, counts])
    return rows


def _plot(stacks: dict[str, dict[str, Row]]) -> Figure:
    figure = Figure(figsize=(10, 6), layout="constrained")
    for axes, (stack, styles) in zip(figure.subplots(1, 2, sharex=True, sharey=True), stacks.items(), strict=True):
        start = np.zeros(len(styles))
        for cause, colour in CAUSES.items():
            points = [each["points_lost"][cause] for each in styles.values()]
            axes.barh(list(styles), points, left=start, color=colour, label=cause.replace("_", " "))
            start += points
        axes.set(title=stack, xlabel="Points of driving score lost, of 100", ylim=(len(styles) - 0.5, -0.5))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(CAUSES))
    return figure


def run(options: StudyOptions) -> StudyResult:
    size = {"routes": 2, "repeats": 1} if options.quick else {"routes": 10, "repeats": 3}
    flags = {"traffic": list(STYLES), "after_collision": "continue", **size}
    stacks = {stack: _styles(options.campaign(stack, stack=stack, **flags)) for stack in STACKS}
    tables = [_table(stack, styles) for stack, styles in stacks.items()]
    shares = [["Share of all points lost", *(cause.replace("_", " ") for cause in CAUSES)]]
    for stack, styles in stacks.items():
        lost = [sum(each["points_lost"][cause] for each in styles.values()) for cause in CAUSES]
        shares.append([stack, *(f"{points / sum(lost):.0%}" if sum(lost) else "" for points in lost)])
    return StudyResult({"map": options.map, "stacks": stacks}, [*tables, shares], [], {"drops.png": _plot(stacks)})
