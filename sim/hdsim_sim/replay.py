"""Running a saved episode again, from its timeline and the stack's recorded controls, and comparing."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from hdsim.engine.embedded import EmbeddedBackend
from hdsim.engine.state import COMMAND
from hdsim.errors import InputError
from hdsim.io.json_input import misfit
from hdsim.io.unknown_keys import read_known
from hdsim.jit import Table, table
from hdsim.recording import episode as files
from hdsim.recording.columns import to_numpy
from hdsim.recording.episode import Episode
from hdsim.recording.writer import NUMBERS, seconds
from hdsim_drivers.perception.program import Program
from hdsim_sim.hooks import Hook, Script, play
from hdsim_sim.recorded_world import RecordedWorld
from hdsim_sim.recorder import CONTROL_COLUMNS
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Intervention, intervention_from_json

COMPARED = ("t", "id", *NUMBERS)
COUNTS = ("vehicles", "pedestrians", "parked")
MOST_UNUSED = 2000  # places for actors of each of those kinds, beyond all who enter


def recorded_timeline(episode: Episode) -> list[Intervention]:
    timeline = []
    with episode.reading(files.TIMELINE_FILE) as path:
        for number, entry in enumerate(episode.document(files.TIMELINE_FILE)["interventions"]):
            try:
                timeline.append(read_known(intervention_from_json, entry))
            except ValidationError as error:
                raise InputError(misfit(error, f"'{path}'", "interventions", number)) from None
    return timeline


def recorded_settings(episode: Episode) -> EpisodeSettings:
    with episode.reading(files.SUMMARY_FILE):
        settings = read_known(EpisodeSettings.model_validate, episode.summary["settings"])
    if max(getattr(settings, name) for name in COUNTS) <= MOST_UNUSED:
        return settings
    most = MOST_UNUSED + len(recorded_timeline(episode))  # they decide how much memory a simulation takes
    return settings.model_copy(update={name: min(getattr(settings, name), most) for name in COUNTS})


def blank_simulation(episode: Episode) -> Simulation:
    """An empty simulation that the episode's timeline will take through the same states."""
    episode.require_recording()
    settings = recorded_settings(episode)
    with episode.reading(files.SUMMARY_FILE):
        programs = {
            style: read_known(Program.model_validate, each) for style, each in episode.summary["programs"].items()
        }
    commands = None
    if episode.route is not None:
        controls = episode.table(files.CONTROLS_FILE, columns=list(CONTROL_COLUMNS))
        if len(controls) < (ticks := episode.summary.get("ticks", 0)):
            path = episode.folder / files.CONTROLS_FILE
            raise InputError(f"'{path}' is damaged: it has {len(controls)} rows for {ticks} ticks.")
        commands = table(len(controls), COMMAND)
        for name in CONTROL_COLUMNS:
            commands[name] = to_numpy(controls[name])
    backend = EmbeddedBackend if settings.backend == "embedded" else partial(RecordedWorld, episode)
    return Simulation(episode.road_map, settings, episode.route, playback=commands, programs=programs, backend=backend)


class RecordedScript(Script):
    """An episode's timeline. An intervention that cannot be applied is blamed on its file."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        super().__init__(recorded_timeline(episode))

    def before(self, simulation: Simulation) -> int:
        with self._episode.reading(files.TIMELINE_FILE):
            return super().before(simulation)


class _Comparison(Hook):
    """Reads the saved trajectories in step with the replay, and stops it at the first difference."""

    def __init__(self, episode: Episode) -> None:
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
    episode = Episode(folder)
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
