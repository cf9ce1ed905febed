"""The server's RPC handlers: for the episode and its settings, for actors, and for traffic lights."""

import math
from typing import Annotated, Any

from pydantic import Field

from hdsim.jit import Record
from hdsim_carla.server.blueprints import definitions
from hdsim_carla.server.dynamics import ACKERMANN, PEDALS, TRACK_SHARE, inner_angle, into_neutral
from hdsim_carla.server.engine_world import limited_speed
from hdsim_carla.server.level_objects import spawn_points
from hdsim_carla.server.lights import Group
from hdsim_carla.server.network import warn_once
from hdsim_carla.server.physics import idle_changes, with_wheels_placed
from hdsim_carla.server.protocol import (
    VERSION,
    Amount,
    Description,
    Id,
    Number,
    Physics,
    Refusal,
    Text,
    Transform,
    Vector,
    WorldSettings,
)
from hdsim_carla.server.server import Server

SHORTEST_TICK, LONGEST_TICK = 0.001, 1.0  # s
ROAD_LABEL, GROUND_LABEL = 1, 25

Port = Annotated[int, Field(ge=0, le=65535)]
Weather = Annotated[tuple[Number, ...], Field(min_length=14, max_length=14)]

# Throttle, steer, brake, hand brake, reverse, manual shift, gear. Controllers do send values out of range, and NaN.
VehicleControl = tuple[float, float, float, bool, bool, bool, Annotated[int, Field(ge=-(2**31), lt=2**31)]]
AckermannControl = tuple[Number, Number, Number, Number, Number]  # steer, its speed, speed, acceleration, jerk
WalkerControl = tuple[Vector, Number, bool]  # direction, speed, jump


class Handlers:
    """RPC handlers, made for each call. A public method serves the call of its name, and annotations validate it."""

    def __init__(self, server: Server) -> None:
        self.server, self.world, self.engine = server, server.world, server.world.engine


class EpisodeHandlers(Handlers):
    def version(self) -> str:
        return VERSION

    def tick_cue(self) -> int:
        return self.server.tick()

    def get_episode_info(self) -> Any:
        return self.server.episode, (self.server.network.token(self.server.stream),)

    def get_sensor_token(self, stream: Id) -> Any:
        self.server.network.expect_subscriber(stream)
        return (self.server.network.token(stream),)

    def get_episode_settings(self) -> WorldSettings:
        return self.server.settings

    def set_episode_settings(self, settings: WorldSettings) -> int:
        step = settings.step[-1] if len(settings.step) > 1 and settings.step[0] else 0.0
        if step and not SHORTEST_TICK <= step <= LONGEST_TICK:
            raise Refusal(f"fixed_delta_seconds is {step:g}, and should be from {SHORTEST_TICK:g} to {LONGEST_TICK:g}")
        self.server.settings = settings._replace(step=(True, step) if step else (False,))
        return self.server.frame

    def get_map_info(self) -> Any:
        return f"Carla/Maps/{self.world.road_map.name}", spawn_points(self.world.road_map)

    def get_map_data(self) -> str:
        return self.world.road_map.opendrive

    def get_available_maps(self) -> list[str]:
        return [f"/Game/Carla/Maps/{name}" for name in self.server.maps.names]

    def get_required_files(self, folder: Text) -> list[str]:
        return []

    def copy_opendrive_to_file(self, opendrive: str, mesh: Any) -> None:
        self.server.maps.receive(opendrive)

    def load_new_episode(self, name: Text, reset_settings: bool, layers: int) -> None:
        self.server.load(self.server.maps.load(name) if name else self.world.road_map)
        usual = WorldSettings()
        kept = usual if reset_settings else self.server.settings
        self.server.settings = kept._replace(tile_distance=usual.tile_distance, active_distance=usual.active_distance)

    def get_actor_definitions(self) -> Any:
        return definitions()

    def get_weather_parameters(self) -> tuple[float, ...]:
        return self.server.weather

    def set_weather_parameters(self, weather: Weather) -> None:
        self.server.weather = weather

    def get_imui_gravity(self) -> float:
        return self.server.gravity

    def set_imui_gravity(self, gravity: Number) -> None:
        self.server.gravity = gravity

    def project_point(self, location: Vector, direction: Vector, distance: Number) -> Any:
        if direction[0] or direction[1] or direction[2] >= 0.0:
            raise Refusal("hdsim's server projects only straight down, onto the ground")
        ground, on_road = self.engine.ground_under(location)
        label = ROAD_LABEL if on_road else GROUND_LABEL
        return 0.0 <= location[2] - ground <= distance, ((*location[:2], ground), label)

    def query_lights_state(self, client: Text) -> list[Any]:
        """Street lamps, of which there are none."""
        return []

    def is_traffic_manager_running(self, port: Port) -> bool:
        self.server.traffic_manager_port = port
        return port in self.server.traffic_managers

    def add_traffic_manager_running(self, address: tuple[Text, Port]) -> bool:
        """Register a Traffic Manager. On a machine with only loopback up, it gives neither its host nor its port."""
        host, port = address[0] or "127.0.0.1", address[1] or self.server.traffic_manager_port
        is_new = port not in self.server.traffic_managers
        self.server.traffic_managers.setdefault(port, host)
        return is_new

    def get_traffic_manager_running(self, port: Port) -> tuple[str, int]:
        return (self.server.traffic_managers[port], port) if port in self.server.traffic_managers else ("", 0)

    def destroy_traffic_manager(self, port: Port) -> bool:
        return self.server.traffic_managers.pop(port, None) is not None


