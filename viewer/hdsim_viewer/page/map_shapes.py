"""A map as shapes to draw: asphalt and markings for the player and animations, and an SVG overview with pins."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from hdsim.jit import Floats, Table
from hdsim.roads.road_map import RoadMap, beside
from hdsim.stack.reset_info import frame_layout

OTHER_LEVEL = 3.5  # m above or below, beyond which something is on another road
IN_SIGHT = 160.0  # m from the action, within which roads are kept
TOLERANCE = 0.03  # m by which a simplified line may stray
PIECE_POINTS = 36  # a lane is cut into pieces, so that each has one height and can be left out by itself
ISLAND = 40.0  # m² from which a hole in a junction is a traffic island, and is not paved over
SHOULDER = 1.2  # m of the carriageway that are drawn beside a lane, at most

WIDTH = 600  # of the overview, in SVG units (about pixels), so that huge map coordinates never reach the browser
PIN_SPACING = 22.0  # SVG units between the centres of two pins' numbers
MAX_NUMBERED = 60  # pins that get a number, as many as the lowest picture has room for; the rest are only dots


@dataclass(frozen=True)
class StopLine:
    ends: Floats  # (2, 2)
    middle: tuple[float, float]
    z: float
    kind: str  # light, stop or yield
    signal: int  # -1 unless a light


@dataclass(frozen=True)
class RoadPiece:
    z: float
    surface: Floats  # (n, 2), as are the lines
    solid: list[Floats]
    broken: list[Floats]


@dataclass(frozen=True)
class RoadShapes:
    pieces: list[RoadPiece]
    stop_lines: list[StopLine]


@lru_cache(maxsize=8)
def stop_lines_of(road_map: RoadMap) -> dict[int, StopLine]:
    """The stop lines by lane. The lanes of one approach share a line."""
    lines: dict[str, StopLine] = {}
    posts = frame_layout(road_map).static_signals
    for lane, post in posts.items():
        if post.id not in lines:
            x, y = post.stop_line.mean(axis=0).round(2).tolist()
            row = road_map.roads.lanes[lane]
            z = float(road_map.lane_points(lane)["z"][round(row["stop_s"] / row["step"])])
            lines[post.id] = StopLine(post.stop_line, (x, y), round(z, 1), post.kind, int(row["signal"]))
    return {lane: lines[post.id] for lane, post in posts.items()}


def road_shapes(road_map: RoadMap, spots: Floats) -> RoadShapes:
    """The roads in sight of one of the (n, 2) spots."""
    roads = road_map.roads
    distances, _ = KDTree(spots).query(beside(roads.points, 0.0), distance_upper_bound=IN_SIGHT)
    in_sight = np.isfinite(distances)
    lanes = np.unique(roads.points["lane"][in_sight]).tolist()
    pieces: list[RoadPiece] = []
    junctions = defaultdict(list)
    for lane in lanes:
        row = roads.lanes[lane]
        end = row["first_point"] + row["point_count"]
        for start in range(row["first_point"], end - 1, PIECE_POINTS):
            part = slice(start, min(start + PIECE_POINTS + 1, end))
            if in_sight[part].any():
                pieces.append(_piece(lane, row, roads.points[part]))
                if row["junction"] >= 0:
                    junctions[row["junction"]].append(pieces[-1])
    for connectors in junctions.values():
        pieces += _slivers(connectors)
    by_lane = stop_lines_of(road_map)
    return RoadShapes(pieces, list({id(by_lane[lane]): by_lane[lane] for lane in lanes if lane in by_lane}.values()))


def _piece(number: int, lane: Table, points: Table) -> RoadPiece:
    half, inner = points["half_width"], "left" if lane["kerb_side"] < 0 else "right"
    outline, solid, broken = [], [], []
    for side, sign in (("left", 1), ("right", -1)):
        paved = np.clip(points[f"room_{side}"], half, half + SHOULDER)
        outline.append(_simplified(beside(points, sign * paved))[::sign])
        neighbour = lane["oncoming"] if side == inner and lane[side] < 0 else lane[side]
        # Two lanes side by side share a line, which one of them draws. Oncoming lanes may differ in extent.
        if lane["junction"] < 0 and not lane[side] > number:
            edge, is_solid = beside(points, sign * half), points[f"solid_{side}"] | (neighbour < 0)
            solid += [_simplified(edge[run]) for run in _runs(is_solid)]
            if lane[side] >= 0 or neighbour < number:
                broken += [_simplified(edge[run]) for run in _runs(~is_solid)]
    return RoadPiece(round(float(points["z"].mean()), 1), np.concatenate(outline), solid, broken)


def _slivers(connectors: list[RoadPiece]) -> list[RoadPiece]:
    """Pieces of asphalt for the small holes that a junction's connecting lanes leave between them."""
    whole = shapely.union_all([shapely.Polygon(piece.surface).buffer(0.1, quad_segs=1) for piece in connectors])
    holes = (shapely.Polygon(ring) for part in shapely.get_parts(whole) for ring in part.interiors)
    outlines = (hole.buffer(0.2, quad_segs=1).exterior for hole in holes if hole.area < ISLAND)
    return [RoadPiece(connectors[0].z, _simplified(shapely.get_coordinates(outline)), [], []) for outline in outlines]


