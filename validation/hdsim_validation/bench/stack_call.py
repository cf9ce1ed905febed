"""The cost of calling a Python stack, apart from what the stack itself does."""

import time
from typing import Any

from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim_sim.hooks import play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.traffic_setup import populate
from hdsim_sim.user_stack import close_stack, live_stack
from hdsim_validation.bench.stacks import Follower, Parrot

MOST_TICKS = 1000


def call_cost_us(settings: EpisodeSettings, repeats: int) -> dict[str, list[float]]:
    """Wall time a step, over that of the same episode played back with no call: the stack's sensors, leaving the
    compiled loop, building the observation, checking the control, and the pipe to a process of its own."""
    road_map = load_map(settings.map, settings.signals)
    route = generate_routes(road_map, 1, settings.seed)[0]

    def drive(stack: type | None, playback: Any = None, **changes: Any) -> tuple[Simulation, float]:
        own = settings.model_copy(update={"stack": stack and f"{stack.__module__}:{stack.__name__}", **changes})
        simulation = Simulation(road_map, own, route, stack=live_stack(own, road_map, route), playback=playback)
        populate(simulation)
        started = time.perf_counter()
        play(simulation, [], MOST_TICKS)
        return simulation, time.perf_counter() - started

    first = drive(Follower)[0]
    commands = first.ego_buffers.commands
    known = {"controls": commands[["accel", "steer"]].tolist()}
    costs: dict[str, list[float]] = {}
    for name, own_process in (("in_process", False), ("own_process", True)):
        for _ in range(repeats):
            played, without = drive(None, commands)
            called, with_calls = drive(Parrot, stack_args=known, stack_process=own_process)
            if called.trace_hash != played.trace_hash:
                raise RuntimeError("The same controls gave two different episodes.")
            costs.setdefault(name, []).append(1e6 * (with_calls - without) / called.tick)
    close_stack()
    return costs
