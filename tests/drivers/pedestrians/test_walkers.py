import math

import numpy as np
import pytest

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import draw_body
from hdsim.engine.kinds import OBSTACLE, PEDESTRIAN
from hdsim.errors import InputError
from hdsim.roads.footways.tables import MARKED, MID_BLOCK
from hdsim.roads.load import load_map
from hdsim.roads.tables import RED, directions, positions
from hdsim.routes.generate import generate_routes
from hdsim_drivers.pedestrians.state import CROSSING_OVER
from hdsim_sim.episode import check_settings
from hdsim_sim.hooks import Hook, Lapses, play
from hdsim_sim.recorder import EventLog
from hdsim_sim.replay import replay
from hdsim_sim.running import populate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter, Leave
from hdsim_sim.traffic.actor_sampler import FIRST_PEDESTRIAN_ID
from hdsim_sim.traffic.parked import APART, parked_vehicles, parking_capacity
from hdsim_sim.traffic.pedestrian_spawner import PedestrianSpawner, pedestrian_capacity
from hdsim_sim.traffic.vehicle_spawner import TrafficSpawner
from support.episodes import run_and_save
from support.opendrive import build, lane, road, section


class Watch(Hook):
    """Keeps the trace, and for each crossing that is begun the crossing, its lights and the time that it takes."""

    def __init__(self):
        self.parts, self.begun, self.took = [], {}, {}

    def before(self, simulation):
        rows, t = simulation.pedestrians.rows, simulation.tick * simulation.settings.dt
        for walker in rows[(rows["activity"] == CROSSING_OVER) & (simulation.world.actors["status"] == 1)]:
            key, crossing = (
                (walker["id"], walker["since"]),
                simulation.pedestrians.footways.crossings[walker["crossing"]],
            )
            lights = simulation.world.lights["state"][crossing["lights"][: crossing["light_count"]]]
            self.begun.setdefault(key, (crossing, lights))
            self.took[key] = t - walker["since"]
        return simulation.tick + 5

    def after(self, simulation, events, rows):
        self.parts.append(rows)


def simulate(seconds, route=None, road_map=None, **given):
    settings = EpisodeSettings(**given)
    simulation = Simulation(road_map or load_map(settings.map), settings, route)
    populate(simulation)
    watch, event_log = Watch(), EventLog()
    hooks = [TrafficSpawner(simulation), PedestrianSpawner(simulation), Lapses(), watch, event_log]
    play(simulation, hooks, round(seconds / settings.dt))
    crashes = [event for event in event_log.events if event["kind"] == "collision"]
    return simulation, np.concatenate(watch.parts), watch, crashes


def street(length=400):
    return build(road(1, length, section(lane(2, 2, "sidewalk"), lane(1), lane(-1), lane(-2, 2, "sidewalk"))))


def test_people_cross_everywhere_among_normal_drivers_and_come_to_no_harm():
    _, rows, watch, crashes = simulate(200, vehicles=60, pedestrians=120)
    assert crashes == []
    kinds = [(crossing["kind"], len(lights) > 0) for crossing, lights in watch.begun.values()]
    assert min(kinds.count(kind) for kind in ((MARKED, True), (MARKED, False), (MID_BLOCK, False))) > 10
    assert all((lights == RED).all() for _, lights in watch.begun.values())
    assert max(watch.took.values()) < 60
    speeds = rows["speed"][rows["kind"] == PEDESTRIAN]
    assert 1.2 < np.median(speeds[speeds > 0.1]) < 1.5 and speeds.max() < 2.7


def test_habits_do_not_depend_on_the_step():
    counts = [len(simulate(120, vehicles=20, pedestrians=300, dt=dt)[2].begun) for dt in (0.05, 0.2)]
    assert counts[0] == pytest.approx(counts[1], rel=0.15)


def test_some_step_out_in_front_of_parked_cars_and_nobody_walks_through_one():
    _, rows, watch, _ = simulate(150, road_map=street(), vehicles=0, pedestrians=60, parked=4)
    cars, people = rows[(rows["kind"] == OBSTACLE) & (rows["tick"] == 0)], rows[rows["kind"] == PEDESTRIAN]
    starts = np.array([positions(crossing) for crossing, _ in watch.begun.values()])
    stepped_out = 0
    for car in cars:
        inside = (positions(people) - positions(car)) * np.exp(-1j * car["heading"])
        assert not (
            (np.abs(inside.real) < car["length"] / 2 + 0.2) & (np.abs(inside.imag) < car["width"] / 2 + 0.2)
        ).any()
        stepped_out += (np.abs(starts - positions(car) - 4 * np.exp(1j * car["heading"])) < 3).sum()
    assert stepped_out > 0.15 * len(starts)  # from 4% of the sidewalk


@pytest.mark.parametrize(("y", "heading", "slows"), [(-4.5, 0.0, False), (-1.75, math.pi / 2, True)])
def test_a_driver_stops_for_somebody_in_the_road_but_not_on_the_sidewalk(y, heading, slows):
    simulation = Simulation(street(), EpisodeSettings(vehicles=1))
    simulation.apply(Enter(0, 1, draw_body("car", 0, 1), Pose(10, -1.75, 0, 0, 12), "normal"))
    simulation.apply(Enter(0, 2, draw_body("pedestrian", 0, 2), Pose(100, y, 0, heading), None))
    play(simulation, [], 200)
    car = simulation.backend.actor(1)
    assert (92 < car["x"] < 97 and car["speed"] == 0) if slows else car["x"] > 230


