"""`--require`: conditions on the measures of each episode, or of a whole campaign."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from hdsim.errors import InputError
from hdsim.metrics.conditions import Condition, Measured, drive_measures, parse_condition

Required = str | Iterable[str] | None


def parse_requirements(given: Required) -> list[Condition]:
    texts = list(given) if isinstance(given, list | tuple | set) else [] if given is None else [given]
    conditions = []
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"--require {text!r:.60}: should be text, such as 'score >= 90'.")
        try:
            conditions.append(parse_condition(text, in_a_campaign=True))
        except ValueError as error:
            raise InputError(f"--require: {str(error).rstrip('.')}.".replace("?.", "?")) from None
    return list(dict.fromkeys(conditions))


def episode_measures(episode: Mapping[str, Any]) -> Measured:
    """Of an episode of campaign.json. Severity is 0 without a collision, and a margin infinite with nobody near."""
    failures, margins = episode["failures"], episode.get("margins")
    measured = drive_measures(episode) | {
        "score": episode["driving_score"],
        "collisions": len(failures),
        "at_fault": sum(each["verdict"] == "at_fault" for each in failures),
        "to_fix": sum(each.get("to_fix", each["verdict"] != "unavoidable") for each in failures),
        "near_misses": len(episode.get("near_misses", ())),
        "hard_brakings": margins["hard_brakings"] if margins else None,
    }
    for name in ("relative_speed", "delta_v", "harm"):
        values = [each.get(name) for each in failures]
        measured[name] = None if None in values else max(values, default=0.0)
    for name in ("clearance", "ttc", "pet", "rss_margin"):
        value = None if not margins else math.inf if margins[name] is None else margins[name]
        measured[name] = abs(value) if name == "pet" and value else value
    return measured


class Requirement:
    """A condition, and how the episodes that it has been shown stand with it."""

    def __init__(self, condition: Condition) -> None:
        self.condition, self._values, self._missing = condition, list[float](), 0

    def add(self, measured: Measured) -> str | None:
        """Returns a sentence if the episode fails it."""
        condition, value = self.condition, measured[self.condition.measure]
        if value is None:
            self._missing += 1
            return None
        self._values.append(value)
        if condition.over or condition.holds(value):
            return None
        return f"It was required that {condition}, and it was {condition.shown(value)}."

    def about_episodes(self) -> str | None:
        condition = self.condition
        failing = [] if condition.over else [value for value in self._values if not condition.holds(value)]
        if not failing:
            return None
        worst = condition.shown(max(failing, key=lambda value: abs(value - condition.limit)))
        return f"The requirement {condition} failed in {len(failing)} of {self._count}: at worst it was {worst}."

    def about_the_campaign(self) -> str | None:
        condition, values = self.condition, self._values
        if self._missing > len(values):
            lacking = f"{condition.measure} was not measured in {self._missing} of {self._count}"
            return f"The requirement {condition} lacks evidence: {lacking}."
        if not (condition.over and values):
            return None
        finite = [value for value in values if math.isfinite(value)] or [math.inf]
        value = math.fsum(finite) / (len(finite) if condition.over == "mean" else 1)
        return (
            None if condition.holds(value) else f"The requirement {condition} failed: it was {condition.shown(value)}."
        )

    @property
    def _count(self) -> str:
        count = len(self._values) + self._missing
        return f"{count} episode{'s' * (count != 1)}"
