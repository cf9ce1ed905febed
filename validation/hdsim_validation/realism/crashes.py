"""The crashes of traffic that is left to itself, counted and typed."""

from collections import deque
from typing import NamedTuple

import numpy as np

from hdsim.engine.state import COLLISION
from hdsim.jit import Table
from hdsim.metrics.crash_types import LOOK_BACK, encounter_type
from hdsim.recording.trace import TRACE
from hdsim.roads.load import load_map
from hdsim_sim.hooks import Hook, Lapses, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.traffic.spawner import TrafficSpawner
from hdsim_sim.traffic_setup import populate
from hdsim_sim.written_styles.style_set import gather_styles

SETTLING = 15.0  # s at the start that are not counted, as nobody has chosen their gap yet

# Swanson et al. 2019 (NHTSA, DOT HS 812 745), in % of police-reported crashes. Only those between two vehicles.
NHTSA_SHARES = {"rear end": 31.0, "crossing paths": 20.4, "lane change": 12.3, "oncoming": 1.8}
GROUPS = {
    **dict.fromkeys(("lead_stopped", "lead_braking", "lead_slower", "struck_from_behind"), "rear end"),
    **dict.fromkeys(("crossing_paths", "turn_across_path"), "crossing paths"),
    **dict.fromkeys(("cut_in", "own_lane_change"), "lane change"),
    "oncoming": "oncoming",
}


class Crash(NamedTuple):
    t: float
    actors: tuple[int, int]
    type: str  # from the side of the first
    styles: tuple[str, str]


class Census(NamedTuple):
    km: float  # driven by all
    crashes: list[Crash]  # without those into a wreck


class _Counter(Hook):
    def __init__(self) -> None:
        self.crashes: list[Crash] = []
        self._recent: deque[tuple[int, Table]] = deque()  # rows, each with the tick after its last

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        dt = simulation.settings.dt
        first = simulation.tick - round(LOOK_BACK / dt)
        self._recent.append((simulation.tick, rows.view(np.uint8)))
        while self._recent[0][0] <= first:
            self._recent.popleft()
        for event in events[events["kind"] == COLLISION] if len(events) else ():
            recent = np.concatenate([part for _, part in self._recent]).view(TRACE)
            actors = int(event["actor"]), int(event["detail"])
            one, two = (recent[(recent["id"] == actor) & (recent["tick"] >= first)] for actor in actors)
            if not (one["wrecked"].any() or two["wrecked"].any()):
                styles = simulation.styles[actors[0]], simulation.styles[actors[1]]
                self.crashes.append(
                    Crash(simulation.tick * dt, actors, encounter_type(simulation.roads, one, two), styles)
                )
        return False


def take_census(settings: EpisodeSettings) -> Census:
    style_set, counter = gather_styles(settings), _Counter()
    simulation = Simulation(load_map(settings.map, settings.signals), settings, programs=style_set.programs)
    populate(simulation)
    hooks, tally = [TrafficSpawner(simulation), Lapses(), *style_set.hooks()], simulation.trace.tally[0]
    play(simulation, hooks, round(SETTLING / settings.dt))
    before = float(tally["speed_sum"])
    play(simulation, [*hooks, counter], round((SETTLING + (settings.duration or 0.0)) / settings.dt))
    return Census((float(tally["speed_sum"]) - before) * settings.dt / 1000.0, counter.crashes)
