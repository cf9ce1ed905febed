"""The real client against the server. Signs, units and origins are held to the client's own map and transforms."""

import math
import socket
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from hdsim.roads.load import load_map
from support.carla import run_client, serving
from support.opendrive import cubic, document, lane, road, section

PROGRAMS = Path(__file__).with_name("programs.py")
LINCOLN = "vehicle.lincoln.mkz_2020"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    rise = f"<elevationProfile>{cubic('elevation', 5.0, 0.08)}</elevationProfile>"
    hill = document(road(1, 300, section(lane(1), lane(-1)), extra=rise, at=10 + 20j, heading=math.radians(30)))
    header = 'revMinor="7"><geoReference><![CDATA[+lat_0=49 +lon_0=8]]></geoReference></header>'
    path = tmp_path_factory.mktemp("maps") / "hill.xodr"
    path.write_text(hill.replace('revMinor="7"/>', header))
    with serving("--map", path) as running:
        yield running


@pytest.fixture(scope="module")
def results(server):
    names = "poses driving bodies crashes sensors lights episodes refusals"
    return run_client(PROGRAMS, server.port, *names.split(), timeout=300)


@pytest.fixture
def found(results, request):
    """What the program found whose name the test's starts with."""
    result = results[request.node.name.split("_")[1]]
    assert isinstance(result, dict), result
    return result


def test_poses_of_spawn_points_are_the_maps_waypoints(found):
    assert found["name"] == "Carla/Maps/hill" and len(found["spawn_gaps"]) > 15
    assert np.array(found["spawn_gaps"]) == approx(np.tile([0.0, 0.0, 0.5], (len(found["spawn_gaps"]), 1)), abs=0.06)
    assert max(abs(math.remainder(yaw, 360.0)) for yaw in found["spawn_yaws"]) < 0.01


def test_poses_settle_on_a_slope_with_the_origin_on_the_ground(found):
    assert 0.4 < found["fell"] < 0.55
    assert found["gap"] == approx([0.0, 0.0, 0.0], abs=0.01)
    assert found["facing"][0] == approx(found["facing"][1], abs=1e-3) and found["facing"][0][2] > 0.07
    assert found["box"] == approx([-0.289, 0.0, 1.2155], abs=1e-3)
    assert found["walker_height"] == approx(0.93, abs=0.01)
    assert found["ground"] == [approx(0.0, abs=0.01), "Roads"] and found["no_ground"] is None


def test_poses_of_wheels_are_in_world_centimetres(found):
    assert np.array(found["wheels"]) == approx(np.array([[1.85, -1], [1.85, 1], [-1.85, -1], [-1.85, 1]]), abs=0.1)
    assert found["locks"] == [70.0, 70.0, 0.0, 0.0]


def test_driving_responds_about_as_carlas_lincoln(found):
    """At 10 m/s, PDM-Lite's fit to CARLA gives 5.0 m/s² at full throttle, and its controller holds speed with 0.33."""
    accel = found["accel"]
    assert accel["full"] == approx(5.0, abs=0.6) and accel["wild"] == approx(accel["full"], abs=0.01)
    assert accel["holding"] == approx(0.0, abs=0.2)
    assert accel["coasting"] == approx(-1.9, abs=0.2)
    assert accel["braking"] == approx(accel["coasting"] - 4.0, abs=0.05)
    assert accel["hand_brake"] == approx(accel["coasting"] - 4.8, abs=0.05)
    assert found["first_tick"] == approx(0.05 * 6.9, abs=0.01)


def test_driving_with_positive_steer_turns_right_in_degrees_a_second(found):
    by_yaw, reported = found["turn"]
    assert reported == approx(by_yaw, rel=0.01) and found["went_right"] and found["steer"] == approx(0.1)
    assert reported == approx(math.degrees(10.0 * 0.1 * 0.368 / 1.327), rel=0.1)  # PDM-Lite's bicycle
    left, right, rear = found["wheel_angles"]
    assert right == approx(7.0 * 0.86, abs=0.1) and 0.9 * right < left < right and rear == 0.0


def test_driving_by_other_means(found):
    backing, ackermann, cruising, pushed = found["velocities"]
    assert backing[1] < -2.0 and abs(backing[0]) < 1e-6
    assert ackermann == approx([0.0, 4.0, 0.0], abs=0.1)
    assert cruising == approx([0.0, 7.0, 0.0], abs=1e-3)
    assert pushed == approx([0.0, 4.9, 0.0], abs=0.05)
    assert found["spun"] == approx(92.0, abs=0.01)


def test_bodies_are_spawned_placed_and_destroyed(found):
    assert "collision at spawn position" in found["overlap"]
    assert found["placed"] == approx([20.0, -600.0, 0.0, 135.0], abs=1e-3)
    assert found["hidden"] == approx([0.0, -500.0, -50.0], abs=1e-3)
    assert found["walker"] == approx([0.0, -1.5, 0.0, -90.0, 1.5], abs=1e-3)
    assert (found["mass"], found["destroyed"], found["walkers_left"]) == (2500.0, [True, False], 0)
    assert found["bike"] == [2, "bicycle"]


