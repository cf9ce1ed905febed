"""RPC dispatch: finds the handler of a call or of each command in a batch, validates its arguments, and replies."""

import reprlib
import traceback
from collections.abc import Callable
from functools import cache
from types import GenericAlias
from typing import Annotated, Any, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from hdsim.errors import InputError
from hdsim_carla.server import protocol
from hdsim_carla.server.handlers import ActorHandlers, EpisodeHandlers, Handlers, TrafficLightHandlers
from hdsim_carla.server.network import warn_once
from hdsim_carla.server.protocol import Refusal, Request
from hdsim_carla.server.server import Server

BATCH = "apply_batch"  # the one call whose result is not wrapped as a success or failure

# Calls that change only what a camera would see.
IGNORED = {
    *("draw_debug_shape", "clear_debug_shape", "clear_debug_string", "show_vehicle_debug_telemetry"),
    *("update_lights_state", "update_day_night_cycle", "set_annotations_traverse_translucency"),
    *("load_map_layer", "unload_map_layer", "enable_environment_objects"),
    *("open_vehicle_door", "close_vehicle_door", "set_wheel_steer_direction", "set_wheel_pitch_angle"),
}
# Calls that the server lacks and that return nothing. The client expects their failure in another shape.
_VOID = {
    "apply_color_texture_to_objects",
    "apply_float_color_texture_to_objects",
    "enable_gbuffers",
    "set_ignored_vehicles",
}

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


class BatchHandlers(Handlers):
    def _spawn_and_then(self, fields: tuple[Any, ...]) -> int:
        match fields:
            case (description, transform, (False,), _, _, tuple(following)):
                actor: int = perform(self.server, "spawn_actor", (description, transform))[0]
            case (description, transform, (True, parent), attachment, socket, tuple(following)):
                arguments = description, transform, parent, attachment, socket
                actor = perform(self.server, "spawn_actor_with_parent", arguments)[0]
            case _:
                raise Refusal(f"SpawnActor is not laid out as client {protocol.VERSION} does it")
        for command in following:
            match command:
                case ((int(kind), (_, *rest)),) if 0 < kind < len(COMMANDS):
                    self._outcome(kind, (actor, *rest))  # as in CARLA, nobody hears of its failure
        return actor

    def _outcome(self, kind: int, fields: tuple[Any, ...]) -> Any:
        try:
            if kind == 0:
                return protocol.success(self._spawn_and_then(fields))
            perform(self.server, COMMANDS[kind], fields)
            return protocol.success(fields[0] if fields and isinstance(fields[0], int) else 0)
        except Refusal as refusal:
            return protocol.failure(str(refusal))

    def apply_batch(self, commands: tuple[Command, ...], tick: bool) -> Any:
        outcomes = [self._outcome(kind, fields) for ((kind, fields),) in commands]
        if tick:
            self.server.tick()
        return outcomes


_GROUPS = (EpisodeHandlers, ActorHandlers, TrafficLightHandlers, BatchHandlers)
CALLS: dict[str, type[Handlers]] = {name: group for group in _GROUPS for name in vars(group) if name[0] != "_"}


@cache
def _signature(name: str) -> tuple[Callable[[Any], Any], bool]:
    """The validator of a call's arguments, and whether nothing is returned."""
    *arguments, result = get_type_hints(getattr(CALLS[name], name), include_extras=True).values()
    shape: Any = GenericAlias(tuple, tuple(arguments))
    return TypeAdapter(shape).validator.validate_python, result is type(None)


def perform(server: Server, name: str, args: Any) -> Any:
    """Validate a call's arguments, and run its handler. Raises only `Refusal`, with a message that names the call."""
    if name in IGNORED:
        return None
    if name not in CALLS:
        raise Refusal(f"hdsim's server lacks the call {name[:60]!r}")
    try:
        checked = _signature(name)[0](args)
    except ValidationError as error:
        problem = error.errors(include_url=False)[0]
        place = ".".join(map(str, problem["loc"][:4]))
        raise Refusal(
            f"{name}: argument {place} is {reprlib.repr(problem['input'])}: {problem['msg']}."
            f" The server speaks to client {protocol.VERSION}"
        ) from None
    try:
        return getattr(CALLS[name](server), name)(*checked)
    except (Refusal, InputError) as error:
        raise Refusal(f"{name}: {error}") from None
    except Exception as error:  # one call's fault must not cost every client its world
        warn_once(traceback.format_exc())
        raise Refusal(f"{name}: internal error of hdsim's server: {error!r}") from None


def answer(server: Server, request: Request) -> bytes:
    """The reply to a request. Even a call that is not awaited gets one, or the client would keep it pending."""
    name = request.name
    try:
        value = perform(server, name, request.args)
        return protocol.reply(request, value if name == BATCH else protocol.success(value))
    except Refusal as refusal:
        if not request.awaited:
            printable = "".join(filter(str.isprintable, str(refusal)))  # it may quote the client
            warn_once(f"A call failed, and its client is not told. {printable}")
        failure = protocol.failure(str(refusal), _signature(name)[1] if name in CALLS else name in _VOID)
        return protocol.reply(request, [failure] if name == BATCH else failure)
