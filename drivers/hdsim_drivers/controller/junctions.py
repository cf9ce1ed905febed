"""Getting through junctions and merges: lights and signs, giving way, and keeping the box clear."""

from hdsim.geometry import crosses_sight
from hdsim.jit import Record, kernel
from hdsim.roads.locate import pose_at
from hdsim.roads.tables import (
    FAR,
    FORK,
    GREEN,
    LIGHT,
    MERGE,
    SMALL_VEHICLE_LENGTH,
    STOP_SIGN,
    UNCONTROLLED,
    Roads,
)
from hdsim_drivers.controller.choices import GAP, OWN, PROCEED, UNASKED, standing_answer
from hdsim_drivers.controller.gaps import ask_about_gap, holds_back, is_approaching, next_arrival
from hdsim_drivers.controller.hazards import STANDING
from hdsim_drivers.controller.navigation import replan_route
from hdsim_drivers.controller.predicted_lanes import list_courses
from hdsim_drivers.controller.right_of_way import FAVOUR, GO, WAIT, crossing_speed, judge
from hdsim_drivers.controller.signs import LINE_MARGIN, obey_control, perceived_control
from hdsim_drivers.controller.speed import follow, needed_brake, offer_leader, slow_for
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

GATE_MARGIN = 1.3  # m short of the gate: room to think again when two drivers move off together
GIVE_WAY_SPEED = 5.0  # m/s at the gate, for a driver who may have to stop there
RAMP_SPEED = 12.0  # m/s; a merge that can be taken faster is approached at speed
CREEP_SPEED = 1.5  # m/s
OVERSHOOT = 0.8  # m past the gate, within which a driver who was stopping there still stays
MERGE_DOUBT = 1.0  # m
LATE_BRAKE = 4.0  # m/s²; a driver who needs more to stop at the gate goes on
BLIND_PATIENCE = 20.0  # s of waiting for a view, before creeping out
CLAIM_AFTER = 60.0  # s after which a driver whose exit is full at every green joins the queue regardless
REROUTE_AFTER = 20.0  # s of waiting for room at the exit


@kernel
def _hold_gap(to_gate: float, speed: float) -> float:
    """Where to stop for a gate: well short of it, unless that would take hard braking."""
    return max(to_gate - GATE_MARGIN, min(speed * speed / 5.0, to_gate - 0.2))


@kernel
def _next_halt(roads: Roads, scene: Record, state: Record, after: int) -> float:
    for index in range(after + 1, min(after + 4, state.path.count)):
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
        if placed.along + placed.half_along < entry or not (
            placed.on_path or (seen.hazards and abs(placed.lateral) < 1.5)
        ):
            continue
        if seen.accel < -0.4:
            rolls_on = seen.speed * seen.speed / (-2.0 * seen.accel)
        elif seen.speed < 2.0 and seen.accel < 0.4:
            rolls_on = 2.0 * seen.speed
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
def _screen(roads: Roads, scene: Record, state: Record, conflict: Record) -> int:
    """Id of a vehicle that hides the approach to a conflict, else -1."""
    other = roads.lanes[conflict.other]
    if other.previous_count == 0:
        return -1
    approach = roads.links[other.first_previous]
    for number in range(scene.count):
        seen = scene.objects[number]
        if seen.height < state.constants.screen_height or seen.lane == approach or seen.lane == conflict.other:
            continue
        for back in (10.0, 25.0, 40.0):
            s = conflict.other_enter - back
            lane = other if s >= 0.0 else roads.lanes[approach]
            x, y, _, _ = pose_at(roads, lane, s if s >= 0.0 else max(lane.length + s, 0.0), 0.0)
            if crosses_sight(seen, scene.x, scene.y, x, y):
                return seen.id
    return -1


@kernel
def _follow_through(scene: Record, state: Record, scratch: Record, ahead: float, course: Record) -> None:
    """Follow a vehicle on a lane that shares a start or an end with the driver's, `ahead` metres centre to centre."""
    seen = scene.objects[course.object]
    gap = ahead - 0.5 * (seen.length + state.vehicle.length)
    offer = offer_leader(scratch, gap, seen.speed, seen, state.constants.standstill_gap, FAR if gap > 0.0 else 3.5)
    follow(state, scratch, offer, scene.speed, FOLLOWING)


