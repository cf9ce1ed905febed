"""A route on one map."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hdsim.errors import InputError
from hdsim.jit import Floats, Ints

FORMAT = 1
GENERATED = "generated"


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

    def to_json(self) -> dict[str, Any]:
        """Plain values, from which `from_json` makes the same route to the last bit."""
        values = {
            name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in vars(self).items()
        }
        return {"format": FORMAT, **values}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Route":
        values = dict(document)
        if (found := values.pop("format", None)) != FORMAT:
            raise InputError(f"Route '{values.get('id')}' has format {found!r}; this version reads format {FORMAT}.")
        for name, dtype in (("lanes", np.int32), ("points", np.float64), ("point_lanes", np.int32)):
            values[name] = np.array(values[name], dtype)
        return cls(**values)
