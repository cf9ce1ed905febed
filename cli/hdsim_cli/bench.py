"""`hdsim bench`: benchmarks of the simulator's speed and memory."""

from typing import Annotated

import typer

from hdsim_cli.options import MAP_HELP, AsJson, OutFolder, Overwrite, Quick, Seed
from hdsim_cli.output import GATE_FAILED, json_text

PARTS_HELP = "peers, scale, cores, episode, memory, start or campaign. Without any: all but campaign."


def bench(
    parts: Annotated[list[str] | None, typer.Argument(help=PARTS_HELP, metavar="[PART]...")] = None,
    road_map: Annotated[str | None, typer.Option("--map", help=f"{MAP_HELP} Without it: town.", metavar="MAP")] = None,
    stack: Annotated[
        str | None, typer.Option(help="episode: your own stack, to time beside basic.", metavar="FILE.py:NAME")
    ] = None,
    quick: Quick = False,
    seed: Seed = 0,
    out: OutFolder = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Measure speed and memory, beside other simulators. Exit 1 if a target is missed."""
    from hdsim_validation.bench.api import run_bench

    saved = run_bench(parts or (), out, map=road_map, stack=stack, seed=seed, quick=quick, overwrite=overwrite)
    print(json_text(saved.document) if as_json else f"{saved.result.text()}\n\nResults: {saved.folder}")
    if not saved.document["passed"]:
        raise typer.Exit(GATE_FAILED)
