"""What a driver perceived is known by construction here, from the edits that it was given."""

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from hdsim_drivers.perception.edits import ARMS_LENGTH
from hdsim_sim.perceived import replay_perception
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.timeline import Enter
from hdsim_viewer.page.clip import moment_clips
from hdsim_viewer.page.moments import Moment, collision_moments
from support import scenes
from support.recorded import LAPSE_START, rear_ended, record


def following(folder, road_map=None, start=20.0, duration=3, **edits):
    """Car 1, with the edits, is 30 m behind car 2."""
    timeline = [
        Enter(0, 1, scenes.CAR, scenes.east(start, scenes.LIMIT), "edited"),
        Enter(0, 2, scenes.CAR, scenes.east(start + 30.0, scenes.LIMIT), scenes.FLAWLESS),
    ]
    programs = {"edited": scenes.program_of(**edits), scenes.FLAWLESS: scenes.program_of()}
    return record(folder, road_map or scenes.straight(), timeline, programs, duration=duration)


def clip_of(episode):
    return moment_clips(episode, [Moment(episode.summary["simulated_s"], (1, 2), 0.0, 0.0, None)])[0]


def test_a_flawless_driver_perceives_the_truth_at_every_tick(tmp_path):
    clip = clip_of(following(tmp_path))
    view = clip.viewpoints[0]
    assert view.boxes[2] == pytest.approx(clip.tracks[2].boxes, abs=0.02)
    assert not any(view.remarks) and not any(view.unnoticed) and not view.eyes_off.any()
    assert view.lane[:-1, :2] == pytest.approx(clip.tracks[1].boxes[:-1, :2], abs=0.02)


def test_a_misjudged_gap_is_drawn_plotted_and_said(tmp_path):
    clip = clip_of(following(tmp_path, distance=0.5))
    error = 0.5 * (25.5 - ARMS_LENGTH)
    assert clip.viewpoints[0].boxes[2][0, 0] == pytest.approx(50.0 + error, abs=0.01)
    assert clip.viewpoints[0].remarks[0] == ["Car 2 seems 12 m farther off"]
    true, seeming = clip.charts[1].curves[:2]
    assert (true.values[0], seeming.values[0], seeming.driver) == pytest.approx((25.5, 25.5 + error, 1), abs=0.01)


def test_a_misjudged_speed_is_said_in_km_per_hour(tmp_path):
    view = clip_of(following(tmp_path, own_speed=-0.25)).viewpoints[0]
    assert f"Feels {0.25 * scenes.LIMIT * 3.6:.0f} km/h slower than it is" in view.remarks[0]


def test_an_overlooked_car_is_marked_and_a_follower_is_not(tmp_path):
    behind, ahead = clip_of(following(tmp_path, miss_object=1.0)).viewpoints
    assert (behind.boxes, behind.unnoticed[5], behind.remarks[5]) == ({}, [2], ["Overlooks car 2"])
    assert (ahead.boxes, ahead.unnoticed[5], ahead.remarks[5]) == ({}, [], [])


def test_a_car_over_the_shoulder_has_not_been_seen(tmp_path):
    poses = scenes.east(30.0, scenes.LIMIT), scenes.east(20.0, scenes.LIMIT, y=-3.5)
    timeline = [Enter(0, actor, scenes.CAR, pose, "normal") for actor, pose in enumerate(poses, 1)]
    view = clip_of(record(tmp_path, scenes.straight(lanes=2), timeline, {}, duration=1)).viewpoints[0]
    assert (view.unnoticed[0], view.remarks[0]) == ([2], ["Has not seen car 2"])


def test_the_lane_is_traced_where_it_seems_to_be(tmp_path):
    view = clip_of(following(tmp_path, lane_offset=-0.8, lane_bend=1.0)).viewpoints[0]
    assert (view.lane[25, 1], view.lane[25, -1]) == pytest.approx((-0.8, 0.2), abs=0.02)
    assert view.remarks[25] == ["The lane seems 0.8 m to the right"]


def test_a_missed_sign_is_shown_at_its_line(tmp_path):
    episode = following(tmp_path, scenes.controlled(scenes.STOP_CODE), start=scenes.LINE - 58, miss_sign=1.0)
    view = clip_of(episode).viewpoints[0]
    assert (view.signs[5].truly, view.signs[5].seems) == ("stop", None)
    assert view.signs[5].x == pytest.approx(scenes.LINE, abs=1.0)
    assert "Has not noticed the stop sign" in view.remarks[5]


def test_a_light_seems_green_for_as_long_as_the_edit_says(tmp_path):
    road_map = scenes.controlled(scenes.LIGHT_CODE)
    signal = road_map.roads.signals[0]
    amber_at = float((signal["green_start"] + signal["green"]) % signal["cycle"])
    timeline = [Enter(round((amber_at - 1) * 10), 1, scenes.CAR, scenes.east(scenes.LINE - 55), "edited")]
    programs = {"edited": scenes.program_of(light_colour=2.0)}
    episode = record(tmp_path, road_map, timeline, programs, duration=amber_at + 4)
    clip = moment_clips(episode, [Moment(episode.summary["simulated_s"], (1,), 0.0, 0.0, None)])[0]
    wrong = [t for t, said in zip(clip.times, clip.viewpoints[0].remarks, strict=True) if "green" in "".join(said)]
    assert (wrong[0], wrong[-1]) == pytest.approx((amber_at, amber_at + 2.2), abs=0.3)
    assert clip.viewpoints[0].remarks[clip.times.index(wrong[0])] == ["The amber light seems green"]


@pytest.mark.parametrize("dt", [0.1, 0.02])
def test_a_crash_has_its_lapse_and_its_impact_in_time(tmp_path, dt):
    episode = rear_ended(tmp_path, dt=dt)
    (moment,), _ = collision_moments(episode)
    (clip,) = moment_clips(episode, [moment])
    times, (view,) = np.array(clip.times[: clip.recorded]), clip.viewpoints
    assert (np.diff(times) == pytest.approx(0.1), times[-1]) == (True, pytest.approx(moment.t))
    assert view.eyes_off[times > LAPSE_START + 0.6].all() and not view.eyes_off[times < LAPSE_START - 0.2].any()
    assert clip.charts[1].curves[0].values[-1] == pytest.approx(0.0, abs=0.05)
    assert {mark.name: mark.t for mark in clip.marks}["lapse of car 1"] == pytest.approx(max(LAPSE_START, times[0]))


def test_the_driver_whom_the_cause_names_comes_first(tmp_path):
    moment = Moment(3.0, (1,), 0.0, 0.0, None, cause={"edits": [{"actor": 2}]})
    assert [view.driver for view in moment_clips(following(tmp_path), [moment])[0].viewpoints] == [2, 1]


def test_nobody_perceives_for_the_stack_an_obstacle_or_an_absentee(crash):
    found = replay_perception(crash, [(actor, [5, 6]) for actor in (0, 1, 2, 99)])
    assert [each is not None for each in found] == [False, True, False, False]


def test_a_replay_that_leaves_the_recording_shows_no_perception(tmp_path):
    path = following(tmp_path).folder / "trajectories.parquet"
    rows = pq.read_table(path)
    pq.write_table(rows.set_column(rows.column_names.index("x"), "x", pc.add(rows["x"], 0.01)), path)
    assert clip_of(SavedEpisode(tmp_path)).viewpoints == []
