"""What an episode is charged with. Gates, JUnit files, comparisons, the terminal and the report all go by this."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hdsim_evaluation.campaign_file import STACK_FAULTS, Failure, Row, Violation

# What the stack did, for each kind of charge.
DEEDS = {
    "stack_error": "raised an error or crashed",
    "stack_timeout": "gave no answer in time",
    "collision": "collided",
    "red_light": "ran a red light",
    "stop_sign": "ran a stop sign",
    "speeding": "kept speeding",
    "wrong_way": "drove the wrong way",
    "straddling": "straddled a lane line",
    "off_road": "drove off the road",
    "off_route": "left its route",
    "stall": "stalled",
    "needless_braking": "braked for no reason",
    "condition": "failed a condition of its scenario",
}
_ENDINGS = {
    **{kind: kind for kind in STACK_FAULTS},
    "off_route": "deviated",
    "stall": "stalled",
    "condition": "condition",
}
LEAST_PROGRESS = 0.5  # of the reference driver's, before a stall
NO_PROGRESS = 0.1  # of the reference driver's, whatever held it back
SHORTEST_TEST = 2.0  # m that the stack or the reference driver must have got


class Charge(NamedTuple):
    kind: str  # one of DEEDS, or a violation of a later release
    text: str  # a sentence
    failure: Failure | None = None
    violation: Violation | None = None


def deed(kind: str) -> str:
    return DEEDS.get(kind, f"was charged with {kind}")


def charges(row: Row) -> list[Charge]:
    """All that `--fail-on any` fails on. Nothing in an episode in which the simulator failed is the stack's doing."""
    if row.status == "simulator_error":
        return []
    found = [Charge(row.status, f"The stack {deed(row.status)}.")] if row.status in STACK_FAULTS else []
    found += [Charge("collision", f"The stack collided: {each}.", failure=each) for each in row.failures]
    if not row.failures and any(count for key, count in row.infractions.items() if key.startswith("collisions")):
        found.append(Charge("collision", "The stack collided. A verdict takes a recording."))
    if row.violations is None:
        found += [Charge(kind, f"The stack {deed(kind)}.") for kind in _implied_violations(row)]
    found += [Charge(each.kind, str(each), violation=each) for each in row.violations or ()]
    unmet = (each.text for each in row.conditions if not each.passed)
    return found + [Charge("condition", f"The stack {deed('condition')}: {text}.") for text in unmet]


def _implied_violations(row: Row) -> list[str]:
    """Release 0.1 listed none, but counted two kinds and noted how an episode ended."""
    kinds = ["red_light"] * row.infractions.get("red_light", 0)
    kinds += ["stop_sign"] * row.infractions.get("stop_infraction", 0)
    kinds += ["stall"] * (row.blocked_by == "stack" and row.status in ("blocked", "timeout"))
    return kinds + ["off_route"] * (row.status == "deviated")


def is_violation(charge: Charge) -> bool:
    return charge.kind not in (*STACK_FAULTS, "collision", "condition")


def bad_ending(row: Row) -> str | None:
    """The first way in which the stack failed, other than by colliding or breaking a rule and driving on."""
    kinds = {charge.kind for charge in charges(row)}
    return next((name for kind, name in _ENDINGS.items() if kind in kinds), None)


def hardly_moved(row: Row) -> bool:
    return row.progress is not None and row.progress.ratio < NO_PROGRESS


def why_untested(row: Row, excused: bool = False) -> str | None:
    """Why an episode is no evidence that the stack drives well, if it is none and holds nothing against it.

    `excused`: its violations are a baseline's too, and are not held against it.
    """
    if row.status == "simulator_error" or row.driving_score is None:
        return "the simulator failed"
    found = charges(row)
    if any(not (excused and is_violation(charge)) for charge in found):
        return None
    if row.progress and row.progress.ratio < LEAST_PROGRESS and bad_ending(row) == "stalled":
        return "the stack stalled early"
    if hardly_moved(row):
        return "the stack hardly moved"
    if row.encountered is False:
        return "the stack did not meet the hazard"
    if row.progress and max(row.progress.distance_m, row.progress.reference_m) < SHORTEST_TEST:
        return "time ran out before there was anywhere to go"
    return None


def charged_with(episode: Mapping[str, Any]) -> list[str]:
    """The sentences, for an episode of campaign.json."""
    return [charge.text for charge in charges(Row.model_validate(episode))]
