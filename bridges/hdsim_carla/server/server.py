"""The server's state from one episode to the next, its clock, and what it sends out each frame."""

import math
import secrets
import struct
import time
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.errors import InputError, suggest
from hdsim.roads.builtin import BUILTIN_NAMES, is_builtin
from hdsim.roads.load import load_map, map_from_text
from hdsim.roads.road_map import RoadMap
from hdsim.routes.select import map_of, maps_in
from hdsim_carla.server import wire
from hdsim_carla.server.actors import NOTHING, Actor
from hdsim_carla.server.blueprints import COLLISION, GNSS, IMU, describe
from hdsim_carla.server.driving import GRAVITY
from hdsim_carla.server.engine_world import EngineWorld
from hdsim_carla.server.network import Network
from hdsim_carla.server.options import ServerOptions
from hdsim_carla.server.sensors import Sensor, geo_reference
from hdsim_carla.server.values import Description, Transform, WorldSettings
from hdsim_carla.server.wire import Refusal
from hdsim_carla.server.world import Contact, ServerWorld
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.traffic.initial_vehicles import check_room
from hdsim_sim.traffic.parked import check_parking
from hdsim_sim.traffic.pedestrian_spawner import check_sidewalks
from hdsim_sim.written_styles.style_set import gather_styles

SENT_MAP = "OpenDriveMap"  # what a client loads after it has sent OpenDRIVE

FREE_STEP = 0.05  # s, when the settings fix none
CLEAR_NOON = (5.0, 0.0, 0.0, 10.0, -1.0, 45.0, 2.0, 0.75, 0.1, 0.0, 1.0, 0.03, 0.0331, 0.0)
REMEMBERED = 10_000  # destroyed actors
_IDLE_SECONDS = 1.0
_EPISODE = struct.Struct("<Qdf3iI")


class Maps:
    """The built-in maps, and the file or the folder of files that `source` names."""

    def __init__(self, source: str, signals: str) -> None:
        self._signals = signals
        self._sent: RoadMap | None = None
        path = Path(source).expanduser()
        own = maps_in(path) if not is_builtin(source) and path.is_dir() else [source]
        self.first = load_map(own[0], signals)
        self._sources = list(dict.fromkeys([*own, *BUILTIN_NAMES]))

    @property
    def names(self) -> list[str]:
        return [Path(source).stem for source in self._sources]

    def receive(self, opendrive: str) -> None:
        try:
            self._sent = map_from_text(opendrive, SENT_MAP, self._signals)
        except InputError as error:
            raise Refusal(f"opendrive could not be correctly parsed: {error}") from None

    def load(self, name: str) -> RoadMap:
        if name.rpartition("/")[2] == SENT_MAP and self._sent:
            return self._sent
        if source := map_of(name, self._sources):
            return load_map(source, self._signals)
        raise Refusal(f"Map '{name}' not found. {suggest(name, self.names)}")


