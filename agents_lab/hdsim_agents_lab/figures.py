"""A study's figures: each goes on its page, and into a PDF of its own."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hdsim.files import replacing
from hdsim_evaluation.statistics import student_mean

FIGURES_FOLDER = "figures"
COLOURS = ("#1a66dd", "#d9560b", "#0b8a6a", "#a924c9", "#8f6f00", "#cf2f3a", "#17a5b8", "#6f7b8c", "#18212e", "#e879b9")


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    caption: str
    figure: Figure

    def save(self, folder: Path) -> dict[str, str]:
        """Returns what the page needs."""
        pdf, image = f"{FIGURES_FOLDER}/{self.name}.pdf", io.BytesIO()
        with replacing(folder / pdf) as scratch:
            self.figure.savefig(scratch, format="pdf", metadata={"CreationDate": None})
        self.figure.set_layout_engine("none")  # laying it out once is enough
        self.figure.savefig(image, format="svg", metadata={"Date": None})
        address = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
        return {"title": self.title, "caption": self.caption, "pdf": pdf, "image": address}


def panels(rows: int, columns: int, height: float = 3.4, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(11.0, height * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **shared)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def colour_of(name: str, names: Sequence[str]) -> str:
    return COLOURS[list(names).index(name) % len(COLOURS)]


def band(axes: Any, x: Any, by_seed: Any, label: str, colour: str, **style: Any) -> None:
    """The mean of the rows of `by_seed`, with its 95% interval."""
    means = [each for values in np.transpose(by_seed) if (each := student_mean(values))]
    axes.plot(x, [each.mean for each in means], label=label.replace("_", " "), color=colour, **style)
    axes.fill_between(x, [each.low for each in means], [each.high for each in means], color=colour, alpha=0.13, lw=0)


def legend(figure: Figure, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
