"""Vehicle and walker dynamics under clients' controls: from throttle, brake and steer to the engine's commands."""

import math

import numpy as np

from hdsim.engine.kinds import OBSTACLE, PEDESTRIAN
from hdsim.engine.state import World
from hdsim.geometry import clamp
from hdsim.jit import Record, Table, entry, kernel, record

GRAVITY = 9.81  # m/s²
THROTTLE_POWER = 1.5  # half throttle gives about a third of the force
CLUTCH_SPEED = 4.0  # m/s, below which the engine brakes less
UNDERSTEER_SPEED = 22.0  # m/s, at which a steering angle gives half the curvature
TRACK_SHARE = 0.85  # track width as a share of the vehicle's width
REVERSE_SPEED = 0.3  # share of first gear's speeds in reverse
GEARBOX_LATENCY = 2.0  # s after a spawn, before which the automatic gearbox does not leave neutral
ACKERMANN_SECONDS = 0.3  # in which a wanted speed is approached
WALKER_ACCEL = 20.0  # m/s²
JUMP_SPEED = 4.2  # m/s
AIRBORNE = 0.6  # m, above which wheels have no grip

STEERING_KNOTS, KNOT_SPEED = 16, 10.0 / 3.6  # the steering curve is held at every 10 km/h
TORQUE_KNOTS, MAX_GEARS = 25, 20  # the torque curve is held at even steps from rest to `max_rpm`
PEDALS, ACKERMANN = range(2)

BODY = record(
    ("centre", "f8"),  # m by which the middle of the box is ahead of the origin
    ("origin_height", "f8"),  # m above the feet: a walker's origin is at its middle
    ("height", "f8"),
    ("lift", "f8"),  # m from the ground up to the feet
    ("ground", "f8"),
    ("kerb", "f8"),  # m by which a sidewalk raises a walker's ground
    ("grade", "f8"),  # rise per metre ahead
    ("climb", "f8"),  # m/s at which `lift` grows
    ("pitch", "f8"),  # degrees, as a client placed it; they hold while it has no physics
    ("roll", "f8"),
    ("mass", "f8"),
    ("torque", "f8", (TORQUE_KNOTS,)),  # N m for each kg
    ("peak_torque", "f8"),
    ("max_revs", "f8"),  # rad/s
    ("gearing", "f8", (MAX_GEARS,)),  # rad of the engine for each metre
    ("up_speeds", "f8", (MAX_GEARS,)),  # m/s at which the automatic gearbox leaves each gear
    ("switch_time", "f8"),  # s from neutral into gear
    ("gearbox_age", "f8"),  # s
    ("switching", "f8"),  # s since it set out from neutral
    ("engine_scale", "f8"),
    ("engine_braking", "f8"),  # as a share of the pull
    ("braking", "f8"),  # m/s² at full brake
    ("hand_braking", "f8"),
    ("rolling", "f8"),  # m/s²
    ("drag", "f8"),  # 1/m
    ("traction", "f8"),  # m/s², the most that its tyres give along its way
    ("cornering", "f8"),  # and across it
    ("lock", "f8"),  # rad at the inner front wheel
    ("steering", "f8", (STEERING_KNOTS,)),
    ("cruise", "f8"),  # m/s that it is held at, or NaN
    ("spin", "f8"),  # rad/s at which it turns in the next step whatever its steering, or NaN
    ("last_x", "f8"),  # before the step
    ("last_y", "f8"),
    ("last_vx", "f8"),
    ("last_vy", "f8"),
    ("shown_vx", "f8"),  # velocity in the last frame sent to clients
    ("shown_vy", "f8"),
    ("shown_vz", "f8"),
    ("id", "u4"),  # the id that clients know it by
    ("actor", "i4"),  # the engine's id; 0 in an empty slot
    ("row", "i4"),  # its row in the last frame's snapshot
    ("gear", "i4"),  # 0 is neutral, and -1 reverse
    ("gear_count", "i4"),
    ("light_flags", "u4"),  # CARLA's VehicleLightState
    ("owned", "?"),  # clients move it, and not one of hdsim's drivers
    ("physics", "?"),
    ("dormant", "?"),  # far from every hero on a large map: it keeps its place and its velocity
    ("gravity", "?"),
    ("solid", "?"),
    ("sticky", "?"),  # a control holds until the next
)
BRAKE_LIGHT, RIGHT_BLINKER, LEFT_BLINKER, REVERSE_LIGHT = 8, 16, 32, 64