def test_a_struck_pedestrian_is_cleared_and_replaced():
    simulation = Simulation(street(), EpisodeSettings(vehicles=0, pedestrians=1, wreck_seconds=3))
    populate(simulation)
    person = simulation.backend.actor(FIRST_PEDESTRIAN_ID)
    simulation.apply(Enter(0, 1, draw_body("car", 0, 1), Pose(person["x"] - 4, person["y"], 0, 0, 15), None))
    event_log = EventLog()
    play(simulation, [PedestrianSpawner(simulation), event_log], 60)
    told = [(event["kind"], event["actors"][-1] - FIRST_PEDESTRIAN_ID) for event in event_log.events]
    assert [event for event in told if event[1] >= 0] == [("collision", 0), ("leave", 0), ("enter", 1)]


def test_people_follow_the_stack_and_come_and_go_out_of_its_sight():
    route = generate_routes(load_map("town"), 1, 0)[0]
    simulation, rows, _, crashes = simulate(600, route, stack="basic", vehicles=20, pedestrians=30)
    assert (simulation.status, crashes) == ("completed", [])
    ego, people = positions(rows[rows["id"] == 0]), rows[rows["kind"] == PEDESTRIAN]
    assert set(np.bincount(people["tick"])) == {30}
    changes = [done for done in simulation.timeline if done.tick > 0 and done.actor >= FIRST_PEDESTRIAN_ID]
    assert len(changes) > 20
    for done in changes:
        row = people[people["id"] == done.actor][-1 if isinstance(done, Leave) else 0]
        assert abs(positions(row) - ego[row["tick"]]) > 100
    assert (np.abs(positions(people) - ego[people["tick"]]) < 100).mean() > 0.25


def test_pedestrians_leave_the_vehicles_ids_and_places_alone():
    timelines = [simulate(30, map="roundabout", vehicles=15, pedestrians=count)[0].timeline for count in (0, 20)]
    bare, peopled = ([done for done in timeline if done.actor < FIRST_PEDESTRIAN_ID] for timeline in timelines)
    assert bare[:15] == peopled[:15]
    assert bare[15].actor == peopled[15].actor == 16


def test_replay_is_identical_from_a_snapshot(tmp_path):
    settings = EpisodeSettings(stack="basic", vehicles=20, pedestrians=60, parked=3, traffic="mixed", duration=40)
    run_and_save(EpisodeSpec(settings, generate_routes(load_map("town"), 1, 0)[0]), tmp_path)
    assert replay(tmp_path, start=5.0)["identical"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"map": "highway", "pedestrians": 3}, "'3' needs sidewalks, and map 'highway' has none"),
        ({"pedestrians": 99999}, "--pedestrians '99999' is more than fit on map 'town'"),
        ({"map": "highway", "parked": 1}, "--parked '1' is more than fit on map 'highway': 0 do"),
    ],
)
def test_what_does_not_fit_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        check_settings(EpisodeSettings(**given))


def test_the_stated_room_for_people_is_there():
    road_map = street(100)
    assert simulate(1, road_map=road_map, vehicles=0, pedestrians=pedestrian_capacity(road_map))[1]["id"].max() == (
        FIRST_PEDESTRIAN_ID + 44
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_stated_room_for_parking_is_there_at_the_kerb_and_far_from_junctions(seed):
    road_map = load_map("town")
    route, room = generate_routes(road_map, 1, seed)[0], parking_capacity(road_map, with_stack=True)
    cars = parked_vehicles(road_map, EpisodeSettings(parked=room, seed=seed), route)
    at, points = np.array([complex(car.pose.x, car.pose.y) for car in cars]), road_map.roads.points
    assert len(cars) == room > 10
    assert np.sort(np.abs(at[:, None] - at))[:, 1].min() > APART - 2.5
    in_junctions = positions(points[road_map.roads.lanes["junction"][points["lane"]] >= 0])
    assert np.abs(at[:, None] - in_junctions).min() > APART - 3
    for car, centre in zip(cars, at, strict=True):
        point = points[np.abs(positions(points) - centre).argmin()]
        to_kerb = point["room_right"] + ((centre - positions(point)) / directions(point)).imag - car.body.width / 2
        assert to_kerb == pytest.approx(0.15, abs=0.01)
        assert (car.body.kind, car.style) == ("obstacle", None)


def test_a_group_on_the_sidewalk_does_not_hide_somebody_in_the_road():
    simulation = Simulation(street(), EpisodeSettings(vehicles=60))
    simulation.apply(Enter(0, 1, draw_body("car", 0, 1), Pose(10, -1.75, 0, 0, 12), "normal"))
    for actor, (x, y) in enumerate([(100, -1.75), *((x, -4.5) for x in range(50, 100))], 2):
        simulation.apply(Enter(0, actor, draw_body("pedestrian", 0, actor), Pose(x, y, 0, 0), None))
    play(simulation, [], 200)
    car = simulation.backend.actor(1)
    assert 92 < car["x"] < 97 and car["speed"] == 0
