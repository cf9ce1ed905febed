"""What `hdsim run` makes of an episode once it is saved."""

import os
from dataclasses import dataclass, field
from typing import Any

from hdsim.recording.episode import Episode
from hdsim_evaluation.campaign.causes import checked_explain
from hdsim_evaluation.campaign.findings import judge_run, reviewed
from hdsim_evaluation.campaign.outcomes import episode_score
from hdsim_evaluation.regression.charges import charged_with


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
    level, episode = checked_explain(explain), Episode(os.fspath(folder))
    summary, found, score = episode.summary, reviewed(episode), episode_score(episode.summary)
    judged = summary.get("route") and summary["settings"]["record"]
    failures = judge_run(episode.folder, level)["failures"] if judged else []
    charges = [] if score is None else charged_with(_as_a_row(summary, found, failures, score))
    return Judgement(score, failures, found["violations"], found["progress"], found["comfort"], charges)


def _as_a_row(
    summary: dict[str, Any], found: dict[str, Any], failures: list[dict[str, Any]], score: float
) -> dict[str, Any]:
    return {
        **{"key": "", "path": ".", "map": summary["map"]["name"], "traffic": None, "route": summary["route"]["id"]},
        **{name: summary[name] for name in ("seed", "status", "simulated_s")},
        **(found if "review" in summary else found | {"violations": None}),
        "driving_score": score,
        "infractions": summary["measures"]["infractions"],
        "failures": [each | {"id": str(number), "cause": None} for number, each in enumerate(failures)],
        "conditions": summary.get("scenario", {}).get("conditions", []),
    }
