"""The disk cache of compiled maps. A cache that cannot be read or written costs only time."""

import hashlib
import json
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from hdsim.io.files import cache_folder, replacing
from hdsim.jit import aligned
from hdsim.roads.opendrive.notes import Note
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import CONFLICT, LANE, POINT, SIGNAL, Roads

_DTYPES = Roads(LANE, POINT, np.int32, CONFLICT, SIGNAL, np.int32, np.int32)._asdict()  # type: ignore[arg-type]
_LISTS = ("lane_ids", "lane_places", "junction_ids", "signal_ids", "notes")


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
