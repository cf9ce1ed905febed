"""What the server has from CARLA's source: its gearbox, tyres, lights, signs, sidewalks and large maps."""

from contextlib import ExitStack
from itertools import groupby

import numpy as np
import pytest
from pytest import approx

pytest.importorskip("msgpack", reason="the carla extra is not installed")

from hdsim_carla.server.api import open_server
from hdsim_carla.server.blueprints import describe
from hdsim_carla.server.calls import perform
from hdsim_carla.server.protocol import Refusal
from hdsim_carla.server.snapshot import ALIVE, DORMANT, LIGHT_STATE, STATE_BYTES
from support import carla_maps
from support.opendrive import signal, signals

LINCOLN, WALKER = "vehicle.lincoln.mkz_2020", "walker.pedestrian.0001"


@pytest.fixture
def start(tmp_path):
    """Serves some OpenDRIVE as a level of that name, or without one as a generated world."""

    def serve(text=None, level=None):
        (path := tmp_path / f"{level}.xodr").write_text(text or carla_maps.street())
        server = stack.enter_context(open_server(port=0, map=path))
        if not level:
            perform(server, "copy_opendrive_to_file", (path.read_text(), None))
            perform(server, "load_new_episode", ("OpenDriveMap", True, 0))
        return server

    with ExitStack() as stack:
        yield serve


def spawn(server, name=LINCOLN, x=10.0, y=1.75, z=0.0, pitch=0.0, yaw=0.0, **attributes):
    return server.spawn(describe(name, attributes), ((x, y, z), (pitch, yaw, 0.0)), None)


def control(server, car, throttle=0.0, steer=0.0, brake=0.0, gear=None):
    fields = throttle, steer, brake, False, False, gear is not None, gear or 0
    perform(server, "apply_control_to_vehicle", (car.id, fields))


def after(server, actor, seconds):
    for _ in range(round(seconds / server.step)):
        server.tick()
    return server.world.state_of(actor).copy()


def retune(server, car, wheel=None, **changes):
    wheels = tuple(each._replace(**(wheel or {})) for each in car.physics.wheels)
    perform(server, "apply_physics_control", (car.id, car.physics._replace(wheels=wheels, **changes)))


def test_a_new_car_has_no_drive_for_two_and_a_half_seconds_unless_it_is_put_in_gear(start):
    server = start()
    waiting, shifted = spawn(server), spawn(server, x=100.0)
    control(server, waiting, 1.0)
    control(server, shifted, gear=1)
    server.tick()
    control(server, shifted, 1.0)
    assert after(server, shifted, 0.5).vx > 3.0
    assert after(server, waiting, 1.9)[["vx", "gear"]].item() == (0.0, 0)
    assert after(server, waiting, 0.3).vx > 0.5


@pytest.mark.parametrize(("friction", "lost"), [(0.0, 0.0), (0.5, 0.35 * 9.81), (3.5, 8.12)])
def test_tyres_pass_on_no_more_than_their_friction(start, friction, lost):
    server = start()
    retune(server, car := spawn(server), {"friction": friction}, drag=0.0)
    perform(server, "set_actor_target_velocity", (car.id, (25.0, 0.0, 0.0)))
    control(server, car, brake=1.0, steer=0.3 * (friction == 0.0))
    state = after(server, car, 1.0)
    assert (state.vx, state.y, state.yaw) == approx((25.0 - lost, 1.75, 0.0), abs=1e-3)


def test_gears_and_the_torque_curve_take_effect_and_idle_fields_are_named(start, capsys):
    server, speeds = start(), {}
    gearbox = {"gears": ((4.0, 0.5, 0.65), (1.0, 0.5, 0.65)), "torque_curve": ((0.0, 100.0),), "drag": 0.0}
    for gear in (1, 2, None):
        retune(server, car := spawn(server, y=-50.0 * len(speeds) - 50.0), clutch=3.0, **gearbox)
        control(server, car, gear=2)
        server.tick()
        perform(server, "set_actor_target_velocity", (car.id, (20.0, 0.0, 0.0)))
        control(server, car, 1.0, gear=gear)
        speeds[gear] = after(server, car, 0.5).vx
    assert speeds[2] == speeds[None] == approx(20.0 + 0.5 * (100.0 * 8.0 / 0.35 / 1700.0 - 0.12), abs=0.01)
    assert speeds[1] < 18.0 and "no effect on hdsim's server: clutch_strength." in capsys.readouterr().err


