"""The bridge's parts that need no server."""

import math
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import draw_body
from hdsim.engine.external import NO_HIT, NO_SENSOR, READING, ExternalBackend
from hdsim.engine.state import COLLISION, WRECK
from hdsim.engine.weather import WEATHER
from hdsim.errors import InputError
from hdsim.jit import table
from hdsim.roads.load import map_text
from hdsim_carla.backend.blueprint_matching import measure
from hdsim_carla.backend.connection import CarlaConnection
from hdsim_carla.backend.coordinates import Offset, our_states, transform_of
from hdsim_carla.backend.maps import with_poles_grounded
from hdsim_carla.backend.session import substeps
from hdsim_evaluation import stress
from hdsim_evaluation.calibration.one_lane_roads import straights
from hdsim_evaluation.verdicts.verdict import judge_collisions

metres = st.floats(-3.0, 3.0)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(-3.14, 3.14), metres, metres, metres)
def test_the_clients_own_transform_puts_the_box_where_we_mean_it(heading, ahead, right, up):
    carla = pytest.importorskip("carla")
    transform = transform_of(carla, Pose(10.0, 20.0, 1.0, heading), Offset(ahead, right, up))
    centre, forward = transform.transform(carla.Location(ahead, right, up)), transform.get_forward_vector()
    assert (centre.x, -centre.y, centre.z) == pytest.approx((10.0, 20.0, 1.0), abs=1e-4)
    assert (forward.x, -forward.y) == pytest.approx((math.cos(heading), math.sin(heading)), abs=1e-5)
    at = transform.location
    ours = our_states(np.array([[at.x, at.y, at.z, transform.rotation.yaw, 1.0, 2.0]]), np.array([[ahead, right, up]]))
    assert [float(value[0]) for value in ours.values()] == pytest.approx([10, 20, 1, heading, 1, -2], abs=1e-4)


@pytest.mark.parametrize("dt", [0.01, 0.03, 0.05, 0.1, 0.15, 0.16, 0.2])
def test_substeps_cover_the_step_within_carlas_limits(dt):
    count, longest = substeps(dt)
    assert 1 <= count <= 16 and count * longest >= dt and longest < 0.0126


@pytest.mark.parametrize(
    ("client", "server", "advice"),
    [
        ("0.9.16", "0.9.16", None),
        ("0.9.15", "0.9.15-dirty", None),
        ("0.9.16", "d70247b", None),
        ("0.9.16", "0.9.15", "pip install carla==0.9.15"),
        ("0.9.16", "0.9.13-dirty", "Start a 0.9.16 server"),
        ("0.10.0", "0.10.0", "works with 0.9.15 and 0.9.16"),
    ],
)
def test_a_server_of_another_release_is_refused(client, server, advice):
    pytest.importorskip("carla")
    versions = SimpleNamespace(get_client_version=lambda: client, get_server_version=lambda: server)
    with pytest.raises(InputError, match=advice) if advice else nullcontext():
        CarlaConnection(versions, 1.0).check_release()


def test_a_vehicle_enters_in_the_gear_for_its_speed():
    """At 3,000 rpm these gears give 6.9, 13.7 and 27.5 m/s."""
    carla = pytest.importorskip("carla")
    physics = carla.VehiclePhysicsControl(max_rpm=6000.0, final_ratio=4.0)
    physics.forward_gears = [carla.GearPhysicsControl(ratio, 0.2, 0.5) for ratio in (4.0, 2.0, 1.0)]
    physics.wheels = [carla.WheelPhysicsControl(radius=35.0)] * 4
    box = carla.BoundingBox(carla.Location(), carla.Vector3D(2.0, 1.0, 1.0))
    model = measure(SimpleNamespace(type_id="car", bounding_box=box, get_physics_control=lambda: physics), "car", True)
    assert [model.gear_at(speed) for speed in (0.0, 6.5, 7.5, 13.0, 14.5, 40.0)] == [1, 1, 2, 2, 3, 3]


def test_roadside_poles_are_sent_to_carla_standing_on_the_ground():
    town = map_text("town")[1]
    assert with_poles_grounded(town) == town.replace('zOffset="2"', 'zOffset="0"') != town
    others = '<signal id="1" zOffset="5.5"/><signal id="2" zOffset="20"/><object id="3" zOffset="2"/>'
    assert with_poles_grounded(others) == others


class Fed(ExternalBackend):
    def advance(self):
        raise NotImplementedError


def bounce(hit):
    """The first car runs into the second within a step. By the reading both have slowed, and parted again."""
    mirror = Fed(straights(1, 1024.0, 90).roads, 4, 0.1, 0, WEATHER["clear"], 30.0)
    body = draw_body("car", 0, 1)._replace(length=4.0)
    mirror.spawn(1, body, Pose(100.0, 0.0, 0.0, 0.0, 10.0))
    mirror.spawn(2, body, Pose(104.5, 0.0, 0.0, 0.0, 0.0))
    readings = table(2, READING)
    readings[["id", "x", "vx", "hit"]] = [(1, 100.7, 4.0, hit), (2, 104.9, 6.0, NO_SENSOR)]
    mirror.sync(readings)
    return mirror, [event for event in mirror.take_events() if event["kind"] == COLLISION]


@pytest.mark.parametrize("hit", [NO_SENSOR, 2])
def test_a_crash_has_the_closing_speed_from_before_the_blow(hit):
    mirror, [crash] = bounce(hit)
    assert crash["value"] == pytest.approx(10.0) and mirror.actor(2)["status"] == WRECK


def test_a_collision_sensor_overrules_the_boxes():
    assert bounce(NO_HIT)[1] == []


def test_driving_into_the_scenery_is_the_stacks_fault():
    event = {"t": 3.0, "kind": "collision", "actors": [0, 9], "x": 1.0, "y": 2.0, "styles": ["stack", "none"]}
    event |= {"closing_speed": 4.0, "type": "obstacle", "place": "7", "scenery": True}
    episode = SimpleNamespace(events=[event], route=True, summary={"settings": {"dt": 0.1}})
    episode.trajectories = lambda start, end: pa.table({"id": [0, 9], "speed": [6.0, 0.0]})
    [failure] = judge_collisions(episode, forks=True)
    assert (failure["relative_speed"], failure["delta_v"]) == (6.0, 4.0)
    assert (failure["verdict"], failure["type"], failure["evidence"]["rule"]) == ("at_fault", "obstacle", "scenery")


def test_a_server_has_one_world(tmp_path):
    with pytest.raises(InputError, match="--workers 2 does not go with --backend carla"):
        stress(backend="carla", workers=2, out=tmp_path)
