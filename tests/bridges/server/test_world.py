"""The world behind the protocol, called without a client."""

import math
import socket
from contextlib import ExitStack, closing

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

msgpack = pytest.importorskip("msgpack", reason="the carla extra is not installed")

from hdsim.errors import InputError  # noqa: E402
from hdsim.roads.tables import GREEN, LEFT, RED, RIGHT  # noqa: E402
from hdsim_carla.server import network  # noqa: E402
from hdsim_carla.server.api import open_server  # noqa: E402
from hdsim_carla.server.blueprints import describe  # noqa: E402
from hdsim_carla.server.calls import CALLS, perform  # noqa: E402
from hdsim_carla.server.dynamics import LEFT_BLINKER, RIGHT_BLINKER  # noqa: E402
from hdsim_carla.server.protocol import Refusal  # noqa: E402
from support.opendrive import crossroads, document, road  # noqa: E402

LINCOLN = "vehicle.lincoln.mkz_2020"


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda **flags: stack.enter_context(open_server(port=0, **flags))


def spawn(server, name=LINCOLN, x=0.0, y=-500.0, yaw=0.0):
    return server.spawn(describe(name), ((x, y, 0.0), (0.0, yaw, 0.0)), None)


def control(server, actor, throttle=0.0, brake=0.0):
    perform(server, "apply_control_to_vehicle", (actor.id, (throttle, 0.0, brake, False, False, True, 1)))


def run(server, seconds):
    for _ in range(round(seconds / server.step)):
        server.tick()


def row(server, actor):
    return server.world.engine.actors[actor.slot]


def background(server):
    return [
        each for each in server.world.actors.values() if each.physics and each.attribute("role_name") == "background"
    ]


def test_drivers_queue_behind_a_clients_car(start, tmp_path):
    (path := tmp_path / "lane.xodr").write_text(document(road(1, 400)))
    server = start(map=path, vehicles=3)
    parked = spawn(server, x=390.0, y=1.75)
    run(server, 60.0)
    queue = sorted((row(server, each) for each in background(server)), key=lambda car: -car.x)
    assert [(car.speed, car.status) for car in queue] == [(0.0, 1)] * 3
    assert 5.0 < 390.0 - queue[0].x < 20.0 and server.world.state_of(parked).x == approx(390.0)


def test_indicators_go_both_ways(start):
    server = start(vehicles=20)
    car = spawn(server)
    for lamps, side in ((LEFT_BLINKER, LEFT), (RIGHT_BLINKER, RIGHT), (LEFT_BLINKER | RIGHT_BLINKER, 0)):
        perform(server, "set_vehicle_light_state", (car.id, (lamps,)))
        server.tick()
        assert row(server, car).indicator == side
    seen = set()
    for _ in range(20):
        run(server, 1.0)
        lamps = dict(perform(server, "get_vehicle_light_states", ()))
        seen |= {(int(row(server, each).indicator), lamps[each.id] & 48) for each in background(server)}
    assert seen == {(0, 0), (LEFT, LEFT_BLINKER), (RIGHT, RIGHT_BLINKER)}


def test_the_number_of_drivers_is_kept_whatever_clients_do(start):
    server = start(map="highway", vehicles=10)
    own = [spawn(server, x=10.0 * number) for number in range(3)]
    first = background(server)
    server.destroy(first[0].id)
    server.destroy(own[0].id)
    control(server, first[1], brake=1.0)
    for step in (0.1, 0.02, 0.1):
        perform(server, "set_episode_settings", (server.settings._replace(step=(True, step)),))
        run(server, 40.0 if step == 0.1 else 1.0)
    assert (
        len(background(server)) == 10
        and len({each.id for each in background(server)} - {each.id for each in first}) > 2
    )
    assert row(server, first[1]).speed == 0.0 and first[1].id in server.world.actors
    assert perform(server, "get_actor_bounding_box", (own[0].id,))[1] == approx((2.446, 0.9185, 0.745))


