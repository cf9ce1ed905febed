"""The runner behind `hdsim study`, `bench` and `realism`: a study's options, its targets and its results.json."""

import glob
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from matplotlib.figure import Figure

from hdsim.errors import InputError
from hdsim.io.files import replacing, write_json
from hdsim.roads.builtin import BUILTIN_NAMES
from hdsim.roads.load import load_map
from hdsim.stack.source_digests import stack_digests
from hdsim_evaluation.api import stress
from hdsim_evaluation.calibration.following import NO_OVERRIDES, Overrides
from hdsim_evaluation.executors.parallel_map import call_all
from hdsim_evaluation.resuming import RESULTS_FILE, Journal, claim_folder, files_digest, inputs_of, journal_in
from hdsim_evaluation.text_table import render_grid
from hdsim_sim.episode import check_settings
from hdsim_sim.own_files import refuse_foreign
from hdsim_sim.results_folder import REPORT_FILE
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.traffic.spawn_points import spawn_points_of

FORMAT = 1
MOST_KM = 1e7

Rows = list[list[str]]  # a table; the first row holds the headings
Row = dict[str, Any]  # a part of results.json
Value = TypeVar("Value")


@dataclass(frozen=True)
class StudyOptions:
    seed: int = 0
    quick: bool = False
    workers: int = 1
    overwrite: bool = False
    folder: Path = Path()  # for the study's own files
    overrides: Overrides = NO_OVERRIDES  # for the studies following, capacity, traits and step
    # The registry says which study takes which of the rest.
    pairs: Sequence[Path] = ()
    programs: Sequence[Path] = ()
    maps: Path | None = None
    alks: Path | None = None
    km: float | None = None
    map: str = "town"
    llm: str | None = None
    bugs: str | None = None
    stack: str = "basic"  # the stack that the benchmark `episode` times

    def seeds(self, count: int, quick: int | None = None) -> list[int]:
        """A seed for each of `count` repeats, or of `quick` with --quick. Studies with different seeds share none."""
        return [(self.seed * 1_000_003 + repeat) % 2**63 for repeat in range(quick if self.quick and quick else count)]

    def call_all(self, title: str, function: Callable[..., Value], calls: Iterable[tuple[Any, ...]]) -> list[Value]:
        return call_all(title, function, calls, self.workers)

    def once(self, part: str, work: Callable[[], Any]) -> Any:
        """The JSON that `work` returns. A study that is resumed does not do the part again."""
        return Journal(self.folder).once(f"part-{part}", work)

    def campaign(self, name: str, *scenarios: Path, **flags: Any) -> Row:
        """The content of campaign.json, for a campaign that is run once, in the study's folder `name`."""
        usual: Row = {"map": self.map, "seed": self.seed, "explain": "none", "record": False}
        usual |= {"workers": self.workers, "out": self.folder / name, "overwrite": self.overwrite}
        return self.once(name, lambda: stress(*scenarios, **usual | flags).document)

    def wanted_km(self, usual: float) -> float:
        """The distance that --km asks for. With --quick and no --km, any will do."""
        wanted = self.km if self.km is not None else 0.0 if self.quick else usual
        if not 0.0 <= wanted <= MOST_KM:
            raise InputError(f"--km '{wanted:g}': should be from 0 to {MOST_KM:,.0f}.")
        return wanted

    def map_files(self) -> list[Path]:
        """The OpenDRIVE files in the folder of --maps."""
        if self.maps is None:
            return []
        if not self.maps.expanduser().is_dir():
            raise InputError(f"--maps '{self.maps}' is not a folder.")
        found = self.maps.expanduser().rglob("*")
        if not (files := [path for path in found if path.suffix.lower() == ".xodr" and path.name[0] != "."]):
            raise InputError(f"--maps '{self.maps}' holds no .xodr file.")
        return sorted(files, key=str)

    def drivable_maps(self) -> list[str]:
        """The built-in maps and those of --maps. A map on which no episode can start is refused."""
        sources = [*BUILTIN_NAMES, *map(str, self.map_files())]
        for source in sources:
            check_settings(EpisodeSettings(map=source, vehicles=1))
        return sources


