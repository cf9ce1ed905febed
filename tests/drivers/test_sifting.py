import numpy as np
import pytest

from hdsim.jit import entry, table
from hdsim.jit.by_reference import by_reference
from hdsim.roads.load import load_map
from hdsim_drivers.perception.attention import IGNORED, TALL, direct_attention, rank_of
from hdsim_drivers.perception.broad_phase import sift
from hdsim_drivers.perception.sensing import shows_hazards
from hdsim_drivers.pool import note_cues
from hdsim_sim.hooks import Lapses, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.traffic_setup import populate


@entry
def _compare(roads, world, pool, workspaces, found, counts):
    """Offer every driver everybody, and count those offered, those kept, and those wrongly dropped."""
    roads, world, pool, attention = (
        by_reference(roads),
        by_reference(world),
        by_reference(pool),
        workspaces[0].attention,
    )
    slots = world.clock[0].slots_used
    note_cues(roads, world, pool, 0, slots)
    for slot in range(slots):
        own, controller = world.actors[slot], pool.drivers[slot].controller
        if own.status != 1 or pool.driver_id[slot] != own.id or controller.path.count == 0:
            continue
        direct_attention(roads, controller, own.speed, attention)
        for other in range(slots):
            found[other] = other
        kept, place = sift(roads, world.near, pool.cues, own, controller, attention, found, slots), 0
        counts[0] += slots
        counts[1] += kept
        for other in range(slots):
            actor = world.actors[other]
            if place < kept and found[place] == other:
                place += 1
            elif other != slot and actor.status:
                group, _ = rank_of(roads, controller, attention, own, actor, shows_hazards(actor))
                counts[2] += group != IGNORED or actor.height >= TALL


@pytest.mark.parametrize(
    "world",
    [
        {"map": "town", "vehicles": 90, "fleet": "urban", "pedestrians": 20, "parked": 15},
        {"map": "grid", "vehicles": 150},
        {"map": "roundabout", "vehicles": 25},
        {"map": "highway", "vehicles": 120},
    ],
    ids=lambda world: world["map"],
)
def test_the_sieve_drops_most_and_nothing_that_matters(world):
    settings = EpisodeSettings(traffic="mixed", record=False, seed=5, **world)
    simulation, hooks, counts = Simulation(load_map(settings.map), settings), [Lapses()], np.zeros(3, np.int64)
    populate(simulation)
    found = table(len(simulation.world.near.found), "i4")
    for tick in range(3, 900, 3):
        play(simulation, hooks, tick)
        _compare(
            simulation.roads, simulation.world, simulation.pool, simulation.thread_buffers.workspaces, found, counts
        )
    offered, kept, lost = counts
    assert lost == 0 and 0 < kept < 0.4 * offered
