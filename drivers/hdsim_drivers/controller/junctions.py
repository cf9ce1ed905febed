"""Junctions and merges: obeying lights and signs, and giving way.

Junctions with no room to wait between them are *linked*: a driver waits before the first for what it sees at any.
"""

from hdsim.jit import Record, kernel
from hdsim.roads.tables import (
    FAR,
    FORK,
    LIGHT,
    MERGE,
    SMALL_VEHICLE_LENGTH,
    UNCONTROLLED,
    Roads,
)
from hdsim_drivers.controller import right_of_way
from hdsim_drivers.controller.choices import GAP, OWN, PROCEED, UNASKED, ask, standing_answer
from hdsim_drivers.controller.constants import (
    CREEP_SPEED,
    GATE_MARGIN,
    HARDEST_BRAKE,
    LATE_BRAKE,
    LEAST_GATE_MARGIN,
    SAME_WAY,
)
from hdsim_drivers.controller.hazards import CRAWLING, ROLLING, STANDING
from hdsim_drivers.controller.keep_clear import (
    CLAIM_AFTER,
    claims_a_place,
    exit_blocker,
    has_leader_within,
    try_another_turn,
)
from hdsim_drivers.controller.navigation import first_obstruction
from hdsim_drivers.controller.occlusion import waits_for_view
from hdsim_drivers.controller.predicted_lanes import predict_lanes
from hdsim_drivers.controller.right_of_way import FAVOUR, GO, INTO_LANE, STOPS_AT_ONCE, WAIT
from hdsim_drivers.controller.signs import LINE_MARGIN, obey_control, perceived_control
from hdsim_drivers.controller.speed import follow, hold_gap, needed_brake, offer_leader, slow_for
from hdsim_drivers.controller.state import (
    FOLLOWING,
    GIVING_WAY,
    JUNCTION_AHEAD,
    KEEPING_CLEAR,
    LETTING_IN,
    draw_patience,
    stop_before,
)

CONFLICT_MARGIN = 0.5  # m to stop short of a conflict zone
GIVE_WAY_SPEED = 5.0  # m/s at the gate, for a driver who may have to stop there
RAMP_SPEED = 12.0  # m/s; a merge that can be taken faster is approached at speed
OVERSHOOT = 0.8  # m past the gate, within which a driver who was stopping there still stays
MERGE_DOUBT = 1.0  # m within which it is unclear who is ahead in a merge
BOX_PATIENCE = 12.0  # s for which traffic that is still on its way to a linked junction is waited for outside
VIEW_RANGE = 15.0  # m from the gate within which the driver checks that it can see those points
DROP_BACK_BRAKE, KEEP_CLEAR_BRAKE = 3.5, 3.0  # most m/s²: to drop behind a vehicle alongside; to stop for a full exit
FORK_SECONDS, FORK_SPEED = 2.0, 2.5  # s that a vehicle on a fork's other branch must stand; most m/s to pass it
# The time beyond its patience that a driver gives one who is overdue to move off: the least s, and shares of that wait.
LEAST_FAVOUR, FAVOUR_SHARE, FAVOUR_AT_MERGE = 4.0, 0.12, 0.35  # at a merge, the other may need more room at the exit
LONGEST_FAVOUR = 45.0  # s in all, with those in which other traffic keeps both waiting
LOOKS_CLOSER = 8.0  # s of waiting, after which a driver takes account of who is held up behind whom
EDGING_FROM, EDGING_TO = 2.3, 0.4  # m before the gate, between which a driver who is out of patience edges forward
HORIZON, HORIZON_SECONDS, HORIZON_BRAKE = 25.0, 2.0, 1.5  # look-ahead: m, plus s of travel, plus the stop at these m/s²
NEAR_A_STOP, NEAR_A_JUNCTION = 3.0, 6.0  # m
MOST_STAND_BACK = 2.0  # m behind a stop line that lies beyond the gate
LINK_REACH = 8.0  # m beyond a junction, on top of its own length, in which a driver looks for another
UNDER_WAY = 3.0  # m/s at which a wait is over


