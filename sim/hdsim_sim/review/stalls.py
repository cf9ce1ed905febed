"""Stalls and phantom braking: suspected from the record, and confirmed in a replay by the reference, `careful`."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hdsim.engine.dynamics import STANDSTILL
from hdsim.jit import Floats
from hdsim_sim.review import excuses
from hdsim_sim.review.drive import EgoDrive, Mask, Violation, true_runs
from hdsim_sim.review.reference import ReferenceDriver

CRAWL_SHARE, FASTEST_CRAWL = 0.2, 4.0  # a crawl is below this share of the allowed speed, and below these m/s
# Seconds lost to a crawl, on a free road, that make a stall.
DAWDLING = 10.0  # if it then drove on
STUCK = 5.0  # if it never did
CRAWLING = 1.5  # if it crawls at the end, and nothing had made it slow down
STOPPED = 0.3  # if it has come to a halt at the end, likewise, and not for a junction
# Seconds up to the episode's end for which it must have been held up, before the reference is asked to do better.
BEHIND_PARKED, IN_TRAFFIC = 15.0, 60.0
GETS_PAST, NEAR_THE_GOAL = 20.0, 10.0  # the reference gets past if it goes these m further, or this near the goal
MOVED_ON = 3.0  # m
RUN_UP = 4.0  # s before a stop, at which the reference takes over
LONGEST_REPLAY = 30.0  # s
HARD_BRAKING = 3.5  # m/s²
LETTING_GO = 1.5  # s for which braking may outlast its cause
SPEED_LOST, BEYOND_NEED = 7.0, 5.0  # m/s that a hard braking must lose: in all; beyond what the reference loses
SLOWING = 0.1  # m/s²
EASING_OFF = 1.0  # s without slowing, in the course of one halt
LEAST_HALT = 3.0  # m/s lost on the way down to a crawl
KEPT = 0.7  # share of the speed lost in a halt that the reference must keep for the halt to be needless

_FREE = "with a free road, where the reference driver goes on"


class Stalls:
    def __init__(self, drive: EgoDrive, reference: ReferenceDriver) -> None:
        self._drive, self._reference, self._last = drive, reference, len(drive.t) - 1
        allowed = np.minimum(drive.road["limit"][drive.stations], drive.settings.ego.max_speed)
        self._crawl = np.minimum(CRAWL_SHARE * allowed, FASTEST_CRAWL)
        self._progress = np.diff(drive.reached, prepend=drive.reached[0] - drive.speed[0] * drive.step) / drive.step
        self._slow = self._progress < self._crawl
        self._at_a_light = excuses.at_a_light(drive)
        self._told_to_wait = self._at_a_light | excuses.at_a_sign(drive, self._slow)

    def _lost(self, excused: Mask) -> Floats:
        """The seconds by which the stack has fallen behind a vehicle that crawls, since it last had an excuse."""
        lost, total, losses = [], 0.0, (1.0 - self._progress / self._crawl) * self._drive.step
        for more, excuse in zip(losses.tolist(), excused.tolist(), strict=True):
            total = 0.0 if excuse else min(max(total + more, 0.0), LONGEST_REPLAY)
            lost.append(total)
        return np.array(lost)

    def _tolerated(self, period: slice, worst: int) -> float:
        drive = self._drive
        goes_on = drive.reached[-1] - drive.reached[worst] > MOVED_ON
        if goes_on or (period.stop > self._last and self._progress[-1] > self._progress[-2:].min() + STANDSTILL / 2):
            return DAWDLING
        if period.stop <= self._last:
            return STUCK
        here, ahead = drive.stations[-1], np.searchsorted(drive.line.s, drive.reached[-1] + excuses.IN_THE_WAY)
        halted = abs(drive.speed[-1]) < STANDSTILL < drive.speed[0] and not drive.in_junction[here:ahead].any()
        return STOPPED if halted else CRAWLING

    def _suspect_periods(self, lost: Floats) -> Iterator[tuple[slice, int]]:
        """Periods in which the stack lost more time than is tolerated, each with its worst sample."""
        for period in true_runs(lost > 0.0):
            worst = period.stop - 1 - int(lost[period][::-1].argmax())
            if lost[worst] >= self._tolerated(period, worst):
                yield period, worst

    def _has_cause(self, part: slice) -> bool:
        drive = self._drive
        was_hit = drive.is_after_impact(drive.t[part][-1], np.ptp(drive.t[part]) + RUN_UP)
        if was_hit or excuses.must_brake_for_a_line(drive)[part].any():
            return True
        return bool(excuses.threatened(drive, drive.marking(part), ahead_only=True).any())

    def _on_a_free_road(self) -> Iterator[Violation]:
        drive = self._drive
        if not (suspect := [period for period, _ in self._suspect_periods(self._lost(self._told_to_wait))]):
            return
        lost = self._lost(self._told_to_wait | excuses.held_up(drive, drive.marking(*suspect))[0])
        charged_up_to = -np.inf
        for period, worst in self._suspect_periods(lost):
            first, run_up = max(period.start - 1, 0), max(period.start - drive.samples(RUN_UP), 0)
            if drive.reached[first] < charged_up_to:
                continue
            if lost[worst] < STUCK:
                if self._has_cause(slice(run_up, period.stop)):
                    continue
                first = run_up
            if self._does_better(first, period.start, min(worst, period.start + drive.samples(LONGEST_REPLAY))):
                charged_up_to = drive.reached[worst] + MOVED_ON
                text = f"{self._doing(period.start, worst)} {_FREE}"
                yield drive.violation("stall", period.start, text, duration=drive.t[worst] - drive.t[first])

    def _does_better(self, takes_over: int, first: int, last: int) -> bool:
        """Whether the reference gets clearly further. In CARLA, where it cannot take over, it is assumed to."""
        reached = self._drive.reached
        needed = reached[last] + 0.5 * (reached[last] - reached[first]) + MOVED_ON
        return not self._reference.can_take_over or self._reference.drive(takes_over, last)[0] >= needed

    def _doing(self, first: int, last: int) -> str:
        drive = self._drive
        seconds, metres = drive.t[last] - drive.t[first] + drive.step, drive.reached[last] - drive.reached[first]
        if seconds < CRAWLING:
            return "came to a halt"
        if np.median(np.abs(drive.speed[first : last + 1])) < STANDSTILL:
            return f"stood for {seconds:.0f} s"
        return f"got only {metres:.0f} m along its route in {seconds:.0f} s"

    @cached_property
    def _final_standstill(self) -> slice:
        """The samples at which the stack was about as far as it ever got."""
        return slice(int(np.searchsorted(self._drive.reached, self._drive.reached[-1] - MOVED_ON)), self._last + 1)

    def _held_for_good(self, reference_m: float | None) -> Iterator[Violation]:
        drive, stand, reference = self._drive, self._final_standstill, self._reference
        seconds, beyond = np.ptp(drive.t[stand]), min(drive.reached[-1] + GETS_PAST, drive.line.s[-1] - NEAR_THE_GOAL)
        if drive.distance < MOVED_ON and (reference_m or 0.0) > excuses.IN_THE_WAY:
            did = "never moved off" if drive.distance < 1.0 else f"got only {drive.distance:.0f} m"
            text = f"{did}, where the reference driver goes {reference_m:.0f} m"
            yield drive.violation("stall", 0, text, duration=seconds)
            return
        if seconds < BEHIND_PARKED:
            return
        parked = excuses.held_up(drive, drive.marking(stand))[1][stand].mean() > 0.5
        starts = [max(stand.start - drive.samples(RUN_UP), 0)] * bool(parked)
        starts += [self._last - drive.samples(IN_TRAFFIC)] * bool(seconds > IN_TRAFFIC)
        if reference.can_take_over:
            passes = any(reference.drive(start, self._last)[0] >= beyond for start in starts)
        else:
            passes = bool(parked) and (reference_m or 0.0) >= drive.distance + GETS_PAST
        if passes:
            where = "behind a parked vehicle that" if parked else "in traffic that"
            text = f"stood for {seconds:.0f} s {where} the reference driver gets past"
            yield drive.violation("stall", stand.start, text, duration=seconds)

    def stalls(self, reference_m: float | None) -> list[Violation]:
        """The stall violations. `reference_m` is how far the reference gets in the whole episode, if that is known."""
        found = list(self._on_a_free_road())
        if not found or found[-1]["t"] < self._drive.t[self._final_standstill.start] - IN_TRAFFIC:
            found += self._held_for_good(reference_m)
        return found

    def needless_brakings(self, stalls: list[Violation]) -> list[Violation]:
        """Needless hard brakings and halts. A halt that was hard braking, or began one of `stalls`, counts once."""
        hard = list(self._hard_brakings())
        return [*hard, *self._halts([each["t"] for each in (*stalls, *hard)])]

    def _least_speed(self, first: int, last: int) -> float:
        """The reference's least speed from one sample to another. In CARLA, it is what the road allows."""
        drive = self._drive
        if self._reference.can_take_over:
            return self._reference.drive(first, last)[1]
        road = drive.road[drive.stations[last]]
        return float(min(drive.speed[first], road["limit_ahead"], road["bend_speed"]))

    def _halts(self, charged: list[float]) -> Iterator[Violation]:
        """Needless slowing to below a crawl, however gentle and brief. A stack may stop at a junction, or its goal."""
        drive, speed = self._drive, self._drive.speed
        slowing = np.diff(speed, append=speed[-1]) < -SLOWING * drive.step
        for period in true_runs(excuses.widened(drive, slowing, 0.0, EASING_OFF)):
            low = period.start + int(speed[period].argmin())
            top = period.start + int(speed[period.start : low + 1].argmax())
            before, after = speed[top], max(speed[low], 0.0)
            if after >= self._crawl[low] or before - after < LEAST_HALT:
                continue
            crawls = top + int((speed[top : low + 1] < self._crawl[low]).argmax())
            # The run-up leaves out the last samples, since being hit while halting is no cause of the halt.
            run_up = slice(max(crawls - drive.samples(RUN_UP), 0), max(min(low, self._last - 1), 1))
            ahead = np.searchsorted(drive.line.s, drive.reached[low] + excuses.IN_THE_WAY)
            if (
                any(drive.t[top] - drive.step < t < drive.t[low] + drive.step for t in charged)
                or self._told_to_wait[run_up].any()
                or drive.in_junction[drive.stations[low] : ahead].any()
                or ahead == len(drive.line.s)
                or excuses.held_up(drive, drive.marking(run_up))[0].any()
                or self._has_cause(run_up)
            ):
                continue
            # The reference is followed to where the stack halted, and not on to whatever lies beyond.
            gets_there = top + drive.samples((drive.reached[low] - drive.reached[top]) / before + 1.0)
            if self._least_speed(top, min(gets_there, low)) - after >= min(BEYOND_NEED, KEPT * (before - after)):
                to = "a halt" if after < STANDSTILL else f"{3.6 * after:.0f} km/h"
                text = f"slowed from {3.6 * before:.0f} km/h to {to} {_FREE}"
                yield drive.violation("needless_braking", top, text, speed=before - after)

    def _hard_brakings(self) -> Iterator[Violation]:
        """Needless hard brakings. A stack may shed the speed that it was started at, as long as it then drives on."""
        drive = self._drive
        braking = np.append(-np.diff(drive.speed) / drive.step >= HARD_BRAKING, False)
        for period in true_runs(braking):
            before, after = drive.speed[period.start], drive.speed[period.stop]
            if before - after < SPEED_LOST or (drive.t[period.start] < 1.0 and after > self._crawl[period.stop] / 2):
                continue
            if self._has_cause(slice(max(period.stop - drive.samples(LETTING_GO), 0), period.stop)):
                continue
            if self._least_speed(period.start, period.stop) - after >= BEYOND_NEED:
                text = f"braked hard from {3.6 * before:.0f} to {3.6 * after:.0f} km/h {_FREE}"
                yield drive.violation("needless_braking", period.start, text, speed=before - after)

    def mostly_held_up(self) -> bool:
        """Whether other traffic held the stack up for half of the episode."""
        waiting = self._slow & ~self._at_a_light
        return bool(waiting.mean() >= 0.5 and excuses.held_up(self._drive, waiting)[0].mean() >= 0.5)
