"""`hdsim calibrate` fits drivers to recorded car following, and `hdsim realism` compares them with real drivers."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hdsim_cli.follow import COLUMN, Columns
from hdsim_cli.options import QUICK, TRAFFIC_HELP, WORKERS, AsJson, Flag, Overwrite, Seed, with_flags
from hdsim_cli.output import json_text, print_notes

PAIRS_HELP = "CSV files with the columns pair, t, gap, v_follower and v_leader."
SHARED_PAIRS_HELP = f"{PAIRS_HELP} Without any: those under $HDSIM_DATA/human."


def calibrate(
    pairs: Annotated[list[Path], typer.Argument(help=PAIRS_HELP, metavar="PAIRS.csv...")],
    out: Annotated[Path, typer.Option(help="The style file to write.", metavar="FILE")] = Path("population.json"),
    column: Columns = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Fit a population of drivers to recorded car following, and write a style file that --traffic can name."""
    from hdsim_evaluation.calibration.fit import calibrate as fit
    from hdsim_evaluation.calibration.measures import likeness_table
    from hdsim_evaluation.text_table import render_grid

    found = fit(pairs, out, seed, overwrite, column or ())
    print_notes(found["notes"])
    if as_json:
        print(json_text(found))
        return
    print(
        render_grid([["Parameter", "Fitted"], *([name, f"{value:g}"] for name, value in found["population"].items())])
    )
    print(f"\n{render_grid(likeness_table('Distance', {'from these pairs': found['fit']}))}")
    print(f"\nUse it with --traffic {out}")


@with_flags(
    Flag("traffic", str, "everyday", TRAFFIC_HELP, "MIX"),
    Flag("map", str, "grid", "The map on which a classifier of styles, trained on others, is tested.", "MAP"),
    COLUMN,
    QUICK,
    WORKERS,
    argument=Flag("pairs", list[Path], None, SHARED_PAIRS_HELP, "[PAIRS.csv]..."),
    only=("seed", "out", "overwrite"),
)
def realism(as_json: bool, **flags: Any) -> None:
    """Report simulated drivers beside real ones: car following, pre-crash types, and telling styles apart."""
    from hdsim_validation.realism.api import run_realism

    saved = run_realism(**flags)
    print_notes(saved.document["notes"])
    print(json_text(saved.document) if as_json else f"{saved.result.text()}\n\nReport: {saved.document['report']}")
