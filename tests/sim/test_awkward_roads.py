"""Normal traffic and the stack on roads as converters leave them: U-turns, tight bends, kinks and narrow lanes."""

import cmath
import math

import numpy as np
import pytest

from hdsim.roads.load import load_map
from hdsim.routes.fit import CAR, fitting_lanes, size_of
from hdsim.routes.generate import generate_routes
from hdsim_scenarios import run
from support import opendrive as od
from support.scenes import Scene, east, west


def saved(tmp_path, *parts):
    (path := tmp_path / "map.xodr").write_text(od.document(*parts))
    return str(path)


def traffic(tmp_path, source, **flags):
    flags = {"vehicles": 10, "duration": 200, "seed": 1} | flags
    return run(map=source, record=False, out=tmp_path / "out", **flags).summary


@pytest.mark.parametrize(("width", "is_driven"), [(2.75, False), (3.5, False), (6.0, False), (9.0, True)])
def test_a_u_turn_is_driven_only_if_a_car_fits(tmp_path, width, is_driven):
    road_map = load_map(source := saved(tmp_path, *od.street_with_u_turns(width)))
    assert (road_map.roads.lanes["junction"] >= 0).any() == is_driven
    assert od.noted(road_map, "ignored", "too tight for a car", "junction A") != is_driven
    summary = traffic(tmp_path, source)
    assert summary["collisions"] == 0 and summary["mean_speed"] > 4.0


@pytest.mark.parametrize("radius", [3.2, 5.0, 7.0])
def test_opposite_streams_take_turns_through_tight_bends(tmp_path, radius):
    road_map = load_map(source := saved(tmp_path, od.bent_street(radius, bends=2)))
    lanes = road_map.roads.lanes
    assert np.abs(road_map.roads.points["curvature"]).max() < 1 / 3.9
    assert lanes["crossed"].sum() == 4 and lanes["length"][lanes["crossed"]].max() < 50.0
    summary = traffic(tmp_path, source, vehicles=14, fleet="urban")
    assert summary["collisions"] == 0 and summary["mean_speed"] > 2.0 and "jams" not in summary


def test_a_gentle_bend_is_left_as_it_is():
    road_map = od.build(od.bent_street(25.0))
    assert len(road_map.roads.lanes) == 2 and not len(road_map.roads.conflicts)
    assert not od.noted(road_map, "repaired", "eased")


@pytest.mark.parametrize("degrees", [4, 15, 35])
@pytest.mark.parametrize("lanes_after", [1, 2])
def test_a_car_keeps_its_lane_at_a_kink_between_two_roads(degrees, lanes_after):
    """With a second lane after the kink, the two roads are two lanes of the compiled map, and otherwise one."""
    turn, fast = math.radians(degrees), od.road_type("rural", 80)
    first = od.road(1, 200, od.section(od.lane(-1, after=-1)), links=od.link("successor", 2, "start"), extra=fast)
    onward = od.section(od.lane(-1, before=-1), *[od.lane(-2)] * (lanes_after - 1))
    start = {"at": 200 - 1.75j + 1.75j * cmath.exp(1j * turn), "heading": turn}
    scene = Scene(od.build(first, od.road(2, 300, onward, links=od.link("predecessor", 1, "end"), extra=fast, **start)))
    car = scene.add(east(20.0, 22.0, -1.75))
    rows = scene.run(22).track(car)
    near = rows[np.abs(rows["x"] - 200.0) < 25.0]
    assert rows["x"].max() > 230.0 and np.abs(near["d"]).max() < 0.45


def test_cars_pass_each_other_on_a_street_of_very_narrow_lanes():
    road_map = od.build(od.road(1, 300, od.section(od.lane(1, 1.9), od.lane(-1, 1.9)), extra=od.road_type("town", 30)))
    assert od.noted(road_map, "repaired", "that far apart")
    scene = Scene(road_map)
    one, two = scene.add(east(20.0, 8.0, -1.2), "normal"), scene.add(west(280.0, 8.0, 1.2), "normal")
    assert not scene.run(25).events("collision")
    assert scene.actor(one)["x"] > 200.0 > 100.0 > scene.actor(two)["x"]


def test_a_long_vehicle_gets_routes_that_it_fits(tmp_path):
    road_map, bus = load_map("town"), size_of(12.0, 7.2, 0.9)
    fits = fitting_lanes(road_map.roads, bus)
    assert not all(fits[route.lanes].all() for route in generate_routes(road_map, 6, 1, CAR))
    assert all(fits[route.lanes].all() for route in generate_routes(road_map, 6, 1, bus))
    episode = run(stack="basic", ego_length=12.0, ego_max_steer=0.9, vehicles=0, seed=1, duration=1, out=tmp_path)
    assert not any("too tight" in note for note in episode.notes)


def test_a_wide_turning_circle_rules_out_sharp_turns():
    roads = od.build(*od.crossroads(size=8)).roads
    fits = fitting_lanes(roads, size_of(4.7, 2.8, 0.33))
    assert set(roads.lanes["turn"][~fits].tolist()) == {-1} and fits[roads.lanes["turn"] != -1].all()
    assert size_of(4.7, 2.82, 0.65) == CAR


def test_a_vehicle_that_fits_no_road_is_told_so(tmp_path):
    source = saved(tmp_path, od.bent_street(8.0, leg=200))
    episode = run(map=source, stack="basic", ego_length=11.0, vehicles=0, duration=1, out=tmp_path / "out")
    assert any("too tight for a vehicle 11 m long" in note for note in episode.notes)
