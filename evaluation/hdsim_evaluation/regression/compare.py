"""Compares two campaigns (`hdsim compare`): what a change to the stack fixed, broke, and never put to the test."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.errors import InputError
from hdsim_evaluation import campaign_file
from hdsim_evaluation.campaign_file import Campaign, Failure, PathLike, Row, broke_off, collisions
from hdsim_evaluation.metrics.statistics import bounded_mean
from hdsim_evaluation.regression import baseline
from hdsim_evaluation.regression.baseline import lists_violations, rows_by_key
from hdsim_evaluation.regression.hazard import why_not_met
from hdsim_evaluation.regression.paired_test import is_chosen, paired_collisions
from hdsim_evaluation.regression.problems import Problem, bad_ending, problems
from hdsim_sim.saved_episode import SavedEpisode

FORMAT = 1
GROUPS = ("fixed", "broke", "still_failing", "not_encountered", "only_in_b")

# These flags are expected to differ, or change no result.
_HARMLESS = ("stack", "stack_arg", "stack_process", "stack_timeout", "record", "explain", "fail_on", "baseline")
_OF_THE_OTHER_STACK = ("against", "against_arg")

_LISTED = ("id", "type", "place", "verdict", "t", "other", "cause", "to_fix", "relative_speed", "delta_v", "harm")

Side = tuple[Row | None, Failure | None]  # an episode of one campaign, and a collision in it
Sorted = Iterator[tuple[str, Side, Side, str | None]]  # one of GROUPS, the sides of A and B, and a note
Pair = tuple[Row | None, Row]  # an episode of A, or None for a case that was cut from it, and that of B


class Added(NamedTuple):
    """The episodes run so that two searches pair, by key. Their paths are relative to their stack's search."""

    a: dict[str, Row]
    b: dict[str, Row]
    warnings: list[str]
    folder: str


def compare(a: PathLike, b: PathLike, added: Added | None = None) -> dict[str, Any]:
    """From campaign `a` to campaign `b`: the document that `hdsim compare --json` prints."""
    before, after = campaign_file.read_campaign(a), campaign_file.read_campaign(b)
    for given, campaign in ((a, before), (b, after)):
        if not campaign["episodes"]:
            raise InputError(f"'{given}' has no episodes to compare.")
    if before["mode"] == "cases" and after["mode"] != "cases":
        raise InputError(f"'{a}' is a campaign of cases and '{b}' is not. Name the campaign that they came from first.")
    through_cases = _holds_cases(after) and not _holds_cases(before)
    folders = campaign_file.campaign_folder(a), campaign_file.campaign_folder(b)
    sides = {"a": before, "b": after}
    sizes = {side: len(campaign["episodes"]) for side, campaign in sides.items()}
    chosen = {side: set(rows_by_key(campaign)) for side, campaign in sides.items() if is_chosen(campaign)}
    if added:
        before, after = _with(before, added.a), _with(after, added.b)
    later = rows_by_key(after)
    pairs: list[Pair] = [(row, later[key]) for key, row in rows_by_key(before).items() if key in later]
    if through_cases:
        ids = {failure["id"] for row in before["episodes"] for failure in collisions(row)}
        if not (paired := sum(row.get("case_failure") in ids for row in after["episodes"])):
            raise InputError(f"None of the cases in '{b}' was cut from a failure of '{a}'.")
        pairs += [(None, row) for row in after["episodes"]]
    elif not (paired := len(pairs)):
        differences = _differences(before, after) or "Their flags are the same, so a map, route or case changed."
        differences = " ".join([differences, *(added.warnings if added else ())])
        raise InputError(f"No episode of '{a}' pairs with one of '{b}'. {differences}")
    groups = {name: list[dict[str, Any]]() for name in GROUPS}
    for name, in_a, in_b, note in (_sort_through_cases if through_cases else _sort_by_key)(before, after, folders):
        groups[name].append(_entry(in_a, in_b, note))
    same_rules = before["flags"].get("rules") == after["flags"].get("rules")
    return {
        "format": FORMAT,
        "a": str(a),
        "b": str(b),
        "episodes": sizes | {"paired": paired},
        "union": added and {"added_to_a": len(added.a), "added_to_b": len(added.b), "folder": added.folder},
        **groups,
        "groups": _by_group(groups),
        "collisions": paired_collisions([(old, new) for old, new in pairs if old], chosen),
        "endings": _changed_endings(pairs),
        "violations": _changed_violations(pairs),
        "score": _score_change(pairs) if same_rules else None,
        "warnings": [*(added.warnings if added else ()), *_warnings(before, after, paired, through_cases)],
    }


