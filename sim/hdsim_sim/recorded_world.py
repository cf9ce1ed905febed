"""A backend that plays another simulator's recorded states back, so that such an episode can be replayed and judged."""

from typing import Any

import numpy as np
import pyarrow as pa

from hdsim.engine.external import READING, ExternalBackend
from hdsim.engine.state import ACTIVE
from hdsim.jit import Table, joined, table
from hdsim.recording.files import READINGS_FILE
from hdsim.recording.parquet import arrow_table, to_numpy
from hdsim.recording.schemas import READINGS
from hdsim_sim.record import EpisodeRecord

COLUMNS = tuple(name for name in READINGS if name != "tick")


def readings_table(readings: list[Table] | None) -> pa.Table | None:
    """The table of readings.parquet. `readings` holds those of each step, the first of which leads to tick 1."""
    if readings is None:
        return None
    rows = joined(readings, READING)
    ticks = np.repeat(np.arange(1, len(readings) + 1, dtype=np.int32), [len(part) for part in readings])
    return arrow_table({"tick": ticks, **{name: rows[name] for name in COLUMNS}})


class RecordedWorld(ExternalBackend):
    """Actors keep to the record until they are released to the engine.

    Releasing one also releases its followers, as they would not drive into it. All are released at the record's end,
    or just before the released actor's recorded crash.
    """

    can_snapshot = True

    def __init__(self, episode: EpisodeRecord, *arguments: Any) -> None:
        super().__init__(*arguments)
        saved = episode.table(READINGS_FILE)
        order = np.lexsort((to_numpy(saved["id"]), to_numpy(saved["tick"])))
        self._rows, self._ticks = table(len(saved), READING), to_numpy(saved["tick"])[order].astype(np.int64)
        for name in COLUMNS:
            self._rows[name] = to_numpy(saved[name])[order]
        self._last_tick = episode.summary["ticks"]
        times, self._signals, self._states = episode.light_changes
        self._light_ticks = np.rint(times / self.clock.dt)
        self._play_lights()
        self._crashes = [event for event in episode.events if event["kind"] == "collision"]
        self._diverged = np.array([-1, self._last_tick])  # the released actor, and the tick at which all are released
        self.memory += (self._diverged,)

    def release(self, actor: int) -> None:
        ticks = (round(crash["t"] / self.clock.dt) for crash in self._crashes if actor in crash["actors"])
        self._diverged[:] = actor, next((tick - 1 for tick in ticks if tick > self.clock.tick), self._last_tick)
        self._released[self.world.actors["id"] == actor] = actor

    def set_light(self, signal: int, state: int, seconds: float) -> None:
        """Does nothing: the record already holds the resulting states of the lights."""

    def shift_lights(self, seconds: float) -> None:
        """Does nothing: the record already holds the resulting states of the lights."""

    def advance(self) -> None:
        actors, (released, last_use) = self.world.actors, self._diverged
        if self.clock.tick >= last_use:
            self._released[:] = actors["id"]
        elif released >= 0 and (slot := self.slot_of(released)) is not None:
            own = actors[slot]
            behind = (actors["x"] - own["x"]) * own["cos"] + (actors["y"] - own["y"]) * own["sin"] < 0.0
            aligned = actors["cos"] * own["cos"] + actors["sin"] * own["sin"] > 0.7
            following = (actors["status"] == ACTIVE) & (actors["command"]["cause_actor"] == released) & behind & aligned
            self._released[following] = actors["id"][following]
        first, last = np.searchsorted(self._ticks, np.array([1, 2]) + int(self.clock.tick))
        self.sync(self._rows[first:last])
        self._play_lights()

    def _play_lights(self) -> None:
        first, last = np.searchsorted(self._light_ticks, [self.clock.tick, self.clock.tick + 1])
        for change in range(first, last):
            states = self.world.lights["state"].copy()
            states[self._signals[change]] = self._states[change]
            self.show_lights(states)
