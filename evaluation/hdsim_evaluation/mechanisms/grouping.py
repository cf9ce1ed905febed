"""Finds a failure's group: the first of several hypotheses about the stack that an experiment bears out.

A group depends only on the failure and its stack, so it is the same in a search, in a case and in a rerun.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.kinds import CAR
from hdsim.errors import InputError
from hdsim.recording.documents import Experiment, Mechanism
from hdsim.roads.tables import LEFT, RIGHT
from hdsim.stack.errors import StackError
from hdsim_drivers.perception.sensing import shows_hazards
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_evaluation.mechanisms.bench_tests import CAR_SIZE, BenchTests, Looks, bench_tests
from hdsim_evaluation.mechanisms.experiments import CREEPING, SATURATED, Experiments, Trial
from hdsim_evaluation.mechanisms.groups import AVOIDED, MILDER, OWN_RULES, SAME, group_by_type
from hdsim_evaluation.mechanisms.reruns import Change
from hdsim_evaluation.verdicts.counterfactuals import NotDeterministicError
from hdsim_evaluation.verdicts.crash import Crash, reconstruct, watched_forks
from hdsim_evaluation.verdicts.paths import last_run_start, positions
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.settings import EMBEDDED, SCRIPT

TOO_LATE = 0.3  # s before the impact, from which a response is none
SOONER = 0.5  # s by which a change must bring a response forward
BRAKING = -2.0  # m/s²; a stack that commands less at the impact, with the other ahead in its path, is not responding
COASTING = -0.5  # m/s², above which it has let go of the brake
PLAIN_TO_SEE = 0.5  # s for which the other has then been in its path and its sensors
LONG = 1.5 * CAR_SIZE[0]  # m
LATELY = 4.0  # s before the impact
WEAK = 0.75  # share of the vehicle's braking, below which the stack's hardest is weak
SLOW_TO_START, SLOW_TO_BUILD = 0.25, 0.9  # s of dead time, and of rise time
BRIEFLY_HIDDEN = 0.3  # s
IN_PATH = 0.8  # m beside the path, within which the other counts as in it for a stack's margin
BRUSHES = 0.5  # m by which the other reaches into the path, at most, if the stack passes too closely
PARALLEL = 0.8  # cosine between two headings
SHORT_TIME_GAP = 0.8  # s
OVER_THE_LIMIT = 1.1
AT_ITS_REACH = 0.7  # share of a short range, beyond which a first response is due to it
LATE = "late_for"  # begins the groups that say no more than whom the stack was late for

_KINDS = {"pedestrian": "misses_pedestrians", "cyclist": "misses_two_wheelers", "motorcycle": "misses_two_wheelers"}
_SIDES = {LEFT: "left", RIGHT: "right"}


class _Finding(NamedTuple):
    group: str
    text: str = ""  # what was measured


_Hypothesis = tuple[_Finding, str, Change]  # with the change that would mend it, in words and as an edit


class _Diagnosis:
    def __init__(self, episode: EpisodeRecord, failure: Mapping[str, Any], crash: Crash) -> None:
        self._settings, self._failure, self._crash = episode.settings, failure, crash
        self._on, self._lately = Experiments(episode, crash), max(crash.last - crash.ticks(LATELY), 0)
        self.tried: dict[str, Trial] = {}

    def _try(self, words: str, change: Change) -> Trial:
        if words not in self.tried:
            self.tried[words] = self._on.run(change)
        return self.tried[words]

    def _in_time(self, tick: int | None) -> bool:
        return tick is not None and self._crash.impact - tick > self._crash.ticks(TOO_LATE)

    @cached_property
    def _bench(self) -> BenchTests | None:
        try:
            return tests if (tests := bench_tests(self._settings)).are_valid else None
        except StackError:  # it may need a map of its own
            return None

    @cached_property
    def _is_unresponsive(self) -> bool:
        """It ignored the other throughout, or was not braking in the end, though the other was plain to see."""
        crash, view = self._crash, self._crash.ahead
        plain = (view.in_path & crash.seen & (view.ahead > 0.0))[-crash.ticks(PLAIN_TO_SEE) :].all()
        coasts = self._on.commands["accel"][-crash.ticks(TOO_LATE) :].min() > BRAKING and view.speed[-1] > CREEPING
        return bool(plain and coasts) or not self._in_time(self._on.responded)

    def _rouses(self, words: str, change: Change) -> bool:
        """Whether the change makes the stack respond where it did not, or sooner and to better effect."""
        trial, responded = self._try(words, change), self._on.responded
        if self._is_unresponsive:
            return self._in_time(trial.brakes) or trial.outcome == AVOIDED
        sooner = responded - trial.brakes if responded is not None and trial.brakes is not None else 0
        return sooner >= self._crash.ticks(SOONER) and trial.outcome != SAME

    @cached_property
    def _looks(self) -> Looks:
        actor = self._crash.forks.go_to(self._crash.impact - 1).backend.actor(self._crash.other_id)
        return Looks(*actor[list(Looks._fields[:-1])].item())._replace(hazards=shows_hazards(actor))

    def _kind_missed(self, on_the_bench: bool) -> str:
        """Whether it is the other's size or its kind that the stack misses."""
        looks = self._looks
        if looks.length > LONG and not looks.hazards:
            return "misses_long_vehicles"
        if self._bench and on_the_bench:
            is_the_size = not self._bench.overlooks(Looks(looks.kind, hazards=looks.hazards))
        else:
            is_the_size = self._rouses("the other has a car's size", self._on.as_cars(False))
        if is_the_size:
            return "misses_small_objects" if looks.width < CAR_SIZE[1] else "misses_long_vehicles"
        return "misses_parked_vehicles" if looks.hazards else _KINDS.get(self._crash.kind, "misses_long_vehicles")

    def _overlooked(self) -> Iterator[_Finding]:
        """What it is about the other that keeps the stack from responding."""
        crash, on, other = self._crash, self._on, self._crash.other.rows
        if not crash.seen[self._lately :].any():
            return
        if (looks := self._looks).kind != CAR or looks.hazards:
            on_the_bench = self._bench and self._bench.overlooks(looks)
            if self._rouses("the other is a car", on.as_cars(True)) or on_the_bench:
                text = "On a test road it does not brake for one just ahead." if on_the_bench else ""
                yield _Finding(self._kind_missed(bool(on_the_bench)), text)
        stands = (np.abs(other["speed"][-crash.ticks(PLAIN_TO_SEE) :]) < CREEPING).all()
        if stands and self._rouses("the other keeps moving", on.creeping()):
            yield _Finding("misses_standing_objects")
        is_crowded = len(np.unique(crash.rows["id"])) > 2 and self._is_unresponsive
        alone = self._try("nobody else is seen", on.alone()) if is_crowded else None
        if alone and self._in_time(alone.brakes) and alone.outcome != SAME:
            yield _Finding("misses_one_among_many")
        if self._bench and self._bench.step_response is None and self._is_unresponsive:
            yield _Finding("ignores_traffic", "On a test road it does not brake for a slow car just ahead.")

    def _unanticipated(self) -> Iterator[_Finding]:
        """The other came in from a side on which the stack anticipates nothing, in the bench tests as here."""
        view = self._crash.ahead
        near = last_run_start(np.append(view.clearance[:-1] < IN_PATH, True)) or 0
        if near <= self._lately or not (self._bench and (blind := self._bench.blind_sides)):
            return
        side = LEFT if view.left[near - 1] > 0.0 else RIGHT
        if len(blind) > 1 and self._failure["type"] not in ("own_lane_change", "struck_from_behind"):
            self._try("the other is seen a second sooner", self._on.sooner(1.0))
            yield _Finding("no_anticipation", "On a test road it brakes for a car only once that is in its path.")
        elif blind == (side,):
            self._try("the other comes from the other side", self._on.mirrored())
            text = f"On a test road it brakes early only for a car that comes from the {_SIDES[-side]}."
            yield _Finding(f"blind_on_the_{_SIDES[side]}", text)

    def _out_of_view(self) -> Iterator[_Finding]:
        """Until the stack responded, the other was farther to the side than it looks on the bench."""
        crash, bench = self._crash, self._bench
        if not bench or not bench.field_of_view or bench.overlooks(self._looks):
            return
        own = crash.stack.rows[-len(crash.seen) :]
        bearings = np.angle((positions(crash.other.rows) - positions(own)) * np.exp(-1j * own["heading"]), deg=True)
        end = crash.last if self._on.responded is None else min(max(crash.index(self._on.responded), 0), crash.last)
        aside = (crash.seen & (np.abs(bearings) > bench.field_of_view[0]))[:end][-crash.ticks(2.0) :]
        if aside.sum() >= crash.ticks(PLAIN_TO_SEE):
            text = "On a test road it brakes for a crossing car {}° to its side, but not for one at {}°."
            yield _Finding("narrow_view", text.format(*bench.field_of_view))

    def _let_go(self) -> Iterator[_Hypothesis]:
        """It braked hard and then stopped braking, with the other still ahead in its path and its sensors."""
        crash, view, count = self._crash, self._crash.ahead, self._crash.last + 1 - self._lately
        accels = self._on.commands["accel"][-count:]
        closing = (view.in_path & crash.seen & (view.ahead > 0.0) & (view.speed > view.onward + CREEPING))[
            -len(accels) :
        ]
        hardest = np.minimum.accumulate(np.where(closing, accels, 0.0))
        if len(ticks := np.flatnonzero(closing & (hardest < BRAKING) & (accels > COASTING))) >= crash.ticks(TOO_LATE):
            held = self._on.brake_held(crash.impact - len(accels) + int(ticks[0]), float(hardest[ticks[0]]))
            yield _Finding("releases_brake"), "it keeps braking", held

    def _of_its_brakes(self) -> Iterator[_Hypothesis]:
        crash, on, step = self._crash, self._on, self._bench and self._bench.step_response
        if not step:
            return
        is_saturated = on.commands["accel"][-crash.ticks(LATELY) :].min() < -SATURATED * step.hardest
        if step.hardest < WEAK * crash.hardest_brake and is_saturated:
            text = f"On a test road it brakes at no more than {step.hardest:.1f} m/s² for a car just ahead."
            yield _Finding("weak_braking", text), "its hardest braking is the vehicle's", on.fully_braked(step.hardest)
        if step.dead_time > SLOW_TO_START or step.rise_time > SLOW_TO_BUILD:
            delay = round(step.dead_time + 0.5 * step.rise_time * (step.rise_time > SLOW_TO_BUILD), 1)
            text = f"On a test road it begins to brake {step.dead_time:.1f} s after a car appears just ahead"
            text += f", and takes {step.rise_time:.1f} s more to brake hard" * (step.rise_time > SLOW_TO_BUILD)
            yield _Finding("slow_response", f"{text}."), f"it responds {delay:g} s sooner", on.quicker(delay)

    def _of_its_view(self) -> Iterator[_Hypothesis]:
        crash, on = self._crash, self._on
        if crash.other.rows["length"][-1] > LONG:
            yield _Finding("misses_long_vehicles"), "the other is a car", on.as_cars(True)
        if len(unseen := self._lately + np.flatnonzero(~crash.seen[self._lately :])) >= crash.ticks(BRIEFLY_HIDDEN):
            had_seen = crash.seen[: unseen[-1]][-crash.ticks(LATELY) :].any()
            group = "forgets_hidden" if had_seen else "late_for_hidden"
            yield _Finding(group), "the other is never out of sight", on.in_view()

    def _borne_out(self, hypotheses: list[_Hypothesis]) -> Iterator[_Finding]:
        for wanted in (AVOIDED, MILDER):
            yield from (finding for finding, words, change in hypotheses if self._try(words, change).outcome == wanted)

    def _out_of_reach(self, tick: int | None, least: float) -> Iterator[_Finding]:
        """If the stack's range is short: the other came from beyond, and was at `least` that share of it at `tick`."""
        crash, reach = self._crash, self._bench and self._bench.reach
        if not reach or tick is None:
            return
        apart = np.abs(positions(crash.other.rows) - positions(crash.stack.rows[-len(crash.seen) :]))
        index = min(max(crash.index(tick), 0), crash.last)
        if apart[index] > least * reach and (crash.seen & (apart > reach))[: index + 1].any():
            yield _Finding("short_range", f"On a test road it responds to a slow car ahead only within {reach:.0f} m.")

    def findings(self, was_late: bool) -> Iterator[_Finding]:
        """The hypotheses that hold, the most particular first. `was_late` says that the record shows no other fault."""
        evidence = self._failure["evidence"]
        if self._settings.stack not in BUILTIN_STACKS:
            self._on.check_repeatable()
        if evidence["rule"] in OWN_RULES:
            yield from self._borne_out(list(self._of_its_brakes()))
            return
        yield from self._out_of_view()
        yield from self._borne_out(list(self._let_go()))
        # A sound stack too responds a little sooner to a car than to a pedestrian. So what the bench shows comes first.
        if is_ignored := self._is_unresponsive or (self._bench and self._bench.overlooks(self._looks)):
            yield from self._overlooked()
        yield from self._unanticipated()
        yield from self._out_of_reach(self._on.responded, AT_ITS_REACH)
        yield from self._borne_out(list(self._of_its_brakes()))
        if not is_ignored:
            yield from self._overlooked()
        yield from self._borne_out(list(self._of_its_view()))
        yield from self._out_of_reach(evidence["hazard_t"] and self._crash.ticks(evidence["hazard_t"]), 1.0)
        if was_late:  # what the bench shows is at work here too, though mending it alone may not do
            yield from (finding for finding, _, _ in self._of_its_brakes())
        if not self._crash.rear_ended:
            self._try("the other is seen a second sooner", self._on.sooner(1.0))


