"""`Scenario`: what `run` and `stress` need of a scenario, whatever its format. `loaders.py` lists the formats."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.roads.builtin import is_builtin
from hdsim.roads.load import map_text
from hdsim_scenarios.format.logical_schema import Common
from hdsim_scenarios.format.yaml_reader import YamlDocument
from hdsim_sim.flags import settings_from_flags, spelled
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec


class Scenario(ABC):
    """It is sent to worker processes, which make its episodes."""

    name: str
    digest: str  # of its content, wherever its file is
    failure: str | None = None  # the id of the failure that it was cut from. Then it is one episode, whatever the seed
    ranges: tuple[str, ...] = ()  # what a search may vary
    files: tuple[Path, ...] = ()  # that a worker reads again, besides its map

    @abstractmethod
    def settings(self, flags: Mapping[str, Any]) -> EpisodeSettings:
        """Its own settings, under the user's flags. Raises `InputError` for whatever is known to be wrong."""

    @abstractmethod
    def episode(self, settings: EpisodeSettings, quantiles: Sequence[float] | None = None) -> EpisodeSpec:
        """The episode for `settings.seed`. A search gives a quantile for each of `ranges`."""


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
