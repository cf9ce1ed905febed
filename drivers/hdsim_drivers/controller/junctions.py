"""Junctions and merges: obeying lights and signs, giving way, occlusion, and keeping the box clear."""

from hdsim.geometry import crosses_sight
from hdsim.jit import Record, kernel
from hdsim.roads.locate import pose_at
from hdsim.roads.tables import FAR, FORK, GREEN, LIGHT, MERGE, SMALL_VEHICLE_LENGTH, STOP_SIGN, UNCONTROLLED, Roads
from hdsim_drivers.controller import right_of_way
from hdsim_drivers.controller.choices import GAP, OWN, PROCEED, UNASKED, ask, standing_answer
from hdsim_drivers.controller.constants import HARDEST_BRAKE, IN_LANE, SAME_WAY
from hdsim_drivers.controller.hazards import CRAWLING, ROLLING, STANDING
from hdsim_drivers.controller.navigation import replan_route
from hdsim_drivers.controller.predicted_lanes import predict_lanes
from hdsim_drivers.controller.right_of_way import FAVOUR, GO, INTO_LANE, STOPS_AT_ONCE, WAIT
from hdsim_drivers.controller.signs import LINE_MARGIN, obey_control, perceived_control
from hdsim_drivers.controller.speed import follow, needed_brake, offer_leader, slow_for, stop_short
from hdsim_drivers.controller.state import (
    FOLLOWING,
    GIVING_WAY,
    JUNCTION_AHEAD,
    KEEPING_CLEAR,
    LETTING_IN,
    VIEW_BLOCKED,
    draw_patience,
    stop_before,
)

GATE_MARGIN = 1.3  # m short of the gate (the last place clear of conflicts): room to stop if two move off together
LEAST_MARGIN, CONFLICT_MARGIN = 0.2, 0.5  # m to stop short: of the gate when braking late; of a conflict zone
GIVE_WAY_SPEED = 5.0  # m/s at the gate, for a driver who may have to stop there
RAMP_SPEED = 12.0  # m/s; a merge that can be taken faster is approached at speed
CREEP_SPEED = 1.5  # m/s
OVERSHOOT = 0.8  # m past the gate, within which a driver who was stopping there still stays
MERGE_DOUBT = 1.0  # m within which it is unclear who is ahead in a merge
LATE_BRAKE = 4.0  # m/s²; a driver who needs more to stop at the gate goes on
BLIND_PATIENCE = 20.0  # s of waiting for a view, before creeping out
CLAIM_AFTER = 60.0  # s after which a driver whose exit is full at every green joins the queue regardless
REROUTE_AFTER = 20.0  # s of waiting for room at the exit
LINE_LOOK_AHEAD = 3  # lanes beyond a junction in which a red light or a sign may back traffic up
STEADY_ACCEL, COASTING_SECONDS = 0.4, 2.0  # within these m/s², a slow vehicle is expected to roll on for these s
APPROACH_POINTS = (10.0, 25.0, 40.0)  # m before a conflict, which the driver wants to see
VIEW_RANGE = 15.0  # m from the gate within which the driver checks that it can see those points
DROP_BACK_BRAKE, KEEP_CLEAR_BRAKE = 3.5, 3.0  # most m/s²: to drop behind a vehicle alongside; to stop for a full exit
FORK_SECONDS, FORK_SPEED = 2.0, 2.5  # s that a vehicle on a fork's other branch must stand; most m/s to pass it
FAVOUR_SECONDS = 4.0  # s beyond its patience for which a driver waits as a favour
EDGING_FROM, EDGING_TO = 2.3, 0.4  # m before the gate, between which a driver who is out of patience edges forward
HORIZON, HORIZON_SECONDS, HORIZON_BRAKE = 25.0, 2.0, 1.5  # look-ahead: m, plus s of travel, plus the stop at these m/s²
NEAR_A_STOP, NEAR_A_JUNCTION = 3.0, 6.0  # m
MOST_STAND_BACK = 2.0  # m behind a stop line that lies beyond the gate
UNDER_WAY = 3.0  # m/s at which a wait is over


@kernel
def _hold_gap(to_gate: float, speed: float) -> float:
    return stop_short(to_gate, GATE_MARGIN, LEAST_MARGIN, speed)


@kernel
def _next_stop_line(roads: Roads, scene: Record, state: Record, after: int) -> float:
    for index in range(after + 1, min(after + 1 + LINE_LOOK_AHEAD, state.path.count)):
        lane = roads.lanes[state.path.lanes[index]]
        control, colour = perceived_control(scene, lane, state.path.lanes[index])
        if control == STOP_SIGN or (control == LIGHT and colour != GREEN):
            return state.path.starts[index] + lane.stop_s - state.s - LINE_MARGIN
    return FAR


