"""`SavedEpisode`: an episode's record, read from its folder."""

# The record's attributes are cached properties here, which mypy takes to be read-only.
# mypy: disable-error-code="override"

import gzip
import hashlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from hdsim.engine.state import COMMAND
from hdsim.errors import InputError
from hdsim.io.json_input import describe_invalid, parse_json, read_known, read_own_json
from hdsim.io.plain_text import one_line
from hdsim.io.text_input import read_text
from hdsim.io.xml_input import MAX_BYTES as MAX_MAP_BYTES
from hdsim.jit import Table, table
from hdsim.recording import documents, files, schemas
from hdsim.recording.documents import Findings, Summary
from hdsim.recording.parquet import RowFilter, read_parquet, to_numpy
from hdsim.roads.load import map_from_text
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.routes.stored import has_known_lanes, with_current_lanes
from hdsim_drivers.perception.program import Program
from hdsim_sim.record import CONTROL_COLUMNS, EpisodeRecord
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.timeline import Intervention, intervention_from_json

MAX_BYTES = 2**30  # of a JSON file
COUNTS = ("vehicles", "pedestrians", "parked")
MOST_UNUSED = 2000  # slots allowed for each of COUNTS, beyond the length of the timeline

# What pyarrow, gzip and the engine raise for content that makes no sense.
_DAMAGE = (OSError, EOFError, ValueError, LookupError, RuntimeError, zlib.error)


@cache
def this_version() -> str:
    return version("hdsim")


