"""Revising a driver, showing it a way, shifting the lights, and taking over from the stack."""

import numpy as np
import pytest

from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim.routes.subroute import route_part
from hdsim_drivers.perception.program import BOUNDS, Program
from hdsim_drivers.styles.library import STYLES, at_severity, library_program
from hdsim_sim.hooks import Lapses, Script, play
from hdsim_sim.running import populate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.takeover import take_over, watch
from hdsim_sim.timeline import Enter, Place, Revise, ShiftLights, intervention_from_json, intervention_to_json
from support import scenes
from support.scenes import CAR, Scene, approaching, east


def drunk_town():
    simulation = Simulation(load_map("town"), EpisodeSettings(vehicles=10, traffic="aggressive+drunk"))
    populate(simulation)
    play(simulation, [], 53)
    return simulation


def test_revising_a_program_to_itself_changes_nothing_and_to_another_does():
    hashes = []
    for program in (None, library_program("aggressive+drunk"), library_program("normal")):
        simulation = drunk_town()
        for actor in range(1, 11) if program else ():
            simulation.apply(Revise(simulation.tick, actor, program))
        play(simulation, [], 150)
        hashes.append(simulation.trace_hash)
    assert hashes[0] == hashes[1] != hashes[2]
    assert simulation.program_of(3) == library_program("normal")


@pytest.mark.parametrize("style", STYLES)
def test_any_severity_stays_within_bounds(style):
    program = Program.model_validate(at_severity(library_program(style), 9.0).model_dump())
    assert all(BOUNDS[edit.kind][0] <= edit.amount <= BOUNDS[edit.kind][1] for edit in program.physiology)
    assert program.baseline == library_program(style).baseline


@pytest.mark.parametrize("turn", ["WN", "WE", "WS"])
def test_a_driver_takes_the_way_that_it_is_shown(turn):
    road_map = scenes.crossroads()
    scene, way = Scene(road_map), tuple(scenes.through(road_map, turn))
    entry = Enter(0, 1, CAR, approaching("W", 30, 8.0), "normal", way=way)
    scene.simulation.apply(intervention_from_json(intervention_to_json(entry)))
    assert scene.run(12).actor(1)["lane"] == way[-1]


def test_shifted_lights_show_what_they_would_have_shown_later():
    later, shifted = (Simulation(load_map("town"), EpisodeSettings(vehicles=0)) for _ in range(2))
    play(later, [], 270)
    play(shifted, [Script([ShiftLights(0, 17.0)])], 100)
    assert len(set(later.world.lights["state"])) > 1
    assert (later.world.lights["state"] == shifted.world.lights["state"]).all()
    assert later.world.lights["until"] - 17.0 == pytest.approx(shifted.world.lights["until"], abs=1e-4)


def test_a_piece_of_a_route_can_be_driven():
    road_map = load_map("town")
    route = route_part(road_map, generate_routes(road_map, 1, 3)[0], 300, 600)
    assert route.length == pytest.approx(300, abs=3)
    assert Scene(road_map, route, "basic").run(200).simulation.status == "completed"


@pytest.mark.parametrize("tick", [150, 400, 650])
def test_the_careful_driver_finishes_a_route_that_it_takes_over(tick):
    road_map = load_map("town")
    route, settings = generate_routes(road_map, 1, 1)[0], EpisodeSettings(vehicles=0, stack="basic")
    first = Simulation(road_map, settings, route)
    populate(first)
    play(first, [Lapses()], tick)
    second = Simulation(road_map, settings, route, playback=first.ego_buffers.commands.copy())
    watch(second, 0.75)
    play(second, [Script(first.timeline)], tick)
    assert second.trace_hash == first.trace_hash
    take_over(second)
    play(second, [], 5000)
    assert second.status == "completed"
    assert second.route_monitor.progress[0]["outside"] == 0.0


def test_the_careful_driver_takes_its_reaction_time():
    road_map = scenes.straight()
    braking = []
    for reaction in (0.0, 0.8):
        scene = Scene(road_map, scenes.route_east(road_map), scenes.blind(13.0), east(20, 13.0))
        watch(scene.simulation, reaction)
        take_over(scene.simulation)
        lead = scene.add(east(65, 13.0), None)
        scene.run(3).drive(lead, -7.0)
        rows = scene.run(6).track(0)
        braking.append(rows["tick"][np.argmax(rows["accel"] < -1.5)] * scene.dt)
        assert not scene.events("collision")
    assert braking[1] - braking[0] == pytest.approx(0.8, abs=0.25)


def test_a_stack_that_is_put_far_from_every_lane_has_left_its_route():
    road_map = load_map("town")
    simulation = Simulation(road_map, EpisodeSettings(vehicles=0, stack="careful"), generate_routes(road_map, 1, 0)[0])
    populate(simulation)
    play(simulation, [Script([Place(5, 0, x=5000.0, y=5000.0)])], 20)
    assert (simulation.status, simulation.tick) == ("deviated", 6)
