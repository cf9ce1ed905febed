"""Matches the episodes, collisions and violations of two campaigns, and tells which are new against a baseline."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter

from hdsim_evaluation.campaign_file import STACK_FAULTS, Campaign, Failure, Row, broke_off, collisions
from hdsim_evaluation.regression.problems import Problem, compared_problems, problems
from hdsim_evaluation.verdicts import VERDICTS

SAME_MOMENT = 10.0  # s within which collisions match; later, one id may be another vehicle in the other run
SAME_SPOT = 30.0  # m within which two violations count as at one place
WORSE = 1.25  # a violation is worse if it exceeds its earlier size by this factor
AND_BY = {"speed": 1.5, "duration": 5.0, "distance": 10.0}  # and by so many m/s, s or m on top
SCORED_BY = ("rules", "duration", "after_collision")  # two scores compare only if these flags agree

_kind = itemgetter("type", "place")

# Tests of whether two collisions are the same, surest first. An id does not do: it only means the n-th collision.
_LIKENESSES: tuple[Callable[[Failure, Failure], bool], ...] = (
    lambda a, b: a["other"] == b["other"] and _kind(a) == _kind(b),
    lambda a, b: a["other"] == b["other"] and (a["place"] == b["place"] or abs(a["t"] - b["t"]) < SAME_MOMENT),
    lambda a, b: _kind(a) == _kind(b),
)


class Baseline:
    """The problems that are known already, for `--fail-on new`."""

    def __init__(self, baseline: Campaign, flags: dict[str, object]) -> None:
        """`flags` are those of the campaign that is compared with the baseline."""
        rows = baseline["episodes"]
        self._rows = {key: row for key, row in rows_by_key(baseline).items() if not broke_off(row)}
        self._by_id = {failure["id"]: failure for row in rows for failure in collisions(row)}
        self._by_kind = defaultdict(list)
        self._violations = defaultdict(list)
        for row in rows:
            for problem in problems(row):
                if problem.failure:
                    self._by_kind[row["map"], _kind(problem.failure)].append(problem.failure)
                elif problem.violation:
                    self._violations[row["map"], problem.kind, problem.violation["place"]].append(problem)
        self.lists_violations = lists_violations(baseline)
        self._scores_compare = all(baseline["flags"].get(name) == flags.get(name) for name in SCORED_BY)

    def new_among(self, row: Row, found: Sequence[Problem]) -> list[Problem]:
        """The problems that are new or worse. In an episode with no pair, any of the same kind and place is known."""
        if pair := self._rows.get(row["key"]):
            known = same_problems(found, [each for each in problems(pair) if each.kind not in STACK_FAULTS])
        else:
            known = [self._similar(row, each) for each in found]
        new = []
        for problem, earlier in zip(found, known, strict=True):
            if problem.failure:
                new += [problem] * (not self._has(row, problem.failure))
            elif not earlier:
                new.append(problem)
            elif is_worse(problem, earlier):
                new.append(against_earlier(problem, earlier))
        return new

    def _similar(self, row: Row, problem: Problem) -> Problem | None:
        """A baseline's violation of the same kind at the same place: one that is no smaller, if there is one."""
        place = problem.violation["place"] if problem.violation else None
        return min(self._violations[row["map"], problem.kind, place], key=partial(is_worse, problem), default=None)

    def _has(self, row: Row, failure: Failure) -> bool:
        if pair := self._rows.get(row["key"]):
            earlier = [same_failures(pair, row).get(failure["id"])]
        else:
            earlier = [self._by_id.get(row.get("case_failure") or ""), *self._by_kind[row["map"], _kind(failure)]]
        return any(each and not _is_blamed_more(failure, each) for each in earlier)

    def scores(self, row: Row) -> tuple[float, float] | None:
        """The baseline's score and this one, if comparable. Being held up by traffic is not the stack's doing."""
        pair = self._rows.get(row["key"])
        if not (pair and self._scores_compare) or row["blocked_by"] == "traffic":
            return None
        then, now = pair["driving_score"], row["driving_score"]
        return None if then is None or now is None else (then, now)


