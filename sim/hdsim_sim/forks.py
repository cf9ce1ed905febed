"""Forks, for counterfactual replay: going back to a tick of a recorded episode, and letting it go on differently."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import COLLISION, EMPTY, RED_LIGHT, STOP_INFRACTION
from hdsim.jit import Record, Table, joined
from hdsim.recording.files import TIMELINE_FILE
from hdsim.recording.trace import TRACE
from hdsim_sim.hooks import NEVER, Hook, play
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.simulation import Simulation, Snapshot
from hdsim_sim.timeline import Enter, Intervention


class RestOfRecord(Hook):
    """In a fork, somebody may fail to leave as recorded. Whoever then finds the world full stays out."""

    def __init__(self, timeline: Sequence[Intervention], tick: int, episode: EpisodeRecord | None = None) -> None:
        """An intervention that cannot be applied is blamed on the timeline of `episode`."""
        self._episode = episode
        self._pending = [done for done in reversed(timeline) if done.tick >= tick]

    def before(self, simulation: Simulation) -> int:
        while self._pending and self._pending[-1].tick <= simulation.tick:
            due = self._pending.pop()
            if not isinstance(due, Enter) or (simulation.world.actors["status"] == EMPTY).any():
                with self._episode.reading(TIMELINE_FILE) if self._episode else nullcontext():
                    simulation.apply(due)
        return self._pending[-1].tick if self._pending else NEVER


class TraceCollector(Hook):
    """Keeps the rows and the collisions of a run. It ends the run at a collision of the stack that `ends` accepts."""

    def __init__(self, ends: Callable[[Record], bool] = lambda collision: False) -> None:
        self.collisions: list[Record] = []  # EVENT
        self.ending: Record | None = None
        self.ran_a_line = False  # the stack did, on red or at a stop sign
        self._ends, self._parts = ends, list[Table]()

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        self._parts.append(rows)
        self.ran_a_line |= any(kind in (RED_LIGHT, STOP_INFRACTION) for kind in events["kind"].tolist())
        for collision in events[events["kind"] == COLLISION] if len(events) else ():
            self.collisions.append(collision)
            if self.ending is None and collision["actor"] == EGO_ID and self._ends(collision):
                self.ending = collision
        return self.ending is not None

    def rows(self, *earlier: Table) -> Table:
        """TRACE, after any earlier ones."""
        return joined([*earlier, *self._parts], TRACE)


class Forks:
    """`start` makes an empty simulation. One with a user's stack cannot be snapshotted, and is run from the start."""

    def __init__(self, episode: EpisodeRecord, start: Callable[[], Simulation], snapshots: bool = True) -> None:
        self._timeline = sorted(episode.timeline, key=lambda done: done.tick)
        self._episode, self._start, self._snapshots = episode, start, snapshots
        self._kept: dict[int, Snapshot] = {}
        if snapshots:
            self.simulation = start()
            self._kept[0] = self.simulation.snapshot()

    def go_to(self, tick: int, keep: bool = False) -> Simulation:
        """The recorded state, before the interventions of that tick. `keep` makes it quick to come back."""
        if self._snapshots:
            self.simulation.restore(self._kept[max(kept for kept in self._kept if kept <= tick)])
        else:
            self.simulation = self._start()
        self.go_on(tick)
        if keep and self._snapshots and self.simulation.tick not in self._kept:
            self._kept[self.simulation.tick] = self.simulation.snapshot()
        return self.simulation

    def go_on(self, until: int, *hooks: Hook) -> None:
        """With the recorded entries, exits and lapses. The hooks come after those."""
        play(self.simulation, [RestOfRecord(self._timeline, self.simulation.tick, self._episode), *hooks], until)

    def forget_after(self, last: int) -> None:
        self._kept = {tick: snapshot for tick, snapshot in self._kept.items() if tick <= last}
