"""Counts of outcomes, as the page's tables show them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hdsim_evaluation.campaign import document
from hdsim_evaluation.regression.charges import charges, is_violation, why_untested
from hdsim_evaluation.report.ranking import Row, failures_of, worst_failure
from hdsim_evaluation.verdicts import VERDICTS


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
    if not kinds or episode["status"] in (*document.STACK_FAULTS, "deviated"):
        return episode["status"]
    return "stalled" if "stall" in kinds else "violation"


def _kinds_charged(episode: Row) -> set[str]:
    return {charge.kind for charge in charges(document.Row.model_validate(episode)) if is_violation(charge)}


def case_outcome(episode: Row) -> str:
    """A case lasts seconds, so running out of them is how it ends well."""
    outcome = outcome_of(episode)
    if outcome not in ("completed", "timeout"):
        return outcome
    row = document.Row.model_validate(episode)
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
