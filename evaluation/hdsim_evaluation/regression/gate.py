"""`--fail-on` and `--require`: whether a campaign should fail a user's CI."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from hdsim.errors import InputError, suggest
from hdsim.metrics.conditions import Condition, Measured, drive_measures, parse_condition
from hdsim_evaluation.campaign_file import Failure, Row, campaign_folder, read_campaign
from hdsim_evaluation.regression.baseline import SCORE_FALL, Baseline, about_the_mean
from hdsim_evaluation.regression.problems import Charge, charges, deed, is_violation, why_untested

Required = str | Iterable[str] | None

GATES = ("any", "at_fault", "preventable", "new")
NAMED = 3  # collisions that a reason names
MOST_ERRORS, MOST_UNTESTED = 0.25, 0.5  # shares of the episodes: in which the simulator failed, and that tested nothing

_WHICH = {
    "any": "",
    "at_fault": " in which it was at fault",
    "preventable": " that it should have prevented, or made much milder",
    "new": " that the baseline lacks, or blames less",
}
_OLD_BASELINE = (
    "The baseline is from a release that did not look for speeding, needless braking, driving off the road or the "
    "wrong way, or for most stalls. If those are known, record it again."
)

Folder = str | os.PathLike[str]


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


def episode_measures(episode: Mapping[str, Any]) -> Measured:
    """Of an episode of campaign.json. Severity is 0 without a collision, and a margin infinite with nobody near."""
    failures, margins = episode["failures"], episode.get("margins")
    measured = drive_measures(episode) | {
        "score": episode["driving_score"],
        "collisions": len(failures),
        "at_fault": sum(each["verdict"] == "at_fault" for each in failures),
        "to_fix": sum(each.get("to_fix", each["verdict"] != "unavoidable") for each in failures),
        "near_misses": len(episode.get("near_misses", ())),
        "hard_brakings": margins["hard_brakings"] if margins else None,
    }
    for name in ("relative_speed", "delta_v", "harm"):
        values = [each.get(name) for each in failures]
        measured[name] = None if None in values else max(values, default=0.0)
    for name in ("clearance", "ttc", "pet", "rss_margin"):
        value = None if not margins else math.inf if margins[name] is None else margins[name]
        measured[name] = abs(value) if name == "pet" and value else value
    return measured


class Requirement:
    """A condition, and how the episodes that it has been shown stand with it."""

    def __init__(self, condition: Condition) -> None:
        self.condition, self._values, self._missing = condition, list[float](), 0

    def add(self, measured: Measured) -> str | None:
        """Returns a sentence if the episode fails it."""
        condition, value = self.condition, measured[self.condition.measure]
        if value is None:
            self._missing += 1
            return None
        self._values.append(value)
        if condition.over or condition.holds(value):
            return None
        return f"It was required that {condition}, and it was {condition.shown(value)}."

    def about_episodes(self) -> str | None:
        condition = self.condition
        failing = [] if condition.over else [value for value in self._values if not condition.holds(value)]
        if not failing:
            return None
        worst = condition.shown(max(failing, key=lambda value: abs(value - condition.limit)))
        return f"The requirement {condition} failed in {len(failing)} of {self._count}: at worst it was {worst}."

    def about_the_campaign(self) -> str | None:
        condition, values = self.condition, self._values
        if self._missing > len(values):
            lacking = f"{condition.measure} was not measured in {self._missing} of {self._count}"
            return f"The requirement {condition} lacks evidence: {lacking}."
        if not (condition.over and values):
            return None
        finite = [value for value in values if math.isfinite(value)] or [math.inf]
        value = math.fsum(finite) / (len(finite) if condition.over == "mean" else 1)
        return (
            None if condition.holds(value) else f"The requirement {condition} failed: it was {condition.shown(value)}."
        )

    @property
    def _count(self) -> str:
        count = len(self._values) + self._missing
        return f"{count} episode{'s' * (count != 1)}"


class Gate(NamedTuple):
    """It is asked for if it has a `fail_on` or a requirement."""

    fail_on: str | None = None
    baseline: Folder | None = None
    require: Sequence[Condition] = ()


NO_GATE = Gate()


def check_gate(
    fail_on: str | None, baseline: Folder | None, out: Folder | None = None, require: Required = None
) -> Gate:
    """Refuse bad flags and a bad baseline before any work. `out` is where the campaign itself will go."""
    gate = None if fail_on is None else _gate_named(fail_on)
    if baseline is None:
        if gate == "new":
            raise InputError("--fail-on new needs --baseline DIR: the campaign whose failures are already known.")
    elif gate != "new":
        raise InputError(f"--baseline '{baseline}' is used only by --fail-on new.")
    elif out is not None and campaign_folder(baseline).resolve() == campaign_folder(out).resolve():
        raise InputError(f"--baseline '{baseline}' is also --out. A campaign cannot be its own baseline.")
    elif all(row.driving_score is None or row.status == "simulator_error" for row in read_campaign(baseline).episodes):
        raise InputError(f"--baseline '{baseline}' has no episode that could be scored.")
    return Gate(gate, baseline, parse_requirements(require))


def apply_gate(
    document: dict[str, Any], fail_on: str | None, baseline: Folder | None = None, require: Sequence[Condition] = ()
) -> dict[str, Any] | None:
    """The `gate` of campaign.json, from the rest of it and from what `check_gate` returned."""
    if fail_on is None and not require:
        return None
    gate = None if fail_on is None else _gate_named(fail_on)
    known = Baseline(read_campaign(baseline), document["flags"]) if gate == "new" and baseline is not None else None
    requirements, held, against = list(map(Requirement, require)), list[tuple[str, Charge]](), dict[str, list[str]]()
    scores, falls = [], []
    for episode in document["episodes"]:
        row = Row.model_validate(episode)
        found = [charge for charge in charges(row) if _fails(gate, charge)]
        found = known.new_among(row, found) if known else found
        held += [(row.path, charge) for charge in found]
        sentences = [charge.text for charge in found]
        if known and (pair := known.scores(row)):
            scores.append(pair)
            if pair[0] - pair[1] > SCORE_FALL:
                falls.append(pair)
                sentences.append(f"The driving score fell from {pair[0]:.1f} in the baseline to {pair[1]:.1f}.")
        if requirements and row.status != "simulator_error":
            measured = episode_measures(episode)
            sentences += filter(None, [each.add(measured) for each in requirements])
        if sentences:
            against[row.path] = sentences
    reasons = _about_charges(held, gate) + [_about_falls(falls)] * bool(falls)
    if known and not known.lists_violations and any(is_violation(charge) for _, charge in held):
        reasons.append(_OLD_BASELINE)
    reasons += filter(None, [each.about_episodes() for each in requirements])
    overall = [None if falls else about_the_mean(scores), *(each.about_the_campaign() for each in requirements)]
    whole = list(filter(None, [*overall, about_evidence(rows_of(document), against if known else None)]))
    return {
        "fail_on": gate,
        "require": list(map(str, require)),
        "passed": not (reasons or whole),
        "reasons": reasons + whole,
        "failing": list(against),
        "charges": against,
        "campaign_reasons": whole,
    }


def gate_flags(gate: dict[str, Any]) -> str:
    """As they were given, from the `gate` of campaign.json."""
    flags = [f"--fail-on {gate['fail_on']}"] * bool(gate["fail_on"])
    return " ".join(flags + [f'--require "{text}"' for text in gate.get("require", ())])


def rows_of(document: dict[str, Any]) -> Iterator[Row]:
    """One at a time, from the content of campaign.json."""
    return map(Row.model_validate, document["episodes"])


def about_evidence(rows: Iterable[Row], new: Container[str] | None = None) -> str | None:
    """A sentence, if too much of a campaign tested nothing for it to pass.

    Against a baseline, `new` has the paths of the episodes that fail.
    """
    whys, errors = Counter[str | None](), 0
    for row in rows:
        whys[why_untested(row, excused=new is not None and row.path not in new)] += 1
        errors += row.status == "simulator_error"
    total, tested = whys.total(), whys.pop(None, 0)
    if errors == total:
        return "The campaign is empty: no episode could be scored."
    if errors <= MOST_ERRORS * total and total - tested <= MOST_UNTESTED * total:
        return None
    causes = "; ".join(f"{why} in {count}" for why, count in whys.most_common())
    return f"Too little was tested: {total - tested} of {_counted(total, 'episode')} showed nothing ({causes})."


def _fails(gate: str | None, charge: Charge) -> bool:
    """Every gate fails on the stack's own faults, violations and stalls."""
    if gate in ("any", "new") or charge.kind not in ("collision", "condition"):
        return True
    if gate is None or charge.failure is None:
        return False
    return charge.failure.verdict == "at_fault" or (gate == "preventable" and charge.failure.to_fix)


