"""Starts the CARLA-compatible server in this process."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from hdsim.extras import require_extra
from hdsim_carla.server.options import read_flags
from hdsim_sim.console import say
from hdsim_sim.warm_up import warm_up_aloud

if TYPE_CHECKING:
    from hdsim_carla.server.server import Server


@contextmanager
def open_server(**flags: Any) -> Iterator["Server"]:
    """A server that listens, and answers once it is run. The flags are those of `hdsim carla serve`."""
    require_extra("hdsim carla serve", "carla", "msgpack")
    from hdsim_carla.server import actor_calls, world_calls  # noqa: F401, since importing them registers the handlers
    from hdsim_carla.server.calls import answer
    from hdsim_carla.server.network import Network
    from hdsim_carla.server.server import Server

    options, traffic = read_flags(flags)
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
