import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import fresnel

from hdsim.roads.opendrive.geometry import reference_line
from hdsim.roads.opendrive.notes import Notebook
from hdsim.roads.opendrive.reader import read_network
from support.opendrive import build, document, geometry, points, road


def line(shape, length, s):
    return reference_line(
        read_network(document(road(1, length, shape=shape)), "t", Notebook()).roads["1"], np.asarray(s, float)
    )


def test_a_spiral_follows_the_fresnel_integrals():
    s, rate = np.linspace(0, 80, 17), 0.1 / 80
    sine, cosine = fresnel(s * np.sqrt(rate / np.pi))
    position, heading = line('<spiral curvStart="0" curvEnd="0.1"/>', 80, s)
    assert position == pytest.approx(np.sqrt(np.pi / rate) * (cosine + 1j * sine), abs=1e-6)
    assert heading == pytest.approx(rate * s**2 / 2)


@pytest.mark.parametrize(("first", "last"), [(0.02, 0.02), (0.02, 0.02 + 1e-15)])
def test_a_spiral_of_equal_curvatures_is_an_arc(first, last):
    position, _ = line(f'<spiral curvStart="{first}" curvEnd="{last}"/>', 25 * np.pi, [25 * np.pi])
    assert position[0] == pytest.approx(50 + 50j)


def test_a_spiral_without_curvature_is_a_line():
    assert line('<spiral curvStart="0" curvEnd="0"/>', 10, [7])[0][0] == 7


def parabola_length(u, c=0.02):
    return u * np.hypot(1, 2 * c * u) / 2 + np.arcsinh(2 * c * u) / (4 * c)


LENGTH = parabola_length(50)


@pytest.mark.parametrize(
    "shape",
    [
        '<poly3 a="0" b="0" c="0.02" d="0"/>',
        '<paramPoly3 bU="50" cV="50" pRange="normalized"/>',
        '<paramPoly3 bU="50" cV="50"/>',
        f'<paramPoly3 bU="{50 / LENGTH}" cV="{50 / LENGTH**2}" pRange="arcLength"/>',
        f'<paramPoly3 bU="{50 / LENGTH}" cV="{50 / LENGTH**2}"/>',
    ],
)
def test_s_is_true_arc_length_on_cubics_whatever_their_range(shape):
    u = np.linspace(0, 50, 11)
    position, heading = line(shape, LENGTH, parabola_length(u))
    assert position == pytest.approx(u + 0.02j * u**2, abs=1e-3)
    assert heading == pytest.approx(np.arctan(0.04 * u), abs=1e-4)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(-0.3, 0.3), st.floats(-0.3, 0.3), st.floats(1, 200))
def test_any_spiral_advances_at_unit_speed_along_its_heading(first, last, length):
    s = np.linspace(0, length, 4001)
    position, heading = line(f'<spiral curvStart="{first}" curvEnd="{last}"/>', length, s)
    assert np.abs(np.diff(position) / s[1] - np.exp(0.5j * (heading[1:] + heading[:-1]))).max() < 1e-4


def test_a_lane_has_its_own_curvature_up_to_its_ends():
    bend = points(build(road(1, 30, shape='<arc curvature="0.05"/>')), "1")
    assert bend["curvature"] == pytest.approx(1 / 21.75, rel=0.03)
    assert np.arctan2(bend["sin"], bend["cos"]) == pytest.approx(np.linspace(0, 1.5, len(bend)), abs=0.005)
    assert bend["bend_speed"] == pytest.approx(np.sqrt(2.5 * 21.75), rel=0.02)


def test_bend_speed_leaves_room_to_slow_down():
    plan = geometry(100) + geometry(30, '<arc curvature="0.05"/>', at=100 + 0j, s=100)
    assert points(build(road(1, 130, plan=plan)), "1")["bend_speed"][0] == pytest.approx(
        np.sqrt(2.5 * 21.75 + 3 * 100), abs=0.3
    )


def test_a_kink_leaves_no_spike_in_the_curvature():
    plan = geometry(50) + geometry(50, at=50 + 0j, heading=0.05, s=50)
    curvature = points(build(road(1, 100, plan=plan)), "1")["curvature"]
    assert curvature.max() < 0.004
    assert curvature.sum() == pytest.approx(0.05, rel=0.05)
