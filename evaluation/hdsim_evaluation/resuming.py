"""What long work has in common: it keeps finished results, says how to go on, and notices changed inputs."""

import hashlib
import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim_drivers.llm.errors import ModelError
from hdsim_sim.console import say
from hdsim_sim.own_files import refuse_foreign

ELSEWHERE = "Choose another folder, or add --overwrite."
STACK_FILES = "stack_files"  # the key under which a document holds their digests


def refuse_finished(folder: Path, names: Sequence[str], overwrite: bool) -> None:
    """`names` are files that mark the work as finished. If one is the user's own, `overwrite` does not help."""
    refuse_foreign(folder, names)
    for name in () if overwrite else names:
        if (folder / name).exists():
            raise InputError(f"--out '{folder}' already holds results ({name}). {ELSEWHERE}")


def other_unfinished(folder: Path, what: str, difference: str) -> InputError:
    return InputError(f"--out '{folder}' holds an unfinished {what} with {difference}. {ELSEWHERE}")


@contextmanager
def resumable(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError, ModelError):
        say(f"Stopped. To resume, run the same command with --out {shlex.quote(str(folder))} and no --overwrite.")
        raise


def files_digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(path.read_bytes()).digest() for path in paths)).hexdigest()


def document_or_none(path: Path) -> dict[str, Any] | None:
    """None if the file is missing or damaged, so that its work is done again."""
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None
