"""The types of RPC arguments, in CARLA's order of fields, which calls are validated against."""

from typing import Annotated, NamedTuple

from pydantic import Field

Number = Annotated[float, Field(ge=-1e7, le=1e7, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0.0, le=1e12, allow_inf_nan=False)]
Id = Annotated[int, Field(ge=0, lt=2**32)]
Text = Annotated[str, Field(max_length=1024)]
Vector = tuple[Number, Number, Number]
Transform = tuple[Vector, Vector]  # metres; then pitch, yaw and roll in degrees
Curve = Annotated[tuple[tuple[Number, Number], ...], Field(min_length=1)]
Attribute = tuple[Text, Id, Text]  # name, type, value
Weather = Annotated[tuple[Number, ...], Field(min_length=14, max_length=14)]

# Throttle, steer, brake, hand brake, reverse, manual shift, gear. Controllers do send values out of range, and NaN.
VehicleControl = tuple[float, float, float, bool, bool, bool, Annotated[int, Field(ge=-(2**31), lt=2**31)]]
AckermannControl = tuple[Number, Number, Number, Number, Number]  # steer, its speed, speed, acceleration, jerk
WalkerControl = tuple[Vector, Number, bool]  # direction, speed, jump


class Description(NamedTuple):
    uid: Id
    id: Text
    attributes: Annotated[tuple[Attribute, ...], Field(max_length=128)]


class WorldSettings(NamedTuple):
    synchronous: bool = False
    no_rendering: bool = False
    step: tuple[bool] | tuple[bool, Number] = (False,)
    substepping: bool = True
    substep: Number = 0.01
    substeps: int = 10
    culling_distance: Number = 0.0
    deterministic_ragdolls: bool = True
    tile_distance: Number = 3000.0
    active_distance: Number = 2000.0
    spectator_as_ego: bool = True


class Wheel(NamedTuple):
    friction: Number
    damping: Number
    max_steer: Annotated[float, Field(ge=0.0, le=89.0)]  # degrees
    radius: Annotated[float, Field(ge=1.0, le=1e3)]  # cm
    brake_torque: Amount  # N m
    hand_brake_torque: Amount
    lateral_load: Number
    lateral_stiffness: Number
    stiffness: Number
    position: tuple[float, float, float]  # cm, in the world


class Physics(NamedTuple):
    torque_curve: Curve  # rpm, N m
    max_rpm: Number
    inertia: Number
    damping_at_full_throttle: Number
    damping_engaged: Number
    damping_disengaged: Number
    automatic: bool
    switch_time: Number
    clutch: Number
    final_ratio: Amount
    gears: tuple[Vector, ...]
    mass: Annotated[float, Field(ge=1.0, le=1e6)]  # kg
    drag: Amount
    centre_of_mass: Vector
    steering_curve: Curve  # km/h, share of the steering angle
    wheels: tuple[Wheel, Wheel, Wheel, Wheel]  # front left, front right, rear left, rear right
    sweep: bool
