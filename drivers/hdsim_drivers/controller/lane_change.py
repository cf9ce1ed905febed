"""Changing lane, for the route or for speed: mirror, signal, manoeuvre. And letting others in."""

from hdsim.engine.kinds import CYCLIST, PEDESTRIAN
from hdsim.geometry import clamp
from hdsim.jit import Record, kernel
from hdsim.rng import ROUTE, uniform
from hdsim.roads.locate import neighbour, project
from hdsim.roads.tables import FAR, LEFT, RIGHT, SMALL_VEHICLE_LENGTH, Roads
from hdsim_drivers.controller.choices import LANE_CHANGE, PROCEED, UNASKED, decide
from hdsim_drivers.controller.navigation import admits, replan_route, trace_path
from hdsim_drivers.controller.path import gap_to, index_at, place, planned_offset, point_at, start_shift
from hdsim_drivers.controller.speed import (
    cruising_accel,
    follow,
    following_accel,
    needed_brake,
    offer_leader,
    slow_for,
)
from hdsim_drivers.controller.state import CHANGING_LANE, FOLLOWING, LANE_END, LETTING_IN, stop_before
from hdsim_drivers.scene import likeliest_next

MIRROR_SECONDS = 1.3  # longer than it takes for a look to be understood
SIGNAL_SECONDS = 1.2
CHANGE_SECONDS = 3.6
REVIEW_SECONDS = 2.0
SETTLE_SECONDS = 6.0  # after a change, before thinking of another for speed
OTHERS_REACTION = 1.2  # s
FAST_ROAD = 21.0  # m/s, from which drivers move back to the kerb side
FAVOUR_BRAKE = 1.8  # m/s² that letting somebody in is worth
LAST_CHANCE = 22.0  # m before a junction, from which a driver who may takes the turn that its lane offers


@kernel
def shortest_change(state: Record) -> float:
    """Long vehicles need more, or their nose swings into the lane beyond."""
    return 5.0 + state.vehicle.length + 1.5 * max(state.vehicle.length - SMALL_VEHICLE_LENGTH, 0.0)


@kernel
def _signals_change(roads: Roads, seen: Record) -> bool:
    """Whether an indicator means a lane change and not a turn."""
    if seen.indicator == 0 or seen.lane < 0:
        return False
    lane = roads.lanes[seen.lane]
    if neighbour(lane, seen.indicator) < 0:
        return False
    if lane.next_count > 0 and lane.length - seen.s < 50.0:
        return bool(roads.lanes[likeliest_next(roads, lane, seen.indicator)].turn != seen.indicator)
    return True


