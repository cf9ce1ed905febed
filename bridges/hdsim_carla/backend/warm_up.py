"""Compiles the CARLA backend's kernels beforehand, so that no world waits for them."""

from functools import cache

from hdsim.engine.external import READING, ExternalBackend
from hdsim.engine.weather import WEATHER
from hdsim.jit import table
from hdsim.metrics.outside import watch_stack
from hdsim.metrics.route_monitor import new_route_monitor
from hdsim.roads.load import load_map
from hdsim_carla.backend.actuation import ACTUATOR, update_actuators


class _Empty(ExternalBackend):
    def advance(self) -> None:
        self.sync(table(0, READING))


@cache
def warm_up_bridge() -> None:
    roads = load_map("roundabout").roads
    backend = _Empty(roads, 1, 0.1, 0, WEATHER["clear"], 1.0)
    backend.advance()
    update_actuators(backend.world.actors, table(1, ACTUATOR), 1.0, 0.1, 0.1)
    watch_stack(roads, backend.world, new_route_monitor(roads, None, "1.0"), 0)
