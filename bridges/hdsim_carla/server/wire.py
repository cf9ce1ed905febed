"""CARLA's msgpack-rpc messages, and the framing of its streams."""

import struct
from itertools import count
from typing import Any, NamedTuple

import msgpack

VERSION = "0.9.16"
REQUEST_START = 0x94  # the first byte of every request: an array of four
MAX_MESSAGE = 4 << 20  # bytes
MAX_MAP_MESSAGE = 128 << 20  # bytes, of a message that is nearly all one string, as an OpenDRIVE file is
MAX_ITEMS = 10_000  # in a list
_FEW = 16  # lists in such a message, and items in each

COLLISION_DATA, GNSS_DATA, IMU_DATA, EPISODE_STATE = 0, 4, 5, 17
_STREAM_HEADER = struct.Struct("<IQQd6f")
_TOKEN = struct.Struct("<IHBB16x")
_TCP, _DIALLED_HOST = 1, 0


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
        self._start = 0  # of `_bytes` in the stream

    def feed(self, data: bytes) -> None:
        if len(self._bytes) + len(data) > MAX_MAP_MESSAGE:
            raise ProtocolError(f"a message is over {MAX_MAP_MESSAGE >> 20} MB")
        self._bytes += data
        self._scanner.feed(data)

    def take(self) -> Request | None:
        """None until a whole request has come."""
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


def pack(value: Any) -> bytes:
    return msgpack.packb(value)


def reply(request: Request, result: Any) -> bytes:
    return pack((1, request.id, None, result))


def success(value: Any) -> Any:
    """None stands for a call that returns nothing, whose results have another shape."""
    return ((False,),) if value is None else ((1, value),)


def failure(message: str, void: bool = False) -> Any:
    return ((True if void else 0, (message,)),)


def token(stream: int, port: int) -> bytes:
    """Tells a client where to subscribe."""
    return _TOKEN.pack(stream, port, _TCP, _DIALLED_HOST)


def stream_message(kind: int, frame: int, seconds: float, pose: tuple[float, ...], payload: bytes) -> bytes:
    return _STREAM_HEADER.pack(_STREAM_HEADER.size - 4 + len(payload), kind, frame, seconds, *pose) + payload
