"""Conformance tests of what the bridge needs of a CARLA server, which run on the server's own map in about a minute."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import draw_body
from hdsim.engine.kinds import EGO_ID, PEDESTRIAN
from hdsim.engine.state import COLLISION, LEAVE
from hdsim.errors import WorldError
from hdsim.jit import Table
from hdsim.recording.trace import TRACE
from hdsim.roads.load import load_map
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT_NAMES
from hdsim.routes.generate import generate_routes
from hdsim_carla.backend.backend import CarlaBackend
from hdsim_carla.backend.blueprint_matching import HERO_ROLE, OWN_ROLE
from hdsim_carla.backend.connection import connect
from hdsim_carla.backend.coordinates import Offset, transform_of
from hdsim_carla.backend.lights import is_readable
from hdsim_carla.backend.maps import with_server_map
from hdsim_carla.level import file_id, file_lights
from hdsim_sim.backends import open_session
from hdsim_sim.ego import ego_body
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.hooks import Hook, play
from hdsim_sim.running import populate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Drive, Enter, SetLight
from hdsim_sim.traffic.vehicle_spawner import TrafficSpawner

CAR = 1
RUNWAY = 45  # m of straight lane that the cases use


class Finding(NamedTuple):
    case: str
    passed: bool
    measured: str


class ConformanceCase(Hook):
    """A simulation in the server's world, which keeps its rows and events."""

    def __init__(self, simulation: Simulation, start: Callable[[], list[Hook]]) -> None:
        assert isinstance(simulation.backend, CarlaBackend)
        self.simulation, self.backend, self._start = simulation, simulation.backend, start
        self.hooks: list[Hook] | None = None
        self.events: list[Any] = []
        self._rows: list[Table] = []

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        self.events += list(events)
        self._rows.append(rows.view(np.uint8))
        return False

    def go(self, seconds: float, *hooks: Hook) -> Table:
        """Run for so many seconds, and return their TRACE rows."""
        self.hooks, self._rows = self._start() if self.hooks is None else self.hooks, []
        simulation = self.simulation
        play(simulation, [*self.hooks, *hooks, self], simulation.tick + round(seconds / simulation.settings.dt))
        return np.concatenate(self._rows).view(TRACE)

    def drive(self, actor: int, accel: float, steer: float, seconds: float) -> Table:
        self.simulation.apply(Drive(self.simulation.tick, actor, accel, steer))
        rows = self.go(seconds)
        return rows[rows["id"] == actor]

    def count(self, kind: int) -> int:
        return sum(event["kind"] == kind for event in self.events)


@contextmanager
def open_case(settings: EpisodeSettings, road_map: RoadMap, **arguments: Any) -> Iterator[ConformanceCase]:
    with open_session(settings, road_map) as session:
        simulation = Simulation(session.road_map, session.settings, backend=session.make_backend, **arguments)
        case = ConformanceCase(simulation, session.start)
        connection = case.backend.connection
        with connection.doing("moving its spectator"):  # without a hero, a large map is simulated only around it
            spectator = case.backend.carla_world.get_spectator()
            found = spectator.get_transform()
            spectator.set_transform(
                transform_of(connection.carla, _runway(road_map, -10.0), Offset(0.0, 0.0, 0.0), 5.0)
            )
        try:
            yield case
        finally:
            with connection.doing("moving its spectator"):
                spectator.set_transform(found)


def _runway(road_map: RoadMap, ahead: float = 0.0) -> Pose:
    """A place on the straightest and flattest of the long lanes."""
    lanes = road_map.roads.lanes
    long = np.flatnonzero((lanes["junction"] < 0) & (lanes["usable_to"] - lanes["usable_from"] > RUNWAY + 5.0))
    stretches = [
        road_map.lane_points(lane)[5 : 5 + RUNWAY] for lane in long.tolist() or [int(lanes["length"].argmax())]
    ]
    points = min(stretches, key=lambda it: np.abs(it["curvature"]).sum() + np.ptp(it["z"]) - it["room_left"].min() / 99)
    x, y, z, cos, sin = (float(points[0][name]) for name in ("x", "y", "z", "cos", "sin"))
    return Pose(x + ahead * cos, y + ahead * sin, z, math.atan2(sin, cos))


