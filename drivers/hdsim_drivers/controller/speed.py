"""Longitudinal control laws: for a target speed, for car following (IDM+), and for stopping at a point."""

import math

from hdsim.engine.dynamics import available_accel
from hdsim.engine.kinds import BUS, TRUCK
from hdsim.geometry import clamp
from hdsim.jit import Record, hot_kernel, kernel
from hdsim.roads.locate import point_number
from hdsim.roads.tables import FAR, REFERENCE_CORNERING, REFERENCE_SLOWING, Roads
from hdsim_drivers.controller.constants import EASY_BRAKE, GATE_MARGIN, LEAST_GATE_MARGIN
from hdsim_drivers.controller.path import index_at, point_at
from hdsim_drivers.controller.state import CRUISING, CURVE, POOR_VISIBILITY

PREVIEW = 1.2  # s; the target speed is what the road allows this far ahead
LAST_GAP = 0.7  # m left after the hardest stop
SIGHT_BRAKE = 0.5  # share of the grip with which a driver wants to be able to stop within sight
POOR_SIGHT, SIGHT_MARGIN, LEAST_SIGHT = 150.0, 5.0, 1.0  # m: less sight than this slows a driver; margin; least assumed
CORNERING_GRIP, HEAVY_CORNERING = 0.35, 0.7  # share of the grip used in bends; factor on that for trucks and buses
CRUISE_BRAKE, CRUISE_GAIN = 3.5, 1.5  # most m/s² of braking when too fast; gain in 1/s on the speed deficit
AT_REST, SHORTEST_GAP, LEAST_BRAKE = 0.1, 0.05, 0.01  # m/s, m and m/s² below which each counts as none
PANIC_FACTOR, PANIC_BRAKE = 1.3, 1.2  # braking for a leader is at most this factor times the need, plus these m/s²
FIRM_FACTOR, FIRM_FROM = 1.25, 0.9  # braking is at least this factor times a need of more than these m/s²
ARRIVED, CLOSE_ENOUGH = 0.15, 0.8  # m from a stopping place that count as there: while moving; when at rest
HOLD_GAIN, HOLD_BRAKE = 4.0, 1.0  # braking once there: gain on speed in 1/s; least m/s²
FIRMNESS, FIRMNESS_GAIN = 0.7, 0.35  # factor on the braking needed to stop; its rise per usual deceleration needed
LEAST_FIRMNESS, MOST_FIRMNESS = 1.05, 1.35


@kernel
def usual_accel(state: Record, speed: float) -> float:
    return min(state.constants.accel, available_accel(state.vehicle, speed))


@kernel
def travel_time(distance: float, speed: float, accel: float, top_speed: float) -> float:
    """Seconds to cover a distance, speeding up to `top_speed` or easing down towards it."""
    if distance <= 0.0:
        return 0.0
    if speed >= top_speed:
        return distance / max(0.5 * (speed + top_speed), AT_REST)
    run_up = (top_speed * top_speed - speed * speed) / (2.0 * accel)
    if distance < run_up:
        return (math.sqrt(speed * speed + 2.0 * accel * distance) - speed) / accel
    return (top_speed - speed) / accel + (distance - run_up) / top_speed


@kernel
def slow_for(state: Record, speed: float, distance: float, target: float, cause: int) -> None:
    """Lower the target speed so as to be down to `target` after `distance`."""
    allowed_squared = target * target + 2.0 * REFERENCE_SLOWING * max(distance - speed * PREVIEW, 0.0)
    if allowed_squared < state.target_speed * state.target_speed:
        state.target_cause = cause
    state.target_speed = min(state.target_speed, math.sqrt(allowed_squared))


@kernel
def set_target_speed(roads: Roads, scene: Record, state: Record) -> None:
    path, speed = state.path, scene.speed
    cornering = min(state.constants.cornering, CORNERING_GRIP * scene.grip)
    if state.vehicle.kind == TRUCK or state.vehicle.kind == BUS:
        cornering *= HEAVY_CORNERING
    bend_factor = math.sqrt(cornering / REFERENCE_CORNERING)
    here = point_at(roads, path, state.s)
    limit = state.set_speed if state.set_speed > 0.0 else here.limit_ahead
    state.target_speed, state.target_cause = min(limit, state.vehicle.max_speed), CRUISING
    slow_for(state, speed, 0.0, bend_factor * here.bend_speed, CURVE)
    if scene.sight < POOR_SIGHT:
        brake = SIGHT_BRAKE * scene.grip  # after a second's reaction
        stoppable = math.sqrt(brake * (brake + 2.0 * max(scene.sight - SIGHT_MARGIN, LEAST_SIGHT))) - brake
        slow_for(state, speed, 0.0, stoppable, POOR_VISIBILITY)
    preview = state.s + speed * PREVIEW
    previewed = index_at(path, preview)
    for index in range(path.count):
        ahead = path.starts[index] - state.s
        if ahead > speed * PREVIEW + state.target_speed * state.target_speed / (2.0 * REFERENCE_SLOWING):
            break
        s = preview - path.starts[index] if index == previewed else 0.0 if index > 0 else state.s
        point = roads.points[point_number(roads.lanes[path.lanes[index]], s)]
        slow_for(state, speed, ahead, limit if state.set_speed > 0.0 else point.limit_ahead, CRUISING)
        slow_for(state, speed, ahead, bend_factor * point.bend_speed, CURVE)


