"""Counts the crashes and lane changes of traffic that has no stack in it, and gives each crash its pre-crash type."""

from collections import Counter, deque
from collections.abc import Iterable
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
    into_wrecks: int
    lane_changes: int  # times that a vehicle's centre passed into the next lane


class CrashShares(NamedTuple):
    counts: Counter[str]  # by group, "other" among them
    ours: list[float]  # of the groups of NHTSA_SHARES
    theirs: list[float]

    def table(self) -> list[list[str]]:
        rows = zip(NHTSA_SHARES, self.ours, self.theirs, strict=True)
        body = ([name, str(self.counts[name]), f"{ours:.0%}", f"{theirs:.0%}"] for name, ours, theirs in rows)
        return [["Crash type", "Crashes", "Share", "NHTSA's share"], *body]


def crash_shares(censuses: Iterable[Census]) -> CrashShares:
    counts = Counter(GROUPS.get(crash, "other") for census in censuses for crash in census.crashes)
    typed, published = sum(counts[group] for group in NHTSA_SHARES), sum(NHTSA_SHARES.values())
    ours = [counts[group] / max(typed, 1) for group in NHTSA_SHARES]
    return CrashShares(counts, ours, [share / published for share in NHTSA_SHARES.values()])


class _CrashCounter(Hook):
    def __init__(self) -> None:
        self.crashes: list[str] = []
        self.into_wrecks = self.lane_changes = 0
        self._last = np.zeros((2, 0), np.int32)  # each vehicle's id and lane in the last tick
        self._recent: deque[tuple[int, Table]] = deque()  # rows, each with the tick after its last

    def _count_lane_changes(self, lanes: Table, rows: Table) -> None:
        ids, lane = both = np.concatenate([self._last, [rows["id"], rows["lane"]]], axis=1)
        self._last = both[:, len(ids) - np.count_nonzero(rows["tick"] == rows["tick"][-1]) :]
        ids, lane = both[:, np.argsort(ids, kind="stable")]
        moved = np.flatnonzero((ids[1:] == ids[:-1]) & (lane[1:] != lane[:-1]) & (lane[1:] >= 0) & (lane[:-1] >= 0))
        self.lane_changes += int((lanes["bundle"][lane[moved]] == lanes["bundle"][lane[moved + 1]]).sum())

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        if len(rows):
            self._count_lane_changes(simulation.roads.lanes, rows)
        first = simulation.tick - round(LOOK_BACK / simulation.settings.dt)
        self._recent.append((simulation.tick, rows.view(np.uint8)))
        while self._recent[0][0] <= first:
            self._recent.popleft()
        for event in events[events["kind"] == COLLISION] if len(events) else ():
            recent = np.concatenate([part for _, part in self._recent]).view(TRACE)
            recent = recent[recent["tick"] >= first]
            one, two = (recent[recent["id"] == event[party]] for party in ("actor", "detail"))
            if one["wrecked"].any() or two["wrecked"].any():
                self.into_wrecks += 1
            else:
                self.crashes.append(encounter_type(simulation.roads, one, two))
        return False


def take_census(settings: EpisodeSettings) -> Census:
    with RunningEpisode(EpisodeSpec(settings).with_settings(duration=SETTLING + (settings.duration or 0.0))) as episode:
        counter, tally = _CrashCounter(), episode.simulation.trace.tally[0]
        episode.play(round(SETTLING / settings.dt))
        before = float(tally["speed_sum"])
        episode.play(episode.last_tick, [counter])
    km = (float(tally["speed_sum"]) - before) * settings.dt / 1000.0
    return Census(km, counter.crashes, counter.into_wrecks, counter.lane_changes)
