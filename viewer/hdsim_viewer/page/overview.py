"""A whole map as SVG paths, with routes and numbered pins."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from hdsim.jit import Floats
from hdsim.roads.road_map import RoadMap, beside

WIDTH = 600  # in SVG units, which are near pixels, so that huge map coordinates never reach the browser
PIN_SPACING = 22.0  # between the centres of two numbers, in those units
MAX_NUMBERED = 60  # pins, for which the lowest picture has room; the rest are only dots


@dataclass(frozen=True)
class Pin:
    number: int
    anchor: str
    tone: str
    x: float
    y: float


@dataclass(frozen=True)
class PlacedPin:
    """In the picture's units."""

    pin: Pin
    spot: tuple[float, float]
    head: tuple[float, float] | None  # where its number is, clear of the others


@dataclass(frozen=True)
class Overview:
    name: str
    height: int
    roads: str
    routes: str
    pins: list[PlacedPin]
    ruler: tuple[int, float]  # a round number of metres, and its length


def map_overview(road_map: RoadMap, routes: Iterable[Floats], pins: Sequence[Pin]) -> Overview:
    points = beside(road_map.roads.points, 0.0)
    low, high = points.min(axis=0), points.max(axis=0)
    span = (high - low) * 1.08 + 20
    height = int(np.clip(WIDTH * span[1] / span[0], 200, 460))
    metres = max(span[0], span[1] * WIDTH / height)
    scale, power = WIDTH / metres, 10 ** math.floor(math.log10(metres / 5))
    ruler = max(power * step for step in (1, 2, 5) if power * step <= metres / 5)

    def place(spots: ArrayLike) -> Floats:
        return (np.asarray(spots)[..., :2] - (low + high) / 2) * (scale, -scale) + (WIDTH / 2, height / 2)

    def line(spots: Floats) -> str:
        kept = shapely.get_coordinates(
            shapely.simplify(shapely.linestrings(place(spots)), 0.3, preserve_topology=False)
        )
        return "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in kept.tolist())

    spots = [(x, y) for pin in pins for x, y in [place((pin.x, pin.y)).round(1).tolist()]]
    heads = _spread(spots[:MAX_NUMBERED], height, ruler * scale)
    placed = [PlacedPin(*each) for each in zip_longest(pins, spots, heads)]
    roads = "".join(line(road_map.centre_line(lane)) for lane in range(len(road_map.lane_ids)))
    return Overview(road_map.name, height, roads, "".join(map(line, routes)), placed, (ruler, ruler * scale))


def _spread(spots: Sequence[tuple[float, float]], height: int, ruler: float) -> list[tuple[float, float]]:
    """For each spot in turn, the nearest place in the picture that is clear of those before, and of the ruler."""
    edge, heads = PIN_SPACING / 2, []
    free = (np.arange(edge, WIDTH - edge, 4.0)[:, None] + 1j * np.arange(edge, height - edge, 4.0)).ravel()
    free = free[(free.real > 24 + ruler) | (free.imag < height - 42)]
    for x, y in spots:
        head = free[np.abs(free - complex(x, y)).argmin()]
        heads.append((float(head.real), float(head.imag)))
        free = free[np.abs(free - head) >= PIN_SPACING]
    return heads


def name_place(road_map: RoadMap, place: str | None, x: float, y: float) -> str:
    """A road and a junction can have the same id, so the nearer is meant."""
    points = road_map.roads.points[_point_places(road_map) == place]
    if not len(points):
        return "off the road"
    lane = points["lane"][np.hypot(points["x"] - x, points["y"] - y).argmin()]
    return f"in junction {place}" if road_map.roads.lanes["junction"][lane] >= 0 else f"on road {place}"


@lru_cache(maxsize=8)
def _point_places(road_map: RoadMap) -> NDArray[np.str_]:
    return np.array(road_map.lane_places)[road_map.roads.points["lane"]]
