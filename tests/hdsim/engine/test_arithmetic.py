"""What kernels compute in their own way, against the maths library and numpy."""

import math
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim import rng
from hdsim.jit import entry, table
from hdsim.jit.simd import WIDTH, append_near
from hdsim.trigonometry import angle_of, cos_sin, tan

quickly = settings(max_examples=200, derandomize=True, deadline=None)


@quickly
@given(st.floats(-1.5, 1.5), st.floats(0.01, 100.0))
def test_trigonometry_is_exact_to_rounding(angle, length):
    assert tan(angle) == pytest.approx(math.tan(angle), rel=2e-15, abs=1e-300)
    assert cos_sin(angle / 5) == pytest.approx((math.cos(angle / 5), math.sin(angle / 5)), abs=5e-16)
    assert angle_of(length * math.cos(2 * angle), length * math.sin(2 * angle), length) == pytest.approx(
        2 * angle, abs=3e-15
    )


def test_normal_draws_are_the_quantiles_of_uniform_ones():
    for count in range(3000):
        assert rng.draw_normal(1, 2, 3, count) == pytest.approx(
            NormalDist().inv_cdf(rng.draw_uniform(1, 2, 3, count)), abs=1e-13
        )


def search(members, end, query, found):
    count = 0
    for start in range(0, end, WIDTH):
        count = append_near(members, start, end, query, found, count)
    return count


compiled_search = entry(search)


@quickly
@given(st.integers(0, 2**32), st.integers(0, 40))
def test_simd_finds_what_python_finds(seed, end):
    random = np.random.default_rng(seed)
    members = *random.integers(0, 6, (3, 48)).astype(np.float32), random.permutation(48).astype(np.int32)
    query, plain, compiled = tuple(random.integers(0, 6, 4).astype(float).tolist()), table(48, "i4"), table(48, "i4")
    count = search(members, end, query, plain)
    assert compiled_search(members, end, query, compiled) == count
    assert plain[:count].tolist() == compiled[:count].tolist()
