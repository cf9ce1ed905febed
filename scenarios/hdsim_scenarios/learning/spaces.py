"""The environments' observation and action spaces, the controls that an action gives, and the reward."""

import math
import reprlib
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from hdsim.engine.state import COLLISION, EVENT_NAMES, RED_LIGHT, STOP_INFRACTION
from hdsim.errors import InputError
from hdsim.jit import Table
from hdsim.stack.control import Control
from hdsim_scenarios.learning.encoding import FEATURES

FULL_CORNERING = 9.0  # m/s² that full steering asks for at speed: all that dry tyres give

PER_METRE = 0.1
PENALTIES = {"collision": -10.0, "deviated": -10.0, "red_light": -3.0, "stop_infraction": -2.0}

_NOTHING = dict.fromkeys(PENALTIES, 0.0)


def observation_space() -> Space[Any]:
    return Box(-1.0, 1.0, (len(FEATURES),), np.float32)


def action_space() -> Space[Any]:
    return Box(-1.0, 1.0, (2,), np.float32)


def control_for(action: Any, vehicle: Any, speed: float) -> Control:
    """The controls for an action. Steering's range narrows with speed, or a motorway would need only ±0.01 of it."""
    try:
        pedal, wheel = np.asarray(action, np.float64).reshape(2).tolist()
    except (TypeError, ValueError):
        pedal = wheel = math.nan
    if not math.isfinite(pedal + wheel):
        raise InputError(f"The action {reprlib.repr(action)} should be two finite numbers: pedal and steering.")
    pedal, wheel = min(max(pedal, -1.0), 1.0), min(max(wheel, -1.0), 1.0)
    lock = min(vehicle.max_steer, math.atan2(FULL_CORNERING * vehicle.wheelbase, speed * speed))
    return Control(pedal * (vehicle.max_accel if pedal > 0.0 else vehicle.max_brake), wheel * lock)


def reward_terms(
    actor: int, gained: float, outside: bool, speed: float, limit: float, deviated: bool, events: Table
) -> dict[str, float]:
    """The terms that sum to the reward. `gained` is metres of progress, which count against it if `outside` lanes."""
    worth = -abs(gained) if outside else gained * min(limit / max(speed, 1e-9), 1.0)
    terms = {"progress": PER_METRE * worth, **_NOTHING}
    if deviated:
        terms["deviated"] = PENALTIES["deviated"]
    for kind, first, second in events[["kind", "actor", "detail"]].tolist() if len(events) else ():
        if actor == first if kind in (RED_LIGHT, STOP_INFRACTION) else kind == COLLISION and actor in (first, second):
            terms[EVENT_NAMES[kind]] += PENALTIES[EVENT_NAMES[kind]]
    return terms
