"""The connection to a CARLA server. Every wait on it is bounded."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import ModuleType
from typing import Any

from hdsim.errors import InputError, WorldError, missing_extra
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.settings import EpisodeSettings

CONNECT_TIMEOUT = 2.0  # s for one attempt to connect
MAP_LOAD_TIMEOUT = 300.0  # s allowed for a map or its tiles to load, as in the Leaderboard
RELEASES = ("0.9.15", "0.9.16")

_clients: dict[tuple[str, int], Any] = {}  # one for each server, since each client has threads of its own


def client_library() -> ModuleType:
    try:
        import carla
    except ImportError:
        user = "CARLA's client, which exists for Python 3.10 to 3.12 on x86-64 Linux and Windows,"
        raise missing_extra(user, "carla") from None
    return carla


class CarlaConnection:
    def __init__(self, client: Any, timeout: float, address: str = "") -> None:
        self.carla, self.client, self.timeout, self.address = client_library(), client, timeout, address
        self.name = f"The CARLA server{f' at {address}' if address else ''}"

    @contextmanager
    def doing(self, what: str, timeout: float | None = None) -> Iterator[None]:
        """Turn the client's RuntimeError (a time-out or refusal) into `WorldError`. `timeout` is for this block."""
        try:
            if timeout:
                self.client.set_timeout(timeout)
            yield
        except RuntimeError as error:
            for key in [key for key, client in _clients.items() if client is self.client]:
                del _clients[key]
            raise WorldError(f"{self.name} failed while {what}: {error}") from None
        finally:
            if timeout:
                self.client.set_timeout(self.timeout)

    def ping(self, what: str) -> None:
        """Raise `WorldError` if the server does not answer."""
        with self.doing(what):
            self.client.get_server_version()

    def loading(self, what: str) -> AbstractContextManager[None]:
        """`doing`, with time for a map or the tiles of a large one to load."""
        return self.doing(what, max(self.timeout, MAP_LOAD_TIMEOUT))

    def check_release(self) -> None:
        """Refuse a server of another release than the client, which only warns, and may then abort the process."""
        with self.doing("giving its version"):
            client, server = map(_release, (self.client.get_client_version(), self.client.get_server_version()))
        if server and not server.startswith("0.9."):
            raise InputError(f"{self.name} is {server}, and hdsim works with {' and '.join(RELEASES)}.")
        if client and server and client != server:
            advice = f"Run: pip install carla=={server}" if server in RELEASES else f"Start a {client} server."
            raise InputError(f"{self.name} is {server}, but the client is {client}, and they must be alike. {advice}")

    def send(self, commands: Sequence[Any]) -> list[Any]:
        """Send one batch, and return a response for each command."""
        return list(self.client.apply_batch_sync(commands, False)) if commands else []


def _release(version: str) -> str | None:
    """The release in a version such as `0.9.15-dirty`. A build from source may give only a commit's hash."""
    return found[0] if (found := re.match(r"\d+\.\d+\.\d+", version)) else None


def connect_by_flags(flags: Mapping[str, Any]) -> CarlaConnection:
    return connect(settings_from_flags({name: flags.get(name) for name in ("host", "port", "carla_timeout")}))


def connect(settings: EpisodeSettings) -> CarlaConnection:
    """Connect, retrying for `carla_timeout`, since a server that is starting or restarting does not listen yet."""
    host, port, timeout = settings.host, settings.port, settings.carla_timeout
    carla, deadline = client_library(), time.monotonic() + timeout
    while True:
        try:
            client = _clients.pop((host, port), None) or carla.Client(host, port, 2)
            client.set_timeout(min(CONNECT_TIMEOUT, timeout))
            client.get_server_version()
        except RuntimeError:
            if time.monotonic() >= deadline:
                raise WorldError(
                    f"No CARLA server answered at {host}:{port} within {timeout:g} s. "
                    "Start one, or `hdsim carla serve`, and check --host and --port."
                ) from None
            time.sleep(0.2)
        else:
            client.set_timeout(timeout)
            _clients[host, port] = client
            connection = CarlaConnection(client, timeout, f"{host}:{port}")
            connection.check_release()
            return connection
