"""Conditions on a measure, such as `clearance > 0.5`: a scenario's `pass` and `fail`, and `--require`."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from hdsim.errors import suggest
from hdsim.metrics.comfort import BOUNDS

# The measures that are known as an episode ends, with their units.
MEASURES = {
    "collisions": "",
    "clearance": " m",
    "ttc": " s",
    "braking": " m/s²",
    "distance": " m",
    "top_speed": " m/s",
    "final_speed": " m/s",
    "violations": "",
    "speeding": " s",
    "completion": "%",
    "progress": "",
    "comfort": "",
    "acceleration": " m/s²",
    "deceleration": " m/s²",
    "lateral_acceleration": " m/s²",
    "longitudinal_jerk": " m/s³",
    "jerk": " m/s³",
    "yaw_rate": " rad/s",
    "yaw_acceleration": " rad/s²",
}
# The measures that are known once a campaign has judged the episode.
JUDGED_MEASURES = {
    "score": "",
    "at_fault": "",
    "to_fix": "",
    "relative_speed": " m/s",
    "delta_v": " m/s",
    "harm": "",
    "near_misses": "",
    "pet": " s",
    "rss_margin": " m",
    "hard_brakings": "",
}
OVER_A_CAMPAIGN = ("mean", "total")

_UNITS = MEASURES | JUDGED_MEASURES
_KEYS = {"driving_score": "score", "route_completion": "completion", "comfortable": "comfort"}  # campaign.json's names
_TESTS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "=": operator.eq, "<": operator.lt, ">": operator.gt}
_FORM = re.compile(rf"\s*(?:(\w+)\s+)?(\w+)\s*({'|'.join(_TESTS)})\s*(-?(?:\d+(?:\.\d*)?|\.\d+))\s*")

Measured = Mapping[str, float | None]  # None for what was not measured


class Condition(NamedTuple):
    measure: str
    test: str
    limit: float
    over: str | None = None  # one of OVER_A_CAMPAIGN, or None if it is about each episode

    def holds(self, value: float) -> bool:
        return bool(_TESTS[self.test](value, self.limit))

    def shown(self, value: float | None) -> str:
        """The value, with as many digits as it takes to see whether the condition holds."""
        if value is None:
            return "not measured"
        if not math.isfinite(value):
            return "none"
        digits = next(n for n in range(3, 18) if self.holds(float(f"{value:.{n}g}")) == self.holds(value))
        return _plain(float(f"{value:.{digits}g}")) + _UNITS[self.measure]

    def __str__(self) -> str:
        return " ".join(filter(None, [self.over, self.measure, self.test, _plain(self.limit)]))


def _plain(number: float) -> str:
    return format(Decimal(repr(number + 0.0)), "f").removesuffix(".0")


def parse_condition(text: str, in_a_campaign: bool = False) -> Condition:
    """Parse text such as `clearance > 0.5`. Raises `ValueError`."""
    match = _FORM.fullmatch(text.lower().replace("≤", "<=").replace("≥", ">="))
    if not match or match[1] not in (None, *OVER_A_CAMPAIGN) or not math.isfinite(float(match[4])):
        raise ValueError(f"{text!r:.60} should be a measure, a comparison and a number, as in `clearance > 0.5`")
    measure = _KEYS.get(match[2], match[2])
    if measure not in _UNITS:
        known = _UNITS if in_a_campaign else MEASURES
        raise ValueError(f"the measure {measure!r:.60} is not known. {suggest(measure, known)}")
    if not in_a_campaign and (match[1] or measure in JUDGED_MEASURES):
        raise ValueError(f"`{match[1] or measure}` is known only once a campaign is judged, so it goes in --require")
    return Condition(measure, match[3], float(match[4]), match[1])


def drive_measures(found: Mapping[str, Any]) -> dict[str, float | None]:
    """The measures of a drive, from `measures` and `review` of episode.json, or from an episode of campaign.json."""
    progress, comfort = found.get("progress") or {}, found.get("comfort") or {}
    keys = {"braking": "peak_braking", "distance": "distance_m", "speeding": "speeding_s"}
    keys |= {"top_speed": "top_speed", "final_speed": "final_speed", "completion": "route_completion"}
    return {
        **{measure: found.get(key) for measure, key in keys.items()},
        "violations": len(found.get("violations") or ()),
        "progress": progress.get("ratio"),
        "comfort": float(comfort["comfortable"]) if comfort else None,
        **{name: comfort.get(name) for name in BOUNDS},
    }


def check_conditions(passes: Sequence[str], fails: Sequence[str], measured: Measured) -> list[dict[str, Any]]:
    """A result for each `pass` and `fail` condition. One whose measure is missing is not passed."""
    found = []
    for wanted, texts in ((True, passes), (False, fails)):
        for condition in map(parse_condition, texts):
            value = measured[condition.measure]
            text = f"{'pass' if wanted else 'fail'} if {condition} (it was {condition.shown(value)})"
            found.append({"text": text, "passed": value is not None and condition.holds(value) == wanted})
    return found
