"""One sentence on a campaign, for its page and for the terminal."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from hdsim_evaluation.campaign import document
from hdsim_evaluation.regression.charges import charges, deed, is_violation
from hdsim_evaluation.regression.gate import about_evidence
from hdsim_evaluation.report.ranking import Group, Row

NAMED = 2  # kinds of violation


def headline(stack: str, groups: Sequence[Group], episodes: Sequence[Row], gate: dict[str, Any] | None = None) -> str:
    """It reassures only if nothing is held against the stack, and enough was tested."""
    to_fix = sum(group.lead.to_fix for group in groups)
    clauses = [f"has {to_fix:,} distinct failure{'s' * (to_fix > 1)} to fix"] * bool(to_fix) + _deeds(episodes)
    if clauses:
        return f"{stack} " + ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    if all(row["status"] == "simulator_error" for row in episodes):
        return "No episode ran to its end"
    if about_evidence(map(document.Row.model_validate, episodes)):
        return f"Too little was tested to judge {stack}"
    said = f"{stack} had only unavoidable collisions" if groups else f"{stack} had no collision"
    return f"{said}, but failed the gate" if gate and not gate["passed"] else said


def _deeds(episodes: Sequence[Row]) -> list[str]:
    """All that is charged but judged collisions, each with the number of its episodes."""
    violations, others = Counter[str](), Counter[str]()
    for row in map(document.Row.model_validate, episodes):
        found = [charge for charge in charges(row) if not charge.failure]
        violations.update(dict.fromkeys((deed(each.kind) for each in found if is_violation(each)), 1))
        kinds = (each.kind for each in found if not is_violation(each))
        others.update(
            dict.fromkeys(("broke down" if kind in document.STACK_FAULTS else deed(kind) for kind in kinds), 1)
        )
    clauses = [f"{did} in {count:,}" for did, count in (*violations.most_common(NAMED), *others.items())]
    if clauses:
        clauses[0] += f" of {len(episodes):,} episode{'s' * (len(episodes) != 1)}"
    return clauses + ["had other violations"] * (len(violations) > NAMED)
