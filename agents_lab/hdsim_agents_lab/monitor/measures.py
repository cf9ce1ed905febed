"""How well scores and their alarms tell failed runs from successful ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdsim.jit import Floats
from hdsim_agents_lab.monitor.conformal import Band, extended, first_alarm
from hdsim_agents_lab.monitor.runs import Run
from hdsim_evaluation.metrics.statistics import auroc

TIMELY = 1.0  # s before the impact


def matched_auroc(failed: Sequence[Floats], successful: Sequence[Floats]) -> float:
    """Of peaks, with both runs of each pair cut to the shorter one's length. Any function of the time gets 0.5."""
    lengths = np.array([len(curve) for curve in successful])
    peaks = extended([np.maximum.accumulate(curve) for curve in successful], max(map(len, failed)))
    shares = []
    for curve in failed:
        last = np.minimum(lengths, len(curve)) - 1
        leads = np.maximum.accumulate(curve)[last] - peaks[np.arange(len(peaks)), last]
        shares.append(np.mean(0.5 + 0.5 * np.sign(leads)))
    return float(np.mean(shares))


@dataclass(frozen=True)
class Scored:
    """One method's scores on some runs, with both kinds among them."""

    runs: Sequence[Run]
    curves: Sequence[Floats]

    @cached_property
    def failed(self) -> list[tuple[Run, Floats]]:
        return [(run, curve) for run, curve in zip(self.runs, self.curves, strict=True) if run.failed]

    @cached_property
    def successful(self) -> list[Floats]:
        return [curve for run, curve in zip(self.runs, self.curves, strict=True) if not run.failed]

    def warnings(self, thresholds: Floats) -> Floats:
        """Of each failed run, in seconds; 0 if it was missed."""
        return np.array([run.warning(first_alarm(curve, thresholds)) for run, curve in self.failed])

    def false_alarms(self, thresholds: Floats) -> int:
        return sum(first_alarm(curve, thresholds) is not None for curve in self.successful)

    def allowing(self, band: Band, false_alarms: int) -> Floats:
        """The lowest thresholds of that shape at which these runs give no more false alarms than that."""
        return band.thresholds(self.successful, max(len(self.successful) - false_alarms, 1))

    def of_alarms(self, thresholds: Floats) -> dict[str, float]:
        warnings, false = self.warnings(thresholds), self.false_alarms(thresholds) / len(self.successful)
        detected, lengths = float(np.mean(warnings > 0.0)), [(run.impact or 0) * run.dt for run, _ in self.failed]
        return {
            "balanced_accuracy": 0.5 * (detected + 1.0 - false),
            "detected": detected,
            "false_alarm_rate": false,
            "median_warning": float(np.median(warnings)),
            "timely": float(np.mean(warnings >= TIMELY)),
            "time_weighted_accuracy": 0.5 * (float(np.mean(warnings / lengths)) + 1.0 - false),
        }

    def of_scores(self) -> dict[str, float | None]:
        peaks, failed = np.array([curve.max() for curve in self.curves]), np.array([run.failed for run in self.runs])
        matched = matched_auroc([curve for _, curve in self.failed], self.successful)
        return {"auroc": auroc(peaks, failed), "matched_auroc": matched}
