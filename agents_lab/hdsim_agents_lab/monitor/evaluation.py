"""Trains, calibrates and measures every crash detector on the same runs: one seed of `hdsim lab monitor`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from hdsim.jit import Floats
from hdsim_agents_lab.monitor.conformal import FLAT, Band, calibrate, extended, first_alarm
from hdsim_agents_lab.monitor.dataset import LabelledRun, Split, failures, successes
from hdsim_agents_lab.monitor.encoder import URGENCIES
from hdsim_agents_lab.monitor.model import Monitor, Network
from hdsim_agents_lab.monitor.training import DETECTORS, train
from hdsim_evaluation.metrics.statistics import auroc

TIMELY = 1.0  # s before the impact by which an alarm must come, to count as timely

HIDE_AND_SEEK, TTC = "hide_and_seek", "ttc"
METHODS = (*DETECTORS, TTC)
RATES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)  # false-alarm rates at which the detectors are compared
LOSS_POINTS = 20
AT_EQUAL_RATE = ("detected", "timely", "median_warning")
ON_THE_OTHER_MAP = ("balanced_accuracy", "false_alarm_rate", "median_warning")

Scorer = Callable[[Sequence[LabelledRun]], list[Floats]]


def matched_auroc(failed: Sequence[Floats], successful: Sequence[Floats]) -> float:
    """The AUROC of peaks, with each pair of runs cut to the shorter one's length. A function of the time gets 0.5."""
    lengths = np.array([len(curve) for curve in successful])
    peaks = extended([np.maximum.accumulate(curve) for curve in successful], max(map(len, failed)))
    shares = []
    for curve in failed:
        last = np.minimum(lengths, len(curve)) - 1
        leads = np.maximum.accumulate(curve)[last] - peaks[np.arange(len(peaks)), last]
        shares.append(np.mean(0.5 + 0.5 * np.sign(leads)))
    return float(np.mean(shares))


@dataclass(frozen=True)
class ScoredRuns:
    """One detector's scores on a set of runs, some with a crash and some without."""

    runs: Sequence[LabelledRun]
    curves: Sequence[Floats]

    @cached_property
    def failed(self) -> list[tuple[LabelledRun, Floats]]:
        return [(run, curve) for run, curve in zip(self.runs, self.curves, strict=True) if run.failed]

    @cached_property
    def successful(self) -> list[Floats]:
        return [curve for run, curve in zip(self.runs, self.curves, strict=True) if not run.failed]

    def warnings(self, thresholds: Floats) -> Floats:
        """The warning time of each failed run, in seconds; 0 if it was missed."""
        return np.array([run.warning(first_alarm(curve, thresholds)) for run, curve in self.failed])

    def false_alarms(self, thresholds: Floats) -> int:
        return sum(first_alarm(curve, thresholds) is not None for curve in self.successful)

    def allowing(self, band: Band, false_alarms: int) -> Floats:
        """The lowest thresholds of the band's shape at which these runs give at most `false_alarms`."""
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


@dataclass(frozen=True)
class _Method:
    name: str
    scorer: Scorer
    band: Band
    thresholds: Floats
    details: dict[str, Any]
    network: Network | None = None


def _urgencies(column: int, runs: Sequence[LabelledRun]) -> list[Floats]:
    return [run.encodings[:, column].astype(float) for run in runs]


def _scores(network: Network, inputs: str, runs: Sequence[LabelledRun]) -> list[Floats]:
    return network.scores([run.inputs(inputs) for run in runs])


def _best_urgency(runs: Sequence[LabelledRun], alpha: float) -> int:
    """The index in URGENCIES of the time to collision that warns of most crashes, and earliest, on these runs."""

    def merit(column: int) -> float:
        scored = ScoredRuns(runs, _urgencies(column, runs))
        found = scored.of_alarms(scored.allowing(FLAT, int(alpha * len(scored.successful))))
        return found["detected"] + found["median_warning"]

    return max(range(len(URGENCIES)), key=merit)


