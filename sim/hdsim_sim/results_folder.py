"""Chooses and locks the `--out` folder, and refuses to overwrite results by accident."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

from hdsim.errors import InputError
from hdsim.recording import files
from hdsim_sim.own_files import own_files, remove_own

CAMPAIGN_FILE, PLAN_FILE, JUNIT_FILE, REPORT_FILE = "campaign.json", "plan.json", "junit.xml", "report.html"
LEDGER_FILE = "model-usage.sqlite"
EPISODES_FOLDER, MAPS_FOLDER = "episodes", "maps"

RECORDING_FILES = (
    files.TRAJECTORIES_FILE,
    files.EVENTS_FILE,
    files.TIMELINE_FILE,
    files.ROUTE_FILE,
    files.LIGHTS_FILE,
    files.CONTROLS_FILE,
    files.READINGS_FILE,
    files.CURVES_FILE,
    files.REPLIES_FILE,
    files.STYLES_FILE,
)

# Everything that hdsim writes, as patterns. The files that mark results as finished come first.
EPISODE_FILES = (files.SUMMARY_FILE, files.FINDINGS_FILE, *RECORDING_FILES)
EPISODE_FOLDERS = f"{EPISODES_FOLDER}/[0-9][0-9][0-9][0-9]*"
_MAP_FILE = "[0-9a-f]" * 16 + ".xodr.gz"
CAMPAIGN_FILES = (CAMPAIGN_FILE, REPORT_FILE, JUNIT_FILE, LEDGER_FILE, PLAN_FILE)
OF_EPISODES = (*(f"{EPISODE_FOLDERS}/{name}" for name in EPISODE_FILES), f"{MAPS_FOLDER}/{_MAP_FILE}")
OF_A_CAMPAIGN = (*CAMPAIGN_FILES[:-1], *OF_EPISODES, PLAN_FILE)
OF_A_RUN = (*EPISODE_FILES, REPORT_FILE, _MAP_FILE)
_WRITTEN = (*OF_A_CAMPAIGN, *OF_A_RUN)


@contextmanager
def results_folder(out: str | os.PathLike[str] | None, prefix: str) -> Iterator[Path]:
    """Yield `out`, or a new dated folder under results/, with other runs locked out. It is removed if left empty."""
    if out == "":
        raise InputError("--out '': should name a folder.")
    folder = Path(out).expanduser() if out is not None else Path("results")
    existed = out is not None and folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if out is None:
            folder = _new_folder(folder / f"{prefix}-{datetime.now():%Y%m%d-%H%M%S}")
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"--out '{folder}' cannot be used as a folder: {reason}.") from None
    with _locked(folder):
        try:
            yield folder
        finally:
            if not existed:
                _remove_if_empty(folder)


def refuse_results(folder: Path, why: str = "") -> None:
    """Raise if the folder holds anything that `run` or `stress` wrote."""
    if found := next(own_files(folder, _WRITTEN), None):
        raise InputError(
            f"--out '{folder}' already holds {why or f'results ({found.relative_to(folder)})'}. "
            "Choose another folder, or add --overwrite."
        )


def clear_results(folder: Path) -> None:
    """Remove what `run` and `stress` wrote. Files that only have the same names are kept."""
    clear_scratch(folder)
    remove_own(folder, _WRITTEN)
    for left_by_a_stop in folder.glob(f"{EPISODE_FOLDERS}-*"):
        _remove_if_empty(left_by_a_stop)


def clear_episode(folder: Path) -> None:
    clear_results(folder)
    _remove_if_empty(folder)


def clear_scratch(folder: Path) -> None:
    """Remove the half-written files of a run that was killed."""
    for pattern in map(Path, _WRITTEN):
        for path in list(folder.glob(str(pattern.with_name(f".[0-9]*.{pattern.name}")))):
            if fnmatch(path.name.lstrip(".").lstrip("0123456789"), f".{pattern.name}"):
                path.unlink()


def _new_folder(first_choice: Path) -> Path:
    folder = first_choice
    for number in count(2):
        with suppress(FileExistsError):
            folder.mkdir()
            break
        folder = first_choice.with_name(f"{first_choice.name}-{number}")
    return folder


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"--out '{folder}' is in use by another run of hdsim.") from None
        except OSError:
            pass  # some network file systems cannot lock a folder
        yield
    finally:
        os.close(descriptor)
