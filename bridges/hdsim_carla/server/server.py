"""The server's state from one episode to the next, its clock, and what it sends out each frame."""

import secrets
import struct
import time
from itertools import count
from pathlib import Path

import msgpack

from hdsim.errors import InputError, suggest
from hdsim.roads.builtin import BUILTIN_NAMES, is_builtin
from hdsim.roads.load import load_map, map_from_text
from hdsim.roads.road_map import RoadMap
from hdsim.routes.select import map_of, maps_in
from hdsim_carla.level import SENT_MAP, file_id
from hdsim_carla.server.blueprints import COLLISION, GNSS, IMU, describe
from hdsim_carla.server.dynamics import GRAVITY
from hdsim_carla.server.engine_world import EngineWorld
from hdsim_carla.server.level_objects import light_heads
from hdsim_carla.server.network import Network
from hdsim_carla.server.physics import Detuning
from hdsim_carla.server.protocol import EPISODE_STATE, Description, Refusal, Transform, WorldSettings, stream_message
from hdsim_carla.server.sensors import Sensor, geo_reference
from hdsim_carla.server.world import NOTHING, Actor, Contact, ServerWorld
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.traffic.parked import check_parking
from hdsim_sim.traffic.pedestrian_spawner import check_sidewalks
from hdsim_sim.traffic.vehicle_spawner import check_vehicle_capacity
from hdsim_sim.written_styles.style_set import gather_styles

FREE_STEP = 0.05  # s, when the settings fix none
CLEAR_NOON = (5.0, 0.0, 0.0, 10.0, -1.0, 45.0, 2.0, 0.75, 0.1, 0.0, 1.0, 0.03, 0.0331, 0.0)
REMEMBERED = 10_000  # destroyed actors that are kept in `gone`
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
    def __init__(self, network: Network, detuning: Detuning, traffic: EpisodeSettings) -> None:
        self.network, self.maps = network, Maps(traffic.map, traffic.signals)
        self._detuning, self._traffic, self._style_set = detuning, traffic, gather_styles(traffic)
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
        check_vehicle_capacity(road_map, self._traffic)
        signals = self._traffic.signals
        heads = light_heads(road_map, from_file=signals != "none")
        working = {head.id for head in heads if head.junction is not None}
        unlit = tuple(name for name in road_map.signal_ids if file_id(name) not in working)
        as_driven = map_from_text(road_map.opendrive, road_map.name, signals, unlit) if unlit else road_map
        engine = EngineWorld(as_driven, self._traffic, self._style_set, self._detuning.control_delay)
        world = ServerWorld(road_map, heads, engine, self._detuning, self._ids)
        if self.frame:
            world.departed += self.world.actors.values()
        self.world: ServerWorld = world
        self.episode, self.seconds = next(self._episodes), 0.0
        self.weather: tuple[float, ...] = CLEAR_NOON
        self.gravity, self._reference = GRAVITY, geo_reference(road_map.opendrive)
        self._publish([])

    def warm_up(self) -> None:
        """Load every kernel now, since a client's call would time out while one compiles."""
        self.spawn(describe("vehicle.audi.a2"), ((0.0, 0.0, -1e3), NOTHING), None)
        self.tick()
        self.load(self.world.road_map)

    def spawn(self, description: Description, transform: Transform, parent: int | None) -> Actor:
        actor = self.world.new_actor(description, parent)
        sensor = Sensor(actor, self.world, self._reference) if actor.type in (COLLISION, GNSS, IMU) else None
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
        self.world.stream_tiles(self.settings)
        contacts = self.world.tick(self.step)
        sensors = (sensor.actor for sensor in self._sensors.values())
        contacts += self.world.kerb_strikes({each.parent for each in sensors if each.type == COLLISION and each.parent})
        self.seconds += self.step
        self._publish(contacts)
        return self.frame

    def run(self) -> None:
        """Serve for ever. An asynchronous world keeps to real time while anybody is connected to it."""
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
        message = stream_message(EPISODE_STATE, self.frame, self.seconds, (0.0,) * 6, states)
        self.network.publish(self.stream, message, keep=True)
        for sensor in self._sensors.values():
            if self.network.has_subscribers(sensor.stream):
                location, rotation = sensor.actor.transform
                for kind, data in sensor.read(contacts, self.step, self.gravity):
                    message = stream_message(kind, self.frame, self.seconds, location + rotation, msgpack.packb(data))
                    self.network.publish(sensor.stream, message)
