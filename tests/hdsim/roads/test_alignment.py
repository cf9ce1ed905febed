import cmath
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import fresnel

from hdsim.roads.builtin.alignment import Piece, Pose, along, bend, ending_at, joining, wrapped

quick = settings(derandomize=True, max_examples=50, deadline=None)
poses = st.builds(Pose, st.complex_numbers(max_magnitude=1e4), st.floats(-4, 4))
turns = st.floats(0.3, 2.2).flatmap(lambda turn: st.sampled_from([turn, -turn]))


def assert_same(pose, other):
    assert abs(pose.at - other.at) < 1e-5
    assert abs(wrapped(pose.heading - other.heading)) < 1e-6


def test_a_spiral_follows_the_fresnel_integrals():
    y, x = fresnel(1.0)
    assert_same(Piece(100, 0, math.pi / 100).end(Pose(0j, 0)), Pose(100 * complex(x, y), math.pi / 2))


@quick
@given(poses, turns, st.floats(5, 80), st.floats(5, 80))
def test_a_join_meets_both_poses(start, turn, before, after):
    end = Pose(start.moved(before).at, start.heading + turn).moved(after)
    assert_same(joining(start, end).poses[-1], end)


@quick
@given(poses, turns)
def test_a_polyline_with_bends_keeps_its_ends(start, turn):
    corner = start.moved(200).at
    end = Pose(corner + cmath.rect(200, start.heading + turn), start.heading + turn)
    assert_same(along([start.at, corner, end.at], 50, 10).poses[-1], end)


@quick
@given(poses, turns)
def test_a_road_can_be_laid_out_from_its_end(end, turn):
    assert_same(ending_at(end, [Piece(30), *bend(80, turn, 15)]).poses[-1], end)


def test_a_bend_that_does_not_fit_is_an_error():
    with pytest.raises(ValueError, match="do not fit"):
        along([0j, 20 + 0j, 20 + 20j], 50, 10)
