"""Draws a map's road surface, lane markings and stop lines on matplotlib axes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from hdsim.jit import Floats, Table
from hdsim.roads.road_map import RoadMap, beside
from hdsim.roads.tables import UNCONTROLLED

ASPHALT, RAISED_ASPHALT, MARKING = "#c9ccd1", "#b4b8bf", "#ffffff"

Window = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax

_RAISED = 4.0  # m above the lowest road in view from which a lane is drawn over the others
_BORDER = 15.0  # m
_VERGE = 4.0  # m of asphalt drawn beside a connector


def draw_roads(axes: Axes, road_map: RoadMap, window: Window | None = None) -> None:
    """Also sets the limits and an equal aspect. Everything drawn has a z-order below 1."""
    points = road_map.roads.points
    xmin, ymin, xmax, ymax = window or (
        points["x"].min() - _BORDER,
        points["y"].min() - _BORDER,
        points["x"].max() + _BORDER,
        points["y"].max() + _BORDER,
    )
    lanes = lanes_in_view(road_map, (xmin, ymin, xmax, ymax))
    heights = np.array([road_map.lane_points(lane)["z"].mean() for lane in lanes])
    raised = heights > heights.min(initial=np.inf) + _RAISED
    line_width = float(np.clip(100 / max(xmax - xmin, ymax - ymin), 0.3, 1.2))
    _draw_level(axes, road_map, lanes[~raised], ASPHALT, line_width, 0.1)
    _draw_level(axes, road_map, lanes[raised], RAISED_ASPHALT, line_width, 0.5)
    axes.set(xlim=(xmin, xmax), ylim=(ymin, ymax), aspect="equal")


def lanes_in_view(road_map: RoadMap, window: Window) -> Table:
    points = road_map.roads.points
    x, y = points["x"], points["y"]
    near = (x > window[0] - _BORDER) & (y > window[1] - _BORDER) & (x < window[2] + _BORDER) & (y < window[3] + _BORDER)
    return np.unique(points["lane"][near])


def stop_line(road_map: RoadMap, lane: int) -> Floats:
    """(2, 2) the ends of a lane's stop line."""
    row = road_map.roads.lanes[lane]
    point = road_map.lane_points(lane)[[round(row["stop_s"] / row["step"])] * 2]
    return beside(point, point["half_width"] * [1, -1])


def _draw_level(axes: Axes, road_map: RoadMap, lanes: Table, colour: str, line_width: float, zorder: float) -> None:
    surfaces, solid, broken, stop_lines = [], [], [], []
    for lane in lanes:
        row, points = road_map.roads.lanes[lane], road_map.lane_points(lane)
        # A connector's room is generous, and covers verges and islands.
        most = points["half_width"] + _VERGE if row["junction"] >= 0 else np.inf
        left, right = (np.minimum(points[side], most) for side in ("room_left", "room_right"))
        surfaces.append(np.concatenate([beside(points, left), beside(points, -right)[::-1]]))
        if row["control"] != UNCONTROLLED:
            stop_lines.append(stop_line(road_map, lane))
        if row["junction"] >= 0:
            continue
        inner, outer = ("left", "right")[:: -row["kerb_side"]]
        for side, edge in zip(("left", "right"), road_map.boundaries(lane), strict=True):
            shared = row[side] >= 0 or (side == inner and row["oncoming"] >= 0)
            drawn_by_another = row[side] >= 0 if side == outer else row["oncoming"] > lane
            if not drawn_by_another:
                is_solid = points[f"solid_{side}"] | (not shared)
                solid.append(np.where(is_solid[:, None], edge, np.nan))
                broken.append(np.where(is_solid[:, None], np.nan, edge))
    axes.add_collection(PolyCollection(surfaces, facecolors=colour, edgecolors=colour, linewidths=0.4, zorder=zorder))
    for lines, style, weight in ((solid, "solid", 1), (broken, (0, (5, 6)), 1), (stop_lines, "solid", 2)):
        look = {"colors": MARKING, "linestyles": [style], "linewidths": line_width * weight}
        axes.add_collection(LineCollection(lines, zorder=zorder + 0.1, **look))
