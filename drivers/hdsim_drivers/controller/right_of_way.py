"""Who goes first where two lanes meet. Each driver works this out alone, by rules that all share.

A driver may wait at its lane's *gate*, clear of all conflicts. Past the gate, or too fast to stop at it, it is
*committed*, and others let it through whatever the signs say.
"""

import math

from hdsim.geometry import clamp
from hdsim.jit import Record, kernel
from hdsim.roads.tables import MERGE, STOP_SIGN, UNCONTROLLED, Roads
from hdsim_drivers.controller.hazards import STANDING
from hdsim_drivers.controller.speed import travel_time, usual_accel

# GO; wait a moment for a standing vehicle to take its turn; wait longer, as a favour; or wait until it has passed.
GO, PAUSE, FAVOUR, WAIT = range(4)

OTHERS_ACCEL = 1.5  # m/s²
IMPATIENT_AFTER = 25.0  # s, by when a driver takes any gap that others can brake for in comfort
COMFORTABLE = 1.8  # m/s² that may then be asked of them
WAIT_IN_A_JAM = 15.0  # s after which traffic with priority lets a driver in, if it is crawling anyway
LONG_WAIT = 30.0  # and if it is not
TIE_SECONDS = 0.7
STUCK_AFTER = 4.0  # s of standing face to face, after which drivers edge past each other by eye


