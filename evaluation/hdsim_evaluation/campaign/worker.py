"""One episode on a worker: simulate, judge and save it, or seek its causes. Files travel if the worker is remote."""

import json
import shutil
import tempfile
import traceback
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

from hdsim.errors import InputError
from hdsim.io.files import replacing, write_json
from hdsim.recording.documents import Findings, Summary
from hdsim.recording.files import FINDINGS_FILE, SUMMARY_FILE
from hdsim_drivers.llm.ledger import Ledger, Usage
from hdsim_evaluation.campaign.plan import Job
from hdsim_evaluation.campaign.resume import was_run
from hdsim_evaluation.campaign_file import CANNOT_RUN
from hdsim_evaluation.executors.executor import Worker
from hdsim_evaluation.findings import add_causes, driver_styles, make_findings
from hdsim_evaluation.regression.against import PairedEpisode
from hdsim_evaluation.search.measures import approaches, search_findings
from hdsim_evaluation.verdicts.careful_and_competent import reference_outcome
from hdsim_sim.episode import simulate
from hdsim_sim.llm_session import ledger_for
from hdsim_sim.record import EpisodeRecord, MemoryRecord
from hdsim_sim.results_folder import LEDGER_FILE, MAPS_FOLDER, RECORDING_FILES
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.user_stack import KnownFault, failing, imported_files

Judged = tuple[Summary, Findings]

# These files hold the user's paths, so they travel as JSON, in which paths are translated. Written last, in order.
DOCUMENTS = (SUMMARY_FILE, FINDINGS_FILE)

Files = dict[str, bytes | dict[str, Any]]  # by their paths in the campaign


class _Refused(Exception):
    """A scenario cannot make the episode at one point of a sweep, which is no reason to give up the others."""


def run_job(campaign: Path, job: Job) -> Judged | str:
    """Simulate, judge and save an episode. Returns its summary and findings, or a traceback if the simulator failed."""
    folder = campaign / job.path
    try:
        episode: EpisodeRecord = SavedEpisode(folder) if was_run(folder) else _simulate(campaign, job)
        more: dict[str, Any] = search_findings(episode) if job.spec.is_scripted else {}
        tested = job.scenario if job.with_reference else None
        if tested and (reference := reference_outcome(tested, job.settings, job.quantiles)):
            more["reference"] = reference
        findings = make_findings(episode, styles=driver_styles(episode), **more)
        if job.against and episode.summary["status"] != "simulator_error":
            pair = PairedEpisode(episode, job.settings, job.against, partial(_run, campaign, job))
            against = pair.compare()
            if pair.theirs and job.spec.is_scripted:
                against["approaches"] = cast(Any, approaches(pair.theirs))
        if not isinstance(episode, MemoryRecord):  # only its findings were lost
            episode.save_findings(folder)
        else:
            if not job.settings.record and not findings["failures"]:
                episode.drop_recording()
            episode.save(folder, campaign / MAPS_FOLDER)
    except _Refused as error:
        return f"{CANNOT_RUN}{error}"
    except (InputError, OSError):
        raise  # bad input or a full disk would fail every episode, so the campaign stops
    except Exception:
        return traceback.format_exc()
    return episode.summary, findings


def _simulate(campaign: Path, job: Job) -> MemoryRecord:
    """Simulate the job's episode, always with a recording, since judging needs one."""
    record = _run(campaign, job, job.settings.model_copy(update={"record": True}), True, job.fault)
    if imported := imported_files():
        record.summary["stack_files"] = imported
    return record


def _run(
    campaign: Path, job: Job, settings: EpisodeSettings, review: bool, fault: KnownFault | None = None
) -> MemoryRecord:
    spec = replace(job.spec, settings=settings)
    if job.scenario:
        try:
            spec = job.scenario.episode(spec.settings, job.quantiles)
        except InputError as error:
            raise _Refused(error) if job.point is not None or job.scenario.is_variation else error from None
    with failing(fault):
        ledger = ledger_for(spec.settings, campaign / LEDGER_FILE)
        return simulate(spec, review=review, ledger=ledger, spool_in=campaign)


def explain_failures(folder: Path, numbers: Iterable[int]) -> Findings:
    """Add causes to a saved episode's findings."""
    episode = SavedEpisode(folder)
    findings = add_causes(episode, numbers)
    episode.save_findings(folder)
    return findings


def run_on(worker: Worker, campaign: Path, job: Job) -> Judged | str:
    """Have the worker call `run_job`, and fetch the files if it has another disk."""
    if worker.shares_disk:
        return worker.call(run_job, campaign, job)
    judged, files, usage = worker.call(_run_on_node, job)
    for name in (*reversed(DOCUMENTS), *RECORDING_FILES):  # left by an attempt that was cut short
        (campaign / job.path / name).unlink(missing_ok=True)
    if usage:
        Ledger(path=campaign / LEDGER_FILE).add(usage)
    _write(campaign, files)
    return judged


def explain_on(worker: Worker, campaign: Path, path: str, numbers: list[int]) -> Findings:
    if worker.shares_disk:
        return worker.call(explain_failures, campaign / path, numbers)
    map_file = Path(str(SavedEpisode(campaign / path).summary["map"]["file"]))
    findings = worker.call(_explain_on_node, path, _read(campaign, path, [map_file]), numbers)
    write_json(campaign / path / FINDINGS_FILE, dict(findings))
    return findings


@cache
def _scratch() -> Path:
    """A node process's stand-in for the campaign folder. It is removed with the node's copy of the working folder."""
    return Path(tempfile.mkdtemp(prefix=".campaign-", dir=Path.cwd()))


def _run_on_node(job: Job) -> tuple[Judged | str, Files, Usage | None]:
    """Run a job on a remote node, and return its files too. Maps stay there, so each process sends one only once."""
    campaign = _scratch()
    known = set(campaign.glob(f"{MAPS_FOLDER}/*"))
    try:
        judged = run_job(campaign, job)
        maps = [each for each in campaign.glob(f"{MAPS_FOLDER}/*") if each not in known]
        usage = Ledger(path=campaign / LEDGER_FILE).total if (campaign / LEDGER_FILE).exists() else None
        return judged, _read(campaign, job.path, maps), usage
    finally:
        shutil.rmtree(campaign / job.path, ignore_errors=True)
        (campaign / LEDGER_FILE).unlink(missing_ok=True)


def _explain_on_node(path: str, files: Files, numbers: list[int]) -> Findings:
    with tempfile.TemporaryDirectory(dir=_scratch()) as campaign:
        _write(Path(campaign), files)
        return explain_failures(Path(campaign, path), numbers)


def _read(campaign: Path, path: str, maps: list[Path]) -> Files:
    names = [f"{MAPS_FOLDER}/{each.name}" for each in maps]
    names += [f"{path}/{name}" for name in (*RECORDING_FILES, *DOCUMENTS)]
    contents = {name: (campaign / name).read_bytes() for name in names if (campaign / name).exists()}
    return {name: json.loads(each) if Path(name).name in DOCUMENTS else each for name, each in contents.items()}


def _write(campaign: Path, files: Files) -> None:
    for name, content in files.items():
        if isinstance(content, dict):
            write_json(campaign / name, content)
        else:
            with replacing(campaign / name) as scratch:
                scratch.write_bytes(content)
