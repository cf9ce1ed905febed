"""The catalogue: the logical scenarios that come with hdsim, one YAML file each."""

from functools import cache
from pathlib import Path

from hdsim_scenarios.format.yaml_reader import read_document

FOLDER = Path(__file__).parent


@cache
def entries() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}


@cache
def descriptions() -> dict[str, str]:
    return {name: read_document(path).content["description"] for name, path in entries().items()}