class Server:
    def __init__(self, network: Network, options: ServerOptions, traffic: EpisodeSettings) -> None:
        self.network, self.maps = network, Maps(traffic.map, traffic.signals)
        self._options, self._traffic, self._style_set = options, traffic, gather_styles(traffic)
        self.settings, self.frame, self.stream = WorldSettings(), 0, network.open_stream()
        self.traffic_managers: dict[int, str] = {}  # hosts by port
        self.traffic_manager_port = 0  # the last that a client asked about
        self.gone: dict[int, Actor] = {}  # the Traffic Manager asks about actors just destroyed, and dies of an error
        self._sensors: dict[int, Sensor] = {}
        self._ids, self._episodes = count(1), count(secrets.randbits(48))
        self._next_tick = 0.0
        self.load(self.maps.first)

    @property
    def step(self) -> float:
        return float(self.settings.step[-1]) or FREE_STEP

    def load(self, road_map: RoadMap) -> None:
        """Start a new episode. If that fails, the old one goes on."""
        check_sidewalks(road_map, self._traffic)
        check_parking(road_map, self._traffic, False)
        check_room(road_map, self._traffic)
        engine = EngineWorld(road_map, self._traffic, self._style_set, self._options.control_delay)
        world = ServerWorld(road_map, engine, self._options, self._ids)
        if self.frame:
            world.departed += self.world.actors.values()
        self.world: ServerWorld = world
        self.episode, self.seconds = next(self._episodes), 0.0
        self.weather: tuple[float, ...] = CLEAR_NOON
        self.gravity, self._reference = GRAVITY, geo_reference(road_map.opendrive)
        self._publish([])

    def warm_up(self) -> None:
        """Load every kernel now, since a client's call would time out while one compiles."""
        world, name = self.world, "vehicle.audi.a2"
        world.spawn(world.new_actor(describe(name), None), ((0.0, 0.0, -1e3), NOTHING))
        self.tick()
        self.load(world.road_map)

    def spawn(self, description: Description, transform: Transform, parent: int | None) -> Actor:
        actor = self.world.new_actor(description, parent)
        sensor = Sensor(actor) if actor.type in (COLLISION, GNSS, IMU) else None
        self.world.spawn(actor, transform)
        if sensor:
            self._sensors[actor.id], sensor.stream = sensor, self.network.open_stream()
            actor.token = self.network.token(sensor.stream)
        return actor

    def destroy(self, actor: int) -> None:
        self.world.destroy(self.world.find(actor))
        self._forget_destroyed()

    def _forget_destroyed(self) -> None:
        while self.world.departed:
            actor = self.world.departed.pop()
            self.gone[actor.id] = actor
            if len(self.gone) > REMEMBERED:
                del self.gone[next(iter(self.gone))]
            if sensor := self._sensors.pop(actor.id, None):
                self.network.close_stream(sensor.stream)

    def tick(self) -> int:
        contacts = self.world.tick(self.step)
        self.seconds += self.step
        self._publish(contacts)
        return self.frame

    def run(self) -> None:
        """An asynchronous world keeps to real time, while anybody is connected to it."""
        while True:
            if self.settings.synchronous or not self.network.has_subscribers(self.stream):
                self.network.poll(_IDLE_SECONDS)
                continue
            if (now := time.monotonic()) >= self._next_tick:
                self._next_tick = max(self._next_tick, now - self.step) + self.step
                self.tick()
            self.network.poll(self._next_tick - time.monotonic())

    def _publish(self, contacts: list[Contact]) -> None:
        self.frame += 1
        self._forget_destroyed()
        states = _EPISODE.pack(self.episode, time.time(), self.step, 0, 0, 0, 0) + self.world.snapshot(self.step)
        message = wire.stream_message(wire.EPISODE_STATE, self.frame, self.seconds, (0.0,) * 6, states)
        self.network.publish(self.stream, message, keep=True)
        for sensor in self._sensors.values():
            if self.network.has_subscribers(sensor.stream):
                self._sense(sensor, contacts)

    def _sense(self, sensor: Sensor, contacts: list[Contact]) -> None:
        actor, parent = sensor.actor, sensor.actor.parent
        if actor.type == GNSS and sensor.is_due(self.step):
            self._report(sensor, wire.GNSS_DATA, sensor.read_gnss(self._reference))
        elif actor.type == IMU:
            reading = sensor.read_imu(*self._motion_of(actor), self.step, self.gravity)
            if sensor.is_due(self.step):
                self._report(sensor, wire.IMU_DATA, reading)
        elif actor.type == COLLISION and parent:
            for one, two, x, y in contacts:
                other, sign = (two, 1.0) if one == parent.id else (one, -1.0)
                if parent.id in (one, two) and other in self.world.actors:
                    event = parent.on_the_wire(), self.world.actors[other].on_the_wire(), (sign * x, sign * y, 0.0)
                    self._report(sensor, wire.COLLISION_DATA, event)

    def _motion_of(self, actor: Actor) -> tuple[Any, float]:
        """The velocity and yaw rate of something that is mounted on a body, perhaps by way of other things."""
        carrier = actor
        while carrier.parent:
            carrier = carrier.parent
        if carrier.slot is None:
            return np.zeros(3), 0.0
        state, (x, y, _) = self.world.state_of(carrier), actor.transform[0]
        rate = math.radians(state.wz)
        return np.array([state.vx - rate * (y - state.y), state.vy + rate * (x - state.x), state.vz], float), rate

    def _report(self, sensor: Sensor, kind: int, data: Any) -> None:
        location, rotation = sensor.actor.transform
        message = wire.stream_message(kind, self.frame, self.seconds, (*location, *rotation), wire.pack(data))
        self.network.publish(sensor.stream, message)
