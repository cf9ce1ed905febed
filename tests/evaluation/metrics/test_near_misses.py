"""Near misses and hold-ups, in staged scenes."""

import math
from types import SimpleNamespace

import pytest

from hdsim.recording.parquet import trajectory_table
from hdsim.stack.control import Control
from hdsim_drivers.controller.state import CAUSE_NAMES
from hdsim_evaluation.metrics.near_misses import read_margins
from support.scenes import (
    Scene,
    approaching,
    blind,
    crossroads,
    east,
    route_along,
    route_east,
    straight,
    through,
    west,
)


@pytest.fixture
def read():
    def findings(scene):
        rows = trajectory_table(scene.track(), scene.dt, scene.simulation.styles, CAUSE_NAMES)
        record = SimpleNamespace(
            summary={"settings": {"dt": scene.dt}},
            events=scene.event_log.events,
            road_map=scene.road_map,
            table=lambda name, columns: rows.select(columns),
        )
        return read_margins(record)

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
    assert found == {"near_misses": [], "margins": nothing}
