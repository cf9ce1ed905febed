"""Finds faults in traffic from its recorded trajectories, the map and the lights' recorded states.

It reads no events, and shares no code with the engine's search for lanes and collisions, so it is a second opinion.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.spatial import KDTree

from hdsim.jit import Floats, Table
from hdsim.recording.files import LIGHTS_FILE, TRAJECTORIES_FILE
from hdsim.roads.opendrive.geometry import cross_section
from hdsim.roads.opendrive.model import PAVED_TYPES
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT
from hdsim_sim.record import EpisodeRecord

FAULTS = {
    "collision": "collision",
    "off_road": "vehicle off the road",
    "red_light": "red light run",
    "standing": "actor standing too long",
    "removal": "removal except at a dead end",
    "teleport": "teleport",
}
COLUMNS = ["t", "id", "kind", "x", "y", "z", "heading", "speed", "length", "width"]

OTHER_LEVEL = 3.0  # m of height between things that cannot touch
LONGEST_STAND = 180.0  # s
CREEP = 1.0  # m; covering less in that time is still standing
JUMP = 0.5  # m farther in a step than the recorded speeds explain
END_MARGIN = 1.5  # m, on top of half a lane's width and one step, between a leaver's front and a dead end
ROWS_AT_ONCE = 200_000  # in the search for collisions
SPACING = 0.5  # m between samples of the surface; a place is on it if it is as near as this to one
HEIGHT_WEIGHT = 0.25  # scales heights, so that 2 m above or below is still the same level


@dataclass(frozen=True)
class Fault:
    """The first time that these actors showed this kind of fault."""

    kind: str
    t: float
    actors: tuple[int, ...]
    x: float
    y: float


@dataclass(frozen=True)
class TrafficCheck:
    faults: list[Fault]
    km: float  # driven by vehicles
    pedestrians: int
    obstacles: int


class _Tracks:
    """The rows, actor by actor. Places and directions are complex numbers."""

    def __init__(self, table: pa.Table, dt: float) -> None:
        order = np.lexsort((table["t"].to_numpy(), table["id"].to_numpy()))
        column = {name: table[name].to_numpy()[order] for name in COLUMNS if name != "kind"}
        self.dt, self.t, self.id, self.z = dt, column["t"], column["id"], column["z"]
        self.speed, self.length, self.width = np.abs(column["speed"]), column["length"], column["width"]
        self.on_foot, self.fixed = (
            pc.equal(table["kind"], kind).to_numpy()[order] for kind in ("pedestrian", "obstacle")
        )
        self.vehicle = ~self.on_foot & ~self.fixed
        self.tick = np.rint(self.t / dt).astype(np.int64)
        self.at, self.facing = column["x"] + 1j * column["y"], np.exp(1j * column["heading"].astype(float))
        self.front = self.at + 0.5 * self.length * self.facing
        self.first = np.diff(self.id, prepend=-1) != 0
        self.before = np.arange(len(order)) - ~self.first  # the actor's row before this one, if it has one
        moved = self.at - self.at[self.before]
        explained = np.maximum(self.speed, self.speed[self.before]) * dt + JUMP
        self.jumped = ~(np.abs(moved) <= explained) | (self.tick - self.tick[self.before] != ~self.first)
        self.moved = np.where(self.jumped, 0.0, moved)

    def faults(self, kind: str, *rows: Table) -> Iterator[Fault]:
        """`rows` has one array for each actor of a fault."""
        order = np.argsort(self.t[rows[0]], kind="stable")
        actors = np.sort(np.column_stack([self.id[own[order]] for own in rows]), axis=1)
        for group, place in zip(*np.unique(actors, axis=0, return_index=True), strict=True):
            row = rows[0][order[place]]
            yield Fault(kind, float(self.t[row]), tuple(group.tolist()), *_plane(self.at[[row]])[0].tolist())


def check_episode(episode: EpisodeRecord) -> TrafficCheck:
    trajectories, lights = episode.table(TRAJECTORIES_FILE, columns=COLUMNS), episode.table(LIGHTS_FILE)
    return check(trajectories, episode.road_map, lights, episode.settings.dt, episode.summary["simulated_s"])


def check(trajectories: pa.Table, road_map: RoadMap, lights: pa.Table, dt: float, end: float) -> TrafficCheck:
    """`lights` has a row for each change: t, signal, state. `end` is the time of the last state."""
    if not len(trajectories):
        return TrafficCheck([], 0.0, 0, 0)
    tracks = _Tracks(trajectories, dt)
    faults = [
        *tracks.faults("collision", *_collisions(tracks)),
        *tracks.faults("off_road", _off_road(tracks, road_map)),
        *tracks.faults("red_light", _red_lights(tracks, road_map, lights)),
        *tracks.faults("standing", _standing(tracks)),
        *tracks.faults("removal", _removals(tracks, road_map, end)),
        *tracks.faults("teleport", np.flatnonzero(tracks.jumped)),
    ]
    km = float(np.abs(tracks.moved[tracks.vehicle]).sum()) / 1000.0
    counts = (int((tracks.first & kind).sum()) for kind in (tracks.on_foot, tracks.fixed))
    return TrafficCheck(sorted(faults, key=lambda fault: fault.t), km, *counts)


def _plane(places: Table) -> Floats:
    return np.column_stack([places.real, places.imag])


def _tree(points: Floats) -> KDTree:
    return KDTree(points, balanced_tree=False, compact_nodes=False)


def _collisions(tracks: _Tracks) -> Table:
    """The colliding pairs of rows, (2, n). A circle round each actor's step is the broad phase."""
    middle = tracks.at - 0.5 * tracks.moved
    radius = 0.5 * (np.hypot(tracks.length, tracks.width) + np.abs(tracks.moved))
    reach, found = 2.0 * radius.max(), []
    by_tick = np.argsort(tracks.tick, kind="stable")
    ticks = tracks.tick[by_tick]
    for rows in np.split(by_tick, np.searchsorted(ticks, ticks[ROWS_AT_ONCE::ROWS_AT_ONCE])):
        points = np.column_stack([_plane(middle[rows]), 10.0 * reach * tracks.tick[rows]])
        a, b = rows[_tree(points).query_pairs(reach, output_type="ndarray").T]
        near = np.abs(middle[a] - middle[b]) < radius[a] + radius[b]
        near &= np.abs(tracks.z[a] - tracks.z[b]) < OTHER_LEVEL
        a, b = a[near], b[near]
        # People brush past each other and past standing things unharmed.
        rolling = tracks.vehicle[a] & (tracks.moved[a] != 0) | tracks.vehicle[b] & (tracks.moved[b] != 0)
        can_crash = rolling | (tracks.vehicle[a] | tracks.vehicle[b]) & ~tracks.on_foot[a] & ~tracks.on_foot[b]
        found.append(np.stack([a, b])[:, can_crash & _touched(tracks, a, b)])
    return np.concatenate(found, axis=1)


