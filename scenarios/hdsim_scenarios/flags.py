"""A scenario's own settings, under the user's flags."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.roads.builtin import is_builtin
from hdsim.roads.load import map_text
from hdsim_scenarios.format.logical_schema import Common
from hdsim_scenarios.format.yaml_reader import YamlDocument
from hdsim_sim.flags import settings_from_flags, spelled
from hdsim_sim.settings import EpisodeSettings


def under_flags(own: Mapping[str, Any], flags: Mapping[str, Any]) -> EpisodeSettings:
    """A scenario is about a stack, so it always has one."""
    return settings_from_flags({**own, "stack": "basic", "stack_process": None, **flags})


def refuse_flags(flags: Mapping[str, Any], names: Iterable[str], what: str) -> None:
    for name in names:
        if name in flags:
            raise InputError(f"{spelled(name)} '{flags[name]}' does not go with {what}.")


def map_of(scenario: Common, document: YamlDocument, folder: Path) -> str:
    named = scenario.map.strip().replace("\\", "/")
    path = folder / Path(named).expanduser()
    source = named.lower() if is_builtin(named) else str(path) if path.suffix or path.exists() else named
    try:
        if path.exists() and not path.is_file() and not is_builtin(named):
            raise InputError(f"'{named}' is not a file.")
        map_text(source)
    except InputError as error:
        raise document.error(("map",), str(error)) from None
    return source
