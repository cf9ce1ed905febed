"""Shared by the Gymnasium and PettingZoo environments: flags, episodes that are stepped by the tick, and rendering."""

import os
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hdsim.errors import InputError, suggest
from hdsim.jit import Floats, Record
from hdsim.routes.route import Route
from hdsim_scenarios.api import DEFAULT_ROUTE_COUNT, route_choice
from hdsim_scenarios.base import refuse_scenario_flags
from hdsim_sim.episode import check_settings
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.llm_session import ledger_for
from hdsim_sim.running import RunningEpisode
from hdsim_sim.settings import EMBEDDED
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_sim.written_styles.style_set import gather_styles

_NOT_HERE = ("scenario", "out", "overwrite", "record", "no_record", "threads")
_SEEDS = 2**31

Picture: TypeAlias = NDArray[np.uint8]  # (height, width, 3)

RENDER_MODES = ["human", "rgb_array"]


class EnvEpisodes:
    """An environment's episodes: those of `run` with the same seed and route. With `steered`, the agent is the ego."""

    def __init__(self, flags: Mapping[str, Any], steered: bool) -> None:
        flags = {flag: value for flag, value in flags.items() if value is not None}
        for flag in flags:
            if flag in _NOT_HERE or (steered and flag.startswith("stack")):
                raise InputError(f"The keyword '{flag}' is a flag of `hdsim run` that this environment does not take.")
        routes, only, self._chooser = (flags.pop(name, None) for name in ("routes", "route", "chooser"))
        self.first_seed: int | None = flags.get("seed")
        refuse_scenario_flags(flags)
        self.settings = settings = settings_from_flags(flags | {"record": False})
        if settings.backend != EMBEDDED:
            raise InputError(f"backend={settings.backend!r}: the environments run only on the embedded engine.")
        self._routes: dict[str, tuple[str, Route]] = {}  # by id, with the map of each
        if steered or settings.stack:
            wanted = DEFAULT_ROUTE_COUNT if routes is None else routes
            offered = route_choice(settings, wanted, None if only is None else str(only)).routes()
            self._routes = {route.id: (source, route) for source, route in offered}
        elif routes is not None or only is not None:
            raise InputError("The keywords 'routes' and 'route' need 'stack': without one, there is only traffic.")
        if only is not None:
            self._routes = {str(only): self._route_named(only)}
        for source in dict.fromkeys(source for source, _ in self._routes.values()) or [settings.map]:
            stack = "basic" if steered else settings.stack  # so that room is kept for its vehicle
            check_settings(settings.model_copy(update={"map": source, "stack": stack}), self._chooser)
        warm_up_aloud()
        self._ledger = ledger_for(settings)
        self._style_set = gather_styles(settings, ledger=self._ledger)
        self._episode: RunningEpisode | None = None

    @property
    def current(self) -> RunningEpisode:
        if self._episode is None:
            raise RuntimeError("There is no episode yet: call reset() first.")
        return self._episode

    @property
    def simulation(self) -> Simulation:
        return self.current.simulation

    def _route_named(self, name: object) -> tuple[str, Route]:
        if str(name) not in self._routes:
            raise InputError(f"The route '{name}' is not among the routes. {suggest(str(name), self._routes)}")
        return self._routes[str(name)]

    def begin(self, seed: int | None, random: np.random.Generator, options: Mapping[str, Any] | None) -> dict[str, Any]:
        """Start an episode, and return its seed and route."""
        seed = int(random.integers(_SEEDS)) if seed is None else settings_from_flags({"seed": seed}).seed
        source, route = self.settings.map, None
        if (wanted := (options or {}).get("route")) is not None:
            source, route = self._route_named(wanted)
        elif self._routes:
            source, route = list(self._routes.values())[seed % len(self._routes)]
        settings = self.settings.model_copy(update={"map": source, "seed": seed})
        spec = EpisodeSpec(settings, route, style_set=self._style_set, chooser=self._chooser)
        self._episode = RunningEpisode(spec, self._ledger)
        self._episode.enter_context(self._episode.driving())
        self._episode.intervene()
        return {"seed": seed, "route": route.id if route else None}


class Renderer:
    def __init__(self, mode: str | None, dt: float) -> None:
        if mode is not None and mode not in RENDER_MODES:
            raise InputError(f"The render_mode '{mode}' is not known. {suggest(mode, RENDER_MODES)}")
        self._mode, self._dt = mode, dt
        self._window: Any = None

    def render(self, simulation: Simulation, agents: Collection[int], frame: Record, way: Floats) -> Picture | None:
        if self._mode is None:
            return None
        from hdsim_scenarios.learning.picture import draw  # training seldom needs it, and it is slow to import

        picture = draw(simulation, agents, frame, way)
        if self._mode == "rgb_array":
            return picture
        self._show(picture)
        return None

    def _show(self, picture: Picture) -> None:
        import pygame

        if self._window is None:
            pygame.display.init()
            if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
                raise InputError("The render_mode 'human' needs a display, and there is none. Use 'rgb_array'.")
            pygame.display.set_caption("hdsim")
            self._window, self._clock = pygame.display.set_mode(picture.shape[1::-1]), pygame.time.Clock()
        pygame.event.pump()
        pygame.surfarray.blit_array(self._window, picture.swapaxes(0, 1))
        pygame.display.flip()
        self._clock.tick(1 / self._dt)

    def close(self) -> None:
        if self._window is not None:
            import pygame

            pygame.display.quit()
            self._window = None
