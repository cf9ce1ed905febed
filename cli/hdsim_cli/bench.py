"""`hdsim bench`"""

import json
from typing import Annotated

import typer

from hdsim_cli.follow import Seed
from hdsim_cli.options import AsJson
from hdsim_cli.study import GATE_FAILED

PARTS_HELP = "peers, scale, cores, episode, memory, start or campaign. Without any: all but campaign."


def bench(
    parts: Annotated[list[str] | None, typer.Argument(help=PARTS_HELP, metavar="[PART]...")] = None,
    road_map: Annotated[
        str | None, typer.Option("--map", help="A built-in name or a file. Without it: town.", metavar="MAP")
    ] = None,
    stack: Annotated[
        str | None, typer.Option(help="episode: your own stack, to time beside basic.", metavar="FILE.py:NAME")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Smaller and shorter runs, for a first look.")] = False,
    seed: Seed = 0,
    out: Annotated[
        str | None, typer.Option(help="The folder for results. Without it: a new one under results/.", metavar="DIR")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace results that are already there.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure speed and memory, beside other simulators. Exits with 1 if a target is missed."""
    from hdsim_evaluation.bench.api import run_bench

    result = run_bench(parts or (), out, map=road_map, stack=stack, seed=seed, quick=quick, overwrite=overwrite)
    print(json.dumps(result.document, indent=1) if as_json else f"{result.text()}\n\nResults: {result.folder}")
    if not result.document["passed"]:
        raise typer.Exit(GATE_FAILED)
