"""Which episodes, and which collisions in them, are the same in two campaigns."""

from collections.abc import Callable

from hdsim_evaluation.campaign.document import Campaign, Failure, Row

SAME_MOMENT = 10.0  # s; later on, one id may stand for different vehicles in two runs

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
    unmatched, matched = list(before.collisions), dict[str, Failure]()
    for alike in _LIKENESSES:
        for failure in after.collisions:
            earlier = next((each for each in unmatched if alike(each, failure)), None)
            if earlier and failure.id not in matched:
                matched[failure.id] = earlier
                unmatched.remove(earlier)
    return matched
