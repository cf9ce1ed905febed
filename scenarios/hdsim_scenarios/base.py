"""`Scenario`: the base class of every scenario format, which makes episodes for `run` and `stress`. See loaders.py."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim_sim.flags import settings_from_flags, spelled
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec

ENTITY_FLAGS = ("ego", "driver")  # they name an OpenSCENARIO file's entities


class Scenario(ABC):
    """A source of episodes. It is pickled and sent to the worker processes, which make them."""

    name: str
    digest: str  # a hash of its content, wherever its file is
    folder: Path = Path()  # of the file that it was loaded from
    failure: str | None = None  # for a regression case, its failure's id. Then it is one episode, whatever the seed
    ranges: tuple[str, ...] = ()  # the names of the parameters that a search may vary
    levels: tuple[int | None, ...] = ()  # by range: its number of values, or None if it is continuous; see `level_at`
    is_variation = False  # it lists the combinations to run, so `stress` sweeps it unasked
    is_random = True  # the seed changes its episodes, even with the quantiles given
    scripts_the_ego = False  # it can move the ego itself, under `--stack script`
    files: tuple[Path, ...] = ()  # the files that a worker reads again, besides the map

    @abstractmethod
    def settings(self, flags: Mapping[str, Any]) -> EpisodeSettings:
        """The scenario's settings, overridden by flags. Raises `InputError` for whatever is known to be wrong.

        It comes before any other call, since flags such as `--param` may change the digest and the ranges.
        """

    def values(self, quantiles: Sequence[float]) -> dict[str, float | str]:
        """The parameters' values at these quantiles. One range may set several parameters."""
        return {}

    def quantile_at(self, axis: int, share: float) -> float:
        """The quantile of a continuous range at that share of the way from its least value to its greatest."""
        return share

    def admits(self, quantiles: Sequence[float]) -> bool:
        """Whether this combination meets the scenario's constraints."""
        return True

    @abstractmethod
    def episode(self, settings: EpisodeSettings, quantiles: Sequence[float] | None = None) -> EpisodeSpec:
        """The episode for `settings.seed`. A search gives a quantile for each of `ranges`."""


def level_at(quantile: float, levels: int) -> int:
    return min(int(quantile * levels), levels - 1)


def under_flags(own: Mapping[str, Any], flags: Mapping[str, Any]) -> EpisodeSettings:
    """`own` settings, overridden by `flags`. A scenario always has a stack: `basic`, unless a flag names another."""
    return settings_from_flags({**own, "stack": "basic", "stack_process": None, **flags})


def refuse_flags(flags: Mapping[str, Any], why: str, only: Iterable[str] | None = None) -> None:
    """Raise `InputError` if any flag (of those in `only`, if given) is not None. `why` ends the message."""
    for name in flags if only is None else only:
        if (value := flags.get(name)) is not None and value != []:
            shown = value[0] if isinstance(value, list) else str(value) if isinstance(value, Path) else value
            raise InputError(f"{spelled(name)} {shown!r} {why}.")


def refuse_entity_flags(flags: Mapping[str, Any]) -> None:
    refuse_flags(flags, "goes only with an OpenSCENARIO file", ENTITY_FLAGS)


def refuse_scenario_flags(flags: Mapping[str, Any]) -> None:
    """For work that has no scenario."""
    refuse_flags(flags, "needs a scenario", ["param"])
    refuse_entity_flags(flags)
