"""From a wanted acceleration and wheel angle to throttle, brake and steer.

It assumes only that acceleration is about `engine * throttle - brakes * brake - drag`, and that the vehicle turns in
proportion to its steer. It learns all four numbers as it drives, and corrects what is left by feedback on the speed.
"""

import math

from hdsim.backend import Pose
from hdsim.engine.dynamics import available_accel
from hdsim.engine.state import ACTIVE
from hdsim.geometry import clamp
from hdsim.jit import Record, Table, entry, kernel, record

CURVE_STEP, CURVE_POINTS = 5.0, 9  # m/s between the points of a steering curve
ENGINE, BRAKES, DRAG = 6.0, 8.0, 1.0  # m/s², the first guesses. The drag includes engine braking
LEAST_ENGINE, LEAST_BRAKES, MOST_DRAG = 4.0, 5.0, 4.5  # underrating a pedal makes it swing; overrating does no harm
SMOOTHING = 0.3  # s; cause and effect are smoothed alike, so that a delay between them matters little
LEARNING = 0.7  # s in which most of an error is learnt
ENGINE_DOUBT, BRAKES_DOUBT = 9.0, 25.0  # variances, against that of the drag
SPEED_GAIN = 1.0  # 1/s
LEASH = 0.6  # m/s by which the speed aimed at may differ from the true one
HOLDING_BRAKE = 0.4
BLOW = 14.0  # m/s² that no pedal causes
SMALL_ANGLE = 0.03  # rad, below which steering teaches little

FOOT = record(
    *((name, "f8") for name in ("engine", "brakes", "drag", "turning")),  # what has been learnt
    *((name, "f8") for name in ("mean_throttle", "mean_brake", "mean_accel", "mean_wheel", "mean_turn")),
    ("full_steer", "f8", (CURVE_POINTS,)),  # rad at a steer of 1
    ("aim", "f8"),  # m/s along the gear, or a walker's pace
    ("angle", "f8"),  # rad, left positive: where the driver holds the wheel, or the way that a walker faces
    ("throttle", "f8"),
    ("brake", "f8"),
    ("steer", "f8"),  # right positive
    ("hand_brake", "?"),  # only a stack that works the pedals itself pulls it
    ("reverse", "?"),
    ("drives", "?"),
    ("walks", "?"),
)


def fresh_foot(foot: Record, full_steer: tuple[float, ...], pose: Pose, drives: bool, walks: bool) -> None:
    foot["engine"], foot["brakes"], foot["drag"], foot["turning"] = ENGINE, BRAKES, DRAG, 1.0
    foot["full_steer"], foot["drives"], foot["walks"] = full_steer, drives, walks
    foot["aim"], foot["angle"] = abs(pose.speed), pose.heading * walks


@kernel
def full_steer(foot: Record, speed: float) -> float:
    place = min(abs(speed) / CURVE_STEP, CURVE_POINTS - 1.001)
    below = int(place)
    return foot.full_steer[below] + (place - below) * (foot.full_steer[below + 1] - foot.full_steer[below])


