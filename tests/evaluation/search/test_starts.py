"""Every encounter starts settled, and no hazard arises in its first seconds."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from hdsim.errors import InputError
from hdsim_evaluation.campaign.modes import search_space
from hdsim_scenarios import encounters as encounter_module
from hdsim_scenarios.encounters import Adversary, Encounter, PlannedLapse
from hdsim_scenarios.sites.finder import Unmet, site_at
from hdsim_sim.hooks import Script, TraceCollector, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Lapse
from hdsim_validation.studies.failures import starts
from hdsim_validation.studies.registry import run_study


@cache
def space_on(name):
    return search_space(EpisodeSettings(map=name, stack="basic"), None, 8)[0]


@pytest.mark.parametrize(("name", "stack"), [("highway", 1), ("highway", 0), ("grid", 1), ("town", 0)])
def test_nothing_happens_at_first(name, stack, monkeypatch, request):
    monkeypatch.chdir(request.config.rootpath)
    found = starts.run_map(name, starts.STACKS[stack], 3, 60)
    assert found["encounters"] == 60
    assert {fault: found[fault] for fault in starts.FAULTS if found[fault]} == {}


def test_the_study_says_where_it_must_be_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="from hdsim's repository"):
        run_study("starts", tmp_path / "out", workers=1)


def test_a_start_within_a_lane_change_is_seen_and_refused():
    space = space_on("highway")
    site = next(site for site in space.sites if site.lane_change)
    changes = site.path.changes[site.path.changes > site.path.s[site.start]]
    within = site.path.index_at(changes[20])
    assert starts.faults_of(space, Encounter(site, 0.0, 0, ())) == set()
    assert site.path.lane_keeping_speeds()[within] < 0.0
    with pytest.raises(Unmet, match="keeps its lane"):
        site_at(site.route, site.path, within, "road", 20.0, 4.0)


def test_a_stack_holds_the_speed_at_which_it_starts_on_a_motorway():
    space = space_on("highway")
    for site in space.sites[::6]:
        spec, trace = space.spec(Encounter(site, 0.0, 0, ())), TraceCollector()
        play(Simulation(site.road_map, space.settings, spec.route), [Script(spec.timeline), trace], 25)
        assert trace.rows()["speed"][0] - trace.rows()["speed"].min() < 1.5


def test_an_early_lapse_is_put_off_and_keeps_its_length():
    space = space_on("highway")
    site, way = next((site, way) for site in space.sites[3:] for way in site.ways if way.family.role == "beside")
    driver = Adversary(way, -1.0, 1.0, "car", "distracted", 1.0, PlannedLapse("drift_left", -5.0, 3.0))
    (lapse,) = (done for done in space.spec(Encounter(site, 0.0, 0, (driver,))).timeline if isinstance(done, Lapse))
    assert (lapse.tick, lapse.duration) == (25, 3.0)


def test_a_driver_who_has_to_merge_waits_and_then_does(monkeypatch):
    space = space_on("town")
    merging = [(site, way) for site in space.sites for way in site.ways if way.family.role == "merging"]
    drivers = [(site, Adversary(way, -1.2, 1.0, "car", "normal", 1.0, None)) for site, way in merging[:12]]
    encounters = [Encounter(site, site.green_phase(0.5), 0, (driver,)) for site, driver in drivers]
    assert not any(starts.faults_of(space, encounter) for encounter in encounters)

    monkeypatch.setattr(encounter_module, "_settling", lambda *_: ())
    hasty = [encounter for encounter in encounters if starts.faults_of(space, encounter) == {"cut_in"}]
    monkeypatch.undo()
    spec, trace = space.spec(replace(hasty[0], seed=1)), TraceCollector()
    play(Simulation(hasty[0].site.road_map, space.settings, spec.route), [Script(spec.timeline), trace], 55)
    assert np.abs(trace.rows()["d"][trace.rows()["id"] == 1]).max() > 1.2