def _touched(tracks: _Tracks, a: Table, b: Table) -> Table:
    """Whether, at some moment of the step, the two boxes overlapped on each of their four axes."""
    apart, shift = tracks.at[a] - tracks.at[b], tracks.moved[a] - tracks.moved[b]
    earliest, latest = np.full(len(a), -1.0), np.zeros(len(a))  # in steps from now
    for axis in (tracks.facing[rows].conj() * turn for rows in (a, b) for turn in (1, 1j)):
        room = np.zeros(len(a))
        for rows in (a, b):
            turned = tracks.facing[rows] * axis
            room += 0.5 * (tracks.length[rows] * np.abs(turned.real) + tracks.width[rows] * np.abs(turned.imag))
        offset, rate = (apart * axis).real, (shift * axis).real
        rate[rate == 0.0] = 1e-30
        ends = (-room - offset) / rate, (room - offset) / rate
        earliest, latest = np.maximum(earliest, np.minimum(*ends)), np.minimum(latest, np.maximum(*ends))
    return earliest < latest


def _off_road(tracks: _Tracks, road_map: RoadMap) -> Table:
    rows = np.flatnonzero(tracks.vehicle & (tracks.first | tracks.jumped | (tracks.moved != 0)))
    places = np.column_stack([_plane(tracks.at[rows]), HEIGHT_WEIGHT * tracks.z[rows]])
    return rows[np.isinf(_surface(road_map).query(places, distance_upper_bound=SPACING)[0])]


def _on_lanes(road_map: RoadMap, lanes: Table, s: Floats) -> tuple[Table, Table, Table]:
    """The place, the direction and the map's nearest point at `s` along each of these LANE rows."""
    steps = np.clip(np.rint(s / lanes["step"]), 0, lanes["point_count"] - 1).astype(int)
    points = road_map.roads.points[lanes["first_point"] + steps]
    direction = points["cos"] + 1j * points["sin"].astype(float)
    return points["x"] + 1j * points["y"] + (s - steps * lanes["step"]) * direction, direction, points


