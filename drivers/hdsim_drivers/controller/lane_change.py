"""Mandatory and discretionary lane changes, by safety and incentive criteria, and turning back from one."""

import math

from hdsim.engine.kinds import CYCLIST, PEDESTRIAN
from hdsim.geometry import clamp
from hdsim.jit import Record, kernel
from hdsim.roads.locate import neighbour, project
from hdsim.roads.tables import FAR, LEFT, RIGHT, SMALL_VEHICLE_LENGTH, Roads
from hdsim_drivers.controller.choices import LANE_CHANGE, PROCEED, UNASKED, decide, was_chosen
from hdsim_drivers.controller.constants import EASY_BRAKE, IN_LANE, PARALLEL
from hdsim_drivers.controller.hazards import CRAWLING, ROLLING, STANDING
from hdsim_drivers.controller.navigation import admits, next_draw, replan_route, trace_path
from hdsim_drivers.controller.path import gap_to, index_at, place, planned_offset, point_at, start_shift
from hdsim_drivers.controller.speed import cruising_accel, follow, following_accel, needed_brake, offer_leader, slow_for
from hdsim_drivers.controller.state import CHANGING_LANE, FOLLOWING, LANE_END, stop_before
from hdsim_drivers.scene import LANE_WIDTH

MIRROR_SECONDS = 1.3  # s of checking the mirror, at least
SECOND_LOOK = 0.3  # s at least between the two looks that must both show the gap
CONTEST_SECONDS = 4.0  # s of signalling, after which whoever signals for the same gap from behind must have seen it
SIGNAL_SECONDS = 1.2
CHANGE_SECONDS = 3.6
REVIEW_SECONDS = 2.0
SETTLE_SECONDS = 6.0  # after a change, before thinking of another for speed
OTHERS_REACTION = 1.2  # s
FAST_ROAD = 21.0  # m/s, from which drivers move back to the kerb side
SLOW_TRAFFIC = 8.0  # m/s, below which a leader may be passed on either side, and whoever signals is let in
NEXT_LANE_FROM = 1.0  # m to the side, beyond which a vehicle may be in the next lane

# When a change is wanted. Each pair is a distance: m, plus s of travel. The deadline is the path's `change_by`.
LAST_CHANCE, LAST_CHANCE_SECONDS = 22.0, 1.5  # this near its deadline, an unrouted driver takes another turn
NOTICE, NOTICE_SECONDS, NOTICE_PER_LANE = 120.0, 4.0, 8.0  # this near the deadline, the change is mandatory
URGENT, URGENT_SECONDS = 30.0, 6.0  # urgency is HALF_URGENT this far from the deadline, and 1 at half that
HELD_UP, HELD_UP_SECONDS = 15.0, 3.0  # a slower leader this near holds the driver up
FREE_RUN, FREE_RUN_SECONDS = 35.0, 4.5  # a discretionary change needs this much road before the next junction
LEADS_ON, LEADS_ON_SECONDS = 150.0, 12.0  # the new lane must follow the route for this far
ROUTED_FREE_RUN, STUCK_RUN, LANE_LASTS = 15.0, 40.0, 300.0  # m needed: if routed; past an obstacle; before a merge
GIVE_UP_SECONDS = 60.0  # s of waiting for a gap, after which it takes a turn that is too tight
DEADLINE_SLACK = 5.0  # m by which the new lane's deadline may be nearer
SLOWER_BY, STUCK_SPEED = 1.5, 3.0  # m/s: a leader this much slower holds up; below this, passing is urgent
KERB_SIDE_SHARE = 0.4  # share of overtakings that are on the kerb side, where either side will do
HALF_URGENT = 0.5  # the urgency behind an obstacle, and the most for a turn that the driver may forgo
RETURN_LOSS = 0.1  # m/s² of acceleration that a driver gives up in order to move back

