"""What came of each episode of a campaign, and its row in campaign.json."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hdsim.recording.documents import Findings, Summary
from hdsim.routes.route import Route
from hdsim_evaluation.campaign.job import Job, digest
from hdsim_evaluation.campaign.packed import Packed
from hdsim_evaluation.findings import NO_FINDINGS
from hdsim_evaluation.metrics.driving_score import episode_score

_NOTED = ("settings", "map", "carla", "monitor", "llm", "style_notes")
_SPEEDS = ("top_speed", "final_speed", "peak_braking")


@dataclass(frozen=True)
class Outcome:
    job: Job
    summary: Summary
    findings: Mapping[str, Any]  # without the bulky ghosts

    @cached_property
    def score(self) -> float | None:
        """None if the simulator failed, which is never charged to the stack."""
        return episode_score(self.summary)

    @property
    def measures(self) -> Mapping[str, Any]:
        return self.summary["measures"] if self.score is not None else {}

    def row(self) -> dict[str, Any]:
        """The episode's entry in campaign.json."""
        route = self.job.spec.route
        row = {
            "path": self.job.path,
            "key": self.job.key,
            "map": self.job.map_name,
            "traffic": self.job.settings.traffic,
            "route": route.id if route else (self.summary.get("route") or {"id": ""})["id"],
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
        if scenario := self.job.scenario:
            found: Mapping[str, Any] = self.summary.get("scenario", {})
            draw = f"seed {self.job.settings.seed}" + f" [{self.job.key[:8]}]" * bool(self.job.quantiles)
            row |= {
                "scenario": scenario.name,
                "case": scenario.name if scenario.failure else f"{scenario.name}, {draw}",
                "case_failure": scenario.failure,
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
        self.route = self.route or outcome.job.spec.route
        if outcome.score is not None:
            self.scored.append({key: value for key, value in outcome.summary.items() if key in _NOTED})

    def add_causes(self, findings: Mapping[str, Mapping[str, Any]]) -> None:
        """`findings` are those that now have causes, by the path of their episode."""
        self.rows = Packed(
            row | {"failures": _failures(row["key"], findings[row["path"]])} if row["path"] in findings else row
            for row in self.rows
        )


def without_ghosts(findings: Findings | None) -> dict[str, Any]:
    if findings is None:
        return NO_FINDINGS
    failures = [
        {**each, "evidence": {key: value for key, value in each["evidence"].items() if key != "ghost"}}
        for each in findings["failures"]
    ]
    return {**findings, "failures": failures}


def _failures(key: str, findings: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"id": failure_id(key, number), **each, "cause": each["cause"] and each["cause"]["text"]}
        | {"cause_detail": each["cause"]}
        for number, each in enumerate(findings["failures"])
    ]


def failure_id(key: str, number: int) -> str:
    """The same for the n-th collision of the same episode in any campaign."""
    return digest([key, number])[:10]
