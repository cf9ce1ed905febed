"""Reads the results JSON that the CARLA Leaderboard and Bench2Drive write, and scores it anew."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim.io.json_input import read_json
from hdsim_evaluation.metrics.driving_score import (
    INFRACTION_KEYS,
    MIN_SPEED,
    OUTSIDE_LANES,
    driving_score,
    infractions_per_km,
    rule_set,
)

FORMAT = 1
MAX_BYTES = 64 * 2**20
MAX_ROUTE_LENGTH = 1e9  # m

_PERCENT = re.compile(r"(?<![\d.,])(-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)\s*%")


@dataclass(frozen=True)
class RouteResult:
    """What happened on one route. The file's own penalty and score are not read."""

    route_id: str | int
    completion: float  # 0 to 100
    infractions: dict[str, int]
    outside_lanes_percent: float
    min_speed_percents: list[float]
    driven: float | None  # m, if the file gives the route's length

    def score(self, rules: str) -> float:
        return driving_score(
            self.completion, self.infractions, self.outside_lanes_percent, self.min_speed_percents, rules
        )


def score_results(path: Path, rules: str) -> dict[str, Any]:
    """The document that `hdsim score --json` prints."""
    rule_set(rules)
    results = read_results(path)
    measured = [(result.infractions, result.driven) for result in results if result.driven is not None]
    return {
        "format": FORMAT,
        "rules": rules.lower(),
        "routes": [
            {
                "route_id": result.route_id,
                "score": result.score(rules),
                "completion": result.completion,
                "infractions": result.infractions,
            }
            for result in results
        ],
        "mean_score": fmean(result.score(rules) for result in results),
        "mean_completion": fmean(result.completion for result in results),
        "distance_km": sum(driven for _, driven in measured) / 1000,
        "infractions_per_km": infractions_per_km(measured),
    }


def read_results(path: Path) -> list[RouteResult]:
    checkpoint = _member(read_json(path, MAX_BYTES), "_checkpoint", dict, f"'{path}'")
    records = _member(checkpoint, "records", list, f"'{path}'")
    if not records:
        raise InputError(f"'{path}' has no route to score: its 'records' are empty.")
    return [_read_record(record, f"'{path}', record {number}") for number, record in enumerate(records, 1)]


def _read_record(record: Any, where: str) -> RouteResult:
    route_id = _member(record, "route_id", (str, int), where)
    where = f"{where} ({route_id})"
    completion = _number(_member(record, "scores", dict, where), "score_route", 100.0, where)
    infractions = _member(record, "infractions", dict, where)
    messages = {key.lower(): _member(infractions, key, list, where) for key in infractions}
    for key, events in messages.items():
        if events and key not in INFRACTION_KEYS:
            raise InputError(f"{where}: no rules know the infraction '{key}'. {suggest(key, INFRACTION_KEYS)}")
    inside = 1.0
    for message in messages.get(OUTSIDE_LANES, []):
        inside *= max(1 - _percent(message, where) / 100, 0.0)
    meta = record.get("meta")
    has_length = isinstance(meta, dict) and meta.get("route_length") is not None
    return RouteResult(
        route_id=route_id,
        completion=completion,
        infractions={key: len(events) for key, events in messages.items() if events},
        outside_lanes_percent=100 * (1 - inside),
        min_speed_percents=[_percent(message, where) for message in messages.get(MIN_SPEED, [])],
        driven=_number(meta, "route_length", MAX_ROUTE_LENGTH, where) * completion / 100 if has_length else None,
    )


def _member(parent: object, key: str, kind: type | tuple[type, ...], where: str) -> Any:
    if not isinstance(parent, dict) or key not in parent:
        raise InputError(f"{where} has no '{key}', which Leaderboard results have.")
    value = parent[key]
    if not isinstance(value, kind) or isinstance(value, bool):
        expected = {dict: "an object", list: "a list", (str, int): "a name"}.get(kind, "a number")
        raise InputError(f"{where}: '{key}' is {json.dumps(value):.80}, and should be {expected}.")
    return value


def _number(parent: object, key: str, most: float, where: str) -> float:
    value = _member(parent, key, (int, float), where)
    if not 0 <= value <= most * (1 + 1e-9):  # sums of percentages overshoot by a rounding error
        raise InputError(f"{where}: '{key}' is {value}, and should be between 0 and {most:g}.")
    return min(float(value), most)


def _percent(message: object, where: str) -> float:
    """The size of these infractions is recorded nowhere but in their text."""
    found = _PERCENT.search(message) if isinstance(message, str) else None
    if found is None or found[1].startswith("-"):
        raise InputError(f"{where}: the message {json.dumps(message):.120} should give a percentage of 0 or more.")
    return float(found[1].replace(",", "."))
