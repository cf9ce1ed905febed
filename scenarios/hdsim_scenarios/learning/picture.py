"""Renders an environment from above, the agent heading right: the truth and, outlined, what the agent perceives."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from hdsim.engine.kinds import EGO
from hdsim.engine.state import EMPTY, WRECK
from hdsim.jit import Floats, Record, Table
from hdsim.roads.road_map import RoadMap, beside
from hdsim.roads.tables import LIGHT_NAMES
from hdsim.stack.frame import ROUTE_POINTS
from hdsim_sim.simulation import Simulation
from hdsim_viewer.export.frames import TONES
from hdsim_viewer.page.map_shapes import OTHER_LEVEL, RoadShapes, road_shapes
from hdsim_viewer.page.tracks import corners

WIDTH, HEIGHT = 640, 400  # pixels
SCALE = 6.0  # pixels a metre
BEHIND = 0.3  # share of the width that is behind the agent
FINE = 2  # the picture is drawn this much larger and then reduced, for smooth edges
IN_VIEW = 105.0  # m to the middle of a piece of road that may show
DASH, DASH_PERIOD = 3.0, 9.0  # m of a lane marking's dash, and from one dash to the next


@lru_cache(maxsize=4)
def _roads(road_map: RoadMap) -> tuple[RoadShapes, Floats, list[list[Floats]]]:
    """The shapes, the middle of each piece, and its markings with the broken ones cut into dashes."""
    shapes = road_shapes(road_map, beside(road_map.roads.points[::20], 0.0))
    middles = np.array([piece.surface.mean(axis=0) for piece in shapes.pieces])
    dashes = ([dash for line in piece.broken for dash in _dashes(line)] for piece in shapes.pieces)
    return shapes, middles, [piece.solid + more for piece, more in zip(shapes.pieces, dashes, strict=True)]


def _dashes(line: Floats) -> Floats:
    along = np.concatenate([[0.0], np.cumsum(np.hypot(*np.diff(line, axis=0).T))])
    ends = np.arange(0.0, along[-1], DASH_PERIOD)[:, None] + [0.0, DASH]
    return np.stack([np.interp(ends, along, axis) for axis in line.T], axis=-1)


def _outlines(things: Table) -> Floats:
    return corners(np.column_stack([things[name] for name in ("x", "y", "heading", "length", "width")]))


def draw(simulation: Simulation, agents: Collection[int], frame: Record, way: Floats) -> NDArray[np.uint8]:
    """The picture from above. `frame` and `way` are those of the agent that the view follows."""
    own, actors = frame["ego"], simulation.world.actors
    centre, cos, sin = np.array([own["x"], own["y"]]), np.cos(own["heading"]), np.sin(own["heading"])
    turn, origin = FINE * SCALE * np.array([[cos, sin], [sin, -cos]]), FINE * np.array([BEHIND * WIDTH, HEIGHT / 2])

    def pixels(points: Floats) -> list[float]:
        return ((points - centre) @ turn + origin).ravel().tolist()

    image = Image.new("RGB", (FINE * WIDTH, FINE * HEIGHT), TONES["ground"])
    pen = ImageDraw.Draw(image)
    shapes, middles, markings = _roads(simulation.road_map)
    near = np.flatnonzero(np.hypot(*(middles - centre).T) < IN_VIEW).tolist()
    for number in near:
        pen.polygon(pixels(shapes.pieces[number].surface), TONES["asphalt"])
    for number in near:
        for line in markings[number] if abs(shapes.pieces[number].z - own["z"]) < OTHER_LEVEL else ():
            pen.line(pixels(line), TONES["marking"], FINE)
    for stop in shapes.stop_lines:
        state = LIGHT_NAMES[simulation.world.lights[stop.signal]["state"]] if stop.kind == "light" else "marking"
        pen.line(pixels(stop.ends), TONES[state], 3 * FINE)
    if len(way) > 1:
        pen.line(pixels(way[:ROUTE_POINTS]), TONES["ghost"], FINE)
    present = actors[actors["status"] != EMPTY]
    labels = present[["id", "status", "kind"]].tolist()
    for (actor, status, kind), outline in zip(labels, _outlines(present), strict=True):
        tone = "red" if status == WRECK else "stack" if actor in agents else "other" if kind == EGO else "bystander"
        pen.polygon(pixels(outline), TONES[tone])
    for outline in _outlines(frame["objects"][: frame["object_count"]]):
        pen.line(pixels(outline[[0, 1, 2, 3, 0]]), TONES["perceived"], FINE)
    words = f"{simulation.tick * simulation.settings.dt:.1f} s   {3.6 * own['speed']:.0f} km/h"
    pen.text((12 * FINE, 10 * FINE), words, TONES["ink"], font_size=14 * FINE)
    return np.array(image.reduce(FINE))
