"""Each test plants one fault in traffic that is otherwise clean."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import affinity, box

from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim_evaluation.calibration.one_lane_roads import JOINT, light_approach
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.studies.traffic.checker import check, check_episode
from hdsim_validation.studies.traffic.clean import episode_settings
from support.episodes import run_and_save

DT = 0.1
DEAD_END = JOINT + 100.0
LIGHTS = pa.table({"t": [0.0, 10.0, 13.0], "signal": [0, 0, 0], "state": ["green", "amber", "red"]})


def track(actor, x, speed=10.0, seconds=5.0, start=0.0, kind="car", **columns):
    """Eastwards from `x`, along a lane whose stop line is at x = 0."""
    elapsed = DT * np.arange(round(seconds / DT) + 1)
    values = {"t": np.round(start + elapsed, 6), "id": actor, "kind": kind, "x": x + speed * elapsed, "speed": speed}
    values |= {"y": 0.0, "z": 0.0, "heading": 0.0, "length": 4.0, "width": 2.0} | columns
    return pa.table({name: np.broadcast_to(value, elapsed.shape).copy() for name, value in values.items()})


def verdict(*tracks, end=None):
    table = pa.concat_tables(tracks).sort_by("t")
    return check(table, light_approach(300.0, 100.0, 50), LIGHTS, DT, end or table["t"][-1].as_py())


def faults(*tracks, end=None):
    return [(fault.kind, fault.actors, round(fault.t, 1)) for fault in verdict(*tracks, end=end).faults]


def test_clean_traffic_passes_and_its_distance_is_counted():
    result = verdict(track(1, -30.0), track(2, -34.1), track(3, -90.0, 1.0, kind="pedestrian", y=9.0))
    assert (result.faults, result.km, result.pedestrians) == ([], pytest.approx(0.1), 1)


def test_a_collision_is_one_fault():
    assert faults(track(1, -100.0, 0.0), track(2, -124.5)) == [("collision", (1, 2), 2.1)]


def test_passing_through_each_other_between_two_ticks_is_a_collision():
    small = {"length": 1.0, "width": 0.6, "kind": "motorcycle", "seconds": 0.1}
    assert faults(track(1, -103.0, 30.0, **small), track(2, -100.0, -30.0, **small)) == [("collision", (1, 2), 0.1)]


def test_a_vehicle_overhead_is_off_this_road_and_in_no_collision():
    assert faults(track(1, -100.0, 0.0), track(2, -124.5, z=6.0)) == [("off_road", (2,), 0.0)]


def test_a_pedestrian_can_be_run_over_but_may_brush_past():
    walker = track(1, -100.0, 0.0, kind="pedestrian", length=0.5, width=0.5)
    assert faults(walker, track(2, -122.5)) == [("collision", (1, 2), 2.1)]
    assert faults(walker, track(2, -102.0, 0.0), track(3, -100.0, 0.0, kind="pedestrian")) == []


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(-8, 8), st.floats(-4, 4), st.floats(-3.2, 3.2), st.floats(-3.2, 3.2))
def test_overlap_agrees_with_shapely(x, y, first, second):
    car = affinity.rotate(box(-2, -1, 2, 1), first, use_radians=True)
    bus = affinity.translate(affinity.rotate(box(-6, -1, 6, 1), second, use_radians=True), x, y)
    found = faults(
        track(1, -100.0, 0.0, 0.0, heading=first), track(2, x - 100, 0.0, 0.0, y=y, heading=second, length=12.0)
    )
    if car.distance(bus) > 1e-6 or car.intersection(bus).area > 1e-6:
        assert (("collision", (1, 2), 0.0) in found) == car.intersects(bus)


def test_leaving_the_road_is_found():
    assert faults(track(1, -100.0, y=1.7)) == []
    assert faults(track(1, -100.0, y=np.linspace(0.0, 5.0, 51))) == [("off_road", (1,), 2.3)]


@pytest.mark.parametrize(("start", "expected"), [(5.0, []), (11.9, []), (12.1, [("red_light", (1,), 13.2)])])
def test_the_front_crossing_on_red_is_found(start, expected):
    assert faults(track(1, -12.5, start=start)) == expected


def test_waiting_at_a_red_light_or_driving_away_from_it_is_no_fault():
    assert faults(track(1, -2.3, 0.0, start=20.0)) == []
    assert faults(track(1, 10.0, -5.0, start=20.0, heading=np.pi)) == []


@pytest.mark.parametrize("speed", [0.0, 0.004])
def test_standing_or_creeping_for_over_three_minutes_is_found(speed):
    assert faults(track(1, -100.0, speed, 180.0)) == []
    assert faults(track(1, -100.0, speed, 190.0)) == [("standing", (1,), 180.1)]
    assert faults(track(1, -100.0, speed, 190.0, kind="obstacle")) == []


def test_a_removal_is_found_unless_at_a_dead_end():
    assert faults(track(1, -100.0), end=9.0) == [("removal", (1,), 5.0)]
    assert faults(track(1, DEAD_END - 62.5), end=9.0) == [("removal", (1,), 5.0)]
    assert faults(track(1, DEAD_END - 52.5), end=9.0) == []


def test_a_teleport_is_found_in_space_and_in_time():
    assert faults(track(1, -200.0, seconds=2.0), track(1, -170.0, start=2.1)) == [("teleport", (1,), 2.1)]
    assert faults(track(1, -200.0, 0.0, 2.0), track(1, -200.0, 0.0, start=4.0)) == [("teleport", (1,), 4.0)]


@pytest.mark.parametrize("source", ["town", "highway", "roundabout", "grid:3x3"])
def test_light_traffic_is_clean_until_its_record_is_tampered_with(source, tmp_path):
    summary = run_and_save(EpisodeSpec(episode_settings(source, "light", "car", seed=0)), tmp_path)
    result = check_episode(SavedEpisode(tmp_path))
    assert result.faults == []
    assert result.km == pytest.approx(summary["vehicle_steps"] * summary["mean_speed"] * DT / 1000.0, rel=0.01)
    rows = pq.read_table(tmp_path / TRAJECTORIES_FILE, filters=[("t", "<", 20.0)])
    pq.write_table(rows, tmp_path / TRAJECTORIES_FILE)
    assert {fault.kind for fault in check_episode(SavedEpisode(tmp_path)).faults} == {"removal"}