def vehicles_for(source: str, share: float, most: int) -> int:
    """A number of vehicles: that share of the map's spawn points, at least one and at most `most`."""
    return min(max(round(share * len(spawn_points_of(load_map(source)))), 1), most)


def with_room_for(settings: EpisodeSettings, **others: int) -> EpisodeSettings:
    """The settings with each of these numbers, of `pedestrians` or `parked`, for which the map has a place."""
    for name, count in others.items():
        with suppress(InputError):
            check_settings(fuller := settings.model_copy(update={name: count}))
            settings = fuller
    return settings


class Target(NamedTuple):
    """A claim that a study checks. results.json lists them under `gates`."""

    claim: str
    measured: str
    passed: bool


def never(what: str, count: int) -> Target:
    return Target(f"no {what}", str(count), count == 0)


def always(claim: str, cases: Sequence[object]) -> Target:
    return Target(claim, f"{sum(map(bool, cases))} of {len(cases)}", all(cases))


def mostly(claim: str, cases: Sequence[bool], least: float) -> Target:
    """A target that passes if there are cases, and at least the share `least` of them hold."""
    count, total = sum(cases), len(cases)
    return Target(claim, f"{count} of {total} ({count / max(total, 1):.1%})", total > 0 and count >= least * total)


def tabulate(rows: Iterable[Mapping[str, Any]], columns: Mapping[str, str]) -> Rows:
    """`columns` maps each heading to a format string, which is filled from each row."""
    return [list(columns), *([cell.format_map(row) for cell in columns.values()] for row in rows)]


@dataclass(frozen=True)
class StudyResult:
    results: Row
    tables: Sequence[Rows] = ()
    targets: Sequence[Target] = ()
    plots: Mapping[str, Figure] = field(default_factory=dict)  # by file name
    title: str = ""
    about: str = ""  # printed below the tables
    parts: Sequence["StudyResult"] = ()  # their targets and plots count as this result's

    def text(self) -> str:
        checks = (f"{'pass' if each.passed else 'FAIL'}  {each.claim}: {each.measured}" for each in self.targets)
        blocks = [self.title and f"== {self.title} ==", *map(render_grid, self.tables), "\n".join(checks), self.about]
        return "\n\n".join(filter(None, [*blocks, *(part.text() for part in self.parts)]))


class SavedStudy(NamedTuple):
    result: StudyResult
    document: Row  # the content of results.json
    folder: Path


def run_and_save(
    name: str,
    measure: Callable[[StudyOptions], StudyResult],
    options: StudyOptions,
    out: str | os.PathLike[str] | None,
    *,
    writes: Sequence[str] = (),
    inputs: Mapping[str, Any] | None = None,
    write_report: Callable[[StudyResult, Path], None] | None = None,
) -> SavedStudy:
    """Run the study in `out`, or resume it there.

    `writes` are patterns for the study's own files. `inputs` are whatever decides its parts, besides the options.
    """
    flags = {flag: getattr(options, flag) for flag in ("seed", "quick", "map", "stack")}
    inputs = {"name": name, "folder of maps": files_digest(options.map_files()), **(inputs or {})}
    inputs |= inputs_of([options.map], stack_digests(options.stack, {}))
    finished = [RESULTS_FILE, REPORT_FILE] if write_report else [RESULTS_FILE]
    with (
        claim_folder(out, name, options.overwrite, writes, finished) as folder,
        # The old results.json stays until the end, since it is what marks the old plots as hdsim's own.
        journal_in(folder, flags, options.overwrite, inputs, finished=()) as journal,
    ):
        result = measure(replace(options, folder=folder))
        plots = {file: figure for part in (result, *result.parts) for file, figure in part.plots.items()}
        refuse_foreign(folder, map(glob.escape, plots))
        for file, figure in plots.items():
            with replacing(folder / file) as scratch:
                figure.savefig(scratch, dpi=130)
        targets = [target._asdict() for part in (result, *result.parts) for target in part.targets]
        document = {"format": FORMAT, "study": name, "seed": options.seed, "quick": options.quick}
        document |= {"passed": all(target["passed"] for target in targets), "gates": targets, **result.results}
        write_json(folder / RESULTS_FILE, document)
        if write_report:
            write_report(result, folder)
        journal.discard()
        return SavedStudy(result, document, folder)
