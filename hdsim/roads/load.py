"""Loads a compiled map from a built-in name, an OpenDRIVE file or OpenDRIVE text."""

from __future__ import annotations

import hashlib
import time
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from hdsim.errors import InputError, suggest
from hdsim.io.xml_input import read_xml_text
from hdsim.roads.builtin import BUILTIN_NAMES, builtin_opendrive

if TYPE_CHECKING:
    from hdsim.roads.road_map import RoadMap

SIGNAL_MODES = ("auto", "map", "none")
CLOCK_GRAIN = 2.0  # s within which a file can change again without its time stamp showing it


def load_map(source: str | Path, signals: str = "auto") -> RoadMap:
    """A built-in map or an OpenDRIVE file. The result is shared between callers, who must not change it."""
    name, text = map_text(source)
    return _load(text, name, str(source), signals, ())


def map_from_text(text: str, name: str, signals: str = "auto", unlit: tuple[str, ...] = ()) -> RoadMap:
    """`unlit` are `signal_ids` to leave out. The lanes and their numbers stay the same."""
    return _load(text, name, name, signals, unlit)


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
def _load(text: str, name: str, label: str, signals: str, unlit: tuple[str, ...]) -> RoadMap:
    """Load a map from the disk cache, or compile it. Error messages call it `label`."""
    from hdsim.roads.map_cache import read_cached, write_cached  # brings in numba, which `map_text` does without

    if signals not in SIGNAL_MODES:
        raise InputError(f"Unknown signals mode '{signals}'. {suggest(signals, SIGNAL_MODES)}")
    variant = signals + (hashlib.sha256(repr(unlit).encode()).hexdigest()[:16] if unlit else "")
    road_map = read_cached(text, name, hashlib.sha256(text.encode()).hexdigest(), variant)
    if road_map is None:
        from hdsim.roads.build.compiler import compile_map  # slower to import than a cached map is to load

        road_map = compile_map(text, label, signals, unlit)
        road_map.name = name
        write_cached(road_map, variant)
    road_map.unlit = unlit
    return road_map
