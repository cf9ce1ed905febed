"""The server's RPC handlers for actors, called singly and in batches."""

import math
from typing import Annotated, Any

from pydantic import Field

from hdsim.jit import Record
from hdsim_carla.server import wire
from hdsim_carla.server.calls import call, perform
from hdsim_carla.server.driving import TRACK_SHARE, inner_angle
from hdsim_carla.server.engine_world import limited_speed
from hdsim_carla.server.physics import with_wheels_placed
from hdsim_carla.server.server import Server
from hdsim_carla.server.tables import ACKERMANN, PEDALS
from hdsim_carla.server.values import (
    AckermannControl,
    Description,
    Id,
    Number,
    Physics,
    Transform,
    Vector,
    VehicleControl,
    WalkerControl,
)
from hdsim_carla.server.wire import Refusal

# The call behind each kind of command in a batch, by its number.
COMMANDS = (
    *("spawn_actor", "destroy_actor", "apply_control_to_vehicle", "apply_ackermann_control_to_vehicle"),
    *("apply_control_to_walker", "apply_physics_control", "set_actor_transform", "set_walker_state"),
    *("set_actor_target_velocity", "set_actor_target_angular_velocity", "add_actor_impulse", "add_actor_force"),
    *("add_actor_angular_impulse", "add_actor_torque", "set_actor_simulate_physics", "set_actor_enable_gravity"),
    *("set_actor_autopilot", "show_vehicle_debug_telemetry", "set_vehicle_light_state", "set_actor_location"),
    *("console_command", "set_traffic_light_state"),
)
Command = tuple[tuple[Annotated[int, Field(ge=0, lt=len(COMMANDS))], tuple[Any, ...]]]


def _slot(server: Server, actor: int, family: str = "") -> int:
    found = server.world.find(actor)
    if found.slot is None or not found.type.startswith(family):
        raise Refusal(f"actor {actor} is '{found.type}', and not a {family or 'vehicle, walker or solid prop'}")
    return found.slot


def _owned(server: Server, actor: int, family: str = "") -> Record:
    return server.world.engine.own(_slot(server, actor, family))


def _control(server: Server, actor: int, family: str, *fields: Any) -> None:
    slot, engine = _slot(server, actor, family), server.world.engine
    if not engine.bodies["owned"][slot]:
        engine.own(slot)
    engine.controls[slot] = fields


@call
def get_spectator(server: Server) -> Any:
    return server.world.spectator.on_the_wire()


@call
def get_actors_by_id(server: Server, ids: tuple[Id, ...]) -> Any:
    actors = server.world.actors
    return [actors[each].on_the_wire() for each in dict.fromkeys(ids) if each in actors]


@call
def get_actor_bounding_box(server: Server, actor: Id) -> Any:
    return (server.gone.get(actor) or server.world.find(actor)).box()


@call
def spawn_actor(server: Server, description: Description, transform: Transform) -> Any:
    return server.spawn(description, transform, None).on_the_wire()


@call
def spawn_actor_with_parent(
    server: Server, description: Description, transform: Transform, parent: Id, attachment: Any, socket: Any
) -> Any:
    return server.spawn(description, transform, parent).on_the_wire()


@call
def destroy_actor(server: Server, actor: Id) -> bool:
    server.destroy(actor)
    return True


@call
def set_actor_transform(server: Server, actor: Id, transform: Transform) -> None:
    server.world.place(server.world.find(actor), transform)


@call
def set_actor_location(server: Server, actor: Id, location: Vector) -> None:
    found = server.world.find(actor)
    if found.slot is None:
        server.world.place(found, (location, found.mount[1]))
    else:
        server.world.engine.move(found.slot, location)


@call
def set_actor_target_velocity(server: Server, actor: Id, velocity: Vector) -> None:
    server.world.engine.set_velocity(_slot(server, actor), *velocity[:2])


@call
def set_actor_target_angular_velocity(server: Server, actor: Id, velocity: Vector) -> None:
    if velocity[0] or velocity[1]:
        raise Refusal("on hdsim's server an actor turns only about z")
    _owned(server, actor).spin = -math.radians(velocity[2])


@call
def add_actor_impulse(server: Server, actor: Id, impulse: Vector) -> None:
    slot, engine = _slot(server, actor), server.world.engine
    row, mass = engine.actors[slot], engine.bodies[slot].mass
    engine.set_velocity(slot, row.vx + impulse[0] / mass, impulse[1] / mass - row.vy)
    engine.bodies[slot].climb += impulse[2] / mass * engine.bodies[slot].physics


@call
def add_actor_force(server: Server, actor: Id, force: Vector) -> None:
    """The force acts for one tick."""
    add_actor_impulse(server, actor, (force[0] * server.step, force[1] * server.step, force[2] * server.step))


@call
def enable_actor_constant_velocity(server: Server, actor: Id, velocity: Vector) -> None:
    _owned(server, actor, "vehicle").cruise = limited_speed(velocity[0])


@call
def disable_actor_constant_velocity(server: Server, actor: Id) -> None:
    server.world.engine.bodies[_slot(server, actor, "vehicle")].cruise = math.nan


