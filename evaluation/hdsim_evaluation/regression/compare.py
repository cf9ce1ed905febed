"""Compares two campaigns (`hdsim compare`): what a change to the stack fixed, broke, and never put to the test."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim.metrics.tracks import OTHER_LEVEL
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim.recording.parquet import to_numpy
from hdsim_evaluation import campaign_file
from hdsim_evaluation.campaign_file import Campaign, Failure, PathLike, Row, broke_off, collisions
from hdsim_evaluation.metrics.statistics import bounded_mean
from hdsim_evaluation.regression import baseline
from hdsim_evaluation.regression.baseline import lists_violations, rows_by_key
from hdsim_evaluation.regression.problems import Problem, bad_ending, hardly_moved, phrase, problems
from hdsim_sim.saved_episode import SavedEpisode

FORMAT = 1
GROUPS = ("fixed", "broke", "still_failing", "not_encountered", "only_in_b")

# These flags are expected to differ, or change no result.
_HARMLESS = ("stack", "stack_arg", "stack_process", "stack_timeout", "record", "explain", "fail_on", "baseline")

_LISTED = ("id", "type", "place", "verdict", "t", "other", "cause", "to_fix", "relative_speed", "delta_v", "harm")

Side = tuple[Row | None, Failure | None]  # an episode of one campaign, and a collision in it
Sorted = Iterator[tuple[str, Side, Side, str | None]]  # one of GROUPS, the sides of A and B, and a note
Pair = tuple[Row | None, Row]  # an episode of A, or None for a case that was cut from it, and that of B

NEAR_PLACE = 20.0  # m from A's crash, within which the stack in B came to the same place
NEAR_ACTOR = 30.0  # m within which the other party counts as met, while the stack is within ABOUT_THE_PLACE
ABOUT_THE_PLACE = 50.0  # m
PAST = 5.0  # m beyond its nearest point, at which the stack has passed the place
STOPPED = 0.5  # m/s
# Violations by which a stack may miss a hazard without being any better.
DODGES = ("stall", "needless_braking", "off_road", "off_route", "wrong_way", "straddling")


def compare(a: PathLike, b: PathLike) -> dict[str, Any]:
    """From campaign `a` to campaign `b`: the document that `hdsim compare --json` prints."""
    before, after = campaign_file.read_campaign(a), campaign_file.read_campaign(b)
    for given, campaign in ((a, before), (b, after)):
        if not campaign["episodes"]:
            raise InputError(f"'{given}' has no episodes to compare.")
    if before["mode"] == "cases" and after["mode"] != "cases":
        raise InputError(f"'{a}' is a campaign of cases and '{b}' is not. Name the campaign that they came from first.")
    through_cases = _holds_cases(after) and not _holds_cases(before)
    folders = campaign_file.campaign_folder(a), campaign_file.campaign_folder(b)
    later = rows_by_key(after)
    pairs: list[Pair] = [(row, later[key]) for key, row in rows_by_key(before).items() if key in later]
    if through_cases:
        ids = {failure["id"] for row in before["episodes"] for failure in collisions(row)}
        if not (paired := sum(row.get("case_failure") in ids for row in after["episodes"])):
            raise InputError(f"None of the cases in '{b}' was cut from a failure of '{a}'.")
        pairs += [(None, row) for row in after["episodes"]]
    elif not (paired := len(pairs)):
        differences = _differences(before, after) or "Their flags are the same, so a map, route or case changed."
        raise InputError(f"No episode of '{a}' pairs with one of '{b}'. {differences}")
    groups = {name: list[dict[str, Any]]() for name in GROUPS}
    for name, in_a, in_b, note in (_sort_through_cases if through_cases else _sort_by_key)(before, after, folders):
        groups[name].append(_entry(in_a, in_b, note))
    same_rules = before["flags"].get("rules") == after["flags"].get("rules")
    return {
        "format": FORMAT,
        "a": str(a),
        "b": str(b),
        "episodes": {"a": len(before["episodes"]), "b": len(after["episodes"]), "paired": paired},
        **groups,
        "endings": _changed_endings(pairs),
        "violations": _changed_violations(pairs),
        "score": _score_change(pairs) if same_rules else None,
        "warnings": _warnings(before, after, paired, through_cases),
    }


def _entry(a: Side, b: Side, note: str | None) -> dict[str, Any]:
    """One collision's entry in the comparison. It is named after the failure in A, if there is one."""
    named = a[1] or b[1]
    assert named
    entry: dict[str, Any] = {"id": named["id"], "type": named["type"], "place": named["place"], "note": note}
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
                reason = why_not_met(failure, old, new, folders) if new else "B has no such episode"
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
                again = crashed["failures"][0]
                yield "still_failing", (old, failure), (crashed, again), _change(failure, again)
            elif own_cases:
                reasons = [(why_not_met(failure, old, case, folders), case) for case in own_cases]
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
    names = [name for name in before["flags"] | after["flags"] if name not in _HARMLESS]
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
    if before["mode"] == after["mode"] == "search" and paired < len(before["episodes"]):
        warnings.append("A search goes where each stack is weak. To test B on A's failures, use `hdsim shrink`.")
    if not through_cases and before["flags"].get("rules") != after["flags"].get("rules"):
        warnings.append("Scores under different rules are not compared.")
    return [warning for warning in warnings if warning]


