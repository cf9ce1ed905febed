"""Reading an episode folder."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim.errors import InputError
from hdsim.files import replacing
from hdsim.jit import Ints
from hdsim.recording.columns import read_parquet
from hdsim.roads.load import map_from_text
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT_NAMES
from hdsim.routes.route import Route

FORMAT = 1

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


def store_map(road_map: RoadMap, folder: Path) -> Path:
    path = folder / f"{road_map.digest[:16]}.xodr.gz"
    if not path.exists():
        with replacing(path) as scratch:
            scratch.write_bytes(gzip.compress(road_map.opendrive.encode(), compresslevel=3, mtime=0))
    return path


def check_route(route: Route, road_map: RoadMap) -> None:
    """For one that was read from a file, since kernels do not check their indices."""
    for lanes in (route.lanes, route.point_lanes):
        if lanes.ndim != 1 or not 0 <= lanes.min() <= lanes.max() < len(road_map.lane_ids):
            raise ValueError("the route's lanes are not those of the map")
    if (
        route.points.shape != (len(route.point_lanes), 3)
        or len(route.points) < 2
        or not np.isfinite(route.points).all()
    ):
        raise ValueError("the route needs two or more points of x, y, z, each with a lane")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"'{name}' is not a finite number")


def _event(line: str) -> dict[str, Any]:
    event: dict[str, Any] = json.loads(line)
    if not {"t", "kind", "actors"} <= event.keys():
        raise ValueError(f"the event '{line[:80]}' lacks t, kind or actors")
    return event


class Episode:
    """A saved episode. Each file is read when it is first needed; a damaged one raises `InputError`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if self.folder.name == SUMMARY_FILE:
            self.folder = self.folder.parent
        if not (self.folder / SUMMARY_FILE).is_file():
            raise InputError(f"'{folder}' is not an episode folder: it has no {SUMMARY_FILE}.")
        self.summary = self.document(SUMMARY_FILE)

    @property
    def backend(self) -> str:
        with self.reading(SUMMARY_FILE):
            return str(self.summary["settings"].get("backend", "embedded"))

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Yields a file's path, and blames the file for whatever goes wrong in the block."""
        path = self.folder / name
        try:
            yield path
        except InputError:
            raise
        except FileNotFoundError:
            raise InputError(f"'{path}' is missing. An episode run with --no-record has only {SUMMARY_FILE}.") from None
        except (
            OSError,
            EOFError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RuntimeError,
            OverflowError,
            zlib.error,
        ) as error:
            raise InputError(f"'{path}' is damaged: {type(error).__name__}: {error}") from None

    def document(self, name: str) -> dict[str, Any]:
        with self.reading(name) as path:
            document: dict[str, Any] = json.loads(path.read_bytes(), parse_constant=_refuse_constant)
            if (found := document.get("format")) != FORMAT:
                raise InputError(f"'{path}' has format {found!r}; this version reads format {FORMAT}.")
            return document

    def table(self, name: str, **options: Any) -> pa.Table:
        with self.reading(name) as path:
            return read_parquet(path, **options)

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        with self.reading(EVENTS_FILE) as path:
            return [_event(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]

    def trajectories(self, start: float = -np.inf, end: float = np.inf) -> pa.Table:
        return self.table(TRAJECTORIES_FILE, where=("t", lambda t: (start <= t) & (t <= end)))

    @cached_property
    def road_map(self) -> RoadMap:
        with self.reading(SUMMARY_FILE):
            stored, signals = self.summary["map"], self.summary["settings"]["signals"]
            file, digest, name = stored["file"] or TRAJECTORIES_FILE, stored["digest"], stored["name"]
        with self.reading(file) as path:
            text = gzip.decompress(path.read_bytes())
            if hashlib.sha256(text).hexdigest() != digest:
                raise InputError(f"'{path}' is not the map that this episode was run on.")
            return map_from_text(text.decode(), name, signals)

    @cached_property
    def route(self) -> Route | None:
        with self.reading(SUMMARY_FILE):
            if not self.summary["route"]:
                return None
        with self.reading(ROUTE_FILE):
            route = Route.from_json(self.document(ROUTE_FILE))
            check_route(route, self.road_map)
            return route

    @cached_property
    def _light_changes(self) -> dict[str, list[Any]]:
        return self.table(LIGHTS_FILE).to_pydict()

    def lights(self, t: float) -> Ints:
        """The state of each of the map's signals."""
        changes, states = self._light_changes, np.zeros(len(self.road_map.signal_ids), np.int32)
        for time, signal, state in zip(changes["t"], changes["signal"], changes["state"], strict=True):
            if time > t:
                break
            states[signal] = LIGHT_NAMES.index(state)
        return states