class ActorHandlers(Handlers):
    def _slot(self, actor: int, family: str = "") -> int:
        found = self.world.find(actor)
        if found.slot is None or not found.type.startswith(family):
            raise Refusal(f"actor {actor} is '{found.type}', and not a {family or 'vehicle, walker or solid prop'}")
        return found.slot

    def _owned(self, actor: int, family: str = "") -> Record:
        return self.engine.own(self._slot(actor, family))

    def _control(self, actor: int, family: str, *fields: Any) -> None:
        slot = self._slot(actor, family)
        if not self.engine.bodies["owned"][slot]:
            self.engine.own(slot)
        self.engine.controls[slot] = fields

    def get_spectator(self) -> Any:
        return self.world.spectator.on_the_wire()

    def get_actors_by_id(self, ids: tuple[Id, ...]) -> Any:
        actors = self.world.actors
        return [actors[each].on_the_wire() for each in dict.fromkeys(ids) if each in actors]

    def get_actor_bounding_box(self, actor: Id) -> Any:
        return (self.server.gone.get(actor) or self.world.find(actor)).box()

    def spawn_actor(self, description: Description, transform: Transform) -> Any:
        return self.server.spawn(description, transform, None).on_the_wire()

    def spawn_actor_with_parent(
        self, description: Description, transform: Transform, parent: Id, attachment: Any, socket: Any
    ) -> Any:
        return self.server.spawn(description, transform, parent).on_the_wire()

    def destroy_actor(self, actor: Id) -> bool:
        self.server.destroy(actor)
        return True

    def set_actor_transform(self, actor: Id, transform: Transform) -> None:
        self.world.place(self.world.find(actor), transform)

    def set_actor_location(self, actor: Id, location: Vector) -> None:
        found = self.world.find(actor)
        if found.slot is None:
            self.world.place(found, (location, found.mount[1]))
        else:
            self.engine.move(found.slot, location)

    def set_actor_target_velocity(self, actor: Id, velocity: Vector) -> None:
        self.engine.set_velocity(self._slot(actor), *velocity[:2])

    def set_actor_target_angular_velocity(self, actor: Id, velocity: Vector) -> None:
        if velocity[0] or velocity[1]:
            raise Refusal("on hdsim's server an actor turns only about z")
        self._owned(actor).spin = -math.radians(velocity[2])

    def add_actor_impulse(self, actor: Id, impulse: Vector) -> None:
        slot = self._slot(actor)
        row, body = self.engine.actors[slot], self.engine.bodies[slot]
        self.engine.set_velocity(slot, row.vx + impulse[0] / body.mass, impulse[1] / body.mass - row.vy)
        body.climb += impulse[2] / body.mass * body.physics

    def add_actor_force(self, actor: Id, force: Vector) -> None:
        """The force acts for one tick."""
        step = self.server.step
        self.add_actor_impulse(actor, (force[0] * step, force[1] * step, force[2] * step))

    def enable_actor_constant_velocity(self, actor: Id, velocity: Vector) -> None:
        self._owned(actor, "vehicle").cruise = limited_speed(velocity[0])

    def disable_actor_constant_velocity(self, actor: Id) -> None:
        self.engine.bodies[self._slot(actor, "vehicle")].cruise = math.nan

    def set_actor_simulate_physics(self, actor: Id, enabled: bool) -> None:
        slot = self.world.find(actor).slot
        if slot is not None and enabled != self.engine.bodies[slot].physics:
            body = self.engine.own(slot)
            body.physics, body.climb = enabled, 0.0
            into_neutral(body)

    def set_actor_enable_gravity(self, actor: Id, enabled: bool) -> None:
        self._owned(actor).gravity = enabled

    def set_actor_collisions(self, actor: Id, enabled: bool) -> None:
        self.engine.set_solid(self._slot(actor), enabled)

    def set_actor_autopilot(self, actor: Id, enabled: bool) -> None:
        """The Traffic Manager, which lives in the client, does the driving."""
        self._slot(actor, "vehicle")

    def apply_control_to_vehicle(self, actor: Id, control: VehicleControl) -> None:
        self._control(actor, "vehicle", *control, 0.0, 0.0, PEDALS)

    def apply_ackermann_control_to_vehicle(self, actor: Id, control: AckermannControl) -> None:
        steer, _, speed, accel, _ = control
        self._control(actor, "vehicle", 0.0, steer, 0.0, False, False, False, 0, speed, accel, ACKERMANN)

    def apply_control_to_walker(self, actor: Id, control: WalkerControl) -> None:
        direction, speed, jump = control
        self._control(actor, "walker", *direction, jump, False, False, 0, speed, 0.0, PEDALS)

    def set_walker_state(self, actor: Id, transform: Transform, speed: Number) -> None:
        yaw = math.radians(transform[1][1])
        self.apply_control_to_walker(actor, ((math.cos(yaw), math.sin(yaw), 0.0), speed, False))
        self.set_actor_transform(actor, transform)

    def get_physics_control(self, actor: Id) -> Physics:
        row, physics = self.engine.actors[self._slot(actor, "vehicle")], self.world.actors[actor].physics
        assert physics is not None
        return with_wheels_placed(physics, row, float(row.z))

    def apply_physics_control(self, actor: Id, physics: Physics) -> None:
        body, vehicle = self.engine.bodies[self._slot(actor, "vehicle")], self.world.actors[actor]
        assert vehicle.physics is not None
        if idle := idle_changes(vehicle.physics, physics):
            warn_once(f"apply_physics_control: these have no effect on hdsim's server: {', '.join(idle)}.")
        self.world.tune(vehicle, physics)
        if body.owned:
            into_neutral(body)

    def get_wheel_steer_angle(self, actor: Id, wheel: Annotated[int, Field(ge=0, le=3)]) -> float:
        row = self.engine.actors[self._slot(actor, "vehicle")]
        inner = inner_angle(row)
        tan = math.tan(abs(inner))
        outer = math.copysign(math.atan2(tan, 1.0 + tan * TRACK_SHARE * row.width / row.vehicle.wheelbase), inner)
        return 0.0 if wheel > 1 else -math.degrees(inner if (wheel == 0) == (inner > 0.0) else outer)

    def get_vehicle_light_state(self, actor: Id) -> tuple[int]:
        return (int(self.engine.bodies["light_flags"][self._slot(actor, "vehicle")]),)

    def set_vehicle_light_state(self, actor: Id, flags: Id | tuple[Id]) -> None:
        """Set a vehicle's lights. A batch gives `flags` as a bare number, and a single call as a tuple."""
        slot = self._slot(actor, "vehicle")
        self.engine.bodies["light_flags"][slot] = flags if isinstance(flags, int) else flags[0]

    def get_vehicle_light_states(self) -> list[tuple[int, int]]:
        light_flags = self.engine.bodies["light_flags"]
        return [(actor.id, int(light_flags[actor.slot])) for actor in self.world.actors.values() if actor.physics]


