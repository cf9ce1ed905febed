"""Reads the flags of `hdsim carla serve`, and starts the CARLA-compatible server in this process."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from pydantic import Field, ValidationError

from hdsim.errors import InputError
from hdsim_carla.server.calls import answer
from hdsim_carla.server.network import Network
from hdsim_carla.server.physics import Detuning
from hdsim_carla.server.server import Server
from hdsim_sim.console import say
from hdsim_sim.flags import settings_from_flags, spelled
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.warm_up import warm_up_aloud


class ServerOptions(Detuning):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=2000, ge=0, le=65535)


def _read_flags(flags: Mapping[str, Any]) -> tuple[ServerOptions, EpisodeSettings]:
    given = {flag: value for flag, value in flags.items() if value is not None}
    try:
        options = ServerOptions(**{flag: given.pop(flag) for flag in ServerOptions.model_fields if flag in given})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Input ").lower()
        raise InputError(f"{spelled(str(problem['loc'][0]))} '{problem['input']}': {cause}.") from None
    return options, settings_from_flags({"vehicles": 0, **given, "record": False})


@contextmanager
def open_server(**flags: Any) -> Iterator[Server]:
    """A server that listens, and answers once it is run. The flags are those of `hdsim carla serve`."""
    options, traffic = _read_flags(flags)
    with closing(Network(options.host, options.port)) as network:
        warm_up_aloud()
        server = Server(network, options, traffic)
        network.answer = partial(answer, server)
        yield server


def serve(ready: Callable[[str, str, int], None], **flags: Any) -> None:
    """Serve until interrupted. `ready` is told the map, host and port."""
    with open_server(**flags) as server:
        server.warm_up()
        network = server.network
        if not network.is_loopback:
            say(f"Warning: CARLA's protocol has no login, so whoever can reach {network.host} controls this world.")
        ready(server.world.road_map.name, network.host, network.port)
        server.run()
