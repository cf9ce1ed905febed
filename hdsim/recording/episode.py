"""Reading an episode folder."""

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from hdsim.errors import InputError
from hdsim.io.files import replacing
from hdsim.io.json_input import misfit, parse_json, read_own_json, validated
from hdsim.io.text_input import read_text
from hdsim.io.xml_input import MAX_BYTES as MAX_MAP_BYTES
from hdsim.jit import Floats, Ints
from hdsim.recording import documents, schemas
from hdsim.recording.columns import read_parquet, to_numpy
from hdsim.roads.load import map_from_text
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT_NAMES
from hdsim.routes.route import Route
from hdsim.routes.stored import has_known_lanes, on_present_lanes

FORMAT = 1
MAX_BYTES = 2**30  # of a JSON file

SUMMARY_FILE = "episode.json"
TRAJECTORIES_FILE = "trajectories.parquet"
EVENTS_FILE = "events.jsonl"
TIMELINE_FILE = "timeline.json"
ROUTE_FILE = "route.json"
LIGHTS_FILE = "lights.parquet"
CONTROLS_FILE = "controls.parquet"
READINGS_FILE = "readings.parquet"  # of another simulator's world
CURVES_FILE = "curves.parquet"
REPLIES_FILE = "replies.jsonl"
FINDINGS_FILE = "findings.json"

_SHAPES: dict[str, type[BaseModel]] = {
    TIMELINE_FILE: documents.Timeline,
    ROUTE_FILE: documents.StoredRoute,
    FINDINGS_FILE: documents.Findings,
}
_SCHEMAS = {
    TRAJECTORIES_FILE: schemas.TRAJECTORIES,
    LIGHTS_FILE: schemas.LIGHTS,
    CONTROLS_FILE: schemas.CONTROLS,
    READINGS_FILE: schemas.READINGS,
    CURVES_FILE: schemas.CURVES,
}
# What pyarrow, gzip and the engine raise for content that makes no sense.
_DAMAGE = (OSError, EOFError, ValueError, LookupError, RuntimeError, zlib.error)


def store_map(road_map: RoadMap, folder: Path) -> Path:
    path = folder / f"{road_map.digest[:16]}.xodr.gz"
    if not path.exists():
        with replacing(path) as scratch:
            scratch.write_bytes(gzip.compress(road_map.opendrive.encode(), compresslevel=3, mtime=0))
    return path


@cache
def this_version() -> str:
    return version("hdsim")


class LightChanges(NamedTuple):
    """In order of time."""

    t: Floats
    signal: Ints  # rows of `Roads.signals`
    state: Ints  # places in LIGHT_NAMES


