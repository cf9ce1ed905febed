"""Study: are the styles' measures the same at a finer step?"""

from dataclasses import asdict
from pathlib import Path

from matplotlib.figure import Figure

from hdsim_drivers.styles.library import NORMAL
from hdsim_evaluation.metrics.statistics import Estimate
from hdsim_validation.runner import Gate, Options, StudyResult
from hdsim_validation.studies.drivers.behaviour import MEASURES, observe_all, paired
from hdsim_validation.studies.drivers.traits import EFFECTS

FINE, USUAL_STEP = 0.05, 0.1  # s
TOLERANCE = 15.0  # percent
STYLES = (NORMAL, *EFFECTS)


def _percent(fine: float, usual: float) -> float:
    return 100.0 * (fine / usual - 1.0)


def _measures(style: str) -> list[str]:
    """Reactions grow only in fatigue, and a share of nothing means nothing."""
    return [name for name in MEASURES if name != "reaction_growth" or name in EFFECTS.get(style, ())]


def run(options: Options, folder: Path) -> StudyResult:
    observed = observe_all([(style, dt) for dt in (FINE, USUAL_STEP) for style in STYLES], options)
    table = [["Style", "Measure", f"At {USUAL_STEP} s", f"At {FINE} s", "Difference, %\n95% interval"]]
    changes, differences, gates = {}, [], []
    for style in STYLES:
        fine, usual, widest = observed[style, FINE], observed[style, USUAL_STEP], 0.0
        for name in _measures(style):
            measure = MEASURES[name]
            change = changes[f"{style}: {measure.label}"] = paired(fine, usual, measure, _percent)
            values = {"usual": measure.of(usual), "fine": measure.of(fine)}
            figures = (f"{value:.3f} {measure.unit}" for value in values.values())
            table.append([style, measure.label, *figures, f"{change:+.1f}"])
            differences.append({"style": style, "measure": name, **values, "percent": asdict(change)})
            widest = max(widest, -change.low, change.high)
        gates.append(
            Gate(f"every interval of {style} is within ±{TOLERANCE:g}%", f"±{widest:.1f}%", widest <= TOLERANCE)
        )
    return StudyResult({"differences": differences}, [table], gates, {"step.png": _plot(changes)})


def _plot(changes: dict[str, Estimate]) -> Figure:
    figure = Figure(figsize=(8.0, 7.5), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(-TOLERANCE, TOLERANCE, color="0.92")
    axes.axvline(0.0, color="0.6", linewidth=0.8)
    for label, change in changes.items():
        axes.plot([change.low, change.high], [label, label], "C0")
        axes.plot(change.mean, label, "C0.")
    axes.set_xlabel(f"Change from a step of {USUAL_STEP} s to {FINE} s (%), with 95% intervals")
    axes.invert_yaxis()
    return figure
