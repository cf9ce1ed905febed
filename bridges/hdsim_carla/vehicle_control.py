"""A vehicle's throttle, steer and brake, as in CARLA's `VehicleControl`."""

from typing import NamedTuple


class Pedals(NamedTuple):
    throttle: float  # 0 to 1
    steer: float  # -1 to 1, right positive
    brake: float  # 0 to 1
    hand_brake: bool = False
    reverse: bool = False
