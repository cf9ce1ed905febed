"""One episode in memory, which can be taken back to any of its ticks to go on differently."""

import copy
from typing import NamedTuple

from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_sim.episode import populate
from hdsim_sim.forks import TraceCollector
from hdsim_sim.hooks import NEVER, Hook, Lapses, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation, Snapshot
from hdsim_sim.traffic.pedestrian_spawner import PedestrianSpawner
from hdsim_sim.traffic.spawn_points import spawn_points_of
from hdsim_sim.traffic.spawner import TrafficSpawner
from hdsim_sim.user_stack import live_stack
from hdsim_sim.written_styles.style_set import StyleSet

CHECKPOINT_SECONDS = 4.0


class Trip(NamedTuple):
    settings: EpisodeSettings
    route: Route
    style_set: StyleSet


class BranchableEpisode:
    """A built-in stack is taken back by a snapshot. Any other drives there again from the start."""

    def __init__(self, trip: Trip) -> None:
        self._trip, self._road_map = trip, load_map(trip.settings.map, trip.settings.signals)
        self._kept: dict[int, tuple[Snapshot, list[Hook]]] = {}
        self.has_snapshots = trip.settings.stack in BUILTIN_STACKS
        self.metres = 0.0  # that the stack has driven, repeats included
        duration = trip.settings.duration
        self.last_tick = round(duration / trip.settings.dt) if duration else NEVER
        self._begin()

    @property
    def lapses(self) -> Lapses:
        return next(hook for hook in self._hooks if isinstance(hook, Lapses))

    def _begin(self) -> None:
        settings, route, style_set = self._trip
        stack = live_stack(settings, self._road_map, route)
        self.simulation = Simulation(self._road_map, settings, route, stack=stack, programs=style_set.programs)
        populate(self.simulation)
        self._hooks = [
            TrafficSpawner(self.simulation),
            PedestrianSpawner(self.simulation),
            Lapses(),
            *style_set.hooks(),
        ]

    def _copied(self, hooks: list[Hook]) -> list[Hook]:
        shared = (spawn_points_of(self._road_map), self._road_map, self._trip.settings, self._trip.style_set.styles)
        return copy.deepcopy(hooks, {id(each): each for each in shared})

    def go_on(self, until: int, witness: TraceCollector, *first: Hook) -> bool:
        """False if the episode has ended: by the stack's first collision, or with its route."""
        verdict = self.simulation.route_monitor.progress
        before = float(verdict["driven"][0])
        going = play(self.simulation, [*first, *self._hooks, witness], min(until, self.last_tick))
        self.metres += float(verdict["driven"][0]) - before
        return going and self.simulation.tick < self.last_tick

    def whole(self, to_return: bool, *first: Hook) -> TraceCollector:
        witness, stride = first_crash(), round(CHECKPOINT_SECONDS / self._trip.settings.dt)
        while True:
            if to_return and self.has_snapshots:
                self._kept[self.simulation.tick] = self.simulation.snapshot(), self._copied(self._hooks)
            if not self.go_on(self.simulation.tick + stride, witness, *first):
                return witness

    def back_to(self, tick: int) -> bool:
        """To before that tick's interventions. False if the episode ends sooner."""
        if self._kept:
            snapshot, hooks = self._kept[max(kept for kept in self._kept if kept <= tick)]
            self.simulation.restore(snapshot)
            self._hooks = self._copied(hooks)
        else:
            self._begin()
        return self.go_on(tick, first_crash())


def first_crash() -> TraceCollector:
    return TraceCollector(lambda collision: True)
