"""Judges an episode's record: verdicts, near misses, violations and causes. The result is findings.json.

A new metric of one episode is added in `make_findings`, and declared in `hdsim.recording.documents.DriveFindings`.
"""

import traceback
from collections import Counter
from collections.abc import Iterable
from typing import Any, cast

from hdsim.errors import InputError, suggest
from hdsim.recording.documents import Findings, checked_findings
from hdsim.recording.files import FORMAT
from hdsim_evaluation.mechanisms.grouping import find_group
from hdsim_evaluation.metrics.near_misses import read_margins
from hdsim_evaluation.verdicts.cause import find_cause
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.review.summary import NOTHING_FOUND
from hdsim_sim.review.traffic_law import lines_run
from hdsim_sim.timeline import AssignDriver, Enter

EXPLAIN = ("none", "distinct", "all")
NO_FINDINGS = cast(
    Findings, {"format": FORMAT, "failures": [], "near_misses": [], "margins": None, **NOTHING_FOUND, "styles": {}}
)


def make_findings(episode: EpisodeRecord, **more: Any) -> Findings:
    """Judge a recorded episode with a stack, and set its `findings`. Causes are left to `add_causes`."""
    found = {**NO_FINDINGS, "failures": grouped_failures(episode)}
    episode.findings = checked_findings(found | read_margins(episode) | reviewed(episode) | more, episode.summary)
    return episode.findings


def grouped_failures(episode: EpisodeRecord) -> list[dict[str, Any]]:
    """The stack's collisions, each with its verdict and its group."""
    failures = judge_collisions(episode)
    for failure in failures:
        failure["group"], failure["mechanism"] = find_group(episode, failure)
    return failures


def reviewed(episode: EpisodeRecord) -> dict[str, Any]:
    """The findings that were made as the episode ran. If hdsim 0.1 recorded it, what its files tell."""
    if review := episode.summary.get("review"):
        return {name: value for name, value in review.items() if name in NOTHING_FOUND}
    is_recorded = episode.summary.get("route") and episode.summary["settings"]["record"]
    violations = list(lines_run(episode.events)) if is_recorded else []
    return NOTHING_FOUND | {"violations": violations, "blocked_by": episode.findings and episode.findings["blocked_by"]}


def driver_styles(episode: EpisodeRecord) -> dict[str, int]:
    """How many drivers of each style took part."""
    timeline = episode.timeline
    on_foot = {done.actor for done in timeline if isinstance(done, Enter) and done.body.kind == "pedestrian"}
    people = {done.actor: done.style for done in timeline if isinstance(done, Enter | AssignDriver) and done.style}
    return dict(sorted(Counter(style for actor, style in people.items() if actor not in on_foot).items()))


def add_causes(episode: EpisodeRecord, numbers: Iterable[int]) -> Findings:
    """Seek the causes of the failures with these numbers. A fault of the simulator loses the cause, not the episode."""
    findings = episode.findings or make_findings(episode)
    for number in numbers:
        failure: Any = findings["failures"][number]
        try:
            failure["cause"] = find_cause(episode, failure)
        except (InputError, OSError):
            raise
        except Exception:
            text = "No cause can be shown, as the simulator failed while seeking it."
            failure["cause"] = {"text": text, "kind": "unknown", "edits": [], "error": traceback.format_exc()}
    return findings


def checked_explain(given: object) -> str:
    if (level := str(given).lower()) not in EXPLAIN:
        raise InputError(f"--explain '{given}' is not known. {suggest(level, EXPLAIN)}")
    return level
