"""Saves a lab study's results: each metric's mean and interval, in results.json, with runs.parquet and report.html."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic_core import to_jsonable_python

from hdsim.io.files import write_json
from hdsim.recording.parquet import write_table
from hdsim_agents_lab.common.figures import Plot
from hdsim_evaluation.metrics.statistics import bounded_mean, student_mean
from hdsim_evaluation.resuming import RESULTS_FILE, RUNS_FILE
from hdsim_evaluation.text_table import render_grid
from hdsim_sim.own_files import refuse_foreign
from hdsim_sim.results_folder import REPORT_FILE
from hdsim_viewer.page.pages import write_page

FORMAT = 1

Row = Mapping[str, Any]


class Metric(NamedTuple):
    label: str
    meaning: str = ""
    bounds: tuple[float, float] = (0.0, 1.0)
    spec: str = ".0%"  # how a value is formatted
    of_many: bool = False  # a seed's value averages many trials, so a plain Student's t interval is used


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    flags: Mapping[str, Any]
    metrics: Mapping[str, Metric]
    runs: Sequence[Row]  # a row for each run: `method`, `seed`, and each metric or None
    notes: Sequence[str] = ()
    tables: Mapping[str, Sequence[Row] | pa.Table] = field(default_factory=dict)  # each is saved as NAME.parquet
    details: Mapping[str, Any] = field(default_factory=dict)  # further values for results.json and the page
    figures: Sequence[Plot] = ()  # each is shown on the page, and saved as figures/NAME.pdf
    template: str = "lab.html"  # or a template that extends it


@dataclass(frozen=True)
class LabResult:
    folder: Path
    report: Path
    study: Study = field(repr=False)
    document: dict[str, Any] = field(repr=False)  # the content of results.json

    def __str__(self) -> str:
        """A text table of the means, with a row for each metric and a column for each method."""
        methods = self.document["methods"]
        rows = [["", *methods]]
        for name, metric in self.study.metrics.items():
            means = (format(own[name]["mean"], metric.spec) if name in own else "-" for own in methods.values())
            rows.append([metric.label, *means])
        return render_grid(rows)


def _estimates(study: Study) -> dict[str, dict[str, Any]]:
    methods: dict[str, dict[str, Any]] = {run["method"]: {} for run in study.runs}
    for method, estimates in methods.items():
        for name, metric in study.metrics.items():
            runs = [run for run in study.runs if run["method"] == method and run.get(name) is not None]
            values, seeds = [run[name] for run in runs], [run["seed"] for run in runs]
            mean = student_mean(values, metric.bounds) if metric.of_many else bounded_mean(values, seeds, metric.bounds)
            if mean:
                estimates[name] = asdict(mean)
    return methods


def save_study(folder: Path, study: Study) -> LabResult:
    """Write the study's tables, page and results.json, with each metric's mean over seeds and its 95% interval."""
    refuse_foreign(folder, [f"{name}.parquet" for name in study.tables] + [plot.file for plot in study.figures])
    document = {"format": FORMAT, "study": study.name, "flags": dict(study.flags), "notes": list(study.notes)}
    document |= {"methods": _estimates(study), **to_jsonable_python(study.details)}
    for name, rows in study.tables.items():
        write_table(folder / f"{name}.parquet", rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows))
    write_table(folder / RUNS_FILE, pa.Table.from_pylist(study.runs))
    context = document | {"title": study.title, "metrics": study.metrics}
    context["figures"] = [plot.save(folder) for plot in study.figures]
    write_page(folder / REPORT_FILE, "hdsim_agents_lab", study.template, context)
    write_json(folder / RESULTS_FILE, document)
    return LabResult(folder, folder / REPORT_FILE, study, document)
