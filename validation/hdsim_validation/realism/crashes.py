"""Counts the crashes of traffic that has no stack in it, and gives each its pre-crash type."""

from collections import deque
from typing import NamedTuple

import numpy as np

from hdsim.engine.state import COLLISION
from hdsim.jit import Table
from hdsim.metrics.crash_types import LOOK_BACK, encounter_type
from hdsim.recording.trace import TRACE
from hdsim_sim.hooks import Hook
from hdsim_sim.running import RunningEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec

SETTLING = 15.0  # s at the start that are not counted, as nobody has chosen their gap yet

# Swanson et al. 2019 (NHTSA, DOT HS 812 745), in % of police-reported crashes. Only those between two vehicles.
NHTSA_SHARES = {"rear end": 31.0, "crossing paths": 20.4, "lane change": 12.3, "oncoming": 1.8}
GROUPS = {
    **dict.fromkeys(("lead_stopped", "lead_braking", "lead_slower", "struck_from_behind"), "rear end"),
    **dict.fromkeys(("crossing_paths", "turn_across_path"), "crossing paths"),
    **dict.fromkeys(("cut_in", "own_lane_change"), "lane change"),
    "oncoming": "oncoming",
}


class Census(NamedTuple):
    km: float  # driven by all
    crashes: list[str]  # the type of each, from the side of its first party; without those into a wreck


class _CrashCounter(Hook):
    def __init__(self) -> None:
        self.crashes: list[str] = []
        self._recent: deque[tuple[int, Table]] = deque()  # rows, each with the tick after its last

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        first = simulation.tick - round(LOOK_BACK / simulation.settings.dt)
        self._recent.append((simulation.tick, rows.view(np.uint8)))
        while self._recent[0][0] <= first:
            self._recent.popleft()
        for event in events[events["kind"] == COLLISION] if len(events) else ():
            recent = np.concatenate([part for _, part in self._recent]).view(TRACE)
            recent = recent[recent["tick"] >= first]
            one, two = (recent[recent["id"] == event[party]] for party in ("actor", "detail"))
            if not (one["wrecked"].any() or two["wrecked"].any()):
                self.crashes.append(encounter_type(simulation.roads, one, two))
        return False


def take_census(settings: EpisodeSettings) -> Census:
    with RunningEpisode(EpisodeSpec(settings).with_settings(duration=SETTLING + (settings.duration or 0.0))) as episode:
        counter, tally = _CrashCounter(), episode.simulation.trace.tally[0]
        episode.play(round(SETTLING / settings.dt))
        before = float(tally["speed_sum"])
        episode.play(episode.last_tick, [counter])
    return Census((float(tally["speed_sum"]) - before) * settings.dt / 1000.0, counter.crashes)
