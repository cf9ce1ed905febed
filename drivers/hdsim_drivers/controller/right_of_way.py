"""Right of way and gap acceptance where two lanes meet. Each driver decides alone, by rules that all share.

A driver may wait at its lane's *gate*, clear of all conflicts. Past the gate, or too fast to stop at it, it is
*committed*, and others let it through whatever the signs say. One who has waited there for long is *overdue*, and
goes before all who have waited less.
"""

import math

from hdsim.geometry import clamp
from hdsim.jit import Record, kernel
from hdsim.roads.tables import FAR, FORK, LIGHT, MERGE, STOP_SIGN, UNCONTROLLED, Roads
from hdsim_drivers.controller.choices import GAP, HOLD, UNASKED
from hdsim_drivers.controller.constants import HARDEST_BRAKE, IN_LANE, SAME_WAY
from hdsim_drivers.controller.hazards import CRAWLING, STANDING
from hdsim_drivers.controller.speed import travel_time, usual_accel

# Decisions: go; PAUSE for a standing vehicle to take its turn; wait longer as a FAVOUR; or WAIT until it has passed.
GO, PAUSE, FAVOUR, WAIT = range(4)

IMPATIENT_AFTER = 25.0  # s, by when a driver takes any gap that others can brake for in comfort
COMFORTABLE = 1.8  # m/s² that may then be asked of them
LONG_WAIT, LONG_WAIT_AT_LIGHTS = 25.0, 60.0  # s after which a driver is overdue
STARVED_AFTER = 75.0  # s of standing at a merge, after which even committed drivers let a vehicle in
CLEARLY_LONGER = 1.5  # s by which one wait must exceed another to count as longer
TIE_SECONDS, LEAST_HALT = 0.7, 0.2  # s: halts at stop signs this close are a tie; the shortest halt that counts
STUCK_AFTER = 4.0  # s of standing face to face, after which drivers edge past each other by eye

# Whether another vehicle is committed, or about to be.
STOPS_AT_ONCE = 1.5  # m/s, below which nobody is too fast to stop
INTO_LANE, GATE_SLACK, LINE_SLACK = 1.0, 0.3, 0.5  # m into a lane that count as entered; m of doubt about a stop
BRAKING, SLOWING = 1.0, 0.8  # m/s² of deceleration that show that it means to stop
EXTRA_BRAKE = 1.0  # m/s² of extra braking that it is trusted with if it is braking, or has a red light
MOVING_OFF_SPEED, MOVING_OFF_ACCEL = 1.2, 0.3  # above these m/s it must gain these m/s² to count as moving off
MOVING_OFF_WITHIN, AT_THE_LINE, AT_THE_GATE = 2.5, 3.5, 4.0  # m

# When both are committed.
RACE_SPEED, PRIORITY_LEAD = 15.0, 1.0  # m/s up to which both may speed up; s of lead that priority is worth
NOSE_IN = 0.7  # m into a conflict zone, whose margin is that wide, within which a slow driver can still wait
HARD_BRAKE, QUICK_REACTION, FIRM_BRAKE = 4.0, 0.8, 3.0  # the other's hardest m/s² and reaction in s; a firm stop's m/s²

# Gap acceptance.
LEAST_MARGIN = 0.3  # s between two vehicles' passing a conflict
IMPATIENT_CUT, MERGE_SHARE = 0.6, 0.6  # shares of the margin: removed by full impatience; needed at a merge's end
OWN_ACCEL_SHARE, EARLIEST = 0.8, 1.25  # share of its acceleration counted on; factor for the earliest arrival
OTHERS_ACCEL, CRUISING_ACCEL, CRUISING_FROM = 1.5, 0.3, 8.0  # others' m/s² when slow and when cruising; m/s of cruising
MERGING_ACCEL, MERGING_BRAKE = 0.5, 0.7  # m/s² expected of the other in a merge: before it; and to make room
TAIL_GAP, MERGE_GAP, LEAST_MERGE_SPEED = 4.0, 2.0, 4.0  # m to merge behind the other; m ahead; least m/s assumed
FORCING_SECONDS, FORCING_GAP = 2.5, 2.0  # s and m besides braking that an impatient driver leaves the other
NEARLY_STOPPED = 5.0  # m/s
QUEUE_GAP = 1.0  # m that a queueing vehicle leaves at least

# The gap as a question for a deliberating driver's chooser.
NO_CHOICE_BEYOND = 12.0  # s; a vehicle that is further off bounds no gap
ASKING_BRAKE = 2.0  # m/s² with which the driver must still be able to stop after it has asked
ASKING_MARGIN = 4.0  # m more than a second's travel and the stopping distance, from which it asks
STILL_WAITING = 1.0  # s for which an answer to wait outlasts its time, while the driver asks again
PAST_THE_GATE, LEAST_STOP = 0.5, 0.2  # m past the gate at which it can still wait; m always allowed for stopping