def sent_lights(server):
    rows = (
        np.frombuffer(server.world.snapshot(server.step), np.uint8).reshape(-1, STATE_BYTES).ravel().view(LIGHT_STATE)
    )
    return rows[np.isin(rows["id"], server.world.lights.states["id"])]


def test_each_head_has_an_actor_but_not_one_in_a_junction_without_a_controller(start):
    server = start(carla_maps.lit_crossroads())
    assert sent_lights(server)["signal_id"].tolist() == [b"1", b"5", b"2", b"3"]
    shown = []
    for _ in range(round(45.0 / server.step)):
        shown.append("".join("RYG"[state] for state in server.world.lights.states["state"]))
        server.tick()
    runs = [(states, round(len(list(ticks)) * server.step)) for states, ticks in groupby(shown)]
    assert runs[:4] == [("GGRR", 10), ("YYRR", 3), ("RRRR", 2), ("RRGR", 10)] and len(runs) == 9


def test_a_light_without_a_controller_is_sent_as_zeros_though_cars_at_it_see_green(start):
    server = start(carla_maps.lone_light())
    state = after(server, spawn(server, x=55.0), 0.1)
    assert sent_lights(server)[["signal_id", "green", "red", "state"]].tolist() == [(b"", 0.0, 0.0, 0)]
    assert (state.at_light, state.light_state) == (True, 2)


def test_speed_signs_and_painted_stops_are_actors(start):
    objects = '<object id="1" name="Speed_60" s="30" t="-4"/><object id="2" name="Stencil_STOP" s="90" t="-1.75"/>'
    sign = signal(3, 274, 150, extra='subtype="30" value="30" unit="km/h"')
    server = start(carla_maps.street(extra=f"<objects>{objects}</objects>{signals(sign)}"), "level")
    signs = {each.type: each.transform[0][0] for each in server.world.actors.values() if "traffic." in each.type}
    assert signs == approx({"traffic.speed_limit.60": 30, "traffic.speed_limit.30": 150, "traffic.stop": 90}, abs=3.0)


def test_nothing_spawns_inside_a_sidewalk_or_a_slope(start):
    server = start(carla_maps.street(grade=0.15))
    for refused in (
        {"name": WALKER, "y": 5.0, "z": 1.5 + 0.93 + 0.15},
        {"name": "vehicle.tesla.cybertruck", "z": 1.65},
    ):
        with pytest.raises(Refusal, match="collision at spawn position"):
            spawn(server, **refused)
    spawn(server, "vehicle.tesla.cybertruck", z=1.65, pitch=8.5)
    assert after(server, spawn(server, WALKER, y=5.0, z=2.8), 1.0).z == approx(1.5 + 0.93 + 0.1524, abs=1e-3)


@pytest.mark.parametrize(("level", "name"), [(None, "static.unknown"), ("Town01", "static.sidewalk")])
def test_a_kerb_is_reported_once_by_its_name(start, level, name):
    server = start(level=level)
    car, heard = spawn(server, yaw=15.0), []
    sensor = server._sensors[server.spawn(describe("sensor.other.collision"), ((0, 0, 0), (0, 0, 0)), car.id).id]
    server._publish = lambda contacts: heard.extend(sensor.read(contacts, server.step, 9.81))
    perform(server, "set_actor_target_velocity", (car.id, (8.0, 0.0, 0.0)))
    after(server, car, 1.5)
    assert [(other[0], other[2].id) for _, (_, other, _) in heard] == [(0, name)]


@pytest.mark.parametrize(("level", "status", "x"), [("Town12", DORMANT, 2500.0), ("Town05", ALIVE, 2510.0)])
def test_far_from_the_hero_on_a_large_map_a_car_stays_put_and_keeps_its_velocity(start, level, status, x):
    server = start(level=level)
    spawn(server, role_name="hero")
    perform(server, "set_actor_target_velocity", ((far := spawn(server, x=2500.0)).id, (10.0, 0.0, 0.0)))
    state = after(server, far, 1.0)
    assert (state.status, state.x, state.vx) == approx((status, x, 10.0), abs=0.2)
