"""A vehicle's `VehiclePhysicsControl`, and the constants of motion that follow from it."""

import math
from statistics import fmean

import numpy as np
from pydantic import Field

from hdsim.jit import Record
from hdsim_carla.server.blueprints import ActorModel
from hdsim_carla.server.dynamics import GRAVITY, KNOT_SPEED, MAX_GEARS, STEERING_KNOTS, TORQUE_KNOTS, TRACK_SHARE
from hdsim_carla.server.protocol import Physics, Refusal, Wheel
from hdsim_sim.settings import Settings

AIR_DENSITY = 1.2  # kg/m³
FRONTAL_SHARE = 0.85  # of width times height
ROAD_FRICTION = 0.7  # factor on a tyre's own friction
ROLLING = 0.12  # m/s², at the usual damping of the wheels
ENGINE_BRAKING = 0.3  # share of the pull, at the usual damping
_DAMPING, _WHEEL_DAMPING = 2.0, 0.25
_SWITCH_TIME = 0.5  # s
_FINAL_RATIO, _RADIUS, _LOCK = 8.0, 35.0, 70.0  # the radius in cm, the lock in degrees
_STEERING_CURVE = ((0.0, 1.0), (20.0, 0.9), (60.0, 0.8), (120.0, 0.7))
_FADES_AT_TOP = 3.0  # `max_rpm` is reached at this many times the speed at which half of the torque is left
_RPM = 60.0 / math.tau

# The fields that the model of forces has no place for, with the client's names for them.
_IDLE_FIELDS = {
    "inertia": "moi",
    "damping_at_full_throttle": "damping_rate_full_throttle",
    "damping_disengaged": "damping_rate_zero_throttle_clutch_disengaged",
    "clutch": "clutch_strength",
    "centre_of_mass": "center_of_mass",
}
_IDLE_WHEEL_FIELDS = {
    "lateral_load": "lat_stiff_max_load",
    "lateral_stiffness": "lat_stiff_value",
    "stiffness": "long_stiff_value",
}

# Pull from rest in m/s², the speed in m/s at which it has halved, and full braking in m/s².
_PERFORMANCE = {
    "car": (7.0, 20.0, 8.0),
    "van": (5.0, 18.0, 7.5),
    "truck": (3.5, 15.0, 6.5),
    "bus": (3.0, 15.0, 6.0),
    "motorcycle": (7.5, 22.0, 8.0),
    "cyclist": (3.0, 6.0, 5.0),
}


class Detuning(Settings):
    """How clients' vehicles differ from what their `VehiclePhysicsControl` says, to test a controller's robustness."""

    engine_scale: float = Field(default=1.0, gt=0.0, le=10.0)
    brake_scale: float = Field(default=1.0, gt=0.0, le=10.0)
    drag_scale: float = Field(default=1.0, ge=0.0, le=10.0)  # of the air, the tyres and engine braking
    control_delay: int = Field(default=0, ge=0, le=100)  # ticks


def usual_physics(model: ActorModel) -> Physics:
    """Default physics: one gear, whose torque falls with speed as a gearbox would make it. Wheels are not placed."""
    pull, fade_speed, braking = _PERFORMANCE[model.kind]
    radius = _RADIUS / 100.0
    torque, brake = pull * model.mass * radius / _FINAL_RATIO, braking * model.mass * radius / 4.0
    max_rpm = _FADES_AT_TOP * fade_speed / radius * _FINAL_RATIO * _RPM
    shares = np.linspace(0.0, 1.0, TORQUE_KNOTS).tolist()
    curve = tuple((max_rpm * share, torque / (1.0 + (_FADES_AT_TOP * share) ** 2)) for share in shares)
    front = Wheel(3.5, _WHEEL_DAMPING, _LOCK, _RADIUS, brake, 0.0, 3.0, 20.0, 3000.0, (0.0, 0.0, 0.0))
    rear = front._replace(max_steer=0.0, hand_brake_torque=1.2 * brake)
    return Physics(
        *(curve, max_rpm, 1.0, 0.15, _DAMPING, 0.35, True, _SWITCH_TIME, 10.0, _FINAL_RATIO, ((1.0, 0.5, 0.65),)),
        *(model.mass, 0.3, (model.centre, 0.0, 0.0), _STEERING_CURVE, (front, front, rear, rear), False),
    )


