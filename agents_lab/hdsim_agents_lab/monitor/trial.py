"""One seed of the study: every method trained, calibrated and measured on the same runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from hdsim.jit import Floats
from hdsim_agents_lab.monitor.conformal import FLAT, Band, calibrate, first_alarm
from hdsim_agents_lab.monitor.digest import URGENCIES
from hdsim_agents_lab.monitor.measures import Scored
from hdsim_agents_lab.monitor.networks import Network
from hdsim_agents_lab.monitor.runs import Run
from hdsim_agents_lab.monitor.saved import Monitor
from hdsim_agents_lab.monitor.splitting import Split, failures, successes
from hdsim_agents_lab.monitor.training import RECIPES, train
from hdsim_evaluation.metrics.statistics import auroc

HIDE_AND_SEEK, TTC = "hide_and_seek", "ttc"
METHODS = (*RECIPES, TTC)
RATES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)  # of false alarms, at which the methods are compared
LOSS_POINTS = 20
AT_EQUAL_RATE = ("detected", "timely", "median_warning")
ON_THE_OTHER_MAP = ("balanced_accuracy", "false_alarm_rate", "median_warning")

Scorer = Callable[[Sequence[Run]], list[Floats]]


@dataclass(frozen=True)
class _Method:
    name: str
    scorer: Scorer
    band: Band
    thresholds: Floats
    details: dict[str, Any]
    network: Network | None = None


def _urgencies(column: int, runs: Sequence[Run]) -> list[Floats]:
    return [run.digests[:, column].astype(float) for run in runs]


def _scores(network: Network, inputs: str, runs: Sequence[Run]) -> list[Floats]:
    return network.scores([run.inputs(inputs) for run in runs])


def _best_urgency(runs: Sequence[Run], alpha: float) -> int:
    """The kind of time to collision that warns of most failures, and earliest, on the training runs."""

    def merit(column: int) -> float:
        scored = Scored(runs, _urgencies(column, runs))
        found = scored.of_alarms(scored.allowing(FLAT, int(alpha * len(scored.successful))))
        return found["detected"] + found["median_warning"]

    return max(range(len(URGENCIES)), key=merit)


def _methods(split: Split, inputs: str, alpha: float, seed: int) -> Iterator[_Method]:
    random, routes = np.random.default_rng(seed), [run.route for run in split.calibration]
    failed, successful = ([run.inputs(inputs) for run in kind(split.training)] for kind in (failures, successes))
    for name, recipe in RECIPES.items():
        network, losses = train(recipe, failed, successful, seed)
        scorer: Scorer = partial(_scores, network, inputs)
        details = {"losses": [float(part.mean()) for part in np.array_split(losses, LOSS_POINTS)]}
        band, thresholds = calibrate(scorer(split.calibration), routes, alpha, recipe.functional, random)
        yield _Method(name, scorer, band, thresholds, details, network)
    scorer = partial(_urgencies, column := _best_urgency(split.training, alpha))
    band, thresholds = calibrate(scorer(split.calibration), routes, alpha, False, random)
    yield _Method(TTC, scorer, band, thresholds, {"kind": URGENCIES[column]})


def _handovers(scored: Scored, thresholds: Floats, crashes: Callable[[Run, int], bool]) -> dict[str, float]:
    prevented = caused = 0
    for run, curve in zip(scored.runs, scored.curves, strict=True):
        if (alarm := first_alarm(curve, thresholds)) is not None and crashes(run, alarm) != run.failed:
            prevented, caused = prevented + run.failed, caused + (not run.failed)
    shares = {"prevented": prevented / len(scored.failed), "caused": caused / len(scored.successful)}
    return shares | {"crashes_prevented": prevented, "crashes_caused": caused}


def run_trial(
    split: Split, elsewhere: Sequence[Run], inputs: str, alpha: float, seed: int, advance: Callable[[], None]
) -> tuple[Monitor, dict[str, Any]]:
    """The Hide-and-Seek monitor, and as JSON what was measured. `advance` is called after each method."""
    crashes, rows, details = cache(Run.crashes_if_handed_over), [], {}
    failed, successful = failures(split.test), successes(split.test)
    counts = {"test_failures": len(failed), "test_successes": len(successful)}
    counts |= {"training_failures": len(failures(split.training)), "calibration_runs": len(split.calibration)}
    for method in _methods(split, inputs, alpha, seed):
        scored, thresholds = Scored(split.test, method.scorer(split.test)), method.thresholds
        if method.name == HIDE_AND_SEEK:
            assert method.network is not None
            monitor, allowed = Monitor(method.network, float(thresholds[0]), inputs), scored.false_alarms(thresholds)
        row = scored.of_alarms(thresholds) | scored.of_scores() | _handovers(scored, thresholds, crashes)
        equal = scored.of_alarms(thresholds if method.name == HIDE_AND_SEEK else scored.allowing(method.band, allowed))
        row |= {f"equal_rate_{name}": equal[name] for name in AT_EQUAL_RATE}
        if failures(elsewhere) and successes(elsewhere):
            found = Scored(elsewhere, method.scorer(elsewhere)).of_alarms(thresholds)
            row |= {f"other_map_{name}": found[name] for name in ON_THE_OTHER_MAP}
        rows.append({"method": method.name, "seed": seed, **row, **counts})
        sweep = [scored.of_alarms(scored.allowing(method.band, int(rate * len(successful)))) for rate in RATES]
        details[method.name] = method.details | {"sweep": sweep, "warnings": scored.warnings(thresholds).tolist()}
        advance()
    lengths, labels = np.array([len(run.digests) for run in split.test]), np.array([run.failed for run in split.test])
    facts = {"types": [run.type for run in failed], "length_auroc": auroc(-lengths, labels)}
    return monitor, {"runs": rows, "methods": details, "by_route": split.by_route, "inputs": inputs, **facts}
