"""Dense traffic keeps moving, and a jam that does occur is reported with its place."""

import pytest

from hdsim.roads.load import load_map
from hdsim.roads.tables import RED
from hdsim_scenarios import run
from hdsim_sim.review.jams import JamWatch
from hdsim_sim.traffic.spawn_points import spawn_points_of
from hdsim_viewer.page.facts import episode_facts
from support.data import data_file
from support.scenes import LIGHT_CODE, LINE, Scene, controlled, east, straight


def test_a_queue_that_never_moves_is_one_jam_at_its_head(tmp_path):
    scene, watch = Scene(controlled(LIGHT_CODE)), JamWatch()
    scene.hold_lights(RED)
    for place in range(4):
        scene.add(east(LINE - 20.0 - 10.0 * place))
    scene.run(170, watch)
    assert not watch.summary([])
    scene.run(130, watch)
    (jam,) = watch.summary([])["jams"]
    assert (jam["vehicles"], jam["place"]) == (4, "1") and jam["x"] == pytest.approx(LINE - 3.0, abs=1.0)
    assert jam["t"] < 15.0 and jam["t"] + jam["seconds"] > 290.0
    summary = run(duration=1, record=False, out=tmp_path).summary
    assert "Jams" not in episode_facts(summary)
    assert "x=197, y=0, on road or junction 1: 4 waiting" in episode_facts(summary | {"jams": [jam]})["Jams"]


def test_vehicles_that_wait_for_each_other_are_a_jam_sooner():
    scene, watch = Scene(straight()), JamWatch()
    cars = [scene.add(east(x), None) for x in (50.0, 60.0, 70.0, 200.0)]
    for car, other in zip(cars, (cars[1], cars[2], cars[0], -1), strict=True):
        scene.actor(car)["command"]["cause_actor"] = other
    scene.run(110, watch)
    assert [jam["vehicles"] for jam in watch.summary([])["jams"]] == [3]


@pytest.mark.parametrize("town", [None, "Town02", "Town10HD"])
def test_a_third_of_jam_density_keeps_moving(tmp_path, town):
    source = str(data_file(f"maps/carla/{town}.xodr")) if town else "roundabout"
    flags = {"vehicles": len(spawn_points_of(load_map(source))) // 3, "fleet": "urban", "pedestrians": 30}
    summary = run(map=source, duration=600, seed=1, record=False, out=tmp_path, **flags).summary
    assert summary["collisions"] == 0 and "jams" not in summary and summary["mean_speed"] > 1.2
