"""`hdsim map`: lists, checks or plots a map without driving on it."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hdsim_cli.help_page import App
from hdsim_cli.options import MAP_HELP, AsJson, Overwrite, number, shared
from hdsim_cli.output import json_text, print_notes

app = App("Inspect a map without driving on it.")

MapSource = Annotated[str, typer.Argument(metavar="MAP", help=MAP_HELP)]
Signals = Annotated[str, shared("signals")]


@app.command()
def lanes(
    source: MapSource, step: Annotated[float, number("step", float, "Spacing of points along a lane.", "METRES")] = 1.0
) -> None:
    """Print the centres of the driving lanes as CSV, with headings as driven."""
    from hdsim.roads.lane_csv import write_lane_centres

    write_lane_centres(source, step, sys.stdout, lambda notes: print_notes(notes, "Warning"))


@app.command()
def check(source: MapSource, signals: Signals = "auto", as_json: AsJson = False) -> None:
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