class OtherStackAsBaseline:
    """The problems that the stack of --against does not pass either, for `--fail-on new`."""

    lists_violations = True

    def new_among(self, row: Row, found: Sequence[Problem]) -> list[Problem]:
        """The regressions. As in every gate, a fault of the stack always counts."""
        new = [problem for problem, comparison in compared_problems(row) if comparison["standing"] == "regression"]
        return [problem for problem in found if problem in new or problem.kind in STACK_FAULTS]

    def scores(self, row: Row) -> tuple[float, float] | None:
        """The other's score and this one. Where the stack has a problem, its standing decides instead."""
        if "against" not in row or row["against"]["untested"] or problems(row) or row["blocked_by"] == "traffic":
            return None
        then, now = row["against"]["driving_score"], row["driving_score"]
        return None if then is None or now is None else (then, now)


def _is_blamed_more(failure: Failure, earlier: Failure) -> bool:
    now, then = (VERDICTS.index(each["verdict"]) for each in (failure, earlier))
    return now < then or (failure["to_fix"] and not earlier["to_fix"])


def lists_violations(campaign: Campaign) -> bool:
    """Whether the campaign's rows list violations. Those of hdsim 0.1 do not."""
    return all("violations" in row for row in campaign["episodes"])


def rows_by_key(campaign: Campaign) -> dict[str, Row]:
    return {row["key"]: row for row in campaign["episodes"]}


def same_failures(before: Row, after: Row) -> dict[str, Failure]:
    """For the id of each collision in `after` that also happened in `before`, that earlier one."""
    left, matched = list(collisions(before)), dict[str, Failure]()
    for alike in _LIKENESSES:
        for failure in collisions(after):
            earlier = next((each for each in left if alike(each, failure)), None)
            if earlier and failure["id"] not in matched:
                matched[failure["id"]] = earlier
                left.remove(earlier)
    return matched


def same_problems(found: Sequence[Problem], others: Sequence[Problem]) -> list[Problem | None]:
    """For each problem, the same one among `others`, which each count once. Judged collisions match nothing here."""
    left, matched = list(others), dict[int, Problem]()
    for may_be_worse in (False, True):
        for number, problem in enumerate(found):
            same = [each for each in left if _is_same(problem, each) and (may_be_worse or not is_worse(problem, each))]
            if same and number not in matched and not problem.failure:
                matched[number] = min(same, key=partial(_distance, problem))
                left.remove(matched[number])
    return [matched.get(number) for number in range(len(found))]


def _distance(a: Problem, b: Problem) -> float:
    if a.violation and b.violation:
        return math.dist((a.violation["x"], a.violation["y"]), (b.violation["x"], b.violation["y"]))
    return 0.0


def _is_same(a: Problem, b: Problem) -> bool:
    if a.violation and b.violation:
        return a.kind == b.kind and (a.violation["place"] == b.violation["place"] or _distance(a, b) < SAME_SPOT)
    return a.kind == b.kind and (a.kind != "condition" or a.text.partition(" (it")[0] == b.text.partition(" (it")[0])


def is_worse(problem: Problem, earlier: Problem) -> bool:
    """Whether a violation is clearly larger, by any size that both have."""
    now, then = (each.violation.get("size", {}) if each.violation else {} for each in (problem, earlier))
    return any(now[name] > WORSE * then[name] + by for name, by in AND_BY.items() if name in now and name in then)


def against_earlier(problem: Problem, earlier: Problem) -> Problem:
    """The problem, with a sentence added on how it was before."""
    then = (earlier.violation["text"] if earlier.violation else earlier.text).removeprefix("The stack ")
    return problem._replace(text=f"{problem.text} That is worse than before, when it {then}")
