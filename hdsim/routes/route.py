"""`Route`: the ego's sequence of lanes and its line of points on one map, with their JSON form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hdsim.errors import InputError
from hdsim.jit import Floats, Ints, Table

FORMAT = 1
GENERATED = "generated"

_OPTIONAL = ("speed", "is_path")  # written only if set
_ARRAYS = {"lanes": np.int32, "points": np.float64, "point_lanes": np.int32}


@dataclass(frozen=True, eq=False)
class Route:
    id: str
    lanes: Ints  # each is a successor, or the left or right neighbour, of the one before
    start_s: float  # on lanes[0]
    end_s: float  # on lanes[-1]
    points: Floats  # (n, 3), evenly spaced about 1 m apart, with lane changes blended
    point_lanes: Ints  # (n,); passes to the new lane half-way through a change
    length: float  # m along the points, seen from above
    scenario_count: int = 0  # scripted scenarios that its file holds for it, which are not run
    source: str = GENERATED  # or the name of its file
    notes: tuple[str, ...] = ()  # on how it departs from its file. They are saved with the episode, and not in its JSON
    speed: float | None = None  # m/s that a test prescribes, in place of every limit; negative in reverse
    is_path: bool = False  # its points are a path that a scenario gives, and may leave its lanes

    def with_limits(self, points: Table) -> Table:
        """A copy of POINT rows, with the limits that hold for whoever drives this route."""
        points = points.copy()
        if self.speed:
            points["limit"] = points["limit_ahead"] = abs(self.speed)
        return points

    def distances(self) -> Floats:
        return arc_lengths(self.points)

    def to_json(self) -> dict[str, Any]:
        """Plain values, from which `from_json` makes the same route to the last bit."""
        values = {
            name: value for name, value in vars(self).items() if name != "notes" and (name not in _OPTIONAL or value)
        }
        return {"format": FORMAT, **values} | {name: getattr(self, name).tolist() for name in _ARRAYS}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Route":
        values = dict(document)
        if (found := values.pop("format", None)) != FORMAT:
            raise InputError(f"Route '{values.get('id')}' has format {found!r}; this version reads format {FORMAT}.")
        for name, dtype in _ARRAYS.items():
            values[name] = np.array(values[name], dtype)
        return cls(**values)


def arc_lengths(line: Floats) -> Floats:
    """Metres along a polyline to each of its points, seen from above."""
    return np.append(0.0, np.cumsum(np.hypot(*np.diff(line[:, :2], axis=0).T)))
