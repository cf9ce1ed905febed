"""Study: the effects of alcohol, fatigue and distraction beside published ones, and the crash odds that follow."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from operator import sub
from typing import Any

import numpy as np

from hdsim_drivers.styles.doses import lane_spread_rise
from hdsim_drivers.styles.library import TYPICAL
from hdsim_evaluation.metrics.statistics import share_bounds
from hdsim_sim.settings import EpisodeSettings
from hdsim_validation.realism.crashes import Census, take_census
from hdsim_validation.runner import StudyOptions, StudyResult, Target
from hdsim_validation.studies.drivers.behaviour import MEASURES, Measure, observe_all, paired

TOLERANCE = 0.25
LANE, REACTION = MEASURES["lane_spread"], Measure("median reaction", "s", lambda it: float(np.nanmedian(it.reactions)))


def _rise(impaired: float, sober: float) -> float:
    return impaired / sober - 1.0


# The style, the measure, how it is set against a typical driver's, and the published figure.
EFFECTS: list[tuple[str, Measure, Callable[[float, float], float], float]] = [
    *((f"drunk:{dose}", LANE, sub, lane_spread_rise("drunk", dose)) for dose in ("0.05", "0.08")),
    ("drunk:0.08", REACTION, _rise, 0.12),
    *((f"fatigued:{dose}", LANE, sub, lane_spread_rise("fatigued", dose)) for dose in ("2h", "3h")),
    ("distracted:texting", REACTION, _rise, 0.405),
    ("distracted:texting", LANE, _rise, 0.91),
]
# Dingus et al. 2016, against alert, attentive and sober driving. hdsim's odds were not fitted to these.
ODDS = {
    "distracted:glancing": 2.0,
    "distracted:talking": 2.2,
    "distracted:texting": 6.1,
    "fatigued:3h": 3.4,
    "drunk:0.08": 35.9,
}
CENSUSES, TYPICAL_CENSUSES = 30, 80
CENSUS = EpisodeSettings(vehicles=100, duration=3000.0)


def _ratio_bounds(count: int, km: float, base_count: int, base_km: float) -> tuple[float, float | None]:
    """The exact interval of the ratio of two Poisson rates. None is no upper bound."""
    low, high = share_bounds(count, count + base_count)
    return low / (1.0 - low) * base_km / km, high / (1.0 - high) * base_km / km if base_count else None


def _crash_odds(options: StudyOptions) -> dict[str, dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for number, style in enumerate((TYPICAL, *ODDS)):
        seeds = options.seeds(TYPICAL_CENSUSES if style == TYPICAL else CENSUSES, quick=1)
        own = {"traffic": style, **({"duration": 20.0} if options.quick else {})}
        calls = [(CENSUS.model_copy(update=own | {"seed": seed}),) for seed in seeds]
        taken = options.once(f"odds-{number}", partial(options.call_all, style, take_census, calls))
        censuses = [Census(*each) for each in taken]
        row = rows[style] = {"km": sum(it.km for it in censuses), "crashes": sum(len(it.crashes) for it in censuses)}
        if style != TYPICAL:
            low, high = _ratio_bounds(row["crashes"], row["km"], rows[TYPICAL]["crashes"], rows[TYPICAL]["km"])
            row |= {"odds_low": low, "odds_high": high, "published": ODDS[style]}
    return rows


def run(options: StudyOptions) -> StudyResult:
    observed = observe_all(dict.fromkeys((TYPICAL, *(style for style, *_ in EFFECTS))), options)
    sober, effects, targets = observed[TYPICAL], [], []
    for style, measure, contrast, published in EFFECTS:
        found = paired(observed[style], sober, measure, contrast)
        spec, unit = ("+.3f", " m") if contrast is sub else ("+.1%", "")
        claim = f"{style} moves {measure.label} by {published:{spec}}{unit}, within {TOLERANCE:.0%} of that"
        targets.append(Target(claim, format(found, spec), abs(found.mean / published - 1.0) <= TOLERANCE))
        effects.append({"style": style, "measure": measure.label, "published": published, **asdict(found)})
    base, odds = {measure.label: measure.of(sober) for measure in (LANE, REACTION)}, _crash_odds(options)
    table = [["All drivers are", "km", "Crashes", "Per million km", "Odds, 95% interval", "Published"]]
    for style, row in odds.items():
        high = f"to {row['odds_high']:.3g}" if row.get("odds_high") else "or more"
        ratio = [f"{row['odds_low']:.3g} {high}", f"{row['published']:g}"] if style != TYPICAL else ["1", "1"]
        rate = 1e6 * row["crashes"] / row["km"]
        table.append([style, f"{row['km']:,.0f}", str(row["crashes"]), f"{rate:,.0f}", *ratio])
    typical = [["A typical driver's", ""], *([name, f"{value:.3f}"] for name, value in base.items())]
    return StudyResult({"typical": base, "effects": effects, "odds": odds}, [typical, table], targets)
