import math

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.metrics.margins import Margins, pose_margins, safe_following_gap, safe_lateral_gap, safe_oncoming_gap
from hdsim.metrics.tracks import poses_of

DT = 0.1


def margins(own, other, dt):
    return pose_margins(poses_of(own, dt), poses_of(other, dt), dt)


def track(x, y, heading, speed, t, z=0.0):
    columns = {"t": t, "x": x, "y": y, "z": z, "heading": heading, "speed": speed, "length": 4.0, "width": 2.0}
    return {name: np.broadcast_to(np.asarray(value, float), t.shape) for name, value in columns.items()}


def times(start, end, dt=DT):
    return np.arange(round(start / dt), round(end / dt) + 1) * dt


def steady(x, y, heading, speed, start=0.0, end=10.0, z=0.0, dt=DT):
    """At (x, y) when t is 0."""
    t = times(start, end, dt)
    return track(x + speed * t * math.cos(heading), y + speed * t * math.sin(heading), heading, speed, t, z)


def circling(radius, angle, speed, end=8.0):
    """Anticlockwise if the speed is positive."""
    t = times(0.0, end)
    angle = angle + speed / radius * t
    heading = angle + math.copysign(math.pi / 2, speed)
    return track(radius * np.cos(angle), radius * np.sin(angle), heading, abs(speed), t)


def braking_to_a_stop():
    """At 10 m/s for 2 s, then at 5 m/s² to a stop at x = 30."""
    t = times(0.0, 6.0)
    braked = np.clip(t - 2.0, 0.0, 2.0)
    return track(10.0 * np.minimum(t, 2.0) + 10.0 * braked - 2.5 * braked**2, 0.0, 0.0, 10.0 - 5.0 * braked, t)


def test_stopping_behind_a_standing_car():
    found = margins(braking_to_a_stop(), steady(36.0, 0.0, 0.0, 0.0), DT)
    assert (found.clearance, found.clearance_t) == pytest.approx((2.0, 4.0))
    # The gap is 2 + v² / 10, so gap / v is least at v = √20.
    assert found.ttc == pytest.approx(4.0 / math.sqrt(20.0), abs=0.015)
    assert found.ttc_t == pytest.approx(4.0 - math.sqrt(20.0) / 5.0, abs=0.2)
    assert found.closing_speed == pytest.approx(math.sqrt(20.0), abs=1.0)
    assert found.pet == math.inf
    assert (found.rss_longitudinal, found.rss_longitudinal_t) == pytest.approx((12.0 - 11.75 - 13.5**2 / 8, 2.0))


@pytest.mark.parametrize("dt", [0.05, 0.1, 0.2])
@pytest.mark.parametrize("late", [2.03, -1.37])
def test_crossing_after_one_another(late, dt):
    own, other = steady(-40.0, 0.0, 0.0, 10.0, dt=dt), steady(0.0, -10.0 * (4.0 + late), math.pi / 2, 10.0, dt=dt)
    found = margins(own, other, dt)
    assert found.pet == pytest.approx(late - math.copysign(0.6, late), abs=dt / 4)
    assert found.pet_t == pytest.approx(4.0 + max(late, 0.0) - 0.3, abs=dt / 4)
    assert (found.own_arrival, found.other_arrival) == pytest.approx((4.0, 4.0 + late), abs=0.1 + dt)
    assert math.hypot(found.spot_x, found.spot_y) < 1.5
    assert found.pet_angle == pytest.approx(math.pi / 2)
    assert found.clearance == pytest.approx((abs(late) * 10.0 - 6.0) / math.sqrt(2.0), abs=0.15)
    assert found.ttc == found.rss_longitudinal == math.inf


def test_tracks_that_share_a_spot_but_no_moment():
    found = margins(steady(-20.0, 0.0, 0.0, 10.0, end=3.0), steady(0.0, -70.0, math.pi / 2, 10.0, start=5.0), DT)
    assert found.pet == pytest.approx(4.4, abs=0.03)
    assert found.clearance == found.ttc == math.inf


