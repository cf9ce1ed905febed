"""The CARLA backend's session: it puts the server in synchronous mode for an episode, and restores it afterwards."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from hdsim.errors import WorldError
from hdsim.metrics.route_monitor import is_second_edition
from hdsim.roads.load import map_from_text
from hdsim.roads.road_map import RoadMap
from hdsim.stack.loading import agent_file
from hdsim_carla.backend.backend import CarlaBackend, warm_up_bridge
from hdsim_carla.backend.blueprint_matching import FIRST_HERO, HERO, OWN_ROLE, BlueprintMatcher
from hdsim_carla.backend.connection import CONNECT_TIMEOUT, CarlaConnection, connect
from hdsim_carla.backend.external_actors import ExternalActors
from hdsim_carla.backend.lights import traffic_lights, with_lights
from hdsim_carla.backend.maps import load_on_server, with_server_map
from hdsim_sim.backends import BackendSession
from hdsim_sim.ego import ego_body
from hdsim_sim.hooks import Hook
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.user_stack import handle_for

SUBSTEP, MOST_SUBSTEPS = 0.01, 16  # s of a physics substep, as CARLA advises; the most that it allows
STREAMING = 650.0  # m around the hero in which a large map is loaded and simulated, as in the Leaderboard
_PRESETS = {"clear": "ClearNoon", "rain": "HardRainNoon", "fog": "CloudyNoon", "night": "ClearNight"}


def remove_leftovers(connection: CarlaConnection, world: Any, known: Iterable[int] = ()) -> int:
    """Destroy the `known` actors, those with our role, a hero that carries our sensor, and whatever they carry."""
    actors = {actor.id: actor for actor in world.get_actors()}
    parents = {number: actor.parent.id for number, actor in actors.items() if actor.parent is not None}
    ours = {number for number, actor in actors.items() if actor.attributes.get("role_name") == OWN_ROLE}
    ours |= actors.keys() & set(known)
    ours |= {parents[number] for number in ours & parents.keys()}
    ours |= {number for number, parent in parents.items() if parent in ours}
    attached_first = sorted(ours, key=lambda number: number not in parents)
    responses = connection.send([connection.carla.command.DestroyActor(number) for number in attached_first])
    return sum(not response.has_error() for response in responses)


def clean(connection: CarlaConnection) -> int:
    """Remove leftovers, and let the world and its lights run by themselves. Returns how many were removed."""
    with connection.doing("being cleaned"):
        world = connection.client.get_world()
        settings = world.get_settings()
        if settings.synchronous_mode:
            settings.synchronous_mode, settings.fixed_delta_seconds = False, None
            world.apply_settings(settings)
        world.wait_for_tick(connection.timeout)  # what was spawned since the last frame is listed only in the next
        world.freeze_all_traffic_lights(False)
        removed = remove_leftovers(connection, world)
        world.wait_for_tick(connection.timeout)
    return removed


def substeps(dt: float) -> tuple[int, float]:
    """The number of physics substeps, and the longest one. CARLA only warns if they do not cover the step."""
    count = min(math.ceil(dt / SUBSTEP) + 1, MOST_SUBSTEPS)
    return count, max(SUBSTEP, 1.0001 * dt / count)


def hero_of(settings: EpisodeSettings) -> str:
    """The blueprint that the rules' Leaderboard drives. An agent for 2.x gets its own under any rules."""
    is_2x = agent_file(settings.stack) and getattr(handle_for(settings), "is_2x", False)
    return HERO if is_2x or is_second_edition(settings.rules) else FIRST_HERO


