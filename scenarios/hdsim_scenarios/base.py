"""What `run` and `stress` need of a scenario, whatever it is written in."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.routes.route import Route
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import Staging


class Take(NamedTuple):
    """One episode of a scenario."""

    settings: EpisodeSettings
    route: Route | None  # None only without a stack
    staging: Staging


class Scenario(ABC):
    """It is sent to worker processes, and staged there."""

    name: str
    digest: str  # of its content, wherever its file is
    failure: str | None = None  # the id of the failure that it was cut from. Then it is one episode, whatever the seed
    ranges: tuple[str, ...] = ()  # what a search may vary
    files: tuple[Path, ...] = ()  # that are read again where it is staged, besides its map

    @abstractmethod
    def settings(self, flags: Mapping[str, Any]) -> EpisodeSettings:
        """Its own, under the flags that the user gave. Raises `InputError` for whatever is known to be wrong."""

    @abstractmethod
    def take(self, settings: EpisodeSettings, shares: Sequence[float] | None = None) -> Take:
        """The episode for `settings.seed`. A search gives `shares`, a quantile for each of `ranges`."""
