"""An episode that can be taken back to any of its ticks, to go on differently."""

from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_sim.forks import TraceCollector
from hdsim_sim.hooks import Hook, Lapses
from hdsim_sim.running import Checkpoint, RunningEpisode
from hdsim_sim.spec import EpisodeSpec

CHECKPOINT_SECONDS = 4.0


class BranchableEpisode:
    """A built-in stack is taken back by a checkpoint. Any other drives there again from the start."""

    def __init__(self, spec: EpisodeSpec) -> None:
        self._spec, self._checkpoints = spec, dict[int, Checkpoint]()
        self.has_snapshots = spec.settings.stack in BUILTIN_STACKS
        self.metres = 0.0  # that the stack has driven, repeats included
        self._begin()

    @property
    def lapses(self) -> Lapses:
        return next(hook for hook in self._episode.hooks if isinstance(hook, Lapses))

    def _begin(self) -> None:
        self._episode = RunningEpisode(self._spec)
        self._episode.enter_context(self._episode.driving())
        self.simulation = self._episode.simulation

    def go_on(self, until: int, collector: TraceCollector, *first: Hook) -> bool:
        """False if the episode has ended: by the stack's first collision, or with its route."""
        driven = self.simulation.route_monitor.progress["driven"]
        before = float(driven[0])
        going = self._episode.play(until, [collector], first)
        self.metres += float(driven[0]) - before
        return going and not self._episode.time_is_up

    def whole(self, to_return: bool, *first: Hook) -> TraceCollector:
        collector, stride = first_crash(), round(CHECKPOINT_SECONDS / self._spec.settings.dt)
        while True:
            if to_return and self.has_snapshots:
                self._checkpoints[self.simulation.tick] = self._episode.checkpoint()
            if not self.go_on(self.simulation.tick + stride, collector, *first):
                return collector

    def back_to(self, tick: int) -> bool:
        """To before that tick's interventions. False if the episode ends sooner."""
        if self._checkpoints:
            self._episode.restore(self._checkpoints[max(kept for kept in self._checkpoints if kept <= tick)])
        else:
            self._begin()
        return self.go_on(tick, first_crash())


def first_crash() -> TraceCollector:
    return TraceCollector(lambda collision: True)
