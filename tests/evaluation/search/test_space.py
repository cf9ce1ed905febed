"""The space of encounters: whatever is drawn or bred from it is within bounds, and starts safely."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim_drivers.styles.library import STYLES, library_program
from hdsim_drivers.styles.mix import parse_fleet, parse_traffic
from hdsim_evaluation.search.map_elites import MapElites
from hdsim_evaluation.search.measures import danger_of
from hdsim_evaluation.search.space import SearchSpace, retimed
from hdsim_scenarios import encounters as bounds
from hdsim_scenarios.encounters import LAPSES, Adversary, Encounter, offset_bounds
from hdsim_scenarios.sites.finder import sites_on
from hdsim_sim.hooks import Script, TraceCollector, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Drive
from support import scenes


def space_on(road_map, routes, styles=STYLES):
    sites = [site for route in routes for site in sites_on(road_map, route)]
    programs = {style: library_program(style) for style in styles}
    episode = EpisodeSettings(stack="basic", vehicles=5)
    return SearchSpace(sites, parse_traffic(",".join(styles)), programs, parse_fleet("urban"), episode)


@cache
def built_in(name, styles=STYLES):
    road_map = load_map(name)
    return space_on(road_map, generate_routes(road_map, 4, 0), styles)


def play_out(space, encounter, ticks):
    spec = space.spec(encounter)
    simulation, trace = Simulation(encounter.site.road_map, space.settings, spec.route), TraceCollector()
    play(simulation, [Script(spec.timeline), trace], ticks)
    return trace


def assert_within_bounds(space, encounter):
    assert 1 <= len(encounter.drivers) <= bounds.MOST_DRIVERS
    assert 0.0 <= encounter.light_phase <= 1.0
    for driver in encounter.drivers:
        assert driver.way in encounter.site.ways
        checks = [(driver.offset, offset_bounds(driver.way)), (driver.pace, bounds.PACE)]
        checks += [(driver.severity, bounds.SEVERITY)]
        if driver.lapse:
            assert "distracted" in driver.style
            checks += [(driver.lapse.end, bounds.LAPSE_END), (driver.lapse.duration, LAPSES[driver.lapse.kind][1])]
        assert all(low <= value <= high for value, (low, high) in checks)
    assert not any(isinstance(done, Drive) for done in space.spec(encounter).timeline)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.sampled_from(["town", "roundabout", "highway"]), st.integers(0, 1000))
def test_evolve_stays_within_the_bounds_whatever_it_is_told(name, seed):
    space, random = built_in(name), np.random.default_rng(seed)
    search = MapElites(space, random)
    for _ in range(4):
        findings = []
        for encounter in search.propose(5):
            assert_within_bounds(space, encounter)
            near = {"actor": 1, "clearance": 0.1, "ttc": 0.2, "closing_speed": 9, "pet_angle": 1.5}
            crash = {"other": 1, "type": "cut_in", "place": str(random.integers(9)), "to_fix": True}
            failures = [crash] * (random.random() < 0.3)
            findings.append({"failures": failures, "approaches": [near | {"pet": random.normal(0, 3)}]})
        search.learn(findings)


@pytest.mark.parametrize("name", ["town", "roundabout", "highway"])
def test_among_normal_drivers_no_encounter_is_a_crash_by_its_start(name):
    space, random = built_in(name, ("normal",)), np.random.default_rng(1)
    traces = [play_out(space, space.encounter(random), 100) for _ in range(60)]
    assert not any(trace.collisions for trace in traces)
    assert np.mean([len(np.unique(trace.rows()["id"])) for trace in traces]) > 3.0


@pytest.mark.parametrize("rule", ["RHT", "LHT"])
def test_ways_are_named_as_the_stack_sees_them(rule):
    road_map = scenes.crossroads(scenes.YIELD_CODE, "SN", rule)
    sites = sites_on(road_map, scenes.route_along(road_map, scenes.through(road_map, "WE"), short=5))
    (site,) = (site for site in sites if site.manoeuvre == ("junction", 0))
    starts = {way.family.role: way.path.pose(0, 0.0) for way in site.ways}
    assert starts["from_left"].y > 50 > -50 > starts["from_right"].y
    assert starts["oncoming"].x > 50
    assert {way.family.duty for way in site.ways if way.family.role.startswith("from")} == {"yields"}


@pytest.mark.parametrize("offset", [-1.0, 2.0])
def test_an_oncoming_driver_arrives_when_it_is_due(offset):
    road_map = scenes.straight(oncoming=1)
    space = space_on(road_map, [scenes.route_east(road_map)])
    site = space.sites[4]
    (way,) = (way for way in site.ways if way.family.role == "oncoming")
    encounter = Encounter(site, 0.0, 0, (Adversary(way, offset, 1.0, "car", "normal", 1.0, None),))
    rows, x = play_out(space, encounter, 120).rows(), site.route.points[site.focus, 0]
    own, other = (each["tick"][np.abs(each["x"] - x).argmin()] for each in (rows[rows["id"] == n] for n in (0, 1)))
    assert (other - own) * 0.1 == pytest.approx(offset, abs=0.5)


def test_retiming_closes_in_on_the_moment_between_passing_first_and_second():
    space = built_in("town")
    site, way = next((site, way) for site in space.sites for way in site.ways if way.family.role == "from_left")
    encounter = Encounter(site, 0.1, 0, (Adversary(way, 1.0, 1.0, "car", "normal", 1.0, None),))
    assert retimed(encounter, 0, 0.3, -np.inf, 1.0).drivers[0].offset < 0.7
    assert retimed(encounter, 0, -0.3, 1.0, np.inf).drivers[0].offset > 1.3
    assert retimed(encounter, 0, -2.0, 1.0, 2.0).drivers[0].offset == 1.5
    assert retimed(encounter, 0, -2.0, 1.0, 1.1) is None


def test_an_ordinary_pass_is_less_dangerous_than_a_close_call():
    nothing = dict.fromkeys(("clearance", "ttc", "closing_speed", "pet", "pet_angle"))
    assert danger_of(nothing) == 0.0
    assert danger_of(nothing | {"clearance": 1.6, "pet": -1.5, "pet_angle": 0.0}) < 0.1
    assert danger_of(nothing | {"clearance": 2.0, "pet": 0.4, "pet_angle": 1.5}) > 0.7
