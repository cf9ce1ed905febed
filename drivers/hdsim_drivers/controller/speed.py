"""Laws of acceleration: for a pace, a leader and a stopping place."""

import math

from hdsim.engine.dynamics import available_accel
from hdsim.engine.kinds import BUS, TRUCK
from hdsim.geometry import clamp
from hdsim.jit import Record, hot_kernel, kernel
from hdsim.roads.locate import point_number
from hdsim.roads.tables import FAR, REFERENCE_CORNERING, REFERENCE_SLOWING, Roads
from hdsim_drivers.controller.mind import CRUISING, CURVE, POOR_VISIBILITY
from hdsim_drivers.controller.path import index_at, point_at

PREVIEW = 1.2  # s; the pace is what the road allows this far ahead
LAST_GAP = 0.7  # m left after the hardest stop
SIGHT_BRAKE = 0.5  # share of the grip with which a driver wants to be able to stop within sight


@kernel
def usual_accel(mind: Record, speed: float) -> float:
    return min(mind.constants.accel, available_accel(mind.vehicle, speed))


@kernel
def travel_time(distance: float, speed: float, accel: float, top_speed: float) -> float:
    """Seconds to cover a distance, speeding up to `top_speed` or easing down towards it."""
    if distance <= 0.0:
        return 0.0
    if speed >= top_speed:
        return distance / max(0.5 * (speed + top_speed), 0.1)
    run_up = (top_speed * top_speed - speed * speed) / (2.0 * accel)
    if distance < run_up:
        return (math.sqrt(speed * speed + 2.0 * accel * distance) - speed) / accel
    return (top_speed - speed) / accel + (distance - run_up) / top_speed


@kernel
def slow_for(mind: Record, speed: float, distance: float, target: float, cause: int) -> None:
    """Lower the pace so as to be down to `target` after `distance`."""
    allowed_squared = target * target + 2.0 * REFERENCE_SLOWING * max(distance - speed * PREVIEW, 0.0)
    mind.pace_cause += (cause - mind.pace_cause) * (allowed_squared < mind.pace * mind.pace)  # without a branch
    mind.pace = min(mind.pace, math.sqrt(allowed_squared))


@kernel
def set_pace(roads: Roads, scene: Record, mind: Record) -> None:
    path, speed = mind.path, scene.speed
    cornering = min(mind.constants.cornering, 0.35 * scene.grip)
    if mind.vehicle.kind == TRUCK or mind.vehicle.kind == BUS:
        cornering *= 0.7
    boldness = math.sqrt(cornering / REFERENCE_CORNERING)
    here = point_at(roads, path, mind.s)
    mind.pace, mind.pace_cause = min(here.limit_ahead, mind.vehicle.max_speed), CRUISING
    slow_for(mind, speed, 0.0, boldness * here.bend_speed, CURVE)
    if scene.sight < 150.0:
        brake = SIGHT_BRAKE * scene.grip  # after a second's reaction
        stoppable = math.sqrt(brake * (brake + 2.0 * max(scene.sight - 5.0, 1.0))) - brake
        slow_for(mind, speed, 0.0, stoppable, POOR_VISIBILITY)
    preview = mind.s + speed * PREVIEW
    previewed = index_at(path, preview)
    for index in range(path.count):
        ahead = path.starts[index] - mind.s
        if ahead > speed * PREVIEW + mind.pace * mind.pace / (2.0 * REFERENCE_SLOWING):
            break
        s = preview - path.starts[index] if index == previewed else 0.0 if index > 0 else mind.s
        point = roads.points[point_number(roads.lanes[path.lanes[index]], s)]
        slow_for(mind, speed, ahead, point.limit_ahead, CRUISING)
        slow_for(mind, speed, ahead, boldness * point.bend_speed, CURVE)


@kernel
def cruising_accel(mind: Record, speed: float) -> float:
    if speed > mind.pace:
        return max(mind.pace - speed, -3.5)
    share = speed / max(mind.pace, 0.1)
    return min(usual_accel(mind, speed) * (1.0 - (share * share) ** 2), 1.5 * (mind.pace - speed))


@kernel
def needed_brake(gap: float, speed: float, lead_speed: float, lead_brake: float) -> float:
    """The least steady deceleration that stays behind a leader who goes on braking as it does."""
    gap = max(gap, 0.05)
    closing = max(speed - lead_speed, 0.0)
    if lead_brake < 0.01:
        return closing * closing / (2.0 * gap)
    if closing * lead_speed > 2.0 * gap * lead_brake:  # the gap is least before the leader has stopped
        return lead_brake + closing * closing / (2.0 * gap)
    return speed * speed / (2.0 * gap + lead_speed * lead_speed / lead_brake)


@hot_kernel
def following_accel(mind: Record, leader: Record, speed: float) -> float:
    """The interaction term of IDM+, held near what kinematics asks for: neither a panic nor too little."""
    constants = mind.constants
    gap = max(leader.gap - speed * mind.vehicle.delay, 0.05)
    accel = usual_accel(mind, speed)
    closing_room = speed * (speed - leader.speed) / (2.0 * math.sqrt(constants.accel * constants.comfortable_brake))
    wanted_gap = leader.standstill_gap + max(speed * constants.time_gap + closing_room, 0.0)
    pressure = 1.0 - (wanted_gap / gap) ** 2
    wanted = pressure * (accel if pressure > 0.0 else constants.accel)
    needed = needed_brake(gap - LAST_GAP, speed, leader.speed, max(-leader.accel, 0.0) * constants.anticipation)
    wanted = max(wanted, -1.3 * needed - 1.2)
    if needed > 0.9:
        wanted = min(wanted, -1.25 * needed * min(needed - 0.9, 1.0))
    return max(wanted, -leader.most_brake)


@kernel
def stopping_accel(mind: Record, gap: float, speed: float) -> float:
    """Settles on the usual deceleration, and brakes harder only as needed."""
    if gap >= FAR:
        return FAR
    gap -= speed * mind.vehicle.delay
    if gap < 0.15 or (speed < 0.1 and gap < 0.8):
        return -clamp(4.0 * speed, 1.0, mind.vehicle.max_brake)
    needed = speed * speed / (2.0 * gap)
    urgency = min((needed / mind.constants.stopping_brake) ** 3, 1.0)
    firmness = clamp(0.7 + 0.35 * needed / mind.constants.stopping_brake, 1.05, 1.35)  # late: make up for it early
    return usual_accel(mind, speed) * (1.0 - urgency) - firmness * needed * urgency


@kernel
def offer_leader(desk: Record, gap: float, speed: float, seen: Record, standstill_gap: float, most: float) -> Record:
    offer = desk.offer
    offer.gap, offer.speed, offer.standstill_gap, offer.most_brake = gap, max(speed, 0.0), standstill_gap, most
    offer.accel, offer.id = seen.accel if speed > 0.0 else 0.0, seen.id
    return offer


@kernel
def follow(mind: Record, desk: Record, offer: Record, speed: float, cause: int) -> None:
    """Take `offer` as the leader if it asks for more braking than any so far."""
    accel = following_accel(mind, offer, speed)
    if accel < desk.leader_accel:
        desk.leader_accel, offer.cause = accel, cause
        mind.leader = offer