def _by_geometry(failure: Mapping[str, Any], crash: Crash) -> _Finding:
    """The group that the record alone gives."""
    view, group = crash.ahead, group_by_type(failure)
    lately = slice(max(crash.last - crash.ticks(LATELY), 0), None)
    if not group.startswith(LATE):
        return _Finding(group)
    limits = crash.limits(crash.stack.lane_points[-len(crash.seen) :])
    if (over := float((view.speed / limits)[lately].max())) > OVER_THE_LIMIT:
        return _Finding("speeding", f"It was {100.0 * (over - 1.0):.0f}% over the limit.")
    keeps_its_line = np.ptp(view.left[-crash.ticks(2.0) :]) < BRUSHES
    own, theirs = (
        each.rows["heading"][-min(crash.ticks(2.0), len(crash.seen)) :] for each in (crash.stack, crash.other)
    )
    is_parallel = (np.abs(np.cos(own - theirs)) > PARALLEL).all()
    is_passed = is_parallel or abs(crash.other.rows["speed"][-1]) < CREEPING
    if keeps_its_line and is_passed and view.clearance[-1] > -BRUSHES:
        return _Finding("passes_too_closely")
    if failure["type"] == "cyclist" and is_parallel:
        along = "late_for_leader" if view.entered <= lately.start else "late_for_cut_ins"
        return _Finding(along if view.facing[-1] > 0.0 else "late_for_oncoming")
    steady = view.in_path & (view.speed > 5.0) & (np.abs(view.speed - view.onward) < 1.0)
    time_gaps = (view.gap[steady] / view.speed[steady])[-crash.ticks(1.0) :]
    if group == "late_for_leader" and len(time_gaps) == crash.ticks(1.0) and np.median(time_gaps) < SHORT_TIME_GAP:
        return _Finding("follows_too_closely", f"It followed at {np.median(time_gaps):.1f} s.")
    return _Finding(group)


def find_group(episode: EpisodeRecord, failure: Mapping[str, Any]) -> tuple[str, Mechanism]:
    """The `group` and `mechanism` of a failure from `judge_collisions`. The stack is run again, about five times."""
    if not failure["to_fix"] or failure["evidence"]["rule"] == "scenery":
        return group_by_type(failure), {"text": "", "experiments": []}
    crash = reconstruct(episode, watched_forks(episode), failure["t"], failure["other"])
    finding, tried = _by_geometry(failure, crash), {}
    if episode.settings.backend == EMBEDDED and episode.settings.stack != SCRIPT:
        diagnosis = _Diagnosis(episode, failure, crash)
        try:
            finding, tried = next(diagnosis.findings(finding.group.startswith(LATE)), finding), diagnosis.tried
        except (StackError, InputError, NotDeterministicError) as error:
            why = "is not deterministic" if isinstance(error, NotDeterministicError) else "failed when it was run again"
            finding = finding._replace(text=f"{finding.text} No experiment could be made, as the stack {why}.".lstrip())
    experiments: list[Experiment] = [{"change": words, "outcome": trial.outcome} for words, trial in tried.items()]
    return finding.group, {"text": finding.text, "experiments": experiments}
