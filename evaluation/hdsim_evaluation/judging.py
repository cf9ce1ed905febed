"""`judge`: the score, verdicts and causes of one saved episode, which `hdsim run` adds to it."""

import os
from dataclasses import dataclass, field
from typing import Any, cast

from hdsim.recording.documents import Findings
from hdsim_evaluation.campaign_file import episode_row
from hdsim_evaluation.findings import NO_FINDINGS, add_causes, checked_explain, make_findings, reviewed
from hdsim_evaluation.regression.problems import problems
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.user_stack import close_stack
from hdsim_viewer.page.episode_page import write_episode_report


@dataclass(frozen=True)
class Judgement:
    driving_score: float | None  # None without a stack, or if the simulator failed
    failures: list[dict[str, Any]]  # the stack's collisions, as in findings.json; empty if nothing was recorded
    violations: list[dict[str, Any]] = field(default_factory=list)  # the stack's, stalls included
    progress: dict[str, float] | None = None  # the distance driven, against the reference driver's
    comfort: dict[str, Any] | None = None
    charges: list[str] = field(default_factory=list)  # a sentence for each thing that `--fail-on any` fails on


def judge(folder: str | os.PathLike[str], *, explain: str = "distinct") -> Judgement:
    """Score an episode that `hdsim_scenarios.run` saved, and add verdicts and causes to its folder and its report."""
    level, episode = checked_explain(explain), SavedEpisode(os.fspath(folder))
    summary, found = episode.summary, reviewed(episode)
    is_recorded = summary.get("route") and summary["settings"]["record"]
    failures = _judge_and_save(episode, level) if is_recorded else []
    row = episode_row(summary, cast(Findings, {**NO_FINDINGS, **found, "failures": failures}))
    row["conditions"] = summary.get("scenario", {}).get("conditions", [])
    if "review" not in summary:  # hdsim 0.1 recorded it, so its infractions and its ending tell more
        del row["violations"]
    charges = [] if row["driving_score"] is None else [problem.text for problem in problems(row)]
    return Judgement(row["driving_score"], failures, found["violations"], found["progress"], found["comfort"], charges)


def _judge_and_save(episode: SavedEpisode, explain: str) -> list[dict[str, Any]]:
    failures = make_findings(episode)["failures"]
    firsts = {each["group"]: number for number, each in reversed(list(enumerate(failures)))}
    wanted = {"none": (), "distinct": sorted(firsts.values()), "all": range(len(failures))}
    try:
        add_causes(episode, wanted[explain])
    finally:  # the verdicts are kept, even if seeking a cause is stopped
        episode.save_findings(episode.folder)
        close_stack()
    write_episode_report(episode, episode.folder)
    return [dict(failure) for failure in failures]
