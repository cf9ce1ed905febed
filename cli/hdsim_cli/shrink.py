"""`hdsim shrink`: turns failures into minimal regression cases."""

import shlex
from typing import Annotated

import typer

from hdsim_cli.options import AsJson, OutFolder, Workers
from hdsim_cli.output import json_text


def shrink(
    source: Annotated[str, typer.Argument(help="A campaign's folder, or an episode's.", metavar="DIR")],
    failure: Annotated[list[str] | None, typer.Option(help="Only this failure. Repeatable.", metavar="ID")] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Every failure, not one of each that is the stack's to fix.")
    ] = False,
    stack: Annotated[str | None, typer.Option(help="Where the stack is now, if it has moved.", metavar="STACK")] = None,
    workers: Workers = None,
    out: OutFolder = None,
    as_json: AsJson = False,
) -> None:
    """Cut failures down to the fewest actors and seconds, and save them as cases for `hdsim stress`.

    A case that is already in --out is kept, so the same command finishes one that was stopped.
    """
    from hdsim_evaluation.cases.shrinking import shrink as shrink_failures
    from hdsim_evaluation.text_table import render_grid

    result = shrink_failures(source, failure=failure or (), every=every, stack=stack, workers=workers, out=out)
    if as_json:
        print(json_text(result))
        return
    if not result["cases"]:
        print("No failure is the stack's to fix, so no case was written. --all shrinks the others too.")
        return
    rows = [["Failure", "Type", "Verdict", "Actors", "Seconds", "File"]]
    for case in result["cases"]:
        lost = ["", "", "none: the stack did not repeat the failure"]
        size = [str(case["actors"]), f"{case['seconds']:.1f}", case["file"]] if case["file"] else lost
        rows.append([case["failure"], case["type"], case["verdict"], *size])
    print(f"{render_grid(rows)}\n\nRun them with: hdsim stress {shlex.quote(result['folder'])} --stack STACK")
