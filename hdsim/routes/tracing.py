"""Turns a router's path into a route, with its lanes and a smooth line of points."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hdsim.jit import Floats
from hdsim.routes.route import Route, arc_lengths
from hdsim.routes.router import Router
from hdsim.routes.stations import Stations, positions

_SAMPLES = np.linspace(0.0, 1.0, 11)  # from one station to the next


class _Stretch(NamedTuple):
    lane: int
    line: Floats  # (samples, 3)
    enters_lane: bool = False


def trace(router: Router, path: list[int], route_id: str, ends: tuple[float, float] | None = None) -> Route:
    """`ends` draws the route out past its first and last stations, to these s on the same lanes."""
    stations = router.stations
    start_s, end_s = ends or (stations.s[path[0]], stations.s[path[-1]])
    stretches = [_along(stations, path[0], start_s, stations.s[path[0]])._replace(enters_lane=True)]
    for here, there in pairwise(path):
        if stations.leads_to(here, there):
            stretches.append(_step(stations, here, there))
        else:
            stretches += _lane_change(router, here, there)
    stretches.append(_along(stations, path[-1], stations.s[path[-1]], end_s))

    line = np.concatenate([stretch.line for stretch in stretches])
    line_lanes = np.concatenate([np.full(len(stretch.line), stretch.lane, np.int32) for stretch in stretches])
    along = arc_lengths(line)
    even = np.linspace(0.0, along[-1], max(round(along[-1]), 1) + 1)
    points = np.column_stack([np.interp(even, along, axis) for axis in line.T])
    return Route(
        id=route_id,
        lanes=np.array([stretch.lane for stretch in stretches if stretch.enters_lane], np.int32),
        start_s=float(start_s),
        end_s=float(end_s),
        points=points,
        point_lanes=line_lanes[[*np.searchsorted(along, even[:-1]), -1]],
        length=float(arc_lengths(points)[-1]),
    )


def _along(stations: Stations, station: int, start: float, end: float) -> _Stretch:
    lane = int(stations.lane[station])
    return _Stretch(lane, positions(stations.roads, np.full(len(_SAMPLES), lane), start + (end - start) * _SAMPLES))


def _step(stations: Stations, here: int, there: int) -> _Stretch:
    if there == stations.first[stations.lane[there]]:
        return _along(stations, there, 0.0, 0.0)._replace(enters_lane=True)
    return _along(stations, there, stations.s[here], stations.s[there])


def _lane_change(router: Router, start: int, target: int) -> Iterator[_Stretch]:
    """The line eases from one lane to the other. Either may pass into a successor on the way."""
    stations = router.stations
    old = [start]
    while stations.row[old[-1]] != stations.row[target]:
        old.append(int(router.ahead[old[-1]]))
    beside = next(beside for beside in stations.beside.values() if beside[old[-1]] == target)
    leaving, joining = ([_step(stations, *pair) for pair in pairwise(chain)] for chain in (old, list(beside[old])))
    along = arc_lengths(np.concatenate([stretch.line for stretch in leaving]))
    has_crossed = False
    for before, after, share in zip(leaving, joining, np.split(along / along[-1], len(leaving)), strict=True):
        line = before.line + (share**2 * (3 - 2 * share))[:, None] * (after.line - before.line)
        if has_crossed or share[-1] < 0.5:
            yield (after if has_crossed else before)._replace(line=line)
        else:
            yield before._replace(line=line[share < 0.5])
            yield _Stretch(after.lane, line[share >= 0.5], enters_lane=True)
            has_crossed = True
