"""The distribution of attention lapses: exponential waits and lognormal durations."""

import math
from typing import NamedTuple, Protocol

from hdsim import rng
from hdsim.jit import entry, kernel
from hdsim.rng import normal, uniform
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


@kernel
def draw_lapse(rate: float, median: float, seed: int, actor: int, count: int) -> tuple[float, float, float]:
    """The fields of a `DrawnLapse`: an exponential wait and a lognormal duration."""
    wait = -math.log(uniform(seed, actor, rng.LAPSE, count)) / rate
    deviate = normal(seed, actor, rng.LAPSE + 1, count)
    duration = median * math.exp(DURATION_SIGMA * deviate)
    log_density = math.log(rate) - rate * wait
    log_density -= 0.5 * deviate**2 + math.log(duration * DURATION_SIGMA * math.sqrt(2.0 * math.pi))
    return wait, min(duration, LONGEST), log_density


@entry
def _draw_compiled(rate: float, median: float, seed: int, actor: int, count: int) -> tuple[float, float, float]:
    return draw_lapse(rate, median, seed, actor, count)


def natural_lapse(program: Program, seed: int, actor: int, count: int) -> DrawnLapse | None:
    """A lapse from the nominal distribution, which the program states."""
    if program.lapse_rate == 0.0:
        return None
    return DrawnLapse(*_draw_compiled(float(program.lapse_rate), float(program.lapse_seconds), seed, actor, count))
