"""Hazard onset: the tick at which the other party is first in the sensors, with a cue that a careful person notices."""

import numpy as np

from hdsim.roads.tables import LIGHT, RED
from hdsim_evaluation.verdicts.crash import Crash
from hdsim_evaluation.verdicts.paths import Mask, last_run_start
from hdsim_evaluation.verdicts.road_user import in_road

EARLIEST = 8.0  # s before the impact; no onset is earlier
FORGOTTEN = 1.0  # s without any cue, after which the next is a new hazard
WANDER = 0.375  # m from a lane's centre, after UN R157
DRIFT = 0.15  # m/s sideways, from which a neighbour is drifting over
CLOSING_SECONDS = 6.0  # a lower time to collision with something ahead is a cue
SHORT_HEADWAY = 1.0  # s
BRAKING = -1.5  # m/s²
COMFORTABLE_BRAKE = 3.0  # m/s²
NOTICING = 0.5  # s that others are granted before they brake
STEPPING_OUT = 0.7  # s from the kerb, for somebody who walks at it without slowing


def _in_the_way(crash: Crash) -> Mask:
    view = crash.ahead
    closing, braking = view.speed - view.onward, crash.other.rows["accel"] < BRAKING
    near = view.gap < np.where(braking, 4.0, SHORT_HEADWAY) * view.speed
    return np.asarray(view.in_path & (view.ahead > 0.0) & (near | (view.gap < CLOSING_SECONDS * closing)))


def _coming_over(crash: Crash) -> Mask:
    """The other drifts over from a lane beside the stack's, in either direction."""
    view, rows = crash.ahead, crash.other.rows
    towards = -np.sign(view.left * view.facing)  # the side on which the other has the stack's path
    announced = (rows["d"] * towards > WANDER) | (rows["indicator"] == towards) | (view.clearance < 0.5)
    in_view = view.ahead > -0.5 * (rows["length"] + crash.stack.rows["length"][-1])
    reaches = view.clearance < 4.0 * view.inward
    return np.asarray((np.abs(view.facing) > 0.7) & (view.inward > DRIFT) & announced & in_view & reaches)


def _not_stopping(crash: Crash) -> Mask:
    """The other is too fast to stop: at its line if it has to stop there, else short of the stack's path."""
    view, other = crash.ahead, crash.other
    to_go = np.maximum(other.path.along[view.entered] - other.path.along - 1.0, 0.0)
    crosses = (np.abs(view.facing) < 0.7) | (view.inward > 1.0) | (other.rows["indicator"] != 0)
    if crash.meeting is not None:
        line = other.line_at(int(other.roads.lanes["junction"][crash.meeting[0]]))
        at_line = line.crossed or crash.last if line else 0
        if line and (line.control != LIGHT or other.light(line.signal, at_line) == RED):
            to_go = np.minimum(to_go, np.maximum(line.to_go, 0.0))
            crosses[:] = True
        # Traffic on the road that the stack is turning into faces its path, but not yet the stack.
        crosses |= (view.facing > -0.7) | (
            np.cos(other.rows["heading"] - crash.stack.rows["heading"][-len(to_go) :]) > -0.7
        )
    elif abs(view.facing[view.entered]) > 0.7:
        return np.zeros(len(to_go), bool)
    speed, accel = other.rows["speed"], other.rows["accel"]
    is_stopping = speed**2 < -2.0 * accel * (to_go + 0.5)
    soon = speed + np.maximum(accel, 0.0) * NOTICING
    too_fast = soon**2 > 2.0 * COMFORTABLE_BRAKE * (to_go - speed * NOTICING)
    return np.asarray(too_fast & crosses & ~is_stopping & (speed > 0.3) & ~view.in_path)


def _bearing_down(crash: Crash) -> Mask:
    view = crash.opposite
    closing = np.maximum(view.speed - view.onward, 0.0)
    too_fast = closing**2 > 2.0 * COMFORTABLE_BRAKE * (view.gap - closing * NOTICING)
    return np.asarray(view.in_path & (view.ahead > 0.0) & too_fast & (closing > 0.0))


def _stepping_out(crash: Crash) -> Mask:
    rows = crash.other.rows
    brisk = np.where(rows["speed"] > 0.9, rows["speed"] * STEPPING_OUT, 0.0)
    return np.asarray(in_road(crash.other.roads, rows, brisk) & (crash.ahead.inward > 0.3))


def hazard_onset(crash: Crash) -> int | None:
    """The onset, as an index of the crash's arrays; None if the other was never seen as a hazard."""
    cues = _in_the_way(crash)
    if crash.on_foot:
        cues |= _stepping_out(crash)
    elif crash.other.drives:
        cues |= _coming_over(crash) | _not_stopping(crash) | _bearing_down(crash)
    cues[-1] = True
    cues[: max(len(cues) - crash.ticks(EARLIEST), 0)] = False
    began = last_run_start(cues, crash.ticks(FORGOTTEN)) or 0
    noticed = np.flatnonzero((cues & crash.seen)[began:])
    return began + int(noticed[0]) if len(noticed) else None
