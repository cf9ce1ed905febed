"""The controller's tick. It plans whenever its scene is renewed, and carries out the plan in between."""

from hdsim.geometry import clamp
from hdsim.jit import Record, hot_kernel, kernel, rare_kernel
from hdsim.roads.locate import find_lane, project
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.hazards import heed_hazards
from hdsim_drivers.controller.junctions import heed_junctions
from hdsim_drivers.controller.lane_change import consider_lane_change, let_others_in
from hdsim_drivers.controller.mind import EMERGENCY, NO_CAUSE, draw_patience
from hdsim_drivers.controller.navigation import enter_next_lane, replan_route, trace_path
from hdsim_drivers.controller.passing import consider_passing
from hdsim_drivers.controller.path import place, start_shift
from hdsim_drivers.controller.speed import cruising_accel, following_accel, set_pace, stopping_accel
from hdsim_drivers.controller.squeezing import back_up, consider_squeezing
from hdsim_drivers.controller.steering import slip_backwards, slip_forwards, wheel_angle

LOST_BEYOND = 9.0  # m from its path, at which a driver looks for the nearest lane
EMERGENCY_BRAKE = 4.5  # m/s²
RESTLESS_AFTER = 45.0  # s of standing
GENTLE_JERK = 3.0  # m/s³
EMERGENCY_JERK = 14.0  # m/s³
INDICATING_SECONDS = 4.0


@hot_kernel
def find_bearings(roads: Roads, scene: Record, mind: Record, desk: Record) -> None:
    """Follow the vehicle along its path, or find one from its pose."""
    if mind.path.count > 0:
        s, d = project(roads, roads.lanes[mind.path.lanes[0]], mind.s, scene.x, scene.y)
        if s <= mind.path.starts[1] and abs(d) < LOST_BEYOND:
            mind.s, mind.d = s, d
            return
    _find_new_bearings(roads, scene, mind, desk)


@rare_kernel
def _find_new_bearings(roads: Roads, scene: Record, mind: Record, desk: Record) -> None:
    """On another lane, or with no path yet. A given route says where it starts."""
    if mind.path.count == 0:
        mind.t, mind.planned_at = scene.t, scene.t
        draw_patience(mind)
        if mind.routed:
            trace_path(roads, mind, mind.path, mind.path.lanes[0])
    if mind.path.count > 0:
        mind.s, mind.d = project(roads, roads.lanes[mind.path.lanes[0]], mind.s, scene.x, scene.y)
        while mind.s > mind.path.starts[1] and mind.path.count > 1:
            enter_next_lane(roads, mind)
            mind.s, mind.d = project(roads, roads.lanes[mind.path.lanes[0]], mind.s, scene.x, scene.y)
        if abs(mind.d) < LOST_BEYOND or mind.routed:
            return
    box = desk.box
    box.x, box.y, box.z, box.cos, box.sin, box.lane = scene.x, scene.y, scene.z, scene.cos, scene.sin, -1
    find_lane(roads, box)
    if box.lane >= 0:
        mind.s, mind.d, mind.changing, mind.passing, mind.squeezing = box.s, box.d, 0, 0, False
        start_shift(mind, 0.0, 0.0, 0.0)
        replan_route(roads, mind, box.lane, True)


@kernel
def _choose_indicator(roads: Roads, scene: Record, mind: Record) -> int:
    if mind.changing != 0 and mind.shift_done < 0.7 * mind.shift_length:
        return mind.changing
    if mind.intent_shown:
        return mind.intent
    if mind.wants_to_pass:
        side = -roads.lanes[mind.path.lanes[0]].kerb_side
        return side if mind.passing == 0 or mind.shift_to * side > 0.5 else -side
    for index in range(mind.path.count):
        lane, start = roads.lanes[mind.path.lanes[index]], mind.path.starts[index] - mind.s
        if start > max(35.0, INDICATING_SECONDS * scene.speed):
            break
        if (lane.junction >= 0 or lane.turn != 0) and -start < min(0.8 * lane.length, 40.0):
            return lane.turn
    return 0


