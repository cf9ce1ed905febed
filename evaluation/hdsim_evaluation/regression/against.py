"""Runs an episode with the other stack too, and tells which of the stack's problems are regressions.

A problem is a regression if the other stack was put to the same test and passed it, and if both do so every time.
"""

import traceback
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.recording.documents import Against, Comparison, Findings, Standing
from hdsim.stack.errors import sanitised_message
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_evaluation.campaign_file import STACK_FAULTS, Failure, Row, broke_off, episode_row
from hdsim_evaluation.findings import NO_FINDINGS, reviewed
from hdsim_evaluation.regression import hazard
from hdsim_evaluation.regression.baseline import is_worse, same_failures, same_problems
from hdsim_evaluation.regression.other_stack import OtherStack
from hdsim_evaluation.regression.problems import Problem, problems, why_untested
from hdsim_sim.episode import simulate
from hdsim_sim.record import EpisodeRecord, MemoryRecord
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.user_stack import imported_files

# Runs of each stack that must agree. Two equal stacks that fail at random do so with a chance of 4 ** -RUNS at most.
RUNS = 8
RUNS_AFTER_A_TIMEOUT = 2  # each takes --stack-timeout
AFTERMATH = 5.0  # s after a problem, from which the other stack's violations are no way round it
APART = 0.05  # m between two drives, from which they differ
LINES = ("red_light", "stop_sign")
NAME = "the other stack"

Run = Callable[[EpisodeSettings, bool], MemoryRecord]  # runs the episode with these settings, with or without a review


class PairedEpisode:
    """An episode that has been judged, and the same one with the other stack."""

    def __init__(self, episode: EpisodeRecord, settings: EpisodeSettings, other: OtherStack, run: Run) -> None:
        assert episode.findings
        self._episode, self._findings, self._other, self._run = episode, episode.findings, other, run
        self._settings = settings.model_copy(update={"record": True})
        self._row = _row_of(episode, episode.findings)
        self._runs = {"stack": 1, "other": 0}
        self.theirs: MemoryRecord | None = None  # None if the simulator failed

    def compare(self) -> Against:
        """Add `against` to the episode's findings, and `regression` to each failure."""
        found = problems(self._row)
        try:
            self.theirs = self._run_other()
            comparisons = self._confirmed(found, self._compared(found, self.theirs))
            outcome = self._outcome(self.theirs)
        except (InputError, OSError):
            raise
        except Exception:  # the stack's own episode still counts
            self.theirs, why = None, f"the simulator failed with {NAME}"
            comparisons = [_comparison(problem, "untested", why) for problem in found]
            outcome = {"status": "simulator_error", "error": sanitised_message(traceback.format_exc()), "untested": why}
            outcome |= {"driving_score": None, "collisions": [], "violations": [], "differs_from": None}
        with self._other.driving():
            if imported := imported_files():
                self._episode.summary["against_files"] = imported
        standings = (each["standing"] for each, problem in zip(comparisons, found, strict=True) if problem.failure)
        for failure, standing in zip(self._findings["failures"], standings, strict=False):
            failure["regression"] = standing == "regression"
        about = {"stack": self._other.stack, "stack_args": self._other.args, "runs": self._runs}
        self._findings["against"] = against = cast(Against, about | outcome | {"problems": comparisons})
        return against

    def _run_other(self, review: bool = True) -> MemoryRecord:
        self._runs["other"] += 1
        with self._other.driving():
            return self._run(self._other.in_place_of(self._settings), review)

    def _outcome(self, theirs: MemoryRecord) -> dict[str, Any]:
        row = _row_of(theirs)
        untested = f"it ended with a {row['status'].replace('_', ' ')}" if broke_off(row) else None
        return {
            **{name: row.get(name) for name in ("status", "error", "driving_score", "violations")},
            "collisions": _collisions(theirs),
            "untested": untested or why_untested(row, excused=True),
            "differs_from": _first_difference(self._episode, theirs),
        }

    def _compared(self, found: Sequence[Problem], theirs: MemoryRecord) -> list[Comparison]:
        row, compared = _row_of(theirs), []
        for problem, is_shared in zip(found, _in_both(found, self._row, row), strict=True):
            why = None if is_shared else self._why_not_passed(problem, theirs, row)
            compared.append(_comparison(problem, "shared" if is_shared else "untested" if why else "regression", why))
        return compared

    def _why_not_passed(self, problem: Problem, theirs: MemoryRecord, row: Row) -> str | None:
        if broke_off(row):
            return f"{NAME} ended with a {row['status'].replace('_', ' ')}"
        records = self._episode, theirs
        if problem.violation:
            row = self._with_its_own_violations(row, problem.violation["t"])
            return hazard.why_not_reached(problem.violation, row, lambda: records, NAME)
        if not (failure := problem.failure):
            if row["status"] == "collided" and row["simulated_s"] < self._row["simulated_s"]:
                return f"{NAME} had collided by then"
            return None if problem.kind in STACK_FAULTS else why_untested(row, excused=True)
        if crash := next((each for each in row["failures"] if each["t"] < failure["t"] + AFTERMATH), None):
            return f"{NAME} collided with actor {crash['other']} at {crash['t']:.1f} s"
        why = hazard.why_not_met(failure, self._with_its_own_violations(row, failure["t"]), lambda: records, NAME)
        return why or (None if row.get("encountered") else self._why_off_time(failure, theirs, row))

    def _with_its_own_violations(self, row: Row, t: float) -> Row:
        """The other's row with only the violations by which it may have got round what happened at `t`."""
        found = [each for each in problems(row) if each.violation]
        shared = _in_both(found, row, self._row)
        own = (each.violation for each, is_shared in zip(found, shared, strict=True) if not is_shared)
        return row | {"violations": [each for each in own if each and each["t"] < t + AFTERMATH]}

    def _why_off_time(self, failure: Failure, theirs: MemoryRecord, row: Row) -> str | None:
        """A stack that comes earlier or later misses the other party by luck, unless that is why it came then."""
        lines = [each for each in problems(self._row) if each.violation and each.kind in LINES]
        lines = [each for each in lines if each.violation and 0.0 <= failure["t"] - each.violation["t"] < AFTERMATH]
        if failure["type"] == "struck_from_behind" or not all(_in_both(lines, self._row, row)):
            return None  # a follower is there whenever the stack comes, and to wait at a line is the right response
        if hazard.is_abreast(failure, self._episode, theirs):
            return None
        timeline = tuple(done for done in theirs.timeline if getattr(done, "actor", None) != failure["other"])
        spec = EpisodeSpec(theirs.settings, theirs.route, timeline, theirs.programs)
        self._runs["other"] += 1
        with self._other.driving():
            alone = simulate(spec.with_settings(duration=theirs.summary["simulated_s"]), review=False)
        if hazard.was_on_course(failure["other"], theirs, alone):
            return None
        return f"{NAME} came at another time, and would have missed actor {failure['other']} without reacting"

    def _confirmed(self, found: Sequence[Problem], compared: list[Comparison]) -> list[Comparison]:
        """Run both stacks again for as long as any regression holds. Built-in stacks are known to repeat themselves."""
        held = {number: found[number] for number, each in enumerate(compared) if each["standing"] == "regression"}
        for run in range(2, 1 + (RUNS_AFTER_A_TIMEOUT if self._row["status"] == "stack_timeout" else RUNS)):
            for is_other, stack in enumerate((self._settings.stack, self._other.stack)):
                if not held or stack in BUILTIN_STACKS:
                    continue
                review = any(problem.is_violation or problem.kind == "condition" for problem in held.values())
                self._runs["stack"] += not is_other
                row = _row_of(self._run_other(review) if is_other else self._run(self._settings, review))
                again = _in_both(list(held.values()), self._row, row, however_mild=not is_other)
                for number, has_it in zip(list(held), again, strict=True):
                    if (has_it or broke_off(row)) if is_other else not has_it:
                        did = f"{NAME} did not pass" if is_other else "the stack did not do it"
                        compared[number] = _comparison(held.pop(number), "unrepeated", f"in run {run}, {did}")
        return compared


