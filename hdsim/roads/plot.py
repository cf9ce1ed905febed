"""Draws a map with matplotlib: road surface and markings, and for `hdsim map plot` right of way, signs and lights."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hdsim.errors import InputError, suggest
from hdsim.io.files import replacing
from hdsim.jit import Floats, Table
from hdsim.roads.road_map import RoadMap, beside
from hdsim.roads.tables import FAR, FORK, LIGHT, STOP_SIGN, UNCONTROLLED, YIELD_SIGN

ASPHALT, RAISED_ASPHALT, MARKING = "#c9ccd1", "#b4b8bf", "#ffffff"

Window = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax

_RAISED = 4.0  # m above the lowest road in view from which a lane is drawn over the others
_BORDER = 15.0  # m
_VERGE = 4.0  # m of asphalt drawn beside a connector

FORMATS = ("png", "svg", "pdf")

_PATHS = {"lane": "#5b6470", "has priority": "#0072b2", "gives way": "#e69f00", "lane ends": "#cc79a7"}
_SIGNS = {STOP_SIGN: ("stop sign", "8", "#d62728"), YIELD_SIGN: ("yield sign", "v", "#f0e442")}
_PHASES = ("#009e73", "#7b3294", "#8c510a", "#17becf", "#000000")


def draw_roads(axes: Axes, road_map: RoadMap, window: Window | None = None) -> None:
    """Draw the road surface and markings at z-orders below 1, and set the axes' limits and an equal aspect."""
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
        # A connector's `room_left` and `room_right` span verges and islands too, so they are capped.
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


def plot_map(road_map: RoadMap, path: Path, window: Window | None = None) -> None:
    suffix = path.suffix.lower().lstrip(".")
    if suffix not in FORMATS:
        raise InputError(f"'{path}' must end in one of: {', '.join(FORMATS)}.")
    figure = Figure(figsize=(12, 12), layout="constrained")
    axes = figure.subplots()
    draw_roads(axes, road_map, window)
    (xmin, xmax), (ymin, ymax) = axes.get_xlim(), axes.get_ylim()
    lanes, extent = lanes_in_view(road_map, (xmin, ymin, xmax, ymax)), max(xmax - xmin, ymax - ymin)
    weight = float(np.clip(250 / extent, 0.35, 2.0))
    handles = _draw_paths(axes, road_map, lanes, weight) + _draw_controls(axes, road_map, lanes, weight)
    _draw_arrows(axes, road_map, lanes, extent)
    axes.set(title=road_map.name, xlabel="x (m)", ylabel="y (m)")
    axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    try:
        with replacing(path) as scratch:
            figure.savefig(scratch, format=suffix, dpi=150, bbox_inches="tight")
    except OSError as error:
        raise InputError(f"'{path}' cannot be written: {error.strerror}.") from None


def junction_window(road_map: RoadMap, junction_id: str) -> Window:
    """The window that shows a junction and the ends of its arms."""
    if junction_id not in road_map.junction_ids:
        hint = suggest(junction_id, road_map.junction_ids[:50])
        raise InputError(f"'{road_map.name}' has no junction '{junction_id}'. {hint}")
    lanes, points = road_map.roads.lanes, road_map.roads.points
    inside = points[lanes["junction"][points["lane"]] == road_map.junction_ids.index(junction_id)]
    return inside["x"].min() - 20, inside["y"].min() - 20, inside["x"].max() + 20, inside["y"].max() + 20


def _role(road_map: RoadMap, lane: int) -> str:
    row, conflicts = road_map.roads.lanes[lane], road_map.roads.conflicts_of(lane)
    conflicts = conflicts[~conflicts["large"] & conflicts["together"] & (conflicts["kind"] != FORK)]
    if not conflicts["has_priority"].all():
        return "gives way"
    if len(conflicts) or row["junction"] >= 0:
        return "has priority"
    return "lane ends" if row["merge_by"] < FAR and not row["next_count"] else "lane"


def _draw_paths(axes: Axes, road_map: RoadMap, lanes: Table, weight: float) -> list[Line2D]:
    paths = defaultdict[str, list[Floats]](list)
    for lane in lanes:
        paths[_role(road_map, lane)].append(road_map.centre_line(lane)[:, :2])
    shown = {role: colour for role, colour in _PATHS.items() if role in paths}
    for role, colour in shown.items():
        width = 0.6 * weight if role == "lane" else weight
        axes.add_collection(LineCollection(paths[role], colors=colour, linewidths=width))
    return [Line2D([], [], color=colour, label=role) for role, colour in shown.items()]


def _draw_controls(axes: Axes, road_map: RoadMap, lanes: Table, weight: float) -> list[Line2D]:
    table, signals = road_map.roads.lanes, road_map.roads.signals
    marks = defaultdict[tuple[str, str, str], list[Floats]](list)
    for lane in lanes[table["control"][lanes] > 0]:
        if table["control"][lane] == LIGHT:
            signal = signals[table["signal"][lane]]
            starts = np.unique(signals["green_start"][signals["junction"] == signal["junction"]])
            phase = int(starts.searchsorted(signal["green_start"])) if signal["junction"] >= 0 else 0
            style = (f"light, phase {phase + 1}", "o", _PHASES[phase % len(_PHASES)])
        else:
            style = _SIGNS[table["control"][lane]]
        marks[style].append(stop_line(road_map, lane).mean(axis=0))
    handles = []
    for (label, marker, colour), places in sorted(marks.items()):
        look = {"marker": marker, "color": colour, "linestyle": "", "markeredgecolor": "black", "markeredgewidth": 0.3}
        axes.plot(*np.transpose(places), markersize=2 + 4 * weight, **look)  # type: ignore[arg-type]
        handles.append(Line2D([], [], label=label, **look))  # type: ignore[arg-type]
    return handles


def _draw_arrows(axes: Axes, road_map: RoadMap, lanes: Table, extent: float) -> None:
    """Draw an arrow at the middle of each lane outside junctions, and one near each end of a long one."""
    rows = road_map.roads.lanes[lanes]
    rows = rows[rows["junction"] < 0]
    long = rows[rows["length"] > 80]
    places = [
        rows["first_point"] + rows["point_count"] // 2,
        long["first_point"] + 10,
        long["first_point"] + long["point_count"] - 11,
    ]
    points, size = road_map.roads.points[np.concatenate(places)], max(extent / 250, 1.2)
    axes.quiver(
        *(points[field] for field in ("x", "y", "cos", "sin")),
        color=_PATHS["lane"],
        units="xy",
        scale=1 / size,
        width=size / 5,
        headlength=5,
        headaxislength=4,
        headwidth=4,
        pivot="middle",
        zorder=2,
    )
