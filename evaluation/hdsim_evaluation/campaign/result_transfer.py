"""Carries episode folders to and from a worker that has another disk."""

import json
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hdsim.io.files import replacing, write_json
from hdsim.recording.files import FINDINGS_FILE, SUMMARY_FILE
from hdsim_drivers.llm.ledger import Ledger, Usage
from hdsim_evaluation.executors.executor import Worker
from hdsim_sim.results_folder import LEDGER_FILE, MAPS_FOLDER, RECORDING_FILES
from hdsim_sim.saved_episode import SavedEpisode

# They name the user's files, so they travel as JSON values, in which paths are translated. Written last, in this order.
DOCUMENTS = (SUMMARY_FILE, FINDINGS_FILE)

Files = dict[str, bytes | dict[str, Any]]  # by their paths in the campaign
Result = TypeVar("Result")


class Parcel(NamedTuple):
    result: Any  # what the function returned
    files: Files
    usage: Usage | None


def run_elsewhere(worker: Worker, run: Callable[..., Result], campaign: Path, path: str, job: object) -> Result:
    """`run(campaign, job)`, which writes the episode folder `path`."""
    parcel = worker.call(_run_here, run, path, job)
    for name in (*reversed(DOCUMENTS), *RECORDING_FILES):  # of an attempt that was cut short
        (campaign / path / name).unlink(missing_ok=True)
    if parcel.usage:
        Ledger(path=campaign / LEDGER_FILE).add(parcel.usage)
    _write(campaign, parcel.files)
    return parcel.result


def amend_elsewhere(worker: Worker, amend: Callable[..., Result], campaign: Path, path: str, *args: Any) -> Result:
    """`amend(folder, *args)`, which changes the findings of the episode folder `path`."""
    maps = [f"{MAPS_FOLDER}/{Path(str(SavedEpisode(campaign / path).summary['map']['file'])).name}"]
    result, findings = worker.call(_amend_here, amend, path, _read(campaign, [*maps, *_names_in(path)]), args)
    write_json(campaign / path / FINDINGS_FILE, findings)
    return result


@cache
def _scratch() -> Path:
    """This process's stand-in for the campaign folder. It goes with the node's copy of the working folder."""
    return Path(tempfile.mkdtemp(prefix=".campaign-", dir=Path.cwd()))


def _run_here(run: Callable[..., object], path: str, job: object) -> Parcel:
    """A map stays, so that each process sends it only once."""
    campaign = _scratch()
    known = set(campaign.glob(f"{MAPS_FOLDER}/*"))
    try:
        result = run(campaign, job)
        maps = [f"{MAPS_FOLDER}/{each.name}" for each in campaign.glob(f"{MAPS_FOLDER}/*") if each not in known]
        usage = Ledger(path=campaign / LEDGER_FILE).total if (campaign / LEDGER_FILE).exists() else None
        files = _read(campaign, [*maps, *_names_in(path)])
    finally:
        shutil.rmtree(campaign / path, ignore_errors=True)
        (campaign / LEDGER_FILE).unlink(missing_ok=True)
    return Parcel(result, files, usage)


def _amend_here(amend: Callable[..., Result], path: str, files: Files, args: tuple[Any, ...]) -> tuple[Result, Any]:
    with tempfile.TemporaryDirectory(dir=_scratch()) as campaign:
        _write(Path(campaign), files)
        return amend(Path(campaign, path), *args), json.loads(Path(campaign, path, FINDINGS_FILE).read_bytes())


def _names_in(path: str) -> list[str]:
    return [f"{path}/{name}" for name in (*RECORDING_FILES, *DOCUMENTS)]


def _read(campaign: Path, names: list[str]) -> Files:
    contents = {name: (campaign / name).read_bytes() for name in names if (campaign / name).exists()}
    return {name: json.loads(each) if Path(name).name in DOCUMENTS else each for name, each in contents.items()}


def _write(campaign: Path, files: Files) -> None:
    for name, content in files.items():
        if isinstance(content, dict):
            write_json(campaign / name, content)
        else:
            with replacing(campaign / name) as scratch:
                scratch.write_bytes(content)