# In CARLA's terms and signs. A walker's direction is in the first three fields, which is how frames carry it too.
CONTROL = np.dtype(
    (
        np.record,
        [
            ("throttle", "f8"),
            ("steer", "f8"),  # -1 to 1, or rad under ACKERMANN
            ("brake", "f8"),
            ("hand_brake", "?"),  # a walker's jump
            ("reverse", "?"),
            ("manual", "?"),
            ("gear", "i4"),
            ("speed", "f8"),  # m/s wanted, of a walker or under ACKERMANN
            ("accel", "f8"),  # m/s² with which to reach it; 0 for no limit
            ("mode", "i1"),
        ],
    )
)


@kernel
def within(value: float, low: float, high: float) -> float:
    return 0.0 if math.isnan(value) else clamp(value, low, high)


def into_neutral(body: Record) -> None:
    """Start the gearbox anew, as CARLA does whenever it makes a vehicle's physics."""
    body.gear, body.gearbox_age, body.switching = 0, 0.0, 0.0


@kernel
def _shift(body: Record, control: Record, reverse: bool, throttle: float, speed: float, dt: float) -> None:
    body.gearbox_age += dt
    if control.manual:
        body.gear, body.switching = min(max(control.gear, -1), body.gear_count), 0.0
    elif reverse:
        body.gear = -1
    elif body.gear == 0 and body.switching <= body.switch_time:
        if body.switching > 0.0 or (throttle > 0.0 and body.gearbox_age > GEARBOX_LATENCY):
            body.switching += dt
    else:
        body.gear = 1
        while body.gear < body.gear_count and speed > body.up_speeds[body.gear - 1]:
            body.gear += 1


@kernel
def _revs(body: Record, speed: float) -> float:
    """The engine's speed as a share of its highest."""
    return speed * body.gearing[max(body.gear, 1) - 1] / body.max_revs


@kernel
def _pull(body: Record, speed: float) -> float:
    """m/s² at full throttle in the present gear."""
    place = _revs(body, speed) * (TORQUE_KNOTS - 1)
    if body.gear == 0 or place >= TORQUE_KNOTS - 1:
        return 0.0
    knot = int(place)
    torque = body.torque[knot] + (place - knot) * (body.torque[knot + 1] - body.torque[knot])
    return torque * body.gearing[max(body.gear, 1) - 1]


@kernel
def _drag_on_wheels(body: Record, speed: float, throttle: float) -> float:
    """m/s² lost to the engine and the tyres. An engine that is driven past its highest speed brakes hard."""
    if body.gear > 0 and _revs(body, speed) > 1.0:
        return body.peak_torque * body.gearing[body.gear - 1] + body.rolling
    return (1.0 - throttle) * body.engine_braking * min(speed / CLUTCH_SPEED, 1.0) * _pull(body, speed) + body.rolling


@kernel
def _coasting(body: Record, speed: float, throttle: float) -> float:
    """m/s² lost to the engine, the tyres and the air."""
    return _drag_on_wheels(body, speed, throttle) + body.drag * speed * speed


@kernel
def pedals_for(body: Record, speed: float, accel: float) -> tuple[float, float]:
    """The throttle and brake that give an acceleration on the level."""
    if accel <= -_coasting(body, speed, 0.0):
        return 0.0, min((-accel - _coasting(body, speed, 0.0)) / max(body.braking, 0.1), 1.0)
    low, high = 0.0, 1.0
    for _ in range(8):
        middle = 0.5 * (low + high)
        if middle**THROTTLE_POWER * body.engine_scale * _pull(body, speed) - _coasting(body, speed, middle) < accel:
            low = middle
        else:
            high = middle
    return high, 0.0


@kernel
def lock_at(body: Record, speed: float) -> float:
    """The inner front wheel's angle in rad at a steer of 1, at this speed."""
    place = min(speed / KNOT_SPEED, STEERING_KNOTS - 1.001)
    knot = int(place)
    return body.lock * (body.steering[knot] + (place - knot) * (body.steering[knot + 1] - body.steering[knot]))


@kernel
def _axle_angle(actor: Record, inner: float) -> float:
    """The bicycle model's wheel angle that matches the inner wheel's, after the linkage and the tyres' slip."""
    tan = math.tan(abs(inner))
    tan /= 1.0 + 0.5 * tan * TRACK_SHARE * actor.width / actor.vehicle.wheelbase
    return math.copysign(math.atan(tan / (1.0 + (actor.speed / UNDERSTEER_SPEED) ** 2)), inner)


@kernel
def inner_angle(actor: Record) -> float:
    """The inverse of `_axle_angle`, for the angle that a vehicle has now."""
    tan = math.tan(abs(actor.steer)) * (1.0 + (actor.speed / UNDERSTEER_SPEED) ** 2)
    linkage = 1.0 - 0.5 * tan * TRACK_SHARE * actor.width / actor.vehicle.wheelbase
    return math.copysign(math.atan2(tan, linkage), actor.steer)


