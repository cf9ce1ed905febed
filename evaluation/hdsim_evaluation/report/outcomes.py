"""How each episode of a campaign turned out: its outcome in a word, what went wrong in it, and its discomfort."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from hdsim.metrics.comfort import BOUNDS
from hdsim.metrics.conditions import MEASURES
from hdsim_evaluation.campaign_file import STACK_FAULTS, GateResult, Row
from hdsim_evaluation.regression.problems import problems, why_untested
from hdsim_evaluation.report.incidents import collisions_of, violations_of, worst_collision

MAX_REMARKS = 5  # problems that are listed for an episode
FULL_SCORE = 99.95  # a score from here up is shown as 100


class Remark(NamedTuple):
    """One thing that went wrong in an episode."""

    text: str
    anchor: str | None = None  # the link target of its own replay, if it has one
    fails_gate: bool = False


class PoorDrive(NamedTuple):
    """An episode that fails the gate, has a problem other than a collision, tested nothing, or scored low."""

    anchor: str
    episode: Row
    remarks: list[Remark]
    fails_gate: bool
    wants_replay: bool  # False if it has only collisions, whose own replays tell it all


def outcome_of(row: Row) -> str:
    """An episode in a word: a collision's verdict, `stalled`, `violation`, or else its status."""
    collision, kinds = worst_collision(row), {problem.kind for problem in problems(row) if problem.is_violation}
    if collision and (collision.moment.to_fix or not kinds):
        return collision.grade
    if not kinds or row["status"] in (*STACK_FAULTS, "deviated"):
        return row["status"]
    return "stalled" if "stall" in kinds else "violation"


def case_outcome(row: Row) -> str:
    """A scenario's episode in a word. It lasts only seconds, so a timeout is how it ends well."""
    if (outcome := outcome_of(row)) not in ("completed", "timeout"):
        return outcome
    if problems(row):
        return "failed_a_condition"
    return "not_encountered" if why_untested(row) else "passed"


def by_traffic(rows: Collection[Row]) -> tuple[dict[str, Counter[str]], Counter[str]]:
    """For each traffic, the outcomes of its episodes, and its near misses."""
    counts = defaultdict[str, Counter[str]](Counter)
    for row in rows:
        counts[row["traffic"]][outcome_of(row)] += 1
    return counts, Counter(row["traffic"] for row in rows for _ in row["near_misses"])


def by_other_style(rows: Collection[Row]) -> tuple[dict[str, Counter[str]], Counter[str]]:
    """For each style that the stack met, the verdicts of its collisions, and its near misses. The worst come first."""
    near_misses = Counter(miss["other_style"] for row in rows for miss in row["near_misses"])
    counts = defaultdict[str, Counter[str]](Counter, {style: Counter() for style in near_misses})
    for row in rows:
        for collision in collisions_of(row):
            counts[collision.details["other_style"]][collision.grade] += 1
    order = sorted(counts, key=lambda style: (-counts[style].total(), -near_misses[style], style))
    return {style: counts[style] for style in order}, near_misses


def poor_drives(rows: Collection[Row], gate: GateResult | None, most: int) -> tuple[list[PoorDrive], int]:
    """The `most` worst drives, and how many poor drives there are in all."""
    worst = heapq.nsmallest(
        most, _poor_drives(rows, gate), key=lambda each: (not each.fails_gate, each.episode["driving_score"])
    )
    return worst, len(worst) if len(worst) < most else sum(1 for _ in _poor_drives(rows, gate))


def failing_anchors(rows: Iterable[Row], gate: GateResult | None) -> set[str] | None:
    """The anchors of the collisions and violations that fail the gate. None without a gate, or if it does not say."""
    if not gate or "charges" not in gate:
        return None
    remarks = (remark for number, row in enumerate(rows) for remark in _remarks(number, row, gate))
    return {remark.anchor for remark in remarks if remark.anchor and remark.fails_gate}


def _poor_drives(rows: Iterable[Row], gate: GateResult | None) -> Iterator[PoorDrive]:
    failing = set(gate["failing"] if gate else ())
    for number, row in enumerate(rows):
        if (score := row["driving_score"]) is None:
            continue
        remarks = _remarks(number, row, gate)
        if why := why_untested(row):
            remarks.append(Remark(f"Nothing was tested: {why}."))
        if score < FULL_SCORE and not problems(row):
            remarks.append(Remark(_why_low(row)))
        fails_gate, wants_replay = row["path"] in failing, len(remarks) > len(row["failures"])
        if wants_replay or fails_gate:
            yield PoorDrive(f"episode-{number}", row, remarks, fails_gate, wants_replay)


def _remarks(number: int, row: Row, gate: GateResult | None) -> list[Remark]:
    """The episode's problems, and whatever else the gate holds against it. Those that fail the gate come first."""
    against, remarks = gate.get("charges", {}).get(row["path"], []) if gate else [], []
    collisions, violations = iter(collisions_of(row)), iter(violations_of(number, row))
    for problem in problems(row):
        anchor = next(collisions).anchor if problem.failure else next(violations).anchor if problem.violation else None
        remarks.append(Remark(problem.text, anchor, problem.text in against))
    said = {remark.text for remark in remarks}
    remarks += [Remark(text, fails_gate=True) for text in against if text not in said]
    return sorted(remarks, key=lambda remark: not remark.fails_gate)


def _why_low(row: Row) -> str:
    """Why an episode without any problem lost points."""
    if row["blocked_by"] == "traffic":
        return "Other traffic held the stack up, which is not its failure."
    if row["status"] in ("timeout", "blocked"):
        return "Time ran out before the end of the route."
    counts = [f"{key.replace('_', ' ')} ({count})" for key, count in row["infractions"].items() if count]
    return f"It lost points for {', '.join(counts) or 'driving outside its lanes, or more slowly than the traffic'}."


def discomforts(rows: Iterable[Row]) -> list[tuple[str, str, int, str, str]]:
    """For each bound on comfort that was exceeded: its name, its limit, how often, the worst value, and where."""
    beyond = defaultdict(list)
    for row in rows:
        if comfort := row.get("comfort"):
            for name in comfort["exceeded"]:
                beyond[name].append((comfort.get(name), row["path"]))
    return [
        (name, f"{bound:g}{MEASURES[name]}", len(beyond[name]), f"{worst:.2f}{MEASURES[name]}", path)
        for name, bound in BOUNDS.items()
        if name in beyond
        for worst, path in [max(beyond[name])]
    ]
