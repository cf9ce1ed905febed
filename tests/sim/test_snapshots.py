import pytest

from hdsim.metrics.route_monitor import route_measures
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim_sim.hooks import Script, play
from hdsim_sim.running import populate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Drive, Enter, Lapse, Leave
from support.scenes import CAR, Scene, east, straight

FAULTY = {"ego": {"delay": 0.3}, "sensors": {"latency": 0.3, "position_noise": 0.1, "dropout": 0.1}}


@pytest.mark.parametrize("options", [{}, FAULTY])
def test_basic_drives_on_from_a_snapshot_as_it_did_the_first_time(options):
    road_map, settings = load_map("town"), EpisodeSettings(stack="basic", traffic="mixed", **options)
    route = generate_routes(road_map, 1, 0)[0]
    simulation, other = Simulation(road_map, settings, route), Simulation(road_map, settings, route)
    populate(simulation)
    play(simulation, [], 203)
    snapshot = simulation.snapshot()

    def outcome(subject, *interventions):
        play(subject, [Script(interventions)], 1200)
        return subject.trace_hash, route_measures(subject.route_monitor), len(subject.timeline)

    first = outcome(simulation)
    simulation.restore(snapshot)
    assert outcome(simulation, Leave(210, 1, "what if"))[0] != first[0]
    for subject in (simulation, other):
        subject.restore(snapshot)
        assert outcome(subject) == first


def test_an_intervention_on_an_actor_that_has_gone_or_crashed_is_not_recorded():
    scene = Scene(straight())
    for pose in (east(100.0, 10.0), east(106.0), east(1495.0, 10.0)):
        scene.add(pose, None)
    simulation = scene.run(1).simulation
    assert not any(map(simulation.apply, [Drive(10, 1, 1.0), Lapse(10, 2, 1.0), Leave(10, 3, "again")]))
    assert len(simulation.timeline) == 3
    with pytest.raises(ValueError, match="id 3 has been used"):
        simulation.apply(Enter(10, 3, CAR, east(500.0), None))


def test_a_newcomer_does_not_inherit_the_driver_of_its_slot():
    scene = Scene(straight())
    scene.simulation.apply(Leave(0, scene.add(east(100.0)), "gone"))
    driverless = scene.add(east(100.0), None)
    assert scene.run(3).actor(driverless)["x"] == 100.0
