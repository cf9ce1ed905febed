"""A stack's output: the `Control` or `Trajectory` that its `step` returns, and the checks on them."""

import math
import reprlib
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdsim.stack.errors import StackError

Side: TypeAlias = Literal["left", "right"]

SIDES: dict[int, Side | None] = {1: "left", 0: None, -1: "right"}  # by the sign of the steering angle
_INDICATORS: dict[Any, Side | None] = {"left": "left", "right": "right", "none": None, "off": None, "": None}


@dataclass(slots=True)
class Control:
    """A command. The vehicle's limits and actuator delay apply to it."""

    accel: float = 0.0  # m/s² in the direction of the gear; negative brakes, and braking stops at zero speed
    steer: float = 0.0  # rad, the front-wheel angle, left positive
    indicator: Side | None = None
    reverse: bool = False


@dataclass(slots=True)
class Trajectory:
    """Where the box centre should be and when, as arrays of one length. A built-in tracker follows it."""

    t: ArrayLike  # s, rising: on the clock of `obs.t`, or counted from now
    x: ArrayLike
    y: ArrayLike
    heading: ArrayLike
    speed: ArrayLike  # m/s, negative in reverse
    indicator: Side | None = None


def checked_control(control: Control) -> Control:
    """A copy that holds plain, finite Python values."""
    if np.ndim(control.reverse) or control.reverse not in (True, False, None):
        raise StackError(f"Control.reverse is {reprlib.repr(control.reverse)}; it must be True or False.")
    return Control(
        _finite("accel", control.accel),
        _finite("steer", control.steer),
        checked_indicator(control.indicator),
        bool(control.reverse),
    )


def checked_indicator(value: object) -> Side | None:
    if value is None:
        return None
    if isinstance(value, str) and value.lower() in _INDICATORS:
        return _INDICATORS[value.lower()]
    if isinstance(value, int | np.integer) and value is not True and int(value) in SIDES:
        return SIDES[int(value)]
    raise StackError(f"The indicator is {reprlib.repr(value)}; it must be 'left', 'right' or None.")


def checked_plan(trajectory: Trajectory) -> NDArray[np.float64]:
    """Rows t, x, y, heading, speed: shape (5, n)."""
    rows = {field.name: _row(field.name, getattr(trajectory, field.name)) for field in fields(Trajectory)[:5]}
    if len({len(row) for row in rows.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(row)}" for name, row in rows.items())
        raise StackError(f"The arrays of a Trajectory must have one length, but {lengths}.")
    if (np.diff(rows["t"]) < 0).any():
        raise StackError(f"Trajectory.t must rise, but it is {reprlib.repr(rows['t'].tolist())}.")
    return np.array(list(rows.values()))


def _finite(name: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise StackError(f"Control.{name} is {reprlib.repr(value)}; it must be a finite number.")
    return number


def _row(name: str, values: ArrayLike) -> NDArray[np.float64]:
    try:
        row = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        row = np.empty(0)
    if row.ndim != 1 or not row.size or not np.isfinite(row).all():
        raise StackError(
            f"Trajectory.{name} is {reprlib.repr(values)}; it must be one or more finite numbers in a row."
        )
    return row
