"""Resuming long work: claim its folder, compare inputs with those of unfinished work, and keep finished parts.

Studies, benchmarks and estimates keep their parts in a `Journal`. A campaign's parts are its episodes' folders.
"""

import hashlib
import json
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.io.files import write_json
from hdsim.io.json_input import read_own_json
from hdsim.roads.load import load_map
from hdsim.secrets import without_secrets
from hdsim.stack.source_digests import changed_file, stack_digests
from hdsim_drivers.llm.interface import ModelError
from hdsim_sim.console import say
from hdsim_sim.flags import spelled
from hdsim_sim.own_files import own_files, refuse_foreign, remove_own
from hdsim_sim.results_folder import REPORT_FILE, results_folder
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.user_stack import close_stack

FORMAT = 1
RESULTS_FILE, RUNS_FILE = "results.json", "runs.parquet"
STUDY_FILES = (RESULTS_FILE, REPORT_FILE, RUNS_FILE)  # any of them marks a study as finished
JOURNAL_FOLDER, PLAN = "journal", "plan"
LARGEST_PART = 1 << 26  # bytes
STACK_FILES = "stack_files"  # the key under which a document holds the digests of the stack's files
# Where releases up to 0.2 kept the parts of an estimate, of the benchmarks and of the study `verdicts`.
OLD_PROGRESS_FILES = ("progress.json", "unfinished.json", "encounters/*/outcomes.json")
_WHAT_TO_DO = "Choose another folder, or add --overwrite."


@contextmanager
def claim_folder(
    out: str | os.PathLike[str] | None,
    name: str,
    overwrite: bool,
    writes: Sequence[str] = (),
    finished: Sequence[str] = STUDY_FILES,
) -> Iterator[Path]:
    """Yield the results folder, locked. It is refused if it holds `finished` files, unless `overwrite` is set.

    `writes` are patterns for the work's other files. A user's own file of any of these names is never replaced.
    """
    with results_folder(out, name) as folder:
        refuse_foreign(folder, [*writes, *finished])
        for file in () if overwrite else finished:
            if (folder / file).exists():
                raise InputError(f"--out '{folder}' already holds results ({file}). {_WHAT_TO_DO}")
        yield folder


@contextmanager
def resumable(folder: Path) -> Iterator[None]:
    """Say how to go on if the work is stopped."""
    try:
        yield
    except (KeyboardInterrupt, OSError, ModelError):
        say(f"Stopped. To resume, run the same command with --out {shlex.quote(str(folder))} and no --overwrite.")
        raise


def first_difference(saved: Mapping[str, Any], flags: Mapping[str, Any], inputs: Mapping[str, Any]) -> str | None:
    """How the `saved` flags and inputs of unfinished work differ from these, in words that follow "with"."""
    for name, value in json.loads(json.dumps({**flags, **inputs})).items():
        before = saved.get(name)
        if name == STACK_FILES and isinstance(before, dict):
            if changed := changed_file(before, value):
                return f"another version of a file that it names: {changed!r} has changed"
        elif before != value and name in flags:
            return f"{spelled(name)} {without_secrets(before)!r:.200}, not {value!r}"
        elif before != value:
            return f"another {name}"
    return None


class Journal:
    """The finished parts of some work, each a JSON file in the folder journal/."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / JOURNAL_FOLDER

    def __contains__(self, name: str) -> bool:
        return (self.folder / f"{name}.json").exists()

    def write(self, name: str, content: Any) -> None:
        write_json(self.folder / f"{name}.json", {"format": FORMAT, "content": content})

    def read(self, name: str) -> Any:
        path = self.folder / f"{name}.json"
        if "content" not in (part := read_own_json(path, LARGEST_PART, FORMAT)):
            raise InputError(f"'{path}' has no content. Delete it, and that part is done again.")
        return part["content"]

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """The JSON that `work` returns, or returned before the stop."""
        if name not in self:
            self.write(name, work())
        return self.read(name)

    @property
    def is_blank(self) -> bool:
        return all(path.stem == PLAN for path in own_files(self.folder, ["*"]))

    def discard(self) -> None:
        if PLAN in self:
            remove_own(self.folder.parent, [f"{JOURNAL_FOLDER}/*"])


@contextmanager
def journal_in(
    folder: Path,
    flags: Mapping[str, Any],
    overwrite: bool,
    inputs: Mapping[str, Any] | None = None,
    finished: Sequence[str] = STUDY_FILES,
    what: str = "study",
) -> Iterator[Journal]:
    """Begin or resume work in a claimed folder. Work that was begun with other `flags` or `inputs` is refused.

    `overwrite` discards that work, and the `finished` files too.
    """
    journal, inputs = Journal(folder), inputs or {}
    refuse_foreign(folder, [f"{JOURNAL_FOLDER}/{name}.json" for name in (PLAN, "seed-*", "part-*")])
    remove_own(folder, [*finished, *OLD_PROGRESS_FILES] if overwrite else ())
    if old := next(own_files(folder, OLD_PROGRESS_FILES), None):
        raise InputError(
            f"--out '{folder}' holds unfinished work ({old.name}) that only the earlier release of hdsim which began "
            f"it can resume. {_WHAT_TO_DO}"
        )
    if overwrite or journal.is_blank:
        journal.discard()
    saved = journal.once(PLAN, lambda: {**flags, **inputs})
    if difference := first_difference(saved if isinstance(saved, dict) else {}, flags, inputs):
        raise InputError(f"--out '{folder}' holds an unfinished {what} with {difference}. {_WHAT_TO_DO}")
    if not journal.is_blank:
        say("Resuming: what was finished is kept.")
    try:
        with resumable(folder):
            yield journal
    finally:
        close_stack()
        if journal.is_blank:
            journal.discard()


def inputs_of(maps: Iterable[str | None], code: Mapping[str, str]) -> dict[str, Any]:
    """Digests of what the flags only name. `code` has those of the user's stack or `--method` classes."""
    return {
        "version of hdsim": version("hdsim"),
        "version of a map": [load_map(name).digest for name in maps if name],
        STACK_FILES: dict(code),
    }


def episode_inputs(settings: EpisodeSettings, other_map: str | None = None) -> dict[str, Any]:
    return inputs_of([settings.map, other_map], stack_digests(str(settings.stack), settings.stack_args))


def files_digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(path.read_bytes()).digest() for path in paths)).hexdigest()


def document_or_none(path: Path) -> dict[str, Any] | None:
    """A JSON file's content. None if the file is missing or damaged, so that its work is done again."""
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None
