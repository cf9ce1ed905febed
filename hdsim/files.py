"""Bounded reads, careful writes, and the folder for caches."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from hdsim.errors import InputError


def cache_folder() -> Path:
    """Where compiled kernels and maps are kept. Deleting it loses only time."""
    return Path(os.environ.get("HDSIM_CACHE") or platformdirs.user_cache_dir("hdsim"))


def read_at_most(path: Path, limit: int, what: str = "") -> bytes:
    """A user's file of up to `limit` bytes. `what` goes before its path in messages."""
    name = f"{what} '{path}'".lstrip()
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    if len(content) > limit:
        raise InputError(f"{name} is larger than the limit of {limit >> 20} MB.")
    return content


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
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def write_json(path: Path, document: dict[str, Any]) -> None:
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n")