@kernel
def plan(roads: Roads, scene: Record, mind: Record, desk: Record) -> None:
    if mind.path.count == 0:
        return
    mind.leader.gap = mind.stop_gap = desk.leader_accel = FAR
    mind.leader.id = mind.stop_id = -1
    mind.leader.cause = NO_CAUSE
    for number in range(scene.count):
        place(roads, mind.path, mind.s, scene, scene.objects[number], desk.placed[number])
    set_pace(roads, scene, mind)
    if not mind.squeezing:
        consider_passing(roads, scene, mind, desk)
    heed_junctions(roads, scene, mind, desk)
    heed_hazards(roads, scene, mind, desk)
    let_others_in(roads, scene, mind, desk)
    consider_lane_change(roads, scene, mind, desk)
    consider_squeezing(roads, scene, mind, desk)
    mind.indicator = _choose_indicator(roads, scene, mind)
    mind.planned_at = scene.t


@hot_kernel
def keep_up(roads: Roads, scene: Record, mind: Record, desk: Record) -> None:
    """Bring the plan up to the present, by dead reckoning."""
    speed, leader = max(scene.speed, 0.0), mind.leader
    find_bearings(roads, scene, mind, desk)
    if mind.path.count == 0:
        return
    elapsed, mind.t = scene.t - mind.t, scene.t
    covered = max(speed - 0.5 * mind.accel * elapsed, 0.0) * elapsed if speed > 0.0 else 0.0
    mind.shift_done += covered
    if mind.stop_gap < FAR:
        mind.stop_gap -= covered
    if leader.gap < FAR:
        leader.gap += leader.speed * elapsed - covered
        leader.speed = max(leader.speed + leader.accel * elapsed * mind.constants.anticipation, 0.0)


@hot_kernel
def work_pedals(scene: Record, mind: Record, dt: float, command: Record) -> None:
    """Write the COMMAND that carries out the plan, but for its steering."""
    speed, leader = max(scene.speed, 0.0), mind.leader
    if mind.path.count == 0:
        command.accel, command.cause = -EMERGENCY_BRAKE, NO_CAUSE
        return
    mind.reversing = command.reverse = mind.backing > 0.15 or scene.speed < 0.0
    if mind.reversing:
        back_up(scene, mind, dt, command)
        return
    mind.backing = 0.0
    accel, cause, actor = cruising_accel(mind, speed), mind.pace_cause, -1
    for_stop = stopping_accel(mind, mind.stop_gap, speed)
    if for_stop < accel:
        accel, cause, actor = for_stop, mind.stop_cause, mind.stop_id
    if leader.gap < FAR:
        for_leader = following_accel(mind, leader, speed)
        if speed == 0.0 and for_leader < (0.4 if scene.standing < RESTLESS_AFTER else 0.1):
            for_leader = min(for_leader, 0.0)  # nobody inches up a queue at once
        if for_leader < accel:
            accel, cause, actor = for_leader, leader.cause, leader.id
            if accel < -EMERGENCY_BRAKE and speed > 1.0:
                cause = EMERGENCY
    accel = max(accel, -mind.vehicle.max_brake)
    previous = max(mind.accel, 0.0) if speed == 0.0 else mind.accel
    pressing = clamp(GENTLE_JERK + 3.0 * (previous - accel - 1.0), GENTLE_JERK, EMERGENCY_JERK)
    mind.accel = clamp(accel, previous - pressing * dt, previous + (GENTLE_JERK + max(-previous, 0.0)) * dt)
    command.accel, command.indicator, command.cause, command.cause_actor = mind.accel, mind.indicator, cause, actor


@hot_kernel
def wanted_slip(roads: Roads, scene: Record, mind: Record, dt: float) -> float:
    """The sine of the angle between the heading and the course of the box centre."""
    if mind.path.count == 0:
        return 0.0
    return slip_backwards(roads, mind) if mind.reversing else slip_forwards(roads, scene, mind, dt)


@kernel
def control(roads: Roads, scene: Record, mind: Record, desk: Record, dt: float, command: Record) -> None:
    """One driver's whole tick."""
    keep_up(roads, scene, mind, desk)
    if scene.fresh:
        plan(roads, scene, mind, desk)
    work_pedals(scene, mind, dt, command)
    command.steer = wheel_angle(wanted_slip(roads, scene, mind, dt))
