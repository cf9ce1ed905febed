"""Scenarios, which say what happens in an episode: YAML, Scenic, sentences and Gymnasium. `run` runs one episode."""

from typing import TYPE_CHECKING

from hdsim.lazy import lazy_exports

if TYPE_CHECKING:
    from hdsim_carla.backend.traffic import CarlaTraffic
    from hdsim_scenarios.api import RunResult, run

__all__ = ["CarlaTraffic", "RunResult", "run"]

__getattr__ = lazy_exports(
    __name__, {"hdsim_scenarios.api": ["RunResult", "run"], "hdsim_carla.backend.traffic": ["CarlaTraffic"]}
)
