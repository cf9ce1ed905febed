"""The figures of each kind of traffic."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hdsim_evaluation.campaign.outcomes import Outcome
from hdsim_evaluation.scoring.rules import MIN_SPEED, OUTSIDE_LANES, infractions_per_km
from hdsim_evaluation.statistics import Estimate, bounded_mean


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


def summarise(outcomes: Sequence[Outcome], traffics: Sequence[str]) -> list[TrafficSummary]:
    groups = [[outcome for outcome in outcomes if outcome.job.settings.traffic == traffic] for traffic in traffics]
    baseline = _scores(groups[0]) if groups else {}
    return [_summarise(group, baseline if number else {}) for number, group in enumerate(groups)]


def _scores(group: Sequence[Outcome]) -> dict[tuple[int, int], float]:
    return {(each.job.route_number, each.job.repeat): each.score for each in group if each.score is not None}


def _estimate(values: dict[tuple[int, int], float], lowest: float) -> Estimate | None:
    return bounded_mean(list(values.values()), [route for route, _ in values], (lowest, 100.0))


def _summarise(group: Sequence[Outcome], baseline: dict[tuple[int, int], float]) -> TrafficSummary:
    scores = _scores(group)
    scored = [outcome for outcome in group if outcome.score is not None]
    seconds = sum(outcome.summary["simulated_s"] for outcome in scored)
    rates = infractions_per_km((each.measures["infractions"], each.measures["distance_m"]) for each in scored)

    def total(measure: str) -> float:
        return sum(outcome.measures[measure] for outcome in scored)

    return TrafficSummary(
        traffic=group[0].job.settings.traffic,
        driving_score=_estimate(scores, 0.0),
        difference=_estimate({pair: scores[pair] - baseline[pair] for pair in scores if pair in baseline}, -100.0),
        route_completion=total("route_completion") / len(scored) if scored else None,
        collisions=sum(len(outcome.findings["failures"]) for outcome in scored),
        distance_km=total("distance_m") / 1000,
        infractions_per_km={key: rate for key, rate in rates.items() if rate and key not in (MIN_SPEED, OUTSIDE_LANES)},
        speeding_percent=100 * total("speeding_s") / seconds if seconds else None,
        statuses=dict(Counter(outcome.summary["status"] for outcome in group)),
    )
