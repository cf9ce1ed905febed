"""A hook that keeps the trace near the ego and the light changes, for the review of its drive."""

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import EVENT, LIGHT_CHANGE
from hdsim.jit import Table, table
from hdsim.recording.trace import BUFFER_ROWS, TRACE
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation

IN_RANGE = 150.0  # m from the stack


def _joined(parts: list[Table], dtype: np.dtype) -> Table:
    """Numpy would copy records field by field."""
    return np.concatenate([part.view(np.uint8) for part in (table(0, dtype), *parts)]).view(dtype)


class DriveLog(Hook):
    def __init__(self) -> None:
        self._filtered: list[Table] = []
        self._fresh: list[Table] = []
        self._fresh_count = 0
        self._events: list[Table] = []

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        if len(events):
            self._events.append(events)
        self._fresh.append(rows)
        self._fresh_count += len(rows)
        if self._fresh_count > 2 * BUFFER_ROWS:
            self._filter()
        return False

    def _filter(self) -> None:
        rows = _joined(self._fresh, TRACE)
        own = rows[rows["id"] == EGO_ID]
        if len(own):
            dx, dy = (rows[axis] - np.interp(rows["tick"], own["tick"], own[axis]) for axis in "xy")
            self._filtered.append(rows.compress(dx * dx + dy * dy < IN_RANGE**2))
        self._fresh, self._fresh_count = [], 0

    def rows(self) -> Table:
        """TRACE, in order of time: the stack's, and at least those of whoever was in range of it."""
        return _joined([*self._filtered, *self._fresh], TRACE)

    def light_changes(self) -> Table:
        """Rows of EVENT."""
        events = _joined(self._events, EVENT)
        return events[events["kind"] == LIGHT_CHANGE]
