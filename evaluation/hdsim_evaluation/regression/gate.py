"""`--fail-on`: whether a campaign should fail a user's CI."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim_evaluation.blame import VERDICTS
from hdsim_evaluation.campaign.document import STACK_FAULTS, Campaign, Failure, Row, campaign_folder, read_campaign
from hdsim_evaluation.regression.pairing import rows_by_key, same_failures

GATES = ("any", "at_fault", "new")
ENDINGS = {
    "stack_error": "raised an error or crashed",
    "stack_timeout": "gave no answer in time",
    "deviated": "left its route",
    "stalled": "stood with a free road",
    "condition": "failed a condition of its scenario",
}
NAMED = 3  # collisions that a reason names


Folder = str | os.PathLike[str]


def check_gate(fail_on: str | None, baseline: Folder | None, out: Folder | None = None) -> None:
    """Refuse bad flags and a bad baseline before any work. `out` is where the campaign itself will go."""
    gate = None if fail_on is None else _gate_named(fail_on)
    if baseline is None:
        if gate == "new":
            raise InputError("--fail-on new needs --baseline DIR: the campaign whose failures are already known.")
    elif gate != "new":
        raise InputError(f"--baseline '{baseline}' is used only by --fail-on new.")
    elif out is not None and campaign_folder(baseline).resolve() == campaign_folder(out).resolve():
        raise InputError(f"--baseline '{baseline}' is also --out. A campaign cannot be its own baseline.")
    elif is_empty(read_campaign(baseline).episodes):
        raise InputError(f"--baseline '{baseline}' has no episode that could be scored.")


def apply_gate(document: dict[str, Any], fail_on: str | None, baseline: Folder | None) -> dict[str, Any] | None:
    """The `gate` of campaign.json, from the rest of it and flags that have passed `check_gate`."""
    if fail_on is None:
        return None
    gate = _gate_named(fail_on)
    known = _Known(read_campaign(baseline)) if gate == "new" and baseline is not None else None
    collisions, endings, failing = list[Failure](), Counter[str](), []
    for row in rows_of(document):
        charged, ending = _charges(row, gate, known)
        collisions += charged
        endings.update([ending] if ending else [])
        if charged or ending:
            failing.append(row.path)
    reasons = [_about_collisions(collisions, gate)] if collisions else []
    reasons += [f"The stack {ENDINGS[name]} in {_counted(count, 'episode')}." for name, count in endings.items()]
    if is_empty(rows_of(document)):
        reasons.append("The campaign is empty: no episode could be scored.")
    return {"fail_on": gate, "passed": not reasons, "reasons": reasons, "failing": failing}


def rows_of(document: dict[str, Any]) -> Iterator[Row]:
    """One at a time, from the content of campaign.json."""
    return map(Row.model_validate, document["episodes"])


def is_empty(rows: Iterable[Row]) -> bool:
    return all(row.driving_score is None or row.status == "simulator_error" for row in rows)


class _Known:
    """What a baseline already holds against the stack."""

    def __init__(self, baseline: Campaign) -> None:
        self._rows = {key: row for key, row in rows_by_key(baseline).items() if not row.broke_off}
        self._by_id = {failure.id: failure for row in baseline.episodes for failure in row.collisions}
        self._by_kind = defaultdict(list)
        for row in baseline.episodes:
            for failure in row.collisions:
                self._by_kind[row.map, failure.type, failure.place].append(failure)

    def has_collision(self, row: Row, failure: Failure) -> bool:
        """With no episode to pair with, as in a search that went another way, one of its type and place will do."""
        if row.key in self._rows:
            earlier = [same_failures(self._rows[row.key], row).get(failure.id)]
        else:
            earlier = [self._by_id.get(row.case_failure or ""), *self._by_kind[row.map, failure.type, failure.place]]
        return any(each and not _is_worse(failure, each) for each in earlier)

    def has_ending(self, row: Row) -> bool:
        return row.key in self._rows and self._rows[row.key].bad_ending == row.bad_ending


def _is_worse(failure: Failure, earlier: Failure) -> bool:
    now, then = failure.verdict, earlier.verdict
    return bool(now and then and VERDICTS.index(now) < VERDICTS.index(then))


def _charges(row: Row, gate: str, known: _Known | None) -> tuple[list[Failure], str | None]:
    """The collisions and the ending of an episode that fail the gate."""
    fault = row.status if row.status in STACK_FAULTS else None
    if gate == "at_fault":
        return [failure for failure in row.collisions if failure.verdict == "at_fault"], fault
    if known:
        collisions = [failure for failure in row.collisions if not known.has_collision(row, failure)]
        return collisions, fault if known.has_ending(row) else row.bad_ending
    return row.collisions, row.bad_ending


def _gate_named(name: str) -> str:
    gate = str(name).strip().lower().replace("-", "_")
    if gate not in GATES:
        raise InputError(f"Unknown --fail-on '{name}'. {suggest(gate, GATES)}")
    return gate


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _about_collisions(collisions: list[Failure], gate: str) -> str:
    which = {"any": "", "at_fault": " in which it was at fault", "new": " that the baseline lacks, or blames less"}
    named = "; ".join(f"{failure.id} ({failure})" for failure in collisions[:NAMED])
    more = f"; and {len(collisions) - NAMED} more" if len(collisions) > NAMED else ""
    return f"The stack had {_counted(len(collisions), 'collision')}{which[gate]}: {named}{more}."