def _gate_named(name: str) -> str:
    gate = str(name).strip().lower().replace("-", "_")
    if gate not in GATES:
        raise InputError(f"Unknown --fail-on '{name}'. {suggest(gate, GATES)}")
    return gate


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _about_charges(held: list[tuple[str, Charge]], gate: str | None) -> list[str]:
    collisions = [charge.failure for _, charge in held if charge.failure]
    reasons = [_about_collisions(collisions, _WHICH[gate or "any"])] if collisions else []
    return reasons + about_deeds([(path, charge) for path, charge in held if not charge.failure])


def about_deeds(held: Iterable[tuple[str, Charge]]) -> list[str]:
    """A sentence for each kind of charge, from pairs of an episode's path and a charge."""
    kinds = defaultdict[str, dict[str, Charge]](dict)
    for path, charge in held:
        kinds[charge.kind].setdefault(path, charge)
    sentences = []
    for kind, firsts in kinds.items():
        path, charge = next(iter(firsts.items()))
        detail = charge.text.removeprefix("The stack ").removesuffix(".")
        if detail.startswith(deed(kind)):
            example = f", first in {path}{detail.removeprefix(deed(kind))}" * (detail != deed(kind))
        else:
            example = f". In {path} it {detail}"
        sentences.append(f"The stack {deed(kind)} in {_counted(len(firsts), 'episode')}{example}.")
    return sentences


def _about_collisions(collisions: list[Failure], which: str) -> str:
    named = "; ".join(f"{failure.id} ({failure})" for failure in collisions[:NAMED])
    more = f"; and {len(collisions) - NAMED} more" if len(collisions) > NAMED else ""
    return f"The stack had {_counted(len(collisions), 'collision')}{which}: {named}{more}."


def _about_falls(falls: list[tuple[float, float]]) -> str:
    then, now = max(falls, key=lambda pair: pair[0] - pair[1], default=(0.0, 0.0))
    where = f"by over {SCORE_FALL:g} points in {_counted(len(falls), 'episode')}"
    return f"The driving score fell {where}, at worst from {then:.1f} in the baseline to {now:.1f}."