def _with(campaign: Campaign, rows: dict[str, Row]) -> Campaign:
    return campaign | {"episodes": list((rows_by_key(campaign) | rows).values())}


def _by_group(entries: dict[str, list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """For each group of failures, how many broke, were fixed, and so on. Those in which most broke come first."""
    counts = defaultdict[str, dict[str, int]](lambda: dict.fromkeys(GROUPS, 0))
    for name, some in entries.items():
        for entry in some:
            counts[entry["group"]][name] += 1
    order = sorted(counts, key=lambda group: (-counts[group]["broke"], -sum(counts[group].values()), group))
    return [{"group": group, **counts[group]} for group in order]


def _entry(a: Side, b: Side, note: str | None) -> dict[str, Any]:
    """One collision's entry in the comparison. It is named after the failure in A, if there is one."""
    named = a[1] or b[1]
    assert named
    entry: dict[str, Any] = {"id": named["id"], "type": named["type"], "place": named["place"], "note": note}
    entry["group"] = (b[1] or named)["group"]
    for side, (row, failure) in (("a", a), ("b", b)):
        listed = failure and {name: failure.get(name) for name in _LISTED}
        entry[side] = row and {"path": row["path"], "status": row["status"], "failure": listed}
    return entry


def _change(earlier: Failure, failure: Failure) -> str | None:
    changes = [(earlier["verdict"], failure["verdict"]), (earlier["type"], failure["type"])]
    if earlier["verdict"] == failure["verdict"]:
        words = {True: "to fix", False: "not to fix"}
        changes.append((words[earlier["to_fix"]], words[failure["to_fix"]]))
    return "; ".join(f"was {old}, is {new}" for old, new in changes if old != new) or None


def _sort_by_key(before: Campaign, after: Campaign, folders: tuple[Path, Path]) -> Sorted:
    earlier_rows, later_rows = rows_by_key(before), rows_by_key(after)
    for key, old in earlier_rows.items():
        new = later_rows.get(key)
        again = baseline.same_failures(old, new) if new else {}
        for failure in collisions(old):
            if failure not in again.values():
                reason = _why_not_met(failure, old, new, folders) if new else "B has no such episode"
                yield "not_encountered" if reason else "fixed", (old, failure), (new, None), reason
        for failure in collisions(new) if new else []:
            if earlier := again.get(failure["id"]):
                yield "still_failing", (old, earlier), (new, failure), _change(earlier, failure)
            elif old["status"] == "simulator_error":
                yield "only_in_b", (old, None), (new, failure), "the simulator failed in A"
            else:
                sooner = old["status"] != "completed" and old["simulated_s"] < failure["t"]
                note = f"A had ended by then ({old['status']}, {old['simulated_s']:.1f} s)" if sooner else None
                yield "broke", (old, None), (new, failure), note
    for key, new in later_rows.items():
        for failure in collisions(new) if key not in earlier_rows else []:
            yield "only_in_b", (None, None), (new, failure), "A has no such episode"


def _holds_cases(campaign: Campaign) -> bool:
    """Whether it ran cases that were cut from failures, unlike other scenarios."""
    return any(row.get("case_failure") for row in campaign["episodes"])


def _sort_through_cases(before: Campaign, after: Campaign, folders: tuple[Path, Path]) -> Sorted:
    cases = defaultdict(list)
    for row in after["episodes"]:
        cases[row.get("case_failure")].append(row)
    for old in before["episodes"]:
        for failure in collisions(old):
            own_cases = cases.pop(failure["id"], [])
            if crashed := next(filter(collisions, own_cases), None):
                again = min(crashed["failures"], key=lambda each: each["id"] != failure["id"])
                yield "still_failing", (old, failure), (crashed, again), _change(failure, again)
            elif own_cases:
                reasons = [(_why_not_met(failure, old, case, folders), case) for case in own_cases]
                reason, case = min(reasons, key=lambda each: each[0] or "")
                yield "not_encountered" if reason else "fixed", (old, failure), (case, None), reason
            else:
                yield "not_encountered", (old, failure), (None, None), "B has no case of it"
    for row in chain(*cases.values()):
        for failure in collisions(row):
            yield "only_in_b", (None, None), (row, failure), "its case is not from A"


def _changed_endings(pairs: list[Pair]) -> list[dict[str, Any]]:
    """Episodes in which the stack began or ceased to fail in some other way than by colliding."""
    return [
        {"path": new["path"], "a": old and (bad_ending(old) or old["status"]), "b": bad_ending(new) or new["status"]}
        for old, new in pairs
        if (old and bad_ending(old)) != bad_ending(new) and new["status"] != "simulator_error"
    ]


def _changed_violations(pairs: list[Pair]) -> dict[str, list[dict[str, str]]]:
    """The violations, grouped by how they changed. One is `gone` only if B got as far as A, without stalling."""
    groups = {name: list[dict[str, str]]() for name in ("came", "worse", "gone", "still", "not_reached")}

    def add(name: str, row: Row, problem: Problem) -> None:
        groups[name].append({"path": row["path"], "kind": problem.kind, "text": problem.text})

    for old, new in pairs:
        then, now = ([each for each in problems(row) if each.is_violation] if row else [] for row in (old, new))
        for problem, earlier in zip(now, baseline.same_problems(now, then), strict=True):
            if earlier:
                then.remove(earlier)
            if earlier and baseline.is_worse(problem, earlier):
                add("worse", new, baseline.against_earlier(problem, earlier))
            else:
                add("still" if earlier else "came", new, problem)
        for problem in then:
            assert old
            add("gone" if _got_as_far(old, new) else "not_reached", old, problem)
    return groups


def _got_as_far(old: Row, new: Row) -> bool:
    if broke_off(new) or bad_ending(new) in ("stalled", "deviated"):
        return False
    return new["status"] == "completed" or (new["route_completion"] or 0.0) >= (old["route_completion"] or math.inf)


def _score_change(pairs: list[Pair]) -> dict[str, Any] | None:
    scored = [
        (old["driving_score"], new["driving_score"], (old["map"], old["route"]))
        for old, new in pairs
        if old and old["driving_score"] is not None and new["driving_score"] is not None
    ]
    change = bounded_mean([b - a for a, b, _ in scored], [route for *_, route in scored], (-100.0, 100.0))
    if change is None:
        return None
    mean = sum(a for a, *_ in scored) / len(scored)
    return {"a": mean, "b": mean + change.mean, "change": asdict(change)}


def _differences(before: Campaign, after: Campaign) -> str:
    names = [name for name in before["flags"] | after["flags"] if name not in (*_HARMLESS, *_OF_THE_OTHER_STACK)]
    differences = [
        f"--{name.replace('_', '-')} is {before['flags'].get(name)!r} in A and {after['flags'].get(name)!r} in B"
        for name in names
        if before["flags"].get(name) != after["flags"].get(name)
    ]
    return f"Besides the stack, {'; '.join(differences)}." if differences else ""


def _warnings(before: Campaign, after: Campaign, paired: int, through_cases: bool) -> list[str]:
    warnings = [] if through_cases else [_differences(before, after)]
    for name, campaign in (("A", before), ("B", after)):
        total = len(campaign["episodes"])
        if paired < total and not (through_cases and name == "A"):
            warnings.append(f"{total - paired} of the {total} episodes of {name} have no pair.")
        if faults := sum(row["status"] == "simulator_error" for row in campaign["episodes"]):
            warnings.append(f"The simulator failed in {faults} of the {total} episodes of {name}; they do not count.")
        if not lists_violations(campaign) and (lists_violations(before) or lists_violations(after)):
            warnings.append(
                f"{name} is from a release that noted only red lights, stop signs and how an episode ended."
            )
    if not through_cases and before["flags"].get("rules") != after["flags"].get("rules"):
        warnings.append("Scores under different rules are not compared.")
    return [warning for warning in warnings if warning]


def _why_not_met(failure: Failure, before: Row, after: Row, folders: tuple[Path, Path]) -> str | None:
    def records() -> tuple[SavedEpisode, SavedEpisode]:
        return SavedEpisode(folders[0] / before["path"]), SavedEpisode(folders[1] / after["path"])

    return why_not_met(failure, after, records, "B")
