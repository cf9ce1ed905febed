"""An adaptive low-level controller: from a wanted acceleration and wheel angle to throttle, brake and steer.

It assumes only that acceleration is about `engine * throttle - brakes * brake - drag`, and that the vehicle turns in
proportion to its steer. It learns all four numbers as it drives, and corrects what is left by feedback on the speed.
"""

import math
from typing import NamedTuple

from hdsim.engine.backend import Pose
from hdsim.engine.dynamics import available_accel
from hdsim.engine.state import ACTIVE
from hdsim.engine.step import move_actor
from hdsim.geometry import clamp
from hdsim.jit import Record, Table, entry, kernel, record

CURVE_STEP, CURVE_POINTS = 5.0, 9  # m/s between the points of a steering curve
ENGINE, BRAKES, DRAG = 6.0, 8.0, 1.0  # m/s², the first guesses. The drag includes engine braking
LEAST_ENGINE, LEAST_BRAKES, MOST_DRAG = 4.0, 5.0, 4.5  # m/s²; underrating a pedal oscillates, overrating does not
SMOOTHING = 0.3  # s; cause and effect are smoothed alike, so that a delay between them matters little
LEARNING = 0.7  # s in which the estimates absorb most of an error
ENGINE_VARIANCE, BRAKES_VARIANCE = 9.0, 25.0  # relative to that of the drag
SPEED_GAIN = 1.0  # 1/s
MAX_SPEED_ERROR = 0.6  # m/s by which the speed aimed at may differ from the true one
HOLDING_BRAKE = 0.4
IMPACT_ACCEL = 14.0  # m/s² that no pedal causes
SMALL_ANGLE = 0.03  # rad, below which a steering angle says little about `turning`

ACTUATOR = record(
    *((name, "f8") for name in ("engine", "brakes", "drag", "turning")),  # the learnt estimates
    *((name, "f8") for name in ("mean_throttle", "mean_brake", "mean_accel", "mean_wheel", "mean_turn")),
    ("full_steer", "f8", (CURVE_POINTS,)),  # rad at a steer of 1
    ("aim", "f8"),  # m/s along the gear, or a walker's speed
    ("angle", "f8"),  # rad, left positive: where the driver holds the wheel, or the way that a walker faces
    ("throttle", "f8"),
    ("brake", "f8"),
    ("steer", "f8"),  # right positive
    ("hand_brake", "?"),  # only a stack that works the pedals itself pulls it
    ("reverse", "?"),
    ("drives", "?"),
    ("walks", "?"),
)


class Pedals(NamedTuple):
    throttle: float  # 0 to 1
    steer: float  # -1 to 1, right positive
    brake: float  # 0 to 1
    hand_brake: bool = False
    reverse: bool = False


def reset_actuator(actuator: Record, full_steer: tuple[float, ...], pose: Pose, drives: bool, walks: bool) -> None:
    actuator["engine"], actuator["brakes"], actuator["drag"], actuator["turning"] = ENGINE, BRAKES, DRAG, 1.0
    actuator["full_steer"], actuator["drives"], actuator["walks"] = full_steer, drives, walks
    actuator["aim"], actuator["angle"] = abs(pose.speed), pose.heading * walks


@kernel
def full_steer(actuator: Record, speed: float) -> float:
    place = min(abs(speed) / CURVE_STEP, CURVE_POINTS - 1.001)
    below = int(place)
    return actuator.full_steer[below] + (place - below) * (actuator.full_steer[below + 1] - actuator.full_steer[below])


