"""`EpisodeRecord`: all that is known of a finished episode. Scores, verdicts and pages are functions of it."""

import gzip
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hdsim.errors import InputError
from hdsim.io.files import replacing, write_json, write_text
from hdsim.jit import Floats, Ints, Table
from hdsim.recording import documents, files
from hdsim.recording.documents import Findings, Summary
from hdsim.recording.parquet import RowFilter, TableSpool, arrow_table, seconds, select, to_numpy, write_table
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT_NAMES
from hdsim.routes.route import Route
from hdsim_drivers.perception.program import Program
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.timeline import Intervention, intervention_to_json

CONTROL_COLUMNS = ("accel", "steer", "indicator", "reverse")


class LightChanges(NamedTuple):
    """Every change of a traffic light, in order of time."""

    t: Floats
    signal: Ints  # rows of `Roads.signals`
    state: Ints  # indices into LIGHT_NAMES


@dataclass(eq=False, repr=False, kw_only=True)
class EpisodeRecord(ABC):
    """A finished episode. `simulate` returns a `MemoryRecord`, and `SavedEpisode` reads one from its folder."""

    summary: Summary
    settings: EpisodeSettings
    road_map: RoadMap
    route: Route | None  # the stack's route
    programs: dict[str, Program]  # by style
    timeline: Sequence[Intervention]
    events: list[dict[str, Any]]
    commands: Table | None  # the stack's COMMAND in each tick
    findings: Findings | None = None  # None until it has been judged

    @property
    def name(self) -> str:
        """What to call the episode at the start of a message."""
        return "The episode"

    @property
    def version_note(self) -> str:
        """A sentence for the end of a message, if another release recorded it. Else empty."""
        return ""

    @property
    def map_may_differ(self) -> bool:
        """Whether its map may have had other lanes and lights when it was recorded. One of its notes counts both."""
        counts = {note.text for note in self.road_map.notes if "km of driving lane" in note.text}
        return bool(self.version_note) or counts.isdisjoint(self.summary["map"]["notes"])

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def table(self, name: str, columns: Sequence[str] | None = None, where: RowFilter | None = None) -> pa.Table:
        """One of the episode's tables, by the name of its file."""

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Wraps the use of one file's content, so that a saved episode can blame that file for what goes wrong."""
        yield

    def trajectories(self, start: float = -np.inf, end: float = np.inf) -> pa.Table:
        return self.table(files.TRAJECTORIES_FILE, where=("t", lambda t: ~((t < start) | (end < t))))

    @cached_property
    def light_changes(self) -> LightChanges:
        """The changes of the map's lights, matched by id. A light that only another release placed is left out."""
        rows, numbers = self.table(files.LIGHTS_FILE), {name: n for n, name in enumerate(self.road_map.signal_ids)}
        names = rows["signal_id"].to_pylist()
        if (unknown := set(names) - numbers.keys()) and not self.map_may_differ:
            with self.reading(files.LIGHTS_FILE):
                raise ValueError(f"the map has no light {min(unknown)!r:.60}")
        t, signals = to_numpy(rows["t"]), np.array([numbers.get(name, -1) for name in names], np.int32)
        states = np.array(list(map(LIGHT_NAMES.index, rows["state"].to_pylist())), np.int32)
        order = np.argsort(t, kind="stable")
        order = order[signals[order] >= 0]
        return LightChanges(t[order], signals[order], states[order])

    def lights(self, t: float) -> Ints:
        """The state of each of the map's signals."""
        changes, states = self.light_changes, np.zeros(len(self.road_map.signal_ids), np.int32)
        so_far = changes.t <= t
        states[changes.signal[so_far]] = changes.state[so_far]  # of repeated indices, the last holds
        return states

    def save_findings(self, folder: Path) -> None:
        write_json(folder / files.FINDINGS_FILE, dict(documents.checked_findings(self.findings, self.summary)))


@dataclass(eq=False, repr=False, kw_only=True)
class MemoryRecord(EpisodeRecord):
    features: Sequence[Floats | None]  # what the stack's `features()` gave in each tick
    spool: TableSpool | None  # the trajectories; None unless `settings.record`
    tables: dict[str, pa.Table]  # the other tables, by file name
    attachments: dict[str, str]  # the text of files that are for people, and that nothing reads back

    def has_table(self, name: str) -> bool:
        return self.spool is not None if name == files.TRAJECTORIES_FILE else name in self.tables

    def table(self, name: str, columns: Sequence[str] | None = None, where: RowFilter | None = None) -> pa.Table:
        if name != files.TRAJECTORIES_FILE:
            return select(self.tables[name], columns, where)
        if self.spool is None:
            raise InputError(f"{self.name} has no recording: it was run with --no-record.")
        return self.spool.read(columns, where)

    def drop_recording(self) -> None:
        """Keep only what `--no-record` would have saved."""
        self.spool, self.summary["settings"]["record"] = None, False

    def save(self, folder: Path, maps_folder: Path | None = None) -> None:
        """Write the files, with episode.json last to mark the folder as whole. Episodes may share a `maps_folder`."""
        if self.spool is not None:
            self.spool.save(folder / files.TRAJECTORIES_FILE)
            self._save_details(folder)
            map_file = _store_map(self.road_map, maps_folder or folder)
            self.summary["map"]["file"] = Path(os.path.relpath(map_file, folder)).as_posix()
        if self.findings is not None:
            self.save_findings(folder)
        write_json(folder / files.SUMMARY_FILE, dict(documents.checked_summary(self.summary)))

    def _save_details(self, folder: Path) -> None:
        events = (documents.checked_event(event, self.summary) for event in self.events)
        timeline = documents.StoredTimeline(
            format=files.FORMAT, interventions=[intervention_to_json(done) for done in self.timeline]
        )
        write_text(folder / files.EVENTS_FILE, "".join(json.dumps(event) + "\n" for event in events))
        write_text(folder / files.TIMELINE_FILE, json.dumps(timeline) + "\n")
        if self.route is not None:
            write_text(folder / files.ROUTE_FILE, json.dumps(documents.checked_route(self.route.to_json())) + "\n")
        if self.commands is not None:
            write_table(folder / files.CONTROLS_FILE, _controls_table(self.commands, self.features, self.settings.dt))
        for name, rows in self.tables.items():
            write_table(folder / name, rows)
        for name, text in self.attachments.items():
            write_text(folder / name, text)


def _controls_table(commands: Table, features: Sequence[Floats | None], dt: float) -> pa.Table:
    columns = {"t": seconds(np.arange(len(commands)), dt), **{name: commands[name] for name in CONTROL_COLUMNS}}
    if any(vector is not None for vector in features):
        given = [*features[: len(commands)], *[None] * (len(commands) - len(features))]  # none after a handover
        columns["features"] = pa.array(given, pa.list_(pa.float64()))
    return arrow_table(columns)


def _store_map(road_map: RoadMap, folder: Path) -> Path:
    path = folder / f"{road_map.digest[:16]}.xodr.gz"
    if not path.exists():
        with replacing(path) as scratch:
            scratch.write_bytes(gzip.compress(road_map.opendrive.encode(), compresslevel=3, mtime=0))
    return path
