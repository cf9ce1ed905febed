"""Who is to blame for an episode that ran out of time: other traffic, or a stack that stood with a free road."""

import math

import numpy as np
import scipy
from numpy.typing import NDArray

from hdsim.jit import Floats
from hdsim.measures.referee import BLOCKED_SECONDS
from hdsim.measures.tracks import OTHER_LEVEL, Track
from hdsim.recording.episode import Episode
from hdsim.roads.locate import pose_at
from hdsim.roads.tables import GREEN, LIGHT, Roads
from hdsim.routes.route import Route

SAMPLE = 0.5  # s
CRAWLING = 1.5  # m/s; the Leaderboard's time limits allow about this mean speed
IN_THE_WAY = 15.0  # m ahead of the bumper
JUNCTION_EXIT = 8.0  # m beyond a junction that must be free before entering it
ROOM = 0.5  # m beside the stack's vehicle; twice that in a junction
ON_THE_LINE = 1.8  # m from the middle of a lane's stop line
ACROSS = math.radians(30)  # to the route; others that move along it are leaving, and are not in the way
GAP_NEEDED = 5.0  # s for which the way must stay free of traffic across it
DAWDLING = 5.0  # s; a shorter stand with a free road is a stop at a sign, or a slow start
TOLERATED = 0.25  # of the time for which traffic held it up

Mask = NDArray[np.bool_]


def blocked_by(episode: Episode, own: Track, others: Track) -> str | None:
    """`traffic`, `stack`, or None if it neither stood for long nor ran out of time. `others` is in order of time."""
    status, route = episode.summary["status"], episode.route
    if status not in ("blocked", "timeout") or route is None:
        return None
    dt = episode.summary["settings"]["dt"]
    every = max(round(SAMPLE / dt), 1)
    first = max(len(own["t"]) - round(BLOCKED_SECONDS / dt), 0) if status == "blocked" else 0
    rows = np.arange(first, len(own["t"]), every)
    slow = np.abs(own["speed"][rows]) < CRAWLING
    held, at_red = np.zeros((2, len(rows)), bool)
    if slow.any():
        at_red[slow], held[slow] = _excuses(episode, route, own, others, rows[slow])
    held_s = float(held.sum()) * every * dt
    free_s = _long_spells(slow & ~held & ~at_red, every * dt)
    if free_s > TOLERATED * held_s:
        return "stack"
    return "traffic" if status == "blocked" or held_s >= 0.5 * (own["t"][-1] - own["t"][0]) > 0 else None


def _long_spells(mask: Mask, step: float) -> float:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    spells = (edges[1::2] - edges[::2]) * step
    return float(spells[spells >= DAWDLING].sum())


def _excuses(episode: Episode, route: Route, own: Track, others: Track, rows: NDArray[np.intp]) -> tuple[Mask, Mask]:
    """At each of the stack's rows: whether a light told it to wait, and if not, whether somebody was in its way."""
    spacing, goal = route.length / (len(route.points) - 1), len(route.points) - 1
    in_junction = episode.road_map.roads.lanes["junction"][route.point_lanes] >= 0
    times, stations = own["t"][rows], _stations(route, own, spacing)[rows]
    length, width = own["length"][0], own["width"][0]
    reach = round((0.5 * length + IN_THE_WAY) / spacing)
    at_red, held = _at_red(episode, route, times, stations, reach), np.zeros(len(rows), bool)
    for here in np.unique(stations[~at_red]).tolist():
        end = min(here + reach, goal)
        if in_junction[here : end + 1].any():
            last = here + int(np.flatnonzero(in_junction[here : end + 1])[0])
            last += int(np.argmin(np.append(in_junction[last:], False)))
            end = max(end, min(last + round(JUNCTION_EXIT / spacing), goal))
        stretch = slice(min(here + round(0.25 * length / spacing), end), end + 1)
        there = (stations == here) & ~at_red
        t = times[there]
        meanwhile = slice(*np.searchsorted(others["t"], [t[0] - SAMPLE, t[-1] + GAP_NEEDED + SAMPLE]))
        present = {name: column[meanwhile] for name, column in others.items()}
        room = 0.5 * width + ROOM * (1 + in_junction[stretch])
        standing, crossing = _times_in_the_way(route, stretch, room, present)
        held[there] = _any_between(standing, t - SAMPLE, t + SAMPLE) | _any_between(crossing, t, t + GAP_NEEDED)
    return at_red, held