@kernel
def _learn(actuator: Record, actor: Record, elapsed: float) -> None:
    """Update the estimates from the step that the last pedals led to."""
    gear = -1.0 if actuator.reverse else 1.0
    speed, accel = gear * actor.speed, gear * actor.accel
    if abs(accel) > IMPACT_ACCEL or speed < 0.0 or (speed < 0.3 and actuator.throttle == 0.0):
        return
    share, rate = elapsed / (SMOOTHING + elapsed), elapsed / (LEARNING + elapsed)
    actuator.mean_throttle += share * (actuator.throttle - actuator.mean_throttle)
    actuator.mean_brake += share * (actuator.brake - actuator.mean_brake)
    actuator.mean_accel += share * (accel - actuator.mean_accel)
    throttle, brake = actuator.mean_throttle, actuator.mean_brake
    error = actuator.mean_accel - (actuator.engine * throttle - actuator.brakes * brake - actuator.drag)
    error *= rate / (1.0 + ENGINE_VARIANCE * throttle * throttle + BRAKES_VARIANCE * brake * brake)
    actuator.engine = clamp(actuator.engine + error * ENGINE_VARIANCE * throttle, LEAST_ENGINE, 14.0)
    actuator.brakes = clamp(actuator.brakes - error * BRAKES_VARIANCE * brake, LEAST_BRAKES, 25.0)
    actuator.drag = clamp(actuator.drag - error, -2.0, MOST_DRAG)
    if speed > 2.0:
        slip_sin = clamp(0.5 * actor.vehicle.wheelbase * actor.yaw_rate / actor.speed, -0.9, 0.9)
        actuator.mean_turn += share * (math.atan(2.0 * math.tan(math.asin(slip_sin))) - actuator.mean_turn)
        actuator.mean_wheel += share * (-actuator.steer * full_steer(actuator, speed) - actuator.mean_wheel)
        wheel = actuator.mean_wheel
        error = actuator.mean_turn - actuator.turning * wheel
        correction = 0.8 * rate * error * wheel / (wheel * wheel + SMALL_ANGLE**2)
        actuator.turning = clamp(actuator.turning + correction, 0.4, 1.6)


@kernel
def _aim(actuator: Record, actor: Record, speed: float, accel: float, grip: float, dt: float) -> tuple[float, float]:
    """The acceleration within the vehicle's limits, and by how much the speed lags what earlier ones should give."""
    vehicle = actor.vehicle
    accel = clamp(accel, -min(vehicle.max_brake, grip), min(available_accel(vehicle, speed), grip))
    lag = clamp(actuator.aim - speed, -MAX_SPEED_ERROR, MAX_SPEED_ERROR)
    actuator.aim = clamp(speed + lag + accel * dt, 0.0, vehicle.max_speed)
    return min(accel, (vehicle.max_speed - speed) / dt), lag


@kernel
def _drive(actuator: Record, actor: Record, grip: float, dt: float) -> None:
    command, vehicle = actor.command, actor.vehicle
    most = vehicle.max_steer_rate * dt
    actuator.angle += clamp(clamp(command.steer, -vehicle.max_steer, vehicle.max_steer) - actuator.angle, -most, most)
    actuator.steer = clamp(-actuator.angle / (actuator.turning * full_steer(actuator, actor.speed)), -1.0, 1.0)
    actuator.reverse, actuator.hand_brake = command.reverse, False
    speed = -actor.speed if command.reverse else actor.speed
    if speed < -0.3:  # against the motion, either pedal brakes
        actuator.aim, actuator.throttle = 0.0, 0.0
        actuator.brake = clamp(abs(command.accel) / actuator.brakes, HOLDING_BRAKE, 1.0)
        return
    accel, lag = _aim(actuator, actor, max(speed, 0.0), command.accel, grip, dt)
    force = accel + SPEED_GAIN * lag + actuator.drag
    actuator.throttle = clamp(force / actuator.engine, 0.0, 1.0)
    actuator.brake = clamp(-force / actuator.brakes, 0.0, 1.0)
    if accel <= 0.0 and actuator.aim < 0.05 and speed < 0.3:
        actuator.aim, actuator.throttle, actuator.brake = 0.0, 0.0, max(actuator.brake, HOLDING_BRAKE)


@entry
def move_by_engine(actors: Table, grip: float, dt: float) -> None:
    """Carry out these actors' commands on the embedded engine, for those that CARLA does not move."""
    for slot in range(len(actors)):
        move_actor(actors[slot], grip, dt)


@entry
def update_actuators(actors: Table, actuators: Table, grip: float, dt: float, elapsed: float) -> None:
    """Set the pedals of every slot. `elapsed` is the time since the last call."""
    for slot in range(len(actuators)):
        actor, actuator = actors[slot], actuators[slot]
        if actor.status != ACTIVE:
            actuator.aim, actuator.throttle, actuator.brake = 0.0, 0.0, 1.0
        elif actuator.drives:
            _learn(actuator, actor, elapsed)
            _drive(actuator, actor, grip, dt)
        elif actuator.walks:
            most = actor.vehicle.max_steer_rate * dt
            actuator.angle = actor.heading + clamp(actor.command.steer, -most, most)
            _aim(actuator, actor, max(actor.speed, 0.0), actor.command.accel, grip, dt)