@call
def set_actor_simulate_physics(server: Server, actor: Id, enabled: bool) -> None:
    slot = server.world.find(actor).slot
    if slot is not None and enabled != server.world.engine.bodies[slot].physics:
        body = server.world.engine.own(slot)
        body.physics, body.climb = enabled, 0.0


@call
def set_actor_enable_gravity(server: Server, actor: Id, enabled: bool) -> None:
    _owned(server, actor).gravity = enabled


@call
def set_actor_collisions(server: Server, actor: Id, enabled: bool) -> None:
    server.world.engine.set_solid(_slot(server, actor), enabled)


@call
def set_actor_autopilot(server: Server, actor: Id, enabled: bool) -> None:
    """The Traffic Manager, which lives in the client, does the driving."""
    _slot(server, actor, "vehicle")


@call
def apply_control_to_vehicle(server: Server, actor: Id, control: VehicleControl) -> None:
    _control(server, actor, "vehicle", *control, 0.0, 0.0, PEDALS)


@call
def apply_ackermann_control_to_vehicle(server: Server, actor: Id, control: AckermannControl) -> None:
    steer, _, speed, accel, _ = control
    _control(server, actor, "vehicle", 0.0, steer, 0.0, False, False, False, 0, speed, accel, ACKERMANN)


@call
def apply_control_to_walker(server: Server, actor: Id, control: WalkerControl) -> None:
    direction, speed, jump = control
    _control(server, actor, "walker", *direction, jump, False, False, 0, speed, 0.0, PEDALS)


@call
def set_walker_state(server: Server, actor: Id, transform: Transform, speed: Number) -> None:
    yaw = math.radians(transform[1][1])
    apply_control_to_walker(server, actor, ((math.cos(yaw), math.sin(yaw), 0.0), speed, False))
    set_actor_transform(server, actor, transform)


@call
def get_physics_control(server: Server, actor: Id) -> Physics:
    row, physics = server.world.engine.actors[_slot(server, actor, "vehicle")], server.world.actors[actor].physics
    assert physics is not None
    return with_wheels_placed(physics, row, float(row.z))


@call
def apply_physics_control(server: Server, actor: Id, physics: Physics) -> None:
    _slot(server, actor, "vehicle")
    server.world.tune(server.world.actors[actor], physics)


@call
def get_wheel_steer_angle(server: Server, actor: Id, wheel: Annotated[int, Field(ge=0, le=3)]) -> float:
    row = server.world.engine.actors[_slot(server, actor, "vehicle")]
    inner = inner_angle(row)
    tan = math.tan(abs(inner))
    outer = math.copysign(math.atan2(tan, 1.0 + tan * TRACK_SHARE * row.width / row.vehicle.wheelbase), inner)
    return 0.0 if wheel > 1 else -math.degrees(inner if (wheel == 0) == (inner > 0.0) else outer)


@call
def get_vehicle_light_state(server: Server, actor: Id) -> tuple[int]:
    return (int(server.world.engine.bodies["light_flags"][_slot(server, actor, "vehicle")]),)


@call
def set_vehicle_light_state(server: Server, actor: Id, flags: Id | tuple[Id]) -> None:
    """A batch gives the bare number."""
    slot = _slot(server, actor, "vehicle")
    server.world.engine.bodies["light_flags"][slot] = flags if isinstance(flags, int) else flags[0]


@call
def get_vehicle_light_states(server: Server) -> list[tuple[int, int]]:
    light_flags = server.world.engine.bodies["light_flags"]
    return [(actor.id, int(light_flags[actor.slot])) for actor in server.world.actors.values() if actor.physics]


def _spawn_and_then(server: Server, fields: tuple[Any, ...]) -> int:
    match fields:
        case (description, transform, (False,), _, _, tuple(following)):
            actor: int = perform(server, "spawn_actor", (description, transform))[0]
        case (description, transform, (True, parent), attachment, socket, tuple(following)):
            actor = perform(server, "spawn_actor_with_parent", (description, transform, parent, attachment, socket))[0]
        case _:
            raise Refusal(f"SpawnActor is not laid out as client {wire.VERSION} does it")
    for command in following:
        match command:
            case ((int(kind), (_, *rest)),) if 0 < kind < len(COMMANDS):
                _outcome(server, kind, (actor, *rest))  # as in CARLA, nobody hears of its failure
    return actor


def _outcome(server: Server, kind: int, fields: tuple[Any, ...]) -> Any:
    try:
        if kind == 0:
            return wire.success(_spawn_and_then(server, fields))
        perform(server, COMMANDS[kind], fields)
        return wire.success(fields[0] if fields and isinstance(fields[0], int) else 0)
    except Refusal as refusal:
        return wire.failure(str(refusal))


@call
def apply_batch(server: Server, commands: tuple[Command, ...], tick: bool) -> Any:
    outcomes = [_outcome(server, kind, fields) for ((kind, fields),) in commands]
    if tick:
        server.tick()
    return outcomes
