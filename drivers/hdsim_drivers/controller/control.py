"""The controller's tick: localise, plan when the scene is renewed, then longitudinal and lateral control."""

from hdsim.geometry import clamp
from hdsim.jit import Record, hot_kernel, kernel, rare_kernel
from hdsim.roads.locate import find_lane, project
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.clearance import keep_clear_of_vehicles
from hdsim_drivers.controller.courtesy import let_oncoming_pass, let_others_in
from hdsim_drivers.controller.deadlock_recovery import back_up, recover_from_deadlock
from hdsim_drivers.controller.evasion import steer_away
from hdsim_drivers.controller.hazards import CRAWLING, respond_to_hazards
from hdsim_drivers.controller.junctions import respond_to_junctions
from hdsim_drivers.controller.lane_change import consider_lane_change
from hdsim_drivers.controller.navigation import enter_next_lane, replan_route, trace_path
from hdsim_drivers.controller.passing import consider_passing
from hdsim_drivers.controller.path import LEAST_SETTLING, SETTLING_LENGTH, SETTLING_SECONDS, place, start_shift
from hdsim_drivers.controller.speed import cruising_accel, following_accel, set_target_speed, stopping_accel
from hdsim_drivers.controller.state import EMERGENCY, NO_CAUSE, draw_patience
from hdsim_drivers.controller.steering import slip_backwards, slip_forwards, wheel_angle
from hdsim_drivers.scene import likeliest_next

LOST_BEYOND = 9.0  # m from its path, at which a driver looks for the nearest lane
EMERGENCY_BRAKE = 4.5  # m/s²
RESTLESS_AFTER = 45.0  # s of standing, after which a driver moves off more readily
GENTLE_JERK = 3.0  # m/s³
EMERGENCY_JERK = 14.0  # m/s³
SIGNAL_LEAD_SECONDS, SIGNAL_LEAD = 4.0, 35.0  # a driver signals this many s or m before a turn, whichever is longer
TURN_SIGNAL_SHARE, TURN_SIGNAL_LENGTH = 0.8, 40.0  # share of a turn and m into it, at which the indicator goes off
CHANGE_SIGNAL_SHARE = 0.7  # share of a lane change after which the indicator goes off
PULLED_OUT = 0.5  # m of planned offset, below which a passing driver signals to come back
LEAST_BACKING = 0.15  # m that are worth reversing
MOVE_OFF_ACCEL, RESTLESS_ACCEL = 0.4, 0.1  # m/s² that the leader must allow before moving off: usual; when restless
JERK_GAIN, JERK_DEADBAND = 3.0, 1.0  # extra m/s³ for each m/s² of missing braking; m/s² missing that are ignored


