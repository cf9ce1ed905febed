"""`judge`: the score, verdicts and causes of one saved episode, which `hdsim run` adds to it."""

import os
from dataclasses import dataclass, field
from typing import Any

from hdsim.recording.documents import Summary
from hdsim_evaluation.findings import add_causes, checked_explain, make_findings, reviewed
from hdsim_evaluation.metrics.driving_score import episode_score
from hdsim_evaluation.regression.problems import charged_with
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.user_stack import close_stack
from hdsim_viewer.page.episode_page import write_episode_report


@dataclass(frozen=True)
class Judgement:
    driving_score: float | None  # None without a stack, or if the simulator failed
    failures: list[dict[str, Any]]  # the stack's collisions, as in findings.json; empty if nothing was recorded
    violations: list[dict[str, Any]] = field(default_factory=list)  # its own, stalls included
    progress: dict[str, float] | None = None  # against the reference driver
    comfort: dict[str, Any] | None = None
    charges: list[str] = field(default_factory=list)  # a sentence for each thing that `--fail-on any` fails on


def judge(folder: str | os.PathLike[str], *, explain: str = "distinct") -> Judgement:
    """Score an episode that `hdsim_scenarios.run` saved, and add verdicts and causes to its folder and its report."""
    level, episode = checked_explain(explain), SavedEpisode(os.fspath(folder))
    summary, found, score = episode.summary, reviewed(episode), episode_score(episode.summary)
    judged = summary.get("route") and summary["settings"]["record"]
    failures = _judge_and_save(episode, level) if judged else []
    charges = [] if score is None else charged_with(_as_a_row(summary, found, failures, score))
    return Judgement(score, failures, found["violations"], found["progress"], found["comfort"], charges)


def _judge_and_save(episode: SavedEpisode, explain: str) -> list[dict[str, Any]]:
    failures = make_findings(episode)["failures"]
    firsts = {(each["type"], each["place"]): number for number, each in reversed(list(enumerate(failures)))}
    wanted = {"none": (), "distinct": sorted(firsts.values()), "all": range(len(failures))}
    try:
        add_causes(episode, wanted[explain])
    finally:  # the verdicts are kept, even if seeking a cause is stopped
        episode.save_findings(episode.folder)
        close_stack()
    write_episode_report(episode, episode.folder)
    return [dict(failure) for failure in failures]


def _as_a_row(summary: Summary, found: dict[str, Any], failures: list[dict[str, Any]], score: float) -> dict[str, Any]:
    return {
        **{"key": "", "path": ".", "map": summary["map"]["name"], "traffic": None, "route": ""},
        **{name: value for name, value in summary.items() if name in ("seed", "status", "simulated_s")},
        **(found if "review" in summary else found | {"violations": None}),
        "driving_score": score,
        "infractions": summary["measures"]["infractions"],
        "failures": [each | {"id": str(number), "cause": None} for number, each in enumerate(failures)],
        "conditions": summary.get("scenario", {}).get("conditions", []),
    }
