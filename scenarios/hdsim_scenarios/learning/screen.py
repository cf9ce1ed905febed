"""An environment's render modes: pictures, or a window that shows them."""

import os
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hdsim.errors import InputError, suggest
from hdsim.jit import Floats, Record
from hdsim_sim.simulation import Simulation

Picture: TypeAlias = NDArray[np.uint8]  # (height, width, 3)

RENDER_MODES = ["human", "rgb_array"]


class Screen:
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
