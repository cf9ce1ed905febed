"""A plot of what happened before a crash. It shows no type, verdict or cause, so that these can be labelled from it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.transforms import Bbox

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Floats, Record, Table
from hdsim.metrics.crash_types import sideways_travel
from hdsim.roads.plot import draw_roads, stop_line
from hdsim.roads.tables import LIGHT, STOP_SIGN
from hdsim_evaluation.verdicts.crash import Crash, reconstruct, watched_forks
from hdsim_evaluation.verdicts.paths import positions
from hdsim_evaluation.verdicts.road_user import RoadUserTrack
from hdsim_evaluation.verdicts.rules import KMH
from hdsim_sim.perceived import replay_perception
from hdsim_sim.record import EpisodeRecord

SHOWN = 8.0  # s before the impact
MOMENTS = (8.0, 6.0, 5.0, 4.0, 3.0, 2.5, 2.0, 1.5, 1.0, 0.5, 0.1)  # s before the impact
LEGEND = "Blue: the stack, and its route. Orange: the other. Filled: just before contact. Numbers: s to impact."
STACK, OTHER, REST = "#0057d9", "#e0400b", "#777777"
LIGHT_COLOURS = ("#11a03a", "#f5b400", "#d00000")

Bands = dict[str, list[str | None]]  # by label, a colour or none for each tick


def _box(axes: Axes, row: Record, colour: str, filled: bool) -> None:
    """A vehicle's outline, with a pointed nose."""
    outline = 0.5 * (row["length"] * np.array([-1, 0.7, 1, 0.7, -1]) + 1j * row["width"] * np.array([1, 1, 0, -1, -1]))
    corners = complex(row["x"], row["y"]) + outline * np.exp(1j * row["heading"])
    look = {"edgecolor": colour, "facecolor": colour if filled else "none", "alpha": 0.75, "zorder": 3}
    axes.add_patch(Polygon(np.column_stack([corners.real, corners.imag]), **look))  # type: ignore[arg-type]


def _from_above(axes: Axes, episode: EpisodeRecord, crash: Crash, moments: Floats, least: float) -> None:
    """`moments` are seconds before the impact."""
    ticks = crash.impact - 1 - np.rint(moments / crash.dt)
    rows = crash.rows[np.isin(crash.rows["tick"], ticks)]
    spots = positions(rows[np.isin(rows["id"], (EGO_ID, crash.other_id))])
    middle = complex(spots.real.min() + spots.real.max(), spots.imag.min() + spots.imag.max()) / 2
    half = max(np.ptp(spots.real), np.ptp(spots.imag), least) / 2 + 6.0
    draw_roads(axes, episode.road_map, (middle.real - half, middle.imag - half, middle.real + half, middle.imag + half))
    for row in rows:
        colour = {EGO_ID: STACK, crash.other_id: OTHER}.get(int(row["id"]), REST)
        back = (crash.impact - 1 - row["tick"]) * crash.dt
        if colour != REST or back in (0.0, moments.max()):
            _box(axes, row, colour, back == 0.0)
            if back:
                axes.text(row["x"], row["y"], f"-{back:g}", color=colour, size=8, zorder=4, clip_on=True)
    assert episode.route is not None
    axes.plot(*episode.route.points[:, :2].T, color=STACK, linewidth=0.8, linestyle="dotted")
    for track, colour in ((crash.stack, STACK), (crash.other, OTHER)):
        axes.plot(track.rows["x"], track.rows["y"], color=colour, linewidth=0.6)
        for line in track.lines:
            x, y = stop_line(episode.road_map, line.lane).T
            axes.plot(x, y, color=colour, linewidth=2.5)
            name = {LIGHT: "light", STOP_SIGN: "STOP"}.get(line.control, "yield")
            axes.text(x[0], y[0], name, color=colour, size=8, weight="bold", clip_on=True)


def _times(crash: Crash, rows: Table) -> Floats:
    return np.asarray((rows["tick"] - crash.impact) * crash.dt)


def _stop_line_band(crash: Crash, track: RoadUserTrack, who: str) -> Bands:
    ahead = [line for line in track.lines if line.to_go[-1] > -60.0 and line.to_go.min() < 40.0]
    if not ahead:
        return {}
    line, ticks = min(ahead, key=lambda each: abs(each.to_go[-1] + 10.0)), range(len(track.rows))
    bands: Bands = {f"{who} past its line": ["black" if m < -0.3 else None for m in line.to_go]}
    if line.control == LIGHT:
        bands[f"{who}'s light"] = [LIGHT_COLOURS[track.light(line.signal, tick)] for tick in ticks]
    return bands