class Episode:
    """A saved episode. Each file is read and checked when it is first needed; a damaged one raises `InputError`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if self.folder.name == SUMMARY_FILE:
            self.folder = self.folder.parent
        if not (path := self.folder / SUMMARY_FILE).is_file():
            raise InputError(f"'{folder}' is not an episode folder: it has no {SUMMARY_FILE}.")
        self.summary = read_own_json(path, MAX_BYTES, FORMAT)
        is_stub = self.summary.get("status") == "simulator_error" and self.summary.keys() <= documents.STUB_KEYS
        validated(documents.Stub if is_stub else documents.Summary, self.summary, f"'{path}'")

    @property
    def backend(self) -> str:
        return str(self.summary["settings"]["backend"])

    @property
    def version_note(self) -> str:
        """A sentence for the end of a message, if another release recorded it. Else empty."""
        theirs = self.summary.get("versions", {}).get("hdsim", this_version())
        return f" It was recorded by hdsim {theirs}, and this is hdsim {this_version()}." * (theirs != this_version())

    def require_recording(self) -> None:
        if "map" not in self.summary:
            raise InputError(f"'{self.folder}' has no recording: the simulator failed in that episode.")
        if self.summary["map"]["file"] is None:
            raise InputError(f"'{self.folder}' has no recording: it was run with --no-record.")

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Yields a file's path, and blames the file for whatever goes wrong in the block."""
        path = self.folder / name
        try:
            yield path
        except InputError as error:
            if f"'{self.folder}" in str(error) or f"'{path}'" in str(error):
                raise
            raise InputError(f"'{path}': {error}{self.version_note}") from None
        except FileNotFoundError:
            raise InputError(f"'{path}' is missing.") from None
        except ValidationError as error:
            raise InputError(misfit(error, f"'{path}'") + self.version_note) from None
        except _DAMAGE as error:
            cause = " ".join("".join(letter if letter.isprintable() else " " for letter in str(error)).split())
            raise InputError(f"'{path}' is damaged: {cause.rstrip('.'):.400}.{self.version_note}") from None

    def document(self, name: str) -> dict[str, Any]:
        document = read_own_json(path := self.folder / name, MAX_BYTES, FORMAT)
        validated(_SHAPES[name], document, f"'{path}'", self.summary.get("simulated_s"))
        for failure in document["failures"] if name == FINDINGS_FILE else ():
            documents.complete_failure(failure)
        return document

    def table(self, name: str, **options: Any) -> pa.Table:
        """The options are those of `read_parquet`."""
        needed = {*options.get("columns", _SCHEMAS[name]), *options.get("where", ())[:1]}
        schema = {column: rule for column, rule in _SCHEMAS[name].items() if column in needed}
        with self.reading(name) as path:
            found = read_parquet(path, check=partial(schemas.check_types, schema=schema), **options)
            schemas.check_values(found, schema)
            if name == TRAJECTORIES_FILE and {"t", "id"} <= set(found.column_names):
                schemas.check_tracks(found, self.summary["settings"]["dt"])
            return found

    def batches(self, name: str) -> Iterator[pa.Table]:
        """A table a part at a time, for one that need not fit in memory. The first part has no rows."""
        with self.reading(name) as path, pq.ParquetFile(path, page_checksum_verification=True) as file:
            schemas.check_types(file.schema_arrow, _SCHEMAS[name])
            yield file.read_row_groups([], list(_SCHEMAS[name]))
            for batch in file.iter_batches(columns=list(_SCHEMAS[name])):
                schemas.check_values(part := pa.Table.from_batches([batch]), _SCHEMAS[name])
                yield part

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        path, events = self.folder / EVENTS_FILE, []
        for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1):
            if line.strip():
                events.append(event := parse_json(line, name := f"'{path}', line {number}"))
                kind = str(event.get("kind")) if isinstance(event, dict) else ""
                validated(documents.EVENTS.get(kind, documents.Event), event, name, self.summary.get("simulated_s"))
                if (
                    kind == "collision"
                    and self.summary.get("route")
                    and event["actors"][0] == 0
                    and "type" not in event
                ):
                    raise InputError(f"{name} has no type, which a collision of the stack has.")
        return events

    def trajectories(self, start: float = -np.inf, end: float = np.inf) -> pa.Table:
        return self.table(TRAJECTORIES_FILE, where=("t", lambda t: ~((t < start) | (end < t))))

    @cached_property
    def road_map(self) -> RoadMap:
        self.require_recording()
        stored = self.summary["map"]
        with self.reading(stored["file"]) as path, gzip.open(path) as file:
            text = b"".join(islice(iter(partial(file.read, 2**20), b""), 1 + (MAX_MAP_BYTES >> 20)))
            if hashlib.sha256(text).hexdigest() != stored["digest"]:
                raise InputError(f"'{path}' is not the map that this episode was run on.")
            return map_from_text(text.decode(), stored["name"], self.summary["settings"]["signals"])

    @cached_property
    def route(self) -> Route | None:
        if not self.summary.get("route"):
            return None
        road_map, document = self.road_map, self.document(ROUTE_FILE)
        route = Route.from_json({key: document[key] for key in documents.StoredRoute.model_fields})
        with self.reading(ROUTE_FILE) as path:
            if self.version_note:
                return on_present_lanes(route, road_map, path)
            if not has_known_lanes(route, road_map):
                raise ValueError("its lanes are not those of the map")
            return route

    @cached_property
    def light_changes(self) -> LightChanges:
        """Lights are known by their ids. One that another release put up, and this one does not, is left out."""
        rows, numbers = self.table(LIGHTS_FILE), {name: n for n, name in enumerate(self.road_map.signal_ids)}
        names = rows["signal_id"].to_pylist()
        if (unknown := set(names) - numbers.keys()) and not self.version_note:
            raise InputError(f"'{self.folder / LIGHTS_FILE}' is damaged: the map has no light {min(unknown)!r:.60}.")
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
