"""`Line`: a polyline with places by distance along and beside it, on which scripted road users move."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdsim.jit import Floats
from hdsim.roads.tables import positions
from hdsim_scenarios.sites.lane_path import LanePath

Places = NDArray[np.complex128]  # x + iy
CHORD = 1.5  # m to each side, over which a direction is measured


@dataclass(frozen=True, eq=False)
class Line:
    points: Places
    heights: Floats
    s: Floats  # m along it

    @classmethod
    def of(cls, path: LanePath) -> "Line":
        points = path.points
        return cls(positions(points), points["z"].astype(float), path.s)

    @cached_property
    def _directions(self) -> Places:
        chords = np.interp(self.s + CHORD, self.s, self.points) - np.interp(self.s - CHORD, self.s, self.points)
        return np.asarray(np.exp(1j * np.angle(chords)))

    def direction(self, s: ArrayLike) -> Places:
        return np.asarray(np.exp(1j * np.angle(np.interp(np.asarray(s), self.s, self._directions))))

    def at(self, s: ArrayLike, left: ArrayLike = 0.0) -> Places:
        """Beyond its ends, the line goes straight on."""
        along = np.asarray(s, float)
        beyond = along - np.clip(along, self.s[0], self.s[-1])
        aside = self.direction(along) * (beyond + 1j * np.asarray(left))
        return np.asarray(np.interp(along, self.s, self.points) + aside)

    def height(self, s: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(s), self.s, self.heights))

    def between(self, first: float, last: float) -> "Line":
        low, high = np.searchsorted(self.s, (first, last))
        part = slice(max(low - 1, 0), high + 1)
        return Line(self.points[part], self.heights[part], self.s[part])

    def locate(self, places: Places) -> tuple[Floats, Floats]:
        """For each place, `s` of the line's nearest point, and its distance from the line: positive to the left."""
        nearest = np.abs(places[:, None] - self.points).argmin(axis=1)
        apart = (places - self.points[nearest]) / self._directions[nearest]
        beyond = np.maximum(np.abs(apart.real) - 1.0, 0.0)
        return self.s[nearest], np.copysign(np.hypot(apart.imag, beyond), apart.imag)


def eased(share: ArrayLike) -> Floats:
    """A smooth step from 0 to 1."""
    clipped = np.clip(np.asarray(share, float), 0.0, 1.0)
    return np.asarray(clipped**2 * (3.0 - 2.0 * clipped))
