"""`hdsim scenarios`: lists the catalogue, or prints one of its files or the schema."""

from typing import Annotated

import typer

from hdsim.errors import InputError, suggest
from hdsim_cli.options import AsJson
from hdsim_cli.output import json_text


def scenarios(
    name: Annotated[
        str | None, typer.Argument(help="Print this entry's file, to start one of your own.", metavar="[NAME]")
    ] = None,
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema of scenario files.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the catalogue of scenarios, which `run` and `stress` take by name."""
    from hdsim_scenarios.catalogue import entries
    from hdsim_scenarios.format.yaml_reader import read_document

    if schema:
        from hdsim_scenarios.format.writer import json_schema

        print(json_text(json_schema()))
    elif name is not None:
        if (path := entries().get(name.lower().replace("_", "-"))) is None:
            raise InputError(f"The scenario '{name}' is not in the catalogue. {suggest(name, entries())}")
        print(json_text(read_document(path).content) if as_json else path.read_text("utf-8").rstrip())
    else:
        contents = {name: read_document(path).content for name, path in entries().items()}
        rows = [
            {"name": name, "map": each["map"], "encounter": each["expect"]["type"], "description": each["description"]}
            for name, each in contents.items()
        ]
        lines = (f"{row['name']:<24}{row['map']:<12}{row['description']}" for row in rows)
        print(json_text({"format": 1, "scenarios": rows}) if as_json else "\n".join(lines))