# Gap acceptance. In the first three pairs, the second value is what an urgency of 1 takes off or adds.
HEADWAY, URGENT_HEADWAY = 0.7, 0.3  # s, in front and behind
OWN_BRAKE, URGENT_OWN_BRAKE = 1.0, 1.2  # m/s²
REAR_BRAKE, URGENT_REAR_BRAKE = 0.9, 1.1  # m/s², imposed on the new follower
FRONT_GAP, REAR_GAP = 1.0, 0.8  # m
WAVED_IN_GAP, WAVED_IN_SECONDS = 0.6, 5.0  # m that do instead, once both have stood for so many s
REAR_ACCEL_SECONDS, FALL_IN_BRAKE = 0.5, 1.5  # s for which a follower goes on speeding up; m/s² to drop in behind
OBSTACLE_GAP, OBSTACLE_SECONDS, OBSTACLE_CLEARANCE = 20.0, 2.0, 0.3  # to a new-lane obstacle: m plus s; or m aside
OWN_SIDE, OWN_SIDE_RANGE = 0.5, 20.0  # m across and along, within which an object is not in the new lane
SHARING_FROM, SHARING_TO, SHARING_AHEAD = 1.2, 3.5, 3.0  # where a vehicle shares a cyclist's lane: m across, m ahead
TARGET_CLEARANCE, CONTEST_BEHIND = 0.4, 2.0  # m that must be free beside the new line; m behind that a signal counts
DRIFTING, DRIFTING_FAST = 0.3, 0.35  # m/s of another's sideways drift that prevent a change; that abort one

# The manoeuvre.
SHORTEST_RUN, LONG_VEHICLE_RUN = 5.0, 1.5  # m of change beyond the vehicle's length; m more per m of overlength
EASY_RUN, RUN_BETWEEN, BETWEEN_SECONDS = 4.0, 2.0, 1.5  # m added where there is room; m plus s between two changes
QUICKEST_SECONDS, UNHURRIED_SECONDS, ABORT_SECONDS = 2.2, 2.6, 2.0  # s for a change: least; aimed at; to turn back
MOSTLY_OVER, FINISHED, STOPPABLE = 0.6, 0.85, 0.9  # progress of a change, as shares of its length
RUN_PER_OFFSET = 2.4  # m of change for each m sideways, at least
LEAST_CHANGE = 0.3  # m sideways, below which a change is over at once
BOXED_GAP = 3.5  # m; a driver this close behind a standing leader cannot steer out
IN_VAIN_SECONDS = 2.0  # of standing behind an obstacle in the new lane, after which the change is over
END_GAP, END_BRAKE = 0.5, 3.0  # least m left before a lane's end; most m/s² used to stop further back
LENGTH_MARGIN = 1.0  # m of tolerance along the lane

# Aborting.
EDGING_SPEED, EDGING_OFFSET = 2.5, 0.5  # m/s and m, within which a driver who is edging out can still wait
CLOSING_FAST, CLOSING_SECONDS = 1.5, 2.0  # m/s of closing from behind that stop a driver; s that the other needs
BY_EYE_SECONDS = 20.0  # s for which both must have stood, before a driver edges on past one who is alongside
ABORTABLE = 0.5  # share of a lane's width that must still be to go
ABORT_BRAKE = 3.5  # m/s² that the driver, or its new follower, would need, at which it turns back
WAY_BACK = 20.0  # m for which the old lane must go on, beyond a stop at that deceleration
TAKEN_WITHIN = 2.0  # m from the new lane's centre, within which a vehicle is in it


@kernel
def shortest_change(state: Record) -> float:
    """The least metres that a lane change takes. Long vehicles need more, or their nose swings into the next lane."""
    overlength = max(state.vehicle.length - SMALL_VEHICLE_LENGTH, 0.0)
    return SHORTEST_RUN + state.vehicle.length + LONG_VEHICLE_RUN * overlength


