"""Near misses and hold-ups, in staged scenes that are saved and read back."""

import json
import math

import numpy as np
import pytest

from hdsim.recording.episode import Episode
from hdsim.recording.writer import trajectory_table, write_table
from hdsim.roads.tables import GREEN, RED
from hdsim.stack.control import Control
from hdsim_drivers.controller.mind import CAUSE_NAMES
from hdsim_evaluation.near_misses import read_margins
from hdsim_scenarios.recorder import save_summary
from support.scenes import (
    LIGHT_CODE,
    LINE,
    Scene,
    approaching,
    blind,
    controlled,
    crossroads,
    east,
    route_along,
    route_east,
    straight,
    through,
    west,
)


@pytest.fixture
def read(tmp_path):
    def findings(scene, status="timeout"):
        simulation = scene.simulation
        save_summary(tmp_path, simulation, scene.chronicle, None, {"status": status, "error": None, "wall_s": 0.0})
        (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, scene.chronicle.events)))
        rows = trajectory_table(scene.track(), scene.dt, simulation.styles, CAUSE_NAMES)
        write_table(tmp_path / "trajectories.parquet", rows)
        write_table(tmp_path / "lights.parquet", scene.chronicle.light_table(simulation))
        episode = Episode(tmp_path)
        episode.road_map, episode.route = scene.road_map, simulation.route
        return read_margins(episode)

    return findings


def on_the_road(stack, speed=0.0, x=20.0, road_map=None, **settings):
    road_map = road_map or straight(oncoming=1)
    route = route_along(road_map, route_east(road_map).lanes, start=round(x))
    return Scene(road_map, route, stack, east(x, speed), **settings)


def at_the_crossroads(stack, distance, speed=0.0):
    road_map = crossroads()
    route = route_along(road_map, through(road_map, "WE"), start=round(100 - distance))
    return Scene(road_map, route, stack, approaching("W", distance, speed))


def braking_from(x, rate):
    return lambda frame: Control(-rate if frame["ego"]["x"] >= x - 0.01 else 0.0)


def standing(frame):
    return Control(-1.0)


def test_a_late_stop_is_a_near_miss(read):
    scene = on_the_road(braking_from(50.0, 7.0), 15.0)
    other = scene.add(east(50.0 + 15.0**2 / 14 + 4.6 + 1.0), None)
    found = read(scene.run(6.0))
    (miss,) = found["near_misses"]
    assert (miss["other"], miss["other_kind"], miss["other_style"], miss["place"]) == (other, "car", "none", "1")
    assert (miss["clearance"], miss["braking"], miss["pet"]) == (pytest.approx(1.0, abs=0.1), 7.0, None)
    assert miss["ttc"] == pytest.approx(math.sqrt(2 / 7), abs=0.05)
    assert found["margins"] == {name: miss[name] for name in found["margins"] if name in miss} | {"hard_brakings": 1}


def test_rolling_up_to_a_queue_past_oncoming_traffic_is_none(read):
    scene = on_the_road(braking_from(30.0, 2.0), 10.0)
    scene.add(east(30.0 + 25.0 + 4.6 + 1.5), None), scene.add(west(80.0, 14.0), None)
    found = read(scene.run(8.0))
    assert found["margins"]["ttc"] == pytest.approx(math.sqrt(1.5), abs=0.05)
    assert (found["near_misses"], found["margins"]["hard_brakings"]) == ([], 0)


@pytest.mark.parametrize(("distance", "pet"), [(43.0, 0.7), (52.0, None)])
def test_crossing_just_behind_the_stack(read, distance, pet):
    scene = at_the_crossroads(blind(10.0), 26.0, 10.0)
    scene.add(approaching("S", distance, 10.0), None)
    listed = [miss["pet"] for miss in read(scene.run(8.0))["near_misses"]]
    assert listed == ([pytest.approx(pet, abs=0.05)] if pet else [])


def test_a_collision_is_no_near_miss_and_its_blow_is_not_braking(read):
    scene = on_the_road(blind(15.0), 15.0, after_collision="continue")
    scene.add(east(60.0), None)
    found = read(scene.run(4.0))
    assert scene.events("collision")
    assert found["near_misses"] == []
    assert [found["margins"][name] for name in ("ttc", "clearance", "hard_brakings")] == [0.0, 0.0, 0]


def test_an_empty_road(read):
    found = read(on_the_road(blind(10.0), 10.0).run(20.0))
    nothing = {"ttc": None, "pet": None, "clearance": None, "braking": 0.0, "rss_margin": None, "hard_brakings": 0}
    assert found == {"near_misses": [], "margins": nothing, "blocked_by": None}


@pytest.mark.parametrize(
    ("other", "blamed"),
    [(east(28.0), "traffic"), (east(70.0), "stack"), (east(13.0), "stack"), (west(28.0), "stack"), (None, "stack")],
)
@pytest.mark.parametrize("status", ["blocked", "timeout"])
def test_only_somebody_in_its_way_excuses_standing(read, other, blamed, status):
    scene = on_the_road(standing)
    if other:
        scene.add(other, None)
    assert read(scene.run(30.0), status)["blocked_by"] == blamed
    assert read(scene, "completed")["blocked_by"] is None


def test_crawling_with_a_free_road_is_the_stacks_doing(read):
    assert read(on_the_road(blind(0.8)).run(30.0))["blocked_by"] == "stack"


@pytest.mark.parametrize(("light", "blamed"), [(RED, None), (GREEN, "stack")])
def test_waiting_at_a_light(read, light, blamed):
    scene = on_the_road(standing, x=LINE - 4.0, road_map=controlled(LIGHT_CODE))
    scene.hold_lights(light)
    assert read(scene.run(30.0))["blocked_by"] == blamed


@pytest.mark.parametrize(("headway", "blamed"), [(3.0, "traffic"), (14.0, "stack")])
def test_a_junction_that_never_clears(read, headway, blamed):
    scene = at_the_crossroads(standing, 3.0)
    for _ in np.arange(0.0, 42.0, headway):
        scene.add(approaching("S", 20.0, 10.0), None)
        scene.run(headway)
    assert read(scene)["blocked_by"] == blamed
