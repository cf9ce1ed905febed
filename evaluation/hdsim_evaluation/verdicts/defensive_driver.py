"""Counterfactual replay of the whole approach: would a defensive driver have stayed out of the conflict?

A driver of another speed would miss most hazards by arriving at another time, which proves nothing. So the approach is
first driven without the other party. It is then shifted in time, so that a driver who does not respond to the other
reaches the place of impact at the moment of impact.

Nobody is asked to dodge a follower, and any other way of driving may escape one by chance. So against a rear-end crash
a driver counts only if it spares the follower something: a harsh stop, a slowing that nothing called for, or a crawl.
"""

from dataclasses import replace

import numpy as np

from hdsim.engine.dynamics import STANDSTILL
from hdsim.jit import Table
from hdsim_evaluation.verdicts import reference_driver
from hdsim_evaluation.verdicts.crash import Crash, until_first_crash
from hdsim_evaluation.verdicts.paths import Path, last_run_start, positions
from hdsim_evaluation.verdicts.reference_driver import LONGEST_AFTERMATH, REACTION, Manoeuvre, ReferenceRun
from hdsim_evaluation.verdicts.slowing import had_reason_since, slowing_began, was_hindered_since
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.takeover import HARDEST_BRAKE, evade, put_at_the_wheel, stack_state, take_over

DEFENSIVELY, WAITING = "driving defensively", "waiting for the other to pass"
LEAD_INS = (12.0, 5.0, 3.0)  # s before the impact at which the defensive driver takes over, tried in turn
MOST_SHIFT = 5.0  # s of time shift; a driver who is later than this has waited for something that the stack did not
ANTICIPATION = 2.0  # s before the hazard's cue, from which the defensive driver shares the road with the other
ARRIVED = 4.5  # m from the stack's place of impact, within which the driver has got there
SAME_PLACE = (2.0, 0.4)  # m along and across by which the other may be off its recorded place, at its cue
ON_TIME, CORRECTIONS = 0.1, 5  # s by which the arrival may be off, and attempts to correct it
A_MOMENT = 0.3  # s
BY_CHANCE, RESPONSE = 0.5, 0.2  # a pass within so many s is luck, unless the driver held back by so many m
NEAR = 3.0  # m of clearance within which a leader was met, even if it needed no response
FOLLOWING = 3.0  # s, within which a follower is still a hazard
JUST_BEFORE, UNDER_WAY = 4.0, 0.3  # "just before" the impact, in s, and "under way", in m/s, for `_staying_put`
NO_ROUTE = np.zeros(0, np.int32)

FOLLOWER_LEAD_INS = (1.5, 5.0, 10.0)  # s before the stack began to slow, at which the defensive driver takes over
AT_A_CRAWL = 5.0  # s before the impact at which that driver takes over from a stack that was not slowing
GENTLER = 0.3  # m/s² by which its hardest braking must be gentler than the stack's
CRAWL = 0.45  # share of the reference driver's speed, below which the stack was crawling
PREVIEW = 5.0  # s ahead for which bends and speed limits count
BRISK = 1.2  # times a road's comfortable speed, up to which a speed could be kept


class _TakingOver(Hook):
    """Hands over to the reference driver. Hooks run after the record's entries, so it works at tick 0 too."""

    def before(self, simulation: Simulation) -> int:
        take_over(simulation)
        return NEVER


def _lateness(crash: Crash, alone: Table) -> int | None:
    """Ticks by which the driver gets to the place of impact after the stack. None if it does not, or not in time."""
    apart = np.abs(positions(alone) - positions(crash.stack.rows)[-1])
    if apart.min(initial=np.inf) > ARRIVED:
        return None
    off_time = alone["tick"][apart < apart.min() + 0.1] - (crash.impact - 1)
    late = int(off_time[np.abs(off_time).argmin()])
    return late if abs(late) < crash.ticks(MOST_SHIFT) else None


def _is_same_hazard(crash: Crash, run: ReferenceRun, cue: int) -> bool:
    """Whether the other party does, up to its cue, what it did in the record."""
    recorded, again = (rows[rows["tick"] == cue] for rows in (crash.other.rows, run.other))
    if not len(recorded) or not len(again):
        return False
    moved = complex(((positions(again) - positions(recorded)) * np.exp(-1j * recorded["heading"]))[0])
    return abs(moved.real) < SAME_PLACE[0] and abs(moved.imag) < SAME_PLACE[1]