def test_a_reload_repeats_the_traffic(start):
    server, ends = start(vehicles=15, pedestrians=5, parked=3, traffic="mixed", seed=4), []
    for _ in range(2):
        perform(server, "load_new_episode", ("", False, 0))
        run(server, 10.0)
        ends.append(server.world.engine.simulation.trace_hash)
    kinds = [each.type.partition(".")[0] for each in server.world.actors.values()]
    assert ends[0] == ends[1] and (kinds.count("vehicle"), kinds.count("walker")) == (18, 5)


def test_drivers_see_lights_take_carlas_turns_until_a_client_sets_them(start):
    server = start()
    lights, signals = server.world.engine.world.lights, server.world.engine.roads.signals
    starts = [np.unique(signals["green_start"][signals["junction"] == each]) for each in signals["junction"]]
    firsts = signals["green_start"][[np.flatnonzero(signals["junction"] == each)[0] for each in signals["junction"]]]
    counts = np.array([len(each) for each in starts])
    turns = [np.searchsorted(*each) for each in zip(starts, signals["green_start"], strict=True)]
    turns = turns - np.array([np.searchsorted(*each) for each in zip(starts, firsts, strict=True)])
    ends = np.column_stack([np.full(len(signals), 10.0), np.full(len(signals), 13.0), 15.0 * counts])
    for _ in range(40):
        run(server, 2.35)
        into = (server.seconds + 1e-4 - 15.0 * turns) % ends[:, 2]
        expected = (into[:, None] >= ends).sum(axis=1)
        assert lights["state"].tolist() == expected.tolist()
        assert lights["until"] - server.seconds == approx(ends[range(len(ends)), expected] - into, abs=1e-3)
    perform(server, "freeze_all_traffic_lights", (True,))
    for shown, seen in ((0, RED), (2, GREEN)):
        for light in server.world.lights.states["id"].tolist():
            perform(server, "set_traffic_light_state", (light, shown))
        run(server, 30.0)
        assert set(lights["state"]) == {seen}


@pytest.mark.parametrize("rule", ["RHT", "LHT"])
def test_added_lights_have_volumes_across_their_lanes(start, tmp_path, rule):
    (path := tmp_path / "cross.xodr").write_text(document(*crossroads(wide="WSEN", rule=rule)))
    lights = [each for each in start(map=path).world.actors.values() if each.head is not None]
    centres = set()
    for light in lights:
        (x, y, _), (_, yaw, _) = light.transform
        centre = complex(x, y) + complex(*light.centre[:2]) * np.exp(1j * math.radians(yaw))
        centres.add((round(centre.real, 1), round(centre.imag, 1)))
        assert light.extent[0] == approx(3.5)
    side = 3.5 if rule == "RHT" else -3.5
    assert centres == {(-15.0, side), (15.0, -side), (side, 15.0), (-side, -15.0)}


def test_detuning(start):
    def accelerations(**flags):
        server = start(map="highway", **flags)
        cars = [spawn(server, y=-500.0 - 10.0 * number) for number in range(3)]
        for car in cars:
            control(server, car)
        run(server, 0.2)  # into gear
        for car, pedals in zip(cars, ((1.0, 0.0), (0.0, 0.0), (0.0, 0.5)), strict=True):
            perform(server, "set_actor_target_velocity", (car.id, (10.0, 0.0, 0.0)))
            control(server, car, *pedals)
        history = []
        for _ in range(3):
            server.tick()
            history.append([row(server, car).accel for car in cars])
        return np.array(history)

    full, coasting, braking = accelerations()[0]
    weak_full, weak_coasting, weak_braking = accelerations(engine_scale=0.7, brake_scale=1.3)[0]
    assert (weak_full - full, weak_coasting) == approx((-0.3 * 7.0 * 0.8, coasting))
    assert weak_braking - coasting == approx(1.3 * (braking - coasting))
    assert accelerations(drag_scale=1.3)[0, 1] == approx(1.3 * coasting)
    assert accelerations(control_delay=2)[:, 0] == approx([coasting, coasting, full], abs=0.05)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"engine_scale": -1}, "--engine-scale '-1': should be greater than 0"),
        ({"port": 70000}, "--port '70000'"),
        ({"map": "twon"}, "Did you mean 'town'"),
        ({"vehicles": 10**5}, "--vehicles '100000' is more than fit"),
        ({"map": "highway", "pedestrians": 5}, "--pedestrians"),
    ],
)
def test_bad_flags(flags, message):
    with pytest.raises(InputError, match=message), open_server(**{"port": 0} | flags):
        pass


