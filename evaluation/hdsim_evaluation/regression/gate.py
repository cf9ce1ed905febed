"""CI gates: whether a campaign passes `--fail-on`, and the conditions of `--require`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from hdsim.errors import InputError, suggest
from hdsim.metrics.conditions import Condition, Measured, drive_measures, parse_condition
from hdsim_evaluation.campaign_file import Campaign, GateResult, PathLike, Row, campaign_folder, read_campaign
from hdsim_evaluation.regression.baseline import Baseline, OtherStackAsBaseline
from hdsim_evaluation.regression.problems import (
    Problem,
    about_evidence,
    about_problems,
    about_the_other,
    counted,
    describe_failure,
    problems,
)

# The values of --fail-on, each with the words for the collisions that fail it.
GATES = {
    "any": "",
    "at_fault": " in which it was at fault",
    "preventable": " that it should have prevented, or made much milder",
    "new": " that the baseline lacks, or blames less",
}
_REGRESSED = " where the other stack passed"
NAMED = 3  # collisions that a reason names
SCORE_FALL = 25.0  # points below the baseline's score at which one episode fails the gate
MEAN_FALL = 0.25  # the share by which the mean score over all paired episodes may fall

_OLD_BASELINE = (
    "The baseline is from a release that did not look for speeding, needless braking, driving off the road or the "
    "wrong way, or for most stalls. If those are known, record it again."
)

Required = str | Iterable[str] | None


class Gate(NamedTuple):
    """The gate's flags. There is no gate unless it has a `fail_on` or a requirement."""

    fail_on: str | None = None
    baseline: PathLike | None = None
    require: Sequence[Condition] = ()


NO_GATE = Gate()


def check_gate(
    fail_on: str | None,
    baseline: PathLike | None,
    out: PathLike | None = None,
    require: Required = None,
    has_other_stack: bool = False,
) -> Gate:
    """Refuse bad flags and a bad baseline before any work. `out` is where the campaign itself will go."""
    gate = None if fail_on is None else str(fail_on).strip().lower().replace("-", "_")
    if gate is not None and gate not in GATES:
        raise InputError(f"Unknown --fail-on '{fail_on}'. {suggest(gate, GATES)}")
    if baseline is None:
        if gate == "new" and not has_other_stack:
            raise InputError(
                "--fail-on new needs --baseline DIR: the campaign whose failures are already known. Or --against STACK."
            )
    elif has_other_stack:
        raise InputError(f"--baseline '{baseline}' does not go with --against, whose stack takes its place.")
    elif gate != "new":
        raise InputError(f"--baseline '{baseline}' is used only by --fail-on new.")
    elif out is not None and campaign_folder(baseline).resolve() == campaign_folder(out).resolve():
        raise InputError(f"--baseline '{baseline}' is also --out. A campaign cannot be its own baseline.")
    elif all(row["driving_score"] is None for row in read_campaign(baseline)["episodes"]):
        raise InputError(f"--baseline '{baseline}' has no episode that could be scored.")
    return Gate(gate, baseline, parse_requirements(require))


def parse_requirements(given: Required) -> list[Condition]:
    texts = list(given) if isinstance(given, list | tuple | set) else [] if given is None else [given]
    conditions = []
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"--require {text!r:.60}: should be text, such as 'score >= 90'.")
        try:
            conditions.append(parse_condition(text, in_a_campaign=True))
        except ValueError as error:
            raise InputError(f"--require: {str(error).rstrip('.')}.".replace("?.", "?")) from None
    return list(dict.fromkeys(conditions))


def apply_gate(
    campaign: Campaign, fail_on: str | None, baseline: PathLike | None = None, require: Sequence[Condition] = ()
) -> GateResult | None:
    """The `gate` of campaign.json, from the rest of it and from what `check_gate` returned."""
    if fail_on is None and not require:
        return None
    paired = fail_on == "new" and baseline is None
    known: Baseline | OtherStackAsBaseline | None = OtherStackAsBaseline() if paired else None
    known = known if baseline is None else Baseline(read_campaign(baseline), campaign["flags"])
    held, against, scores = list[tuple[str, Problem]](), dict[str, list[str]](), []
    values = {condition: list[float | None]() for condition in require}  # its measure's value in each episode
    for row in campaign["episodes"]:
        found = [problem for problem in problems(row) if _fails(fail_on, problem)]
        found = known.new_among(row, found) if known else found
        held += [(row["path"], problem) for problem in found]
        sentences = [problem.text for problem in found]
        if known and (pair := known.scores(row)):
            scores.append(pair)
            if pair[0] - pair[1] > SCORE_FALL:
                sentences.append(f"The driving score fell from {pair[0]:.1f} in the baseline to {pair[1]:.1f}.")
        for condition in require if row["status"] != "simulator_error" else ():
            values[condition].append(value := episode_measures(row)[condition.measure])
            if value is not None and _breaks(condition, value):
                sentences.append(f"It was required that {condition}, and it was {condition.shown(value)}.")
        if sentences:
            against[row["path"]] = sentences
    falls = _about_falls(scores)
    about_episodes = [
        _about_collisions(held, _REGRESSED if paired else GATES[fail_on or "any"]),
        *about_problems(held),
        falls,
    ]
    if known and not known.lists_violations and any(problem.is_violation for _, problem in held):
        about_episodes.append(_OLD_BASELINE)
    about_episodes += [_about_each(*each) for each in values.items()]
    overall = [None if falls else _about_the_mean(scores), *(_about_all(*each) for each in values.items())]
    overall.append(about_evidence(campaign["episodes"], against if known else None))
    overall.append(about_the_other(campaign["episodes"]) if paired else None)
    reasons = list(filter(None, about_episodes + overall))
    return {
        "fail_on": fail_on,
        "require": list(map(str, require)),
        "passed": not reasons,
        "reasons": reasons,
        "failing": list(against),
        "charges": against,
        "campaign_reasons": list(filter(None, overall)),
    }