def _comparison(problem: Problem, standing: Standing, note: str | None) -> Comparison:
    return {"kind": problem.kind, "standing": standing, "note": note}


def _collisions(episode: EpisodeRecord) -> list[dict[str, Any]]:
    events = (event for event in episode.events if event["kind"] == "collision" and event["actors"][0] == EGO_ID)
    return [{name: each[name] for name in ("t", "type", "place")} | {"other": each["actors"][1]} for each in events]


def _row_of(episode: EpisodeRecord, findings: Findings | None = None) -> Row:
    """An episode's row. Without `findings`, its collisions are listed but not judged, which would take many runs."""
    row: Any = episode_row(episode.summary, findings or cast(Findings, NO_FINDINGS | reviewed(episode)))
    if findings is None:
        row["failures"] = [each | {"id": str(n), "verdict": None} for n, each in enumerate(_collisions(episode))]
    scenario: Any = episode.summary.get("scenario", {})
    return row | {"conditions": scenario.get("conditions", []), "encountered": scenario.get("encountered")}


def _in_both(found: Sequence[Problem], row: Row, other: Row, however_mild: bool = False) -> list[bool]:
    """For each of a row's problems, whether the other row has it too. A clearly milder violation is another one."""
    crashes = same_failures(other, row)
    return [
        problem.failure["id"] in crashes
        if problem.failure
        else same is not None and (however_mild or not is_worse(problem, same))
        for problem, same in zip(found, same_problems(found, problems(other)), strict=True)
    ]


def _first_difference(one: EpisodeRecord, other: EpisodeRecord) -> float | None:
    """When the two stacks' vehicles were first at different places, if ever."""
    a, b = (hazard.track(each, EGO_ID) for each in (one, other))
    a, b = a[: len(b)], b[: len(a)]
    apart = np.flatnonzero(np.hypot(a[:, 1] - b[:, 1], a[:, 2] - b[:, 2]) > APART)
    return round(float(a[apart[0], 0]), 3) if len(apart) else None