def _methods(split: Split, inputs: str, alpha: float, seed: int) -> Iterator[_Method]:
    random, routes = np.random.default_rng(seed), [run.route for run in split.calibration]
    failed, successful = ([run.inputs(inputs) for run in kind(split.training)] for kind in (failures, successes))
    for name, config in DETECTORS.items():
        network, losses = train(config, failed, successful, seed)
        scorer: Scorer = partial(_scores, network, inputs)
        details = {"losses": [float(part.mean()) for part in np.array_split(losses, LOSS_POINTS)]}
        band, thresholds = calibrate(scorer(split.calibration), routes, alpha, config.functional, random)
        yield _Method(name, scorer, band, thresholds, details, network)
    scorer = partial(_urgencies, column := _best_urgency(split.training, alpha))
    band, thresholds = calibrate(scorer(split.calibration), routes, alpha, False, random)
    yield _Method(TTC, scorer, band, thresholds, {"kind": URGENCIES[column]})


def _handovers(scored: ScoredRuns, thresholds: Floats, crashes: Callable[[LabelledRun, int], bool]) -> dict[str, float]:
    prevented = caused = 0
    for run, curve in zip(scored.runs, scored.curves, strict=True):
        if (alarm := first_alarm(curve, thresholds)) is not None and crashes(run, alarm) != run.failed:
            prevented, caused = prevented + run.failed, caused + (not run.failed)
    shares = {"prevented": prevented / len(scored.failed), "caused": caused / len(scored.successful)}
    return shares | {"crashes_prevented": prevented, "crashes_caused": caused}


def evaluate_methods(
    split: Split, elsewhere: Sequence[LabelledRun], inputs: str, alpha: float, seed: int, advance: Callable[[], None]
) -> tuple[Monitor, dict[str, Any]]:
    """Returns the Hide-and-Seek monitor, and the measurements as JSON. `advance` is called after each detector."""
    crashes, rows, details = cache(LabelledRun.crashes_if_handed_over), [], {}
    failed, successful = failures(split.test), successes(split.test)
    counts = {"test_failures": len(failed), "test_successes": len(successful)}
    counts |= {"training_failures": len(failures(split.training)), "calibration_runs": len(split.calibration)}
    for method in _methods(split, inputs, alpha, seed):
        scored, thresholds = ScoredRuns(split.test, method.scorer(split.test)), method.thresholds
        if method.name == HIDE_AND_SEEK:
            assert method.network is not None
            monitor, allowed = Monitor(method.network, float(thresholds[0]), inputs), scored.false_alarms(thresholds)
        row = scored.of_alarms(thresholds) | scored.of_scores() | _handovers(scored, thresholds, crashes)
        equal = scored.of_alarms(thresholds if method.name == HIDE_AND_SEEK else scored.allowing(method.band, allowed))
        row |= {f"equal_rate_{name}": equal[name] for name in AT_EQUAL_RATE}
        if failures(elsewhere) and successes(elsewhere):
            found = ScoredRuns(elsewhere, method.scorer(elsewhere)).of_alarms(thresholds)
            row |= {f"other_map_{name}": found[name] for name in ON_THE_OTHER_MAP}
        rows.append({"method": method.name, "seed": seed, **row, **counts})
        sweep = [scored.of_alarms(scored.allowing(method.band, int(rate * len(successful)))) for rate in RATES]
        details[method.name] = method.details | {"sweep": sweep, "warnings": scored.warnings(thresholds).tolist()}
        advance()
    lengths, labels = np.array([len(run.encodings) for run in split.test]), np.array([run.failed for run in split.test])
    facts = {"types": [run.type for run in failed], "length_auroc": auroc(-lengths, labels)}
    return monitor, {"runs": rows, "methods": details, "by_route": split.by_route, "inputs": inputs, **facts}
