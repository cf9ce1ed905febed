"""The choices by which a page narrows its failures."""

from collections import Counter
from collections.abc import Sequence

from hdsim_evaluation.report.ranking import Failure, Group
from hdsim_viewer.page.moments import GRADES

TO_FIX = "to fix"
FILTERS = {"verdict": "Verdict", "type": "Type", "kind": "Road user"}


def traits_of(failure: Failure) -> dict[str, list[str]]:
    """By filter, the choices that admit it."""
    verdicts = [TO_FIX] * failure.to_fix + [GRADES[failure.grade]]
    kind = failure.details["other_kind"]
    return {"verdict": verdicts, "type": [failure.details["type"].replace("_", " ")], "kind": [kind]}


def filter_choices(groups: Sequence[Group]) -> dict[str, Counter[str]]:
    """By filter, how many collisions each choice admits. The worst failure's choices come first."""
    choices = {name: Counter[str]() for name in FILTERS}
    for failure in (failure for group in groups for failure in group.members):
        for name, traits in traits_of(failure).items():
            choices[name].update(traits)
    return choices
