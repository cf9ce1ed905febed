"""What a baseline already holds against the stack, for `--fail-on new`."""

import math
from collections import defaultdict
from collections.abc import Sequence

from hdsim_evaluation.blame import VERDICTS
from hdsim_evaluation.campaign.document import STACK_FAULTS, Campaign, Failure, Row
from hdsim_evaluation.regression.charges import Charge, charges, is_violation
from hdsim_evaluation.regression.pairing import rows_by_key, same_failures, unmatched

SCORE_FALL = 25.0  # points, in one episode
MEAN_FALL = 0.25  # of the baseline's mean, over all pairs
SCORED_BY = ("rules", "duration", "after_collision")  # flags under which two scores must have been earned


class Baseline:
    def __init__(self, baseline: Campaign, flags: dict[str, object]) -> None:
        """`flags` are those of the campaign that is held against it."""
        self._rows = {key: row for key, row in rows_by_key(baseline).items() if not row.broke_off}
        self._by_id = {failure.id: failure for row in baseline.episodes for failure in row.collisions}
        self._by_kind = defaultdict(list)
        self._violations = set()
        for row in baseline.episodes:
            for charge in charges(row):
                if charge.failure:
                    self._by_kind[row.map, charge.failure.type, charge.failure.place].append(charge.failure)
                elif charge.violation:
                    self._violations.add((row.map, charge.kind, charge.violation.place))
        self.lists_violations = baseline.lists_violations
        self._scores_compare = all(baseline.flags.get(name) == flags.get(name) for name in SCORED_BY)

    def new_among(self, row: Row, found: Sequence[Charge]) -> list[Charge]:
        """With no episode to pair with, as in a search that went another way, one of its kind and place will do."""
        pair, others = self._rows.get(row.key), [each for each in found if not each.failure]
        if pair:
            others = unmatched(others, [each for each in charges(pair) if each.kind not in STACK_FAULTS])
        else:
            others = [each for each in others if not self._has_violation(row, each)]
        return [each for each in found if each in others or (each.failure and not self._has(row, each.failure))]

    def _has_violation(self, row: Row, charge: Charge) -> bool:
        place = charge.violation and charge.violation.place
        return is_violation(charge) and (row.map, charge.kind, place) in self._violations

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
    return bool(now and then and VERDICTS.index(now) < VERDICTS.index(then))


def about_the_mean(scores: Sequence[tuple[float, float]]) -> str | None:
    """A sentence, if the mean of paired scores has really fallen. In short episodes all scores are small."""
    then, now = (math.fsum(pair[side] for pair in scores) / max(len(scores), 1) for side in (0, 1))
    if now >= (1.0 - MEAN_FALL) * then or then - now < 1.0:
        return None
    return f"The mean driving score fell from {then:.1f} in the baseline to {now:.1f}."
