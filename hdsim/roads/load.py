"""Loads a compiled map from a built-in name, an OpenDRIVE file or text, through a cache on disk."""

from __future__ import annotations

import hashlib
import json
import time
import zipfile
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hdsim.errors import InputError, suggest
from hdsim.io.files import cache_folder, replacing
from hdsim.io.xml_input import read_xml_text
from hdsim.jit import aligned
from hdsim.roads.builtin import BUILTIN_NAMES, builtin_opendrive
from hdsim.roads.opendrive.notes import Note
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import CONFLICT, LANE, POINT, SIGNAL, Roads

if TYPE_CHECKING:
    from hdsim.roads.road_map import RoadMap

_DTYPES = Roads(LANE, POINT, np.int32, CONFLICT, SIGNAL, np.int32, np.int32)._asdict()  # type: ignore[arg-type]
_LISTS = ("lane_ids", "lane_places", "junction_ids", "signal_ids", "notes")

SIGNAL_MODES = ("auto", "map", "none")
CLOCK_GRAIN = 2.0  # s within which a file can change again without its time stamp showing it


def read_cached(text: str, name: str, digest: str, signals: str) -> RoadMap | None:
    try:
        with _path(digest, signals).open("rb") as file, np.load(file) as archive:
            document = json.loads(archive["document"].tobytes())
            roads = Roads(**{field: aligned(archive[field]).view(dtype) for field, dtype in _DTYPES.items()})
        document["notes"] = [Note(*note) for note in document["notes"]]
        return RoadMap(name, text, digest, roads, **document)
    except (OSError, ValueError, KeyError, TypeError, EOFError, NotImplementedError, zipfile.BadZipFile):
        return None


def write_cached(road_map: RoadMap, signals: str) -> None:
    document = {field: getattr(road_map, field) for field in _LISTS}
    # As plain bytes, since the .npy header does not keep the alignment of a record.
    arrays = {field: array.view(np.uint8) for field, array in road_map.roads._asdict().items()}
    path = _path(road_map.digest, signals)
    with suppress(OSError):
        for stale in set(path.parent.glob(path.name.replace(_compiler_digest(), "*"))) - {path}:
            stale.unlink(missing_ok=True)
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, document=np.frombuffer(json.dumps(document).encode(), np.uint8), **arrays)


def _path(digest: str, signals: str) -> Path:
    return cache_folder() / "maps" / f"{digest[:32]}-{signals}-{_compiler_digest()}.npz"


@cache
def _compiler_digest() -> str:
    package = Path(__file__).parents[1]
    sources = [*package.glob("roads/**/*.py"), package / "jit" / "__init__.py", package / "io" / "xml_input.py"]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sorted(sources))).hexdigest()[:16]


def load_map(source: str | Path, signals: str = "auto") -> RoadMap:
    """A built-in map or an OpenDRIVE file. The result is shared between callers, who must not change it."""
    name, text = map_text(source)
    return _load(text, name, str(source), signals)


def map_from_text(text: str, name: str, signals: str = "auto") -> RoadMap:
    return _load(text, name, name, signals)


def map_text(source: str | Path) -> tuple[str, str]:
    """The name and the OpenDRIVE text of a built-in map or a file."""
    if isinstance(source, str) and (text := builtin_opendrive(source)) is not None:
        return source, text
    path = Path(source).expanduser()
    if str(source) == path.stem and not path.exists():
        raise InputError(f"The map '{source}' is neither a file nor built in. {suggest(str(source), BUILTIN_NAMES)}")
    if not path.is_file():
        return path.stem, read_xml_text(path)
    status = path.stat()
    if time.time() - status.st_mtime <= CLOCK_GRAIN:
        return path.stem, read_xml_text(path)
    return path.stem, _text_of(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=8)
def _text_of(path: Path, stamp: tuple[int, ...]) -> str:
    """A map file's text, cached by `stamp`, since reading a town for each episode takes longer than a short episode."""
    return read_xml_text(path)


@lru_cache(maxsize=8)
def _load(text: str, name: str, label: str, signals: str) -> RoadMap:
    """Load a map from the disk cache, or compile it. Error messages call it `label`."""

    if signals not in SIGNAL_MODES:
        raise InputError(f"Unknown signals mode '{signals}'. {suggest(signals, SIGNAL_MODES)}")
    road_map = read_cached(text, name, hashlib.sha256(text.encode()).hexdigest(), signals)
    if road_map is None:
        from hdsim.roads.build.compiler import compile_map  # slower to import than a cached map is to load

        road_map = compile_map(text, label, signals)
        road_map.name = name
        write_cached(road_map, signals)
    return road_map
