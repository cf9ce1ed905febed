"""Finds traffic jams as an episode runs: vehicles that wait for very long, or for each other in a ring."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.engine.state import ACTIVE
from hdsim.jit import Table
from hdsim.recording.documents import Jam
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation

LONGEST_WAIT = 180.0  # s
LONGEST_RING = 90.0  # s for which vehicles may wait for each other, since drivers get out of most such rings
CHECK_SECONDS = 5.0
MOST_JAMS = 100  # that an episode lists


def _head_of(slot: int, actors: Table, slots: Mapping[int, int]) -> tuple[list[int], bool]:
    """The ring of vehicles that one waits for, and True; or else the first of its queue that is also waiting."""
    queue = [slot]
    while (ahead := slots.get(int(actors["command"]["cause_actor"][queue[-1]]))) is not None:
        if ahead in queue:
            return queue[queue.index(ahead) :], True
        queue.append(ahead)
    return queue[-1:], False


class JamWatch(Hook):
    """Adds `jams` to an episode's summary, if it has any. A jam lasts while any of its vehicles is still in it."""

    def __init__(self) -> None:
        self._jams: list[Jam] = []
        self._members: dict[int, int] = {}  # by the id of each vehicle that is in a jam, the number of that jam
        self._due = 0

    def before(self, simulation: Simulation) -> int:
        if simulation.tick >= self._due:
            actors = simulation.world.actors
            waits = np.where((actors["status"] == ACTIVE) & (actors["kind"] < PEDESTRIAN), actors["waiting"], 0.0)
            self._find(simulation, waits)
            self._due = simulation.tick + round(max(LONGEST_RING - waits.max(), CHECK_SECONDS) / simulation.settings.dt)
        return self._due

    def _find(self, simulation: Simulation, waits: Table) -> None:
        actors, earlier = simulation.world.actors, self._members
        slots = {int(actors["id"][slot]): slot for slot in np.flatnonzero(waits > LONGEST_RING).tolist()}
        groups: dict[int, list[int]] = {}
        for slot in slots.values():
            head, is_ring = _head_of(slot, actors, slots)
            if is_ring or waits[slot] > LONGEST_WAIT:
                groups.setdefault(min(head), []).append(slot)
        self._members = {}
        for leading, group in groups.items():
            ids, first = actors["id"][group].tolist(), actors[leading]
            number = min((earlier[each] for each in ids if each in earlier), default=len(self._jams))
            if number == MOST_JAMS:
                continue
            now, longest = simulation.tick * simulation.settings.dt, float(waits[group].max())
            if number == len(self._jams):
                place = simulation.road_map.place(first["lane"]) if first["lane"] >= 0 else None
                where = round(float(first["x"]), 1), round(float(first["y"]), 1)
                start = round(max(now - longest, 0.0), 1)
                self._jams.append(Jam(t=start, seconds=0.0, place=place, x=where[0], y=where[1], vehicles=0))
            jam = self._jams[number]
            jam["seconds"], jam["vehicles"] = round(now - jam["t"], 1), max(jam["vehicles"], len(ids))
            self._members |= dict.fromkeys(ids, number)

    def summary(self, events: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {"jams": self._jams} if self._jams else {}