def _close_pairs(tracks: _Tracks, rows: Table, places: Table, points: Table, reach: float) -> tuple[Table, Table]:
    """The rows whose fronts are within reach of a place at its level, and which place."""
    tree = _tree(_plane(places))
    rows = rows[np.isfinite(tree.query(_plane(tracks.front[rows]), distance_upper_bound=reach)[0])]
    pairs = _tree(_plane(tracks.front[rows])).sparse_distance_matrix(tree, reach, output_type="ndarray")
    rows, place = rows[pairs["i"]], pairs["j"]
    level = np.abs(tracks.z[rows] - points["z"][place]) < OTHER_LEVEL
    return rows[level], place[level]


def _red_lights(tracks: _Tracks, road_map: RoadMap, lights: pa.Table) -> Table:
    lanes = road_map.roads.lanes[road_map.roads.lanes["control"] == LIGHT]
    rows = np.flatnonzero(tracks.vehicle & (tracks.moved != 0))
    if not len(lanes) or not len(rows):
        return rows[:0]
    places, directions, points = _on_lanes(road_map, lanes, lanes["stop_s"])
    reach = points["half_width"].max() + 2.0 * np.abs(tracks.moved).max()
    rows, line = _close_pairs(tracks, rows, places, points, reach)
    now, then = ((tracks.front[at] - places[line]) / directions[line] for at in (rows, tracks.before[rows]))
    crossed = (then.real <= 0.0) & (now.real > 0.0) & (np.abs(now.imag) <= points["half_width"][line])
    crossed &= (tracks.facing[rows] / directions[line]).real > 0.5
    rows, signals = rows[crossed], lanes["signal"][line[crossed]]
    red = np.zeros(len(rows), bool)
    times, changed = lights["t"].to_numpy(), lights["signal"].to_numpy()
    to_red = pc.equal(lights["state"], "red").to_numpy()
    for signal in np.unique(signals):
        own, crossings = changed == signal, signals == signal
        latest = np.searchsorted(times[own], tracks.t[tracks.before[rows[crossings]]], "right")
        red[crossings] = np.concatenate([[False], to_red[own]])[latest]
    return np.setdiff1d(rows[red], rows[~red])  # where lights share a line, one that is not red is enough


def _standing(tracks: _Tracks) -> Table:
    lag = int(LONGEST_STAND / tracks.dt + 1e-6) + 1
    covered = np.cumsum(np.abs(tracks.moved))
    stood = (tracks.id[lag:] == tracks.id[:-lag]) & (covered[lag:] - covered[:-lag] < CREEP) & ~tracks.fixed[lag:]
    return np.flatnonzero(stood) + lag


def _removals(tracks: _Tracks, road_map: RoadMap, end: float) -> Table:
    """The last rows of actors removed away from a dead end. People on foot may leave anywhere, as into a house."""
    rows = np.flatnonzero(np.roll(tracks.first, -1) & (tracks.t < end - 0.5 * tracks.dt) & ~tracks.on_foot)
    lanes = road_map.roads.lanes[road_map.roads.lanes["dead_end"]]
    if not len(lanes) or not len(rows):
        return rows
    places, directions, points = _on_lanes(road_map, lanes, lanes["usable_to"])
    allowed = END_MARGIN + tracks.speed * tracks.dt
    near, exit_ = _close_pairs(tracks, rows, places, points, allowed.max() + points["half_width"].max())
    there = np.abs(tracks.front[near] - places[exit_]) < allowed[near] + points["half_width"][exit_]
    return np.setdiff1d(rows, near[there & ((tracks.facing[near] / directions[exit_]).real > 0.0)])


@lru_cache(maxsize=1)
def _surface(road_map: RoadMap) -> KDTree:
    """Samples of the paved surface, from the OpenDRIVE file's own lanes rather than from the engine's."""
    samples = []
    for road in road_map.network.roads.values():
        for section in road.sections:
            s = np.linspace(section.start, section.end, max(math.ceil((section.end - section.start) / SPACING), 1) + 1)
            cut, z = cross_section(road, section, s), road.elevation(s)
            for lane, left, right in zip(section.lanes, cut.edges[:-1], cut.edges[1:], strict=True):
                if lane.type in PAVED_TYPES:
                    t = np.linspace(left, right, math.ceil((left - right).max() / SPACING) + 1)
                    places = (cut.origin + 1j * t * np.exp(1j * cut.heading)).ravel()
                    samples.append(np.column_stack([places.real, places.imag, np.tile(HEIGHT_WEIGHT * z, len(t))]))
    return _tree(np.concatenate(samples))