def _bands(axes: Axes, episode: EpisodeRecord, crash: Crash) -> None:
    flags = {"other in stack's sensors": crash.seen, "other's indicator on": crash.other.rows["indicator"] != 0}
    if (view := replay_perception(episode, [(crash.other_id, crash.other.rows["tick"].tolist())])[0]) is not None:
        flags["other's eyes off road"] = view.eyes_off
        flags["other overlooks stack"] = view.overlooked.get(EGO_ID, view.eyes_off & False)
        flags["other misplaces its lane"] = np.abs(view.lane_offset) > 0.5
    bands: Bands = {name: ["black" if on else None for on in values] for name, values in flags.items()}
    bands |= _stop_line_band(crash, crash.other, "other") | _stop_line_band(crash, crash.stack, "stack")
    for number, colours in enumerate(bands.values()):
        for colour in set(filter(None, colours)):
            on = np.flatnonzero([each == colour for each in colours]) - len(colours)
            axes.broken_barh([(tick * crash.dt, crash.dt) for tick in on], (number - 0.35, 0.7), color=colour)
    axes.set(yticks=range(len(bands)), yticklabels=list(bands), ylim=(-0.6, len(bands) - 0.4), xlabel="s to impact")


def _table(axes: Axes, crash: Crash) -> None:
    moments = [seconds for seconds in MOMENTS if crash.ticks(seconds) <= crash.last + 1]
    at, view = [-max(crash.ticks(seconds), 1) for seconds in moments], crash.ahead
    own, other = crash.stack.rows, crash.other.rows
    behind = 2.0 * view.ahead - view.gap  # m from the stack's tail to the other, negative
    figures = {
        "stack, km/h": own["speed"][at] * KMH,
        "stack, m/s²": own["accel"][at],
        "other, km/h": other["speed"][at] * KMH,
        "other, m/s²": other["accel"][at],
        "stack to the place of impact, m": (crash.stack.path.along[-1] - crash.stack.path.along)[at],
        "other to the place of impact, m": (crash.other.path.along[-1] - crash.other.path.along)[at],
        "other ahead (-: behind), m": (np.maximum(view.gap, 0.0) + np.minimum(behind, 0.0))[at],
        "other clear of stack's path, m": view.clearance[at],
        "angle of headings, °": np.degrees(np.abs(np.angle(np.exp(1j * (own["heading"][at] - other["heading"][at]))))),
    }
    cells = [[f"{value:.1f}" for value in values] for values in figures.values()]
    columns = [f"-{seconds:g} s" for seconds in moments]
    table = axes.table(cells, rowLabels=list(figures), colLabels=columns, bbox=Bbox.unit())
    table.auto_set_font_size(False)
    axes.axis("off")


def _title(episode: EpisodeRecord, crash: Crash) -> str:
    lanes, other = crash.stack.roads.lanes[crash.stack.rows["lane"][-1]], crash.other.rows[-1]
    side = "left" if lanes["kerb_side"] > 0 else "right"
    hit = next(it for it in episode.events if it["kind"] == "collision" and it["actors"] == [EGO_ID, crash.other_id])
    driver = "no driver" if hit["styles"][1] == "none" else "a driver"
    limit, weather = crash.stack.lane_points["limit"][-1] * KMH, episode.summary["settings"]["weather"]
    facts = [f"{episode.road_map.name}, traffic keeps {side}", f"limit {limit:.0f}", f"{weather} weather"]
    facts.append(f"other: {crash.name}, {other['length']:.1f} m, {driver}")
    if crash.meeting is not None and crash.meeting[1]["together"]:
        first = "stack" if crash.meeting[1]["has_priority"] else "other"
        facts.append(f"where their lanes meet, the {first} has priority")
    return f"{'; '.join(facts)}\n{LEGEND}"


def plot_crash(episode: EpisodeRecord, t: float, other: int) -> Figure:
    crash = reconstruct(episode, watched_forks(episode), t, other)
    figure = Figure(figsize=(15, 9.5), layout="constrained")
    layout = [["wide", "speed"], ["wide", "aside"], ["near", "bands"], ["near", "table"]]
    axes = figure.subplot_mosaic(layout, width_ratios=(1, 1.5), height_ratios=(4, 3, 4, 5))  # type: ignore[arg-type]
    _from_above(axes["wide"], episode, crash, np.arange(0.0, 5.0), 40.0)
    _from_above(axes["near"], episode, crash, np.array([0.0, 0.5, 1.0]), 12.0)
    for track, colour in ((crash.stack, STACK), (crash.other, OTHER)):
        times, rows = _times(crash, track.rows), track.rows
        axes["speed"].plot(times, rows["speed"] * KMH, color=colour)
        if track.drives:
            shown = rows[times >= -SHOWN]
            axes["aside"].plot(_times(crash, shown), sideways_travel(shown) + shown["d"][0], color=colour)
    _table(axes["table"], crash)
    _bands(axes["bands"], episode, crash)
    for name, label in {"speed": "km/h", "aside": "m left of own lane's centre", "bands": ""}.items():
        axes[name].set(xlim=(-SHOWN, 0.0), ylabel=label, xticks=np.arange(-SHOWN, 0.1, 0.5))
        axes[name].grid(alpha=0.4)
    low, high = axes["aside"].get_ylim()
    axes["aside"].set_ylim(min(low, -1.0), max(high, 1.0))
    axes["speed"].set_ylim(bottom=min(axes["speed"].get_ylim()[0], 0.0))
    figure.suptitle(_title(episode, crash), size=11)
    return figure