@kernel
def _exit_blocker(scene: Record, state: Record, scratch: Record, entry: float, clear: float, next_line: float) -> int:
    """Id of a vehicle whose queue leaves no room for this one beyond `clear` metres from its centre, else -1.

    `next_line` is the distance to where those ahead will have to stop, for a red light or a sign.
    """
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        in_lane = placed.on_path or (seen.hazards and abs(placed.lateral) < IN_LANE)
        if placed.along + placed.half_along < entry or not in_lane:
            continue
        if seen.accel < -STEADY_ACCEL:
            rolls_on = seen.speed * seen.speed / (-2.0 * seen.accel)
        elif seen.speed < ROLLING and seen.accel < STEADY_ACCEL:
            rolls_on = COASTING_SECONDS * seen.speed
        else:
            rolls_on = FAR
        if placed.along < next_line:
            rolls_on = min(rolls_on, next_line - placed.along - placed.half_along)
        tail = placed.along - placed.half_along + rolls_on
        for other in range(scene.count):
            if scratch.placed[other].on_path and 0.0 < scratch.placed[other].along < placed.along:
                tail -= scene.objects[other].length + state.constants.standstill_gap
        if tail < clear + state.vehicle.length + state.constants.standstill_gap:
            return seen.id
    return -1


@kernel
def _occluder(roads: Roads, scene: Record, state: Record, conflict: Record) -> int:
    """Id of a vehicle that hides the approach to a conflict, else -1."""
    other = roads.lanes[conflict.other]
    if other.previous_count == 0:
        return -1
    approach = roads.links[other.first_previous]
    for number in range(scene.count):
        seen = scene.objects[number]
        if seen.height < state.constants.screen_height or seen.lane == approach or seen.lane == conflict.other:
            continue
        for back in APPROACH_POINTS:
            s = conflict.other_enter - back
            lane = other if s >= 0.0 else roads.lanes[approach]
            x, y, _, _ = pose_at(roads, lane, s if s >= 0.0 else max(lane.length + s, 0.0), 0.0)
            if crosses_sight(seen, scene.x, scene.y, x, y):
                return seen.id
    return -1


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
    roads: Roads, scene: Record, state: Record, scratch: Record, number: int, start: float, gate: float, chosen: bool
) -> int:
    """Give way on lane `number` as needed, and return the strictest decision. `chosen`: a chooser accepted the gap."""
    lane, half, speed = roads.lanes[number], 0.5 * state.vehicle.length, scene.speed
    to_gate = start + gate - half
    brake, overshoot = (HARDEST_BRAKE, OVERSHOOT) if state.held_at == number else (LATE_BRAKE, 0.0)
    committed = to_gate < -overshoot or (speed > STOPS_AT_ONCE and speed * speed > 2.0 * brake * to_gate)
    overlooked = lane.control != UNCONTROLLED and perceived_control(scene, lane, number)[0] == UNCONTROLLED
    strictest = GO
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
                behind = ahead + doubt > (MERGE_DOUBT if conflict.has_priority else -MERGE_DOUBT)
                in_front = ahead > half + 0.5 * seen.length + MERGE_DOUBT
                in_line = in_front and seen.speed > ROLLING and placed.facing > SAME_WAY
                if behind if own_in < 0.0 else in_line:
                    _follow_through(scene, state, scratch, ahead, predicted)
                    continue
            entered = committed if conflict.together else start - half < -INTO_LANE
            decision = right_of_way.judge(roads, scene, state, lane, start, entered, conflict, predicted)
            strictest = max(strictest, decision)
            if decision == GO:
                continue
            if decision != WAIT and state.stalled > state.patience + (FAVOUR_SECONDS if decision == FAVOUR else 0.0):
                if their_in < 0.0:
                    slow_for(state, speed, 0.0, CREEP_SPEED, GIVING_WAY)
                elif EDGING_TO < to_gate < EDGING_FROM:  # the other may have just run out of patience too
                    slow_for(state, speed, 0.0, 0.5 * CREEP_SPEED, GIVING_WAY)
                continue
            gap = start + conflict.enter - half - CONFLICT_MARGIN
            if not conflict.together and not entered:
                if needed_brake(start - half, speed, 0.0, 0.0) < LATE_BRAKE:
                    gap = min(gap, start - half - LINE_MARGIN)
            elif conflict.together and not committed:
                gap = _hold_gap(to_gate, speed)
            else:
                gap = _hold_gap(gap + CONFLICT_MARGIN, speed)
            stop_before(state, gap, LETTING_IN if decision == FAVOUR else GIVING_WAY, seen.id)
            state.held_at = number
    return strictest


