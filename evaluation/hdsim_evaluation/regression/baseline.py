"""What a baseline already holds against the stack, for `--fail-on new`."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from hdsim_evaluation.campaign_file import STACK_FAULTS, Campaign, Failure, Row
from hdsim_evaluation.regression.problems import Charge, charges, is_violation
from hdsim_evaluation.verdicts import VERDICTS

SAME_MOMENT = 10.0  # s; later on, one id may stand for different vehicles in two runs
SAME_SPOT = 30.0  # m
WORSE = 1.25  # times a violation's earlier size
AND_BY = {"speed": 1.5, "duration": 5.0, "distance": 10.0}  # m/s, s and m more than that

# From the surest to the least sure. An id alone does not do: it is the n-th collision, whichever that is.
_LIKENESSES: tuple[Callable[[Failure, Failure], bool], ...] = (
    lambda a, b: (a.other, a.type, a.place) == (b.other, b.type, b.place),
    lambda a, b: a.other is not None and a.other == b.other and (a.place == b.place or abs(a.t - b.t) < SAME_MOMENT),
    lambda a, b: (a.type, a.place) == (b.type, b.place),
)

SCORE_FALL = 25.0  # points, in one episode
MEAN_FALL = 0.25  # of the baseline's mean, over all pairs
SCORED_BY = ("rules", "duration", "after_collision")  # flags under which two scores must have been earned


def rows_by_key(campaign: Campaign) -> dict[str, Row]:
    return {row.key: row for row in campaign.episodes}


def same_failures(before: Row, after: Row) -> dict[str, Failure]:
    """For the id of each collision in `after` that also happened in `before`, that earlier one."""
    left, matched = list(before.collisions), dict[str, Failure]()
    for alike in _LIKENESSES:
        for failure in after.collisions:
            earlier = next((each for each in left if alike(each, failure)), None)
            if earlier and failure.id not in matched:
                matched[failure.id] = earlier
                left.remove(earlier)
    return matched


def _apart(a: Charge, b: Charge) -> float:
    if a.violation and b.violation:
        return math.dist((a.violation.x, a.violation.y), (b.violation.x, b.violation.y))
    return 0.0


def _is_same(a: Charge, b: Charge) -> bool:
    if a.violation and b.violation:
        return a.kind == b.kind and (a.violation.place == b.violation.place or _apart(a, b) < SAME_SPOT)
    return a.kind == b.kind and (a.kind != "condition" or a.text.partition(" (it")[0] == b.text.partition(" (it")[0])


def is_worse(charge: Charge, earlier: Charge) -> bool:
    """Whether a violation is clearly larger, by any size that both have."""
    now, then = (each.violation.size if each.violation else {} for each in (charge, earlier))
    return any(now[name] > WORSE * then[name] + by for name, by in AND_BY.items() if name in now and name in then)


def proxies(found: Sequence[Charge], others: Sequence[Charge]) -> list[Charge | None]:
    """For each of one episode's charges other than collisions, the same one of its pair's, which each count once."""
    left, matched = list(others), dict[int, Charge]()
    for may_be_worse in (False, True):
        for number, charge in enumerate(found):
            same = [each for each in left if _is_same(charge, each) and (may_be_worse or not is_worse(charge, each))]
            if same and number not in matched:
                matched[number] = min(same, key=partial(_apart, charge))
                left.remove(matched[number])
    return [matched.get(number) for number in range(len(found))]


def against_earlier(charge: Charge, earlier: Charge) -> Charge:
    """With a sentence that gives both."""
    then = earlier.violation.text if earlier.violation else earlier.text
    return charge._replace(text=f"{charge.text} That is worse than before, when it {then.removeprefix('The stack ')}")


class Baseline:
    def __init__(self, baseline: Campaign, flags: dict[str, object]) -> None:
        """`flags` are those of the campaign that is held against it."""
        self._rows = {key: row for key, row in rows_by_key(baseline).items() if not row.broke_off}
        self._by_id = {failure.id: failure for row in baseline.episodes for failure in row.collisions}
        self._by_kind = defaultdict(list)
        self._violations = defaultdict(list)
        for row in baseline.episodes:
            for charge in charges(row):
                if charge.failure:
                    self._by_kind[row.map, charge.failure.type, charge.failure.place].append(charge.failure)
                elif charge.violation:
                    self._violations[row.map, charge.kind, charge.violation.place].append(charge)
        self.lists_violations = baseline.lists_violations
        self._scores_compare = all(baseline.flags.get(name) == flags.get(name) for name in SCORED_BY)

    def new_among(self, row: Row, found: Sequence[Charge]) -> list[Charge]:
        """With no episode to pair with, as in a search that went another way, one of its kind and place will do."""
        pair, others = self._rows.get(row.key), [each for each in found if not each.failure]
        if pair:
            known = proxies(others, [each for each in charges(pair) if each.kind not in STACK_FAULTS])
        else:
            known = [self._like(row, each) for each in others]
        new, earlier_ones = [], iter(known)
        for charge in found:
            if charge.failure:
                new += [charge] * (not self._has(row, charge.failure))
            elif not (earlier := next(earlier_ones)):
                new.append(charge)
            elif is_worse(charge, earlier):
                new.append(against_earlier(charge, earlier))
        return new

    def _like(self, row: Row, charge: Charge) -> Charge | None:
        """A violation of that kind at that place: one that is no smaller, if there is one."""
        place = charge.violation.place if charge.violation else None
        alike = self._violations[row.map, charge.kind, place] if is_violation(charge) else []
        return min(alike, key=lambda each: is_worse(charge, each), default=None)

    def _has(self, row: Row, failure: Failure) -> bool:
        if row.key in self._rows:
            earlier = [same_failures(self._rows[row.key], row).get(failure.id)]
        else:
            earlier = [self._by_id.get(row.case_failure or ""), *self._by_kind[row.map, failure.type, failure.place]]
        return any(each and not _is_worse(failure, each) for each in earlier)

    def scores(self, row: Row) -> tuple[float, float] | None:
        """Then and now, if the two can be compared. Being held up by traffic costs points that are not the stack's."""
        pair = self._rows.get(row.key)
        if not (pair and self._scores_compare) or row.blocked_by == "traffic":
            return None
        if pair.driving_score is None or row.driving_score is None:
            return None
        return pair.driving_score, row.driving_score


def _is_worse(failure: Failure, earlier: Failure) -> bool:
    now, then = failure.verdict, earlier.verdict
    if not (now and then):
        return False
    return VERDICTS.index(now) < VERDICTS.index(then) or (failure.to_fix and not earlier.to_fix)


def about_the_mean(scores: Sequence[tuple[float, float]]) -> str | None:
    """A sentence, if the mean of paired scores has really fallen. In short episodes all scores are small."""
    then, now = (math.fsum(pair[side] for pair in scores) / max(len(scores), 1) for side in (0, 1))
    if now >= (1.0 - MEAN_FALL) * then or then - now < 1.0:
        return None
    return f"The mean driving score fell from {then:.1f} in the baseline to {now:.1f}."
