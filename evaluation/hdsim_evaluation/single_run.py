"""What `hdsim run` makes of an episode once it is saved."""

import os
from dataclasses import dataclass
from typing import Any

from hdsim.recording.episode import Episode
from hdsim_evaluation.campaign.causes import checked_explain
from hdsim_evaluation.campaign.findings import judge_run
from hdsim_evaluation.campaign.outcomes import episode_score


@dataclass(frozen=True)
class Judgement:
    driving_score: float | None  # None without a stack, or if the simulator failed
    failures: list[dict[str, Any]]  # the stack's collisions, as in findings.json; empty if nothing was recorded


def judge(folder: str | os.PathLike[str], *, explain: str = "distinct") -> Judgement:
    """Score an episode that `hdsim_scenarios.run` saved, and add verdicts and causes to its folder and its report."""
    level, episode = checked_explain(explain), Episode(os.fspath(folder))
    summary = episode.summary
    judged = summary["route"] and summary["settings"]["record"]
    return Judgement(episode_score(summary), judge_run(episode.folder, level)["failures"] if judged else [])