def test_a_port_in_use(start):
    port = start(map="highway").network.port
    with pytest.raises(InputError, match=f"--port '{port}'"), open_server(port=port):
        pass


def test_a_client_that_never_reads_holds_nobody_up(start, monkeypatch):
    monkeypatch.setattr(network, "MAX_BACKLOG", 1 << 16)
    server = start(vehicles=30)
    with closing(socket.create_connection(("127.0.0.1", server.network.port), timeout=10.0)) as deaf:
        deaf.sendall(server.stream.to_bytes(4, "little"))
        while not server.network.has_subscribers(server.stream):
            server.network.poll(1.0)
        run(server, 100.0)
        (connection,) = server.network._connections
        assert 1 << 16 <= len(connection.outbox) < 1 << 17


def test_calls_sent_just_before_a_client_exits_are_carried_out(start):
    server = start(map="highway")
    cars = [spawn(server, x=10.0 * number) for number in range(5)]
    with socket.create_connection(("127.0.0.1", server.network.port)) as leaving:
        leaving.sendall(b"".join(msgpack.packb((0, 1, "destroy_actor", ((True,), car.id))) for car in cars))
    for _ in range(4):
        server.network.poll(0.05)
    assert not server.network._connections and all(car.id in server.gone for car in cars)


numbers = st.sampled_from([0, 1, -1.0, 0.5, 1e-300, 40.0, 1e7, -1e7, 1e300, math.nan, math.inf])
vectors = st.tuples(numbers, numbers, numbers)
flags = st.booleans()
arguments = st.one_of(
    numbers,
    flags,
    vectors,
    st.tuples(vectors, vectors),
    st.tuples(vectors, numbers, flags),
    st.tuples(*[numbers] * 5),
    st.tuples(numbers, numbers, numbers, flags, flags, flags, st.integers(-2, 2)),
    st.recursive(numbers | st.text(max_size=3), lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=4),
)


def test_no_call_with_any_arguments_breaks_the_world(start):
    server = start(vehicles=3)
    names = sorted(name for name in CALLS if name != "destroy_actor")
    actors = [
        spawn(server, name, x=4.0 * n)
        for n, name in enumerate(("walker.pedestrian.0001", LINCOLN, "static.prop.barrel"))
    ]
    actors += [
        server.spawn(describe("sensor.other.imu"), ((1, 0, 0), (0, 0, 0)), actors[1].id),
        *background(server)[:1],
    ]
    ids, accepted = [each.id for each in actors] + server.world.lights.states["id"][:1].tolist(), set()

    @settings(max_examples=80, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(arguments)
    def attempt(argument):
        for name in names:
            for args in (*((actor, argument) for actor in ids), (argument,)):
                try:
                    msgpack.packb(perform(server, name, args))
                    accepted.add(name)
                except Refusal as refusal:
                    assert name in str(refusal) and "internal error" not in str(refusal)
        server.tick()
        states = server.world.states[:6]
        assert all(np.isfinite(states[field]).all() for field in ("x", "y", "z", "yaw", "vx", "vy", "wz"))

    attempt()
    assert {
        "apply_control_to_vehicle",
        "set_actor_transform",
        "add_actor_impulse",
        "apply_control_to_walker",
    } <= accepted