class SavedEpisode(EpisodeRecord):
    """Each file is read and checked when it is first needed; a damaged one raises `InputError`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if self.folder.name == files.SUMMARY_FILE:
            self.folder = self.folder.parent
        if not (self.folder / files.SUMMARY_FILE).is_file():
            raise InputError(f"'{folder}' is not an episode folder: it has no {files.SUMMARY_FILE}.")
        content = self._json(files.SUMMARY_FILE)
        with _blamed_on(f"'{self.folder / files.SUMMARY_FILE}'"):
            if content.get("status") == "simulator_error" and content.keys() <= documents.Stub.__required_keys__:
                self.summary = cast(Summary, documents.checked(documents.Stub, content))
            else:
                self.summary = documents.checked_summary(content)

    @property
    def name(self) -> str:
        return f"'{self.folder}'"

    @property
    def version_note(self) -> str:
        theirs = self.summary.get("versions", {}).get("hdsim", this_version())
        return f" It was recorded by hdsim {theirs}, and this is hdsim {this_version()}." * (theirs != this_version())

    def require_recording(self) -> None:
        if "map" not in self.summary:
            raise InputError(f"{self.name} has no recording: the simulator failed in that episode.")
        if self.summary["map"]["file"] is None:
            raise InputError(f"{self.name} has no recording: it was run with --no-record.")

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        path = self.folder / name
        try:
            with _blamed_on(f"'{path}'", self.version_note):
                yield
        except InputError as error:
            if f"'{self.folder}" in str(error) or f"'{path}'" in str(error):
                raise
            raise InputError(f"'{path}': {error}{self.version_note}") from None

    def _json(self, name: str) -> dict[str, Any]:
        return read_own_json(self.folder / name, MAX_BYTES, files.FORMAT)

    def has_table(self, name: str) -> bool:
        return (self.folder / name).exists()

    def table(self, name: str, columns: Sequence[str] | None = None, where: RowFilter | None = None) -> pa.Table:
        needed = {*(columns or schemas.BY_FILE[name]), *(where or ())[:1]}
        schema = {column: rule for column, rule in schemas.BY_FILE[name].items() if column in needed}
        with self.reading(name):
            found = read_parquet(self.folder / name, columns, where, partial(schemas.check_types, schema=schema))
            schemas.check_values(found, schema)
            if name == files.TRAJECTORIES_FILE and {"t", "id"} <= set(found.column_names):
                schemas.check_tracks(found, self.summary["settings"]["dt"])
            return found

    def batches(self, name: str) -> Iterator[pa.Table]:
        """A table a part at a time, for one that need not fit in memory. The first part has no rows."""
        schema = schemas.BY_FILE[name]
        with self.reading(name), pq.ParquetFile(self.folder / name, page_checksum_verification=True) as file:
            schemas.check_types(file.schema_arrow, schema)
            yield file.read_row_groups([], list(schema))
            for batch in file.iter_batches(columns=list(schema)):
                schemas.check_values(part := pa.Table.from_batches([batch]), schema)
                yield part

    @cached_property
    def settings(self) -> EpisodeSettings:
        with self.reading(files.SUMMARY_FILE):
            settings = read_known(EpisodeSettings.model_validate, self.summary["settings"])
        if max(getattr(settings, name) for name in COUNTS) <= MOST_UNUSED:
            return settings
        most = MOST_UNUSED + len(self.timeline)  # the counts decide how much memory a simulation takes
        return settings.model_copy(update={name: min(getattr(settings, name), most) for name in COUNTS})

    @cached_property
    def road_map(self) -> RoadMap:
        self.require_recording()
        stored = self.summary["map"]
        name = str(stored["file"])
        with self.reading(name), gzip.open(self.folder / name) as file:
            text = b"".join(islice(iter(partial(file.read, 2**20), b""), 1 + (MAX_MAP_BYTES >> 20)))
            if hashlib.sha256(text).hexdigest() != stored["digest"]:
                raise InputError(f"'{self.folder / name}' is not the map that this episode was run on.")
            signals, unlit = self.summary["settings"]["signals"], tuple(stored.get("unlit", ()))
            return map_from_text(text.decode(), stored["name"], signals, unlit)

    @cached_property
    def route(self) -> Route | None:
        if not self.summary.get("route"):
            return None
        road_map, content = self.road_map, self._json(files.ROUTE_FILE)
        with self.reading(files.ROUTE_FILE):
            documents.checked_route(content)
            route = Route.from_json(
                {key: content[key] for key in documents.StoredRoute.__annotations__ if key in content}
            )
            if self.map_may_differ:
                return with_current_lanes(route, road_map, self.folder / files.ROUTE_FILE)
            if not has_known_lanes(route, road_map):
                raise ValueError("its lanes are not those of the map")
            return route

    @cached_property
    def programs(self) -> dict[str, Program]:
        with self.reading(files.SUMMARY_FILE):
            return {style: read_known(Program.model_validate, each) for style, each in self.summary["programs"].items()}

    @cached_property
    def timeline(self) -> Sequence[Intervention]:
        timeline, name = [], f"'{self.folder / files.TIMELINE_FILE}'"
        with self.reading(files.TIMELINE_FILE):
            stored = documents.checked(documents.StoredTimeline, self._json(files.TIMELINE_FILE))
            for number, entry in enumerate(stored["interventions"]):
                try:
                    timeline.append(read_known(intervention_from_json, entry))
                except ValidationError as error:
                    raise InputError(describe_invalid(error, name, "interventions", number)) from None
        return timeline

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        path, events = self.folder / files.EVENTS_FILE, []
        for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1):
            if line.strip():
                with _blamed_on(name := f"'{path}', line {number}"):
                    events.append(documents.checked_event(parse_json(line, name), self.summary))
        return events

    @cached_property
    def commands(self) -> Table | None:
        if self.route is None:
            return None
        controls = self.table(files.CONTROLS_FILE, CONTROL_COLUMNS)
        with self.reading(files.CONTROLS_FILE):
            if len(controls) < self.summary["ticks"]:
                raise ValueError(f"it has {len(controls)} rows for {self.summary['ticks']} ticks")
        commands = table(len(controls), COMMAND)
        for name in CONTROL_COLUMNS:
            commands[name] = to_numpy(controls[name])
        return commands

    @cached_property
    def findings(self) -> Findings | None:
        if not (self.folder / files.FINDINGS_FILE).exists():
            return None
        with self.reading(files.FINDINGS_FILE):
            return documents.checked_findings(self._json(files.FINDINGS_FILE), self.summary)


@contextmanager
def _blamed_on(name: str, note: str = "") -> Iterator[None]:
    """Turns what goes wrong in the block into an `InputError` about the file `name`."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name} is missing.") from None
    except ValidationError as error:
        raise InputError(describe_invalid(error, name) + note) from None
    except _DAMAGE as error:
        raise InputError(f"{name} is damaged: {one_line(str(error)).rstrip('.'):.400}.{note}") from None
