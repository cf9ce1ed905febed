"""Replay of a recorded episode: exactly, to check it, or in counterfactual forks that go on differently from a tick."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim.engine.embedded import EmbeddedBackend
from hdsim.engine.state import EMPTY
from hdsim.errors import InputError
from hdsim.jit import Table
from hdsim.recording.files import FORMAT, TIMELINE_FILE, TRAJECTORIES_FILE
from hdsim.recording.parquet import NUMBERS, seconds, to_numpy
from hdsim_sim.hooks import Hook, Script, play
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.recorded_world import RecordedWorld
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EMBEDDED
from hdsim_sim.simulation import Simulation, Snapshot
from hdsim_sim.timeline import Enter, Intervention

COMPARED = ("t", "id", *NUMBERS)
Recorded = EpisodeRecord | Sequence[Intervention]  # an episode, or only its timeline


def blank_simulation(episode: EpisodeRecord) -> Simulation:
    """An empty simulation that the episode's timeline will take through the same states."""
    road_map, settings = episode.road_map, episode.settings
    commands = None if episode.commands is None else episode.commands.copy()
    backend = EmbeddedBackend if settings.backend == EMBEDDED else partial(RecordedWorld, episode)
    return Simulation(road_map, settings, episode.route, playback=commands, programs=episode.programs, backend=backend)


def recorded_script(episode: EpisodeRecord) -> Script:
    """An episode's timeline. An intervention that cannot be applied is blamed on its file."""
    return Script(episode.timeline, partial(episode.reading, TIMELINE_FILE))


class _Comparison(Hook):
    """Reads the saved trajectories in step with the replay, and stops it at the first difference."""

    def __init__(self, episode: SavedEpisode) -> None:
        self._batches = episode.batches(TRAJECTORIES_FILE)
        self._saved = next(self._batches)
        self.first_differing_tick: int | None = None

    def _read(self, count: int) -> pa.Table:
        while len(self._saved) < count and (batch := next(self._batches, None)) is not None:
            self._saved = pa.concat_tables([self._saved, batch])
        saved, self._saved = self._saved.slice(0, count), self._saved.slice(count)
        return saved

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        saved = self._read(len(rows))
        differs = np.arange(len(rows)) >= len(saved)
        for name in COMPARED:
            replayed = seconds(rows["tick"], simulation.settings.dt) if name == "t" else rows[name]
            differs[: len(saved)] |= to_numpy(saved[name]) != replayed[: len(saved)]
        if differs.any() and self.first_differing_tick is None:
            self.first_differing_tick = int(rows["tick"][differs.argmax()])
        return self.first_differing_tick is not None

    def conclude(self, simulation: Simulation, saved_hash: object) -> None:
        simulation.finish()
        found = self.after(simulation, simulation.backend.take_events(), simulation.take_rows())
        if not found and (len(self._read(1)) or simulation.trace_hash != saved_hash):
            self.first_differing_tick = simulation.tick


def replay(folder: str | Path, start: float = 0.0) -> dict[str, Any]:
    """Replay an episode, and say whether it is identical. From `start` seconds on, it runs from a snapshot."""
    episode = SavedEpisode(folder)
    simulation, script = blank_simulation(episode), recorded_script(episode)
    last_tick, length = episode.summary["ticks"], episode.summary["simulated_s"]
    if not (math.isfinite(start) and 0.0 <= start <= length):
        raise InputError(f"--from '{start:g}' is outside the episode, which lasts {length:g} s.")
    comparison = _Comparison(episode)
    if start > 0.0:
        play(simulation, [script, comparison], round(start / simulation.settings.dt))
        snapshot, simulation = simulation.snapshot(), blank_simulation(episode)
        simulation.restore(snapshot)
    if comparison.first_differing_tick is None:
        play(simulation, [script, comparison], last_tick)
        script.before(simulation)
        comparison.conclude(simulation, episode.summary["trace_hash"])
    tick = comparison.first_differing_tick
    result = {"format": FORMAT, "identical": tick is None, "first_differing_tick": tick}
    return result | ({"note": episode.version_note.strip()} if episode.version_note else {})


class ForkScript(Script):
    """A fork's timeline. An actor may fail to leave as recorded, so one who finds the world full stays out."""

    def can_apply(self, simulation: Simulation, due: Intervention) -> bool:
        return not isinstance(due, Enter) or bool((simulation.world.actors["status"] == EMPTY).any())


class Forks:
    """Forks of a recorded episode. `start` makes an empty simulation; without `snapshots`, each fork starts anew."""

    def __init__(self, recorded: Recorded, start: Callable[[], Simulation], snapshots: bool = True) -> None:
        self._timeline = recorded.timeline if isinstance(recorded, EpisodeRecord) else recorded
        self._guard = partial(recorded.reading, TIMELINE_FILE) if isinstance(recorded, EpisodeRecord) else nullcontext
        self._start, self._snapshots = start, snapshots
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
        if keep:
            self.keep()
        return self.simulation

    def keep(self) -> None:
        """Make it quick to come back to the present state, which must be the recorded one."""
        if self._snapshots and self.simulation.tick not in self._kept:
            self._kept[self.simulation.tick] = self.simulation.snapshot()

    def rest_of_record(self) -> Script:
        return ForkScript((done for done in self._timeline if done.tick >= self.simulation.tick), self._guard)

    def go_on(self, until: int, *hooks: Hook) -> None:
        """Run on to tick `until` with the recorded entries, exits and lapses. The hooks come after those."""
        play(self.simulation, [self.rest_of_record(), *hooks], until)

    def forget_after(self, last: int) -> None:
        self._kept = {tick: snapshot for tick, snapshot in self._kept.items() if tick <= last}
