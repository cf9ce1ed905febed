"""Atomic writes of files, and the folder for caches."""

import json
import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from hdsim.errors import InputError

_SHARED = stat.S_IWGRP | stat.S_IWOTH


def cache_folder() -> Path:
    """Where compiled kernels and maps are kept. Deleting it loses only time."""
    return _usable_cache(Path(os.environ.get("HDSIM_CACHE") or platformdirs.user_cache_dir("hdsim")))


@cache
def _usable_cache(wanted: Path) -> Path:
    """`wanted`, or a private temporary folder if that cannot be written, as in many containers."""
    with suppress(OSError):
        wanted.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=wanted).close()
        return wanted
    user = os.getuid() if sys.platform != "win32" else 0  # on Windows each user has temporary files of their own
    spare = Path(tempfile.gettempdir(), f"hdsim-cache-{user}")
    spare.mkdir(mode=0o700, exist_ok=True)
    status = spare.lstat()
    # It will hold machine code, so nobody else may be able to write there.
    if sys.platform != "win32" and (spare.is_symlink() or status.st_uid != user or status.st_mode & _SHARED):
        raise InputError(f"'{wanted}' cannot be written, and '{spare}' is not yours alone. Set HDSIM_CACHE.")
    return spare


def refuse_existing(out: Path, overwrite: bool) -> None:
    if out.exists() and not overwrite:
        raise InputError(f"--out '{out}' is already there. Choose another file, or add --overwrite.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has ended without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_parts(path, [text])


def write_parts(path: Path, parts: Iterable[str]) -> None:
    """Write text that is too long to hold at once."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines(part.encode() for part in parts)


def write_json(path: Path, document: dict[str, Any]) -> None:
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n")