@kernel
def let_others_in(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        beside = seen.indicator * placed.lateral < -1.0 and abs(placed.lateral) < 5.5 and placed.facing > 0.8
        if not beside or placed.on_path or not _signals_change(roads, seen):
            continue
        gap = gap_to(state, placed)
        pressed = seen.speed < 8.0 or roads.lanes[seen.lane].merge_by - seen.s < 12.0 * seen.speed
        if pressed and gap > 1.3 and needed_brake(gap - 1.2, scene.speed, seen.speed, 0.0) < FAVOUR_BRAKE:
            offer = offer_leader(
                scratch, gap, seen.speed, seen, state.constants.standstill_gap + 1.0, FAVOUR_BRAKE + 0.4
            )
            follow(state, scratch, offer, scene.speed, LETTING_IN)


@kernel
def _size_up(
    roads: Roads, scene: Record, state: Record, scratch: Record, path: Record, s: float, side: int, urgency: float
) -> tuple[bool, float]:
    """Whether the lane of `path` has a safe gap beside the driver, and the acceleration that it would allow."""
    safe, accel, speed, placed = True, cruising_accel(state, scene.speed), scene.speed, scratch.beside
    for number in range(scene.count):
        seen = scene.objects[number]
        over = (scratch.placed[number].lateral - state.d) * side
        if over < 0.5 and abs(scratch.placed[number].along) < 20.0:
            continue
        sharing_lane = state.vehicle.kind == CYCLIST and 1.2 < over < 3.5 and scratch.placed[number].along < 3.0
        place(roads, path, s, scene, seen, placed)
        outside = abs(placed.lateral) - placed.half_across - 0.5 * state.vehicle.width
        from_beyond = placed.lateral * side > 0.0 and outside < 3.5 and placed.facing > 0.8
        # Of two who signal for the same gap from either side, the one behind holds back.
        contending = seen.drift * side < -0.3 or (seen.indicator == -side and placed.along > -2.0 and seen.speed > 0.3)
        if seen.kind == PEDESTRIAN or not (outside < 0.4 or sharing_lane or (from_beyond and contending)):
            continue
        if placed.along > 0.0:
            gap = gap_to(state, placed)
            standstill_gap = state.constants.standstill_gap
            offer = offer_leader(scratch, gap, placed.speed_along, seen, standstill_gap, FAR)
            accel = min(accel, following_accel(state, offer, speed))
            needed = needed_brake(gap - 1.0, speed, max(placed.speed_along, 0.0), max(-seen.accel, 0.0))
            safe &= not seen.hazards or gap > 20.0 + 2.0 * shortest_change(state) + 2.0 * speed or outside > 0.3
            safe &= gap > 1.0 + (0.7 - 0.3 * urgency) * speed and needed < 1.0 + 1.2 * urgency
            if state.intent_shown and urgency > 0.5 and state.changing == 0 and (gap > 0.0 or seen.speed > speed - 1.0):
                offer.most_brake = 1.5  # fall in behind it
                follow(state, scratch, offer, speed, CHANGING_LANE)
        else:
            gap = -placed.along - placed.half_along - 0.5 * state.vehicle.length
            theirs = max(placed.speed_along + 0.5 * max(seen.accel, 0.0), 0.0)
            closing = max(theirs - speed, 0.0)
            spare = gap - 0.8 - (0.7 - 0.3 * urgency) * theirs - OTHERS_REACTION * closing
            safe &= spare > 0.0 and closing * closing < 2.0 * spare * (0.9 + 1.1 * urgency)
    return safe, accel


@kernel
def _move_over(roads: Roads, scene: Record, state: Record, side: int, length: float) -> None:
    lane = roads.lanes[state.path.lanes[0]]
    target = roads.lanes[neighbour(lane, side)]
    trace_path(roads, state, state.path, neighbour(lane, side))
    state.s, state.d = project(roads, target, state.s * target.length / lane.length, scene.x, scene.y)
    start_shift(state, state.d, 0.0, length)
    state.changing, state.intent, state.intent_shown, state.passing = side, 0, False, 0
    state.next_review = scene.t + CHANGE_SECONDS + SETTLE_SECONDS


@kernel
def _may_cross(roads: Roads, state: Record, side: int, ahead: float, must: bool) -> bool:
    point = point_at(roads, state.path, state.s + ahead)
    if side == LEFT:
        return bool(point.may_go_left and (must or not point.solid_left))
    return bool(point.may_go_right and (must or not point.solid_right))


@kernel
def _room_ahead(roads: Roads, state: Record) -> float:
    """Metres to the next junction, or to where the lane runs out."""
    lane = roads.lanes[state.path.lanes[0]]
    return min(lane.length + lane.to_junction, state.path.ends_at, state.path.change_by) - state.s


@kernel
def _is_stuck_behind(scene: Record, state: Record) -> bool:
    for number in range(scene.count):
        seen = scene.objects[number]
        if (seen.id == state.leader.id or seen.id == state.stop_id) and (seen.hazards or seen.kind == CYCLIST):
            return bool(state.vehicle.kind != CYCLIST or seen.hazards)
    return False


@kernel
def _side_for_speed(roads: Roads, scene: Record, state: Record, scratch: Record, stuck: bool) -> int:
    """The side worth a look in the mirror, or 0."""
    lane = roads.lanes[state.path.lanes[0]]
    kerb = lane.kerb_side
    held_up = state.leader.cause == FOLLOWING and state.leader.gap < 15.0 + 3.0 * scene.speed
    held_up &= state.leader.speed < state.pace - 1.5 and state.constants.overtaking_gain < FAR
    if stuck or (held_up and state.vehicle.kind != CYCLIST):
        state.draws += 1
        either = neighbour(lane, kerb) >= 0 and (stuck or state.pace < FAST_ROAD or state.leader.speed < 8.0)
        if neighbour(lane, -kerb) >= 0 and not (either and uniform(state.seed, state.id, ROUTE, state.draws) < 0.4):
            return -kerb
        return kerb if either else 0
    if state.routed:
        ranks = roads.lanes[state.legs[0]].rank - lane.rank
        return LEFT if ranks > 0 else RIGHT if ranks < 0 else 0
    return kerb if state.pace > FAST_ROAD or state.vehicle.kind == CYCLIST else 0


@kernel
def _second_thoughts(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    """Turn back from a change just begun, if somebody else is moving into the same place."""
    side = state.changing
    if state.shift_done > 0.35 * state.shift_length or neighbour(roads.lanes[state.path.lanes[0]], -side) < 0:
        return
    if scene.speed < 2.5 and abs(state.d - state.shift_from) < 0.5:  # edging out takes long enough for a gap to close
        for number in range(scene.count):
            placed = scratch.placed[number]
            gap = -placed.along - placed.half_along - 0.5 * state.vehicle.length
            closing = placed.speed_along - scene.speed
            if (
                placed.along < 0.0
                and abs(placed.lateral) < 1.5
                and closing > 1.5
                and gap < closing * (2.0 + closing / 5.0)
            ):
                stop_before(state, 0.2 * scene.speed**2, CHANGING_LANE, scene.objects[number].id)
    if roads.lanes[neighbour(roads.lanes[state.path.lanes[0]], -side)].merge_by - state.s < 25.0 + 4.0 * scene.speed:
        return  # there is no lane to go back to
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        alongside = abs(placed.along) < placed.half_along + 0.5 * state.vehicle.length + 1.0
        there = abs(placed.lateral) < 2.0 or (0.0 < placed.lateral * side < 4.5 and seen.drift * side < -0.35)
        if alongside and there and placed.facing > 0.8 and (placed.lateral - state.d) * side > 1.0 and seen.speed > 1.0:
            _move_over(roads, scene, state, -side, max(2.0 * scene.speed, shortest_change(state)))
            state.next_review = scene.t + REVIEW_SECONDS
            return


@kernel
def _heed_lane_end(state: Record, speed: float, optional: bool) -> None:
    """Wait for a gap where there is still room to steer into it, and into any further lanes."""
    path, half = state.path, 0.5 * state.vehicle.length
    end = path.ends_at if optional else min(path.ends_at, path.change_by)
    if end >= FAR:
        return
    room = 0.5
    if end == path.change_by:
        room = path.changes * (shortest_change(state) + 2.0) - 2.0
        index = index_at(path, end - 0.1)
        if index > 0 and path.change_side == 0:  # it must at least get onto the lane where it can change
            room = clamp(end - path.starts[index] - half - 1.0, 0.5, room)
    gap = end - state.s - half - room
    if state.changing != 0:
        gap = max(gap, 0.9 * state.shift_length - state.shift_done + 1.0)
    stop_before(state, max(gap, min(speed * speed / 6.0, gap + room)), LANE_END, -1)


@kernel
def consider_lane_change(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    path, speed, t = state.path, scene.speed, scene.t
    lane, half = roads.lanes[path.lanes[0]], 0.5 * state.vehicle.length
    optional = not state.routed and path.change_by < path.ends_at
    if optional and path.change_by - state.s < LAST_CHANCE + 1.5 * speed and state.changing == 0:
        replan_route(roads, state, path.lanes[0], False)
    to_deadline = path.change_by - state.s
    _heed_lane_end(state, speed, optional)
    if state.changing != 0:
        if state.shift_done < 0.6 * state.shift_length:
            slow_for(state, speed, 0.0, state.shift_length / 2.6, CHANGING_LANE)
        _second_thoughts(roads, scene, state, scratch)
        in_vain = scene.standing > 2.0 and abs(state.d) < 1.5 and _is_stuck_behind(scene, state)
        if state.shift_done > 0.85 * state.shift_length or abs(state.shift_from) < 0.3 or in_vain:
            state.changing = 0
        return
    if lane.left < 0 and lane.right < 0:
        state.intent, state.intent_shown = 0, False
        return

    must = path.change_side != 0 and to_deadline < 120.0 + (4.0 + 8.0 * path.changes) * speed
    stuck = _is_stuck_behind(scene, state)
    side = state.intent
    if must:
        side = path.change_side
    elif side == 0 and t >= state.next_review:
        state.next_review = t + REVIEW_SECONDS
        if stuck or _room_ahead(roads, state) > (15.0 if state.routed else 35.0 + 4.5 * speed):
            side = _side_for_speed(roads, scene, state, scratch, stuck)
    number = neighbour(lane, side) if side != 0 else -1
    if number < 0 or not (state.routed or must or admits(roads, roads.lanes[number], state.vehicle)):
        state.intent, state.intent_shown = 0, False
        return
    if side != state.intent or (must and not state.intent_shown):
        state.intent, state.intent_shown, state.intent_since = side, must, t
    if not must and not state.intent_shown and t - state.intent_since < MIRROR_SECONDS:
        return

    target, other = roads.lanes[number], scratch.other_path
    trace_path(roads, state, other, number)
    s, _ = project(roads, target, state.s * target.length / lane.length, scene.x, scene.y)
    urgency = 0.0
    if must:
        urgency = clamp(1.5 - to_deadline / (30.0 + 6.0 * speed), 0.0, 0.5 if optional else 1.0)
    elif stuck and speed < 3.0:
        urgency = 0.5
    safe, accel = _size_up(roads, scene, state, scratch, other, s, side, urgency)
    length = max(CHANGE_SECONDS * speed + 4.0, shortest_change(state) + 4.0)
    room = _room_ahead(roads, state)
    if must:
        room = min(room, (to_deadline - half) / path.changes - 1.5 * speed * (path.changes > 1))
    if state.leader.gap < FAR and state.leader.speed < 2.0:
        room = min(room, state.leader.gap + half + 1.0)
    length = max(min(length, room), shortest_change(state), 2.2 * speed)
    open_here = _may_cross(roads, state, side, 0.0, must or stuck or state.routed)
    if not must:
        gain = accel - min(cruising_accel(state, speed), scratch.leader_accel)
        goes_back = state.routed or (side == lane.kerb_side and state.pace > FAST_ROAD) or state.vehicle.kind == CYCLIST
        worth_it = stuck or gain > (-0.1 if goes_back else state.constants.overtaking_gain)
        leads_on = other.change_by - s > min(to_deadline, (40.0 if stuck else 150.0) + 12.0 * speed) - 5.0
        leads_on |= stuck and not state.routed
        leads_on |= state.routed and (roads.lanes[state.legs[0]].rank - lane.rank) * side > 0
        leads_on &= target.merge_by - s > (40.0 if stuck else 300.0)
        open_here &= _may_cross(roads, state, side, min(0.6 * length + half, length), stuck or state.routed)
        patient = (stuck or state.routed) and open_here and leads_on and worth_it
        if state.deliberates and worth_it and leads_on and open_here:
            answer = decide(scene, state, LANE_CHANGE, side, safe, FAR)
            if answer == UNASKED:
                return
            safe = answer == PROCEED
        if not (safe and worth_it and leads_on and open_here):
            state.intent, state.intent_shown = side if patient else 0, patient
            return
        if not state.intent_shown:
            state.intent_shown, state.intent_since = True, t
    elif state.deliberates and open_here and t - state.intent_since >= SIGNAL_SECONDS:  # it has had its look behind
        safe = decide(scene, state, LANE_CHANGE, side, safe, to_deadline) == PROCEED
    boxed = state.leader.speed < 1.0 and state.leader.gap < 3.5 and state.leader.cause == FOLLOWING and not stuck
    if safe and open_here and not boxed and t - state.intent_since >= SIGNAL_SECONDS:
        offset = planned_offset(state, 0.0)
        _move_over(roads, scene, state, side, length + abs(offset))
