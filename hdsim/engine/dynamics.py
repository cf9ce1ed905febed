"""Vehicle dynamics: a kinematic bicycle model, limited by its actuators and by grip."""

import math

from hdsim.geometry import clamp
from hdsim.jit import Record, hot_kernel, kernel
from hdsim.trigonometry import cos_sin, tan

STANDSTILL = 0.1  # m/s
UNDER_WAY = 4.5  # m/s, from which a vehicle is no longer waiting
MOVING_UP, MOST_CARRIED = 1.7, 30.0  # m/s that are more than edging forward; the most s of waiting that then count
MADE_GOOD = 1.7  # s of waiting that each metre of slower progress makes good
SLIDING_BRAKE = 7.0  # m/s² of a wreck
FULL_POWER_SPEED = 12.0  # m/s; above it, power and not traction limits acceleration
LEAST_CORNERING = 0.3  # share of the grip that is left for steering under the hardest braking


@kernel
def available_accel(vehicle: Record, speed: float) -> float:
    return vehicle.max_accel * FULL_POWER_SPEED / max(speed, FULL_POWER_SPEED)


@kernel
def waited_for(waiting: float, speed: float, seconds: float) -> float:
    """How long a vehicle counts as having waited, `seconds` later. Moving up a queue takes only a little off it."""
    if speed > MOVING_UP:
        waiting = min(waiting, MOST_CARRIED)
    return max(waiting + seconds * (1.0 - MADE_GOOD * max(speed, 0.0)), 0.0) if speed < UNDER_WAY else 0.0


@hot_kernel
def _turn(actor: Record, angle: float) -> None:
    actor.heading += angle
    if abs(actor.heading) > math.pi:
        actor.heading -= math.copysign(2.0 * math.pi, actor.heading)
    cos, sin = cos_sin(angle)
    actor.cos, actor.sin = actor.cos * cos - actor.sin * sin, actor.sin * cos + actor.cos * sin


@hot_kernel
def _change_speed(actor: Record, grip: float, dt: float) -> float:
    """Apply the pedals, and return the signed distance covered."""
    vehicle, command = actor.vehicle, actor.command
    gear = -1.0 if command.reverse else 1.0
    direction = gear if actor.speed == 0.0 else math.copysign(1.0, actor.speed)
    speed = abs(actor.speed)
    accel = command.accel if direction == gear else -abs(command.accel)  # against the motion, either pedal brakes
    accel = clamp(accel, -min(vehicle.max_brake, grip), min(available_accel(vehicle, speed), grip))
    new_speed = clamp(speed + accel * dt, 0.0, max(vehicle.max_speed, speed))
    moving_for = speed / -accel if new_speed == 0.0 and accel < 0.0 else dt
    actor.accel = direction * (new_speed - speed) * (1.0 / dt)
    actor.speed = direction * new_speed
    return direction * 0.5 * (speed + new_speed) * moving_for


@kernel
def move_vehicle(actor: Record, grip: float, dt: float) -> None:
    vehicle = actor.vehicle
    wanted = clamp(actor.command.steer, -vehicle.max_steer, vehicle.max_steer)
    actor.steer += clamp(wanted - actor.steer, -vehicle.max_steer_rate * dt, vehicle.max_steer_rate * dt)
    distance = _change_speed(actor, grip, dt)
    if distance == 0.0:
        actor.vx = actor.vy = actor.yaw_rate = 0.0
        return
    # The box centre travels at the slip angle to the heading.
    slip_tan = 0.5 * tan(actor.steer)
    slip_sin = slip_tan / math.sqrt(1.0 + slip_tan * slip_tan)
    cornering = math.sqrt(max(grip * grip - actor.accel * actor.accel, (LEAST_CORNERING * grip) ** 2))
    most = cornering * 0.5 * vehicle.wheelbase * (dt / distance) ** 2
    slip_sin = clamp(slip_sin, -most, most)  # past the grip, the vehicle runs wide
    slip_cos = math.sqrt(1.0 - slip_sin * slip_sin)
    turn = slip_sin * (distance / (0.5 * vehicle.wheelbase))
    old_cos, old_sin = actor.cos, actor.sin
    _turn(actor, turn)
    chord = 0.5 * distance * (1.0 + turn * turn * (1.0 / 12.0))
    mean_cos, mean_sin = chord * (old_cos + actor.cos), chord * (old_sin + actor.sin)
    actor.x += mean_cos * slip_cos - mean_sin * slip_sin
    actor.y += mean_sin * slip_cos + mean_cos * slip_sin
    actor.vx = actor.speed * (actor.cos * slip_cos - actor.sin * slip_sin)
    actor.vy = actor.speed * (actor.sin * slip_cos + actor.cos * slip_sin)
    actor.yaw_rate = turn * (1.0 / dt)


@kernel
def move_pedestrian(actor: Record, grip: float, dt: float) -> None:
    most = actor.vehicle.max_steer_rate * dt
    turn = clamp(actor.command.steer, -most, most)
    _turn(actor, turn)
    distance = _change_speed(actor, grip, dt)
    actor.x += distance * actor.cos
    actor.y += distance * actor.sin
    actor.vx, actor.vy, actor.yaw_rate = actor.speed * actor.cos, actor.speed * actor.sin, turn / dt


@kernel
def slide_wreck(actor: Record, grip: float, dt: float) -> None:
    speed = math.sqrt(actor.vx * actor.vx + actor.vy * actor.vy)
    slower = max(speed - min(SLIDING_BRAKE, grip) * dt, 0.0)
    share = slower / speed if speed > 0.0 else 0.0
    actor.x += 0.5 * (1.0 + share) * actor.vx * dt
    actor.y += 0.5 * (1.0 + share) * actor.vy * dt
    actor.vx *= share
    actor.vy *= share
    actor.speed, actor.accel, actor.yaw_rate = slower, (slower - speed) / dt, 0.0
