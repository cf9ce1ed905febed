"""`hdsim follow`: simulates car following behind recorded leaders."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hdsim_cli.options import Overwrite, Seed, Traffic

Columns = Annotated[
    list[str] | None,
    typer.Option(help="A column's heading and unit in your file: gap=Range[ft]. Repeatable.", metavar="COLUMN=HEADING"),
]


def follow(
    pairs: Annotated[
        Path, typer.Argument(help="A CSV with the columns pair, t, gap, v_follower and v_leader.", metavar="PAIRS.csv")
    ],
    out: Annotated[Path, typer.Option(help="The CSV to write.", metavar="FILE")] = Path("followed.csv"),
    traffic: Traffic = "everyday",
    column: Columns = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Replay recorded leaders, with a simulated driver in the place of each follower."""
    from hdsim_evaluation.calibration.following import follow_file

    simulated = follow_file(pairs, out, traffic, seed, overwrite, column or ())
    collisions = sum(bool((pair.gap <= 0).any()) for pair in simulated)
    print(f"Pairs: {len(simulated)}, with a collision: {collisions}. Written to {out}", file=sys.stderr)
