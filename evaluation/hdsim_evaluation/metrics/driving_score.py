"""The driving score of one route, and infraction rates over many."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim.recording.documents import Summary

_FACTORS_1 = {
    "collisions_pedestrian": 0.5,
    "collisions_vehicle": 0.6,
    "collisions_layout": 0.65,
    "red_light": 0.7,
    "stop_infraction": 0.8,
}
_FACTORS_2 = _FACTORS_1 | {"scenario_timeouts": 0.7, "yield_emergency_vehicle_infractions": 0.7}
_WEIGHTS = {
    "collisions_pedestrian": 1.0,
    "collisions_vehicle": 0.7,
    "collisions_layout": 0.6,
    "red_light": 0.4,
    "stop_infraction": 0.25,
    "scenario_timeouts": 0.4,
    "yield_emergency_vehicle_infractions": 0.4,
}

OUTSIDE_LANES, MIN_SPEED = "outside_route_lanes", "min_speed_infractions"  # these cost by their size, not their number
INFRACTION_KEYS = (*_WEIGHTS, OUTSIDE_LANES, MIN_SPEED, "route_dev", "vehicle_blocked", "route_timeout")


@dataclass(frozen=True)
class RuleSet:
    costs: Mapping[str, float]  # a factor for each event, or a weight if `additive`
    slowness: float = 0.0  # the share of the score, or the weight, that standing still among moving traffic costs
    additive: bool = False

    def penalty(self, infractions: Mapping[str, int], min_speed_percents: Sequence[float]) -> float:
        events = [(cost, infractions.get(key, 0)) for key, cost in self.costs.items()]
        losses = [self.slowness * (1 - percent / 100) for percent in min_speed_percents if percent < 100]
        if self.additive:
            return 1 / (1 + sum(weight * count for weight, count in events) + sum(losses))
        return math.prod(factor**count for factor, count in events) * math.prod(1 - loss for loss in losses)


RULES = {
    "1.0": RuleSet(_FACTORS_1),
    "2.0": RuleSet(_FACTORS_2, slowness=0.3),
    "2.1": RuleSet(_WEIGHTS, slowness=0.4, additive=True),
    "longest6": RuleSet(_FACTORS_1 | {"stop_infraction": 1.0}),
    "bench2drive": RuleSet(_FACTORS_2),
}


def rule_set(name: str) -> RuleSet:
    if name.lower() not in RULES:
        raise InputError(f"Unknown rules '{name}'. {suggest(name, RULES)}")
    return RULES[name.lower()]


def driving_score(
    completion: float,
    infractions: Mapping[Any, int],
    outside_lanes_percent: float,
    min_speed_percents: Sequence[float],
    rules: str,
) -> float:
    """A score from 0 to 100, like `completion`. `infractions` counts events by Leaderboard key; some cost nothing."""
    penalty = rule_set(rules).penalty(infractions, min_speed_percents)
    return max(completion * (1 - outside_lanes_percent / 100) * penalty, 0.0)


def infractions_per_km(routes: Iterable[tuple[Mapping[str, int], float]]) -> dict[str, float]:
    """All events over all distance, from each route's counts and metres driven. Empty if nothing was driven.

    Adding up each route's own rate, as Leaderboard 1.0 does, lets one crash in the first metres outweigh all the rest.
    """
    events: Counter[str] = Counter()
    metres = 0.0
    for infractions, driven in routes:
        events.update(infractions)
        metres += driven
    return {key: 1000 * count / metres for key, count in events.items()} if metres > 0 else {}


def scored_completion(summary: Summary) -> float:
    """The route completion to score. A scenario's route outlasts its time, so the part beyond that does not count."""
    return float(summary.get("review", {}).get("scenario_completion", summary["measures"]["route_completion"]))


def episode_score(summary: Summary) -> float | None:
    """The driving score from the content of episode.json; None without a stack, or if the simulator failed."""
    measures = summary.get("measures")
    if not measures or summary["status"] == "simulator_error":
        return None
    return driving_score(
        scored_completion(summary),
        measures["infractions"],
        measures["outside_lanes_percent"],
        measures["min_speed_percents"],
        summary["settings"]["rules"],
    )