@kernel
def _assess_gap(
    roads: Roads, scene: Record, state: Record, scratch: Record, path: Record, s: float, side: int, urgency: float
) -> tuple[bool, float]:
    """Whether the lane of `path` has a safe gap beside the driver, and the acceleration that it would allow."""
    safe, accel, speed, placed = True, cruising_accel(state, scene.speed), scene.speed, scratch.beside
    headway = HEADWAY - URGENT_HEADWAY * urgency
    lane_width = max(2.0 * point_at(roads, path, s).half_width, LANE_WIDTH)
    has_claim = state.intent_shown and scene.seen_at - state.intent_since > CONTEST_SECONDS
    for number in range(scene.count):
        seen = scene.objects[number]
        over, along = (scratch.placed[number].lateral - state.d) * side, scratch.placed[number].along
        # A follower who signals the same way, and is moving over or closing fast, will be in the new lane first.
        overtakes = along < 0.0 and seen.indicator == side and over > -NEXT_LANE_FROM
        overtakes &= seen.drift * side > DRIFTING or seen.speed > speed + CLOSING_FAST
        if over < OWN_SIDE and abs(along) < OWN_SIDE_RANGE and not overtakes:
            continue
        sharing_lane = state.vehicle.kind == CYCLIST and SHARING_FROM < over < SHARING_TO and along < SHARING_AHEAD
        place(roads, path, s, scene, seen, placed)
        outside = abs(placed.lateral) - placed.half_across - 0.5 * state.vehicle.width
        from_beyond = placed.lateral * side > 0.0 and outside < lane_width and placed.facing > PARALLEL
        # Of two who signal for the same gap from either side, both hold back at first, and then the one behind does.
        signalling = seen.indicator == -side and seen.speed > STANDING
        signalling &= placed.along > -CONTEST_BEHIND or not has_claim
        contending = signalling or seen.drift * side < -DRIFTING
        matters = outside < TARGET_CLEARANCE or sharing_lane or overtakes or (from_beyond and contending)
        if seen.kind == PEDESTRIAN or not matters:
            continue
        if placed.along > 0.0:
            gap = gap_to(state, placed)
            offer = offer_leader(scratch, gap, placed.speed_along, seen, state.constants.standstill_gap, FAR)
            accel = min(accel, following_accel(state, offer, speed))
            needed = needed_brake(gap - FRONT_GAP, speed, max(placed.speed_along, 0.0), max(-seen.accel, 0.0))
            obstacle_gap = OBSTACLE_GAP + 2.0 * shortest_change(state) + OBSTACLE_SECONDS * speed
            safe &= not seen.hazards or gap > obstacle_gap or outside > OBSTACLE_CLEARANCE
            safe &= gap > FRONT_GAP + headway * speed and needed < OWN_BRAKE + URGENT_OWN_BRAKE * urgency
            pressing = state.intent_shown and urgency > HALF_URGENT and state.changing == 0
            if pressing and (gap > 0.0 or seen.speed > speed - CRAWLING):
                offer.most_brake = FALL_IN_BRAKE  # fall in behind it
                follow(state, scratch, offer, speed, CHANGING_LANE)
        else:
            gap = -placed.along - placed.half_along - 0.5 * state.vehicle.length
            theirs = max(placed.speed_along + REAR_ACCEL_SECONDS * max(seen.accel, 0.0), 0.0)
            closing = max(theirs - speed, 0.0)
            waved_in = min(scene.standing, seen.standing) > WAVED_IN_SECONDS
            spare = gap - (WAVED_IN_GAP if waved_in else REAR_GAP) - headway * theirs - OTHERS_REACTION * closing
            safe &= spare > 0.0 and closing * closing < 2.0 * spare * (REAR_BRAKE + URGENT_REAR_BRAKE * urgency)
    return safe, accel


@kernel
def _start_change(roads: Roads, scene: Record, state: Record, side: int, length: float) -> None:
    lane = roads.lanes[state.path.lanes[0]]
    target = roads.lanes[neighbour(lane, side)]
    trace_path(roads, state, state.path, neighbour(lane, side))
    state.s, state.d = project(roads, target, state.s * target.length / lane.length, scene.x, scene.y)
    start_shift(state, state.d, 0.0, max(length, RUN_PER_OFFSET * abs(state.d)))
    state.changing, state.intent, state.intent_shown, state.passing = side, 0, False, 0
    state.next_review, state.clear_since, state.evading = scene.t + CHANGE_SECONDS + SETTLE_SECONDS, FAR, False


@kernel
def _may_cross(roads: Roads, state: Record, side: int, ahead: float, must: bool) -> bool:
    point = point_at(roads, state.path, state.s + ahead)
    if side == LEFT:
        return bool(point.may_go_left and (must or not point.solid_left))
    return bool(point.may_go_right and (must or not point.solid_right))


