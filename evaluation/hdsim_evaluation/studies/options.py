"""What a study is asked to do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hdsim.engine.embedded import EmbeddedBackend
from hdsim.roads.road_map import RoadMap
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.perception.program import Program
from hdsim_scenarios.settings import EpisodeSettings
from hdsim_scenarios.simulation import Simulation


@dataclass(frozen=True)
class Tuning:
    """Other drivers than the usual ones, for calibration."""

    constants: Constants = field(default_factory=Constants)
    programs: Mapping[str, Program] = field(default_factory=dict)  # by style, in place of the library's
    venue: Mapping[str, Any] = field(default_factory=dict)  # settings of another backend, for trials behind a leader

    def simulation(
        self, road_map: RoadMap, settings: EpisodeSettings, backend: Callable[..., EmbeddedBackend] = EmbeddedBackend
    ) -> Simulation:
        return Simulation(road_map, settings, programs=self.programs, constants=self.constants, backend=backend)


USUAL = Tuning()


@dataclass(frozen=True)
class Options:
    seed: int = 0
    quick: bool = False
    workers: int = 1
    tuning: Tuning = USUAL  # following, capacity, traits and step
    pairs: tuple[Path, ...] = ()  # following
    programs: tuple[Path, ...] = ()  # scenic
    maps: Path | None = None  # clean
    km: float | None = None  # clean
    map: str = "town"  # search, drops, shrinking and bugs
    llm: str | None = None  # descriptions and ablation

    def seeds(self, count: int) -> list[int]:
        """One for each repeat. Studies with different seeds share none."""
        return [(self.seed * 1_000_003 + repeat) % 2**63 for repeat in range(count)]