def test_bodies_in_a_batch_succeed_or_fail_each_by_itself(found):
    spawned, overlapping, lit, not_a_walker, absent = found["errors"]
    assert spawned == lit == "" and "collision" in overlapping and "not a walker" in not_a_walker
    assert "could not be found" in absent
    assert (found["throttle"], found["lamps"], found["frames"]) == (0.75, True, 2)


@pytest.mark.parametrize("other", [LINCOLN, "static.prop.container", "walker.pedestrian.0001"])
def test_crashes_are_reported_and_nothing_passes_through(found, other):
    crash = found[other]
    assert crash["least_gap"] > -0.02 and crash["ids"] == [True, True]
    mass = {LINCOLN: 850.0, "static.prop.container": 1700.0, "walker.pedestrian.0001": 76.4}[other]
    assert crash["impulse"] == approx([-20.0 * mass, 0.0, 0.0], rel=0.03, abs=1.0)


def test_crashes_wreck_nothing_of_a_clients(found):
    assert found["static.prop.container"]["x"] == 12.0 and abs(found["static.prop.container"]["speed"]) < 0.01
    assert found[LINCOLN]["speed"] > 5.0 and found["backs_out"] < -3.0


def test_sensors_miss_no_frame(found):
    assert found["frames"] == [list(range(20)), list(range(20)), [0, 5, 10, 15]]


def test_sensors_agree_with_the_clients_map_and_transforms(found):
    assert found["fix"][0] == approx(found["fix"][1], abs=1e-6) and found["fix"][0][0] == approx(49.0, abs=0.02)
    assert found["mounted"][0] == approx(found["mounted"][1], abs=1e-3)
    assert found["right"][0] == approx(found["right"][1], abs=1e-4)
    assert found["biased"] == approx(3.0)
    rate = math.radians(found["yaw_rate"])
    assert rate > 0.3 and found["gyroscope"] == approx([0.0, 0.0, rate], abs=1e-4)
    assert found["accelerometer"] == approx([0.0, 8.0 * rate, 9.81], abs=0.4)
    assert found["compass"][0] == approx(found["compass"][1] + 90.0, abs=1e-3)


def test_lights_stand_where_the_files_signals_do(found):
    assert found["ids"][0] == found["ids"][1] and len(found["ids"][0]) > 15
    assert found["stop_lanes"] == found["signal_lanes"]
    assert found["stop_signs"] >= 7 and all(1.5 <= setback <= 4.0 for setback in found["setbacks"])


def test_lights_take_turns_by_their_times_and_can_be_frozen(found):
    runs = [(state, len(list(ticks))) for state, ticks in groupby(shown[0] for shown in found["cycle"])]
    assert runs == [("G", 9), ("Y", 5), ("R", 19), ("G", 7)]
    assert "G" in found["cycle"][20] and set(found["cycle"][14]) == {"R"}
    assert found["frozen"] == ["Yellow", True, 0.5]
    assert (found["near"], found["far"]) == ([True, "Yellow", True], [False, "Green"])
    assert found["limit"] == approx(3.6 * load_map("town").network.roads[str(found["road"])].speed.values[0])


def test_episodes_step_as_set(found):
    assert np.array(found["steps"]) == approx(np.array([[0.25, 2.5], [0.01, 0.1], [0.05, 0.5]]), abs=1e-4)
    assert (found["rain"], found["version"], found["second_client"]) == (40.0, "0.9.16", [0, True])


def test_episodes_are_loaded_by_name_or_from_text(found):
    assert found["sent"] == ["Carla/Maps/OpenDriveMap", True, True, []]
    assert found["still_synchronous"] and found["free"] == [False, True]
    assert found["maps"][:2] == ["/Game/Carla/Maps/hill", "/Game/Carla/Maps/town"]


def test_refusals_name_their_cause(found, server):
    assert all(cause in (message or "") for cause, message in found.items()), found
    assert "'add_actor_angular_impulse'" in server.log() and "draw_debug_shape" not in server.log()
    assert "Traceback" not in server.log()


def test_the_server_outlives_nonsense_and_dead_clients(server):
    for nonsense in (b"GET / HTTP/1.1\r\n\r\n", b"\x94" + b"\x91" * 5000, b"\x94\x00\x01\xc1", b"\x94\x01\x02\x03\x04"):
        with socket.create_connection(("127.0.0.1", server.port), timeout=30.0) as connection:
            connection.sendall(nonsense)
            assert connection.recv(1) == b""
    dying = """
        import carla, os, sys
        client = carla.Client("127.0.0.1", int(sys.argv[1]))
        client.set_timeout(30.0)
        world = client.get_world()
        world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=0.05))
        before = len(world.get_actors().filter("vehicle.*"))
        audi = world.get_blueprint_library().find("vehicle.audi.a2")
        world.spawn_actor(audi, world.get_map().get_spawn_points()[before])
        world.tick()
        print(before, flush=True)
        os._exit(0)
    """
    with socket.create_connection(("127.0.0.1", server.port)) as halfway:
        halfway.sendall(b"\x94\x00\x01\xa7vers")
        assert run_client(dying, server.port) + 1 == run_client(dying, server.port)
    assert "nested too deeply" in server.log()