class _RetimedApproach:
    """The defensive driver's approach from tick `start`, joined to the record at another time than it was driven."""

    def __init__(self, crash: Crash, start: int) -> None:
        self._crash, self._start = crash, start
        take_over(crash.forks.go_to(start, keep=True))
        self._first_solo = self._alone()

    def _alone(self) -> Table:
        return reference_driver.drive_alone(self._crash, self._crash.impact + self._crash.ticks(MOST_SHIFT))

    def _join(self, wanted: int, late: int) -> int | None:
        """Take the fork to tick `wanted`, or as soon after as can be, with the driver `late` ticks further on."""
        joins = max(wanted, self._start, self._start - late)
        if joins >= self._crash.impact - 1 or abs(late) >= self._crash.ticks(MOST_SHIFT):
            return None
        take_over(self._crash.forks.go_to(self._start))
        reference_driver.drive_alone(self._crash, joins + late)
        state = stack_state(self._crash.forks.simulation)
        put_at_the_wheel(self._crash.forks.go_to(joins), state)
        return joins

    def _on_time(self, wanted: int) -> tuple[int, Table] | None:
        """The shift that makes the driver arrive on time, and its rows. Lights and traffic may delay it again."""
        late, too_little, too_much = _lateness(self._crash, self._first_solo), None, None
        for _ in range(CORRECTIONS):
            if late is None or self._join(wanted, late) is None:
                break
            if (error := _lateness(self._crash, alone := self._alone())) is None:
                break
            if abs(error) <= self._crash.ticks(ON_TIME):
                return late, alone
            too_little, too_much = (late, too_much) if error > 0 else (too_little, late)
            late = late + error if too_little is None or too_much is None else (too_little + too_much) // 2
        return None

    def _drive(self, wanted: int, late: int, cue: int, stops_along: Table | None = None) -> ReferenceRun | None:
        if (joins := self._join(wanted, late)) is None:
            return None
        crash, trace = self._crash, until_first_crash()
        if stops_along is not None:
            crash.forks.go_on(cue + crash.ticks(REACTION), trace)
            line = Path(crash.stack.roads, stops_along, NO_ROUTE).line
            evade(crash.forks.simulation, line, HARDEST_BRAKE, 0.0, crash.impact + crash.ticks(LONGEST_AFTERMATH + 2.0))
        run = reference_driver.run_to_end(crash, trace, DEFENSIVELY, None)
        before = self._first_solo[(late <= self._first_solo["tick"]) & (self._first_solo["tick"] < joins + late)]
        before["tick"] -= late
        return replace(run, approach=before) if _is_same_hazard(self._crash, run, max(cue, joins)) else None

    def run(self, wanted: int, cue: int) -> ReferenceRun | None:
        if (timed := self._on_time(wanted)) is None or (run := self._drive(wanted, timed[0], cue)) is None:
            return None
        ends = [positions(rows[rows["tick"] < self._crash.impact][-1:]) for rows in (run.own, timed[1])]
        pet = run.margins.pet if run.avoids else np.inf
        if abs(pet) < BY_CHANCE and np.abs(ends[0] - ends[1]).max() < RESPONSE:
            # The driver ignored the other, and the two passed one spot a moment apart. So take that moment away.
            return self._drive(wanted, timed[0] - int(np.sign(pet)) * self._crash.ticks(abs(pet) + ON_TIME), cue)
        if run.avoids:
            return run
        tried = [run, self._a_moment_later(wanted, timed[0], cue)]
        if self._crash.seen[min(max(self._crash.index(cue), 0), self._crash.last)]:
            # `careful` trusts others to give way for longer than a person who has seen the cue would.
            tried.append(self._drive(wanted, timed[0], cue, timed[1]))
        return reference_driver.mildest(tried) or run

    def _a_moment_later(self, wanted: int, late: int, cue: int) -> ReferenceRun | None:
        """A driver who is still slowing when the other sets off. The run counts only if it is on collision course."""
        late -= self._crash.ticks(A_MOMENT)
        if (run := self._drive(wanted, late, cue)) is None or not run.avoids:
            return None
        self._join(wanted, late)
        return run if replace(run, own=self._alone()).margins.clearance <= 0.0 else None


def _retimed_approach(crash: Crash, start: int, cue: int) -> ReferenceRun | None:
    """The approach, shifted in time. If sharing the road changes what the other does, the driver joins at the cue."""
    retimed = _RetimedApproach(crash, start)
    return retimed.run(cue - crash.ticks(ANTICIPATION), cue) or retimed.run(cue, cue)


