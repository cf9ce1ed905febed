"""Tells a file that hdsim wrote from a user's file of the same name, so that `--overwrite` spares the user's."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hdsim.errors import InputError

HEAD = 2**16  # bytes that are looked at

# For each JSON document, keys that come early in it.
_KEYS = {
    "episode.json": "status|settings",
    "findings.json": "failures",
    "timeline.json": "interventions",
    "route.json": "lanes",
    "styles.json": "styles",
    "campaign.json": "mode",
    "plan.json": "flags|content",
    "results.json": "study",
    "estimate.json": "flags",
    "progress.json": "tallies",
    "unfinished.json": "asked",
    "director.json": "method",
}
_ANY_OTHER_KEY = "content|stacks"  # keys of other JSON files: a study's journal, and its verdicts
_STARTS = {
    ".html": rb"<!doctype html>.{0,4000}?<title>hdsim: ",
    ".xml": rb'<\?xml[^>]*>\s*<testsuites name="hdsim"',
    ".jsonl": rb'\Z|\{"t": [\d.]+, "kind": "\w+", "actors": |\{"format": \d+, "model": ',
    ".sqlite": rb"\Z|SQLite format 3.*CREATE TABLE usage \(id PRIMARY KEY",
    ".gz": rb"\x1f\x8b\x08\0{5}",  # a gzip header with neither a name nor a date
    ".npz": rb"PK.{28}format\.npy",
    ".safetensors": rb'.{8}\{"(__metadata__":\{"log"|(policy|reference)/)',
    ".yaml": rb"(format|description): .*\nactors:\n",
}


def is_own(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if path.suffix == ".parquet":
        return _is_own_table(path)
    with path.open("rb") as file:
        head = file.read(HEAD)
    if path.suffix == ".json":
        keys = _KEYS.get(path.name, _ANY_OTHER_KEY)
        return bool(re.match(rf'\{{\s*"format": \d+,.*?"({keys})": '.encode(), head, re.DOTALL))
    if path.suffix == ".png":
        return b"Matplotlib" in head and is_own(path.with_name("results.json"))
    if path.suffix == ".pdf":
        content = path.read_bytes()
        return b"Matplotlib" in content and b"/CreationDate" not in content
    return path.suffix in _STARTS and bool(re.match(_STARTS[path.suffix], head, re.DOTALL))


def own_files(folder: Path, patterns: Iterable[str]) -> Iterator[Path]:
    return filter(is_own, _matches(folder, patterns))


def remove_own(folder: Path, patterns: Iterable[str]) -> None:
    """Remove hdsim's own files that match, and the folders inside `folder` that this leaves empty."""
    for path in list(own_files(folder, patterns)):
        path.unlink(missing_ok=True)
        with suppress(OSError):
            for inner in path.relative_to(folder).parents[:-1]:
                (folder / inner).rmdir()


def refuse_foreign(folder: Path, patterns: Iterable[str]) -> None:
    """Raise if a file that a command is about to write, as `patterns` say, exists and is not hdsim's."""
    for path in _matches(folder, patterns):
        if not is_own(path):
            raise InputError(
                f"--out '{folder}' holds '{path.relative_to(folder).as_posix()}', which hdsim did not write and so "
                "will not replace, even with --overwrite. Move it, or choose another folder."
            )


def _matches(folder: Path, patterns: Iterable[str]) -> Iterator[Path]:
    return (path for pattern in patterns for path in sorted(folder.glob(pattern)))


def _is_own_table(path: Path) -> bool:
    """Whether a Parquet file is like hdsim's: by pyarrow with zstd, which is no default, and not from pandas."""
    try:
        about = pq.read_metadata(path)
    except (OSError, pa.ArrowException):
        return False
    compressed = not (about.num_row_groups and about.num_columns) or about.row_group(0).column(0).compression == "ZSTD"
    return compressed and about.created_by.startswith("parquet-cpp") and b"pandas" not in (about.metadata or {})
