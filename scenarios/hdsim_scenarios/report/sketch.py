"""Roads seen from above, as SVG paths."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from hdsim.jit import Floats
from hdsim.roads.road_map import RoadMap
from hdsim.stack.briefing import frame_key

WIDTH = 600  # of every picture, in SVG units
OTHER_LEVEL = 3.5  # m above or below, beyond which something is on another road


@dataclass(frozen=True)
class View:
    """A window on the map. Its units are near pixels, so huge map coordinates never reach the browser."""

    x: float  # m, the centre
    y: float
    metres: float  # across
    height: int = 400

    @classmethod
    def around(cls, points: Floats) -> "View":
        low, high = points.min(axis=0), points.max(axis=0)
        span = (high - low) * 1.08 + 20
        height = int(np.clip(WIDTH * span[1] / span[0], 200, 460))
        x, y = (low + high) / 2
        return cls(x, y, max(span[0], span[1] * WIDTH / height), height)

    @property
    def scale(self) -> float:
        return WIDTH / self.metres

    @property
    def ruler(self) -> int:
        """A round number of metres, for the scale bar."""
        power = 10 ** math.floor(math.log10(self.metres / 5))
        return max(power * step for step in (1, 2, 5) if power * step <= self.metres / 5)

    def place(self, points: ArrayLike) -> Floats:
        offsets = np.asarray(points, dtype=np.float64)[..., :2] - (self.x, self.y)
        return offsets * (self.scale, -self.scale) + (WIDTH / 2, self.height / 2)

    def shows(self, points: ArrayLike, margin: float = 5.0) -> NDArray[np.bool_]:
        """Whether each point is within `margin` metres of the window."""
        half = np.array([WIDTH / 2, self.height / 2])
        return (np.abs(self.place(points) - half) <= half + margin * self.scale).all(axis=-1)

    def line(self, points: ArrayLike) -> str:
        placed = self.place(points)
        if len(placed) > 4:
            placed = shapely.get_coordinates(
                shapely.simplify(shapely.linestrings(placed), 0.3, preserve_topology=False)
            )
        return "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in placed.tolist())

    def visible_line(self, points: Floats) -> str:
        return "".join(self.line(points[run]) for run in _runs(self.shows(points)))


@dataclass(frozen=True)
class RoadPaths:
    asphalt: list[str]
    other_level: str  # a flyover, or the road beneath one
    edges: str
    dashes: str


class RoadSketch:
    """Everything of one map that pictures need, worked out once."""

    def __init__(self, road_map: RoadMap) -> None:
        self._map, self._lanes, points = road_map, road_map.roads.lanes, road_map.roads.points
        self.points = np.column_stack([points["x"], points["y"], points["z"]])
        self._point_lanes = points["lane"]
        posts = {post.id: (lane, post) for lane, post in frame_key(road_map).signposts.items()}.values()
        # Each stop line's ends, its kind, and the number of its light or -1.
        self.stop_lines = [(post.stop_line, post.kind, int(self._lanes["signal"][lane])) for lane, post in posts]

    def overview(self, view: View) -> str:
        return "".join(view.line(self._map.centre_line(lane)) for lane in self._lanes_in(view))

    def close_up(self, view: View, level: float) -> RoadPaths:
        edges: list[str] = []
        dashes: list[str] = []
        asphalt, other_level = [], []
        for number in self._lanes_in(view):
            lane, centre = self._lanes[number], self._map.centre_line(number)
            sides = self._map.boundaries(number)
            for run in _runs(view.shows(centre)):
                left, right = (side[run] for side in sides)
                outline = view.line(np.concatenate([left, right[::-1]])) + "Z"
                if np.abs(centre[run, 2] - level).min() > OTHER_LEVEL:
                    other_level.append(outline)
                    continue
                asphalt.append(outline)
                if lane["junction"] < 0:
                    (dashes if lane["left"] >= 0 else edges).append(view.line(left))
                    edges.append(view.line(right) if lane["right"] < 0 else "")
        return RoadPaths(asphalt, "".join(other_level), "".join(edges), "".join(dashes))

    def name_place(self, place: str | None, x: float, y: float) -> str:
        """A road and a junction can have the same id, so the nearer is meant."""
        if place is None:
            return "off the road"
        rows = np.flatnonzero((np.array(self._map.lane_places) == place)[self._point_lanes])
        nearest = rows[np.hypot(*(self.points[rows, :2] - (x, y)).T).argmin()]
        return (
            f"in junction {place}" if self._lanes["junction"][self._point_lanes[nearest]] >= 0 else f"on road {place}"
        )

    def _lanes_in(self, view: View) -> list[int]:
        return np.unique(self._point_lanes[view.shows(self.points)]).tolist()


@lru_cache(maxsize=1)
def sketch_of(road_map: RoadMap) -> RoadSketch:
    return RoadSketch(road_map)


def _runs(flags: NDArray[np.bool_]) -> list[slice]:
    """The stretches of two or more that are true."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return [slice(start, end) for start, end in zip(changes[::2], changes[1::2], strict=True) if end - start > 1]
