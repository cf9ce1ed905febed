"""What a campaign consists of, whatever its mode."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hdsim.errors import InputError
from hdsim.recording.documents import Findings, Summary
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim.stack.loading import is_importable
from hdsim.stack.source_digests import stack_digests
from hdsim_evaluation.compressed_list import Packed
from hdsim_evaluation.executors.file_selection import Packer
from hdsim_evaluation.findings import NO_FINDINGS
from hdsim_evaluation.metrics.driving_score import episode_score
from hdsim_scenarios.base import Scenario
from hdsim_sim.episode import check_settings
from hdsim_sim.flags import flag_values
from hdsim_sim.results_folder import EPISODES_FOLDER
from hdsim_sim.settings import EpisodeSettings, monitor_file
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import intervention_to_json
from hdsim_sim.user_stack import KnownFault, close_stack
from hdsim_sim.written_styles.style_set import StyleSet

_NOTED = ("settings", "map", "carla", "monitor", "llm", "style_notes")
_SPEEDS = ("top_speed", "final_speed", "peak_braking")


@dataclass(frozen=True, eq=False)
class Job:
    path: str  # relative to the campaign
    spec: EpisodeSpec  # with a scenario, only its settings count: the worker makes the rest
    route_number: int = 0
    repeat: int = 0
    scenario: Scenario | None = None
    quantiles: tuple[float, ...] | None = None  # of the scenario's ranges, if a search chose them
    fault: KnownFault | None = None  # with which the stack ended a worker that ran this job

    @property
    def settings(self) -> EpisodeSettings:
        return self.spec.settings

    @cached_property
    def map_name(self) -> str:
        return load_map(self.settings.map, self.settings.signals).name

    @cached_property
    def key(self) -> str:
        """The same for the same episode in any campaign, whatever the stack and wherever the files are."""
        settings, scenario = self.settings, self.scenario
        where = self.spec.route and self.spec.route.id
        identity: list[Any] = [load_map(settings.map, settings.signals).digest, where, settings.traffic, settings.seed]
        identity += settings.describe
        if scenario:
            identity = [scenario.digest] if scenario.failure else [*identity, scenario.digest, self.quantiles]
        else:
            identity += [intervention_to_json(done) for done in self.spec.timeline or ()]
        return digest(identity)[:16]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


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


MAX_EPISODES = 100_000
BATCH = 10  # episodes that a search chooses at once; fixed, so that results do not depend on the number of workers


# Given the latest BATCH outcomes, which include those of one batch before the next is asked for. Jobs are drawn from a
# batch as workers come free.
Batches = Callable[[Sequence[Outcome]], Iterator[Iterable[Job]]]


@dataclass(frozen=True)
class Plan:
    mode: Literal["routes", "search", "cases"]
    settings: EpisodeSettings  # as given, before each job's map, traffic and seed
    own_flags: dict[str, Any]  # the others that decide the results
    digests: dict[str, str]  # of what the flags only name, so that a campaign is not resumed after it has changed
    total: int
    batches: Batches
    traffics: tuple[str, ...] = ()  # that are compared
    notes: list[str] = field(default_factory=list)
    style_set: StyleSet = field(default_factory=StyleSet)
    command: str | None = None  # that makes it, if that is not `hdsim stress`
    maps: Sequence[str] = ()  # of its jobs
    files: Sequence[Path] = ()  # that they read, besides those that the settings name

    def flags(self) -> dict[str, Any]:
        return flag_values(self.settings) | self.own_flags

    def pack(self, packer: Packer) -> None:
        """For workers that have other disks."""
        packer.add_settings(self.settings)
        for source in self.maps:
            packer.add_map(source)
        for path in self.files:
            packer.add(path)

    @cached_property
    def stack_files(self) -> dict[str, str]:
        """Their digests, by name. A selector of the user's own counts too."""
        selector = stack_digests(peers, {}) if ":" in (peers := self.settings.peers or "") else {}
        return stack_digests(str(self.settings.stack), self.settings.stack_args) | selector

    def inputs(self) -> dict[str, str]:
        files = {"style file or written style": self.style_set.digest}
        if self.settings.monitor is not None:
            files["monitor"] = hashlib.sha256(monitor_file(self.settings.monitor).read_bytes()).hexdigest()
        return {"hdsim version": version("hdsim"), **self.digests, **files}


def episode_path(number: int, *words: str) -> str:
    slugs = (re.sub(r"[^A-Za-z0-9+]+", "_", word)[:40] for word in words)
    return "-".join([f"{EPISODES_FOLDER}/{number:04d}", *slugs])


def drawn_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0]) >> 1


def maps_of(routes: Sequence[tuple[str, Route]]) -> list[str]:
    return list(dict.fromkeys(source for source, _ in routes))


def route_digests(settings: EpisodeSettings, routes: Sequence[tuple[str, Route]]) -> dict[str, str]:
    return {
        "map": digest([load_map(source, settings.signals).digest for source in maps_of(routes)]),
        "set of routes": digest([route.to_json() for _, route in routes]),
    }


def check_total(total: int, cause: str) -> None:
    if total > MAX_EPISODES:
        raise InputError(f"{cause} makes {total:,} episodes; a campaign holds at most {MAX_EPISODES:,}.")


def check_traffics(traffics: Sequence[str]) -> None:
    if not traffics:
        raise InputError(f"--traffic {traffics!r}: should name at least one mix.")
    for number, traffic in enumerate(traffics):
        if not isinstance(traffic, str):
            raise InputError(f"--traffic {traffic!r}: should be text, such as 'normal'.")
        if traffic in traffics[:number]:
            raise InputError(f"--traffic '{traffic}' is given twice.")


def check_episodes(settings: EpisodeSettings, sources: Iterable[str], traffics: Sequence[str]) -> None:
    """Raises `InputError` for anything that would stop an episode from starting."""
    maps = list(dict.fromkeys(sources))
    for source in maps:
        for traffic in traffics:
            check_settings(settings.model_copy(update={"map": source, "traffic": traffic, "stack": None}))
    own_process = settings.stack_process or is_importable(str(settings.stack))  # so that a crash is only bad input
    check_settings(settings.model_copy(update={"map": maps[0], "traffic": traffics[0], "stack_process": own_process}))
    close_stack()
