"""Traffic lights as CARLA runs them: the lights of a group take turns through green, yellow and red times."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from hdsim.engine.state import World
from hdsim.jit import Table
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import AMBER, GREEN, RED
from hdsim_carla.server.snapshot import SHOWS_GREEN, SHOWS_RED, SHOWS_YELLOW

STAGES = ("green", "yellow", "red")  # in its red time, every light of the group is red
SHORTEST_GREEN = 0.05  # s, so that a cycle takes time
_SHOWN = (SHOWS_GREEN, SHOWS_YELLOW, SHOWS_RED)
_SEEN = {SHOWS_YELLOW: AMBER, SHOWS_RED: RED}  # drivers pass a light that is off
_TOLERANCE = 1e-6  # s


@dataclass(eq=False)
class Group:
    phases: list[list[int]]  # signals that change together
    times: list[float]  # s of each stage of each phase in turn
    stage: int = 0

    @property
    def signals(self) -> list[int]:
        return [signal for phase in self.phases for signal in phase]


class LightController:
    """Runs the lights, at first by the engine's programme, and tells it their colours. `states`: LIGHT_STATE rows."""

    def __init__(self, road_map: RoadMap, world: World, states: Table) -> None:
        signals = road_map.roads.signals
        self.states, self._world = states, world
        self._elapsed, self._duration = np.zeros(len(signals)), np.zeros(len(signals))  # s, of the current stage
        self._running, self._shown_elapsed = np.ones(len(signals)), states["elapsed"]
        self.groups: dict[int, Group] = {}  # by signal
        states["signal_id"] = [name.encode()[:31].decode(errors="ignore").encode() for name in road_map.signal_ids]
        world.clock["next_light_change"] = math.inf
        starts = defaultdict[int, dict[float, list[int]]](dict)
        for signal, row in enumerate(signals):
            starts[row.junction if row.junction >= 0 else -1 - signal].setdefault(row.green_start, []).append(signal)
        for by_start in starts.values():
            self._add_group(signals, [by_start[start] for start in sorted(by_start)])

    def _add_group(self, signals: Table, phases: list[list[int]]) -> None:
        rows = signals[[phase[0] for phase in phases]]
        spans = np.diff(rows["green_start"], append=rows["green_start"][0] + rows["cycle"][0])
        times = np.column_stack([rows["green"], rows["amber"], spans - rows["green"] - rows["amber"]])
        group = Group(phases, times.ravel().tolist())
        self.groups |= dict.fromkeys(group.signals, group)
        self.states["pole"][group.signals] = range(len(group.signals))
        self.reset(group, float(-rows["green_start"][0] % rows["cycle"][0]))

    def advance(self, seconds: float) -> None:
        self._elapsed += seconds * self._running
        due = self._elapsed >= self._duration
        if due.any():
            for group in dict.fromkeys(self.groups[signal] for signal in due.nonzero()[0].tolist()):
                self._catch_up(group)
        self._shown_elapsed[:] = self._elapsed

    def _catch_up(self, group: Group) -> None:
        signals = group.signals
        elapsed = self._elapsed[signals[0]]
        while self._running[signals[0]] and elapsed + _TOLERANCE >= group.times[group.stage]:
            elapsed = max(elapsed - group.times[group.stage], 0.0)
            group.stage = (group.stage + 1) % len(group.times)
            self._show_stage(group, elapsed)
        self._elapsed[signals], self._duration[signals] = elapsed, group.times[group.stage] - _TOLERANCE
        for number, phase in enumerate(group.phases):
            first = len(STAGES) * number
            for name, seconds in zip(STAGES, group.times[first:], strict=False):
                self.states[name][phase] = seconds
            # Tell the engine how long the colour will last, since pedestrians go by that.
            last = group.stage if 0 <= group.stage - first < 2 else first - 1
            stages = range(group.stage, group.stage + (last - group.stage) % len(group.times) + 1)
            left = sum(group.times[stage % len(group.times)] for stage in stages) - elapsed
            self._world.lights["until"][phase] = self._now + left if self._running[phase[0]] else math.inf

    @property
    def _now(self) -> float:
        return float(self._world.clock["t"][0])

    def _show_stage(self, group: Group, elapsed: float = 0.0) -> None:
        phase, stage = divmod(group.stage, len(STAGES))
        for signal in group.phases[phase]:
            self.show(signal, _SHOWN[stage], elapsed)

    def show(self, signal: int, state: int, since: float = 0.0) -> None:
        """Set a light's state, which holds until its own next stage."""
        self.states["state"][signal], light = state, self._world.lights[signal]
        if light.state != _SEEN.get(state, GREEN):
            light.state, light.since = _SEEN.get(state, GREEN), self._now - since

    def reset(self, group: Group, into_cycle: float = 0.0) -> None:
        for signal in group.signals:
            self.show(signal, SHOWS_RED)
        group.stage, self._elapsed[group.signals] = 0, into_cycle
        self._show_stage(group, into_cycle)
        self._catch_up(group)

    def set_time(self, signal: int, stage: str, seconds: float) -> None:
        group = self.groups[signal]
        phase = next(number for number, phase in enumerate(group.phases) if signal in phase)
        place = len(STAGES) * phase + STAGES.index(stage)
        group.times[place] = max(seconds, SHORTEST_GREEN * (stage == "green"))
        if place == group.stage:
            self._elapsed[group.signals] = min(self._elapsed[signal], group.times[place])
        self._catch_up(group)

    def freeze(self, group: Group, frozen: bool) -> None:
        self._running[group.signals], self.states["frozen"][group.signals] = not frozen, frozen
        self._catch_up(group)
