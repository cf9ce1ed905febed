"""The server's non-blocking sockets. One thread serves every call and every stream on one port."""

import selectors
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address
from itertools import count

from hdsim.errors import InputError
from hdsim_carla.server.protocol import REQUEST_START, ProtocolError, Request, RequestReader, token

MAX_CONNECTIONS = 512
MAX_BACKLOG = 8 << 20  # bytes that a client has not read; beyond them it misses frames, and its calls wait
SUBSCRIBING_SECONDS = 1.0  # for which a client's calls wait for the stream that it is about to open
DELIVERY_SECONDS = 0.01  # for which they wait further, while the client takes in the stream's latest message
GREETING_SECONDS = 10.0  # after which a connection that has said nothing may be closed to make room
_CHUNK = 1 << 16


@lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass(eq=False)
class Connection:
    """A connection's first bytes say what it is for: they start a request, or they are the id of a stream."""

    socket: socket.socket
    opened: float = field(default_factory=time.monotonic)
    greeting: bytes = b""
    reader: RequestReader | None = None
    stream: int | None = None
    outbox: bytearray = field(default_factory=bytearray)
    closed: bool = False


class Network:
    def __init__(self, host: str, port: int) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._listener = socket.create_server((host, port), family=family, backlog=128)
        except (OSError, OverflowError, TypeError) as error:
            raise InputError(f"Cannot listen on --host '{host}' --port '{port}': {error}") from None
        self._listener.setblocking(False)
        self.host, self.port = self._listener.getsockname()[:2]
        self.is_loopback = ip_address(self.host).is_loopback
        self.answer: Callable[[Request], bytes | None] = lambda request: None
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._connections: set[Connection] = set()
        self._stream_ids = (number for number in count(1) if number & 0xFF != REQUEST_START)
        self._subscribers: dict[int, list[Connection]] = {}
        self._latest: dict[int, bytes] = {}
        self._expected = defaultdict[int, list[Connection]](list)  # who is about to subscribe to each stream
        self._held: dict[Connection, float] = {}  # connections whose calls must wait, and until when
        self._caller: Connection | None = None

    def open_stream(self) -> int:
        stream = next(self._stream_ids)
        self._subscribers[stream] = []
        return stream

    def close_stream(self, stream: int) -> None:
        """Close a stream. Its subscribers stay connected, since a client that is cut off redials without a pause."""
        del self._subscribers[stream]
        self._expected.pop(stream, None)

    def token(self, stream: int) -> bytes:
        return token(stream, self.port)

    def has_subscribers(self, stream: int) -> bool:
        return bool(self._subscribers[stream])

    def expect_subscriber(self, stream: int) -> None:
        """Hold the caller's next calls until it subscribes, or it could miss a frame: `listen` returns at once."""
        if self._caller and stream in self._subscribers:
            self._held[self._caller] = time.monotonic() + SUBSCRIBING_SECONDS
            self._expected[stream] = [*(each for each in self._expected[stream] if each in self._held), self._caller]

    def publish(self, stream: int, message: bytes, keep: bool = False) -> None:
        """Send a message to a stream's subscribers. With `keep`, later subscribers get it too."""
        if keep:
            self._latest[stream] = message
        for connection in tuple(self._subscribers[stream]):
            if len(connection.outbox) < MAX_BACKLOG:
                self._send(connection, message)

    def poll(self, seconds: float) -> None:
        """Serve whatever comes first within that time."""
        if self._held:
            seconds = min(seconds, min(self._held.values()) - time.monotonic())
        for key, events in self._selector.select(max(seconds, 0.0)):
            if key.data is None:
                self._accept()
                continue
            if events & selectors.EVENT_WRITE:
                self._flush(key.data)
            if events & selectors.EVENT_READ:
                self._receive(key.data)
        for connection in [each for each, until in self._held.items() if until <= time.monotonic()]:
            self._held.pop(connection, None)
            self._serve(connection)

    def close(self) -> None:
        for connection in tuple(self._connections):
            self._drop(connection)
        self._selector.close()
        self._listener.close()

    def _accept(self) -> None:
        try:
            accepted, _ = self._listener.accept()
        except OSError:
            return
        if len(self._connections) >= MAX_CONNECTIONS:
            for each in tuple(self._connections):
                if each.reader is None and each.stream is None and each.opened + GREETING_SECONDS < time.monotonic():
                    self._drop(each)
        if len(self._connections) >= MAX_CONNECTIONS:
            warn_once(f"A connection was refused: {MAX_CONNECTIONS} are open.")
            accepted.close()
            return
        accepted.setblocking(False)
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = Connection(accepted)
        self._connections.add(connection)
        self._selector.register(accepted, selectors.EVENT_READ, connection)

    def _receive(self, connection: Connection) -> None:
        try:
            data = connection.socket.recv(_CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        try:
            if not data:
                self._held.pop(connection, None)
                self._serve(connection)
                self._drop(connection)
            elif connection.reader or (not connection.greeting and data[0] == REQUEST_START):
                connection.reader = connection.reader or RequestReader()
                connection.reader.feed(data)
                self._serve(connection)
            elif connection.stream is None:
                connection.greeting += data
                if len(connection.greeting) >= 4:
                    self._subscribe(connection)
        except ProtocolError as error:
            self._drop(connection, error)

    def _subscribe(self, connection: Connection) -> None:
        if len(connection.greeting) > 4:
            raise ProtocolError("it sent neither a request nor the id of a stream")
        stream = connection.stream = int.from_bytes(connection.greeting, "little")
        self._subscribers.get(stream, []).append(connection)
        if stream in self._latest:
            self._send(connection, self._latest[stream])
        waiting = [each for each in self._expected.pop(stream, ()) if each in self._held]
        if waiting:
            self._held[waiting[0]] = time.monotonic() + DELIVERY_SECONDS * (stream in self._latest)
            self._expected[stream] = waiting[1:]

    def _serve(self, connection: Connection) -> None:
        try:
            while connection.reader and connection not in self._held and len(connection.outbox) < MAX_BACKLOG:
                request = connection.reader.take()
                if request is None:
                    break
                self._caller = connection
                if answer := self.answer(request):
                    self._send(connection, answer)
        except ProtocolError as error:
            self._drop(connection, error)

    def _send(self, connection: Connection, data: bytes) -> None:
        if connection.outbox:
            connection.outbox += data
        elif rest := data[self._write(connection, data) :]:
            connection.outbox += rest
            self._selector.modify(connection.socket, selectors.EVENT_READ | selectors.EVENT_WRITE, connection)

    def _flush(self, connection: Connection) -> None:
        del connection.outbox[: self._write(connection, connection.outbox)]
        if not connection.closed and not connection.outbox:
            self._selector.modify(connection.socket, selectors.EVENT_READ, connection)
        self._serve(connection)

    def _write(self, connection: Connection, data: bytes | bytearray) -> int:
        """Send what the socket takes now, and return how many bytes need not be sent again."""
        try:
            return connection.socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:  # it has gone, but the calls that it sent before are still to be read
            return len(data)

    def _drop(self, connection: Connection, error: ProtocolError | None = None) -> None:
        if connection.closed:
            return
        if error:
            warn_once(f"A client was cut off: {error}.")
        connection.closed, connection.reader = True, None
        self._connections.remove(connection)
        self._held.pop(connection, None)
        if connection.stream is not None and connection in self._subscribers.get(connection.stream, ()):
            self._subscribers[connection.stream].remove(connection)
        self._selector.unregister(connection.socket)
        connection.socket.close()
