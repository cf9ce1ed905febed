"""`hdsim generate`: writes a scenario file from a sentence."""

import shlex
from typing import Annotated

import typer

from hdsim_cli.options import MAP_HELP, AsJson, Llm, Overwrite
from hdsim_cli.output import json_text


def generate(
    text: Annotated[str, typer.Argument(help="A situation, in words.", metavar="TEXT")],
    llm: Llm = "library",
    road_map: Annotated[
        str | None, typer.Option("--map", help=f"{MAP_HELP} Without it: one that suits.", metavar="MAP")
    ] = None,
    out: Annotated[str, typer.Option(help="The file to write.", metavar="FILE.yaml")] = "scenario.yaml",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a scenario file from a sentence, and check that its encounter happens."""
    from hdsim_scenarios.from_text.api import generate as write

    result = write(text, out, llm=llm, map=road_map, overwrite=overwrite)
    if as_json:
        print(json_text(result))
        return
    if result["by_keywords"]:
        print(f"No model was used: '{result['entry']}' is the catalogue's nearest entry by keywords.")
    else:
        print(f"--llm '{llm}' built it on the catalogue's '{result['entry']}'.")
    if result["doubtful"]:
        print("That is a poor match: the sentence is like nothing in the catalogue.")
    if result["expressed"]:
        print(f"Set from the sentence: {', '.join(result['expressed'])}.")
    for words in result["not_expressed"]:
        print(f"Could not express {words}.")
    print(f"Its encounter, {result['encounter']}, happened in {result['encountered']} of {result['seeds']} runs.")
    print(f"Run it with: hdsim run {shlex.quote(result['file'])} --stack STACK")
