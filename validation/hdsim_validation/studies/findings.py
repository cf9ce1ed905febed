"""What a study found, and how that is printed and saved."""

import glob
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from hdsim.io.files import replacing, write_json
from hdsim_evaluation.text_table import render_grid
from hdsim_sim.own_files import refuse_foreign
from hdsim_validation.studies.options import Options

FORMAT = 1
RESULTS_FILE = "results.json"

Rows = list[list[str]]  # the first holds the headings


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
