"""Compiles every kernel, or loads it from the disk cache, before the first episode."""

from functools import cache

import numpy as np
from numba.core import event

from hdsim import rng
from hdsim.engine.state import COMMAND
from hdsim.io.files import cache_folder
from hdsim.jit import ACCELERATED, table
from hdsim.metrics.margins import pose_margins
from hdsim.metrics.tracks import POSE
from hdsim.roads.load import load_map
from hdsim_drivers.perception.self_pacing import mark_calm
from hdsim_drivers.pool import set_route
from hdsim_sim.console import say
from hdsim_sim.hooks import Lapses, play
from hdsim_sim.loop import give_command
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import NO_LAPSES, Simulation
from hdsim_sim.timeline import Revise
from hdsim_sim.traffic.spawn_points import count_traffic, first_clear_spawn, spawn_points_of
from hdsim_sim.traffic.vehicle_spawner import initial_vehicles


@cache
def warm_up() -> None:
    settings = EpisodeSettings(map="roundabout", vehicles=2, traffic="distracted", record=False)
    road_map = load_map(settings.map)
    simulation = Simulation(road_map, settings)
    for entry in initial_vehicles(road_map, settings, []):
        simulation.apply(entry)
    play(simulation, [Lapses()], 2)
    simulation.apply(Revise(simulation.tick, 1, simulation.program_of(1)))
    set_route(simulation.roads, simulation.world, simulation.pool, 1, 0, 0.0, np.zeros(1, np.int32))
    first_clear_spawn(simulation.roads, simulation.world, spawn_points_of(road_map), table(0, "i4"), 4.0, 9.0, False)
    give_command(simulation.ego_buffers.state, table(1, COMMAND), 0, 0.0, 0.0, 0, False)
    mark_calm(simulation.pool.drivers, simulation.world.actors, 0, np.zeros(1, np.int32))
    simulation.begin_lapses(NO_LAPSES)
    count_traffic(simulation.world.actors)
    simulation.backend.slot_of(-1)
    rng.draw_normal(0, 1, rng.WALK, 0)
    simulation.finish()
    pose_margins(table(1, POSE), table(1, POSE), settings.dt)


class _Notice(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            wait = "under a minute" if ACCELERATED else "a few minutes"
            say(f"Compiling the engine into {cache_folder()}. This takes {wait}, the first time only.")

    def on_end(self, _: object) -> None:
        pass


def warm_up_aloud() -> None:
    """Load the kernels, and explain the wait if they have to be compiled."""
    with event.install_listener("numba:compile", _Notice()):
        warm_up()
