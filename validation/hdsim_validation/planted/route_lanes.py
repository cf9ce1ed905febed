"""`RouteLanes`: the lanes along a route, for a bug that depends on which lane a vehicle is in."""

from collections.abc import Iterator, Sequence

import numpy as np

from hdsim import ResetInfo
from hdsim.stack.observation import Ego, SensedObject

LANES_AHEAD = 6  # successors that count as the vehicle's own lane
ALIGNED = 0.7  # cosine to a lane's direction, from which a vehicle follows it
STRIDE = 3  # of the points of a centre line


class RouteLanes:
    """The route's lanes, and those that run beside them in the same direction."""

    def __init__(self, info: ResetInfo) -> None:
        self._lanes = info.lanes
        self._abreast = {name: self._bundle(name) for own in info.route.lane_ids for name in self._bundle(own)}
        lines = []
        for name in self._abreast:
            lane = info.lanes[name]
            centre, half_width = (
                lane.centre[:, :2] @ (1, 1j),
                0.5 * (lane.left_boundary - lane.right_boundary) @ (1, 1j),
            )
            lines.append(np.stack([centre, np.exp(1j * np.angle(np.gradient(centre))), half_width])[:, ::STRIDE])
        self._names = [name for name, line in zip(self._abreast, lines, strict=True) for _ in line.T]
        self._centres, self._directions, self._half_widths = np.concatenate(lines, axis=1)
        self._beside = {name: self._lanes_beside(name) for name in self._abreast}

    def in_lanes_beside(
        self, ego: Ego, others: Sequence[SensedObject]
    ) -> Iterator[tuple[SensedObject, complex, complex]]:
        """Each who follows a lane beside the ego's, with the nearest place on its centre line and its direction."""
        if not others:
            return
        places = np.array([complex(ego.x, ego.y), *(complex(it.x, it.y) for it in others)])
        own, *nearest = np.abs(places[:, None] - self._centres).argmin(axis=1).tolist()
        for other, point in zip(others, nearest, strict=True):
            if self._names[point] in self._beside[self._names[own]]:
                centre, direction = complex(self._centres[point]), complex(self._directions[point])
                offset = (complex(other.x, other.y) - centre) / direction
                is_in_it = abs(offset.imag) <= abs(self._half_widths[point]) and abs(offset.real) <= STRIDE
                if is_in_it and (np.exp(1j * other.heading) / direction).real > ALIGNED:
                    yield other, centre + offset.real * direction, direction

    def _bundle(self, name: str) -> list[str]:
        found = [name]
        for each in found:  # the list grows during the loop
            found += [it for it in (self._lanes[each].left, self._lanes[each].right) if it and it not in found]
        return found

    def _lanes_beside(self, name: str) -> set[str]:
        own = {name}
        for _ in range(LANES_AHEAD):
            own |= {after for each in own for after in self._lanes[each].successors if after in self._abreast}
        return {other for each in own for other in self._abreast[each]} - own
