"""What came of each episode, read back from its folder."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hdsim.recording.episode import FINDINGS_FILE, Episode
from hdsim.routes.route import Route
from hdsim_evaluation.campaign.findings import NO_FINDINGS
from hdsim_evaluation.campaign.packed import Packed
from hdsim_evaluation.campaign.plan import Job, digest
from hdsim_evaluation.metrics.driving_score import driving_score

_NOTED = ("settings", "map", "carla", "monitor", "llm", "style_notes")
_SPEEDS = ("top_speed", "final_speed", "peak_braking")


@dataclass(frozen=True)
class Outcome:
    job: Job
    summary: dict[str, Any]  # episode.json
    score: float | None  # None if the simulator failed, which is never charged to the stack
    findings: dict[str, Any]  # findings.json, without its bulky ghosts

    @property
    def measures(self) -> dict[str, Any]:
        return self.summary["measures"] if self.score is not None else {}

    def row(self) -> dict[str, Any]:
        """The episode's entry in campaign.json."""
        row = {
            "path": self.job.path,
            "key": self.job.key,
            "map": self.job.map_name,
            "traffic": self.job.settings.traffic,
            "route": self.job.route.id if self.job.route else (self.summary.get("route") or {}).get("id", ""),
            "repeat": self.job.repeat,
            "seed": self.job.settings.seed,
            "status": self.summary["status"],
            "simulated_s": self.summary.get("simulated_s", 0.0),
            "driving_score": self.score,
            "route_completion": self.measures.get("route_completion"),
            "distance_m": self.measures.get("distance_m"),
            "infractions": self.measures.get("infractions", {}),
            "failures": _failures(self.job.key, self.findings),
            **{name: self.findings.get(name, empty) for name, empty in NO_FINDINGS.items() if name != "failures"},
            "speeding_s": self.measures.get("speeding_s"),
            **{name: self.summary.get("review", {}).get(name) for name in _SPEEDS},
            "trace_hash": self.summary.get("trace_hash"),
            "error": self.summary.get("error"),
        }
        if "monitor" in self.summary:
            row["alarm_t"] = self.summary["monitor"]["alarm_t"]
        if source := self.job.source:
            found = self.summary.get("scenario", {})
            draw = f"seed {self.job.settings.seed}" + f" [{self.job.key[:8]}]" * bool(self.job.shares)
            row |= {
                "scenario": source.name,
                "case": source.name if source.failure else f"{source.name}, {draw}",
                "case_failure": source.failure,
                "values": found.get("values", {}),
                "conditions": found.get("conditions", []),
                "encountered": found.get("encountered", self.score is not None),
            }
        return row


class Outcomes:
    """What a campaign keeps of its episodes until it ends."""

    def __init__(self) -> None:
        self.rows = Packed[dict[str, Any]]()
        self.route_numbers = Packed[int]()
        self.scored = Packed[dict[str, Any]]()  # what notes are made from, of each episode.json that has a score
        self.route: Route | None = None  # one of them

    def add(self, outcome: Outcome) -> None:
        self.rows.append(outcome.row())
        self.route_numbers.append(outcome.job.route_number)
        self.route = self.route or outcome.job.route
        if outcome.score is not None:
            self.scored.append({key: value for key, value in outcome.summary.items() if key in _NOTED})

    def read_causes(self, folder: Path, paths: Collection[str]) -> None:
        def failures(row: dict[str, Any]) -> dict[str, Any]:
            return {"failures": _failures(row["key"], _read_findings(Episode(folder / row["path"])))}

        self.rows = Packed(row | failures(row) if row["path"] in paths else row for row in self.rows)


def _failures(key: str, findings: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"id": failure_id(key, number), **each, "cause": each["cause"] and each["cause"]["text"]}
        | {"cause_detail": each["cause"]}
        for number, each in enumerate(findings["failures"])
    ]


def failure_id(key: str, number: int) -> str:
    """The same for the n-th collision of the same episode in any campaign."""
    return digest([key, number])[:10]


def scored_completion(summary: dict[str, Any]) -> float:
    """A scenario's route is longer than its time allows for, so one that lasted is not scored on the share of that."""
    return float(summary.get("review", {}).get("scenario_completion", summary["measures"]["route_completion"]))


def episode_score(summary: dict[str, Any]) -> float | None:
    """The driving score from the content of episode.json; None without a stack, or if the simulator failed."""
    measures = summary.get("measures")
    if not measures or summary["status"] == "simulator_error":
        return None
    return driving_score(
        scored_completion(summary),
        measures["infractions"],
        measures["outside_lanes_percent"],
        measures["min_speed_percents"],
        summary["settings"]["rules"],
    )


def read_outcome(folder: Path, job: Job) -> Outcome:
    episode = Episode(folder / job.path)
    score = episode_score(episode.summary)
    return Outcome(job, episode.summary, score, NO_FINDINGS if score is None else _read_findings(episode))


def _read_findings(episode: Episode) -> dict[str, Any]:
    findings = episode.document(FINDINGS_FILE)
    for failure in findings["failures"]:
        del failure["evidence"]["ghost"]
    return findings
