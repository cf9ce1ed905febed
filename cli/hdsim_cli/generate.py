"""`hdsim generate`: writes a scenario file from a sentence."""

import shlex
from typing import Any

from hdsim_cli.options import MAP_HELP, Flag, with_flags
from hdsim_cli.output import json_text


@with_flags(
    Flag("map", str, None, f"{MAP_HELP} Without it: one that suits.", "MAP"),
    Flag("out", str, "scenario.yaml", "The file to write.", "FILE.yaml"),
    Flag("overwrite", bool, False, "Replace what is already at --out."),
    argument=Flag("text", str, ..., "A traffic situation, in words.", "TEXT"),
    only=["llm"],
)
def generate(as_json: bool, **flags: Any) -> None:
    """Write a scenario file from a sentence, and check that its encounter happens."""
    from hdsim_scenarios.from_text.api import generate as write

    result = write(**flags)
    if as_json:
        print(json_text(result))
        return
    if result["by_keywords"]:
        print(f"No model was used: '{result['entry']}' is the catalogue's nearest entry by keywords.")
    else:
        print(f"--llm '{result['llm']}' built it on the catalogue's '{result['entry']}'.")
    if result["doubtful"]:
        print("That is a poor match: the sentence is like nothing in the catalogue.")
    if result["expressed"]:
        print(f"Set from the sentence: {', '.join(result['expressed'])}.")
    for words in result["not_expressed"]:
        print(f"Could not express {words}.")
    print(f"Its encounter, {result['encounter']}, happened in {result['encountered']} of {result['seeds']} runs.")
    print(f"Run it with: hdsim run {shlex.quote(result['file'])} --stack STACK")
