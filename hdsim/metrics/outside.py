"""Calls the route monitor from Python, after a step of an external backend such as CARLA."""

from hdsim.engine.state import World
from hdsim.jit import entry
from hdsim.jit.by_reference import by_reference
from hdsim.metrics.route_monitor import RouteMonitor, watch
from hdsim.roads.tables import Roads


@entry
def watch_stack(roads: Roads, world: World, route_monitor: RouteMonitor, slot: int) -> None:
    watch(by_reference(roads), by_reference(world), by_reference(route_monitor), world.actors[slot])