@hot_kernel
def localise(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    """Follow the vehicle along its path, or find one from its pose."""
    if state.path.count > 0:
        s, d = project(roads, roads.lanes[state.path.lanes[0]], state.s, scene.x, scene.y)
        if s <= state.path.starts[1] and abs(d) < LOST_BEYOND:
            state.s, state.d = s, d
            return
    _relocalise(roads, scene, state, scratch)


@rare_kernel
def _relocalise(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    """Localise a vehicle that has left its lane, or has no path yet. A given route says where it starts."""
    if state.path.count == 0:
        state.t, state.planned_at = scene.t, scene.t
        draw_patience(state)
        if state.routed:
            trace_path(roads, state, state.path, state.path.lanes[0])
    if state.path.count > 0:
        state.s, state.d = project(roads, roads.lanes[state.path.lanes[0]], state.s, scene.x, scene.y)
        while state.s > state.path.starts[1] and state.path.count > 1:
            enter_next_lane(roads, state, scene.speed)
            state.s, state.d = project(roads, roads.lanes[state.path.lanes[0]], state.s, scene.x, scene.y)
        if abs(state.d) < LOST_BEYOND or state.routed:
            return
    box = scratch.box
    box.x, box.y, box.z, box.cos, box.sin, box.lane = scene.x, scene.y, scene.z, scene.cos, scene.sin, -1
    find_lane(roads, box)
    if box.lane >= 0:
        state.s, state.d, state.changing, state.passing, state.recovering = box.s, box.d, 0, 0, False
        start_shift(state, 0.0, 0.0, 0.0)
        replan_route(roads, state, box.lane, True, scene.speed)


@kernel
def _next_turn(roads: Roads, scene: Record, state: Record) -> int:
    """The connector or fork that the driver is near enough to signal for, or -1."""
    for index in range(state.path.count):
        lane, start = roads.lanes[state.path.lanes[index]], state.path.starts[index] - state.s
        if start > max(SIGNAL_LEAD, SIGNAL_LEAD_SECONDS * scene.speed):
            break
        if (lane.junction >= 0 or lane.turn != 0) and -start < min(TURN_SIGNAL_SHARE * lane.length, TURN_SIGNAL_LENGTH):
            return state.path.lanes[index]
    return -1


@kernel
def _choose_indicator(roads: Roads, scene: Record, state: Record) -> int:
    if state.changing != 0 and state.shift_done < CHANGE_SIGNAL_SHARE * state.shift_length:
        return state.changing
    side, number = state.intent if state.intent_shown else 0, _next_turn(roads, scene, state)
    if side == 0 and state.wants_to_pass:
        side = -roads.lanes[state.path.lanes[0]].kerb_side
        if state.passing != 0:
            return side if state.pulls_out and state.shift_to * side > PULLED_OUT else -side
    if number < 0:
        return side
    lane = roads.lanes[number]
    if side == 0 or lane.previous_count == 0:
        return side if side != 0 else lane.turn
    # Where the same lane has a turn to that side, others would take the signal for that turn.
    before = roads.lanes[roads.links[lane.first_previous]]
    misleads = roads.lanes[likeliest_next(roads, before, side)].turn == side and state.path.change_side != side
    return lane.turn if misleads else side


@kernel
def plan(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    if state.path.count == 0:
        return
    state.leader.gap = state.stop_gap = scratch.leader_accel = FAR
    state.leader.id = state.stop_id = -1
    state.leader.cause = NO_CAUSE
    state.settling = min(LEAST_SETTLING + SETTLING_SECONDS * abs(scene.speed), SETTLING_LENGTH)
    for number in range(scene.count):
        place(roads, state.path, state.s, scene, scene.objects[number], scratch.placed[number])
    set_target_speed(roads, scene, state)
    if not (state.recovering or state.evading):
        consider_passing(roads, scene, state, scratch)
    respond_to_junctions(roads, scene, state, scratch)
    respond_to_hazards(roads, scene, state, scratch)
    let_others_in(roads, scene, state, scratch)
    let_oncoming_pass(roads, scene, state, scratch)
    consider_lane_change(roads, scene, state, scratch)
    steer_away(roads, scene, state, scratch)
    keep_clear_of_vehicles(roads, scene, state, scratch)
    recover_from_deadlock(roads, scene, state, scratch)
    state.indicator = _choose_indicator(roads, scene, state)
    state.planned_at, state.last_seen_at = scene.t, scene.seen_at


@hot_kernel
def dead_reckon(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    """Bring the plan up to the present, by dead reckoning."""
    speed, leader = max(scene.speed, 0.0), state.leader
    localise(roads, scene, state, scratch)
    if state.path.count == 0:
        return
    elapsed, state.t = scene.t - state.t, scene.t
    covered = max(speed - 0.5 * state.accel * elapsed, 0.0) * elapsed if speed > 0.0 else 0.0
    state.shift_done += covered
    if state.stop_gap < FAR:
        state.stop_gap -= covered
    if leader.gap < FAR:
        leader.gap += leader.speed * elapsed - covered
        leader.speed = max(leader.speed + leader.accel * elapsed * state.constants.anticipation, 0.0)


@hot_kernel
def longitudinal_control(scene: Record, state: Record, dt: float, command: Record) -> None:
    """Write the COMMAND that carries out the plan, except for its steering."""
    speed, leader = max(scene.speed, 0.0), state.leader
    if state.path.count == 0:
        command.accel, command.cause = -EMERGENCY_BRAKE, NO_CAUSE
        return
    state.reversing = command.reverse = state.backing > LEAST_BACKING or scene.speed < 0.0
    if state.reversing:
        back_up(scene, state, dt, command)
        return
    state.backing = 0.0
    accel, cause, actor = cruising_accel(state, speed), state.target_cause, -1
    for_stop = stopping_accel(state, state.stop_gap, speed)
    if for_stop < accel:
        accel, cause, actor = for_stop, state.stop_cause, state.stop_id
    if leader.gap < FAR:
        for_leader = following_accel(state, leader, speed)
        if speed == 0.0 and for_leader < (MOVE_OFF_ACCEL if scene.standing < RESTLESS_AFTER else RESTLESS_ACCEL):
            for_leader = min(for_leader, 0.0)  # nobody inches up a queue at once
        if for_leader < accel:
            accel, cause, actor = for_leader, leader.cause, leader.id
            if accel < -EMERGENCY_BRAKE and speed > CRAWLING:
                cause = EMERGENCY
    accel = max(accel, -state.vehicle.max_brake)
    previous = max(state.accel, 0.0) if speed == 0.0 else state.accel
    jerk = clamp(GENTLE_JERK + JERK_GAIN * (previous - accel - JERK_DEADBAND), GENTLE_JERK, EMERGENCY_JERK)
    state.accel = clamp(accel, previous - jerk * dt, previous + (GENTLE_JERK + max(-previous, 0.0)) * dt)
    command.accel, command.indicator, command.cause, command.cause_actor = state.accel, state.indicator, cause, actor


@hot_kernel
def lateral_control(roads: Roads, scene: Record, state: Record, dt: float) -> float:
    """The sine of the slip angle to steer for: that between the heading and the box centre's direction of travel."""
    if state.path.count == 0:
        return 0.0
    return slip_backwards(roads, state) if state.reversing else slip_forwards(roads, scene, state, dt)


@hot_kernel
def control(roads: Roads, scene: Record, state: Record, scratch: Record, dt: float, command: Record) -> None:
    """One driver's whole tick."""
    dead_reckon(roads, scene, state, scratch)
    if scene.fresh:
        plan(roads, scene, state, scratch)
    longitudinal_control(scene, state, dt, command)
    command.steer = wheel_angle(lateral_control(roads, scene, state, dt))
