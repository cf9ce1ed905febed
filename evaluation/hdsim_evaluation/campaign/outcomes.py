"""What came of each episode, read back from its folder."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hdsim.recording.episode import Episode
from hdsim_evaluation.campaign.plan import Job
from hdsim_evaluation.scoring.rules import driving_score
from hdsim_scenarios.report.collisions import stack_collisions


@dataclass(frozen=True)
class Outcome:
    job: Job
    summary: dict[str, Any]  # episode.json, without its bulky programs
    score: float | None  # None if the simulator failed, which is never charged to the stack
    failures: dict[str, dict[str, Any]]  # the stack's collision events, by failure id

    @property
    def measures(self) -> dict[str, Any]:
        return self.summary["measures"] if self.score is not None else {}

    def row(self) -> dict[str, Any]:
        """The episode's entry in campaign.json."""
        return {
            "path": self.job.path,
            "traffic": self.job.settings.traffic,
            "route": self.job.route.id,
            "repeat": self.job.repeat,
            "seed": self.job.settings.seed,
            "status": self.summary["status"],
            "simulated_s": self.summary.get("simulated_s", 0.0),
            "driving_score": self.score,
            "route_completion": self.measures.get("route_completion"),
            "distance_m": self.measures.get("distance_m"),
            "infractions": self.measures.get("infractions", {}),
            "failures": [
                {"id": name, "type": event["type"], "place": event["place"], "verdict": None, "cause": None}
                | {"t": event["t"]}
                for name, event in self.failures.items()
            ],
            "trace_hash": self.summary.get("trace_hash"),
            "error": self.summary.get("error"),
        }


def episode_score(summary: dict[str, Any]) -> float | None:
    """The driving score from the content of episode.json; None without a stack, or if the simulator failed."""
    measures = summary.get("measures")
    if not measures or summary["status"] == "simulator_error":
        return None
    return driving_score(
        measures["route_completion"],
        measures["infractions"],
        measures["outside_lanes_percent"],
        measures["min_speed_percents"],
        summary["settings"]["rules"],
    )


def read_outcome(folder: Path, job: Job) -> Outcome:
    episode = Episode(folder / job.path)
    summary = {key: value for key, value in episode.summary.items() if key != "programs"}
    score = episode_score(summary)
    collisions = stack_collisions(episode) if score is not None and summary["settings"]["record"] else []
    failures = {_failure_id(job, summary, number): event for number, event in enumerate(collisions)}
    return Outcome(job, summary, score, failures)


def _failure_id(job: Job, summary: dict[str, Any], number: int) -> str:
    """The same for the n-th collision of the same episode in any campaign, wherever its files are."""
    identity = [summary["map"]["digest"], job.route.id, job.settings.traffic, job.settings.seed, number]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:10]
