"""What must hold for any route, judged from the map's tables alone."""

from itertools import pairwise

import numpy as np
import pytest
from shapely import LineString, points


def lane_changes(roads, route):
    """The index of the first point after the middle of each lane change."""
    pairs = enumerate(pairwise(route.point_lanes), 1)
    return [index for index, (old, new) in pairs if new in (roads.lanes[old].left, roads.lanes[old].right)]


def assert_drivable(road_map, route):
    roads = road_map.roads
    for old, new in pairwise(route.lanes):
        assert new in (*roads.successors(old), roads.lanes[old].left, roads.lanes[old].right)
    remaining = iter(route.lanes)
    visited = route.point_lanes[np.append(True, np.diff(route.point_lanes) != 0)]
    assert all(lane in remaining for lane in visited)
    assert (visited[0], visited[-1]) == (route.lanes[0], route.lanes[-1])

    steps = np.diff(route.points[:, 0] + 1j * route.points[:, 1])
    assert np.abs(steps) == pytest.approx(1.0, abs=0.06)
    assert np.abs(steps).sum() == pytest.approx(route.length)
    assert np.abs(np.angle(steps[1:] / steps[:-1])).max() < 0.5
    assert np.abs(np.diff(route.points[:, 2])).max() < 0.3
    for lane in set(visited):
        line = LineString(road_map.centre_line(lane)[:, :2])
        assert line.distance(points(route.points[route.point_lanes == lane, :2])).max() < 2.7
    for index, s in ((0, route.start_s), (-1, route.end_s)):
        on_lane = LineString(road_map.centre_line(route.lanes[index])[:, :2]).interpolate(s)
        assert on_lane.distance(points(route.points[index, :2])) < 0.3

    for index in lane_changes(roads, route):
        old = roads.lanes[route.point_lanes[index - 1]]
        rows = roads.points[old.first_point :][: old.point_count]
        nearest = rows[np.hypot(rows["x"] - route.points[index, 0], rows["y"] - route.points[index, 1]).argmin()]
        assert nearest.may_go_left if route.point_lanes[index] == old.left else nearest.may_go_right