def episode_measures(row: Row) -> Measured:
    """What --require can name. Severity is 0 without a collision, and a margin infinite with nobody near."""
    failures, margins = row["failures"], row["margins"]
    measured = drive_measures(row) | {
        "score": row["driving_score"],
        "collisions": len(failures),
        "at_fault": sum(each["verdict"] == "at_fault" for each in failures),
        "to_fix": sum(each["to_fix"] for each in failures),
        "near_misses": len(row["near_misses"]),
        "hard_brakings": margins["hard_brakings"] if margins else None,
    }
    for name in ("relative_speed", "delta_v", "harm"):
        values: list[Any] = [each.get(name) for each in failures]
        measured[name] = None if None in values else max(values, default=0.0)
    for margin in ("clearance", "ttc", "pet", "rss_margin"):
        value = None if not margins else math.inf if margins[margin] is None else margins[margin]
        measured[margin] = abs(value) if margin == "pet" and value else value
    return measured


def _fails(gate: str | None, problem: Problem) -> bool:
    """Whether a problem fails the gate. Every gate fails on the stack's errors, violations and stalls."""
    if gate in ("any", "new") or problem.kind not in ("collision", "condition"):
        return True
    if gate is None or problem.failure is None:
        return False
    return problem.failure["verdict"] == "at_fault" or (gate == "preventable" and problem.failure["to_fix"])


def _breaks(condition: Condition, value: float) -> bool:
    """Whether one episode fails a requirement. One on a mean or a total is left to the campaign as a whole."""
    return not condition.over and not condition.holds(value)


def _about_collisions(held: list[tuple[str, Problem]], which: str) -> str | None:
    if not (failures := [problem.failure for _, problem in held if problem.failure]):
        return None
    named = "; ".join(f"{failure['id']} ({describe_failure(failure)})" for failure in failures[:NAMED])
    more = f"; and {len(failures) - NAMED} more" if len(failures) > NAMED else ""
    return f"The stack had {counted(len(failures), 'collision')}{which}: {named}{more}."


def _about_falls(scores: list[tuple[float, float]]) -> str | None:
    if not (falls := [(then, now) for then, now in scores if then - now > SCORE_FALL]):
        return None
    then, now = max(falls, key=lambda pair: pair[0] - pair[1])
    where = f"by over {SCORE_FALL:g} points in {counted(len(falls), 'episode')}"
    return f"The driving score fell {where}, at worst from {then:.1f} in the baseline to {now:.1f}."


def _about_the_mean(scores: list[tuple[float, float]]) -> str | None:
    """A sentence, if the mean of paired scores has really fallen. In short episodes all scores are small."""
    then, now = (math.fsum(pair[side] for pair in scores) / max(len(scores), 1) for side in (0, 1))
    if now >= (1.0 - MEAN_FALL) * then or then - now < 1.0:
        return None
    return f"The mean driving score fell from {then:.1f} in the baseline to {now:.1f}."


def _about_each(condition: Condition, values: list[float | None]) -> str | None:
    """A sentence, if episodes fail a requirement."""
    if not (failing := [value for value in values if value is not None and _breaks(condition, value)]):
        return None
    worst = condition.shown(max(failing, key=lambda value: abs(value - condition.limit)))
    where = f"{len(failing)} of {counted(len(values), 'episode')}"
    return f"The requirement {condition} failed in {where}: at worst it was {worst}."


def _about_all(condition: Condition, values: list[float | None]) -> str | None:
    """A sentence, if a requirement was mostly not measured, or is on a mean or a total that fails it."""
    measured = [value for value in values if value is not None]
    if (missing := len(values) - len(measured)) > len(measured):
        lacking = f"{condition.measure} was not measured in {missing} of {counted(len(values), 'episode')}"
        return f"The requirement {condition} lacks evidence: {lacking}."
    if not (condition.over and measured):
        return None
    finite = [value for value in measured if math.isfinite(value)] or [math.inf]
    value = math.fsum(finite) / (len(finite) if condition.over == "mean" else 1)
    return None if condition.holds(value) else f"The requirement {condition} failed: it was {condition.shown(value)}."
