"""The lengths of lapses: how nature draws them, and how branches do."""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from hdsim.jit import Floats
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.lapses import DURATION_SIGMA, LONGEST

SHORTEST = 0.8  # s; a shorter lapse owns no crash
ANY_LENGTH = 0.1  # share of the branches whose length is nature's own


def share_longer(program: Program, seconds: Floats) -> Floats:
    """Of a driver's lapses, before they are cut to the longest."""
    return ndtr((math.log(program.lapse_seconds) - np.log(seconds)) / DURATION_SIGMA)


def _exceeded_by(program: Program, share: float) -> float:
    return min(program.lapse_seconds * math.exp(-DURATION_SIGMA * ndtri(share)), LONGEST)


def draw_length(program: Program, least: float, random: np.random.Generator) -> tuple[float, float]:
    """A length, mostly above `least` and with the longest favoured, and its likelihood ratio.

    It is drawn as the share of lapses that are longer still, which in nature is uniform.
    """
    whole, tail, end = (float(share_longer(program, np.array(each))) for each in (SHORTEST, least, LONGEST))
    span, (part, draw) = 1.0 + math.log(tail / end), 1.0 - random.random(2)
    if part <= ANY_LENGTH:
        share = draw * whole
    elif part <= 0.5 * (1.0 + ANY_LENGTH):
        share = draw * tail
    else:  # evenly in the logarithm, with one more unit of it for those that are cut to the longest
        share = end * (draw * span if draw * span <= 1.0 else math.exp(draw * span - 1.0))
    in_tail = (share <= tail) * (1.0 / tail + 1.0 / (max(share, end) * span))
    density = ANY_LENGTH / whole + 0.5 * (1.0 - ANY_LENGTH) * in_tail
    return max(_exceeded_by(program, share), SHORTEST), 1.0 / density
