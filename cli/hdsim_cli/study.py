"""`hdsim study`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from hdsim_cli.follow import Seed
from hdsim_cli.options import AsJson, number_parser

GATE_FAILED = 1


def study(
    name: Annotated[str, typer.Argument(help="Such as traits, clean or search. docs/studies.md describes each.")],
    quick: Annotated[bool, typer.Option("--quick", help="A small sample, for a first look.")] = False,
    seed: Seed = 0,
    out: Annotated[
        str | None, typer.Option(help="The folder for results. Without it: a new one under results/.", metavar="DIR")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace results that are already there.")] = False,
    workers: Annotated[
        int | None,
        typer.Option(
            help="Processes. Without it: one for each core.", metavar="N", parser=number_parser("--workers", int)
        ),
    ] = None,
    pairs: Annotated[
        list[Path] | None, typer.Option(help="following: a CSV of recorded pairs. Repeatable.", metavar="FILE")
    ] = None,
    programs: Annotated[
        list[Path] | None, typer.Option(help="scenic: a Scenic file, or a folder of them. Repeatable.", metavar="PATH")
    ] = None,
    maps: Annotated[
        Path | None,
        typer.Option(help="clean, blame, catalogue: a folder of OpenDRIVE files to add.", metavar="DIR"),
    ] = None,
    km: Annotated[
        float | None,
        typer.Option(
            help="clean: vehicle-km in all. Without it: 10,000.", metavar="NUMBER", parser=number_parser("--km", float)
        ),
    ] = None,
    road_map: Annotated[
        str | None, typer.Option("--map", help="A built-in name or a file. Without it: town.", metavar="MAP")
    ] = None,
    llm: Annotated[str | None, typer.Option(help="descriptions, ablation, sentences.", metavar="MODEL")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure the simulator itself. Exits with 1 if one of the study's gates fails."""
    from hdsim_evaluation.studies.catalogue import run_study

    own_flags = {"pairs": tuple(pairs) if pairs else None, "maps": maps, "km": km, "map": road_map, "llm": llm}
    own_flags["programs"] = tuple(programs) if programs else None
    result = run_study(name, out, seed=seed, quick=quick, workers=workers, overwrite=overwrite, **own_flags)
    print(json.dumps(result.document, indent=1) if as_json else f"{result.findings.text()}\n\nResults: {result.folder}")
    if not result.findings.passed:
        raise typer.Exit(GATE_FAILED)
