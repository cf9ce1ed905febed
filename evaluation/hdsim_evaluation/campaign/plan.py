"""Which episodes a campaign consists of."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim.routes.route import GENERATED, Route
from hdsim_scenarios.api import Routes, routes_for
from hdsim_scenarios.episode import check_settings
from hdsim_scenarios.flags import flag_values
from hdsim_scenarios.results_folder import EPISODES_FOLDER
from hdsim_scenarios.settings import EpisodeSettings
from hdsim_scenarios.user_stack import close_stack

MAX_EPISODES = 100_000


@dataclass(frozen=True)
class Job:
    """One episode. Jobs that differ only in their traffic share a seed."""

    path: str  # relative to the campaign
    settings: EpisodeSettings
    route: Route
    route_number: int
    repeat: int


@dataclass(frozen=True)
class Plan:
    settings: EpisodeSettings  # as given, before each job's map, traffic and seed
    traffics: tuple[str, ...]
    routes: str | int  # a file, or how many were generated
    repeats: int
    jobs: tuple[Job, ...]

    def flags(self) -> dict[str, Any]:
        """Every flag that decides the results."""
        own = {"traffic": list(self.traffics), "routes": self.routes, "repeats": self.repeats}
        return flag_values(self.settings) | own

    def inputs(self) -> dict[str, str]:
        """Digests of what the flags only name, so that a campaign is not resumed after it has changed."""
        firsts = [job for job in self.jobs if job.repeat == 0 and job.settings.traffic == self.traffics[0]]
        maps = dict.fromkeys(job.settings.map for job in firsts)
        stack_file = Path(str(self.settings.stack).rpartition(":")[0])
        return {
            "hdsim version": version("hdsim"),
            "map": _digest(" ".join(load_map(source, self.settings.signals).digest for source in maps).encode()),
            "set of routes": _digest(json.dumps([job.route.to_json() for job in firsts]).encode()),
            "stack file": _digest(stack_file.read_bytes()) if stack_file.is_file() else "",
        }


def make_plan(settings: EpisodeSettings, traffics: Sequence[str], routes: Routes, repeats: int) -> Plan:
    """Raises `InputError` for anything that would stop an episode from starting."""
    if not traffics:
        raise InputError(f"--traffic {traffics!r}: should name at least one mix.")
    for number, traffic in enumerate(traffics):
        if not isinstance(traffic, str):
            raise InputError(f"--traffic {traffic!r}: should be text, such as 'normal'.")
        if traffic in traffics[:number]:
            raise InputError(f"--traffic '{traffic}' is given twice.")
    chosen = routes_for(settings, routes)
    total = len(chosen) * repeats * len(traffics)
    if total > MAX_EPISODES:
        raise InputError(f"--repeats {repeats} makes {total:,} episodes; a campaign holds at most {MAX_EPISODES:,}.")
    sources = list(dict.fromkeys(source for source, _ in chosen))
    for source in sources:
        for traffic in traffics:
            check_settings(settings.model_copy(update={"map": source, "traffic": traffic, "stack": None}))
    check_settings(settings.model_copy(update={"map": sources[0], "traffic": traffics[0]}))
    close_stack()

    jobs: list[Job] = []
    for route_number, (source, route) in enumerate(chosen):
        for repeat in range(repeats):
            seed = int(np.random.SeedSequence([settings.seed, route_number, repeat]).generate_state(1)[0]) >> 1
            for traffic in traffics:
                path = f"{EPISODES_FOLDER}/{len(jobs):04d}-route-{_slug(route.id)}-{_slug(traffic)}"
                own = settings.model_copy(update={"map": source, "traffic": traffic, "seed": seed})
                jobs.append(Job(path, own, route, route_number, repeat))
    generated = chosen[0][1].source == GENERATED
    return Plan(settings, tuple(traffics), len(chosen) if generated else str(routes), repeats, tuple(jobs))


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9+]+", "_", text)[:40]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
