"""findings.json: what was made of a saved episode."""

import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.io.files import write_json
from hdsim.recording.episode import FINDINGS_FILE, FORMAT, Episode
from hdsim_evaluation.metrics.near_misses import read_margins
from hdsim_evaluation.verdicts.cause import find_cause
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_sim.results_folder import REPORT_FILE
from hdsim_sim.review.summary import NOTHING_FOUND
from hdsim_sim.review.traffic_law import lines_run
from hdsim_sim.user_stack import close_stack

NO_FINDINGS: dict[str, Any] = {"failures": [], "near_misses": [], "margins": None, **NOTHING_FOUND, "styles": {}}


def reviewed(episode: Episode) -> dict[str, Any]:
    """The findings that were made as the episode ran. Of one that 0.1 recorded, what its files tell."""
    if review := episode.summary.get("review"):
        return {name: review[name] for name in NOTHING_FOUND}
    is_recorded = episode.summary.get("route") and episode.summary["settings"]["record"]
    earlier = episode.document(FINDINGS_FILE) if (episode.folder / FINDINGS_FILE).is_file() else NOTHING_FOUND
    violations = list(lines_run(episode.events)) if is_recorded else []
    return NOTHING_FOUND | {"violations": violations, "blocked_by": earlier["blocked_by"]}


def write_findings(episode: Episode, **more: Any) -> dict[str, Any]:
    findings = {"format": FORMAT, **NO_FINDINGS, "failures": judge_collisions(episode)}
    findings |= read_margins(episode) | reviewed(episode) | more
    write_json(episode.folder / FINDINGS_FILE, findings)
    return findings


def explain_failure(folder: Path, number: int) -> None:
    """Add the cause of one of an episode's failures. A fault of the simulator loses the cause, not the episode."""
    episode = Episode(folder)
    findings = episode.document(FINDINGS_FILE)
    failure = findings["failures"][number]
    try:
        failure["cause"] = find_cause(episode, failure)
    except (InputError, OSError):
        raise
    except Exception:
        text = "No cause can be shown, as the simulator failed while seeking it."
        failure["cause"] = {"text": text, "kind": "unknown", "edits": [], "error": traceback.format_exc()}
    write_json(folder / FINDINGS_FILE, findings)


def explain_failures(folder: Path, numbers: Iterable[int]) -> None:
    for number in numbers:
        explain_failure(folder, number)


def judge_run(folder: Path, explain: str) -> dict[str, Any]:
    """For a recorded episode with a stack that is not part of a campaign. Its report is written again."""
    episode = Episode(folder)
    if failures := write_findings(episode)["failures"]:
        firsts = {(each["type"], each["place"]): number for number, each in reversed(list(enumerate(failures)))}
        wanted = {"none": (), "distinct": sorted(firsts.values()), "all": range(len(failures))}
        try:
            explain_failures(folder, wanted[explain])
        finally:
            close_stack()
    from hdsim_viewer.page.episode_page import write_episode_report  # workers do without it

    write_episode_report(folder, folder / REPORT_FILE)
    return episode.document(FINDINGS_FILE)
