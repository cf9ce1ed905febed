"""Conflicts against boxes that are driven through a junction one small step at a time."""

from itertools import permutations

import numpy as np
import pytest
import shapely

from hdsim.roads.load import load_map
from hdsim.roads.tables import CROSS
from support.data import data_file
from support.opendrive import build, conflicts, crossroads, predecessors, successors


def drive(road_map, lane, length, width):
    """s of the centre, and the box, from the moment the front enters the lane until the rear has left it."""
    before, after = predecessors(road_map, lane)[0], successors(road_map, lane)[0]
    parts = [road_map.centre_line(n)[:, :2] @ [1, 1j] for n in (before, lane, after)]
    path = np.concatenate([parts[0][-20:-1], parts[1], parts[2][1:20]])
    known = np.concatenate([[0], np.cumsum(np.abs(np.diff(path)))])
    known -= known[len(parts[0][-20:-1])]
    s = np.arange(known[0], known[-1], 0.1)
    centres = np.interp(s, known, path)
    body, bodies = (path[1] - path[0]) / abs(path[1] - path[0]), []
    rear = centres[0] - 0.3 * length * body
    for centre in centres:
        body = (centre - rear) / abs(centre - rear)
        rear = centre - 0.3 * length * body
        bodies.append(body)
    corners = centres[:, None] + np.outer(
        bodies, np.array([1, 1, -1, -1]) * length / 2 + 0.5j * width * np.array([1, -1, -1, 1])
    )
    inside = np.flatnonzero((s > -length / 2) & (s < road_map.roads.lanes["length"][lane] + length / 2))[::2]
    return s[inside], shapely.polygons(np.stack([corners.real, corners.imag], axis=-1)[inside])


def check_junction(road_map, junction, large):
    lanes = road_map.roads.lanes
    members = np.flatnonzero(lanes["junction"] == road_map.junction_ids.index(junction)).tolist()
    sizes = {
        n: (float(lanes["max_length"][n]), 2.55) if large and lanes["max_length"][n] > 6 else (5.6, 2.0)
        for n in members
    }
    drives = {n: [(size[0], *drive(road_map, n, *size)) for size in (sizes[n], (4.0, 1.9))] for n in members}
    strips = {n: shapely.union_all(np.concatenate([boxes for _, _, boxes in found])) for n, found in drives.items()}
    shapely.prepare(list(strips.values()))
    checked = 0
    for one, two in permutations(members, 2):
        rows = conflicts(road_map, one)
        rows = rows[(rows["other"] == two) & (rows["large"] == large)]
        touched = [(length, s[shapely.intersects(strips[two], boxes)]) for length, s, boxes in drives[one]]
        if not any(len(s) for _, s in touched):
            assert len(rows) == 0 or strips[one].distance(strips[two]) < 1
            continue
        first = min(s.min() + length / 2 for length, s in touched if len(s))
        last = max(s.max() - length / 2 for length, s in touched if len(s))
        (found,) = rows
        if predecessors(road_map, one) != predecessors(road_map, two):
            assert found["enter"] <= first
        if successors(road_map, one) != successors(road_map, two):
            assert found["leave"] >= last
        if found["kind"] == CROSS and not large and strips[one].intersection(strips[two]).area > 3:
            assert found["enter"] > first - 3 and found["leave"] < last + 3
            checked += 1
    assert large or checked


@pytest.mark.parametrize("large", [False, True])
def test_conflicts_are_safe_and_tight_at_a_crossroads(large):
    check_junction(build(*crossroads(size=14)), "J", large)


@pytest.mark.parametrize(("town", "junction", "large"), [("Town05", "924", False), ("Town10HD", "189", True)])
def test_conflicts_are_safe_and_tight_in_real_junctions(town, junction, large):
    check_junction(load_map(data_file(f"maps/carla/{town}.xodr")), junction, large)
