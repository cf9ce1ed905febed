"""Where an episode takes place. This one is the embedded engine, which needs no setting up."""

from pathlib import Path
from typing import Any

from hdsim.engine.embedded import EmbeddedBackend
from hdsim.roads.road_map import RoadMap
from hdsim_sim.hooks import Hook
from hdsim_sim.settings import EpisodeSettings


class Venue:
    """Once it is entered, `settings` and `road_map` are as they hold here."""

    def __init__(self, settings: EpisodeSettings, road_map: RoadMap) -> None:
        self.settings, self.road_map = settings, road_map

    def __enter__(self) -> "Venue":
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def backend(self, *arguments: Any) -> EmbeddedBackend:
        return EmbeddedBackend(*arguments)

    def start(self) -> list[Hook]:
        """Called once the first state is in place. The hooks go before all others."""
        return []

    def save(self, folder: Path) -> None:
        """Add to a recording."""

    def summary(self) -> dict[str, Any]:
        """For episode.json."""
        return {}


def venue_for(settings: EpisodeSettings, road_map: RoadMap, staged: bool = False) -> Venue:
    if settings.backend == "embedded":
        return Venue(settings, road_map)
    from hdsim_carla.backend.session import CarlaVenue

    return CarlaVenue(settings, road_map, staged)


def with_venue_map(flags: dict[str, Any], routes: object = None, named_only: bool = False) -> dict[str, Any]:
    """On CARLA, `--map` may name a town of the server's. Left out, it is the server's own, unless `named_only`."""
    if str(flags.get("backend")).lower() != "carla" or (named_only and flags.get("map") is None):
        return flags
    from hdsim_carla.backend.maps import with_server_map

    return with_server_map(flags, routes)