@kernel
def _negotiate(
    roads: Roads, scene: Record, state: Record, scratch: Record, number: int, start: float, gate: float, chosen: bool
) -> int:
    """Give way on lane `number` as needed, and return the gravest verdict. `chosen`: a chooser took the gap."""
    lane, half, speed = roads.lanes[number], 0.5 * state.vehicle.length, scene.speed
    to_gate = start + gate - half
    late = LATE_BRAKE + (3.0 if state.held_at == number else 0.0)
    committed = to_gate < (-OVERSHOOT if state.held_at == number else 0.0) or (
        speed > 1.5 and speed * speed > 2.0 * late * to_gate
    )
    overlooked = lane.control != UNCONTROLLED and perceived_control(scene, lane, number)[0] == UNCONTROLLED
    gravest = GO
    for index in range(scratch.course_count):
        course = scratch.courses[index]
        seen, placed = scene.objects[course.object], scratch.placed[course.object]
        if roads.lanes[course.lane].conflict_count == 0:
            continue
        large = max(seen.length, state.vehicle.length) > SMALL_VEHICLE_LENGTH
        for row in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
            conflict = roads.conflicts[row]
            if conflict.other != course.lane or conflict.large != large:
                continue
            their_in = course.start + conflict.other_enter - 0.5 * seen.length
            if conflict.kind == FORK:
                still_there = course.start + conflict.other_leave + 0.5 * seen.length > 0.0
                if course.lane == seen.lane and still_there and start > course.start and placed.along > 0.0:
                    stuck = min(seen.standing, scene.standing) > 2.0 or (seen.standing > 2.0 and speed < 2.5)
                    if not stuck:
                        _follow_through(scene, state, scratch, start - course.start, course)
                continue
            if (overlooked and their_in > 0.0) or (chosen and is_approaching(conflict, seen, their_in)):
                continue
            if conflict.kind == MERGE and course.likely and their_in < 0.0:
                ahead = start + lane.length - course.start - roads.lanes[course.lane].length
                own_in = start + conflict.enter - half
                # Side by side, both hold back rather than neither; from a standstill, the one ahead goes.
                doubt = 0.0 if max(speed, seen.speed) < STANDING else MERGE_DOUBT
                behind = ahead + doubt > (MERGE_DOUBT if conflict.has_priority else -MERGE_DOUBT)
                in_line = ahead > half + 0.5 * seen.length + 1.0 and seen.speed > 2.0 and placed.facing > 0.7
                if behind if own_in < 0.0 else in_line:
                    _follow_through(scene, state, scratch, ahead, course)
                    continue
            entered = committed if conflict.together else start - half < -1.0
            decision = judge(roads, scene, state, lane, start, entered, conflict, course)
            gravest = max(gravest, decision)
            if decision == GO:
                continue
            if decision != WAIT and state.stalled > state.patience + (4.0 if decision == FAVOUR else 0.0):
                if their_in < 0.0:
                    slow_for(state, speed, 0.0, CREEP_SPEED, GIVING_WAY)
                elif 0.4 < to_gate < GATE_MARGIN + 1.0:  # gingerly, in case the other has just run out of patience too
                    slow_for(state, speed, 0.0, 0.5 * CREEP_SPEED, GIVING_WAY)
                continue
            gap = start + conflict.enter - half - 0.5
            if not conflict.together and not entered:
                if needed_brake(start - half, speed, 0.0, 0.0) < LATE_BRAKE:
                    gap = min(gap, start - half - LINE_MARGIN)
            elif conflict.together and not committed:
                gap = _hold_gap(to_gate, speed)
            else:
                gap = _hold_gap(gap + 0.5, speed)
            stop_before(state, gap, LETTING_IN if decision == FAVOUR else GIVING_WAY, seen.id)
            state.held_at = number
    return gravest


@kernel
def _mind_blind_spots(roads: Roads, scene: Record, state: Record, lane: Record, start: float, to_gate: float) -> bool:
    for row in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
        conflict = roads.conflicts[row]
        to_conflict = start + conflict.enter - 0.5 * state.vehicle.length
        if (
            conflict.kind == FORK
            or conflict.large
            or conflict.has_priority
            or not conflict.together
            or to_conflict < 0.0
        ):
            continue
        screen = _screen(roads, scene, state, conflict)
        if screen >= 0:
            if state.waited < BLIND_PATIENCE and scene.speed * scene.speed < 2.0 * LATE_BRAKE * to_gate:
                stop_before(state, _hold_gap(to_gate, scene.speed), VIEW_BLOCKED, screen)
                return True
            slow_for(state, scene.speed, to_conflict, CREEP_SPEED, VIEW_BLOCKED)
    return False


