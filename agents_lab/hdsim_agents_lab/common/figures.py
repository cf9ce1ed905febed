"""Matplotlib helpers for a study's figures. Each figure goes on the report page, and into a PDF of its own."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from hdsim.io.files import replacing
from hdsim_evaluation.metrics.statistics import UNBOUNDED, Bounds, student_mean

FIGURES_FOLDER = "figures"
COLOURS = ("#1a66dd", "#d9560b", "#0b8a6a", "#a924c9", "#8f6f00", "#cf2f3a", "#17a5b8", "#6f7b8c", "#18212e", "#e879b9")
GREY, INK = "#9ba5b3", "#18212e"


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    caption: str
    figure: Figure

    @property
    def file(self) -> str:
        return f"{FIGURES_FOLDER}/{self.name}.pdf"

    def save(self, folder: Path) -> dict[str, str]:
        """Write the PDF, and return the title, caption and image that the page shows."""
        pdf, image = self.file, io.BytesIO()
        with replacing(folder / pdf) as scratch:
            self.figure.savefig(scratch, format="pdf", metadata={"CreationDate": None})
        self.figure.set_layout_engine("none")  # laying it out once is enough
        self.figure.savefig(image, format="svg", metadata={"Date": None})
        address = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
        return {"title": self.title, "caption": self.caption, "pdf": pdf, "image": address}


def panels(rows: int, columns: int, height: float = 3.4, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(11.0, height * rows), layout=ConstrainedLayoutEngine(hspace=0.08))
    grid = figure.subplots(rows, columns, squeeze=False, **shared)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def colour_of(name: str, names: Sequence[str]) -> str:
    return COLOURS[list(names).index(name) % len(COLOURS)]


def line_of(name: str, names: Sequence[str], leading: str | None = None) -> dict[str, Any]:
    """The keywords for plotting a method's line. The `leading` method's is thicker."""
    return {"label": name.replace("_", " "), "color": colour_of(name, names), "lw": 2.4 if name == leading else 1.3}


def band(axes: Any, x: Any, by_seed: Any, bounds: Bounds = UNBOUNDED, **line: Any) -> None:
    """Plot the mean of the rows of `by_seed`, with its 95% interval as a band."""
    means = [each for values in np.transpose(by_seed) if (each := student_mean(values))]
    axes.plot(x, [each.mean for each in means], **line)
    lows, highs = np.clip([(each.low, each.high) for each in means], *bounds).T
    axes.fill_between(x, lows, highs, color=line["color"], alpha=0.13, lw=0)


def histograms(values: Mapping[str, Any], names: Sequence[str], most: float, x_label: str, y_label: str) -> Figure:
    """A histogram for each method of `values`, from 0 to `most`."""
    figure, grid = panels(2, math.ceil(len(values) / 2), 2.1, sharex=True, sharey=True)
    for axes, (method, own) in zip(grid.flat, values.items(), strict=False):
        axes.hist(own, np.linspace(0, most, 11), color=colour_of(method, names))
        axes.set_title(method.replace("_", " "))
    for axes in grid.flat[len(values) :]:
        axes.set_visible(False)
    figure.supxlabel(x_label, size="medium")
    figure.supylabel(y_label, size="medium")
    return figure


def legend(figure: Figure, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
