"""What a study found, and how that is printed and saved."""

import glob
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from hdsim.errors import InputError
from hdsim.io.files import replacing, write_json
from hdsim.roads.builtin import BUILTIN_NAMES
from hdsim_evaluation.calibration.following import USUAL, Tuning
from hdsim_evaluation.text_table import render_grid
from hdsim_sim.episode import check_settings
from hdsim_sim.own_files import refuse_foreign
from hdsim_sim.settings import EpisodeSettings

FORMAT = 1
RESULTS_FILE = "results.json"

Rows = list[list[str]]  # the first holds the headings


@dataclass(frozen=True)
class Options:
    seed: int = 0
    quick: bool = False
    workers: int = 1
    overwrite: bool = False
    tuning: Tuning = USUAL  # following, capacity, traits and step
    # The registry says which study takes which of the rest.
    pairs: tuple[Path, ...] = ()
    programs: tuple[Path, ...] = ()
    maps: Path | None = None
    km: float | None = None
    map: str = "town"
    llm: str | None = None

    def seeds(self, count: int) -> list[int]:
        """One for each repeat. Studies with different seeds share none."""
        return [(self.seed * 1_000_003 + repeat) % 2**63 for repeat in range(count)]


@dataclass(frozen=True)
class Gate:
    claim: str
    measured: str
    passed: bool


def within(what: str, value: float, low: float, high: float) -> Gate:
    return Gate(f"{what} is {low:,g} to {high:,g}", f"{value:,.0f}", bool(low <= value <= high))


def never(what: str, count: int) -> Gate:
    return Gate(f"no {what}", str(count), count == 0)


@dataclass(frozen=True)
class StudyResult:
    results: dict[str, Any]
    tables: list[Rows]
    gates: list[Gate]
    plots: dict[str, Figure] = field(default_factory=dict)  # by file name

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.gates)

    def text(self) -> str:
        verdicts = (f"{'pass' if gate.passed else 'FAIL'}  {gate.claim}: {gate.measured}" for gate in self.gates)
        return "\n\n".join([*map(render_grid, self.tables), "\n".join(verdicts)])

    def save(self, folder: Path, study: str, options: Options) -> dict[str, Any]:
        refuse_foreign(folder, map(glob.escape, self.plots))
        for name, figure in self.plots.items():
            with replacing(folder / name) as scratch:
                figure.savefig(scratch, dpi=130)
        document = {"format": FORMAT, "study": study, "seed": options.seed, "quick": options.quick}
        document |= {"passed": self.passed, "gates": [asdict(gate) for gate in self.gates], **self.results}
        write_json(folder / RESULTS_FILE, document)
        return document


def map_files(folder: Path | None) -> list[Path]:
    if folder is None:
        return []
    if not folder.expanduser().is_dir():
        raise InputError(f"--maps '{folder}' is not a folder.")
    found = folder.expanduser().rglob("*")
    if not (files := [path for path in found if path.suffix.lower() == ".xodr" and path.name[0] != "."]):
        raise InputError(f"--maps '{folder}' holds no .xodr file.")
    return sorted(files, key=str)


def drivable_maps(folder: Path | None) -> list[str]:
    """The built-in maps and those of the folder. One on which no episode can start is refused."""
    sources = [*BUILTIN_NAMES, *map(str, map_files(folder))]
    for source in sources:
        check_settings(EpisodeSettings(map=source, vehicles=1))
    return sources
