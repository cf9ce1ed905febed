"""Collects the crash monitor's inputs at each of its steps, alike in a live episode and in a replay."""

from collections.abc import Sequence

import numpy as np

from hdsim.errors import InputError
from hdsim.jit import Floats, Table
from hdsim_agents_lab.monitor.encoder import ObservationEncoder
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation

STEP_SECONDS = 0.2
OBSERVATIONS, FEATURES = "observations", "features"
MAX_FEATURES = 16_384


def window_of(dt: float) -> int:
    """The ticks in a step. Step `n`, counted from 0, is known at tick `(n + 1) * window`."""
    return max(round(STEP_SECONDS / dt), 1)


class InputReader(Hook):
    """Encodes the last observation of each step."""

    def __init__(self, simulation: Simulation) -> None:
        assert simulation.route is not None
        self.window, self.encodings = window_of(simulation.settings.dt), list[Floats]()
        self._encoder = ObservationEncoder(simulation.roads, simulation.route)
        self._frames = simulation.ego_buffers.state["frame"]

    def before(self, simulation: Simulation) -> int:
        return (len(self.encodings) + 1) * self.window

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        if (tick := simulation.tick) == (len(self.encodings) + 1) * self.window:
            self.encodings.append(self._encoder(self._frames, simulation.ego_buffers.commands, tick - 1))
        return False


def mean_features(vectors: Sequence[Floats | Sequence[float] | None], width: int, whose: str) -> Floats:
    """The mean of the stack's features over one step. Ticks without any are left out; a step without any is NaN."""
    given = [vector for vector in vectors if vector is not None]
    for vector in given:
        if len(vector) != width:
            raise InputError(f"features() of {whose} gave {len(vector)} numbers, where the monitor takes {width}.")
    return np.array(given).mean(axis=0) if given else np.full(width, np.nan)
