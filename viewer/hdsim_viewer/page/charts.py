"""The time-series charts under a replay, such as speed and gap, and the events that are marked on them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdsim.jit import Floats
from hdsim.recording.files import CURVES_FILE
from hdsim_sim.hooks import EVERYBODY, Point
from hdsim_sim.record import EpisodeRecord
from hdsim_viewer.page.facts import KMH
from hdsim_viewer.page.moments import Moment, all_collisions, near_miss_moments, stack_collisions, violation_moments
from hdsim_viewer.page.tracks import Ghost, Track, gaps
from hdsim_viewer.page.viewpoint import Viewpoint


@dataclass(frozen=True)
class Curve:
    name: str
    tone: str  # its colour: a track's role, or ghost, perceived or ink
    values: Floats  # by step, and no further than is known; NaN leaves a hole
    driver: int | None = None  # it is shown only with this driver's viewpoint


@dataclass(frozen=True)
class Chart:
    """One chart of a clip. The player draws every chart, whatever its name."""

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
    pair: Sequence[Track], steps: int, viewpoints: Sequence[Viewpoint], ghost: Ghost | None
) -> list[Chart]:
    boxes = {track.id: track.padded(steps) for track in pair}
    speeds = [Curve(track.name, track.role, KMH * np.abs(boxes[track.id][:, -1])) for track in pair]
    if ghost:
        speeds.append(Curve("reference driver", "ghost", KMH * np.abs(ghost.speeds)))
    if len(pair) < 2:
        return [Chart("Speed", "km/h", speeds)]
    distances = [Curve("true", "ink", gaps(*boxes.values()))]
    for view in viewpoints:
        for own, other in (pair, pair[::-1]):
            if view.driver == own.id and other.id in view.boxes:
                seeming = gaps(boxes[own.id], view.boxes[other.id])
                distances.append(Curve(f"as it seemed to {own.name}", "perceived", seeming, own.id))
    if ghost and ghost.other is not None:
        distances.append(Curve("the reference driver's", "ghost", gaps(ghost.boxes, ghost.other)))
    return [Chart("Speed", "km/h", speeds), Chart("Gap", "m", distances)]


def overall_charts(tracks: dict[int, Track], steps: int) -> list[Chart]:
    sums, counts = np.zeros((2, 2, steps))
    for track in tracks.values():
        if track.kind not in ("pedestrian", "obstacle"):
            own = int(track.role == "stack"), slice(track.first, track.first + len(track.boxes))
            sums[own] += np.abs(track.boxes[:, -1])
            counts[own] += 1
    means = KMH * sums / np.where(counts > 0, counts, np.nan)
    curves = [Curve("mean of the traffic", "bystander", means[0]), Curve("the stack", "stack", means[1])]
    curves += [
        Curve(track.called or track.name, track.role, KMH * np.abs(track.padded(steps)[:, -1]))
        for track in tracks.values()
        if track.role == "other"
    ]
    return [Chart("Speed", "km/h", [curve for curve in curves if not np.isnan(curve.values).all()])]


def recorded_charts(episode: EpisodeRecord, times: Sequence[float], actors: Sequence[int]) -> list[Chart]:
    """The curves that the episode's probes recorded about those actors."""
    if not episode.has_table(CURVES_FILE):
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


def _mark_name(moment: Moment) -> str:
    return "impact" if moment.is_collision else "nearest" if len(moment.actors) > 1 else moment.title.lower()


def ghost_marks(ghost: Ghost | None, times: Sequence[float]) -> list[Mark]:
    if not ghost or ghost.other is None:
        return []
    apart = np.nan_to_num(gaps(ghost.boxes, ghost.other), nan=np.inf)
    return [Mark("least gap", "ghost", times[int(apart.argmin())])] if 0.0 < apart.min() < np.inf else []


def overall_marks(episode: EpisodeRecord, encounters: dict[str, Moment]) -> list[Mark]:
    """The marks of a clip that is about no one moment. The most important come first, and so are sure of a label."""
    own = stack_collisions(episode)
    other = ("crash in the traffic", "bystander") if episode.route else ("crash", "bad")
    return [
        *(Mark("crash", "bad", event["t"]) for event in own),
        *(Mark(f"encounter with {called}", "other", moment.t) for called, moment in encounters.items()),
        *(Mark(moment.title.lower(), "bad", moment.t) for moment in violation_moments(episode)),
        *(Mark("near miss", "warn", moment.t) for moment in near_miss_moments(episode)),
        *(Mark(*other, event["t"]) for event in all_collisions(episode) if event not in own),
    ]


def marks_of(
    events: Sequence[dict[str, Any]], moment: Moment | None, tracks: dict[int, Track], start: float, end: float
) -> list[Mark]:
    alarms = [event for event in events if event["kind"] == "alarm" and start <= event["t"] <= end]
    marks = [Mark("handed over" if alarm["hand_over"] else "alarm", "stack", alarm["t"]) for alarm in alarms]
    if moment is None:
        return marks
    times = (
        (_mark_name(moment), "bad", moment.t),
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
