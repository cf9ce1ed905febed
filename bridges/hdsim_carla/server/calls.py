"""RPC dispatch: the registry of handlers, the validation of their arguments, and the shapes of replies."""

import reprlib
import traceback
from collections.abc import Callable
from functools import cache
from types import GenericAlias
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError

from hdsim.errors import InputError
from hdsim_carla.server import wire
from hdsim_carla.server.network import warn_once
from hdsim_carla.server.server import Server
from hdsim_carla.server.wire import Refusal, Request

Handler = TypeVar("Handler", bound=Callable[..., Any])

BATCH = "apply_batch"  # whose result is not wrapped
CALLS: dict[str, Callable[..., Any]] = {}

# Calls that change only what a camera would see.
IGNORED = {
    *("draw_debug_shape", "clear_debug_shape", "clear_debug_string", "show_vehicle_debug_telemetry"),
    *("update_lights_state", "update_day_night_cycle", "set_annotations_traverse_translucency"),
    *("load_map_layer", "unload_map_layer", "enable_environment_objects"),
    *("open_vehicle_door", "close_vehicle_door", "set_wheel_steer_direction", "set_wheel_pitch_angle"),
}
# Of the calls that are lacking, those whose failure the client expects in the shape of a call that returns nothing.
_VOID = {
    "apply_color_texture_to_objects",
    "apply_float_color_texture_to_objects",
    "enable_gbuffers",
    "set_ignored_vehicles",
}


def call(handler: Handler) -> Handler:
    """Serve the call of this name. The handler takes the server, and its annotations say what else."""
    CALLS[handler.__name__] = handler
    return handler


@cache
def _signature(name: str) -> tuple[Callable[[Any], Any], bool]:
    """The validator of a call's arguments, and whether nothing is returned."""
    _, *arguments, result = get_type_hints(CALLS[name], include_extras=True).values()
    shape: Any = GenericAlias(tuple, tuple(arguments))
    return TypeAdapter(shape).validator.validate_python, result is type(None)


def perform(server: Server, name: str, args: Any) -> Any:
    """Raises only `Refusal`, with a message that names the call."""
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
            f" The server speaks to client {wire.VERSION}"
        ) from None
    try:
        return CALLS[name](server, *checked)
    except (Refusal, InputError) as error:
        raise Refusal(f"{name}: {error}") from None
    except Exception as error:  # one call's fault must not cost every client its world
        warn_once(traceback.format_exc())
        raise Refusal(f"{name}: internal error of hdsim's server: {error!r}") from None


def answer(server: Server, request: Request) -> bytes:
    """Even a call that is not awaited is answered, or the client would keep its promise for ever."""
    name = request.name
    try:
        value = perform(server, name, request.args)
        return wire.reply(request, value if name == BATCH else wire.success(value))
    except Refusal as refusal:
        if not request.awaited:
            printable = "".join(filter(str.isprintable, str(refusal)))  # it may quote the client
            warn_once(f"A call failed, and its client is not told. {printable}")
        failure = wire.failure(str(refusal), _signature(name)[1] if name in CALLS else name in _VOID)
        return wire.reply(request, [failure] if name == BATCH else failure)
