"""The curves under a replay, and the times that are marked on them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdsim.jit import Floats
from hdsim.recording.episode import CURVES_FILE, Episode
from hdsim_scenarios.gauges import EVERYBODY, Point
from hdsim_scenarios.report.moments import Moment
from hdsim_scenarios.report.tracks import Track, gaps
from hdsim_scenarios.report.viewpoint import Viewpoint


@dataclass(frozen=True)
class Curve:
    name: str
    tone: str  # a track's role, or ghost, perceived or ink
    values: Floats  # by step; NaN leaves a hole
    driver: int | None = None  # it is shown only with this driver's viewpoint


@dataclass(frozen=True)
class Chart:
    """The player draws every chart of a clip, whatever its name."""

    name: str
    unit: str
    curves: list[Curve]


@dataclass(frozen=True)
class Mark:
    name: str
    tone: str
    t: float
    until: float | None = None  # the end of a span


def encounter_charts(
    pair: Sequence[Track], steps: int, viewpoints: Sequence[Viewpoint], ghost: Floats | None
) -> list[Chart]:
    boxes = {track.id: track.padded(steps) for track in pair}
    speeds = [Curve(track.name, track.role, np.abs(boxes[track.id][:, -1])) for track in pair]
    if ghost is not None:
        speeds.append(Curve("careful driver", "ghost", np.abs(ghost[:, -1])))
    if len(pair) < 2:
        return [Chart("Speed", "m/s", speeds)]
    distances = [Curve("true", "ink", gaps(*boxes.values()))]
    for view in viewpoints:
        for own, other in (pair, pair[::-1]):
            if view.driver == own.id and other.id in view.boxes:
                seeming = gaps(boxes[own.id], view.boxes[other.id])
                distances.append(Curve(f"as it seemed to {own.name}", "perceived", seeming, own.id))
    return [Chart("Speed", "m/s", speeds), Chart("Gap", "m", distances)]


def overall_charts(tracks: dict[int, Track], steps: int) -> list[Chart]:
    sums, counts = np.zeros((2, 2, steps))
    for track in tracks.values():
        if track.kind not in ("pedestrian", "obstacle"):
            own = int(track.role == "stack"), slice(track.first, track.first + len(track.boxes))
            sums[own] += np.abs(track.boxes[:, -1])
            counts[own] += 1
    means = sums / np.where(counts > 0, counts, np.nan)
    curves = [Curve("mean of the traffic", "bystander", means[0]), Curve("the stack", "stack", means[1])]
    return [Chart("Speed", "m/s", [curve for curve in curves if not np.isnan(curve.values).all()])]


def recorded_charts(episode: Episode, times: Sequence[float], actors: Sequence[int]) -> list[Chart]:
    """What the episode's gauges noted about those actors."""
    if not (episode.folder / CURVES_FILE).exists():
        return []
    series, charts = defaultdict(list), defaultdict(list)
    with episode.reading(CURVES_FILE):
        shown = episode.table(CURVES_FILE, where=("actor", lambda about: np.isin(about, [*actors, EVERYBODY])))
        for point in (Point(**row) for row in shown.to_pylist()):
            series[point.chart, point.unit, point.curve, point.tone, point.actor].append((point.t, point.value))
        for (chart, unit, name, tone, _), points in series.items():
            noted_at, noted = np.array(points, float).T
            values = np.interp(times, noted_at, noted, left=np.nan, right=np.nan)
            if np.isfinite(values).any():
                charts[chart, unit].append(Curve(name, tone, np.where(np.isfinite(values), values, np.nan)))
    return [Chart(chart, unit, curves) for (chart, unit), curves in charts.items()]


def marks_of(
    events: Sequence[dict[str, Any]], moment: Moment | None, tracks: dict[int, Track], start: float, end: float
) -> list[Mark]:
    alarms = [event for event in events if event["kind"] == "alarm" and start <= event["t"] <= end]
    marks = [Mark("handed over" if alarm["hand_over"] else "alarm", "stack", alarm["t"]) for alarm in alarms]
    if moment is None:
        crashes = (event["t"] for event in events if event["kind"] == "collision")
        return marks + [Mark("crash", "bad", t) for t in crashes if start <= t <= end]
    times = (
        ("nearest" if moment.closing_speed is None else "impact", "bad", moment.t),
        ("hazard visible", "warn", moment.evidence.get("hazard_t")),
        ("last takeover", "ghost", moment.evidence.get("last_takeover_t")),
    )
    marks = [Mark(name, tone, t) for name, tone, t in times if t is not None and t >= start] + marks
    for event in events:
        if event["kind"] == "lapse" and (actor := event["actors"][0]) in moment.drivers and actor in tracks:
            since, until = max(event["t"], start), min(event["t"] + event["duration"], moment.t)
            if since < until:
                marks.append(Mark(f"lapse of {tracks[actor].name}", "perceived", float(since), until))
    return marks
