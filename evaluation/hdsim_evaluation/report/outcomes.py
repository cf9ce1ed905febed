"""What a campaign holds against the stack apart from collisions: violations, drives that fell short, and discomfort."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hdsim.metrics.comfort import BOUNDS
from hdsim.metrics.conditions import MEASURES
from hdsim_evaluation import campaign_file
from hdsim_evaluation.regression.problems import charges, is_violation, why_untested
from hdsim_evaluation.report.ranking import Row, failures_of, worst_failure
from hdsim_evaluation.verdicts import VERDICTS
from hdsim_viewer.page.moments import Moment, violation_moment

MAX_POINTS = 5  # that are listed for an episode
FULL_SCORE = 99.95  # and above, which is written as 100

Gate = dict[str, Any] | None  # as in campaign.json


@dataclass(frozen=True)
class Tally:
    """Outcomes by style."""

    outcomes: list[str]
    counts: dict[str, Counter[str]]
    near_misses: Counter[str]

    @property
    def most(self) -> int:
        return max(row.total() for row in self.counts.values())


def outcome_of(episode: Row) -> str:
    """The verdict on a collision to fix, or else its fault, `stalled`, `violation`, another verdict or its status."""
    failure, kinds = worst_failure(episode), _kinds_charged(episode)
    if failure and (failure.to_fix or not kinds):
        return failure.grade
    if not kinds or episode["status"] in (*campaign_file.STACK_FAULTS, "deviated"):
        return episode["status"]
    return "stalled" if "stall" in kinds else "violation"


def _kinds_charged(episode: Row) -> set[str]:
    return {charge.kind for charge in charges(campaign_file.Row.model_validate(episode)) if is_violation(charge)}


def case_outcome(episode: Row) -> str:
    """A case lasts seconds, so running out of them is how it ends well."""
    outcome = outcome_of(episode)
    if outcome not in ("completed", "timeout"):
        return outcome
    row = campaign_file.Row.model_validate(episode)
    if charges(row):
        return "failed_a_condition"
    return "not_encountered" if why_untested(row) else "passed"


def by_traffic(episodes: Sequence[Row]) -> Tally:
    """Each episode counts once."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for episode in episodes:
        counts[episode["traffic"]][outcome_of(episode)] += 1
    near_misses = Counter(episode["traffic"] for episode in episodes for _ in episode["near_misses"])
    return _tally(["completed", *VERDICTS], counts, near_misses)


def by_other_style(episodes: Sequence[Row]) -> Tally:
    """Each collision counts once, for the style of whoever the stack met. The worst styles come first."""
    near_misses = Counter(miss["other_style"] for episode in episodes for miss in episode["near_misses"])
    counts: dict[str, Counter[str]] = defaultdict(Counter, {style: Counter() for style in near_misses})
    for episode in episodes:
        for failure in failures_of(episode):
            counts[failure.details["other_style"]][failure.grade] += 1
    order = sorted(counts, key=lambda style: (-counts[style].total(), -near_misses[style], style))
    return _tally(VERDICTS, {style: counts[style] for style in order}, near_misses)


def _tally(first: Sequence[str], counts: dict[str, Counter[str]], near_misses: Counter[str]) -> Tally:
    found = {outcome for row in counts.values() for outcome in row}
    return Tally([*first, *sorted(found - set(first))], dict(counts), near_misses)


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
    for charge in charges(campaign_file.Row.model_validate(episode)):
        anchor = next(failures).anchor if charge.failure else next(violations).anchor if charge.violation else None
        points.append(Point(charge.text, anchor, charge.text in against))
    charged = {point.text for point in points}
    points += [Point(text, None, True) for text in against if text not in charged]
    return sorted(points, key=lambda point: not point.fails_gate)


def _drive(number: int, episode: Row, gate: Gate) -> DriveSummary | None:
    score = episode["driving_score"]
    if score is None:
        return None
    points, row = _points(number, episode, gate), campaign_file.Row.model_validate(episode)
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