@kernel
def crossing_speed(roads: Roads, lane: Record, state: Record) -> float:
    point = roads.points[lane.first_point + lane.point_count // 3]
    return min(point.limit, point.bend_speed, state.vehicle.max_speed)


@kernel
def _is_committed(roads: Roads, state: Record, conflict: Record, predicted: Record, seen: Record) -> bool:
    if not predicted.likely:
        return False
    front = predicted.start - 0.5 * seen.length
    brake = state.constants.trusted_brake
    if conflict.together:
        to_gate = front + roads.lanes[predicted.lane].gate
    else:
        to_gate, brake = front + INTO_LANE, brake + EXTRA_BRAKE
    if seen.accel < -BRAKING:
        brake = max(brake, EXTRA_BRAKE - seen.accel)
    too_fast = seen.speed > STOPS_AT_ONCE and seen.speed * seen.speed > 2.0 * brake * (to_gate + GATE_SLACK)
    return bool(to_gate < 0.0 or too_fast)


@kernel
def _overdue_by(lane: Record, waiting: float, to_gate: float) -> float:
    """Seconds by which somebody who waits `to_gate` metres before the gate of a lane is overdue, or 0."""
    limit = LONG_WAIT_AT_LIGHTS if lane.control == LIGHT else LONG_WAIT
    return max(waiting - limit, 0.0) if min(to_gate, to_gate - lane.gate + lane.stop_s) < AT_THE_GATE else 0.0


@kernel
def _longer_overdue(roads: Roads, scene: Record, state: Record, lane: Record, start: float, predicted: Record) -> float:
    """Seconds by which another vehicle is more overdue than the driver."""
    other, seen = roads.lanes[predicted.lane], scene.objects[predicted.object]
    theirs = _overdue_by(other, seen.waiting, predicted.start + other.gate - 0.5 * seen.length)
    return theirs - _overdue_by(lane, scene.waiting, start + lane.gate - 0.5 * state.vehicle.length)


@kernel
def _claim_of_uncommitted(
    roads: Roads, scene: Record, state: Record, lane: Record, start: float, conflict: Record, predicted: Record
) -> int:
    """GO if the driver need not consider a vehicle that can still stop; FAVOUR or WAIT if it should."""
    if not conflict.together:
        return GO
    other, seen = roads.lanes[predicted.lane], scene.objects[predicted.object]
    to_line = predicted.start - 0.5 * seen.length + other.stop_s
    to_gate = predicted.start - 0.5 * seen.length + other.gate
    least_accel = MOVING_OFF_ACCEL if seen.speed > MOVING_OFF_SPEED else -MOVING_OFF_ACCEL
    moving_off = seen.speed > STANDING and seen.accel > least_accel and min(to_line, to_gate) < MOVING_OFF_WITHIN
    if predicted.likely and moving_off and scene.speed < STANDING:
        return WAIT
    ahead_by = _longer_overdue(roads, scene, state, lane, start, predicted)
    to_own_gate = start + lane.gate - 0.5 * state.vehicle.length
    if predicted.likely and ahead_by > CLEARLY_LONGER and scene.speed**2 < 2.0 * COMFORTABLE * to_own_gate + 1.0:
        return FAVOUR
    if ahead_by < -CLEARLY_LONGER and seen.speed < STANDING:
        return GO
    if other.control == STOP_SIGN and lane.control == STOP_SIGN:
        if seen.speed > STANDING:
            return WAIT if (moving_off or to_line < 0.0) and not conflict.has_priority else GO
        # The first to stop goes first. Of two who stopped together, the one with priority does.
        grace = -TIE_SECONDS if scene.speed < STANDING and not conflict.has_priority else TIE_SECONDS
        return WAIT if to_line < AT_THE_LINE and seen.standing > max(state.waited + grace, LEAST_HALT) else GO
    if conflict.has_priority:
        return GO
    stops_at_line = seen.accel < -SLOWING and seen.speed**2 < -2.0 * seen.accel * (to_line + LINE_SLACK)
    return GO if other.control != UNCONTROLLED and stops_at_line else WAIT


@kernel
def judge(
    roads: Roads,
    scene: Record,
    state: Record,
    lane: Record,
    start: float,
    committed: bool,
    inside: bool,
    conflict: Record,
    predicted: Record,
) -> int:
    """GO, PAUSE, FAVOUR or WAIT for one vehicle at one conflict. `start` is m from the driver's centre to `lane`.

    `inside`: the driver is in a junction that is linked to this one.
    """
    seen = scene.objects[predicted.object]
    half, their_half = 0.5 * state.vehicle.length, 0.5 * seen.length
    own_in, own_out = start + conflict.enter - half, start + conflict.leave + half
    their_in = predicted.start + conflict.other_enter - their_half
    their_out = predicted.start + conflict.other_leave + their_half
    if own_out < 0.0 or their_out < 0.0:
        return GO
    speed, their_speed = scene.speed, max(seen.speed, 0.0)
    standing = their_speed < STANDING
    if conflict.kind == MERGE and own_in < 0.0 and their_in < 0.0:
        return GO  # whoever is behind follows
    is_starved = conflict.kind == MERGE and standing and seen.standing > max(scene.waiting, STARVED_AFTER)
    if is_starved and predicted.likely and their_in > 0.0 and speed * speed < 2.0 * COMFORTABLE * own_in:
        return FAVOUR  # where a queue with priority crawls through a long merge, no gap ever comes by itself
    in_the_box = committed or inside or (lane.control == LIGHT and start + lane.stop_s - half < -INTO_LANE)
    margin, cannot_stop = LEAST_MARGIN, their_speed * (their_speed / (2.0 * HARD_BRAKE) + QUICK_REACTION) > their_in

    if their_in < 0.0 and predicted.likely:
        if own_in < 0.0 and own_out < their_out:
            return GO
        if standing:
            if predicted.start - their_half > -INTO_LANE:  # waiting at its line, where only a wide turn comes near it
                return PAUSE
            stuck = scene.standing > STUCK_AFTER or state.stalled > state.patience
            is_in = committed or inside or start - half < -INTO_LANE
            return PAUSE if stuck and is_in and seen.standing > STUCK_AFTER else WAIT
    elif own_in < 0.0 and (own_in < -NOSE_IN or speed > STOPS_AT_ONCE or not cannot_stop):
        return GO
    elif _is_committed(roads, state, conflict, predicted, seen):
        if committed:
            lead = travel_time(their_in, their_speed, OTHERS_ACCEL, RACE_SPEED)
            lead -= travel_time(own_in, speed, OTHERS_ACCEL, RACE_SPEED)
            unstoppable = cannot_stop and (speed < STOPS_AT_ONCE or speed * speed < 2.0 * FIRM_BRAKE * own_in)
            if lead > (-PRIORITY_LEAD if conflict.has_priority else PRIORITY_LEAD) and not unstoppable:
                return GO
        if not conflict.has_priority:
            margin = state.constants.gap_margin
    else:
        claim = _claim_of_uncommitted(roads, scene, state, lane, start, conflict, predicted)
        if claim != WAIT:
            return claim if not in_the_box else GO
        they_can_stop = their_in > their_speed**2 / (2.0 * FIRM_BRAKE) + their_speed  # after a second's reaction
        if committed and (standing or speed * speed > 2.0 * FIRM_BRAKE * own_in or they_can_stop):
            return GO  # the other can see that the driver is committed, and has room to let it through
        margin = state.constants.gap_margin

    if standing and predicted.likely and conflict.together and not in_the_box:
        is_owed = _longer_overdue(roads, scene, state, lane, start, predicted) > CLEARLY_LONGER
        if is_owed and speed * speed < 2.0 * COMFORTABLE * (start + lane.gate - half) + 1.0:
            return FAVOUR
    accel, top_speed = OWN_ACCEL_SHARE * usual_accel(state, speed), crossing_speed(roads, lane, state)
    other = roads.lanes[predicted.lane]
    their_top = max(their_speed, min(roads.points[other.first_point].bend_speed, roads.points[other.first_point].limit))
    their_accel = OTHERS_ACCEL if their_speed < CRUISING_FROM else CRUISING_ACCEL
    they_arrive = travel_time(their_in, their_speed, their_accel, their_top)
    own_arrival = travel_time(own_in, speed, EARLIEST * accel, max(top_speed, speed))
    if not standing:
        # In a merge it is enough for their tail to be ahead.
        to_clear = their_out if conflict.kind != MERGE else min(their_out, their_in + seen.length + TAIL_GAP)
        slowing = their_speed * their_speed + 2.0 * min(seen.accel, 0.0) * to_clear
        if slowing > 0.0 and 2.0 * to_clear / (their_speed + math.sqrt(slowing)) + LEAST_MARGIN < own_arrival:
            return GO

    impatience = clamp(state.waited / IMPATIENT_AFTER, 0.0, 1.0)
    margin *= 1.0 - IMPATIENT_CUT * impatience
    if conflict.kind == MERGE:
        joins = travel_time(own_out - state.vehicle.length, speed, accel, top_speed)
        joining_speed = min(speed + accel * joins, max(top_speed, speed))
        closing = max(their_speed - joining_speed, 0.0)
        catching_up = closing**2 / (2.0 * (accel + MERGING_BRAKE) * max(their_speed, CRAWLING))
        they_join = travel_time(their_out - seen.length, their_speed, MERGING_ACCEL, their_top)
        spacing = (state.vehicle.length + MERGE_GAP) / max(their_speed, LEAST_MERGE_SPEED)
        first = own_arrival + margin < they_arrive and joins + spacing + catching_up + MERGE_SHARE * margin < they_join
    else:
        first = travel_time(own_out, speed, accel, top_speed) + margin < they_arrive
    if first:
        return GO
    to_their_gate = predicted.start - their_half + other.gate
    if standing:
        return PAUSE
    if impatience >= 1.0 and their_in > 0.0:
        squared = their_speed * their_speed
        can_stop = to_their_gate - FORCING_SECONDS * their_speed - FORCING_GAP > squared / (2.0 * COMFORTABLE)
        is_stopping = their_speed < NEARLY_STOPPED and squared < -2.0 * seen.accel * (to_their_gate - LINE_SLACK)
        if can_stop or (is_stopping and to_their_gate > LINE_SLACK and scene.waiting > LONG_WAIT):
            return GO
    return WAIT


@kernel
def is_queued(scene: Record, seen: Record, their_in: float) -> bool:
    """Whether a vehicle has to stop within `their_in` metres behind another, which stands or is stopping."""
    for number in range(scene.count):
        ahead = scene.objects[number]
        dx, dy = ahead.x - seen.x, ahead.y - seen.y
        facing = ahead.cos * seen.cos + ahead.sin * seen.sin
        in_line = facing > SAME_WAY and abs(dy * seen.cos - dx * seen.sin) < IN_LANE
        gap = dx * seen.cos + dy * seen.sin - 0.5 * (seen.length + ahead.length)
        if in_line and gap > 0.0 and (ahead.speed < STANDING or ahead.accel < -SLOWING):
            gap += ahead.speed * ahead.speed / (2.0 * max(-ahead.accel, SLOWING))
            if gap < their_in + QUEUE_GAP and seen.speed * seen.speed < 2.0 * FIRM_BRAKE * gap:
                return True
    return False


@kernel
def gives_way_at(conflict: Record) -> bool:
    return bool(conflict.kind != FORK and conflict.together and not conflict.has_priority)


@kernel
def is_approaching(conflict: Record, seen: Record, their_in: float) -> bool:
    """Whether a vehicle with priority is on its way to a conflict, `their_in` metres off."""
    return bool(gives_way_at(conflict) and their_in > 0.0 and seen.speed > STANDING)


@kernel
def next_arrival(roads: Roads, scene: Record, scratch: Record, lane: Record) -> tuple[int, float]:
    """The id of the first vehicle with priority to reach `lane`, or -1, and the seconds until it does."""
    first, soonest = -1, NO_CHOICE_BEYOND
    for index in range(scratch.prediction_count):
        predicted = scratch.predictions[index]
        seen = scene.objects[predicted.object]
        for row in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
            conflict = roads.conflicts[row]
            their_in = predicted.start + conflict.other_enter - 0.5 * seen.length
            meets = conflict.other == predicted.lane and not conflict.large
            if meets and is_approaching(conflict, seen, their_in) and their_in < soonest * seen.speed:
                first, soonest = seen.id, their_in / seen.speed
    return first, soonest if first >= 0 else FAR


@kernel
def is_time_to_ask(scene: Record, state: Record, scratch: Record, to_gate: float) -> bool:
    """Whether to ask about a gap now. Only the first in the queue does, once near, and while it can still stop."""
    speed = scene.speed
    stopping = speed * speed / (2.0 * ASKING_BRAKE)
    if not 0.5 * stopping < to_gate < stopping + speed + ASKING_MARGIN:
        return False
    for number in range(scene.count):
        placed = scratch.placed[number]
        if placed.on_path and 0.0 < placed.along < to_gate + 0.5 * state.vehicle.length:
            return False
    return True


@kernel
def holds_back(scene: Record, state: Record, lane: int, answer: int, to_gate: float) -> bool:
    """Whether the driver waits by choice. One who was waiting goes on doing so while it asks again."""
    last = state.choices[GAP]
    was_waiting = last.answer == HOLD and last.subject == lane and scene.t < last.until + STILL_WAITING
    can_stop = to_gate > -PAST_THE_GATE and scene.speed * scene.speed < 2.0 * HARDEST_BRAKE * max(to_gate, LEAST_STOP)
    return bool(can_stop and (answer == HOLD or (answer == UNASKED and was_waiting)))
