"""Where a lapse would have mattered. It only steers the sampling, so a mistake here costs precision, never bias."""

import numpy as np

from hdsim.jit import Floats, Table
from hdsim_drivers.styles.lapses import LONGEST

RESPONSE = 0.6  # s from looking back to braking in earnest
BRAKE = 7.0  # m/s²
MARGIN = 0.4  # m
PULLING_AWAY, PULLING_SECONDS = 1.0, 1.0  # m/s² of a driver who speeds up unseeing, and s more that this takes
DRIFT_SECONDS, DRIFT_REACH = 3.0, 4.5  # s of looking away after which a neighbour this many metres off may be touched
LOOK_EVERY = 0.3  # s
HORIZON = LONGEST + 2.0  # s


def _at(rows: Table, along: Floats, distances: Floats) -> tuple[Floats, Floats]:
    """Places on a vehicle's own path, which goes straight on beyond its end."""
    beyond, heading = np.maximum(distances - along[-1], 0.0), rows["heading"][-1]
    x, y = np.interp(distances, along, rows["x"]), np.interp(distances, along, rows["y"])
    return x + beyond * np.cos(heading), y + beyond * np.sin(heading)


def dangerous_lengths(own: Table, stack: Table, dt: float) -> tuple[Floats, Floats]:
    """For each of a driver's rows, how long a lapse from then on must last to bring it into the stack; or infinity.

    The first is for running into it from behind. The second is for any other way, which the stack mostly escapes.
    """
    steps = np.arange(1, round(HORIZON / LOOK_EVERY) + 1) * max(round(LOOK_EVERY / dt), 1)
    later = np.minimum(own["tick"][:, None] - stack["tick"][0] + steps, len(stack) - 1)
    x, y, heading, speed = (stack[name][later] for name in ("x", "y", "heading", "speed"))
    cos, sin, ahead = np.cos(heading), np.sin(heading), dt * steps
    along, facing = (
        np.cumsum(np.abs(own["speed"])) * dt + 1e-6 * np.arange(len(own)),
        np.cos(own["heading"][:, None] - heading),
    )
    lengthwise, sidewise = np.abs(facing), np.sqrt(1.0 - facing**2)
    reach = 0.5 * (stack["length"][0] + own["length"][0] * lengthwise + own["width"][0] * sidewise) + MARGIN
    width = 0.5 * (stack["width"][0] + own["width"][0] * lengthwise + own["length"][0] * sidewise) + MARGIN
    behind = (facing > 0.7) & (own["speed"][:, None] > 0.3)
    likely, unlikely = np.full((2, *later.shape), np.inf)
    for accel, more in ((0.0, 0.0), (PULLING_AWAY, PULLING_SECONDS)):
        blind_x, blind_y = _at(own, along, along[:, None] + own["speed"][:, None] * ahead + 0.5 * accel * ahead**2)
        dx, dy = blind_x - x, blind_y - y
        closing = np.maximum(own["speed"][:, None] + accel * ahead - speed * facing, 0.0)
        abreast, aside = np.abs(dx * cos + dy * sin) < reach + 0.5 * closing * LOOK_EVERY, np.abs(dy * cos - dx * sin)
        needed = np.where(abreast & (aside < width), ahead - RESPONSE - 0.5 * closing / BRAKE + more, np.inf)
        drifting = abreast & (aside < DRIFT_REACH) & (own["speed"][:, None] > 3.0)
        likely = np.minimum(likely, np.where(behind, needed, np.inf))
        unlikely = np.minimum.reduce([unlikely, needed, np.where(drifting, np.maximum(ahead, DRIFT_SECONDS), np.inf)])
    return likely.min(axis=1), unlikely.min(axis=1)
