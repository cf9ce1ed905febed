"""Traffic lights as CARLA runs them: a junction's controllers take turns through green, yellow and red times."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from hdsim.engine.state import World
from hdsim.jit import Table
from hdsim.roads.tables import AMBER, GREEN, RED
from hdsim_carla.level import file_id
from hdsim_carla.server.level_objects import Head
from hdsim_carla.server.snapshot import SHOWS_GREEN, SHOWS_RED, SHOWS_YELLOW

STAGES = ("green", "yellow", "red")  # in its red time, every light of the group is red
TIMES, TIMES_ALONE = (10.0, 3.0, 2.0), (10.0, 3.0, 10.0)  # s of each stage: of a controller, and of a light without one
SHORTEST_GREEN = 0.05  # s, so that a cycle takes time
_SHOWN = (SHOWS_GREEN, SHOWS_YELLOW, SHOWS_RED)
_SEEN = {SHOWS_YELLOW: AMBER, SHOWS_RED: RED}  # drivers pass a light that is off
_TOLERANCE = 1e-6  # s


@dataclass(eq=False)
class Group:
    phases: list[list[int]]  # heads that change together
    times: list[float]  # s of each stage of each phase in turn
    stage: int = 0

    @property
    def heads(self) -> list[int]:
        return [head for phase in self.phases for head in phase]


class LightController:
    """Runs the lights, and tells the engine the colours of its `signal_ids`. `states`: a LIGHT_STATE for each head."""

    def __init__(self, heads: list[Head], signal_ids: list[str], world: World, states: Table) -> None:
        self.states, self._world = states, world
        self._elapsed, self._duration = np.zeros(len(heads)), np.zeros(len(heads))  # s, of the current stage
        self._running, self._shown_elapsed = np.ones(len(heads)), states["elapsed"]
        self.groups: dict[int, Group] = {}  # by head
        states["signal_id"] = [head.id.encode()[:31].decode(errors="ignore").encode() for head in heads]
        world.clock["next_light_change"] = math.inf
        signals = defaultdict[str, list[int]](list)
        for signal, name in enumerate(signal_ids):
            signals[file_id(name)].append(signal)
        self._signals = [signals[head.id] for head in heads]
        turns = defaultdict[str, dict[float, list[int]]](dict)
        for number, head in enumerate(heads):
            if head.junction is None:
                self._add_group(Group([[number]], list(TIMES_ALONE)))
            else:
                turns[head.junction].setdefault(head.turn, []).append(number)
        for by_turn in turns.values():
            self._add_group(Group([by_turn[turn] for turn in sorted(by_turn)], list(TIMES * len(by_turn))))

    def _add_group(self, group: Group) -> None:
        self.groups |= dict.fromkeys(group.heads, group)
        self.states["pole"][group.heads] = range(len(group.heads))
        self.reset(group)

    def advance(self, seconds: float) -> None:
        self._elapsed += seconds * self._running
        due = self._elapsed >= self._duration
        if due.any():
            for group in dict.fromkeys(self.groups[head] for head in due.nonzero()[0].tolist()):
                self._catch_up(group)
        self._shown_elapsed[:] = self._elapsed

    def _catch_up(self, group: Group) -> None:
        heads = group.heads
        elapsed = self._elapsed[heads[0]]
        while self._running[heads[0]] and elapsed + _TOLERANCE >= group.times[group.stage]:
            elapsed = max(elapsed - group.times[group.stage], 0.0)
            group.stage = (group.stage + 1) % len(group.times)
            self._show_stage(group, elapsed)
        self._elapsed[heads], self._duration[heads] = elapsed, group.times[group.stage] - _TOLERANCE
        for number, phase in enumerate(group.phases):
            first = len(STAGES) * number
            for name, seconds in zip(STAGES, group.times[first:], strict=False):
                self.states[name][phase] = seconds
            # Tell the engine how long the colour will last, since pedestrians go by that.
            last = group.stage if 0 <= group.stage - first < 2 else first - 1
            stages = range(group.stage, group.stage + (last - group.stage) % len(group.times) + 1)
            left = sum(group.times[stage % len(group.times)] for stage in stages) - elapsed
            signals = [signal for head in phase for signal in self._signals[head]]
            self._world.lights["until"][signals] = self._now + left if self._running[phase[0]] else math.inf

    @property
    def _now(self) -> float:
        return float(self._world.clock["t"][0])

    def _show_stage(self, group: Group, elapsed: float = 0.0) -> None:
        phase, stage = divmod(group.stage, len(STAGES))
        for head in group.phases[phase]:
            self.show(head, _SHOWN[stage], elapsed)

    def show(self, head: int, state: int, since: float = 0.0) -> None:
        """Set a light's state, which holds until its own next stage."""
        self.states["state"][head] = state
        for light in (self._world.lights[signal] for signal in self._signals[head]):
            if light.state != _SEEN.get(state, GREEN):
                light.state, light.since = _SEEN.get(state, GREEN), self._now - since

    def reset(self, group: Group) -> None:
        for head in group.heads:
            self.show(head, SHOWS_RED)
        group.stage, self._elapsed[group.heads] = 0, 0.0
        self._show_stage(group)
        self._catch_up(group)

    def set_time(self, head: int, stage: str, seconds: float) -> None:
        group = self.groups[head]
        phase = next(number for number, phase in enumerate(group.phases) if head in phase)
        place = len(STAGES) * phase + STAGES.index(stage)
        group.times[place] = max(seconds, SHORTEST_GREEN * (stage == "green"))
        if place == group.stage:
            self._elapsed[group.heads] = min(self._elapsed[head], group.times[place])
        self._catch_up(group)

    def freeze(self, group: Group, frozen: bool) -> None:
        self._running[group.heads], self.states["frozen"][group.heads] = not frozen, frozen
        self._catch_up(group)
