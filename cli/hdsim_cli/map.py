"""`hdsim map`: look into a map without driving on it."""

import csv
import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from hdsim.errors import InputError
from hdsim_cli.help_page import App
from hdsim_cli.options import MAP_HELP, AsJson, Overwrite, number, shared
from hdsim_cli.output import json_text, print_notes

LEAST_STEP = 0.01  # m

app = App("Look into a map without driving on it.")

MapSource = Annotated[str, typer.Argument(metavar="MAP", help=MAP_HELP)]
Signals = Annotated[str, shared("signals")]


@app.command()
def lanes(
    source: MapSource, step: Annotated[float, number("step", float, "Of s, between rows.", "METRES")] = 1.0
) -> None:
    """Print the centres of the driving lanes as CSV, with headings as driven."""
    from hdsim.roads.load import map_text
    from hdsim.roads.opendrive.cross_section import driving_lane_centres
    from hdsim.roads.opendrive.notes import IGNORED, Notebook
    from hdsim.roads.opendrive.reader import read_network

    if not LEAST_STEP <= step < math.inf:
        raise InputError(f"--step is '{step:g}', but must be at least {LEAST_STEP} m.")
    notebook = Notebook()
    network = read_network(map_text(source)[1], source, notebook)
    print_notes((note.text for note in notebook.notes() if note.level == IGNORED), "Warning")
    if not any(section.driving_lanes() for road in network.roads.values() for section in road.sections):
        raise InputError(f"'{source}' has no driving lane.")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["road", "section", "lane", "s", "x", "y", "z", "heading"])
    for road, section, lane, s, position, z, heading in driving_lane_centres(network, step):
        # A spreadsheet would run an id that starts like a formula.
        name = f"'{road.id}" if road.id.startswith(tuple("=+-@")) and not road.id[1:].isdigit() else road.id
        # s is not rounded: that could move the first row of a section into the section before.
        columns = (
            s,
            position.real.round(4) + 0.0,
            position.imag.round(4) + 0.0,
            z.round(4) + 0.0,
            heading.round(6) + 0.0,
        )
        writer.writerows(
            (name, section.index, lane.id, *row) for row in zip(*(column.tolist() for column in columns), strict=True)
        )


@app.command()
def check(
    source: MapSource,
    signals: Signals = "auto",
    as_json: AsJson = False,
) -> None:
    """List what was found, repaired and ignored in a map."""
    from hdsim.roads.load import load_map

    road_map = load_map(source, signals)
    if as_json:
        counts = {"lanes": road_map.lane_ids, "junctions": road_map.junction_ids, "lights": road_map.signal_ids}
        document = {"format": 1, "name": road_map.name, "digest": road_map.digest}
        document |= {what: len(ids) for what, ids in counts.items()}
        print(json_text(document | {"notes": [{"level": note.level, "text": note.text} for note in road_map.notes]}))
        return
    print(road_map.name)
    for note in road_map.notes:
        print(f"  {note.level:9}{note.text}")


@app.command()
def plot(
    source: MapSource,
    out: Annotated[
        Path | None, typer.Option(help="A .png, .svg or .pdf. Without it: the map's name, here.", metavar="FILE")
    ] = None,
    signals: Signals = "auto",
    junction: Annotated[str | None, typer.Option(help="Show only the junction with this id.", metavar="ID")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a map's lanes, priorities and lights."""
    from hdsim.io.files import refuse_existing
    from hdsim.roads.load import load_map
    from hdsim.roads.plot import junction_window, plot_map

    road_map = load_map(source, signals)
    out = out or Path(f"{road_map.name.replace(':', '-')}.png")
    refuse_existing(out, overwrite)
    plot_map(road_map, out, None if junction is None else junction_window(road_map, junction))
    print(out)