@kernel
def _learn(foot: Record, actor: Record, elapsed: float) -> None:
    """From the step that the last pedals led to."""
    gear = -1.0 if foot.reverse else 1.0
    speed, accel = gear * actor.speed, gear * actor.accel
    if abs(accel) > BLOW or speed < 0.0 or (speed < 0.3 and foot.throttle == 0.0):
        return
    share, rate = elapsed / (SMOOTHING + elapsed), elapsed / (LEARNING + elapsed)
    foot.mean_throttle += share * (foot.throttle - foot.mean_throttle)
    foot.mean_brake += share * (foot.brake - foot.mean_brake)
    foot.mean_accel += share * (accel - foot.mean_accel)
    throttle, brake = foot.mean_throttle, foot.mean_brake
    error = foot.mean_accel - (foot.engine * throttle - foot.brakes * brake - foot.drag)
    error *= rate / (1.0 + ENGINE_DOUBT * throttle * throttle + BRAKES_DOUBT * brake * brake)
    foot.engine = clamp(foot.engine + error * ENGINE_DOUBT * throttle, LEAST_ENGINE, 14.0)
    foot.brakes = clamp(foot.brakes - error * BRAKES_DOUBT * brake, LEAST_BRAKES, 25.0)
    foot.drag = clamp(foot.drag - error, -2.0, MOST_DRAG)
    if speed > 2.0:
        slip_sin = clamp(0.5 * actor.vehicle.wheelbase * actor.yaw_rate / actor.speed, -0.9, 0.9)
        foot.mean_turn += share * (math.atan(2.0 * math.tan(math.asin(slip_sin))) - foot.mean_turn)
        foot.mean_wheel += share * (-foot.steer * full_steer(foot, speed) - foot.mean_wheel)
        wheel = foot.mean_wheel
        error = foot.mean_turn - foot.turning * wheel
        foot.turning = clamp(foot.turning + 0.8 * rate * error * wheel / (wheel * wheel + SMALL_ANGLE**2), 0.4, 1.6)


@kernel
def _aim(foot: Record, actor: Record, speed: float, accel: float, grip: float, dt: float) -> tuple[float, float]:
    """The acceleration within the vehicle's limits, and by how much the speed lags what earlier ones should give."""
    vehicle = actor.vehicle
    accel = clamp(accel, -min(vehicle.max_brake, grip), min(available_accel(vehicle, speed), grip))
    lag = clamp(foot.aim - speed, -LEASH, LEASH)
    foot.aim = clamp(speed + lag + accel * dt, 0.0, vehicle.max_speed)
    return min(accel, (vehicle.max_speed - speed) / dt), lag


@kernel
def _drive(foot: Record, actor: Record, grip: float, dt: float) -> None:
    command, vehicle = actor.command, actor.vehicle
    most = vehicle.max_steer_rate * dt
    foot.angle += clamp(clamp(command.steer, -vehicle.max_steer, vehicle.max_steer) - foot.angle, -most, most)
    foot.steer = clamp(-foot.angle / (foot.turning * full_steer(foot, actor.speed)), -1.0, 1.0)
    foot.reverse, foot.hand_brake = command.reverse, False
    speed = -actor.speed if command.reverse else actor.speed
    if speed < -0.3:  # against the motion, either pedal brakes
        foot.aim, foot.throttle, foot.brake = 0.0, 0.0, clamp(abs(command.accel) / foot.brakes, HOLDING_BRAKE, 1.0)
        return
    accel, lag = _aim(foot, actor, max(speed, 0.0), command.accel, grip, dt)
    force = accel + SPEED_GAIN * lag + foot.drag
    foot.throttle, foot.brake = clamp(force / foot.engine, 0.0, 1.0), clamp(-force / foot.brakes, 0.0, 1.0)
    if accel <= 0.0 and foot.aim < 0.05 and speed < 0.3:
        foot.aim, foot.throttle, foot.brake = 0.0, 0.0, max(foot.brake, HOLDING_BRAKE)


@entry
def work_pedals(actors: Table, feet: Table, grip: float, dt: float, elapsed: float) -> None:
    """For every slot. `elapsed` is the time since the last call."""
    for slot in range(len(feet)):
        actor, foot = actors[slot], feet[slot]
        if actor.status != ACTIVE:
            foot.aim, foot.throttle, foot.brake = 0.0, 0.0, 1.0
        elif foot.drives:
            _learn(foot, actor, elapsed)
            _drive(foot, actor, grip, dt)
        elif foot.walks:
            most = actor.vehicle.max_steer_rate * dt
            foot.angle = actor.heading + clamp(actor.command.steer, -most, most)
            _aim(foot, actor, max(actor.speed, 0.0), actor.command.accel, grip, dt)
