"""The safe distances of Responsibility-Sensitive Safety (RSS), with the parameters that its authors suggest."""

from hdsim.jit import kernel

OWN_RESPONSE, OTHER_RESPONSE = 1.0, 2.0  # s
MAX_ACCEL, MIN_BRAKE, MAX_BRAKE, MIN_BRAKE_RIGHT_WAY = 3.5, 4.0, 8.0, 3.0  # m/s²
LATERAL_ACCEL, LATERAL_BRAKE = 0.2, 0.8  # m/s²
LATERAL_MARGIN = 0.1  # m


@kernel
def _approach(speed: float, response: float, accel: float, brake: float) -> float:
    """How far something comes that speeds up until it responds, and then brakes if it is still closing."""
    return speed * response + 0.5 * accel * response**2 + max(speed + accel * response, 0.0) ** 2 / (2.0 * brake)


@kernel
def safe_following_gap(speed: float, lead_speed: float) -> float:
    return max(_approach(speed, OWN_RESPONSE, MAX_ACCEL, MIN_BRAKE) - lead_speed**2 / (2.0 * MAX_BRAKE), 0.0)


@kernel
def safe_oncoming_gap(speed: float, other_speed: float) -> float:
    """The other is taken to be the one on the wrong side of the road."""
    own = _approach(speed, OWN_RESPONSE, MAX_ACCEL, MIN_BRAKE_RIGHT_WAY)
    return own + _approach(other_speed, OTHER_RESPONSE, MAX_ACCEL, MIN_BRAKE)


@kernel
def safe_lateral_gap(closing: float, other_closing: float) -> float:
    """From the sideways speed of each towards the other."""
    own = _approach(closing, OWN_RESPONSE, LATERAL_ACCEL, LATERAL_BRAKE)
    return max(own + _approach(other_closing, OTHER_RESPONSE, LATERAL_ACCEL, LATERAL_BRAKE) + LATERAL_MARGIN, 0.0)
