"""Reads the results JSON that the CARLA Leaderboard and Bench2Drive write, and scores it anew."""

import math
import re
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from pydantic import AliasPath, BaseModel, Field, StrictInt, StrictStr, field_validator

from hdsim.errors import InputError, suggest
from hdsim.io.json_input import quoted, read_json, validated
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


# Sums of percentages overshoot by a rounding error.
_Completion = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=0, le=100 + 1e-7)]
_Length = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=0, le=MAX_ROUTE_LENGTH)]


class _Route(BaseModel):
    """What happened on one route. The file's own penalty and score are not read."""

    route_id: StrictStr | StrictInt
    completion: _Completion = Field(validation_alias=AliasPath("scores", "score_route"))
    length: _Length | None = Field(None, validation_alias=AliasPath("meta", "route_length"))
    infractions: dict[str, list[Any]]  # a message for each event, or its percentage if it has a size

    @field_validator("infractions")
    @classmethod
    def _known(cls, given: dict[str, list[Any]]) -> dict[str, list[Any]]:
        messages = {key.lower(): events for key, events in given.items() if events}
        for key, events in messages.items():
            if key not in INFRACTION_KEYS:
                raise ValueError(f"no rules know the infraction '{key}'. {suggest(key, INFRACTION_KEYS)}")
            if key in (OUTSIDE_LANES, MIN_SPEED):  # their size is recorded nowhere but in their text
                messages[key] = [_percent(message) for message in events]
        return messages

    def scored(self, rules: str) -> dict[str, Any]:
        completion, counts = min(self.completion, 100.0), {key: len(events) for key, events in self.infractions.items()}
        inside = math.prod(max(1 - percent / 100, 0.0) for percent in self.infractions.get(OUTSIDE_LANES, []))
        score = driving_score(completion, counts, 100 * (1 - inside), self.infractions.get(MIN_SPEED, []), rules)
        return {"route_id": self.route_id, "score": score, "completion": completion, "infractions": counts}


class _Results(BaseModel):
    records: list[_Route] = Field(validation_alias=AliasPath("_checkpoint", "records"))


def score_results(path: Path, rules: str) -> dict[str, Any]:
    """The document that `hdsim score --json` prints."""
    rule_set(rules)
    content = read_json(path, MAX_BYTES)
    if not (records := validated(_Results, content if isinstance(content, dict) else {}, f"'{path}'").records):
        raise InputError(f"'{path}' has no route to score: its 'records' are empty.")
    routes = [record.scored(rules) for record in records]
    measured = [
        (route["infractions"], record.length * route["completion"] / 100)
        for route, record in zip(routes, records, strict=True)
        if record.length is not None
    ]
    return {
        "format": FORMAT,
        "rules": rules.lower(),
        "routes": routes,
        "mean_score": fmean(route["score"] for route in routes),
        "mean_completion": fmean(route["completion"] for route in routes),
        "distance_km": sum(driven for _, driven in measured) / 1000,
        "infractions_per_km": infractions_per_km(measured),
    }


def _percent(message: object) -> float:
    found = _PERCENT.search(message) if isinstance(message, str) else None
    if found is None or found[1].startswith("-"):
        raise ValueError(f"the message {quoted(message)} should give a percentage of 0 or more")
    return float(found[1].replace(",", "."))