def test_oncoming_traffic_on_a_bend_is_no_alarm():
    found = margins(circling(23.5, 0.0, 8.0), circling(20.0, 2.5, -8.0), DT)
    assert found.ttc == found.pet == found.rss_longitudinal == math.inf
    assert 1.2 < found.clearance < 1.5


def test_a_track_that_ends_on_a_bend_is_no_alarm_either():
    assert margins(circling(15.5, 0.0, 6.0, end=2.0), circling(12.0, 2.5, -6.0, end=2.0), DT).ttc == math.inf


def test_following_round_a_tight_bend_is_not_a_crossing():
    found = margins(circling(8.0, 0.0, 4.0), circling(8.0, 1.2, 4.0), DT)
    assert found.pet == pytest.approx(-(1.2 - 2 * math.atan(2 / 7)) * 2.0, abs=0.03)
    assert found.pet_angle < math.radians(15)


def test_a_bridge_does_not_count():
    own = steady(-40.0, 0.0, 0.0, 10.0)
    level, above = (margins(own, steady(0.0, -40.0, math.pi / 2, 10.0, z=z), DT) for z in (0.5, 6.0))
    assert level.clearance == level.ttc == level.pet == 0.0
    assert above.ttc == above.pet == math.inf
    assert above.clearance > 20.0


def test_rss_distances():
    assert safe_following_gap(20.0, 20.0) == pytest.approx(65.78, abs=0.005)
    assert safe_following_gap(0.0, 20.0) == 0.0
    assert safe_oncoming_gap(10.0, 10.0) == pytest.approx(11.75 + 13.5**2 / 6 + 27.0 + 17.0**2 / 8)
    assert safe_lateral_gap(0.0, 0.0) == pytest.approx(0.125 + 0.5 + 0.1)
    assert safe_lateral_gap(0.0, -1.0) == 0.0


def test_rss_margins_ahead_beside_and_behind():
    own = steady(0.0, 0.0, 0.0, 20.0)
    assert margins(own, steady(44.0, 0.0, 0.0, 20.0), DT).rss_longitudinal == pytest.approx(40.0 - 65.78, abs=0.005)
    assert margins(own, steady(-44.0, 0.0, 0.0, 20.0), DT).rss_longitudinal == math.inf
    beside = margins(own, steady(1.0, -3.5, 0.0, 20.0), DT)
    assert (beside.rss_longitudinal, beside.rss_lateral) == (math.inf, pytest.approx(1.5 - 0.725))


def test_empty_and_broken_tracks():
    own = steady(0.0, 0.0, 0.0, 10.0)
    assert margins(own, {name: column[:0] for name, column in own.items()}, DT) == Margins()
    with pytest.raises(ValueError, match="a row every"):
        margins(own, {name: column[::2] for name, column in own.items()}, DT)


def outline(x, y, heading):
    corners = (np.array([2 + 1j, -2 + 1j, -2 - 1j, 2 - 1j]) * np.exp(1j * heading)) + complex(x, y)
    return shapely.Polygon(np.column_stack([corners.real, corners.imag]))


places, angles, speeds = st.floats(-15, 15), st.floats(-math.pi, math.pi), st.floats(0, 15)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(places, places, angles, angles)
def test_clearance_is_the_distance_between_the_outlines(x, y, own_heading, heading):
    found = margins(steady(0, 0, own_heading, 0.0, end=0.0), steady(x, y, heading, 0.0, end=0.0), DT)
    assert found.clearance == pytest.approx(outline(0, 0, own_heading).distance(outline(x, y, heading)), abs=1e-6)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(places, places, angles, speeds, speeds)
def test_swapping_the_actors_changes_only_the_sign(x, y, heading, own_speed, speed):
    own, other = steady(-20.0, 0.0, 0.0, own_speed, end=5.0), steady(x, y, heading, speed, start=1.0, end=6.0)
    one, swapped = margins(own, other, DT), margins(other, own, DT)
    assert (one.clearance, one.ttc) == pytest.approx((swapped.clearance, swapped.ttc), abs=0.02)
    assert one.pet == swapped.pet == math.inf or one.pet == pytest.approx(-swapped.pet, abs=DT)
