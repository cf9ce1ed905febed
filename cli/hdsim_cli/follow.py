"""`hdsim follow`: simulates car following behind recorded leaders."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hdsim_cli.options import TRAFFIC_HELP, Flag, Overwrite, Seed, option

COLUMN_HELP = "A column's heading and unit in your file: gap=Range[ft]. Repeatable."
COLUMN = Flag("column", list[str], None, COLUMN_HELP, "COLUMN=HEADING")
Columns = Annotated[list[str] | None, option(COLUMN)]


def follow(
    pairs: Annotated[
        Path, typer.Argument(help="A CSV with the columns pair, t, gap, v_follower and v_leader.", metavar="PAIRS.csv")
    ],
    out: Annotated[Path, typer.Option(help="The CSV to write.", metavar="FILE")] = Path("followed.csv"),
    traffic: Annotated[str, typer.Option(help=TRAFFIC_HELP, metavar="MIX")] = "everyday",
    column: Columns = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Replay recorded leaders, with a simulated driver in the place of each follower."""
    from hdsim_evaluation.calibration.following import follow_file

    simulated = follow_file(pairs, out, traffic, seed, overwrite, column or ())
    collisions = sum(bool((pair.gap <= 0).any()) for pair in simulated)
    print(f"Pairs: {len(simulated)}, with a collision: {collisions}. Written to {out}", file=sys.stderr)
