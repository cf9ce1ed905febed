"""Replay: runs a recorded episode again, from its timeline and the stack's recorded controls, and compares."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim.engine.embedded import EmbeddedBackend
from hdsim.errors import InputError
from hdsim.jit import Table
from hdsim.recording import files
from hdsim.recording.parquet import NUMBERS, seconds, to_numpy
from hdsim_sim.hooks import Hook, Script, play
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.recorded_world import RecordedWorld
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EMBEDDED
from hdsim_sim.simulation import Simulation

COMPARED = ("t", "id", *NUMBERS)


def blank_simulation(episode: EpisodeRecord) -> Simulation:
    """An empty simulation that the episode's timeline will take through the same states."""
    road_map, settings = episode.road_map, episode.settings
    commands = None if episode.commands is None else episode.commands.copy()
    backend = EmbeddedBackend if settings.backend == EMBEDDED else partial(RecordedWorld, episode)
    return Simulation(road_map, settings, episode.route, playback=commands, programs=episode.programs, backend=backend)


class RecordedScript(Script):
    """An episode's timeline. An intervention that cannot be applied is blamed on its file."""

    def __init__(self, episode: EpisodeRecord) -> None:
        self._episode = episode
        super().__init__(episode.timeline)

    def before(self, simulation: Simulation) -> int:
        with self._episode.reading(files.TIMELINE_FILE):
            return super().before(simulation)


class _Comparison(Hook):
    """Reads the saved trajectories in step with the replay, and stops it at the first difference."""

    def __init__(self, episode: SavedEpisode) -> None:
        self._batches = episode.batches(files.TRAJECTORIES_FILE)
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
    """From `start` seconds on, the replay runs in a new simulation, restored from a snapshot."""
    episode = SavedEpisode(folder)
    simulation, script = blank_simulation(episode), RecordedScript(episode)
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
    result = {"format": files.FORMAT, "identical": tick is None, "first_differing_tick": tick}
    return result | ({"note": episode.version_note.strip()} if episode.version_note else {})
