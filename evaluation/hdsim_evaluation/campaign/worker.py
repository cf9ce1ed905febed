"""The part of a campaign that runs in each worker process."""

import traceback
from collections import Counter
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.io.files import write_json
from hdsim.recording.episode import FINDINGS_FILE, SUMMARY_FILE, Episode
from hdsim_evaluation.campaign.findings import write_findings
from hdsim_evaluation.campaign.plan import Job
from hdsim_evaluation.campaign.resume import was_run
from hdsim_evaluation.resuming import STACK_FILES
from hdsim_evaluation.search.approach import recorded_approaches
from hdsim_sim.episode import run_episode
from hdsim_sim.llm_session import ledger_for
from hdsim_sim.replay import recorded_timeline
from hdsim_sim.results_folder import LEDGER_FILE, MAPS_FOLDER, RECORDING_FILES
from hdsim_sim.timeline import AssignDriver, Enter
from hdsim_sim.user_stack import failing, imported_files


def run_job(campaign: Path, job: Job) -> str | None:
    """Save one episode and its findings. Returns the traceback if the simulator failed."""
    folder, settings = campaign / job.path, job.settings.model_copy(update={"record": True})
    try:
        if not was_run(folder):
            (folder / FINDINGS_FILE).unlink(missing_ok=True)
            route, staging = job.route, job.staging
            if job.source:
                settings, route, staging = job.source.take(settings, job.shares)
            ledger, maps = ledger_for(settings, campaign / LEDGER_FILE), campaign / MAPS_FOLDER
            with failing(job.fault):
                summary = run_episode(
                    settings, route, folder, maps, staging=staging, ledger=ledger, style_set=job.style_set
                )
            if imported := imported_files():
                write_json(folder / SUMMARY_FILE, summary | {STACK_FILES: imported})
        episode = Episode(folder)
        findings = write_findings(episode, **_more_findings(episode, job))
        if not job.settings.record and not findings["failures"]:
            _drop_recording(episode)
    except (InputError, OSError):
        raise  # bad input or a full disk would fail every episode, so the campaign stops
    except Exception:
        return traceback.format_exc()
    return None


def _more_findings(episode: Episode, job: Job) -> dict[str, Any]:
    timeline = recorded_timeline(episode)
    on_foot = {done.actor for done in timeline if isinstance(done, Enter) and done.body.kind == "pedestrian"}
    people = {done.actor: done.style for done in timeline if isinstance(done, Enter | AssignDriver) and done.style}
    styles = Counter(style for actor, style in people.items() if actor not in on_foot)
    more: dict[str, Any] = {"styles": dict(sorted(styles.items()))}
    if job.staging:
        more["approaches"] = recorded_approaches(episode)
    return more


def _drop_recording(episode: Episode) -> None:
    episode.summary["settings"]["record"], episode.summary["map"]["file"] = False, None
    write_json(episode.folder / SUMMARY_FILE, episode.summary)
    for name in RECORDING_FILES:
        (episode.folder / name).unlink(missing_ok=True)
