"""Study: whether each trait moves its own measure of driving, such as the time gap of aggressive drivers."""

from dataclasses import asdict
from operator import sub

import numpy as np
from matplotlib.figure import Figure

from hdsim_drivers.styles.library import NORMAL
from hdsim_validation.runner import StudyOptions, StudyResult, Target
from hdsim_validation.studies.drivers.behaviour import MEASURES, ROUND, Behaviour, observe_all, paired

UP, DOWN = 1, -1
EFFECTS = {
    "aggressive": {"time_gap": DOWN, "speed": UP},
    "cautious": {"time_gap": UP, "speed": DOWN},
    "drunk": {"lane_spread": UP},
    "fatigued": {"reaction": UP, "reaction_growth": UP},
    "distracted": {"reaction_tail": UP},
}


def run(options: StudyOptions) -> StudyResult:
    styles = observe_all([NORMAL, *EFFECTS], options)
    values = {style: {name: measure.of(it) for name, measure in MEASURES.items()} for style, it in styles.items()}
    table = [["Style", *(f"{measure.label.capitalize()}\n{measure.unit}" for measure in MEASURES.values())]]
    table += [[style, *(f"{value:.2f}" for value in row.values())] for style, row in values.items()]
    targets, differences = [], []
    for trait, effects in EFFECTS.items():
        for name, way in effects.items():
            measure = MEASURES[name]
            change = paired(styles[trait], styles[NORMAL], measure, sub)
            claim = f"{trait} {'raises' if way == UP else 'lowers'} {measure.label}"
            passed = way * change.low > 0.0 and way * change.high > 0.0
            targets.append(Target(claim, f"{change:+.3f} {measure.unit}", passed))
            differences.append({"trait": trait, "measure": name, **asdict(change)})
    return StudyResult({"styles": values, "differences": differences}, [table], targets, {"traits.png": _plot(styles)})


def _plot(styles: dict[str, Behaviour]) -> Figure:
    figure = Figure(figsize=(11.0, 6.5), layout="constrained")
    names = "time_gap", "speed", "lane_spread"
    above, below = figure.subfigures(2, squeeze=False).flat
    panels = dict(zip((*names, "drive", "tail"), (*above.subplots(1, 3), *below.subplots(1, 2)), strict=True))
    for place, (style, behaviour) in enumerate(styles.items()):
        colour = "black" if style == NORMAL else f"C{place - 1}"
        for name in names:
            values = getattr(behaviour, name)
            panels[name].plot(values, place + np.linspace(-0.25, 0.25, len(values)), ".", color=colour, alpha=0.5)
        means = np.nanmean(behaviour.reactions, axis=0)
        panels["drive"].plot(ROUND * np.arange(1, len(means) + 1) / 60.0, means, color=colour)
        reactions = np.sort(behaviour.reactions[np.isfinite(behaviour.reactions)])
        panels["tail"].semilogy(reactions, np.linspace(1.0, 0.0, len(reactions), False), color=colour, label=style)
    for name in names:
        panels[name].set_xlabel(f"Each driver's {MEASURES[name].label} ({MEASURES[name].unit})")
        panels[name].set_yticks(range(len(styles)), list(styles) if name == "time_gap" else [""] * len(styles))
        panels[name].invert_yaxis()
    panels["drive"].set(xlabel="Minutes into the drive", ylabel="Mean brake reaction (s)")
    panels["tail"].set(xlabel="Brake reaction (s)", ylabel="Share of reactions that take longer")
    panels["tail"].legend(frameon=False)
    return figure