@kernel
def _waits_for_view(roads: Roads, scene: Record, state: Record, lane: Record, start: float, to_gate: float) -> bool:
    for row in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
        conflict = roads.conflicts[row]
        to_conflict = start + conflict.enter - 0.5 * state.vehicle.length
        if not right_of_way.gives_way_at(conflict) or conflict.large or to_conflict < 0.0:
            continue
        occluder = _occluder(roads, scene, state, conflict)
        if occluder >= 0:
            if state.waited < BLIND_PATIENCE and scene.speed * scene.speed < 2.0 * LATE_BRAKE * to_gate:
                stop_before(state, _hold_gap(to_gate, scene.speed), VIEW_BLOCKED, occluder)
                return True
            slow_for(state, scene.speed, to_conflict, CREEP_SPEED, VIEW_BLOCKED)
    return False


@kernel
def respond_to_junctions(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    path, speed, half = state.path, scene.speed, 0.5 * state.vehicle.length
    elapsed = scene.t - state.planned_at
    horizon = HORIZON + speed * (HORIZON_SECONDS + speed / (2.0 * HORIZON_BRAKE))
    strictest, held, boxed_in, listed, was_held_at = GO, False, False, False, state.held_at
    may_ask = state.deliberates  # only about the first place at which it gives way
    for index in range(path.count):
        number, start = path.lanes[index], path.starts[index] - state.s
        lane = roads.lanes[number]
        if start > horizon or start - half > state.stop_gap + NEAR_A_STOP:
            break
        if lane.control == UNCONTROLLED and lane.conflict_count == 0:
            continue
        crossed, gives_way, clear_from, gate = lane.crossed, lane.gives_way, lane.clear_from, lane.gate
        to_line, to_gate = start + lane.stop_s - half, start + gate - half
        if (crossed or lane.control == LIGHT) and start + max(clear_from, lane.stop_s) > 0.0:
            slow_for(state, speed, to_line, state.constants.junction_speed, JUNCTION_AHEAD)
        if obey_control(roads, scene, state, number, to_line, min(max(lane.stop_s - gate, 0.0), MOST_STAND_BACK)):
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
            if to_gate < VIEW_RANGE and answer != PROCEED:
                blind = _waits_for_view(roads, scene, state, lane, start, to_gate)
                held |= blind
        to_entry = min(to_line, to_gate) if lane.control == LIGHT else to_gate
        brake, overshoot = (HARDEST_BRAKE, OVERSHOOT) if was_held_at == number else (KEEP_CLEAR_BRAKE, LEAST_MARGIN)
        if crossed and speed * speed < 2.0 * brake * (to_entry + overshoot):
            next_line = _next_stop_line(roads, scene, state, index)
            blocker = _exit_blocker(scene, state, scratch, to_entry + half, start + clear_from, next_line)
            if blocker >= 0 and not (lane.control == LIGHT and state.waited > CLAIM_AFTER):
                stop_before(state, _hold_gap(to_entry, speed), KEEPING_CLEAR, blocker)
                boxed_in, held, state.held_at = True, True, number
                break
        if not listed:
            predict_lanes(roads, scene, scratch)
            listed = True
        decision = _negotiate(roads, scene, state, scratch, number, start, gate, answer == PROCEED)
        holds = answer != OWN and right_of_way.holds_back(scene, state, number, answer, to_gate)
        if answer == UNASKED and right_of_way.is_time_to_ask(scene, state, scratch, to_gate):
            ask(scene, state, GAP, number, other, decision == GO and not blind, to_gate)
            state.choices[GAP].arrival, state.choices[GAP].blind = arrival, blind
        if holds:
            stop_before(state, _hold_gap(to_gate, speed), GIVING_WAY, other)
            decision, state.held_at = WAIT, number
        strictest = max(strictest, decision)
        if decision == GO and was_held_at == number:
            state.held_at = -1

    at_junction = roads.lanes[path.lanes[0]].conflict_count > 0 or path.starts[1] - state.s < half + NEAR_A_JUNCTION
    is_held = held or strictest != GO or state.stop_gap < NEAR_A_STOP or scene.standing > 0.0
    if speed < STANDING and at_junction and is_held:
        state.waited += elapsed
    elif speed > UNDER_WAY or not at_junction:
        state.waited = 0.0
    if GO < strictest < WAIT:
        state.stalled += elapsed if speed < CRAWLING else 0.0
    elif state.stalled > 0.0:
        state.stalled = 0.0
        draw_patience(state)
    if boxed_in and speed < STANDING:
        state.boxed_in += elapsed
        if state.boxed_in > REROUTE_AFTER and not state.routed and roads.lanes[path.lanes[0]].junction < 0:
            state.boxed_in = elapsed
            replan_route(roads, state, path.lanes[0], False)
    elif speed > CRAWLING:
        state.boxed_in = 0.0
