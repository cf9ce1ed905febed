"""The spaces of observations and actions, and what an action does."""

import math
import reprlib
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from hdsim.errors import InputError
from hdsim.stack.control import Control
from hdsim_scenarios.learning.encoding import FEATURES

FULL_CORNERING = 9.0  # m/s² that full steering asks for at speed: all that dry tyres give


def observation_space() -> Space[Any]:
    return Box(-1.0, 1.0, (len(FEATURES),), np.float32)


def action_space() -> Space[Any]:
    return Box(-1.0, 1.0, (2,), np.float32)


def control_for(action: Any, vehicle: Any, speed: float) -> Control:
    """The steering's range narrows with speed. Otherwise all that is of use on a motorway would lie within ±0.01."""
    try:
        pedal, wheel = np.asarray(action, np.float64).reshape(2).tolist()
    except (TypeError, ValueError):
        pedal = wheel = math.nan
    if not math.isfinite(pedal + wheel):
        raise InputError(f"The action {reprlib.repr(action)} should be two finite numbers: pedal and steering.")
    pedal, wheel = min(max(pedal, -1.0), 1.0), min(max(wheel, -1.0), 1.0)
    lock = min(vehicle.max_steer, math.atan2(FULL_CORNERING * vehicle.wheelbase, speed * speed))
    return Control(pedal * (vehicle.max_accel if pedal > 0.0 else vehicle.max_brake), wheel * lock)
