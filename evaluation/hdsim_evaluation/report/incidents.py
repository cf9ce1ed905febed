"""A campaign's collisions, violations and near misses, as the report ranks and groups them."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from hdsim.recording.documents import NearMiss, Violation
from hdsim_evaluation.campaign_file import Failure, Row
from hdsim_evaluation.verdicts import VERDICTS
from hdsim_viewer.page.moments import Moment, failure_moment, grade_of, near_miss_moment, violation_moment

UNPROTECTED = ("pedestrian", "cyclist", "motorcycle")
TIME_TO_SPARE = 0.45  # s; half a second, less rounding

Details = TypeVar("Details")


@dataclass(frozen=True)
class Incident(Generic[Details]):
    anchor: str  # the link target of its replay in the page
    episode: Row
    details: Details
    moment: Moment


class Collision(Incident[Failure]):
    @property
    def grade(self) -> str:
        return grade_of(self.details["verdict"], self.moment.to_fix)

    @property
    def group(self) -> str:
        return str(self.details["group"])

    @property
    def is_easy_to_escape(self) -> bool:
        """A reference driver escapes, even on noticing the hazard well after it showed."""
        onset, latest = (self.details["evidence"].get(key) for key in ("hazard_t", "last_takeover_t"))
        return isinstance(onset, float) and isinstance(latest, float) and latest - onset >= TIME_TO_SPARE

    @property
    def simplicity(self) -> tuple[Any, ...]:
        """A sort key: one that a reference driver escapes with ease, among the fewest drivers, and soonest."""
        drivers = sum(self.episode["styles"].values())
        return not self.is_easy_to_escape, not reference_escapes(self.details), drivers, self.details["t"]

    @property
    def blame(self) -> tuple[bool, int]:
        """A sort key: collisions to fix come first, and then the worst verdict."""
        return not self.moment.to_fix, VERDICTS.index(self.details["verdict"])

    @property
    def rank(self) -> tuple[Any, ...]:
        """A sort key that puts the worst first: by blame, and then by harm."""
        if self.moment.harm is None:  # hdsim 0.1 stored no harm, and ranked unprotected road users first
            return self.blame, self.details["other_kind"] not in UNPROTECTED, -self.details["closing_speed"]
        return self.blame, -self.moment.harm, -(self.moment.relative_speed or 0.0)


def reference_escapes(failure: Mapping[str, Any]) -> bool:
    evidence = failure["evidence"]
    has_run = evidence.get("manoeuvre") is not None and evidence.get("reference_speed") is None
    return has_run or evidence.get("last_takeover_t") is not None  # hdsim 0.1 stored only the latter


def collisions_of(row: Row) -> list[Collision]:
    return [
        Collision(f"failure-{each['id']}", row, each, failure_moment({**each, "cause": each["cause_detail"]}))
        for each in row["failures"]
    ]


def worst_collision(row: Row) -> Collision | None:
    return min(collisions_of(row), key=lambda each: each.rank, default=None)


def ranked_collisions(rows: Iterable[Row]) -> list[Collision]:
    return sorted((each for row in rows for each in collisions_of(row)), key=lambda each: each.rank)


def failure_groups(rows: Iterable[Row]) -> list[list[Collision]]:
    """The groups, worst first. Each one's first collision has its worst verdict, and a cause if one such has."""
    groups = defaultdict(list)
    for collision in ranked_collisions(rows):
        groups[collision.group].append(collision)
    return [sorted(group, key=lambda each: (each.blame, not each.details["cause"])) for group in groups.values()]


def discoveries(rows: Iterable[Row], only_to_fix: bool) -> list[int]:
    """For each group, how many episodes it took to find it."""
    found: dict[str, int] = {}
    for number, row in enumerate(rows, 1):
        for collision in collisions_of(row):
            if collision.moment.to_fix or not only_to_fix:
                found.setdefault(collision.group, number)
    return list(found.values())


def violations_of(number: int, row: Row) -> list[Incident[Violation]]:
    """An episode's violations. `number` is the episode's index in the campaign."""
    found = enumerate(row.get("violations", ()))
    return [Incident(f"violation-{number}-{count}", row, each, violation_moment(each)) for count, each in found]


def violations_by_kind(rows: Iterable[Row]) -> list[list[Incident[Violation]]]:
    """The violations grouped by kind, the commonest kind first."""
    kinds = defaultdict(list)
    for number, row in enumerate(rows):
        for violation in violations_of(number, row):
            kinds[violation.details["kind"]].append(violation)
    return sorted(kinds.values(), key=len, reverse=True)


def closest_near_misses(rows: Iterable[Row], most: int) -> list[Incident[NearMiss]]:
    """The `most` closest near misses: by the least time to spare, and then by the least room."""

    def margin(miss: Incident[NearMiss]) -> tuple[float, float]:
        figures = miss.details["ttc"], miss.details["pet"], miss.details["clearance"]
        ttc, pet, clearance = (math.inf if each is None else abs(each) for each in figures)
        return min(ttc, pet), clearance

    misses = (
        Incident(f"near-miss-{number}-{count}", row, each, near_miss_moment(dict(each)))
        for number, row in enumerate(rows)
        for count, each in enumerate(row["near_misses"])
    )
    return heapq.nsmallest(most, misses, key=margin)
