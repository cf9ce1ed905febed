"""Impairments in real units: blood alcohol, hours at the wheel by night, and the kind of distracting task.

validation/README.md gives the source of each published figure. `hdsim study impairments` measures the effects.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from hdsim.errors import InputError, suggest

MOST_ALCOHOL, MOST_HOURS = 0.25, 12.0  # % of blood alcohol, and hours at the wheel

# Published: m by which the spread of lane position grows, by % of blood alcohol; and the % that hours at night match.
LANE_SPREAD_RISE = {0.0: 0.0, 0.05: 0.025, 0.08: 0.043, 0.10: 0.053}
LIKE_ALCOHOL = {0.0: 0.0, 2.0: 0.05, 3.0: 0.08}
SOBER_LANE_SPREAD = 0.20  # m

# Fitted: the spread of lane position that each trait adds in quadrature, in metres at a severity of 1.
ADDED_LANE_SPREAD = {"drunk": 0.415, "fatigued": 0.149}

# Crash risk grows far faster with the dose than lane keeping suffers, so overlooking things goes as a power of the
# severity. The power was chosen for crash odds at 0.08% of the order of the published ones.
MISS_POWERS = {"miss_object": 4, "miss_sign": 4}


class Task(NamedTuple):
    glance_rate: float  # 1/s while the eyes are on the road
    glance_seconds: float  # median
    delay: float = 0.0  # s more from seeing to understanding
    wander: float = 0.0  # m more of wobble in where the lane seems to lie


TASKS = {
    "glancing": Task(1.0 / 3.56, 0.81),  # as published for ordinary driving
    "talking": Task(0.0, 0.81, 0.25),
    "texting": Task(2.0, 0.81, 0.2, 0.4),  # fitted to the published reaction time and lane keeping
}

_UNITS = {"drunk": "%?", "fatigued": "(?:h|hours?)?"}  # regular expressions for a dose's unit


def parse_dose(trait: str, text: str) -> str:
    """The canonical spelling of a dose, which is what follows the colon in `drunk:0.08`."""
    if trait == "distracted":
        if text not in TASKS:
            raise InputError(f"Unknown task '{text}' in 'distracted:{text}'. {suggest(text, TASKS)}")
        return text
    if trait not in _UNITS:
        raise InputError(f"'{trait}:{text}': only drunk, fatigued and distracted take a dose.")
    number = re.fullmatch(r"(\d{1,3}(?:\.\d{0,6})?|\.\d{1,6})\s*" + _UNITS[trait], text)
    if trait == "drunk" and not (number and 0.0 < float(number[1]) <= MOST_ALCOHOL):
        raise InputError(f"'drunk:{text}': give blood alcohol in per cent, up to {MOST_ALCOHOL:g}: 0.8‰ is drunk:0.08.")
    if not number or not 0.0 < float(number[1]) <= MOST_HOURS:
        raise InputError(f"'fatigued:{text}': give hours at the wheel, up to {MOST_HOURS:g}, as in fatigued:3h.")
    return np.format_float_positional(float(number[1]), trim="-") + "h" * (trait == "fatigued")


def _interpolate(table: dict[float, float], at: float) -> float:
    """Interpolate in a table. Beyond its last point, the effect is taken to grow in proportion."""
    last = max(table)
    return float(np.interp(at, list(table), list(table.values()))) if at <= last else table[last] * at / last


def lane_spread_rise(trait: str, dose: str) -> float:
    amount = float(dose.removesuffix("h"))
    return _interpolate(LANE_SPREAD_RISE, amount if trait == "drunk" else _interpolate(LIKE_ALCOHOL, amount))


def dose_severity(trait: str, dose: str) -> float:
    """The severity at which the library's trait spreads the lane position as much as was published."""
    spread = SOBER_LANE_SPREAD + lane_spread_rise(trait, dose)
    return math.sqrt(spread**2 - SOBER_LANE_SPREAD**2) / ADDED_LANE_SPREAD[trait]
