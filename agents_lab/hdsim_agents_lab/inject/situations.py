"""Choices that really came up in simulated traffic."""

import random
from collections import defaultdict
from collections.abc import Sequence

from hdsim.roads.load import load_map
from hdsim_drivers.deliberation.situation import OPTIONS, Situation
from hdsim_sim.deliberation.hook import Deliberation
from hdsim_sim.deliberation.selection import Selection
from hdsim_sim.hooks import Lapses, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.traffic.spawner import TrafficSpawner
from hdsim_sim.traffic_setup import populate

TICKS = 1200
TRAFFIC = "normal=62,aggressive=9,cautious=12,distracted=15.3,fatigued=1.6,drunk=0.1"


def situation_pair(seed: int) -> list[Situation]:
    """Two choices of one kind, on which the controller decides differently: a fixed answer is right half of the time.

    Seeds take the kinds in turn, and the next kind if their episode has no such pair.
    """
    settings = EpisodeSettings(vehicles=60, parked=12, traffic=TRAFFIC, fleet="urban", seed=seed, record=False)
    simulation = Simulation(load_map(settings.map), settings)
    met: dict[tuple[str, str], list[Situation]] = defaultdict(list)

    def note(situations: Sequence[Situation]) -> list[None]:
        for situation in situations:
            if not situation.is_clear_road:
                met[situation.about, situation.usual].append(situation)
        return [None] * len(situations)

    populate(simulation)
    play(simulation, [TrafficSpawner(simulation), Lapses(), Selection("all"), Deliberation(note)], TICKS)
    pairs = [[met[about, option] for option in options] for about, options in OPTIONS.items()]
    first, dice = seed % len(pairs), random.Random(seed)
    return [dice.choice(group) for group in next(pair for pair in pairs[first:] + pairs[:first] if all(pair))]
