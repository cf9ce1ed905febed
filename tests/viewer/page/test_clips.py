"""What a replay holds: the speeds of an impact, the reference driver's run, and whole drives."""

from dataclasses import replace

import numpy as np
import pytest

from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.timeline import Enter
from hdsim_viewer.export.animation import frame_clip
from hdsim_viewer.page import clip as clips
from hdsim_viewer.page.clip import drive_clip, moment_clips, whole_clip, with_speeds
from hdsim_viewer.page.gallery import moment_entry
from hdsim_viewer.page.map_shapes import MAX_NUMBERED, WIDTH, Pin, map_overview
from hdsim_viewer.page.moments import collision_moments, named_actors
from support import scenes
from support.crashes import on_road
from support.episodes import write_findings
from support.recorded import record


def first_clip(episode, **changes):
    own, others = collision_moments(episode)
    moment = replace((own + others)[0], **changes)
    return moment, moment_clips(episode, [moment])[0]


def curves(clip, chart):
    return {curve.name: curve.values for each in clip.charts if each.name == chart for curve in each.curves}


@pytest.mark.parametrize("stored_by_0_1", [False, True])
def test_the_step_of_an_impact_has_the_speeds_from_before_contact(overrun, stored_by_0_1):
    moment, clip = first_clip(overrun, **dict.fromkeys(("speed", "other_speed") * stored_by_0_1))
    after = overrun.trajectories(moment.t - 0.01).to_pylist()[0]
    assert (after["id"], after["speed"] < 10.0) == (0, True)
    for speeds in (curves(clip, "Speed"), curves(whole_clip(overrun), "Speed")):
        assert speeds["the stack"][-1] == pytest.approx(13.0 * 3.6, abs=0.5)
    assert curves(clip, "Speed")["car 1"][-1] == pytest.approx(3.0 * 3.6, abs=0.5)


def test_a_glancing_crash_in_the_traffic_is_told_by_its_relative_speed(tmp_path):
    oncoming = scenes.east(90.0, 10.0, y=1.7)._replace(heading=np.pi)
    timeline = [Enter(0, 1, scenes.CAR, scenes.east(50.0, 12.0), None), Enter(0, 2, scenes.CAR, oncoming, None)]
    moment, clip = first_clip(record(tmp_path, scenes.straight(oncoming=1), timeline, {}, duration=3))
    facts = moment_entry("a", "Collision", 1, with_speeds(moment, clip), "", {}, {}).facts
    assert (facts["Speeds before contact"], facts["Relative speed"]) == ("43 km/h and 36 km/h", "79 km/h")
    assert "Closing speed" not in facts


@pytest.mark.parametrize("dt", [0.1, 0.02])
def test_the_reference_driver_goes_on_after_the_recording_has_ended(tmp_path, dt):
    episode = on_road(13.0, settings={"dt": dt}).add(scenes.east(160.0, 3.0)).run(tmp_path)
    write_findings(episode)
    moment, clip = first_clip(episode)
    drive, times = moment.evidence["ghost"], np.array(clip.times)
    assert times[clip.recorded - 1] == pytest.approx(episode.summary["simulated_s"])
    assert np.diff(times) == pytest.approx(0.1)
    assert moment.t + 2.0 < drive["t"][-1] <= times[-1] + 1e-6 < drive["t"][-1] + 0.1
    for boxes, track in ((clip.ghost.boxes, drive), (clip.ghost.other, drive["other"])):
        assert boxes[-2, 0] == pytest.approx(np.interp(times[-2], track["t"], track["x"]))
    gaps = curves(clip, "Gap")["the reference driver's"]
    assert np.nanmin(gaps) == pytest.approx(moment.evidence["least_gap"], abs=0.1)
    assert {mark.name: mark.t for mark in clip.marks}["least gap"] == times[np.nanargmin(gaps)]


def test_a_replay_begins_with_a_reference_driver_who_drives_the_approach(tmp_path):
    episode = on_road(13.0).add(scenes.east(230.0, 3.0)).run(tmp_path)
    drive = {"t": [0.5, 20.0], "x": [100.0, 200.0], "y": [0.0, 0.0], "heading": [0.0, 0.0], "speed": [5.0, 5.0]}
    moment, clip = first_clip(episode, evidence={"ghost": {"avoids": True, **drive}})
    assert moment.t > 12.0 and (clip.times[0], clip.times[-1]) == (0.5, 20.0)
    assert (clip.ghost.other, clip.ghost.outcome) == (None, "avoids it")


def test_an_animation_keeps_the_reference_driver_in_the_picture_to_its_end(overrun):
    moment, _ = first_clip(overrun)
    far = {"t": [moment.t - 2, moment.t + 9], "x": [140.0, 290.0], "y": [0.0, -3.5], "heading": [0, 0], "speed": [9, 9]}
    _, clip = first_clip(overrun, evidence={"ghost": {"avoids": True, **far}})
    first, last = frame_clip(clip, 2.0)
    assert (first.end, last.start, last.end) == pytest.approx((moment.t, moment.t, moment.t + 9))
    assert abs(290.0 - first.centre.real) > first.metres / 2 and abs(290.0 - last.centre.real) < last.metres / 2


def test_a_long_drive_is_whole_with_fewer_states_and_marks_its_violation(stall, monkeypatch):
    monkeypatch.setattr(clips, "MAX_DRIVE_STEPS", 100)
    clip = drive_clip(stall)
    assert (clip.times[0], clip.times[-1], len(clip.times)) == (0.0, 30.0, 101)
    violations = stall.summary["review"]["violations"]
    assert {mark.name: mark.t for mark in clip.marks}["stall"] == violations[-1]["t"]


def test_an_encounter_is_marked_and_its_actors_go_by_their_names(close_call):
    episode = SavedEpisode(close_call)
    findings, clip = episode.findings, whole_clip(episode)
    actors = {actor.called: actor for actor in named_actors(episode)}
    assert (actors["sudden"].met, actors["distant"].met) == (True, False)
    assert actors["sudden"].margins["ttc"] == pytest.approx(findings["margins"]["ttc"], abs=0.01)
    marks = {mark.name: mark.t for mark in clip.marks}
    assert 3.0 < marks["encounter with sudden"] == findings["near_misses"][0]["t"] == marks["near miss"]
    assert "encounter with distant" not in marks
    assert {track.called: track.role for track in clip.tracks.values()} == {
        "": "stack",
        "sudden": "other",
        "distant": "bystander",
    }


def test_no_pin_covers_another_or_leaves_the_map():
    pins = [Pin(number, f"failure-{number}", "at_fault", 0.0, 0.0) for number in range(1, 200)]
    overview = map_overview(scenes.straight(length=500), [], pins)
    heads = np.array([complex(*each.head) for each in overview.pins if each.head])
    assert (len(overview.pins), len(heads)) == (len(pins), MAX_NUMBERED)
    assert np.sort(np.abs(heads[:, None] - heads), axis=1)[:, 1].min() > 20.0  # their diameter
    assert all(10 < head.real < WIDTH - 10 and 10 < head.imag < overview.height - 10 for head in heads)
    assert abs(heads[0] - complex(*overview.pins[0].spot)) < 4.0
