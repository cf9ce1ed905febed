"""Other drivers than the usual ones, for calibration."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hdsim.backend import Backend
from hdsim.engine.embedded import EmbeddedBackend
from hdsim.roads.road_map import RoadMap
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.perception.program import Program
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation


@dataclass(frozen=True)
class Tuning:
    constants: Constants = field(default_factory=Constants)
    programs: Mapping[str, Program] = field(default_factory=dict)  # by style, in place of the library's
    backend: Mapping[str, Any] = field(default_factory=dict)  # settings of another backend, for trials behind a leader

    def simulation(
        self, road_map: RoadMap, settings: EpisodeSettings, backend: Callable[..., Backend] = EmbeddedBackend
    ) -> Simulation:
        return Simulation(road_map, settings, programs=self.programs, constants=self.constants, backend=backend)


USUAL = Tuning()