@kernel
def heed_junctions(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    path, speed, half = state.path, scene.speed, 0.5 * state.vehicle.length
    elapsed = scene.t - state.planned_at
    horizon = 25.0 + speed * (2.0 + speed / 3.0)
    gravest, held, boxed_in, listed, was_held_at = GO, False, False, False, state.held_at
    may_ask = state.deliberates  # about the first place at which it gives way
    for index in range(path.count):
        number, start = path.lanes[index], path.starts[index] - state.s
        lane = roads.lanes[number]
        if start > horizon or start - half > state.stop_gap + 3.0:
            break
        if lane.control == UNCONTROLLED and lane.conflict_count == 0:
            continue
        crossed, gives_way, clear_from, gate = lane.crossed, lane.gives_way, lane.clear_from, lane.gate
        to_line, to_gate = start + lane.stop_s - half, start + gate - half
        if (crossed or lane.control == LIGHT) and start + max(clear_from, lane.stop_s) > 0.0:
            slow_for(state, speed, to_line, state.constants.junction_speed, JUNCTION_AHEAD)
        if obey_control(roads, scene, state, number, to_line, min(max(lane.stop_s - gate, 0.0), 2.0)):
            break
        if lane.conflict_count == 0:
            continue
        may_stop = gives_way and (crossed or crossing_speed(roads, lane, state) < RAMP_SPEED)
        answer, other, arrival, blind = OWN, -1, FAR, False
        if may_ask and may_stop and start + clear_from + half > 0.0:
            list_courses(roads, scene, scratch)
            other, arrival = next_arrival(roads, scene, scratch, lane)
            answer, may_ask, listed = standing_answer(scene, state, GAP, number, other), False, True
        if may_stop and to_gate > 0.0:
            slow_for(state, speed, to_gate, GIVE_WAY_SPEED, JUNCTION_AHEAD)
            if to_gate < 15.0 and answer != PROCEED and _mind_blind_spots(roads, scene, state, lane, start, to_gate):
                held = blind = True
        to_entry = min(to_line, to_gate) if lane.control == LIGHT else to_gate
        room_to_stop = to_entry + (OVERSHOOT if was_held_at == number else 0.2)
        if crossed and speed * speed < 2.0 * (7.0 if was_held_at == number else 3.0) * room_to_stop:
            blocker = _exit_blocker(
                scene, state, scratch, to_entry + half, start + clear_from, _next_halt(roads, scene, state, index)
            )
            if blocker >= 0 and not (lane.control == LIGHT and state.waited > CLAIM_AFTER):
                stop_before(state, _hold_gap(to_entry, speed), KEEPING_CLEAR, blocker)
                boxed_in, held, state.held_at = True, True, number
                break
        if not listed:
            list_courses(roads, scene, scratch)
            listed = True
        decision = _negotiate(roads, scene, state, scratch, number, start, gate, answer == PROCEED)
        usual, holds = decision == GO and not blind, answer != OWN and holds_back(scene, state, number, answer, to_gate)
        if answer == UNASKED:
            ask_about_gap(scene, state, scratch, number, other, arrival, to_gate, usual, blind)
        if holds:
            stop_before(state, _hold_gap(to_gate, speed), GIVING_WAY, other)
            decision, state.held_at = WAIT, number
        gravest = max(gravest, decision)
        if decision == GO and was_held_at == number:
            state.held_at = -1

    at_junction = roads.lanes[path.lanes[0]].conflict_count > 0 or path.starts[1] - state.s < half + 6.0
    if speed < STANDING and at_junction and (held or gravest != GO or state.stop_gap < 3.0 or scene.standing > 0.0):
        state.waited += elapsed
    elif speed > 3.0 or not at_junction:
        state.waited = 0.0
    if GO < gravest < WAIT:
        state.stalled += elapsed if speed < 1.0 else 0.0
    elif state.stalled > 0.0:
        state.stalled = 0.0
        draw_patience(state)
    if boxed_in and speed < STANDING:
        state.boxed_in += elapsed
        if state.boxed_in > REROUTE_AFTER and not state.routed and roads.lanes[path.lanes[0]].junction < 0:
            state.boxed_in = elapsed
            replan_route(roads, state, path.lanes[0], False)
    elif speed > 1.0:
        state.boxed_in = 0.0