def why_not_met(failure: Failure, before: Row, after: Row, folders: tuple[Path, Path]) -> str | None:
    """Why B did not meet the hazard that A crashed into, or None if it did and came through."""
    ended = f"B ended before it was through ({bad_ending(after) or after['status']}, {after['simulated_s']:.1f} s)"
    if broke_off(after):
        return f"B ended with a {after['status'].replace('_', ' ')}"
    if dodged := [problem.kind for problem in problems(after) if problem.kind in DODGES]:
        return ended if bad_ending(after) else f"in B the stack {phrase(dodged[0])}"
    if hardly_moved(after):
        return "in B the stack hardly moved"
    if after.get("encountered") is not None:  # a case knows its own hazard
        if not after.get("encountered"):
            return "the stack did not meet the case's hazard"
        return ended if after["status"] == "collided" else None
    if after["status"] != "completed" and after["simulated_s"] < failure["t"]:
        return ended
    try:
        crashed = _track(SavedEpisode(folders[0] / before["path"]), EGO_ID)
        episode = SavedEpisode(folders[1] / after["path"])
        own, other = _track(episode, EGO_ID), _track(episode, -1 if failure["other"] is None else failure["other"])
    except InputError:
        return "it takes both recordings to tell, and one is missing or damaged"
    to_place = _distances(own, crashed[np.abs(crashed[:, 0] - failure["t"]).argmin()])
    through = after["status"] == "completed" or to_place[-1] > to_place.min() + PAST
    stood = (np.abs(own[:, 4]) < STOPPED) & (to_place <= NEAR_PLACE) & (own[:, 0] >= failure["t"])
    waited = stood.any() and after["status"] != "collided"
    if to_place.min() > NEAR_PLACE:
        return "the stack never came near that place" if through else ended
    if not (through or waited):
        return ended
    _, rows, other_rows = np.intersect1d(own[:, 0], other[:, 0], return_indices=True)
    met = (_distances(own[rows], other[other_rows]) < NEAR_ACTOR) & (to_place[rows] < ABOUT_THE_PLACE)
    return None if met.any() else f"actor {failure['other']} was not near when the stack came there"


def _track(episode: SavedEpisode, actor: int) -> Floats:
    """Rows of t, x, y, z, speed."""
    rows = episode.table(
        TRAJECTORIES_FILE, columns=["t", "x", "y", "z", "speed"], where=("id", lambda ids: ids == actor)
    )
    if actor == EGO_ID and not len(rows):
        raise InputError(f"'{episode.folder}' has no track of the stack.")
    return np.column_stack([to_numpy(column) for column in rows.columns])


def _distances(a: Floats, b: Floats) -> Floats:
    """Distances between track rows: infinite between two levels of a bridge. A slope of up to 10% is one level."""
    flat = np.hypot(a[..., 1] - b[..., 1], a[..., 2] - b[..., 2])
    return np.where(np.abs(a[..., 3] - b[..., 3]) < OTHER_LEVEL + 0.1 * flat, flat, np.inf)
