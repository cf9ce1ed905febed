"""The server's RPC handlers for episodes, maps, settings, weather, Traffic Managers and traffic lights."""

from typing import Annotated, Any

from pydantic import Field

from hdsim_carla.server import wire
from hdsim_carla.server.blueprints import definitions
from hdsim_carla.server.calls import call
from hdsim_carla.server.level_objects import spawn_points
from hdsim_carla.server.lights import Group
from hdsim_carla.server.server import Server
from hdsim_carla.server.values import Amount, Id, Number, Text, Vector, Weather, WorldSettings
from hdsim_carla.server.wire import Refusal

SHORTEST_TICK, LONGEST_TICK = 0.001, 1.0  # s
ROAD_LABEL, GROUND_LABEL = 1, 25
Port = Annotated[int, Field(ge=0, le=65535)]


@call
def version(server: Server) -> str:
    return wire.VERSION


@call
def tick_cue(server: Server) -> int:
    return server.tick()


@call
def get_episode_info(server: Server) -> Any:
    return server.episode, (server.network.token(server.stream),)


@call
def get_sensor_token(server: Server, stream: Id) -> Any:
    server.network.expect_subscriber(stream)
    return (server.network.token(stream),)


@call
def get_episode_settings(server: Server) -> WorldSettings:
    return server.settings


@call
def set_episode_settings(server: Server, settings: WorldSettings) -> int:
    step = settings.step[-1] if len(settings.step) > 1 and settings.step[0] else 0.0
    if step and not SHORTEST_TICK <= step <= LONGEST_TICK:
        raise Refusal(f"fixed_delta_seconds is {step:g}, and should be from {SHORTEST_TICK:g} to {LONGEST_TICK:g}")
    server.settings = settings._replace(step=(True, step) if step else (False,))
    return server.frame


@call
def get_map_info(server: Server) -> Any:
    return f"Carla/Maps/{server.world.road_map.name}", spawn_points(server.world.road_map)


@call
def get_map_data(server: Server) -> str:
    return server.world.road_map.opendrive


@call
def get_available_maps(server: Server) -> list[str]:
    return [f"/Game/Carla/Maps/{name}" for name in server.maps.names]


@call
def get_required_files(server: Server, folder: Text) -> list[str]:
    return []


@call
def copy_opendrive_to_file(server: Server, opendrive: str, mesh: Any) -> None:
    server.maps.receive(opendrive)


@call
def load_new_episode(server: Server, name: Text, reset_settings: bool, layers: int) -> None:
    server.load(server.maps.load(name) if name else server.world.road_map)
    if reset_settings:
        server.settings = WorldSettings()


@call
def get_actor_definitions(server: Server) -> Any:
    return definitions()


@call
def get_weather_parameters(server: Server) -> tuple[float, ...]:
    return server.weather


@call
def set_weather_parameters(server: Server, weather: Weather) -> None:
    server.weather = weather


@call
def get_imui_gravity(server: Server) -> float:
    return server.gravity


@call
def set_imui_gravity(server: Server, gravity: Number) -> None:
    server.gravity = gravity


@call
def project_point(server: Server, location: Vector, direction: Vector, distance: Number) -> Any:
    if direction[0] or direction[1] or direction[2] >= 0.0:
        raise Refusal("hdsim's server projects only straight down, onto the ground")
    ground, on_road = server.world.engine.ground_under(location)
    return 0.0 <= location[2] - ground <= distance, ((*location[:2], ground), ROAD_LABEL if on_road else GROUND_LABEL)


@call
def query_lights_state(server: Server, client: Text) -> list[Any]:
    """Street lamps, of which there are none."""
    return []


@call
def is_traffic_manager_running(server: Server, port: Port) -> bool:
    server.traffic_manager_port = port
    return port in server.traffic_managers


@call
def add_traffic_manager_running(server: Server, address: tuple[Text, Port]) -> bool:
    """On a machine with only loopback up, it gives neither its host nor its port."""
    host, port = address[0] or "127.0.0.1", address[1] or server.traffic_manager_port
    is_new = port not in server.traffic_managers
    server.traffic_managers.setdefault(port, host)
    return is_new


@call
def get_traffic_manager_running(server: Server, port: Port) -> tuple[str, int]:
    return (server.traffic_managers[port], port) if port in server.traffic_managers else ("", 0)


@call
def destroy_traffic_manager(server: Server, port: Port) -> bool:
    return server.traffic_managers.pop(port, None) is not None


def _signal(server: Server, light: int) -> int:
    actor = server.world.find(light)
    if actor.signal is None:
        raise Refusal(f"actor {light} is '{actor.type}', and not a traffic light")
    return actor.signal


def _group(server: Server, light: int) -> Group:
    return server.world.lights.groups[_signal(server, light)]


@call
def set_traffic_light_state(server: Server, light: Id, state: Annotated[int, Field(ge=0, le=4)]) -> None:
    server.world.lights.show(_signal(server, light), state)


@call
def set_traffic_light_green_time(server: Server, light: Id, seconds: Amount) -> None:
    server.world.lights.set_time(_signal(server, light), "green", seconds)


@call
def set_traffic_light_yellow_time(server: Server, light: Id, seconds: Amount) -> None:
    server.world.lights.set_time(_signal(server, light), "yellow", seconds)


@call
def set_traffic_light_red_time(server: Server, light: Id, seconds: Amount) -> None:
    server.world.lights.set_time(_signal(server, light), "red", seconds)


@call
def freeze_traffic_light(server: Server, light: Id, frozen: bool) -> None:
    server.world.lights.freeze(_group(server, light), frozen)


@call
def freeze_all_traffic_lights(server: Server, frozen: bool) -> None:
    for group in set(server.world.lights.groups.values()):
        server.world.lights.freeze(group, frozen)


@call
def reset_traffic_light_group(server: Server, light: Id) -> None:
    server.world.lights.reset(_group(server, light))


@call
def reset_all_traffic_lights(server: Server) -> None:
    for group in set(server.world.lights.groups.values()):
        server.world.lights.reset(group)


@call
def get_group_traffic_lights(server: Server, light: Id) -> list[int]:
    return server.world.lights.states["id"][_group(server, light).signals].tolist()
