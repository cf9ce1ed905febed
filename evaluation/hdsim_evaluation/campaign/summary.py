"""The figures of each kind of traffic."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hdsim_evaluation.campaign.plan import Outcomes, Plan
from hdsim_evaluation.metrics.driving_score import MIN_SPEED, OUTSIDE_LANES, infractions_per_km
from hdsim_evaluation.metrics.statistics import Estimate, bounded_mean
from hdsim_sim.flags import flag_values, spelled
from hdsim_sim.settings import EpisodeSettings
from hdsim_viewer.page.facts import episode_notes

_DEFAULTS = flag_values(EpisodeSettings(stack_process=True))


@dataclass(frozen=True)
class TrafficSummary:
    """Episodes in which the simulator failed count in `statuses` and nowhere else. None stands for "no data"."""

    traffic: str
    driving_score: Estimate | None
    difference: Estimate | None  # from the first traffic, on paired seeds
    route_completion: float | None  # %
    collisions: int
    distance_km: float
    infractions_per_km: dict[str, float]  # total events over total distance
    speeding_percent: float | None  # of the time
    statuses: dict[str, int]
    violations: int | None = None  # the stack's own, stalls included
    comfortable_percent: float | None = None  # of the episodes


Pair = tuple[int, int]  # the number of a route, and a repeat


def summarise(outcomes: Outcomes, traffics: Sequence[str]) -> list[TrafficSummary]:
    baseline = _scores(outcomes, traffics[0]) if traffics else {}
    return [_summarise(outcomes, traffic, baseline if number else {}) for number, traffic in enumerate(traffics)]


def _scored(outcomes: Outcomes, traffic: str) -> Iterator[tuple[dict[str, Any], int]]:
    for row, route in zip(outcomes.rows, outcomes.route_numbers, strict=True):
        if row["traffic"] == traffic and row["driving_score"] is not None:
            yield row, route


def _scores(outcomes: Outcomes, traffic: str) -> dict[Pair, float]:
    return {(route, row["repeat"]): row["driving_score"] for row, route in _scored(outcomes, traffic)}


def _estimate(values: dict[Pair, float], lowest: float) -> Estimate | None:
    return bounded_mean(list(values.values()), [route for route, _ in values], (lowest, 100.0))


def _summarise(outcomes: Outcomes, traffic: str, baseline: dict[Pair, float]) -> TrafficSummary:
    scores, total, collisions = _scores(outcomes, traffic), defaultdict[str, float](float), 0
    comfortable = []
    for row, _ in _scored(outcomes, traffic):
        collisions += len(row["failures"])
        total["violations"] += len(row["violations"])
        comfortable += [row["comfort"]["comfortable"]] if row["comfort"] else []
        for name in ("simulated_s", "route_completion", "distance_m", "speeding_s"):
            total[name] += row[name]
    rates = infractions_per_km((row["infractions"], row["distance_m"]) for row, _ in _scored(outcomes, traffic))
    return TrafficSummary(
        traffic=traffic,
        driving_score=_estimate(scores, 0.0),
        difference=_estimate({pair: scores[pair] - baseline[pair] for pair in scores if pair in baseline}, -100.0),
        route_completion=total["route_completion"] / len(scores) if scores else None,
        collisions=collisions,
        distance_km=total["distance_m"] / 1000,
        infractions_per_km={key: rate for key, rate in rates.items() if rate and key not in (MIN_SPEED, OUTSIDE_LANES)},
        speeding_percent=100 * total["speeding_s"] / total["simulated_s"] if total["simulated_s"] else None,
        statuses=dict(Counter(row["status"] for row in outcomes.rows if row["traffic"] == traffic)),
        violations=round(total["violations"]),
        comfortable_percent=100 * sum(comfortable) / len(comfortable) if comfortable else None,
    )


def stress_command(flags: dict[str, Any]) -> str:
    words = ["hdsim", "stress", *flags.get("scenarios", ())]
    for flag, value in flags.items():
        if flag == "scenarios" or value == _DEFAULTS.get(flag):
            continue
        if isinstance(value, bool):
            words.append(spelled(flag if value else f"no_{flag}"))
            continue
        if isinstance(value, dict):
            value = [f"{key}={json.dumps(each)}" for key, each in value.items()]
        for each in value if isinstance(value, list | tuple) else [value]:
            words += [spelled(flag), str(each)]
    return shlex.join(words)


def campaign_notes(plan: Plan, outcomes: Outcomes) -> list[str]:
    notes, scored, count = list(plan.notes), outcomes.scored, len(outcomes.rows)
    statuses = Counter(row["status"] for row in outcomes.rows)
    if faults := statuses["stack_error"] + statuses["stack_timeout"]:
        notes.append(
            f"The stack failed or gave no answer in {faults} of {count} episodes. "
            "Each is scored as far as it got, and the report has its traceback."
        )
    if faults := statuses["simulator_error"]:
        notes.append(f"The simulator failed in {faults} of {count} episodes. They are left out of all figures.")
    return notes + (episode_notes(scored, outcomes.route, plan.mode == "routes") if scored else [])