def _simplified(line: Floats, tolerance: float = TOLERANCE) -> Floats:
    return shapely.get_coordinates(shapely.simplify(shapely.linestrings(line), tolerance, preserve_topology=False))


def _runs(flags: NDArray[np.bool_]) -> list[slice]:
    """The stretches of two or more consecutive true flags."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return [slice(start, end) for start, end in zip(changes[::2], changes[1::2], strict=True) if end - start > 1]


@dataclass(frozen=True)
class Pin:
    number: int
    anchor: str
    tone: str
    x: float
    y: float
    where: str = ""  # as in its replay's entry, if others share its number


@dataclass(frozen=True)
class PlacedPin:
    """A pin's position, in the picture's units."""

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
    ruler: tuple[int, float]  # the scale bar: a round number of metres, and its length in the picture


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
        return "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in _simplified(place(spots), 0.3).tolist())

    spots = [(x, y) for pin in pins for x, y in [place((pin.x, pin.y)).round(1).tolist()]]
    heads = _spread(spots[:MAX_NUMBERED], height, ruler * scale)
    placed = [PlacedPin(*each) for each in zip_longest(pins, spots, heads)]
    roads = "".join(line(road_map.centre_line(lane)) for lane in range(len(road_map.lane_ids)))
    return Overview(road_map.name, height, roads, "".join(map(line, routes)), placed, (ruler, ruler * scale))


def _spread(spots: Sequence[tuple[float, float]], height: int, ruler: float) -> list[tuple[float, float]]:
    """For each pin in turn, the nearest place for its number that is clear of earlier ones and of the scale bar."""
    edge, heads = PIN_SPACING / 2, []
    free = (np.arange(edge, WIDTH - edge, 4.0)[:, None] + 1j * np.arange(edge, height - edge, 4.0)).ravel()
    free = free[(free.real > 24 + ruler) | (free.imag < height - 42)]
    for x, y in spots:
        head = free[np.abs(free - complex(x, y)).argmin()]
        heads.append((float(head.real), float(head.imag)))
        free = free[np.abs(free - head) >= PIN_SPACING]
    return heads


def name_place(road_map: RoadMap, place: str | None, x: float, y: float) -> str:
    """The place in words. A road and a junction can have the same id, so the nearer is meant."""
    points = road_map.roads.points[_point_places(road_map) == place]
    if not len(points):
        return "off the road"
    lane = points["lane"][np.hypot(points["x"] - x, points["y"] - y).argmin()]
    return f"in junction {place}" if road_map.roads.lanes["junction"][lane] >= 0 else f"on road {place}"


@lru_cache(maxsize=8)
def _point_places(road_map: RoadMap) -> NDArray[np.str_]:
    return np.array(road_map.lane_places)[road_map.roads.points["lane"]]
