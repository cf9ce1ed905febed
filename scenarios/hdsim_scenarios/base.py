"""`Scenario`: what `run` and `stress` need of a scenario, whatever its format. `loaders.py` lists the formats."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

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
