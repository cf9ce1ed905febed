"""Which episodes, and which collisions and violations in them, are the same in two campaigns."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from hdsim_evaluation.campaign.document import Campaign, Failure, Row
from hdsim_evaluation.regression.charges import Charge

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