def _same_lane_approach(crash: Crash, start: int, cue: int) -> ReferenceRun | None:
    """The approach with no shift in time: at any speed, the driver meets a leader, or a follower meets it."""
    crash.forks.go_to(start, keep=True)
    crash.forks.go_on(start + 1, _TakingOver(), trace := until_first_crash())
    run = reference_driver.run_to_end(crash, trace, DEFENSIVELY, None)
    if crash.rear_ended:
        met = run.margins.clearance < NEAR + FOLLOWING * crash.other.rows["speed"][-1]
    else:
        met = _is_same_hazard(crash, run, max(cue, start))
        met &= run.margins.clearance < NEAR or crash.other_id in run.own["cause_actor"]
    return run if met else None


def _staying_put(crash: Crash, earliest: int) -> ReferenceRun | None:
    """A run that stays put, for a stack that moved off just before, with the other in view and under way."""
    standing = np.flatnonzero(np.abs(crash.ahead.speed) < STANDSTILL)
    if not len(standing) or not 1.5 * crash.dt < crash.before(now := int(standing[-1])) < JUST_BEFORE:
        return None
    if not crash.seen[now] or crash.other.rows["speed"][now] < UNDER_WAY or now - crash.index(0) < max(earliest, 1):
        return None
    crash.forks.go_to(now - crash.index(0))
    reference_driver.perform(crash, trace := until_first_crash(), Manoeuvre(HARDEST_BRAKE, 0.0))
    return reference_driver.run_to_end(crash, trace, WAITING, None)


def best_approach(crash: Crash, cue: int, earliest: int) -> ReferenceRun | None:
    """The defensive driver's best run; None if it cannot be made to meet the hazard, whose onset is tick `cue`."""
    view, runs = crash.ahead, []
    leads = view.facing[-1] > 0.7 or abs(crash.other.rows["speed"][-1]) < 0.1
    leads = leads and not crash.on_foot and (last_run_start(view.in_path) or 0) < max(crash.index(cue), 1)
    drive = _same_lane_approach if leads else _retimed_approach
    for start in dict.fromkeys(max(crash.impact - crash.ticks(lead_in), earliest, 1) for lead_in in LEAD_INS):
        if start < crash.impact and (run := drive(crash, start, cue)):
            runs.append(run)
            if run.avoids:
                return run
    return reference_driver.mildest([*runs, _staying_put(crash, earliest)])


def _spares_the_follower(crash: Crash, run: ReferenceRun, began: int) -> bool:
    recorded, own = (rows[rows["tick"] >= began] for rows in (crash.stack.rows, run.own))
    gentler = own["accel"].min(initial=0.0) > recorded["accel"].min() + GENTLER
    afterwards = run.own["speed"][run.own["tick"] >= min(crash.impact, run.own["tick"][-1])]
    return bool(gentler or recorded["speed"][-1] < CRAWL * afterwards.min() - 0.5)


def _road_allows(crash: Crash, since: int) -> bool:
    """Whether the stack could have kept its speed, up to the impact and into the lanes that it was about to take."""
    stack, speed = crash.stack, float(crash.stack.rows["speed"][since])
    ahead = {lane: stack.along(lane, 0.0) - stack.path.along[-1] for lane in stack.lanes}
    soon = [lane for lane, metres in ahead.items() if 0.0 < metres < speed * PREVIEW]
    points = np.concatenate([stack.lane_points[since:], stack.roads.points[stack.roads.lanes["first_point"][soon]]])
    return speed <= BRISK * np.minimum(points["bend_speed"], crash.limits(points)).min()


def _keeping_speed(crash: Crash, since: int, start: int) -> ReferenceRun | None:
    if had_reason_since(crash, since) or not _road_allows(crash, since):
        return None
    crash.forks.go_to(start)
    reference_driver.perform(crash, trace := until_first_crash(), Manoeuvre(0.0, 0.0))
    run = reference_driver.run_to_end(crash, trace, "not slowing where nothing calls for it", None)
    return None if trace.ran_a_line else run


def best_against_rear_end(crash: Crash, earliest: int) -> ReferenceRun | None:
    """A run that avoids the rear-end crash, or None."""
    since = slowing_began(crash)
    began = crash.impact - crash.ticks(AT_A_CRAWL) if since is None else int(crash.stack.rows["tick"][since])
    # A light or a bend is there whenever it comes, but a road user may have gone.
    lead_ins = FOLLOWER_LEAD_INS[:1] if since is None or was_hindered_since(crash, since) else FOLLOWER_LEAD_INS
    for start in dict.fromkeys(max(began - crash.ticks(lead_in), earliest) for lead_in in lead_ins):
        run = _same_lane_approach(crash, start, start) if start < crash.impact else None
        if run and run.avoids and _spares_the_follower(crash, run, began):
            return run
    run = None if since is None or began < earliest else _keeping_speed(crash, since, max(began, 1))
    return run if run and run.avoids else None
