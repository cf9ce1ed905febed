"""Fast approximations of the trigonometric functions that each vehicle needs in each step.

Each is exact to rounding in the range that driving uses, and calls the library beyond it.
"""

import math

from hdsim.jit import hot_kernel


@hot_kernel
def tan(angle: float) -> float:
    """The tangent, by Lambert's continued fraction to its eighth term."""
    if abs(angle) > 0.8:
        return math.tan(angle)
    q = angle * angle
    above = 2027025.0 - 270270.0 * q + q * q * (6930.0 - 36.0 * q)
    return angle * above / (2027025.0 - 945945.0 * q + q * q * (51975.0 - 630.0 * q + q * q))


@hot_kernel
def angle_of(x: float, y: float, length: float) -> float:
    """`atan2(y, x)`, given the vector's length: Gauss's continued fraction for half the angle, to its 14th term."""
    if abs(y) > 2.0 * x:
        return math.atan2(y, x)
    half = y / (x + length)
    q = half * half
    qq = q * q
    above = 225881530875.0 + 686010575250.0 * q + qq * (796329999465.0 + 440401953420.0 * q)
    above += qq * qq * (117324540333.0 + 13244655970.0 * q + qq * 421077615.0)
    below = 225881530875.0 + 761304418875.0 * q + qq * (1004921832915.0 + 655383804075.0 * q)
    below += qq * qq * (218461268025.0 + 34493884425.0 * q + qq * (2029052025.0 + 19324305.0 * q))
    return 2.0 * half * above / below


@hot_kernel
def cos_sin(angle: float) -> tuple[float, float]:
    """The cosine and sine, by Taylor's series."""
    if abs(angle) > 0.125:
        return math.cos(angle), math.sin(angle)
    q = angle * angle
    cos = 1.0 - q * (1 / 2 - q * (1 / 24) + q * q * (1 / 720 - q * (1 / 40320)))
    return cos, angle - angle * q * (1 / 6 - q * (1 / 120) + q * q * (1 / 5040 - q * (1 / 362880)))
