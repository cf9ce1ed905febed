"""Which episodes, and which collisions and violations in them, are the same in two campaigns."""

import math
from collections.abc import Callable, Sequence

from hdsim_evaluation.campaign.document import Campaign, Failure, Row
from hdsim_evaluation.regression.charges import Charge

SAME_MOMENT = 10.0  # s; later on, one id may stand for different vehicles in two runs
SAME_SPOT = 30.0  # m

# From the surest to the least sure. An id alone does not do: it is the n-th collision, whichever that is.
_LIKENESSES: tuple[Callable[[Failure, Failure], bool], ...] = (
    lambda a, b: (a.other, a.type, a.place) == (b.other, b.type, b.place),
    lambda a, b: a.other is not None and a.other == b.other and (a.place == b.place or abs(a.t - b.t) < SAME_MOMENT),
    lambda a, b: (a.type, a.place) == (b.type, b.place),
)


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


def _is_same(a: Charge, b: Charge) -> bool:
    if a.violation and b.violation:
        apart = math.dist((a.violation.x, a.violation.y), (b.violation.x, b.violation.y))
        return a.kind == b.kind and (a.violation.place == b.violation.place or apart < SAME_SPOT)
    return a.kind == b.kind and (a.kind != "condition" or a.text.partition(" (it")[0] == b.text.partition(" (it")[0])


def unmatched(found: Sequence[Charge], others: Sequence[Charge]) -> list[Charge]:
    """Of one episode's charges other than collisions, those that its pair lacks. Each of the pair's counts once."""
    left, lacking = list(others), []
    for charge in found:
        if same := next((each for each in left if _is_same(charge, each)), None):
            left.remove(same)
        else:
            lacking.append(charge)
    return lacking
