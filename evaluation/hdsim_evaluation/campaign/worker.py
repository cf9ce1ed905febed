"""The part of a campaign that runs in each worker process: simulate, judge, save."""

import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.recording.documents import Summary
from hdsim_evaluation.campaign.plan import Job, without_ghosts
from hdsim_evaluation.campaign.resume import was_run
from hdsim_evaluation.findings import add_causes, driver_styles, make_findings
from hdsim_evaluation.search.map_elites import approaches
from hdsim_sim.episode import simulate
from hdsim_sim.llm_session import ledger_for
from hdsim_sim.record import EpisodeRecord, MemoryRecord
from hdsim_sim.results_folder import LEDGER_FILE, MAPS_FOLDER
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.user_stack import failing, imported_files

Judged = tuple[Summary, dict[str, Any]]  # and its findings, without ghosts


def run_job(campaign: Path, job: Job) -> Judged | str:
    """Returns the traceback instead, if the simulator failed."""
    folder = campaign / job.path
    try:
        episode: EpisodeRecord = SavedEpisode(folder) if was_run(folder) else _simulate(campaign, job)
        more = {"approaches": approaches(episode)} if job.spec.is_scripted else {}
        findings = make_findings(episode, styles=driver_styles(episode), **more)
        if not isinstance(episode, MemoryRecord):  # only its findings were lost
            episode.save_findings(folder)
        else:
            if not job.settings.record and not findings["failures"]:
                episode.drop_recording()
            episode.save(folder, campaign / MAPS_FOLDER)
    except (InputError, OSError):
        raise  # bad input or a full disk would fail every episode, so the campaign stops
    except Exception:
        return traceback.format_exc()
    return episode.summary, without_ghosts(findings)


def _simulate(campaign: Path, job: Job) -> MemoryRecord:
    """Always with a recording, since judging needs one."""
    spec = job.spec.with_settings(record=True)
    if job.scenario:
        spec = job.scenario.episode(spec.settings, job.quantiles)
    with failing(job.fault):
        record = simulate(spec, ledger=ledger_for(spec.settings, campaign / LEDGER_FILE), spool_in=campaign)
    if imported := imported_files():
        record.summary["stack_files"] = imported
    return record


def explain_failures(folder: Path, numbers: Iterable[int]) -> dict[str, Any]:
    """Add causes to a saved episode's findings, and return those without ghosts."""
    episode = SavedEpisode(folder)
    findings = add_causes(episode, numbers)
    episode.save_findings(folder)
    return without_ghosts(findings)
