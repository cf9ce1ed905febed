"""Backend sessions: setting a world up for one episode, and restoring it afterwards.

To add a backend, subclass `hdsim.engine.external.ExternalBackend`, whose `advance` steps the other simulator. Then
subclass `BackendSession` to return it, and name the session under `hdsim.backends` in pyproject.toml.
"""

from collections.abc import Mapping
from typing import Any

from hdsim.engine.backend import Backend
from hdsim.engine.embedded import EmbeddedBackend
from hdsim.errors import InputError, suggest
from hdsim.roads.road_map import RoadMap
from hdsim_sim.hooks import Hook
from hdsim_sim.plugins import BACKENDS, installed, load_plugin
from hdsim_sim.settings import EMBEDDED, EpisodeSettings


class BackendSession:
    """Sets a world up for one episode. This base class is the embedded engine's, which needs no setting up.

    Entering may change `settings` and `road_map` to what holds in that world. A `scripted` episode was timed by the
    map's own programme of lights.
    """

    def __init__(self, settings: EpisodeSettings, road_map: RoadMap, scripted: bool) -> None:
        self.settings, self.road_map, self.scripted = settings, road_map, scripted

    def __enter__(self) -> "BackendSession":
        return self

    def __exit__(self, *error: object) -> None:
        return None

    @staticmethod
    def resolve_map(flags: Mapping[str, Any], routes: object, only: str | None) -> dict[str, Any]:
        """The flags, with a map that this backend names or supplies replaced by a built-in name or a file.

        `routes` and `only` are as for `hdsim.routes.select.choose_routes`.
        """
        return dict(flags)

    def make_backend(self, *arguments: Any) -> Backend:
        """The arguments are those of `EmbeddedBackend`."""
        return EmbeddedBackend(*arguments)

    def start(self) -> list[Hook]:
        """The backend's own hooks, which go before all others. Called once the first state is in place."""
        return []

    def summary(self) -> dict[str, Any]:
        """Keys to add to episode.json."""
        return {}


def session_class(backend: str) -> type[BackendSession]:
    if backend == EMBEDDED:
        return BackendSession
    if backend not in installed(BACKENDS):
        raise InputError(f"--backend {backend!r} is not known. {suggest(backend, [EMBEDDED, *installed(BACKENDS)])}")
    return load_plugin(BACKENDS, backend)


def open_session(settings: EpisodeSettings, road_map: RoadMap, scripted: bool = False) -> BackendSession:
    return session_class(settings.backend)(settings, road_map, scripted)


def with_backend_map(
    flags: Mapping[str, Any], routes: object = None, named_only: bool = False, only: str | None = None
) -> dict[str, Any]:
    """Let the backend resolve `--map`. If that is left out, its present map is used, unless `named_only`."""
    session = session_class(str(flags.get("backend") or EMBEDDED).lower())
    return dict(flags) if named_only and flags.get("map") is None else session.resolve_map(flags, routes, only)
