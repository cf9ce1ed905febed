"""What a campaign holds against the stack apart from collisions: violations, drives that fell short, and discomfort."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hdsim.metrics.comfort import BOUNDS
from hdsim.metrics.conditions import MEASURES
from hdsim_evaluation.campaign import document
from hdsim_evaluation.regression.charges import charges, why_untested
from hdsim_evaluation.report.ranking import Row, failures_of
from hdsim_viewer.page.moments import Moment, violation_moment

MAX_POINTS = 5  # that are listed for an episode
FULL_SCORE = 99.95  # and above, which is written as 100

Gate = dict[str, Any] | None  # as in campaign.json


@dataclass(frozen=True)
class Violation:
    anchor: str
    episode: Row
    details: dict[str, Any]

    @property
    def moment(self) -> Moment:
        return violation_moment(self.details)


class Point(NamedTuple):
    """One thing that went wrong in an episode."""

    text: str
    anchor: str | None  # of its own replay
    fails_gate: bool


@dataclass(frozen=True)
class DriveSummary:
    """A whole episode."""

    anchor: str
    episode: Row
    points: list[Point]
    fails_gate: bool
    wants_replay: bool  # else only collisions are held against it, and their replays tell it all


class Discomfort(NamedTuple):
    name: str
    limit: str
    episodes: int  # that exceeded it
    worst: str
    path: str  # of the worst


def _violations_of(number: int, episode: Row) -> list[Violation]:
    found = episode.get("violations") or ()  # 0.1 listed none
    return [Violation(f"violation-{number}-{count}", episode, details) for count, details in enumerate(found)]


def violations_by_kind(episodes: Sequence[Row]) -> list[list[Violation]]:
    """The commonest kind comes first."""
    kinds = defaultdict(list)
    for number, episode in enumerate(episodes):
        for violation in _violations_of(number, episode):
            kinds[violation.details["kind"]].append(violation)
    return sorted(kinds.values(), key=len, reverse=True)


def short_drives(episodes: Sequence[Row], gate: Gate, most: int) -> tuple[list[DriveSummary], int]:
    """The worst of those that fail the gate or fell short, and how many there are."""
    count = 0

    def found() -> Iterator[DriveSummary]:
        nonlocal count
        for number, episode in enumerate(episodes):
            if drive := _drive(number, episode, gate):
                count += 1
                yield drive

    worst = heapq.nsmallest(most, found(), key=lambda each: (not each.fails_gate, each.episode["driving_score"]))
    return worst, count


def failing_anchors(episodes: Sequence[Row], gate: Gate) -> set[str] | None:
    """Of the collisions and violations that fail the gate. None if there is no gate, or it does not say."""
    if not gate or "charges" not in gate:
        return None
    failing = ((number, row) for number, row in enumerate(episodes) if row["path"] in gate["charges"])
    points = (point for number, row in failing for point in _points(number, row, gate))
    return {point.anchor for point in points if point.anchor and point.fails_gate}


def _points(number: int, episode: Row, gate: Gate) -> list[Point]:
    """Its charges, and whatever else the gate holds against it. Those that fail the gate come first."""
    against, points = (gate or {}).get("charges", {}).get(episode["path"], []), []
    failures, violations = iter(failures_of(episode)), iter(_violations_of(number, episode))
    for charge in charges(document.Row.model_validate(episode)):
        anchor = next(failures).anchor if charge.failure else next(violations).anchor if charge.violation else None
        points.append(Point(charge.text, anchor, charge.text in against))
    charged = {point.text for point in points}
    points += [Point(text, None, True) for text in against if text not in charged]
    return sorted(points, key=lambda point: not point.fails_gate)


def _drive(number: int, episode: Row, gate: Gate) -> DriveSummary | None:
    score = episode["driving_score"]
    if score is None:
        return None
    points, row = _points(number, episode, gate), document.Row.model_validate(episode)
    if why := why_untested(row):
        points.append(Point(f"Nothing was tested: {why}.", None, False))
    if score < FULL_SCORE and not charges(row):
        points.append(Point(_why_low(episode), None, False))
    fails_gate = episode["path"] in (gate.get("charges") or gate["failing"]) if gate else False
    wants_replay = len(points) > len(episode["failures"])
    return (
        DriveSummary(f"episode-{number}", episode, points, fails_gate, wants_replay)
        if wants_replay or fails_gate
        else None
    )


def _why_low(episode: Row) -> str:
    """Of an episode in which the stack is charged with nothing."""
    if episode["blocked_by"] == "traffic":
        return "Other traffic held the stack up, which is not its failure."
    if episode["status"] in ("timeout", "blocked"):
        return "Time ran out before the end of the route."
    counts = [f"{key.replace('_', ' ')} ({count})" for key, count in episode.get("infractions", {}).items() if count]
    return f"It lost points for {', '.join(counts) or 'driving outside its lanes, or more slowly than the traffic'}."


def discomforts(episodes: Sequence[Row]) -> list[Discomfort]:
    """For each bound on comfort that some episode exceeded."""
    beyond = defaultdict(list)
    for row in episodes:
        for name in (row.get("comfort") or {}).get("exceeded", ()):
            beyond[name].append((row["comfort"].get(name), row["path"]))
    return [
        Discomfort(name, f"{bound:g}{MEASURES[name]}", len(beyond[name]), f"{worst:.2f}{MEASURES[name]}", path)
        for name, bound in BOUNDS.items()
        if name in beyond
        for worst, path in [max(beyond[name])]
    ]
