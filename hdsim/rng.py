"""A counter-based random number generator: each draw is a pure function of (seed, actor, purpose, count)."""

import math

import numpy as np

from hdsim.jit import entry, kernel

# The purposes of draws. A purpose with many streams adds the stream's number, below 1000, to one of these.
(
    STYLE,
    BODY,
    PLACE,
    PHASE,
    ROUTE,
    PATIENCE,
    EDIT_SPREAD,
    EDIT_WOBBLE,
    EDIT_MISS,
    PHYSIOLOGY,
    LAPSE,
    GLANCE_DRIFT,
    SENSOR,
    WALK,
) = range(0, 14_000, 1000)


@kernel
def scramble(state: np.uint64, value: np.uint64) -> np.uint64:
    """Fold `value` into a hash with the SplitMix64 finaliser."""
    z = (state ^ value) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def uniform(seed: int, actor: int, purpose: int, count: int) -> float:
    """A uniform draw, strictly between 0 and 1."""
    z = scramble(np.uint64(0), np.uint64(seed))
    z = scramble(z, np.uint64(actor * 65536 + purpose))
    z = scramble(z, np.uint64(count))
    return (float(z >> np.uint64(12)) + 0.5) / 2.0**52


@kernel
def triangular(seed: int, actor: int, purpose: int, count: int) -> float:
    """A triangular draw with mean 0 and standard deviation 1. It is never beyond ±2.45, so its effects are bounded."""
    u = uniform(seed, actor, purpose, count)
    return math.sqrt(6.0) * (math.sqrt(2.0 * u) - 1.0 if u < 0.5 else 1.0 - math.sqrt(2.0 - 2.0 * u))


@kernel
def normal(seed: int, actor: int, purpose: int, count: int) -> float:
    """A standard normal draw: a rough quantile (Abramowitz and Stegun 26.2.22), refined by Halley's method."""
    u = uniform(seed, actor, purpose, count)
    tail = min(u, 1.0 - u)
    t = math.sqrt(-2.0 * math.log(tail))
    x = t - (2.30753 + 0.27061 * t) / (1.0 + 0.99229 * t + 0.04481 * t * t)
    for _ in range(3):
        step = (0.5 * math.erfc(x / math.sqrt(2.0)) - tail) * math.sqrt(2.0 * math.pi) * math.exp(0.5 * x * x)
        x += step / (1.0 - 0.5 * x * step)
    return x if u > 0.5 else -x


@entry
def draw_uniform(seed: int, actor: int, purpose: int, count: int) -> float:
    """`uniform`, compiled so that Python can call it."""
    return uniform(seed, actor, purpose, count)


@entry
def draw_normal(seed: int, actor: int, purpose: int, count: int) -> float:
    """`normal`, compiled so that Python can call it."""
    return normal(seed, actor, purpose, count)
