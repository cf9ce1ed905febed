"""Test drives that measure a style's time gap, speed, lane keeping and brake reaction, with paired intervals."""

from collections.abc import Callable, Collection
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hdsim import rng
from hdsim.jit import Floats
from hdsim_evaluation.calibration import following
from hdsim_evaluation.calibration.following import NO_OVERRIDES, FollowingTest, Overrides
from hdsim_evaluation.metrics.statistics import Estimate, bootstrapped, resamples
from hdsim_validation.runner import StudyOptions

DT = 0.1  # s
LIMIT_KMH = 90
ALONE = 1000.0  # m to a leader that plays no part
SETTLING, STEADY = 60.0, 120.0  # s to settle before a steady drive is measured, and s for which it is measured
LEADER_SPEED = 17.0  # m/s

# The test of reactions: in each round the leader brakes once, waits, and speeds up again.
ROUND, ROUNDS = 30.0, 28  # s of a round, and how many rounds
WARNING_FREE = 8.0  # s within which the moment of braking is drawn
BRAKE, BRAKE_SECONDS, WAIT_SECONDS, RECOVERY_SECONDS = 4.0, 2.0, 3.0, 6.0  # m/s² and s
ONSET = 1.0  # m/s² of deceleration that counts as braking
ALREADY_SLOWING = 0.5  # m/s²; a driver who is already slowing this much gives no reaction time
LONGEST_REACTION = 8.0  # s
EARLY_ROUNDS = 7  # the first and last so many rounds are compared, to show fatigue
TAIL = 95  # percentile

RESAMPLES = 2000
DRIVERS, QUICK_DRIVERS = 128, 16
GROUP = 32  # drivers for each seed


class Behaviour(NamedTuple):
    """A row for each driver."""

    time_gap: Floats  # s, behind a steady leader
    speed: Floats  # m/s, on an empty road
    lane_spread: Floats  # m, the standard deviation of its place in the lane, on an empty road
    reactions: Floats  # (drivers, ROUNDS) s from the leader's braking to the driver's; NaN where there is none

    def of(self, drivers: ArrayLike) -> "Behaviour":
        return Behaviour(*(column[np.asarray(drivers)] for column in self))


class Measure(NamedTuple):
    label: str
    unit: str
    of: Callable[[Behaviour], float]


def _growth(behaviour: Behaviour) -> float:
    return float(np.nanmean(behaviour.reactions[:, -EARLY_ROUNDS:]) - np.nanmean(behaviour.reactions[:, :EARLY_ROUNDS]))


MEASURES = {
    "time_gap": Measure("time gap", "s", lambda it: float(it.time_gap.mean())),
    "speed": Measure("free speed", "m/s", lambda it: float(it.speed.mean())),
    "lane_spread": Measure("lane-position spread", "m", lambda it: float(it.lane_spread.mean())),
    "reaction": Measure("brake reaction", "s", lambda it: float(np.nanmean(it.reactions))),
    "reaction_growth": Measure("late less early reaction", "s", _growth),
    "reaction_tail": Measure(
        f"{TAIL}th percentile reaction", "s", lambda it: float(np.nanpercentile(it.reactions, TAIL))
    ),
}


def braking_leader(onsets: Floats, t: Floats) -> Floats:
    """The leader's speeds at the times `t`."""
    corners = onsets[:, None] + np.cumsum([0.0, BRAKE_SECONDS, WAIT_SECONDS, RECOVERY_SECONDS])
    slow = LEADER_SPEED - BRAKE * BRAKE_SECONDS
    return np.interp(t, corners.ravel(), np.tile([LEADER_SPEED, slow, slow, LEADER_SPEED], len(onsets)))


def reaction_time(speeds: Floats, dt: float, onset: float) -> float:
    """Seconds from the leader's braking at `onset` until the deceleration passes ONSET, interpolated in a step."""
    first = int(onset / dt - 0.5)
    slowing = -np.diff(speeds[first : first + round(LONGEST_REACTION / dt)]) / dt
    if slowing[0] > ALREADY_SLOWING:
        return np.nan
    if slowing.max() < ONSET:
        return LONGEST_REACTION
    after = int(np.argmax(slowing >= ONSET))
    steps = after - (slowing[after] - ONSET) / (slowing[after] - slowing[after - 1])
    return float((first + steps + 0.5) * dt - onset)


def observe(
    style: str, count: int, seed: int, dt: float, overrides: Overrides = NO_OVERRIDES, rounds: int = ROUNDS
) -> Behaviour:
    """Test-drive a style. Whatever the style and step, one seed gives the same cars, leaders and shared traits."""

    def drive(tests: list[FollowingTest]) -> list[following.FollowingRun]:
        return following.run_following_tests(tests, style, LIMIT_KMH, seed, dt, overrides)

    ticks, settled, limit = round((SETTLING + STEADY) / dt), slice(round(SETTLING / dt), None), LIMIT_KMH / 3.6
    free = drive([FollowingTest(ALONE, limit, np.full(ticks, 1.5 * limit))] * count)
    behind = drive([FollowingTest(2.0 * LEADER_SPEED, LEADER_SPEED, np.full(ticks, LEADER_SPEED))] * count)
    phases = np.random.default_rng([seed, rng.PHASE]).uniform(0.0, WARNING_FREE, (count, rounds))
    onsets = ROUND * np.arange(1, rounds + 1) + phases
    t = dt * np.arange(round((rounds + 1) * ROUND / dt), dtype=np.float64)
    tested = drive([FollowingTest(2.0 * LEADER_SPEED, LEADER_SPEED, braking_leader(own, t)) for own in onsets])
    return Behaviour(
        np.array([it.gap[settled].mean() / it.speed[settled].mean() for it in behind]),
        np.array([it.speed[settled].mean() for it in free]),
        np.array([it.offset[settled].std() for it in free]),
        np.array([[reaction_time(it.speed, dt, at) for at in own] for it, own in zip(tested, onsets, strict=True)]),
    )


def observe_all(styles: Collection[str], options: StudyOptions, dt: float = DT) -> dict[str, Behaviour]:
    """Test-drive each style, with the same drivers."""
    count, seeds = QUICK_DRIVERS if options.quick else GROUP, options.seeds(DRIVERS // GROUP, quick=1)
    calls = [(style, count, seed, dt, options.overrides) for style in styles for seed in seeds]
    groups = iter(options.call_all("Drives", observe, calls))
    return {style: Behaviour(*map(np.concatenate, zip(*islice(groups, len(seeds)), strict=True))) for style in styles}


def paired(
    first: Behaviour, second: Behaviour, measure: Measure, contrast: Callable[[float, float], float]
) -> Estimate:
    """A contrast of the measure between two drives of the same drivers, with a paired bootstrap interval."""
    count = len(first.speed)
    values = [contrast(measure.of(first.of(own)), measure.of(second.of(own))) for own in resamples(count, RESAMPLES)]
    return bootstrapped(contrast(measure.of(first), measure.of(second)), values, count)