@kernel
def _follow_through(scene: Record, state: Record, scratch: Record, ahead: float, predicted: Record) -> None:
    """Follow a vehicle whose lane shares a start or an end with the driver's. It is `ahead` m on, centre to centre."""
    seen = scene.objects[predicted.object]
    gap = ahead - 0.5 * (seen.length + state.vehicle.length)
    most_brake = FAR if gap > 0.0 else DROP_BACK_BRAKE
    offer = offer_leader(scratch, gap, seen.speed, seen, state.constants.standstill_gap, most_brake)
    follow(state, scratch, offer, scene.speed, FOLLOWING)


@kernel
def _negotiate(
    roads: Roads, scene: Record, state: Record, scratch: Record, number: int, start: float, chosen: bool
) -> int:
    """Give way on lane `number` as needed, and return the strictest decision. `chosen`: a chooser accepted the gap."""
    lane, half, speed = roads.lanes[number], 0.5 * state.vehicle.length, scene.speed
    to_gate, area = start + lane.gate - half, scratch.area
    brake, overshoot = (HARDEST_BRAKE, OVERSHOOT) if state.held_at == number else (LATE_BRAKE, 0.0)
    committed = to_gate < -overshoot or (speed > STOPS_AT_ONCE and speed * speed > 2.0 * brake * to_gate)
    overlooked = lane.control != UNCONTROLLED and perceived_control(scene, lane, number)[0] == UNCONTROLLED
    may_queue = not lane.crossed or claims_a_place(state, lane)
    strictest, inside = GO, area.to_entry >= FAR and area.to_clear > -FAR
    for index in range(scratch.prediction_count):
        predicted = scratch.predictions[index]
        seen, placed = scene.objects[predicted.object], scratch.placed[predicted.object]
        if roads.lanes[predicted.lane].conflict_count == 0:
            continue
        large = max(seen.length, state.vehicle.length) > SMALL_VEHICLE_LENGTH
        for row in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
            conflict = roads.conflicts[row]
            if conflict.other != predicted.lane or conflict.large != large:
                continue
            their_in = predicted.start + conflict.other_enter - 0.5 * seen.length
            if conflict.kind == FORK:
                still_there = predicted.start + conflict.other_leave + 0.5 * seen.length > 0.0
                if predicted.lane == seen.lane and still_there and start > predicted.start and placed.along > 0.0:
                    passes = seen.standing > FORK_SECONDS and (scene.standing > FORK_SECONDS or speed < FORK_SPEED)
                    if not passes:
                        _follow_through(scene, state, scratch, start - predicted.start, predicted)
                continue
            if (overlooked and their_in > 0.0) or (chosen and right_of_way.is_approaching(conflict, seen, their_in)):
                continue
            if conflict.kind == MERGE and predicted.likely and their_in < 0.0:
                ahead = start + lane.length - predicted.start - roads.lanes[predicted.lane].length
                own_in = start + conflict.enter - half
                # Side by side, both hold back rather than neither; from a standstill, the one ahead goes.
                doubt = 0.0 if max(speed, seen.speed) < STANDING else MERGE_DOUBT
                by_a_nose = ahead + 0.5 * seen.length - half
                behind = by_a_nose + doubt > (MERGE_DOUBT if conflict.has_priority else -MERGE_DOUBT)
                in_front = ahead > half + 0.5 * seen.length + MERGE_DOUBT
                in_line = in_front and (seen.speed > ROLLING or may_queue) and placed.facing > SAME_WAY
                is_locked = not in_front and min(scene.standing, seen.standing) > right_of_way.STUCK_AFTER
                if (behind and not is_locked) if own_in < 0.0 else in_line:
                    _follow_through(scene, state, scratch, ahead, predicted)
                    continue
            entered = committed if conflict.together else start - half < -INTO_LANE
            decision = right_of_way.judge(roads, scene, state, lane, start, entered, inside, conflict, predicted)
            looks_closer = decision != GO and their_in > 0.0 and (state.waited > LOOKS_CLOSER or seen.standing > 0.0)
            if looks_closer and right_of_way.is_queued(scene, seen, their_in):
                continue
            strictest = max(strictest, decision)
            if decision == GO:
                continue
            favour = 0.0
            if decision == FAVOUR:
                favour = max((FAVOUR_AT_MERGE if conflict.kind == MERGE else FAVOUR_SHARE) * seen.waiting, LEAST_FAVOUR)
                if has_leader_within(scene, scratch, start + lane.clear_from):
                    decision = strictest = WAIT  # the other has no chance until the driver's own queue is through
            if decision != WAIT and (state.stalled > state.patience + favour or state.favoured > LONGEST_FAVOUR):
                if their_in < 0.0:
                    slow_for(state, speed, 0.0, CREEP_SPEED, GIVING_WAY)
                elif EDGING_TO < to_gate < EDGING_FROM:  # the other may have just run out of patience too
                    slow_for(state, speed, 0.0, 0.5 * CREEP_SPEED, GIVING_WAY)
                continue
            gap = start + conflict.enter - half - CONFLICT_MARGIN
            if not conflict.together and not entered:
                if needed_brake(start - half, speed, 0.0, 0.0) < LATE_BRAKE and state.waited < CLAIM_AFTER:
                    gap = min(gap, start - half - LINE_MARGIN)
            elif conflict.together and not committed:
                # Rather than block the junction behind it, it moves up as far as this vehicle's path allows.
                gap = hold_gap(max(to_gate, min(area.to_clear + GATE_MARGIN, gap + CONFLICT_MARGIN)), speed)
            else:
                gap = hold_gap(gap + CONFLICT_MARGIN, speed)
            if area.to_entry < FAR and (state.waited < BOX_PATIENCE or roads.lanes[seen.lane].conflict_count > 0):
                gap = min(gap, hold_gap(area.to_entry, speed))
            stop_before(state, gap, LETTING_IN if decision == FAVOUR else GIVING_WAY, seen.id)
            state.held_at = number if area.to_entry >= FAR else area.lane
            state.favours |= decision == FAVOUR
    return strictest


