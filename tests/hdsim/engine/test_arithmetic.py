"""What kernels compute in their own way, against the maths library and numpy."""

import math
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim import rng
from hdsim.jit import entry, record, table
from hdsim.jit.simd import columns, eight, first_of_eight, keep
from hdsim.trigonometry import angle_of, cos_sin, tan

ROW = record(*((name, "f4") for name in "abcdefgh"))
quickly = settings(max_examples=200, derandomize=True, deadline=None)


@quickly
@given(st.floats(-1.5, 1.5), st.floats(0.01, 100.0))
def test_trigonometry_is_exact_to_rounding(angle, length):
    assert tan(angle) == pytest.approx(math.tan(angle), rel=2e-15, abs=1e-300)
    assert cos_sin(angle / 5) == pytest.approx((math.cos(angle / 5), math.sin(angle / 5)), abs=5e-16)
    assert angle_of(length * math.cos(2 * angle), length * math.sin(2 * angle), length) == pytest.approx(
        2 * angle, abs=3e-15
    )


def test_normal_dice_are_the_quantiles_of_uniform_ones():
    for count in range(3000):
        assert rng.draw_normal(1, 2, 3, count) == pytest.approx(
            NormalDist().inv_cdf(rng.draw_uniform(1, 2, 3, count)), abs=1e-13
        )


def sieve(rows, numbers, indices, count, kept):
    found = 0
    for start in range(0, count, 8):
        a, b, c, d, e, f, g, h = columns(rows, indices, start)
        wanted = (abs(a - b) * 2.0 < c + eight(numbers, start)) | ((d > e) & ~(f == g) & (1.0 - h > 0.5))
        found = keep(wanted & first_of_eight(count - start), indices, start, kept, found)
    return found


compiled_sieve = entry(sieve)


@quickly
@given(st.integers(0, 2**32), st.integers(0, 40))
def test_eights_give_in_a_kernel_what_numpy_gives(seed, count):
    random, rows = np.random.default_rng(seed), table(50, ROW)
    rows.view(np.float32)[:] = random.integers(-2, 3, 400)
    given = rows, random.integers(-2, 3, 48).astype(np.float32), random.permutation(48).astype(np.int32), count
    plain, compiled = table(56, "i4"), table(56, "i4")
    found = sieve(*given, plain)
    assert compiled_sieve(*given, compiled) == found and plain[:found].tolist() == compiled[:found].tolist()