@kernel
def crossing_speed(roads: Roads, lane: Record, state: Record) -> float:
    point = roads.points[lane.first_point + lane.point_count // 3]
    return min(point.limit, point.bend_speed, state.vehicle.max_speed)


@kernel
def _is_committed(roads: Roads, state: Record, conflict: Record, course: Record, seen: Record) -> bool:
    if not course.likely:
        return False
    front = course.start - 0.5 * seen.length
    brake = state.constants.trusted_brake
    if conflict.together:
        to_gate = front + roads.lanes[course.lane].gate
    else:
        to_gate, brake = front + 1.0, brake + 1.0
    if seen.accel < -1.0:
        brake = max(brake, 1.0 - seen.accel)
    return bool(to_gate < 0.0 or (seen.speed > 1.5 and seen.speed * seen.speed > 2.0 * brake * (to_gate + 0.3)))


@kernel
def _claim_of_uncommitted(
    roads: Roads, scene: Record, state: Record, lane: Record, start: float, conflict: Record, course: Record
) -> int:
    """GO if the driver need not consider a vehicle that can still stop; FAVOUR or WAIT if it should."""
    if not conflict.together:
        return GO
    other, seen = roads.lanes[course.lane], scene.objects[course.object]
    to_line = course.start - 0.5 * seen.length + other.stop_s
    to_gate = course.start - 0.5 * seen.length + other.gate
    moving_off = (
        seen.speed > STANDING and seen.accel > (0.3 if seen.speed > 1.2 else -0.3) and min(to_line, to_gate) < 2.5
    )
    if course.likely and moving_off and scene.speed < STANDING:
        return WAIT
    if other.control == STOP_SIGN and lane.control == STOP_SIGN:
        if seen.speed > STANDING:
            return WAIT if (moving_off or to_line < 0.0) and not conflict.has_priority else GO
        # The first to stop goes first. Of two who stopped together, the one with priority does.
        grace = -TIE_SECONDS if scene.speed < STANDING and not conflict.has_priority else TIE_SECONDS
        return WAIT if to_line < 3.5 and seen.standing > max(state.waited + grace, 0.2) else GO
    if conflict.has_priority:
        to_own_gate = start + lane.gate - 0.5 * state.vehicle.length
        at_its_gate = course.likely and to_gate < 4.0 and seen.standing > state.waited
        in_comfort = scene.speed * scene.speed < 2.0 * COMFORTABLE * to_own_gate + 1.0
        overdue = seen.standing > (WAIT_IN_A_JAM if state.boxed_in > 0.0 else LONG_WAIT)
        return FAVOUR if at_its_gate and in_comfort and overdue else GO
    if other.control != UNCONTROLLED and seen.accel < -0.8 and seen.speed**2 < -2.0 * seen.accel * (to_line + 0.5):
        return GO  # it is stopping at its line
    return WAIT


@kernel
def judge(
    roads: Roads,
    scene: Record,
    state: Record,
    lane: Record,
    start: float,
    committed: bool,
    conflict: Record,
    course: Record,
) -> int:
    """The verdict on one conflict with one vehicle. `start` is the distance from the driver's centre to `lane`."""
    seen = scene.objects[course.object]
    half, their_half = 0.5 * state.vehicle.length, 0.5 * seen.length
    own_in, own_out = start + conflict.enter - half, start + conflict.leave + half
    their_in = course.start + conflict.other_enter - their_half
    their_out = course.start + conflict.other_leave + their_half
    if own_out < 0.0 or their_out < 0.0:
        return GO
    speed, their_speed = scene.speed, max(seen.speed, 0.0)
    standing = their_speed < STANDING
    if conflict.kind == MERGE and own_in < 0.0 and their_in < 0.0:
        return GO  # whoever is behind follows
    margin = 0.3

    if their_in < 0.0 and course.likely:
        if own_in < 0.0 and own_out < their_out:
            return GO
        if standing:
            if course.start - their_half > -1.0:  # waiting at its line, where only a wide turn comes near it
                return PAUSE
            stuck = scene.standing > STUCK_AFTER or state.stalled > state.patience
            return PAUSE if stuck and (committed or start - half < -1.0) and seen.standing > STUCK_AFTER else WAIT
    elif own_in < 0.0:
        return GO
    elif _is_committed(roads, state, conflict, course, seen):
        if committed:
            lead = travel_time(their_in, their_speed, OTHERS_ACCEL, 15.0) - travel_time(
                own_in, speed, OTHERS_ACCEL, 15.0
            )
            unstoppable = their_speed * (their_speed / 8.0 + 0.8) > their_in and speed * speed < 6.0 * own_in
            if lead > (-1.0 if conflict.has_priority else 1.0) and not unstoppable:
                return GO
        if not conflict.has_priority:
            margin = state.constants.gap_margin
    else:
        claim = _claim_of_uncommitted(roads, scene, state, lane, start, conflict, course)
        if claim != WAIT:
            return claim if not committed else GO
        if committed and (standing or speed * speed > 6.0 * own_in or their_in > their_speed**2 / 6.0 + their_speed):
            return GO  # it can see that, and has room to let it through
        margin = state.constants.gap_margin

    accel, top_speed = 0.8 * usual_accel(state, speed), crossing_speed(roads, lane, state)
    other = roads.lanes[course.lane]
    their_top = max(their_speed, min(roads.points[other.first_point].bend_speed, roads.points[other.first_point].limit))
    they_arrive = travel_time(their_in, their_speed, OTHERS_ACCEL if their_speed < 8.0 else 0.3, their_top)
    own_arrival = travel_time(own_in, speed, 1.25 * accel, max(top_speed, speed))
    if not standing:
        # In a merge it is enough for their tail to be ahead.
        to_clear = their_out if conflict.kind != MERGE else min(their_out, their_in + seen.length + 4.0)
        slowing = their_speed * their_speed + 2.0 * min(seen.accel, 0.0) * to_clear
        if slowing > 0.0 and 2.0 * to_clear / (their_speed + math.sqrt(slowing)) + 0.3 < own_arrival:
            return GO

    impatience = clamp(state.waited / IMPATIENT_AFTER, 0.0, 1.0)
    margin *= 1.0 - 0.6 * impatience
    if conflict.kind == MERGE:
        joins = travel_time(own_out - state.vehicle.length, speed, accel, top_speed)
        joining_speed = min(speed + accel * joins, max(top_speed, speed))
        catching_up = max(their_speed - joining_speed, 0.0) ** 2 / (2.0 * (accel + 0.7) * max(their_speed, 1.0))
        they_join = travel_time(their_out - seen.length, their_speed, 0.5, their_top)
        spacing = (state.vehicle.length + 2.0) / max(their_speed, 4.0)
        first = own_arrival + margin < they_arrive and joins + spacing + catching_up + 0.6 * margin < they_join
    else:
        first = travel_time(own_out, speed, accel, top_speed) + margin < they_arrive
    if first:
        return GO
    to_their_gate = course.start - their_half + other.gate
    if standing:
        return GO if state.waited > LONG_WAIT and not committed and to_their_gate > 0.5 else PAUSE
    if impatience >= 1.0 and their_in > 0.0:
        can_stop = to_their_gate - 2.5 * their_speed - 2.0 > their_speed * their_speed / (2.0 * COMFORTABLE)
        is_stopping = their_speed < 5.0 and their_speed * their_speed < -2.0 * seen.accel * (to_their_gate - 0.5)
        if can_stop or (is_stopping and to_their_gate > 0.5 and state.waited > LONG_WAIT):
            return GO
    return WAIT
