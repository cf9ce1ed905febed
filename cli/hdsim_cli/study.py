"""`hdsim study`: runs one of the studies that validate the simulator itself."""

from pathlib import Path
from typing import Annotated

import typer

from hdsim_cli.options import MAP_HELP, AsJson, OutFolder, Overwrite, Quick, Seed, Workers, number
from hdsim_cli.output import GATE_FAILED, json_text


def study(
    name: Annotated[
        str,
        typer.Argument(help="Such as traits, clean or search. validation/README.md describes each.", metavar="NAME"),
    ],
    quick: Quick = False,
    seed: Seed = 0,
    out: OutFolder = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    pairs: Annotated[
        list[Path] | None, typer.Option(help="following: a CSV of recorded pairs. Repeatable.", metavar="FILE")
    ] = None,
    programs: Annotated[
        list[Path] | None, typer.Option(help="scenic: a Scenic file, or a folder of them. Repeatable.", metavar="PATH")
    ] = None,
    maps: Annotated[
        Path | None,
        typer.Option(help="For a study of many maps: a folder of OpenDRIVE files.", metavar="DIR"),
    ] = None,
    km: Annotated[float | None, number("km", float, "clean: vehicle-km in all. Without it: 10,000.")] = None,
    road_map: Annotated[str | None, typer.Option("--map", help=f"{MAP_HELP} Without it: town.", metavar="MAP")] = None,
    llm: Annotated[
        str | None, typer.Option(help="descriptions, ablation, sentences: the model to measure.", metavar="MODEL")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure the simulator itself. Exit 1 if one of the study's targets is missed."""
    from hdsim_validation.studies.registry import run_study

    own_flags = {"pairs": tuple(pairs) if pairs else None, "maps": maps, "km": km, "map": road_map, "llm": llm}
    own_flags["programs"] = tuple(programs) if programs else None
    saved = run_study(name, out, seed=seed, quick=quick, workers=workers, overwrite=overwrite, **own_flags)
    print(json_text(saved.document) if as_json else f"{saved.result.text()}\n\nResults: {saved.folder}")
    if not saved.document["passed"]:
        raise typer.Exit(GATE_FAILED)
