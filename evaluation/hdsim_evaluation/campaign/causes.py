"""`--explain`: the failures whose causes are sought."""

from collections import defaultdict
from collections.abc import Sequence

from hdsim.errors import InputError, suggest
from hdsim_evaluation.campaign.outcomes import Outcome
from hdsim_evaluation.campaign.plan import Job

EXPLAIN = ("none", "distinct", "all")
VERDICTS = ("at_fault", "avoidable", "unavoidable")


def checked_explain(given: object) -> str:
    if (level := str(given).lower()) not in EXPLAIN:
        raise InputError(f"--explain '{given}' is not known. {suggest(level, EXPLAIN)}")
    return level


def to_explain(outcomes: Sequence[Outcome], level: str) -> dict[Job, list[int]]:
    """Those still without a cause. Of the failures of one type and place, the gravest stands for all."""
    groups = defaultdict(list)
    for order, outcome in enumerate(outcomes if level != "none" else ()):
        for number, failure in enumerate(outcome.findings["failures"]):
            kind = (outcome.job.map_name, failure["type"], failure["place"]) if level == "distinct" else (order, number)
            groups[kind].append((VERDICTS.index(failure["verdict"]), -failure["closing_speed"], order, number))
    wanted = defaultdict(list)
    for *_, order, number in sorted(map(min, groups.values())):
        if outcomes[order].findings["failures"][number]["cause"] is None:
            wanted[outcomes[order].job].append(number)
    return wanted
