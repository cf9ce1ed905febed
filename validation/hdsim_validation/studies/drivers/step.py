"""Study: whether the styles' measures stay the same when the time step is halved."""

from dataclasses import asdict

from matplotlib.figure import Figure

from hdsim_drivers.styles.library import NORMAL
from hdsim_evaluation.metrics.statistics import Estimate
from hdsim_validation.runner import StudyOptions, StudyResult, Target
from hdsim_validation.studies.drivers.behaviour import DT, MEASURES, observe_all, paired
from hdsim_validation.studies.drivers.traits import EFFECTS

FINE = 0.05  # s
TOLERANCE = 15.0  # percent
STYLES = (NORMAL, *EFFECTS)


def _percent(fine: float, usual: float) -> float:
    return 100.0 * (fine / usual - 1.0)


def run(options: StudyOptions) -> StudyResult:
    at_fine, at_usual = (observe_all(STYLES, options, dt) for dt in (FINE, DT))
    table = [["Style", "Measure", f"At {DT} s", f"At {FINE} s", "Difference, %\n95% interval"]]
    changes, differences, targets = {}, [], []
    for style in STYLES:
        fine, usual, widest = at_fine[style], at_usual[style], 0.0
        for name, measure in MEASURES.items():
            if name == "reaction_growth" and name not in EFFECTS.get(style, ()):
                continue  # reactions grow only in fatigue, and a share of nothing means nothing
            change = changes[f"{style}: {measure.label}"] = paired(fine, usual, measure, _percent)
            values = {"usual": measure.of(usual), "fine": measure.of(fine)}
            figures = (f"{value:.3f} {measure.unit}" for value in values.values())
            table.append([style, measure.label, *figures, f"{change:+.1f}"])
            differences.append({"style": style, "measure": name, **values, "percent": asdict(change)})
            widest = max(widest, -change.low, change.high)
        claim = f"every interval of {style} is within ±{TOLERANCE:g}%"
        targets.append(Target(claim, f"±{widest:.1f}%", widest <= TOLERANCE))
    return StudyResult({"differences": differences}, [table], targets, {"step.png": _plot(changes)})


def _plot(changes: dict[str, Estimate]) -> Figure:
    figure = Figure(figsize=(8.0, 7.5), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(-TOLERANCE, TOLERANCE, color="0.92")
    axes.axvline(0.0, color="0.6", linewidth=0.8)
    for label, change in changes.items():
        axes.plot([change.low, change.high], [label, label], "C0")
        axes.plot(change.mean, label, "C0.")
    axes.set_xlabel(f"Change from a step of {DT} s to {FINE} s (%), with 95% intervals")
    axes.invert_yaxis()
    return figure