def _tune_engine(body: Record, physics: Physics) -> None:
    if not 1 <= len(physics.gears) <= MAX_GEARS:
        raise Refusal(f"there are {len(physics.gears)} forward gears, and there should be from 1 to {MAX_GEARS}")
    rpms, torques = zip(*sorted(physics.torque_curve), strict=True)
    max_rpm, count = max(physics.max_rpm, 1.0), len(physics.gears)
    body.torque = np.interp(np.linspace(0.0, max_rpm, TORQUE_KNOTS), rpms, torques).clip(min=0.0) / physics.mass
    body.peak_torque, body.max_revs = body.torque.max(), max_rpm / _RPM
    ratios, _, up_shares = np.array(physics.gears).T
    gearing = np.maximum(ratios * physics.final_ratio, 0.01) / (physics.wheels[2].radius / 100.0)
    body.gearing[:count], body.up_speeds[:count] = gearing, up_shares * body.max_revs / gearing
    body.gear, body.gear_count, body.switch_time = min(body.gear, count), count, max(physics.switch_time, 0.0)


def tune(body: Record, physics: Physics, width: float, detuning: Detuning) -> None:
    wheels, mass = physics.wheels, physics.mass
    _tune_engine(body, physics)
    body.mass, body.engine_scale = mass, detuning.engine_scale
    body.engine_braking = ENGINE_BRAKING * max(physics.damping_engaged, 0.0) / _DAMPING * detuning.drag_scale
    body.braking = sum(100.0 * wheel.brake_torque / wheel.radius for wheel in wheels) / mass * detuning.brake_scale
    body.hand_braking = sum(100.0 * wheel.hand_brake_torque / wheel.radius for wheel in wheels) / mass
    damping = max(fmean(wheel.damping for wheel in wheels), 0.0)
    body.rolling = ROLLING * damping / _WHEEL_DAMPING * detuning.drag_scale
    body.drag = 0.5 * AIR_DENSITY * physics.drag * FRONTAL_SHARE * width * body.height / mass * detuning.drag_scale
    grips = [ROAD_FRICTION * max(wheel.friction, 0.0) * GRAVITY for wheel in wheels]
    body.traction, body.cornering = fmean(grips), min(fmean(grips[:2]), fmean(grips[2:]))
    body.lock = math.radians(wheels[0].max_steer)
    speeds, shares = zip(*sorted(physics.steering_curve), strict=True)
    body.steering = np.interp(3.6 * KNOT_SPEED * np.arange(STEERING_KNOTS), speeds, shares).clip(0.0, 1.0)


def idle_changes(old: Physics, new: Physics) -> list[str]:
    """The fields that a client has changed to no effect."""
    pairs = [
        (old, new, _IDLE_FIELDS),
        *((*both, _IDLE_WHEEL_FIELDS) for both in zip(old.wheels, new.wheels, strict=True)),
    ]
    return sorted(
        {
            name
            for one, two, names in pairs
            for field, name in names.items()
            if not np.allclose(getattr(one, field), getattr(two, field))
        }
    )


def with_wheels_placed(physics: Physics, actor: Record, floor: float) -> Physics:
    wheels = []
    for wheel, (ahead, left) in zip(physics.wheels, ((1, 1), (1, -1), (-1, 1), (-1, -1)), strict=True):
        along, aside = 0.5 * ahead * actor.vehicle.wheelbase, 0.5 * left * TRACK_SHARE * actor.width
        x, y = actor.x + along * actor.cos - aside * actor.sin, actor.y + along * actor.sin + aside * actor.cos
        wheels.append(wheel._replace(position=(100.0 * x, -100.0 * y, 100.0 * floor + wheel.radius)))
    return physics._replace(wheels=(wheels[0], wheels[1], wheels[2], wheels[3]))
