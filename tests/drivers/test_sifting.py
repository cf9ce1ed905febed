import numpy as np
import pytest

from hdsim.compiler.reference import by_reference
from hdsim.jit import entry, table
from hdsim.roads.load import load_map
from hdsim_drivers.crowd import note_cues
from hdsim_drivers.perception.attention import IGNORED, TALL, direct_gaze, rank_of
from hdsim_drivers.perception.sensing import shows_hazards
from hdsim_drivers.perception.sifting import sift
from hdsim_scenarios.episode import populate
from hdsim_scenarios.hooks import Lapses, play
from hdsim_scenarios.settings import EpisodeSettings
from hdsim_scenarios.simulation import Simulation


@entry
def _compare(roads, world, crowd, workspaces, found, counts):
    """Offer every driver everybody, and count those offered, those kept, and those wrongly dropped."""
    roads, world, crowd, gaze = by_reference(roads), by_reference(world), by_reference(crowd), workspaces[0].gaze
    slots = world.clock[0].slots_used
    note_cues(roads, world, crowd, 0, slots)
    for slot in range(slots):
        own, mind = world.actors[slot], crowd.drivers[slot].mind
        if own.status != 1 or crowd.seated[slot] != own.id or mind.path.count == 0:
            continue
        direct_gaze(roads, mind, own.speed, gaze)
        for other in range(slots):
            found[other] = other
        kept, place = sift(roads, world.near, crowd.cues, own, mind, gaze, found, slots), 0
        counts[0] += slots
        counts[1] += kept
        for other in range(slots):
            actor = world.actors[other]
            if place < kept and found[place] == other:
                place += 1
            elif other != slot and actor.status:
                group, _ = rank_of(roads, mind, gaze, own, actor, shows_hazards(actor))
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
        _compare(simulation.roads, simulation.world, simulation.crowd, simulation.crew.workspaces, found, counts)
    offered, kept, lost = counts
    assert lost == 0 and 0 < kept < 0.4 * offered