@kernel
def _free_run(roads: Roads, state: Record) -> float:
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
def _side_for_speed(roads: Roads, scene: Record, state: Record, stuck: bool) -> int:
    """The side on which to consider a discretionary lane change, or 0."""
    lane = roads.lanes[state.path.lanes[0]]
    kerb = lane.kerb_side
    held_up = state.leader.cause == FOLLOWING and state.leader.gap < HELD_UP + HELD_UP_SECONDS * scene.speed
    held_up &= state.leader.speed < state.target_speed - SLOWER_BY and state.constants.overtaking_gain < FAR
    if stuck or (held_up and state.vehicle.kind != CYCLIST):
        draw = next_draw(state)
        slow = state.target_speed < FAST_ROAD or state.leader.speed < SLOW_TRAFFIC
        either = neighbour(lane, kerb) >= 0 and (stuck or slow)
        if neighbour(lane, -kerb) >= 0 and not (either and draw < KERB_SIDE_SHARE):
            return -kerb
        return kerb if either else 0
    if state.routed:
        ranks = roads.lanes[state.legs[0]].rank - lane.rank
        return LEFT if ranks > 0 else RIGHT if ranks < 0 else 0
    return kerb if state.target_speed > FAST_ROAD or state.vehicle.kind == CYCLIST else 0


@kernel
def _takes_the_gap(scene: Record, state: Record, seen: Record, placed: Record, pitch: float) -> bool:
    """Whether a vehicle that is in the new lane, or drifting into it, is alongside or would soon be."""
    side = state.changing
    drifts_in = 0.0 < placed.lateral * side < pitch + NEXT_LANE_FROM and seen.drift * side < -DRIFTING_FAST
    there = (abs(placed.lateral) < TAKEN_WITHIN or drifts_in) and (placed.lateral - state.d) * side > NEXT_LANE_FROM
    if not there or placed.facing < PARALLEL or seen.kind == PEDESTRIAN:
        return False
    gap, theirs = abs(placed.along) - placed.half_along - 0.5 * state.vehicle.length, max(placed.speed_along, 0.0)
    if gap < LENGTH_MARGIN:
        return bool(seen.speed > CRAWLING or (gap < 0.0 and min(scene.standing, seen.standing) < BY_EYE_SECONDS))
    if was_chosen(scene, state, LANE_CHANGE):
        return False
    if placed.along > 0.0:
        return bool(needed_brake(gap - LENGTH_MARGIN, scene.speed, theirs, max(-seen.accel, 0.0)) > ABORT_BRAKE)
    closing = max(theirs - scene.speed, 0.0)
    return bool(closing * closing > 2.0 * ABORT_BRAKE * (gap - OTHERS_REACTION * closing))


