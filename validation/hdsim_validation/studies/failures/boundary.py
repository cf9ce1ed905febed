"""Study: how well `--search boundary` classifies a dense grid with a tenth of its episodes, on UN R157's cut-in."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim_evaluation.regression.problems import problems
from hdsim_evaluation.search.boundary import log_odds
from hdsim_evaluation.verdicts.rules import KMH
from hdsim_validation.runner import Row, StudyOptions, StudyResult, Target, tabulate

CUT_IN = "concrete_scenarios/alks_scenario_4_4_1_cut_in_no_collision_template.xosc"
GAP, LATERAL = "CutInVehicle_HeadwayDistanceTrigger_dx0_m", "CutInVehicle_LaneChange_MaxLateralVelocity_Vy_mps"
RELATIVE, MODEL = "CutInVehicle_RelativeInitSpeed_Ve0_Vo0_kph", "CutInVehicle_Model"
LABELS = {GAP: "Gap at the start of the cut-in, m", LATERAL: "Lateral speed, m/s", RELATIVE: "Relative speed, km/h"}
LEAST_ACCURACY, SHARE = 0.95, 10
STACK_COLOUR, FINE = "#1a66dd", 150


class Case(NamedTuple):
    stack: str
    params: dict[str, str]
    points: int


# The ego drives at 60 km/h. The ranges are within those of the set's variation file. At a gap of 0, nobody cuts in.
CASES = {
    "gap and lateral speed": Case("basic", {GAP: "1..60", LATERAL: "0.5..3", RELATIVE: "-40"}, 30 * 30),
    "gap and relative speed": Case("basic", {GAP: "1..40", RELATIVE: "-50..-10"}, 30 * 30),
    "all three": Case("basic", {GAP: "1..40", LATERAL: "0.5..2.7", RELATIVE: "-50..-10"}, 12**3),
    "careful, with a truck": Case(
        "careful", {GAP: "1..30", LATERAL: "0.5..3", RELATIVE: "-40", MODEL: "truck"}, 30 * 30
    ),
}
PLOTTED = ("gap and lateral speed", "gap and relative speed")
QUICK_POINTS = 100


def _campaign(options: StudyOptions, name: str, case: Case, **flags: object) -> Row:
    file = Path(options.alks or "").expanduser() / CUT_IN
    return options.campaign(name, file, map=None, stack=case.stack, param=case.params, **flags)


def _scores(truth: Sequence[bool], odds: Floats) -> Row:
    actual, right = np.array(truth), np.equal(truth, odds > 0.0)
    recalls = [right[actual == outcome].mean() for outcome in set(truth)]
    return {"accuracy": float(right.mean()), "balanced": float(np.mean(recalls))}


def _measure(name: str, grid: Row, searches: Sequence[Row]) -> Row:
    rows = grid["episodes"]
    truth, points = [bool(problems(row)) for row in rows], [row["values"] for row in rows]
    reference = [row["reference"]["collides"] for row in rows]
    own, theirs = [], []
    for [sweep] in (search["sweeps"] for search in searches):
        own.append(_scores(truth, log_odds(sweep["parameters"], sweep["boundary"], points)))
        theirs.append(_scores(reference, log_odds(sweep["parameters"], sweep["reference_boundary"], points)))
    return {
        "case": name,
        "grid": len(rows),
        "episodes": len(searches[0]["episodes"]),
        "majority": max(np.mean(truth), 1.0 - np.mean(truth)),
        "accuracy": np.mean([each["accuracy"] for each in own]),
        "worst": min(each["accuracy"] for each in own),
        "balanced": np.mean([each["balanced"] for each in own]),
        "reference_accuracy": np.mean([each["accuracy"] for each in theirs]),
        "fails": sum(truth),
        "reference_collides": sum(reference),
        "only_the_stack_fails": sum(mine and not other for mine, other in zip(truth, reference, strict=True)),
    }


def _draw(axes: Axes, grid: Row, search: Row) -> None:
    rows, [sweep] = grid["episodes"], search["sweeps"]
    across, up = sorted((each["name"] for each in sweep["parameters"]), key=lambda name: name != GAP)
    (xs, columns), (ys, lines) = (
        np.unique([row["values"][name] for row in rows], return_inverse=True) for name in (across, up)
    )
    speeds, reference = np.full((len(ys), len(xs)), np.nan), np.zeros((len(ys), len(xs)))
    speeds[lines, columns] = [
        max((each["relative_speed"] * KMH for each in row["failures"]), default=np.nan) for row in rows
    ]
    reference[lines, columns] = [row["reference"]["collides"] for row in rows]
    axes.pcolormesh(xs, ys, speeds, cmap="YlOrRd", vmin=0.0, vmax=50.0, alpha=0.8)
    axes.contour(xs, ys, reference, [0.5], colors="black", linestyles="dashed", linewidths=1.4)
    fine_x, fine_y = np.linspace(xs[0], xs[-1], FINE), np.linspace(ys[0], ys[-1], FINE)
    found = log_odds(sweep["parameters"], sweep["boundary"], [{across: x, up: y} for y in fine_y for x in fine_x])
    axes.contour(fine_x, fine_y, np.reshape(found, (FINE, FINE)), [0.0], colors=STACK_COLOUR, linewidths=2.0)
    axes.plot(
        *([row["values"][name] for row in search["episodes"]] for name in (across, up)), ".", color=STACK_COLOUR, ms=4
    )
    axes.set(xlabel=LABELS[across], ylabel=LABELS[up])


def _plot(campaigns: Sequence[tuple[Row, Row]]) -> Figure:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    for axes, (grid, search) in zip(figure.subplots(1, len(campaigns), squeeze=False)[0], campaigns, strict=True):
        _draw(axes, grid, search)
    figure.colorbar(axes.collections[0], ax=figure.axes, label="Impact speed of basic on the grid, km/h")
    keys = [
        Line2D([], [], color=STACK_COLOUR, lw=2, label="The edge that the search finds"),
        Line2D([], [], color=STACK_COLOUR, ls="", marker=".", label=f"Its {len(search['episodes'])} episodes"),
        Line2D([], [], color="black", ls="--", label="The R157 driver's edge, on the grid"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle("UN R157's cut-in, with the ego at 60 km/h")
    return figure


def run(options: StudyOptions) -> StudyResult:
    if options.alks is None or not (options.alks.expanduser() / CUT_IN).is_file():
        raise InputError(f"The study 'boundary' needs --alks: the folder of the ALKS scenarios, which has {CUT_IN}.")
    results, plotted = [], []
    for number, (name, case) in enumerate([*CASES.items()][: 1 if options.quick else None]):
        points = QUICK_POINTS if options.quick else case.points
        grid = _campaign(options, f"grid-{number}", case, search="grid", budget=points)
        flags = {"search": "boundary", "budget": points // SHARE}
        searches = [
            _campaign(options, f"boundary-{number}-{seed}", case, seed=seed, **flags)
            for seed in options.seeds(3, quick=1)
        ]
        results.append(_measure(name, grid, searches))
        plotted += [(grid, searches[0])] * (name in PLOTTED)
    columns = {"Case": "{case}", "Grid": "{grid}", "Search": "{episodes}", "Majority class": "{majority:.1%}"}
    columns |= {"Accuracy": "{accuracy:.1%}", "Worst seed": "{worst:.1%}", "Balanced": "{balanced:.1%}"}
    columns |= {"Of the R157 driver's edge": "{reference_accuracy:.1%}"}
    counts = {"Case": "{case}", "The stack fails": "{fails}", "The R157 driver collides": "{reference_collides}"}
    counts |= {"Only the stack fails": "{only_the_stack_fails}"}
    targets = [
        Target(
            f"{each['case']}: {LEAST_ACCURACY:.0%} are right with every seed",
            f"{each['worst']:.1%}",
            each["worst"] >= LEAST_ACCURACY,
        )
        for each in results
    ]
    tables = [tabulate(results, columns), tabulate(results, counts)]
    return StudyResult({"cases": results}, tables, targets, {"boundary.png": _plot(plotted)})
