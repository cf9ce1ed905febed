"""Scripted hazards, spells, and how `evolve` closes in on a stack's edge."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from hdsim.engine.kinds import EGO_ID
from hdsim_drivers.styles.library import library_program
from hdsim_evaluation.campaign.modes import search_space
from hdsim_evaluation.search.coverage import FLAGGED, offer_of
from hdsim_evaluation.search.design import CoveringDesign
from hdsim_evaluation.search.map_elites import MapElites
from hdsim_evaluation.search.measures import search_findings
from hdsim_evaluation.search.space import meeting_of
from hdsim_scenarios.hazards.meetings import MEETINGS
from hdsim_scenarios.spells import in_a_spell, spells_of
from hdsim_sim.episode import simulate
from hdsim_sim.settings import EpisodeSettings

FAR_OFF = {"clearance": 9.0, "ttc": None, "closing_speed": None, "pet": None, "pet_angle": None, "met": True}


@cache
def space_on(name, **flags):
    return search_space(EpisodeSettings(map=name, stack="careful", **flags), None, 8)[0]


def only(space, meeting):
    search = MapElites(space, np.random.default_rng(0))
    opened = search.design.next(meeting)
    search.design.next = lambda: opened
    return search


def follow(search, answer, steps):
    """The hazards of a search in which each batch has one encounter."""
    hazards = []
    for _ in range(steps):
        (encounter,) = search.propose(1)
        hazards.append(encounter.hazard)
        search.learn([answer(encounter)])
    return hazards


@pytest.mark.parametrize("meeting", MEETINGS)
def test_a_careful_stack_meets_each_mild_hazard_and_nobody_collides(meeting):
    space, met = space_on("town"), []
    design = CoveringDesign(space, np.random.default_rng(0))
    design.urgencies[meeting] = 0.3
    for _ in range(2):
        encounter = replace(design.next(meeting), drivers=())
        assert meeting_of(encounter) == meeting
        episode = simulate(space.spec(encounter))
        assert not [event for event in episode.events if event["kind"] == "collision"]
        met += [each["met"] for each in search_findings(episode)["approaches"] if each["actor"] == EGO_ID + 1]
    assert any(met)


def test_a_hazard_is_timed_by_the_passage_of_a_slower_stack():
    space = space_on("town")
    encounter = CoveringDesign(space, np.random.default_rng(0)).next("walks_across")
    usual = space.stage(encounter)
    slower = space.stage(replace(encounter, passage=tuple(usual.place_at(0.4 * np.arange(40)) - usual.start)))
    assert slower.time_at(usual.spot) == pytest.approx(usual.time_at(usual.spot) / 0.8, abs=0.1)
    assert slower.onset > usual.onset + 1.0


def test_evolve_finds_the_easiest_hazard_that_a_stack_fails():
    def answer(encounter):
        crash = {"other": encounter.subject, "type": "pedestrian", "group": "late", "to_fix": True}
        near = FAR_OFF | {"actor": encounter.subject}
        return {"failures": [crash] * (encounter.hazard.urgency > 0.5), "approaches": [near]}

    urgencies = [hazard.urgency for hazard in follow(only(space_on("town"), "steps_out"), answer, 4)]
    assert urgencies[0] > 0.6
    assert 0.5 < min(urgency for urgency in urgencies if urgency > 0.5) < 0.58


def test_evolve_closes_in_on_the_shortest_gap_that_a_stack_takes():
    search = only(space_on("town"), "turn_across")
    opened = search.design.next()
    search.design.next = lambda: replace(opened, hazard=replace(opened.hazard, offset=0.8))

    def answer(encounter):
        offset = encounter.hazard.offset
        near = FAR_OFF | {"actor": encounter.subject, "pet": 1.2 * offset if offset > 0.05 else -2.5, "pet_angle": 1.5}
        return {"failures": [], "approaches": [near]}

    assert any(0.05 < hazard.offset < 0.2 for hazard in follow(search, answer, 5))


def test_every_trait_of_style_and_kind_of_meeting_gets_its_turn():
    space = space_on("town")
    design = CoveringDesign(space, np.random.default_rng(0))
    assert {meeting_of(design.next()) for _ in range(75)} == set(design.meetings)
    drivers = [design.next("driver_across").drivers[0] for _ in range(16)]
    traits = {trait for driver in drivers if driver.lapse for trait in driver.style.split("+")}
    assert traits >= {"drunk", "fatigued", "aggressive", "distracted"}
    assert any(":" in trait for trait in traits)


def test_a_spell_only_takes_a_styles_own_edits_to_their_peak():
    drunk = library_program("drunk")
    assert "overlook" in spells_of(drunk)
    assert "overlook" not in spells_of(library_program("normal"))
    spell = in_a_spell(drunk, "overlook")
    assert [edit.kind for edit in spell.physiology] == [edit.kind for edit in drunk.physiology]
    assert {edit.amount for edit in spell.physiology if edit.kind == "miss_object"} == {1.0}


def test_what_the_routes_or_the_flags_rule_out_is_neither_offered_nor_drawn():
    space = space_on("highway", pedestrians=0, weather="rain")
    offer = offer_of(space)
    assert offer["meeting"]["cuts_in"] is None
    assert "lights" in offer["meeting"]["has_green"]
    assert offer["meeting"]["walks_along"] == offer["road_user"]["child"] == offer["weather"]["fog"] == FLAGGED
    for encounter in MapElites(space, np.random.default_rng(0)).propose(20):
        assert offer["meeting"][meeting_of(encounter)] is None
        assert space.spec(encounter).settings.weather == "rain"
