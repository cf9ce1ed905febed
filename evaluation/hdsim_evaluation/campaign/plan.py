"""What a campaign consists of, whatever its mode."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim.stack.loading import is_importable
from hdsim.stack.source_digests import stack_digests
from hdsim_evaluation.campaign.job import Job, digest
from hdsim_evaluation.campaign.outcomes import Outcome
from hdsim_evaluation.executors.file_selection import Packer
from hdsim_sim.episode import check_settings
from hdsim_sim.flags import flag_values
from hdsim_sim.results_folder import EPISODES_FOLDER
from hdsim_sim.settings import EpisodeSettings, monitor_file
from hdsim_sim.user_stack import close_stack
from hdsim_sim.written_styles.style_set import StyleSet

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