def _any_between(times: Floats, starts: Floats, ends: Floats) -> Mask:
    return np.searchsorted(times, ends, "right") > np.searchsorted(times, starts)


def _at_red(episode: Episode, route: Route, times: Floats, stations: NDArray[np.intp], reach: int) -> Mask:
    """Whether the next light, if it is within `reach` route points, was other than green."""
    at_red = np.zeros(len(times), bool)
    when, signals, states = episode.light_changes
    for line, signal in reversed(_lights(episode.road_map.roads, route)):
        facing, its = (stations <= line) & (line <= stations + reach), signals == signal
        shown = np.append(GREEN, states[its])[np.searchsorted(when[its], times[facing], "right")]
        at_red[facing] = shown != GREEN
    return at_red


def _stations(route: Route, own: Track, spacing: float) -> NDArray[np.intp]:
    """The route point reached at each row. It is sought just ahead of the last, as a route may cross itself."""
    stations, here, window = np.zeros(len(own["t"]), np.intp), 0, round(30.0 / spacing) + 1
    for row, (x, y) in enumerate(zip(own["x"].tolist(), own["y"].tolist(), strict=True)):
        if row == 0 or own["speed"][row] != 0.0:
            ahead = route.points[here : here + window]
            here += int(np.hypot(ahead[:, 0] - x, ahead[:, 1] - y).argmin())
        stations[row] = here
    return stations


def _lights(roads: Roads, route: Route) -> list[tuple[int, int]]:
    """The route point at each stop line of a light, and that light's number."""
    found = []
    for lane in roads.lanes[np.unique(route.point_lanes)]:
        if lane["control"] == LIGHT:
            x, y, *_ = pose_at(roads, lane, float(lane["stop_s"]), 0.0)
            near = np.flatnonzero(np.hypot(route.points[:, 0] - x, route.points[:, 1] - y) < ON_THE_LINE)
            found += [(station, int(lane["signal"])) for station in near.tolist()]
    return sorted(found)


def _times_in_the_way(route: Route, stretch: slice, room: Floats, others: Track) -> tuple[Floats, Floats]:
    """The times at which somebody stood on a stretch of the route, and at which somebody drove across it."""
    points = route.points[stretch]
    headings = np.arctan2(*np.gradient(route.points[:, 1::-1], axis=0)[stretch].T)
    middle = points[len(points) // 2]
    near = np.flatnonzero(np.hypot(others["x"] - middle[0], others["y"] - middle[1]) < len(points) + 10.0)
    x, y, z, heading, speed, length, width, t = (
        others[name][near] for name in ("x", "y", "z", "heading", "speed", "length", "width", "t")
    )
    tree, on_it, across = scipy.spatial.KDTree(points[:, :2]), np.zeros(len(near), bool), np.zeros(len(near), bool)
    for share in (-0.5, -0.25, 0.0, 0.25, 0.5):  # discs along the box
        along = share * np.maximum(length - width, 0.0)
        distance, nearest = tree.query(np.column_stack([x + along * np.cos(heading), y + along * np.sin(heading)]))
        touches = (distance < room[nearest] + 0.5 * width) & (np.abs(z - points[nearest, 2]) < OTHER_LEVEL)
        on_it |= touches
        across |= touches & (np.cos(heading - headings[nearest]) < math.cos(ACROSS))
    standing = np.abs(speed) < CRAWLING
    return t[on_it & standing], t[across & ~standing]