@kernel
def respond_to_junctions(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    path, speed, half = state.path, scene.speed, 0.5 * state.vehicle.length
    elapsed = scene.t - state.planned_at
    horizon = HORIZON + speed * (HORIZON_SECONDS + speed / (2.0 * HORIZON_BRAKE))
    strictest, held, boxed_in, listed, was_held_at = GO, False, False, False, state.held_at
    may_ask = state.deliberates  # only about the first place at which it gives way
    area, state.to_junction = scratch.area, FAR
    area.to_entry, area.to_clear, state.favours = FAR, -FAR, False
    for index in range(path.count):
        number, start = path.lanes[index], path.starts[index] - state.s
        lane = roads.lanes[number]
        if start > max(horizon, area.to_clear + half + LINK_REACH) or start - half > state.stop_gap + NEAR_A_STOP:
            break
        if lane.control == UNCONTROLLED and lane.conflict_count == 0:
            continue
        crossed, gives_way, clear_from, gate = lane.crossed, lane.gives_way, lane.clear_from, lane.gate
        to_line, to_gate = start + lane.stop_s - half, start + gate - half
        to_entry = min(to_line, to_gate) if lane.control == LIGHT else to_gate
        to_hold = to_gate if lane.control == UNCONTROLLED else min(to_line, to_gate)
        if start + max(clear_from, lane.stop_s) > 0.0:
            state.to_junction = min(state.to_junction, to_hold)
        if to_hold - GATE_MARGIN > area.to_clear:
            area.to_entry, area.to_clear = FAR, -FAR  # there is room to wait between the two
        if (crossed or lane.control == LIGHT) and start + max(clear_from, lane.stop_s) > 0.0:
            slow_for(state, speed, to_line, state.constants.junction_speed, JUNCTION_AHEAD)
        if obey_control(roads, scene, state, number, to_line, min(max(lane.stop_s - gate, 0.0), MOST_STAND_BACK)):
            if area.to_entry < FAR and lane.control == LIGHT and roads.lanes[area.lane].control != LIGHT:
                stop_before(state, hold_gap(area.to_entry, speed), KEEPING_CLEAR, -1)
            break
        if lane.conflict_count == 0:
            continue
        may_stop = gives_way and (crossed or right_of_way.crossing_speed(roads, lane, state) < RAMP_SPEED)
        answer, other, arrival, blind = OWN, -1, FAR, False
        if may_ask and may_stop and start + clear_from + half > 0.0:
            predict_lanes(roads, scene, scratch)
            other, arrival = right_of_way.next_arrival(roads, scene, scratch, lane)
            answer, may_ask, listed = standing_answer(scene, state, GAP, number, other), False, True
        if may_stop and to_gate > 0.0:
            slow_for(state, speed, to_gate, GIVE_WAY_SPEED, JUNCTION_AHEAD)
        if (may_stop or (crossed and state.waited > 0.0)) and to_gate < VIEW_RANGE and answer != PROCEED:
            blind = waits_for_view(roads, scene, state, lane, start, to_gate)
            held |= blind
        brake, overshoot = (
            (HARDEST_BRAKE, OVERSHOOT) if was_held_at == number else (KEEP_CLEAR_BRAKE, LEAST_GATE_MARGIN)
        )
        can_wait = speed * speed < 2.0 * brake * (to_entry + overshoot)
        if speed < STOPS_AT_ONCE and not can_wait:
            can_wait = start + first_obstruction(roads, lane, state.vehicle) > half
        if crossed and can_wait and not claims_a_place(state, lane):
            blocker = exit_blocker(roads, scene, state, scratch, index, to_entry + half)
            if blocker >= 0:
                stop_before(state, hold_gap(min(to_entry, area.to_entry), speed), KEEPING_CLEAR, blocker)
                boxed_in, held, state.held_at = True, True, number if area.to_entry >= FAR else area.lane
                break
        if not listed:
            predict_lanes(roads, scene, scratch)
            listed = True
        decision = _negotiate(roads, scene, state, scratch, number, start, answer == PROCEED)
        holds = answer != OWN and right_of_way.holds_back(scene, state, number, answer, to_gate)
        if answer == UNASKED and right_of_way.is_time_to_ask(scene, state, scratch, to_gate):
            ask(scene, state, GAP, number, other, decision == GO and not blind, to_gate)
            state.choices[GAP].arrival, state.choices[GAP].blind = arrival, blind
        if holds:
            stop_before(state, hold_gap(to_gate, speed), GIVING_WAY, other)
            decision, state.held_at = WAIT, number
        strictest = max(strictest, decision)
        if decision == GO and was_held_at == number:
            state.held_at = -1
        if crossed:
            if area.to_clear <= -FAR and can_wait:
                area.to_entry, area.lane = to_entry, number
            area.to_clear = start + clear_from + half

    at_junction = roads.lanes[path.lanes[0]].conflict_count > 0 or path.starts[1] - state.s < half + NEAR_A_JUNCTION
    # It may wait well before a junction that is linked, for one reason after another.
    at_junction |= speed < STANDING and (held or strictest != GO or state.waited > 0.0) and state.stop_gap < NEAR_A_STOP
    is_held = held or strictest != GO or state.stop_gap < NEAR_A_STOP or scene.standing > 0.0
    if speed < STANDING and at_junction and is_held:
        state.waited += elapsed
    elif speed > UNDER_WAY or not at_junction:
        state.waited = 0.0
    state.favoured = state.favoured + elapsed * state.favours if state.waited > 0.0 else 0.0
    if GO < strictest < WAIT:
        state.stalled += elapsed if speed < CRAWLING else 0.0
    elif state.stalled > 0.0:
        state.stalled = 0.0
        draw_patience(state)
    try_another_turn(roads, scene, state, scratch, boxed_in)
