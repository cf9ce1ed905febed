"""CARLA's wire protocol: msgpack-rpc messages, the framing of streams, and its structures in their order of fields."""

import struct
from itertools import count
from typing import Annotated, Any, NamedTuple

import msgpack
from pydantic import Field

VERSION = "0.9.16"
REQUEST_START = 0x94  # the first byte of every request: an array of four
MAX_MESSAGE = 4 << 20  # bytes
MAX_MAP_MESSAGE = 128 << 20  # bytes, of a message that is nearly all one string, as an OpenDRIVE file is
MAX_ITEMS = 10_000  # in a list
_FEW = 16  # the most lists in a message over MAX_MESSAGE, and the most items in each

COLLISION_DATA, GNSS_DATA, IMU_DATA, EPISODE_STATE = 0, 4, 5, 17
_STREAM_HEADER = struct.Struct("<IQQd6f")
_TOKEN = struct.Struct("<IHBB16x")
_TCP, _DIALLED_HOST = 1, 0

Number = Annotated[float, Field(ge=-1e7, le=1e7, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0.0, le=1e12, allow_inf_nan=False)]
Id = Annotated[int, Field(ge=0, lt=2**32)]
Text = Annotated[str, Field(max_length=1024)]
Vector = tuple[Number, Number, Number]
Transform = tuple[Vector, Vector]  # metres; then pitch, yaw and roll in degrees
Curve = Annotated[tuple[tuple[Number, Number], ...], Field(min_length=1)]
Attribute = tuple[Text, Id, Text]  # name, type, value


class Description(NamedTuple):
    uid: Id
    id: Text
    attributes: Annotated[tuple[Attribute, ...], Field(max_length=128)]


class WorldSettings(NamedTuple):
    synchronous: bool = False
    no_rendering: bool = False
    step: tuple[bool] | tuple[bool, Number] = (False,)
    substepping: bool = True
    substep: Number = 0.01
    substeps: int = 10
    culling_distance: Number = 0.0
    deterministic_ragdolls: bool = True
    tile_distance: Number = 3000.0
    active_distance: Number = 2000.0
    spectator_as_ego: bool = True


class Wheel(NamedTuple):
    friction: Number
    damping: Number
    max_steer: Annotated[float, Field(ge=0.0, le=89.0)]  # degrees
    radius: Annotated[float, Field(ge=1.0, le=1e3)]  # cm
    brake_torque: Amount  # N m
    hand_brake_torque: Amount
    lateral_load: Number
    lateral_stiffness: Number
    stiffness: Number
    position: tuple[float, float, float]  # cm, in the world


class Physics(NamedTuple):
    torque_curve: Curve  # rpm, N m
    max_rpm: Number
    inertia: Number
    damping_at_full_throttle: Number
    damping_engaged: Number
    damping_disengaged: Number
    automatic: bool
    switch_time: Number
    clutch: Number
    final_ratio: Amount
    gears: tuple[Vector, ...]  # ratio, and the shares of `max_rpm` at which to shift down and up
    mass: Annotated[float, Field(ge=1.0, le=1e6)]  # kg
    drag: Amount
    centre_of_mass: Vector
    steering_curve: Curve  # km/h, share of the steering angle
    wheels: tuple[Wheel, Wheel, Wheel, Wheel]  # front left, front right, rear left, rear right
    sweep: bool


class ProtocolError(Exception):
    """The connection cannot go on."""


class Refusal(Exception):
    """The call fails, and the client is told why."""


class Request(NamedTuple):
    id: int
    name: str
    awaited: bool  # the client sees nothing of the reply to a call that it does not wait for
    args: tuple[Any, ...]


class RequestReader:
    """Cuts a connection's bytes into requests. Nothing is built from a message until its size is known."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._scanner = msgpack.Unpacker(max_buffer_size=MAX_MAP_MESSAGE, read_size=1 << 12)
        self._start = 0  # offset of `_bytes` in the stream

    def feed(self, data: bytes) -> None:
        if len(self._bytes) + len(data) > MAX_MAP_MESSAGE:
            raise ProtocolError(f"a message is over {MAX_MAP_MESSAGE >> 20} MB")
        self._bytes += data
        self._scanner.feed(data)

    def take(self) -> Request | None:
        """The next request, or None until a whole one has come."""
        if not self._bytes:
            return None
        if self._bytes[0] != REQUEST_START:
            raise ProtocolError("a message is not a msgpack-rpc request")
        try:
            self._scanner.skip()
            size = self._scanner.tell() - self._start
            message = _unpack(self._bytes[:size])
        except msgpack.OutOfData:
            return None
        except msgpack.StackError:
            raise ProtocolError("a message is nested too deeply") from None
        except ValueError as error:
            raise ProtocolError(f"a message cannot be read: {str(error) or 'it is not msgpack'}") from None
        del self._bytes[:size]
        self._start += size
        match message:
            case (0, int(number), str(name), ((bool(no_wait),), *args)):
                return Request(number, name, not no_wait, tuple(args))
        raise ProtocolError("a request is not laid out as CARLA's are")


def _unpack(message: bytearray) -> Any:
    options = {"use_list": False, "unicode_errors": "replace", "max_map_len": 0, "max_ext_len": 0}
    if len(message) <= MAX_MESSAGE:
        return msgpack.unpackb(message, max_array_len=MAX_ITEMS, **options)
    lists = count(1)

    def counted(items: Any) -> Any:
        if next(lists) > _FEW:
            raise ValueError(f"only a map may be over {MAX_MESSAGE >> 20} MB")
        return items

    return msgpack.unpackb(message, max_array_len=_FEW, list_hook=counted, **options)


def reply(request: Request, result: Any) -> bytes:
    return msgpack.packb((1, request.id, None, result))


def success(value: Any) -> Any:
    """A successful result. None stands for a call that returns nothing, whose results have another shape."""
    return ((False,),) if value is None else ((1, value),)


def failure(message: str, void: bool = False) -> Any:
    return ((True if void else 0, (message,)),)


def token(stream: int, port: int) -> bytes:
    """The token that tells a client where to subscribe to a stream."""
    return _TOKEN.pack(stream, port, _TCP, _DIALLED_HOST)


def stream_message(kind: int, frame: int, seconds: float, pose: tuple[float, ...], payload: bytes) -> bytes:
    return _STREAM_HEADER.pack(_STREAM_HEADER.size - 4 + len(payload), kind, frame, seconds, *pose) + payload