class CarlaSession(BackendSession):
    """Takes a CARLA server over for one episode. In a scripted one, its lights follow the map's own programme."""

    resolve_map = staticmethod(with_server_map)

    def __init__(self, settings: EpisodeSettings, road_map: RoadMap, scripted: bool) -> None:
        super().__init__(settings, road_map, scripted)
        warm_up_bridge()
        self._connection, self._hero = connect(settings), hero_of(settings)
        self._backend: CarlaBackend | None = None
        self._found: tuple[Any, Any] | None = None  # the world's settings and weather, to restore afterwards

    def __enter__(self) -> "CarlaSession":
        try:
            self._take_over()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _take_over(self) -> None:
        connection, settings = self._connection, self.settings
        load_on_server(connection, self.road_map)
        with connection.doing("being set up"):
            world, wanted = connection.client.get_world(), connection.client.get_world().get_settings()
            self._found = world.get_settings(), world.get_weather()
            wanted.synchronous_mode, wanted.fixed_delta_seconds, wanted.substepping = True, settings.dt, True
            wanted.max_substeps, wanted.max_substep_delta_time = substeps(settings.dt)
            wanted.tile_stream_distance = wanted.actor_active_distance = STREAMING  # each load of a map resets them
            wanted.spectator_as_ego = not settings.stack
            world.apply_settings(wanted)
            world.set_weather(self._weather())
            world.tick()
            if abs((step := world.get_snapshot().timestamp.delta_seconds) - settings.dt) > 1e-4:
                raise WorldError(f"{connection.name} steps by {step:g} s where {settings.dt:g} s was asked for.")
            remove_leftovers(connection, world)
            world.freeze_all_traffic_lights(False)
            world.reset_all_traffic_lights()
            world.tick()
            changes: dict[str, Any] = {}
            invented = settings.signals == "auto" and len(self.road_map.signal_ids) > 0
            if invented and not self.scripted and not traffic_lights(world):
                changes["signals"] = "map"  # drop generated lights, which CARLA cannot show
                self.road_map = map_from_text(self.road_map.opendrive, self.road_map.name, "map")
            if not self.scripted:
                self.road_map = with_lights(
                    self.road_map, changes.get("signals", settings.signals), traffic_lights(world)
                )
            if settings.stack:
                hero = BlueprintMatcher(connection, world, self._hero).model_for(ego_body(settings.ego)).body()
                sizes = {"length": hero.length, "width": hero.width, "wheelbase": hero.wheelbase}
                changes["ego"] = settings.ego.model_copy(update=sizes)
        self.settings = settings.model_copy(update=changes)

    def _weather(self) -> Any:
        carla = self._connection.carla
        preset, weather = getattr(carla.WeatherParameters, _PRESETS[self.settings.weather]), carla.WeatherParameters()
        for name in (name for name in dir(preset) if isinstance(getattr(preset, name), float)):
            setattr(weather, name, getattr(preset, name))
        if self.settings.weather == "fog":
            weather.fog_density, weather.fog_distance = 60.0, 5.0
        return weather

    def __exit__(self, *error: object) -> None:
        """Restore the world, unless the server does not answer at once."""
        connection = self._connection
        with suppress(WorldError), connection.doing("being restored"):
            with connection.doing("being restored", CONNECT_TIMEOUT):
                ours = self._backend.own_actors() if self._backend else []
                connection.client.get_server_version()
            world = connection.client.get_world()
            if self._found:
                world.tick()  # what a batch spawned just before an interruption is listed only now
                remove_leftovers(connection, world, ours)
                world.freeze_all_traffic_lights(False)
                world.set_weather(self._found[1])
                world.apply_settings(self._found[0])

    def make_backend(self, *arguments: Any) -> CarlaBackend:
        with self._connection.doing("describing its world"):
            self._backend = CarlaBackend(self._connection, self.road_map, *arguments, hero=self._hero)
        return self._backend

    def start(self) -> list[Hook]:
        assert self._backend
        if self.scripted:
            self._backend.override_lights()
        self._backend.start()
        return [ExternalActors(self._backend)]

    def summary(self) -> dict[str, Any]:
        assert self._backend
        backend = self._backend
        return {
            "carla": {
                "client": self._connection.client.get_client_version(),
                "waited_s": round(backend.waited, 4),
                "unmatched_lights": backend.lights.unmatched,
                "unseen_actors": backend.unseen,
            }
        }