class TrafficLightHandlers(Handlers):
    def _head(self, light: int) -> int:
        actor = self.world.find(light)
        if actor.head is None:
            raise Refusal(f"actor {light} is '{actor.type}', and not a traffic light")
        return actor.head

    def _group(self, light: int) -> Group:
        return self.world.lights.groups[self._head(light)]

    def set_traffic_light_state(self, light: Id, state: Annotated[int, Field(ge=0, le=4)]) -> None:
        self.world.lights.show(self._head(light), state)

    def set_traffic_light_green_time(self, light: Id, seconds: Amount) -> None:
        self.world.lights.set_time(self._head(light), "green", seconds)

    def set_traffic_light_yellow_time(self, light: Id, seconds: Amount) -> None:
        self.world.lights.set_time(self._head(light), "yellow", seconds)

    def set_traffic_light_red_time(self, light: Id, seconds: Amount) -> None:
        self.world.lights.set_time(self._head(light), "red", seconds)

    def freeze_traffic_light(self, light: Id, frozen: bool) -> None:
        self.world.lights.freeze(self._group(light), frozen)

    def freeze_all_traffic_lights(self, frozen: bool) -> None:
        for group in set(self.world.lights.groups.values()):
            self.world.lights.freeze(group, frozen)

    def reset_traffic_light_group(self, light: Id) -> None:
        self.world.lights.reset(self._group(light))

    def reset_all_traffic_lights(self) -> None:
        for group in set(self.world.lights.groups.values()):
            self.world.lights.reset(group)

    def get_group_traffic_lights(self, light: Id) -> list[int]:
        return self.world.lights.states["id"][self._group(light).heads].tolist()
