"""When attention lapses, and for how long."""

import math
from typing import NamedTuple, Protocol

from hdsim import dice
from hdsim_drivers.perception.program import Program

DURATION_SIGMA = 0.5  # of the logarithm, as measured for glances off the road (Morando et al. 2019)
LONGEST = 6.0  # s


class DrawnLapse(NamedTuple):
    wait: float  # s after the end of the last one
    duration: float  # s
    log_density: float  # of this draw under the sampler that made it


class LapseSampler(Protocol):
    def __call__(self, program: Program, seed: int, actor: int, count: int) -> DrawnLapse | None:
        """A driver's lapse number `count`, or None if it has no more."""


def natural_lapse(program: Program, seed: int, actor: int, count: int) -> DrawnLapse | None:
    """Exponential waits and lognormal durations, as the program states them."""
    if program.lapse_rate == 0.0:
        return None
    wait = -math.log(dice.roll(seed, actor, dice.LAPSE, count)) / program.lapse_rate
    deviate = dice.roll_normal(seed, actor, dice.LAPSE + 1, count)
    duration = program.lapse_seconds * math.exp(DURATION_SIGMA * deviate)
    log_density = math.log(program.lapse_rate) - program.lapse_rate * wait
    log_density -= 0.5 * deviate**2 + math.log(duration * DURATION_SIGMA * math.sqrt(2.0 * math.pi))
    return DrawnLapse(wait, min(duration, LONGEST), log_density)
