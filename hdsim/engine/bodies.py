"""Sizes and limits of each kind of actor."""

from typing import NamedTuple

from hdsim import rng


class Body(NamedTuple):
    """The fields after `height` are those of `hdsim.engine.state.VEHICLE`."""

    kind: str
    length: float
    width: float
    height: float
    wheelbase: float
    max_speed: float
    max_accel: float
    max_brake: float
    max_steer: float
    max_steer_rate: float
    delay: float = 0.0


WHEELBASE_SHARE = 0.6  # wheelbase as a share of the vehicle's length

# The smallest and the largest of each kind: length, width, height, top speed, acceleration, braking.
_RANGES = {
    "car": ((4.0, 1.70, 1.45, 45.0, 2.6, 7.5), (5.0, 1.92, 1.55, 58.0, 4.0, 9.0)),
    "van": ((5.0, 1.92, 2.0, 38.0, 2.2, 7.0), (5.6, 2.0, 2.6, 44.0, 2.8, 8.0)),
    "truck": ((7.0, 2.3, 3.1, 24.0, 1.2, 5.5), (10.0, 2.5, 3.8, 25.0, 1.6, 6.5)),
    "bus": ((10.0, 2.45, 3.0, 25.0, 1.1, 5.5), (12.0, 2.55, 3.3, 27.0, 1.4, 6.0)),
    "motorcycle": ((2.0, 0.75, 1.45, 42.0, 4.0, 7.0), (2.3, 0.9, 1.55, 58.0, 6.0, 8.0)),
    "cyclist": ((1.7, 0.6, 1.6, 4.5, 1.0, 4.0), (1.9, 0.65, 1.8, 7.0, 1.5, 5.0)),
    "pedestrian": ((0.4, 0.5, 1.55, 3.0, 2.0, 4.0), (0.5, 0.6, 1.9, 4.0, 3.0, 5.0)),
}
ROAD_KINDS = tuple(kind for kind in _RANGES if kind != "pedestrian")


def draw_body(kind: str, seed: int, actor: int) -> Body:
    size, vigour = rng.draw_uniform(seed, actor, rng.BODY, 0), rng.draw_uniform(seed, actor, rng.BODY, 1)
    shares = (size, size, size, vigour, vigour, vigour)
    length, width, height, speed, accel, brake = (
        round(low + share * (high - low), 2) for low, high, share in zip(*_RANGES[kind], shares, strict=True)
    )
    steer = 0.9 if kind in ("truck", "bus") else 0.75
    steer_rate = 6.0 if kind == "pedestrian" else 1.0
    return Body(kind, length, width, height, round(WHEELBASE_SHARE * length, 2), speed, accel, brake, steer, steer_rate)