@kernel
def _consider_aborting(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    """Turn back from a change while still mostly in the old lane, if the gap turns out not to be there."""
    side, speed = state.changing, scene.speed
    old_lane = neighbour(roads.lanes[state.path.lanes[0]], -side)
    pitch = 2.0 * point_at(roads, state.path, state.s).half_width
    if -side * state.d < ABORTABLE * pitch or old_lane < 0:
        return
    if speed < EDGING_SPEED and abs(state.d - state.shift_from) < EDGING_OFFSET:  # a gap can close meanwhile
        for number in range(scene.count):
            placed = scratch.placed[number]
            gap = -placed.along - placed.half_along - 0.5 * state.vehicle.length
            closing = placed.speed_along - speed
            behind = placed.along < 0.0 and abs(placed.lateral) < IN_LANE
            if behind and closing > CLOSING_FAST and gap < closing * (CLOSING_SECONDS + closing / (2.0 * EASY_BRAKE)):
                stop_before(state, 0.5 / EASY_BRAKE * speed**2, CHANGING_LANE, scene.objects[number].id)
                return
    has_way_back = roads.lanes[old_lane].merge_by - state.s > WAY_BACK + speed * speed / (2.0 * ABORT_BRAKE)
    is_blocked = False  # by the old leader
    for number in range(scene.count):
        placed = scratch.placed[number]
        if placed.along > 0.0 and abs(placed.lateral + side * pitch) < IN_LANE and placed.facing > PARALLEL:
            gap = gap_to(state, placed) - LENGTH_MARGIN
            is_blocked |= speed < SLOW_TRAFFIC and needed_brake(gap, speed, placed.speed_along, 0.0) > EASY_BRAKE
            # Until it is too late to turn back, it stays able to drop in behind its old leader.
            closing = math.sqrt(2.0 * EASY_BRAKE * max(gap, 0.0))
            slow_for(state, speed, 0.0, max(placed.speed_along, 0.0) + max(closing, EDGING_SPEED), CHANGING_LANE)
    for number in range(scene.count):
        if not _takes_the_gap(scene, state, scene.objects[number], scratch.placed[number], pitch):
            continue
        if not is_blocked and (has_way_back or abs(state.d - state.shift_from) < EDGING_OFFSET):
            _start_change(roads, scene, state, -side, max(ABORT_SECONDS * speed, shortest_change(state)))
            state.next_review = scene.t + REVIEW_SECONDS
            return
        if speed < EDGING_SPEED or is_blocked:
            stop_before(state, 0.5 / EASY_BRAKE * speed**2, CHANGING_LANE, scene.objects[number].id)


@kernel
def _respond_to_lane_end(state: Record, speed: float, optional: bool) -> None:
    """Wait for a gap where there is still room to steer into it, and into any further lanes."""
    path, half = state.path, 0.5 * state.vehicle.length
    end = path.ends_at if optional else min(path.ends_at, path.change_by)
    if end >= FAR:
        return
    room = END_GAP
    if end == path.change_by:
        room = path.changes * (shortest_change(state) + RUN_BETWEEN) - RUN_BETWEEN
        index = index_at(path, end - 0.1)
        if index > 0 and path.change_side == 0:  # it must at least get onto the lane where it can change
            room = clamp(end - path.starts[index] - half - LENGTH_MARGIN, END_GAP, room)
    gap = end - state.s - half - room
    if state.changing != 0:
        gap = max(gap, STOPPABLE * state.shift_length - state.shift_done + LENGTH_MARGIN)
    stop_before(state, max(gap, min(speed * speed / (2.0 * END_BRAKE), gap + room)), LANE_END, -1)


@kernel
def consider_lane_change(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    path, speed, t = state.path, scene.speed, scene.t
    lane, half = roads.lanes[path.lanes[0]], 0.5 * state.vehicle.length
    # A long vehicle has to leave a lane whose turns are all too tight for it, if it can.
    must_leave = state.vehicle.length > lane.max_length and path.change_side != 0 and scene.standing < GIVE_UP_SECONDS
    optional = not state.routed and path.change_by < path.ends_at and not must_leave
    if optional and path.change_by - state.s < LAST_CHANCE + LAST_CHANCE_SECONDS * speed and state.changing == 0:
        replan_route(roads, state, path.lanes[0], False, speed)
    to_deadline = path.change_by - state.s
    _respond_to_lane_end(state, speed, optional)
    if state.changing != 0:
        if state.shift_done < MOSTLY_OVER * state.shift_length:
            slow_for(state, speed, 0.0, state.shift_length / UNHURRIED_SECONDS, CHANGING_LANE)
        _consider_aborting(roads, scene, state, scratch)
        in_vain = scene.standing > IN_VAIN_SECONDS and abs(state.d) < IN_LANE and _is_stuck_behind(scene, state)
        if state.shift_done > FINISHED * state.shift_length or abs(state.shift_from) < LEAST_CHANGE or in_vain:
            state.changing = 0
        return
    if lane.left < 0 and lane.right < 0:
        state.intent, state.intent_shown = 0, False
        return

    must = path.change_side != 0 and to_deadline < NOTICE + (NOTICE_SECONDS + NOTICE_PER_LANE * path.changes) * speed
    stuck = _is_stuck_behind(scene, state)
    side = state.intent
    if must:
        side = path.change_side
    elif side == 0 and t >= state.next_review:
        state.next_review = t + REVIEW_SECONDS
        wanted_run = ROUTED_FREE_RUN if state.routed else FREE_RUN + FREE_RUN_SECONDS * speed
        if stuck or _free_run(roads, state) > wanted_run:
            side = _side_for_speed(roads, scene, state, stuck)
    number = neighbour(lane, side) if side != 0 else -1
    if number < 0 or not (state.routed or must or stuck or admits(roads, roads.lanes[number], state.vehicle)):
        state.intent, state.intent_shown = 0, False
        return
    if side != state.intent or (must and not state.intent_shown):
        state.intent, state.intent_shown, state.intent_since, state.clear_since = side, must, t, FAR
    has_looked = scene.seen_at > state.intent_since  # since it turned to the mirror, or began to signal
    if not must and not state.intent_shown and (t - state.intent_since < MIRROR_SECONDS or not has_looked):
        return

    target, other = roads.lanes[number], scratch.other_path
    trace_path(roads, state, other, number)
    s, _ = project(roads, target, state.s * target.length / lane.length, scene.x, scene.y)
    urgency = 0.0
    if must:
        urgency = clamp(
            1.0 + HALF_URGENT - to_deadline / (URGENT + URGENT_SECONDS * speed), 0.0, HALF_URGENT if optional else 1.0
        )
    elif stuck and speed < STUCK_SPEED:
        urgency = HALF_URGENT
    safe, accel = _assess_gap(roads, scene, state, scratch, other, s, side, urgency)
    state.clear_since = min(state.clear_since, scene.seen_at) if safe and has_looked else FAR
    is_sure = has_looked and scene.seen_at > state.clear_since + SECOND_LOOK and scene.seen_at > state.last_seen_at
    length = max(CHANGE_SECONDS * speed + EASY_RUN, shortest_change(state) + EASY_RUN)
    room = _free_run(roads, state)
    if must:
        room = min(room, (to_deadline - half) / path.changes - BETWEEN_SECONDS * speed * (path.changes > 1))
    if state.leader.gap < FAR and state.leader.speed < ROLLING:
        room = min(room, state.leader.gap + half + LENGTH_MARGIN)
    length = max(min(length, room), shortest_change(state), QUICKEST_SECONDS * speed)
    open_here = _may_cross(roads, state, side, 0.0, must or stuck or state.routed)
    if not must:
        gain = accel - min(cruising_accel(state, speed), scratch.leader_accel)
        goes_back = side == lane.kerb_side and state.target_speed > FAST_ROAD
        goes_back |= state.routed or state.vehicle.kind == CYCLIST
        worth_it = stuck or gain > (-RETURN_LOSS if goes_back else state.constants.overtaking_gain)
        wanted_run = (STUCK_RUN if stuck else LEADS_ON) + LEADS_ON_SECONDS * speed
        leads_on = other.change_by - s > min(to_deadline, wanted_run) - DEADLINE_SLACK
        leads_on |= stuck and not state.routed
        leads_on |= state.routed and (roads.lanes[state.legs[0]].rank - lane.rank) * side > 0
        leads_on &= target.merge_by - s > (STUCK_RUN if stuck else LANE_LASTS)
        open_here &= _may_cross(roads, state, side, min(MOSTLY_OVER * length + half, length), stuck or state.routed)
        patient = (stuck or state.routed) and open_here and leads_on and worth_it
        if state.deliberates and worth_it and leads_on and open_here:
            answer = decide(scene, state, LANE_CHANGE, side, safe, FAR)
            if answer == UNASKED:
                return
            safe = is_sure = answer == PROCEED
        if not (safe and worth_it and leads_on and open_here):
            state.intent, state.intent_shown = side if patient else 0, patient
            return
        if not state.intent_shown:
            state.intent_shown, state.intent_since = True, t
    elif state.deliberates and open_here and t - state.intent_since >= SIGNAL_SECONDS:  # it has checked behind
        is_sure = decide(scene, state, LANE_CHANGE, side, safe, to_deadline) == PROCEED
    boxed = state.leader.speed < CRAWLING and state.leader.gap < BOXED_GAP and state.leader.cause == FOLLOWING
    if is_sure and open_here and (stuck or not boxed) and t - state.intent_since >= SIGNAL_SECONDS:
        _start_change(roads, scene, state, side, length + abs(planned_offset(state, 0.0)))
