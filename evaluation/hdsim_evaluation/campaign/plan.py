"""The plan of a campaign, whatever its mode: its jobs, their outcomes, and the checks made before any is run."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.errors import InputError
from hdsim.recording.documents import Findings, Summary
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim.stack.loading import is_importable
from hdsim.stack.source_digests import stack_digests
from hdsim_evaluation.campaign_file import Mode, Row, Sweep, digest, episode_row
from hdsim_evaluation.executors.file_selection import FileSelection
from hdsim_evaluation.metrics.driving_score import episode_score
from hdsim_evaluation.regression.other_stack import OtherStack
from hdsim_evaluation.search.coverage import Offer, PlannedEncounter
from hdsim_scenarios.base import Scenario
from hdsim_sim.episode import check_settings
from hdsim_sim.flags import flag_values
from hdsim_sim.results_folder import EPISODES_FOLDER
from hdsim_sim.settings import EpisodeSettings, monitor_file
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import intervention_to_json
from hdsim_sim.user_stack import KnownFault, close_stack
from hdsim_sim.written_styles.style_set import StyleSet

MAX_EPISODES = 100_000
DEFAULT_REPEATS, DEFAULT_BUDGET = 3, 300
BATCH = 10  # episodes that a search chooses at once; fixed, so that results do not depend on the number of workers


@dataclass(frozen=True, eq=False)
class Job:
    """One episode of a campaign, as it is sent to a worker."""

    path: str  # its folder, relative to the campaign's
    spec: EpisodeSpec  # with a scenario, only its settings count: the worker makes the rest
    repeat: int = 0
    scenario: Scenario | None = None
    quantiles: tuple[float, ...] | None = None  # one for each of the scenario's ranges, if a search chose them
    fault: KnownFault | None = None  # the stack's fault that killed a worker on an earlier try of this job
    point: str | None = None  # in a sweep, its parameters' values in words
    with_reference: bool = False  # the reference driver takes the same test
    against: OtherStack | None = None  # and so does this stack
    encounter: PlannedEncounter | None = None

    @property
    def settings(self) -> EpisodeSettings:
        return self.spec.settings

    @cached_property
    def map_name(self) -> str:
        return load_map(self.settings.map, self.settings.signals).name

    @property
    def map_digest(self) -> str:
        return load_map(self.settings.map, self.settings.signals).digest

    @cached_property
    def key(self) -> str:
        """An id that is the same for the same episode in any campaign, whatever the stack and wherever its files."""
        settings, scenario = self.settings, self.scenario
        where = self.spec.route and self.spec.route.id
        identity: list[Any] = [self.map_digest, where, settings.traffic, settings.seed]
        identity += settings.describe
        if scenario:
            identity = [scenario.digest] if scenario.failure else [*identity, scenario.digest, self.quantiles]
        else:
            identity += [intervention_to_json(done) for done in self.spec.timeline or ()]
        return digest(identity)[:16]


@dataclass(frozen=True)
class Outcome:
    job: Job
    summary: Summary
    findings: Findings

    @property
    def score(self) -> float | None:
        """The driving score, or None if the simulator failed."""
        return episode_score(self.summary)

    def row(self) -> Row:
        """The episode's entry in campaign.json."""
        job, seed = self.job, self.job.settings.seed
        row = episode_row(self.summary, self.findings, job.key)
        row |= {"path": job.path, "map": row["map"] or job.map_name, "repeat": job.repeat}
        row |= {"traffic": job.settings.traffic, "seed": seed}
        if job.spec.route:
            row["route"] = job.spec.route.id
        if scenario := job.scenario:
            found: Mapping[str, Any] = self.summary.get("scenario", {})
            draw = f"seed {seed}" + f" [{job.key[:8]}]" * bool(job.quantiles)
            draw = draw if job.point is None else job.point
            row |= {
                "scenario": scenario.name,
                "case": scenario.name if scenario.failure or not draw else f"{scenario.name}, {draw}",
                "case_failure": scenario.failure,
                "values": found.get("values", scenario.values(job.quantiles) if job.quantiles else {}),
                "conditions": found.get("conditions", []),
                "encountered": found.get("encountered", self.score is not None),
            }
        if job.encounter:
            row["encounter"] = job.encounter.as_run(self.findings)
        if "reference" in self.findings:
            row["reference"] = self.findings["reference"]
        return row


# Yields batches of jobs. Its argument holds the latest outcomes, which include those of one batch before the next is
# asked for. Jobs are drawn from a batch as workers come free.
Batches = Callable[[Sequence[Outcome]], Iterator[Iterable[Job]]]


@dataclass(frozen=True)
class Plan:
    mode: Mode
    settings: EpisodeSettings  # as given, before each job's map, traffic and seed
    own_flags: dict[str, Any]  # the flags that decide the results and are no settings
    digests: dict[str, str]  # of what the flags only name, so that a campaign is not resumed after it has changed
    total: int
    batches: Batches
    traffics: tuple[str, ...] = ()  # the traffic mixes that are compared
    notes: list[str] = field(default_factory=list)
    style_set: StyleSet = field(default_factory=StyleSet)
    command: str | None = None  # the command line that makes the campaign, if it is not `hdsim stress`
    maps: Sequence[str] = ()  # the maps that its jobs use
    files: Sequence[Path] = ()  # the files that its jobs read, besides those that the settings name
    sweeps: Sequence[Sweep] = ()  # a search adds what it found, as its batches end
    largest_batch: int = BATCH  # of those whose outcomes the plan needs
    against: OtherStack | None = None
    offer: Offer = field(default_factory=dict)  # of a search, for its coverage table

    def flags(self) -> dict[str, Any]:
        return flag_values(self.settings) | self.own_flags | (self.against.flags() if self.against else {})

    def select_files(self, selection: FileSelection) -> None:
        """Name the files that workers with other disks need."""
        both = [self.settings, *([self.against.in_place_of(self.settings)] if self.against else [])]
        # A node looks for modules in this order. A stack that is given as a file puts its own folders first.
        for settings in sorted(both, key=lambda each: ".py:" in str(each.stack)):
            selection.add_settings(settings)
        for name in self.maps:
            selection.add_map(name)
        for path in self.files:
            selection.add(path)

    @cached_property
    def stack_files(self) -> dict[str, str]:
        """The digests of the stack's source files, by name. A --peers selector of the user's own counts too."""
        selector = stack_digests(peers, {}) if ":" in (peers := self.settings.peers or "") else {}
        return stack_digests(str(self.settings.stack), self.settings.stack_args) | selector

    @cached_property
    def against_files(self) -> dict[str, str]:
        return self.against.digests() if self.against else {}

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
    return list(dict.fromkeys(name for name, _ in routes))


def route_digests(settings: EpisodeSettings, routes: Sequence[tuple[str, Route]]) -> dict[str, str]:
    return {
        "map": digest([load_map(name, settings.signals).digest for name in maps_of(routes)]),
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


def check_episodes(settings: EpisodeSettings, maps: Sequence[str], traffics: Sequence[str]) -> None:
    """Raises `InputError` for anything that would stop an episode from starting."""
    for name in dict.fromkeys(maps):
        for traffic in traffics:
            check_settings(settings.model_copy(update={"map": name, "traffic": traffic, "stack": None}))
    own_process = settings.stack_process or is_importable(str(settings.stack))  # a crash then kills only a child
    check_settings(settings.model_copy(update={"map": maps[0], "traffic": traffics[0], "stack_process": own_process}))
    close_stack()
