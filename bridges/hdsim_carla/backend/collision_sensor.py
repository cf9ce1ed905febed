"""Reads CARLA's collision sensor on the ego, and reports its hits by hdsim's actor ids."""

import math
import queue
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.external import NO_HIT
from hdsim.jit import Record, Table
from hdsim_carla.backend.actuation import IMPACT_ACCEL
from hdsim_carla.backend.blueprint_matching import OWN_ROLE, BlueprintMatcher
from hdsim_carla.backend.maps import short_name
from hdsim_carla.level import UNTAGGED, is_generated

MESSAGE_TIMEOUT = 0.02  # s of wall time for a message that may be on its way
CLOSE = 0.5  # m beyond the vehicle's box, within which the centre of another may have touched it
SIDEWALK = "static.sidewalk"  # the one thing that the Leaderboard lets the hero touch


class _Contact(NamedTuple):
    other: int  # CARLA's id; 0 for the scenery
    way: tuple[float, float]  # the direction towards it, in our coordinates


class CollisionSensor:
    """The hero's collision sensor. Its role name also marks the hero as ours, for `clean`."""

    def __init__(self, carla: Any, world: Any, matcher: BlueprintMatcher, hero: int) -> None:
        self.hits: list[int] = []  # our ids of the actors hit, of which one is reported in each tick
        self.struck: tuple[float, float] | None = None  # the direction to scenery that was touched
        self._contacts: queue.SimpleQueue[_Contact] = queue.SimpleQueue()
        self._excused = (SIDEWALK, UNTAGGED) if is_generated(short_name(world.get_map().name)) else (SIDEWALK,)
        blueprint = matcher.blueprint("sensor.other.collision", OWN_ROLE)
        self._sensor = world.spawn_actor(blueprint, carla.Transform(), attach_to=world.get_actor(hero))
        self._sensor.listen(self._on_collision)

    def stop(self) -> int:
        """Stop listening, and return CARLA's id of the sensor."""
        if self._sensor.is_listening:
            self._sensor.stop()
        return int(self._sensor.id)

    def forget(self) -> None:
        self._take(False)

    def note_hit(self, readings: Table, before: Record, proxies: Table, elapsed: float) -> None:
        """Fill in the hero's reading, which is the first. `before` is its state a step earlier."""
        if not len(readings) or readings["id"][0] != before["id"]:
            return
        vx, vy, cos, sin, length, width = before[["vx", "vy", "cos", "sin", "length", "width"]].item()
        jolted = math.hypot(readings["vx"][0] - vx, readings["vy"][0] - vy) > IMPACT_ACCEL * elapsed
        dx, dy = readings["x"][1:] - readings["x"][0], readings["y"][1:] - readings["y"][0]
        close = (np.abs(dx * cos + dy * sin) < length + CLOSE) & (np.abs(dy * cos - dx * sin) < width + CLOSE)
        speed = math.hypot(vx, vy)
        for contact in self._take(jolted or (speed > 0.5 and bool(close.any()))):
            if contact.other and len(known := proxies["actor"][proxies["carla_id"] == contact.other]):
                self.hits += [] if known[0] in self.hits else [int(known[0])]
            elif speed > 0.1:
                self.struck = contact.way
        readings["hit"][0] = self.hits.pop(0) if self.hits else NO_HIT

    def _on_collision(self, event: Any) -> None:
        other, impulse = event.other_actor, event.normal_impulse
        if other is None or not other.type_id.startswith(self._excused):
            self._contacts.put(_Contact(other.id if other else 0, (-impulse.x, impulse.y)))

    def _take(self, expected: bool) -> list[_Contact]:
        """The queued contacts. A message may come after its frame's snapshot, so an `expected` one is waited for."""
        contacts = []
        try:
            contacts.append(self._contacts.get(expected, MESSAGE_TIMEOUT))
            while True:
                contacts.append(self._contacts.get_nowait())
        except queue.Empty:
            return contacts
