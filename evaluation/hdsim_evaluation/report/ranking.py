"""A campaign's failures, grouped and ranked."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hdsim_evaluation.verdicts import VERDICTS
from hdsim_viewer.page.moments import GRADES, Moment, failure_moment, grade_of, is_to_fix, near_miss_moment

Row = dict[str, Any]  # an episode's entry in campaign.json

UNPROTECTED = ("pedestrian", "cyclist", "motorcycle")

TO_FIX = "to fix"
FILTERS = {"verdict": "Verdict", "type": "Type", "kind": "Road user"}


class Rank(NamedTuple):
    """Of a failure. The least comes first."""

    blame: tuple[bool, int]
    severity: tuple[float, float]


def rank_of(failure: dict[str, Any]) -> Rank:
    """Those to fix come first, then by verdict, then by harm."""
    blame = not is_to_fix(failure), VERDICTS.index(failure["verdict"])
    if failure.get("harm") is None:  # stored by 0.1, which ranked people without a car round them first
        return Rank(blame, (failure["other_kind"] not in UNPROTECTED, -failure["closing_speed"]))
    return Rank(blame, (-failure["harm"], -(failure["relative_speed"] or 0.0)))


@dataclass(frozen=True)
class Failure:
    episode: Row
    details: dict[str, Any]

    @property
    def anchor(self) -> str:
        return f"failure-{self.details['id']}"

    @property
    def verdict(self) -> str:
        return self.details["verdict"]

    @property
    def to_fix(self) -> bool:
        return is_to_fix(self.details)

    @property
    def grade(self) -> str:
        return grade_of(self.verdict, self.to_fix)

    @property
    def moment(self) -> Moment:
        return failure_moment(self.details | {"cause": self.details["cause_detail"]})

    @property
    def kind(self) -> tuple[Any, ...]:
        """Failures are distinct if this differs."""
        return self.episode["map"], self.details["type"], self.details["place"]

    @property
    def rank(self) -> Rank:
        return rank_of(self.details)


@dataclass(frozen=True)
class Group:
    """A distinct failure."""

    members: list[Failure]  # the first stands for it: one of its worst verdict, with a cause if any of those has one

    @property
    def lead(self) -> Failure:
        return self.members[0]

    @property
    def grades(self) -> Counter[str]:
        return Counter(failure.grade for failure in self.members)


def failures_of(episode: Row) -> list[Failure]:
    return [Failure(episode, details) for details in episode["failures"]]


def worst_failure(episode: Row) -> Failure | None:
    return min(failures_of(episode), key=lambda failure: failure.rank, default=None)


def ranked_groups(episodes: Sequence[Row]) -> list[Group]:
    kinds = defaultdict(list)
    for failure in sorted((each for row in episodes for each in failures_of(row)), key=lambda each: each.rank):
        kinds[failure.kind].append(failure)
    return [
        Group(sorted(members, key=lambda each: (each.rank.blame, not each.details["cause"])))
        for members in kinds.values()
    ]


def discoveries(episodes: Sequence[Row], only_to_fix: bool) -> list[int]:
    """For each distinct failure, how many episodes it took to find it."""
    found: dict[tuple[Any, ...], int] = {}
    for number, episode in enumerate(episodes, 1):
        for failure in failures_of(episode):
            if failure.to_fix or not only_to_fix:
                found.setdefault(failure.kind, number)
    return list(found.values())


@dataclass(frozen=True)
class NearMiss:
    anchor: str
    episode: Row
    details: dict[str, Any]

    @property
    def moment(self) -> Moment:
        return near_miss_moment(self.details)


def closest_near_misses(episodes: Sequence[Row], most: int) -> list[NearMiss]:
    """By the least time to spare, and then by the least room."""

    def margin(miss: NearMiss) -> tuple[float, ...]:
        measures = (("ttc", "pet"), ("clearance",))
        figures = ([abs(miss.details[name]) for name in names if miss.details[name] is not None] for names in measures)
        return tuple(min(values, default=float("inf")) for values in figures)

    misses = (
        NearMiss(f"near-miss-{number}-{count}", episode, details)
        for number, episode in enumerate(episodes)
        for count, details in enumerate(episode["near_misses"])
    )
    return heapq.nsmallest(most, misses, key=margin)


def traits_of(failure: Failure) -> dict[str, list[str]]:
    """By filter, the choices that admit it."""
    verdicts = [TO_FIX] * failure.to_fix + [GRADES[failure.grade]]
    kind = failure.details["other_kind"]
    return {"verdict": verdicts, "type": [failure.details["type"].replace("_", " ")], "kind": [kind]}


def filter_choices(groups: Sequence[Group]) -> dict[str, Counter[str]]:
    """By filter, how many collisions each choice admits. The worst failure's choices come first."""
    choices = {name: Counter[str]() for name in FILTERS}
    for failure in (failure for group in groups for failure in group.members):
        for name, traits in traits_of(failure).items():
            choices[name].update(traits)
    return choices