def _lone_car(settings: EpisodeSettings, road_map: RoadMap) -> Iterator[Finding]:
    with open_case(settings, road_map) as it:
        start, world = _runway(road_map), it.backend.carla_world
        it.simulation.apply(Enter(0, CAR, draw_body("car", 0, CAR), start, None))
        stands = it.drive(CAR, 0.0, 0.0, 1.0)[-1]
        moved = math.hypot(stands["x"] - start.x, stands["y"] - start.y)
        turned = _turn(stands["heading"], start.heading)
        passed = moved < 0.3 and turned < 2.0 and abs(stands["z"] - start.z) < 0.4 and stands["speed"] == 0.0
        passed &= not it.backend.proxies.rows["dormant"].any()  # else the cases below would test hdsim's own engine
        yield Finding("A car stands where it was put", passed, f"{moved:.2f} m and {turned:.1f}° off")

        theirs = world.get_actor(it.backend.carla_id(CAR))
        placed = theirs.get_transform()
        centre = placed.transform(theirs.bounding_box.location)
        lane = world.get_map().get_waypoint(centre).transform
        aside = math.hypot(centre.x - lane.location.x, centre.y - lane.location.y)
        turned = _turn(math.radians(lane.rotation.yaw), math.radians(placed.rotation.yaw))
        measured = f"{aside:.2f} m, {turned:.1f}°"
        yield Finding("The client's map has it in its lane", aside < 0.3 and turned < 2.0, measured)

        for name, accel, seconds, wanted in (("speeds up", 2.0, 3.0, 6.0), ("holds its speed", 0.0, 2.0, 6.0)):
            it.drive(CAR, accel, 0.0, seconds)
            speed = float(it.backend.actor(CAR).speed)
            yield Finding(f"It {name}", abs(speed - wanted) < 0.8, f"{speed:.2f} m/s for {wanted:g}")

        angle = 0.05
        it.drive(CAR, 0.0, angle, 1.0)
        car = it.backend.actor(CAR)
        share = float(car.yaw_rate * car.vehicle.wheelbase / max(car.speed, 0.1) / angle)
        yield Finding("It steers left as far as asked", 0.7 < share < 1.3, f"{share:.0%} of the turn")

        expected = float(car.speed) / 4.0
        stopped = it.drive(CAR, -4.0, -angle, 3.0)["speed"] == 0.0
        took = float(np.argmax(stopped) * settings.dt) if stopped.any() else math.inf
        yield Finding("It brakes to a stop", abs(took - expected) < 0.5, f"{took:.1f} s for {expected:.1f}")


def _walker(settings: EpisodeSettings, road_map: RoadMap) -> Iterator[Finding]:
    with open_case(settings, road_map) as it:
        start = _runway(road_map)
        it.simulation.apply(Enter(0, CAR, draw_body("pedestrian", 0, CAR), start, None))
        it.drive(CAR, 1.4, 0.0, 1.0)
        end, goal = it.drive(CAR, 0.0, 0.0, 3.0)[-1], _runway(road_map, 0.7 + 1.4 * 3.0)
        missed = math.hypot(end["x"] - goal.x, end["y"] - goal.y)
        yield Finding("A walker goes where it is sent", missed < 1.0, f"{missed:.2f} m off after 4.9 m")


def _collision(settings: EpisodeSettings, road_map: RoadMap) -> Iterator[Finding]:
    with open_case(settings, road_map) as it:
        it.simulation.apply(Enter(0, EGO_ID, ego_body(settings.ego), _runway(road_map), None))
        parked = draw_body("car", 0, CAR)._replace(kind="obstacle")
        it.simulation.apply(Enter(0, CAR, parked, _runway(road_map, 14.0), None))
        it.drive(EGO_ID, 2.0, 0.0, 4.0)
        speeds = [float(event["value"]) for event in it.events if event["kind"] == COLLISION]
        measured = f"closing at {', '.join(f'{speed:.1f}' for speed in speeds) or 'nothing'}, for about 6 m/s"
        yield Finding("The collision sensor feels a crash", len(speeds) == 1 and 4.5 < speeds[0] < 7.5, measured)