@kernel
def cruising_accel(state: Record, speed: float) -> float:
    if speed > state.target_speed:
        return max(state.target_speed - speed, -CRUISE_BRAKE)
    share = speed / max(state.target_speed, AT_REST)
    return min(usual_accel(state, speed) * (1.0 - (share * share) ** 2), CRUISE_GAIN * (state.target_speed - speed))


@kernel
def needed_brake(gap: float, speed: float, lead_speed: float, lead_brake: float) -> float:
    """The least steady deceleration that stays behind a leader who goes on braking as it does."""
    gap = max(gap, SHORTEST_GAP)
    closing = max(speed - lead_speed, 0.0)
    if lead_brake < LEAST_BRAKE:
        return closing * closing / (2.0 * gap)
    if closing * lead_speed > 2.0 * gap * lead_brake:  # the gap is least before the leader has stopped
        return lead_brake + closing * closing / (2.0 * gap)
    return speed * speed / (2.0 * gap + lead_speed * lead_speed / lead_brake)


@hot_kernel
def following_accel(state: Record, leader: Record, speed: float) -> float:
    """The interaction term of IDM+, held near what kinematics asks for: neither a panic nor too little."""
    constants = state.constants
    gap = max(leader.gap - speed * state.vehicle.delay, SHORTEST_GAP)
    accel = usual_accel(state, speed)
    closing_room = speed * (speed - leader.speed) / (2.0 * math.sqrt(constants.accel * constants.comfortable_brake))
    wanted_gap = leader.standstill_gap + max(speed * constants.time_gap + closing_room, 0.0)
    pressure = 1.0 - (wanted_gap / gap) ** 2
    wanted = pressure * (accel if pressure > 0.0 else constants.accel)
    needed = needed_brake(gap - LAST_GAP, speed, leader.speed, max(-leader.accel, 0.0) * constants.anticipation)
    wanted = max(wanted, -PANIC_FACTOR * needed - PANIC_BRAKE)
    if needed > FIRM_FROM:
        wanted = min(wanted, -FIRM_FACTOR * needed * min(needed - FIRM_FROM, 1.0))
    return max(wanted, -leader.most_brake)


@kernel
def stopping_accel(state: Record, gap: float, speed: float) -> float:
    """The acceleration to stop in `gap` metres. It settles on the usual deceleration, or harder braking if needed."""
    if gap >= FAR:
        return FAR
    gap -= speed * state.vehicle.delay
    if gap < ARRIVED or (speed < AT_REST and gap < CLOSE_ENOUGH):
        return -clamp(HOLD_GAIN * speed, HOLD_BRAKE, state.vehicle.max_brake)
    needed = speed * speed / (2.0 * gap)
    urgency = min((needed / state.constants.stopping_brake) ** 3, 1.0)
    # A driver who is late makes up for it early.
    firmness = clamp(FIRMNESS + FIRMNESS_GAIN * needed / state.constants.stopping_brake, LEAST_FIRMNESS, MOST_FIRMNESS)
    return usual_accel(state, speed) * (1.0 - urgency) - firmness * needed * urgency


@kernel
def stop_short(gap: float, margin: float, least_margin: float, speed: float) -> float:
    """Where to stop for something `gap` metres ahead: `margin` short of it, unless that would take hard braking."""
    return max(gap - margin, min(speed * speed / (2.0 * EASY_BRAKE), gap - least_margin))


@kernel
def hold_gap(to_gate: float, speed: float) -> float:
    """Where to stop for a gate that is `to_gate` metres ahead."""
    return stop_short(to_gate, GATE_MARGIN, LEAST_GATE_MARGIN, speed)


@kernel
def offer_leader(scratch: Record, gap: float, speed: float, seen: Record, standstill_gap: float, most: float) -> Record:
    offer = scratch.offer
    offer.gap, offer.speed, offer.standstill_gap, offer.most_brake = gap, max(speed, 0.0), standstill_gap, most
    offer.accel, offer.id = seen.accel if speed > 0.0 else 0.0, seen.id
    return offer


@kernel
def follow(state: Record, scratch: Record, offer: Record, speed: float, cause: int) -> None:
    """Take `offer` as the leader if it asks for more braking than any so far."""
    accel = following_accel(state, offer, speed)
    if accel < scratch.leader_accel:
        scratch.leader_accel, offer.cause = accel, cause
        state.leader = offer
