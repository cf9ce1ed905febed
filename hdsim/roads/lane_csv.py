"""The centre lines of a map's driving lanes, as CSV."""

import csv
import math
from collections.abc import Callable, Iterable
from typing import TextIO

from hdsim.errors import InputError
from hdsim.roads.load import map_text
from hdsim.roads.opendrive.geometry import driving_lane_centres
from hdsim.roads.opendrive.notes import IGNORED, Notebook
from hdsim.roads.opendrive.reader import read_network

LEAST_STEP = 0.01  # m


def write_lane_centres(source: str, step: float, file: TextIO, warn: Callable[[Iterable[str]], None]) -> None:
    """A row every `step` metres of s, with headings as driven. `warn` is told what was ignored in the map."""
    if not LEAST_STEP <= step < math.inf:
        raise InputError(f"--step is '{step:g}', but must be at least {LEAST_STEP} m.")
    notebook = Notebook()
    network = read_network(map_text(source)[1], source, notebook)
    warn(note.text for note in notebook.notes() if note.level == IGNORED)
    if not any(section.driving_lanes() for road in network.roads.values() for section in road.sections):
        raise InputError(f"'{source}' has no driving lane.")
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["road", "section", "lane", "s", "x", "y", "z", "heading"])
    for road, section, lane, s, position, z, heading in driving_lane_centres(network, step):
        # A spreadsheet would run an id that starts like a formula.
        name = f"'{road.id}" if road.id.startswith(tuple("=+-@")) and not road.id[1:].isdigit() else road.id
        # s is not rounded: that could move the first row of a section into the section before.
        rounded = position.real.round(4), position.imag.round(4), z.round(4), heading.round(6)
        columns = [s.tolist(), *((column + 0.0).tolist() for column in rounded)]  # adding zero turns -0.0 into 0.0
        writer.writerows((name, section.index, lane.id, *row) for row in zip(*columns, strict=True))