def _lights(settings: EpisodeSettings, road_map: RoadMap) -> Iterator[Finding]:
    with open_case(settings, road_map) as it:
        total, unlit = len(it.simulation.roads.signals), it.simulation.road_map.unlit
        due = {light.id for light in file_lights(road_map)}
        missing = [name for name in unlit if file_id(name) in due]
        measured = f"{total} of {total + len(missing)}" + f", none for {', '.join(missing)}" * bool(missing)
        if others := [name for name in unlit if name not in missing]:
            measured += f". CARLA makes none for {', '.join(others)}, where drivers give way"
        yield Finding("Every signal has a light", not missing, measured)
        if lights := [light for heads in it.backend.lights.heads for light in heads if is_readable(light)]:
            it.go(settings.dt)
            for signal in range(total):
                it.simulation.apply(SetLight(it.simulation.tick, signal, "amber", 9.0))
            it.go(2.0 * settings.dt)
            count = sum(light.state == it.backend.connection.carla.TrafficLightState.Yellow for light in lights)
            seen = {LIGHT_NAMES[state] for state in it.simulation.world.lights["state"]}
            yield Finding("Lights can be set", count == len(lights) and seen == {"amber"}, f"{count} are yellow")


def _traffic(settings: EpisodeSettings, road_map: RoadMap) -> Iterator[Finding]:
    settings = settings.model_copy(update={"vehicles": 20, "stack": "basic"})
    with open_case(settings, road_map, route=generate_routes(road_map, 1, settings.seed)[0]) as it:
        populate(it.simulation)
        rows = it.go(30.0, TrafficSpawner(it.simulation))
        rows, lanes = rows[rows["kind"] < PEDESTRIAN], it.simulation.roads.lanes
        steady = rows[(rows["speed"] > 2.0) & (rows["indicator"] == 0) & (lanes["junction"][rows["lane"]] < 0)]
        aside = float(np.percentile(np.abs(steady["d"]), 95)) if len(steady) else math.inf
        yield Finding("Drivers keep their lanes", aside < 0.6, f"95% within {aside:.2f} m")
        speed, crashes = float(rows["speed"].mean()), it.count(COLLISION)
        measured = f"{speed:.1f} m/s, {crashes} collisions, {it.count(LEAVE)} left"
        yield Finding("Traffic flows, and nobody crashes", speed > 2.0 and crashes == 0, measured)


def _turn(heading: float, other: float) -> float:
    return abs(math.degrees((heading - other + math.pi) % math.tau - math.pi))


def _state(settings: EpisodeSettings) -> tuple[Any, int]:
    connection = connect(settings)
    with connection.doing("giving its state"):
        world = connection.client.get_world()
        if not (now := world.get_settings()).synchronous_mode:
            world.wait_for_tick(connection.timeout)
        ours = sum(actor.attributes.get("role_name") in (OWN_ROLE, HERO_ROLE) for actor in world.get_actors())
    return (now.synchronous_mode, now.fixed_delta_seconds, now.max_substeps), ours


def check(**flags: Any) -> Iterator[Finding]:
    """Run every conformance case. The flags are those of `hdsim carla check`."""
    settings = settings_from_flags(with_server_map({"backend": "carla", "vehicles": 1, "record": True, **flags}))
    road_map, found = load_map(settings.map), _state(settings)
    for case in (_lone_car, _walker, _collision, _lights, _traffic):
        try:
            yield from (each._replace(passed=bool(each.passed)) for each in case(settings, road_map))
        except WorldError as error:
            yield Finding(f"The case '{case.__name__.strip('_').replace('_', ' ')}' runs", False, str(error))
    left = _state(settings)
    measured = f"{max(left[1] - found[1], 0)} actors left, settings {'as before' if left[0] == found[0] else 'changed'}"
    yield Finding("The world is left as it was found", left[0] == found[0] and left[1] <= found[1], measured)
