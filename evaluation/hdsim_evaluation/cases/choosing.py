"""Chooses the failures of a campaign that become cases: a few for each group."""

from collections.abc import Iterable, Sequence

from hdsim_evaluation.campaign_file import Row, collisions
from hdsim_evaluation.report.incidents import Collision, failure_groups, reference_escapes

CASES_FOR_A_GROUP = 3


def worth_a_case(rows: Iterable[Row]) -> list[Collision]:
    """The representatives of each group, worst first: of the regressions if there are any, else of what is to fix."""
    groups = failure_groups(row for row in rows if collisions(row))
    wanted = "regression" if any(it.details.get("regression") for group in groups for it in group) else "to_fix"
    return [chosen for group in groups for chosen in representatives([it for it in group if it.details.get(wanted)])]


def representatives(group: Sequence[Collision], most: int = CASES_FOR_A_GROUP) -> list[Collision]:
    """The simplest of a group's failures, the gravest, and then each time the one most unlike those before it.

    A mended stack must be able to pass them. So all are ones that a reference driver escapes with ease, if there are
    enough; and one that it does not escape is taken only if all are such.
    """
    fair = [each for each in group if reference_escapes(each.details)]
    easy = [each for each in fair if each.is_easy_to_escape]
    left = sorted(easy if len(easy) >= most else fair or group, key=lambda each: each.simplicity)
    if not left:
        return []
    gravest = max(left, key=lambda each: each.details.get("harm") or 0.0)
    chosen = [left[0], *[gravest] * (gravest is not left[0])]
    left = [each for each in left[1:] if each is not gravest]
    while left and len(chosen) < most:
        distances = [min(_unlikeness(each, other) for other in chosen) for each in left]
        chosen.append(left.pop(distances.index(max(distances))))
    return chosen[:most]


def _unlikeness(one: Collision, other: Collision) -> tuple[bool, ...]:
    """Another type of crash counts for most, then another kind of road user, and then another place."""
    a, b = (
        (it.details["type"], it.details["other_kind"], (it.episode["map"], it.details["place"])) for it in (one, other)
    )
    return tuple(mine != theirs for mine, theirs in zip(a, b, strict=True))
