"""Decides which of the ego's collisions cost points, as the `CollisionTest` of each Leaderboard does."""

import math

import numpy as np

from hdsim.engine.dynamics import STANDSTILL
from hdsim.jit import Table
from hdsim.metrics.route_monitor import is_second_edition

SAME_ACTOR = 5.0  # s in which another collision with the last actor is not counted
FORGOTTEN = 5.0  # m from a collision's place, at which that place is forgotten
SAME_PLACE = 3.0  # m within which 1.0 takes a collision for an earlier one; 2.x does until the place is forgotten


class ScoredCollisions:
    def __init__(self, rules: str) -> None:
        self._second_edition = is_second_edition(rules)
        self._places: list[tuple[float, float]] = []  # of the ego at the collisions that counted
        self._last: tuple[int, float] = (-1, -math.inf)  # the actor of the last that counted, and when

    def follow(self, rows: Table, ego: int) -> None:
        """Forget the places that the ego has left in these TRACE rows."""
        if self._places:
            own = rows[rows["id"] == ego]
            self._places = [
                (x, y) for x, y in self._places if (np.hypot(own["x"] - x, own["y"] - y) <= FORGOTTEN).all()
            ]

    def counts(self, t: float, other: int, x: float, y: float, speed: float) -> bool:
        """Whether a collision costs points. The place and the speed are the ego's just before it."""
        reach = FORGOTTEN if self._second_edition else SAME_PLACE
        repeated = other == self._last[0] and t - self._last[1] <= SAME_ACTOR
        repeated |= any(math.dist(place, (x, y)) <= reach for place in self._places)
        if repeated or (self._second_edition and abs(speed) < STANDSTILL):
            return False
        self._places.append((x, y))
        self._last = other, t
        return True