@kernel
def _drive(actor: Record, body: Record, control: Record, dt: float) -> None:
    command, speed = actor.command, abs(actor.speed)
    if control.mode == ACKERMANN:
        command.reverse, wheel = control.speed < 0.0, clamp(control.steer, -body.lock, body.lock)
        wanted = (abs(control.speed) - speed) / ACKERMANN_SECONDS if control.speed * actor.speed >= 0.0 else -GRAVITY
        most = abs(control.accel) if control.accel else GRAVITY
        throttle, brake = pedals_for(body, speed, clamp(wanted, -most, most) + GRAVITY * body.grade)
        brake = 1.0 if control.speed == 0.0 and speed < 0.1 else brake
    else:
        command.reverse = control.gear < 0 if control.manual else control.reverse
        throttle, brake = within(control.throttle, 0.0, 1.0), within(control.brake, 0.0, 1.0)
        wheel = within(control.steer, -1.0, 1.0) * lock_at(body, speed)
    _shift(body, control, command.reverse, throttle, speed, dt)
    command.steer = -_axle_angle(actor, wheel)
    if body.cornering < GRAVITY:  # less than the engine's own tyres give
        most = math.atan2(body.cornering * actor.vehicle.wheelbase, speed * speed)
        command.steer = clamp(command.steer, -most, most)
    gear = -1.0 if command.reverse else 1.0
    direction = math.copysign(1.0, actor.speed) if speed else gear
    push = throttle**THROTTLE_POWER * body.engine_scale * _pull(body, speed / REVERSE_SPEED if gear < 0.0 else speed)
    resistance = _drag_on_wheels(body, speed, throttle) + brake * body.braking + control.hand_brake * body.hand_braking
    by_tyres = clamp(gear * direction * push - resistance, -body.traction, body.traction)
    command.accel = by_tyres - body.drag * speed * speed - direction * GRAVITY * body.grade
    if body.lift > AIRBORNE:
        command.accel = command.steer = 0.0
    if not math.isnan(body.cruise):
        actor.speed, command.accel, command.reverse = body.cruise, 0.0, body.cruise < 0.0


@kernel
def finish_turn(actor: Record, body: Record, dt: float) -> None:
    """Add yaw after a step: CARLA's tyres hold far more than the engine's, and its controllers count on that."""
    speed = actor.speed - 0.5 * actor.accel * dt
    wanted, body.spin = body.spin, math.nan
    if math.isnan(wanted):
        if actor.yaw_rate == 0.0 or actor.speed * speed <= 0.0:
            return
        wanted = speed * math.sin(math.atan(0.5 * math.tan(actor.steer))) / (0.5 * actor.vehicle.wheelbase)
        wanted = clamp(wanted, -body.cornering / abs(speed), body.cornering / abs(speed))
    turn = (wanted - actor.yaw_rate) * dt
    cos, sin = math.cos(turn), math.sin(turn)
    actor.vx, actor.vy = actor.vx * cos - actor.vy * sin, actor.vx * sin + actor.vy * cos
    actor.cos, actor.sin = actor.cos * cos - actor.sin * sin, actor.cos * sin + actor.sin * cos
    actor.heading, actor.yaw_rate = math.atan2(actor.sin, actor.cos), wanted


@kernel
def _walk(actor: Record, body: Record, control: Record, dt: float) -> None:
    to_x, to_y = control.throttle * control.speed, -control.steer * control.speed
    wanted = min(math.hypot(to_x, to_y), actor.vehicle.max_speed)
    if wanted > 0.0:
        actor.heading = math.atan2(to_y, to_x)
        actor.cos, actor.sin = math.cos(actor.heading), math.sin(actor.heading)
    actor.speed += clamp(wanted - actor.speed, -WALKER_ACCEL * dt, WALKER_ACCEL * dt)
    actor.command.accel = actor.command.steer = 0.0
    if control.hand_brake and body.lift == 0.0:
        body.climb = JUMP_SPEED


@entry
def apply_controls(world: World, bodies: Table, controls: Table) -> None:
    """Before a step, turn each client's control into the engine's command."""
    for slot in range(world.clock[0].slots_used):
        actor, body = world.actors[slot], bodies[slot]
        if body.owned and actor.kind != OBSTACLE:
            left, right = (body.light_flags & LEFT_BLINKER) != 0, (body.light_flags & RIGHT_BLINKER) != 0
            actor.command.indicator = int(left) - int(right)
            if body.dormant:
                actor.steer = actor.command.steer = actor.command.accel = 0.0
            elif not body.physics:
                actor.speed = actor.vx = actor.vy = actor.command.accel = 0.0
            elif actor.kind == PEDESTRIAN:
                _walk(actor, body, controls[slot], world.clock[0].dt)
            else:
                _drive(actor, body, controls[slot], world.clock[0].dt)
        body.last_x, body.last_y, body.last_vx, body.last_vy = actor.x, actor.y, actor.vx, actor.vy
