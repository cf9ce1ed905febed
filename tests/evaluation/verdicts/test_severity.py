"""Relative speed, delta-v and harm, where the textbook gives them."""

import math

import pytest

from hdsim_evaluation.verdicts.verdict import judge_collisions
from support.crashes import at_crossroads, on_road
from support.scenes import CAR, CYCLIST, OBSTACLE, PEDESTRIAN, TRUCK, approaching, east, west
from support.stages import walking


@pytest.fixture
def failure_of(tmp_path_factory):
    return lambda stage: judge_collisions(stage.run(tmp_path_factory.mktemp("crash")))[0]


def test_a_glancing_head_on_crash_has_its_full_relative_speed(failure_of):
    failure = failure_of(on_road(12.0).add(west(220.0, 13.0, y=2.1), drive=[(4.4, 0.0, 0.02)]))
    assert failure["closing_speed"] < 2.0
    assert (failure["speed"], failure["other_speed"], failure["relative_speed"]) == pytest.approx((12, 13, 25), abs=0.1)
    assert failure["harm"] > failure_of(on_road(12.0).add(east(170.0)))["harm"]


def test_crossing_velocities_add_as_vectors(failure_of):
    failure = failure_of(at_crossroads(40.0, 10.0).add(approaching("S", 43.5, 10.0)))
    assert failure["relative_speed"] == pytest.approx(10.0 * math.sqrt(2.0), abs=0.05)


@pytest.mark.parametrize("body", [CAR, TRUCK, CYCLIST, OBSTACLE], ids=lambda body: body.kind)
def test_delta_v_is_the_speed_that_the_stack_loses(body, tmp_path):
    episode = on_road(12.0).add(east(170.0), body=body).run(tmp_path)
    rows = episode.trajectories().to_pydict()
    before, after = [speed for actor, speed in zip(rows["id"], rows["speed"], strict=True) if actor == 0][-2:]
    assert judge_collisions(episode)[0]["delta_v"] == pytest.approx(before - after, abs=0.01)


def test_at_one_speed_harm_goes_by_who_is_hit(failure_of):
    harms = [
        failure_of(on_road(29.0 / 3.6).add(pose, body=body))["harm"]
        for pose, body in ((walking(150.0, 0.0, 0.0), PEDESTRIAN), *((east(150.0), it) for it in (CYCLIST, TRUCK, CAR)))
    ]
    assert harms == sorted(set(harms), reverse=True)
    assert harms[0] == pytest.approx(0.1, abs=0.001)
