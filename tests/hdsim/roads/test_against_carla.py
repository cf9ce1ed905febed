"""The shared maps, compared with the reader in CARLA's client. Its y axis and its angles run the other way."""

import math
from functools import cache

import networkx as nx
import numpy as np
import pytest
from scipy.spatial import KDTree

from hdsim.roads.load import load_map
from hdsim.roads.opendrive.geometry import driving_lane_centres, pose_at
from hdsim.roads.tables import LIGHT, STOP_SIGN, YIELD_SIGN
from support.data import MAPS, TOWNS, data_file
from support.opendrive import check_tables, noted, successors


@cache
def ours(name):
    return load_map(data_file(f"maps/{name}.xodr"))


@cache
def theirs(name):
    return pytest.importorskip("carla").Map(name, ours(name).opendrive)


def pose(waypoint):
    place, yaw = waypoint.transform.location, -math.radians(waypoint.transform.rotation.yaw)
    return place.x, -place.y, place.z, math.cos(yaw), math.sin(yaw)


@cache
def poses(name):
    points = ours(name).roads.points
    return KDTree(np.column_stack([points[field] for field in ("x", "y", "z", "cos", "sin")]))


@pytest.mark.parametrize("name", MAPS)
def test_every_shared_map_gives_sound_tables(name):
    check_tables(ours(name))
    assert np.abs(ours(name).roads.points["curvature"]).max() < 0.25


@pytest.mark.parametrize("name", MAPS)
def test_lane_centres_and_elevation_agree_and_no_lane_is_missing(name):
    found = set()
    for road, section, lane, s, position, z, heading in driving_lane_centres(ours(name).network, 5.0):
        found.add((int(road.id), section.index, lane.id))
        expected = np.array(
            [
                pose(theirs(name).get_waypoint_xodr(int(road.id), lane.id, at + 1e-4))
                for at in s
                if at + 2e-4 < section.end
            ]
        ).reshape(-1, 5)
        count = len(expected)
        assert np.abs(position[:count] - expected[:, :2] @ [1, 1j]).max(initial=0) < 0.02
        assert np.abs(z[:count] - expected[:, 2]).max(initial=0) < 0.02
        assert (np.exp(-1j * heading[:count]) * (expected[:, 3:] @ [1, 1j])).real.min(initial=1) > 0.95
    assert {(w.road_id, w.section_id, w.lane_id) for w in theirs(name).generate_waypoints(1.0)} <= found


@pytest.mark.parametrize("name", MAPS)
def test_the_tables_follow_the_same_centres(name):
    """But for corners that were eased, and lanes too narrow for a car."""
    road_map, waypoints = ours(name), [w for w in theirs(name).generate_waypoints(2.0) if w.lane_width > 2]
    expected = np.array([pose(waypoint) for waypoint in waypoints])
    near = road_map.roads.points[poses(name).query(expected, k=6)[1]]
    local = (expected[:, :1] - near["x"] + 1j * (expected[:, 1:2] - near["y"])) * (near["cos"] - 1j * near["sin"])
    miss = np.where(np.abs(local.real) < 0.6, np.abs(local.imag - near["curvature"] * local.real**2 / 2), np.inf).min(
        axis=1
    )
    in_junction = np.array([waypoint.is_junction for waypoint in waypoints])
    assert (miss[~in_junction] > 0.02).mean() <= (0.002 if noted(road_map, "repaired", "eased") else 0)
    assert miss[~in_junction].max() < 0.05
    assert (miss > 0.04).mean() <= (0.02 if noted(road_map, "repaired", "eased") else 0)


@pytest.mark.parametrize("name", MAPS)
def test_every_link_of_carlas_can_be_driven(name):
    """But for links into and out of lanes of no width, which drivers take by changing lane."""
    road_map = ours(name)
    lanes, points = road_map.roads.lanes, road_map.roads.points
    graph = nx.DiGraph([(lane, after) for lane in range(len(lanes)) for after in successors(road_map, lane)])
    graph.add_nodes_from(range(len(lanes)))

    def lanes_at(waypoint):
        return set(points["lane"][poses(name).query_ball_point(pose(waypoint), 1.7)].tolist())

    checked = 0
    for start in theirs(name).generate_waypoints(5.0):
        for end in start.next(5.0):
            crosses = (start.road_id, start.section_id) != (end.road_id, end.section_id)
            if crosses and min(start.lane_width, end.lane_width) > 2:
                reached = {
                    found for lane in lanes_at(start) for found in nx.single_source_shortest_path_length(graph, lane, 2)
                }
                assert reached & lanes_at(end), (str(start), str(end))
                checked += 1
    assert checked or name not in TOWNS


@pytest.mark.parametrize("name", TOWNS)
def test_every_link_of_ours_is_one_of_carlas(name):
    road_map = ours(name)
    for lane in np.flatnonzero(road_map.roads.lanes["junction"] >= 0):
        road, section, lane_id = road_map.lane_ids[lane].split("#")[0].split(":")
        span = road_map.network.roads[road].sections[int(section)]
        inside = theirs(name).get_waypoint_xodr(int(road), int(lane_id), (span.start + span.end) / 2)
        for after in successors(road_map, lane):
            exits = [inside]
            while all(waypoint.road_id == inside.road_id for waypoint in exits):
                exits = exits[0].next(0.2)
            line = road_map.centre_line(after)
            assert any(
                np.linalg.norm(line[:3] - pose(w)[:3], axis=1).min() < 1
                for end in exits
                for w in (end, *end.next(2), *end.next(4))
            )


@pytest.mark.parametrize("name", TOWNS)
@pytest.mark.parametrize(("code", "control"), [("1000001", LIGHT), ("206", STOP_SIGN), ("205", YIELD_SIGN)])
def test_lights_and_signs_govern_the_lanes_that_carla_says(name, code, control):
    road_map = ours(name)
    lanes = road_map.roads.lanes
    on_road = {}
    for lane, lane_id in enumerate(road_map.lane_ids):
        on_road.setdefault(lane_id.split(":")[0], []).append(lane)
    stated = [mark for mark in theirs(name).get_all_landmarks_of_type(code) if mark.get_lane_validities() != [(0, 0)]]
    # Two lights of one approach with the same controller, or with none, are one signal here.
    group = {signal: controller.id for controller in road_map.network.controllers for signal in controller.signals}
    for mark in stated:
        governed = [lane for lane in on_road[str(mark.road_id)] if lanes["control"][lane] == control]
        assert governed
        assert control != LIGHT or group.get(mark.id) in {
            group.get(road_map.signal_ids[n]) for n in lanes["signal"][governed]
        }
    if control == LIGHT:
        assert {group.get(id) for id in road_map.signal_ids if "auto" not in id} == {
            group.get(mark.id) for mark in stated
        }


@pytest.mark.parametrize("name", TOWNS)
def test_speed_signs_stand_where_carla_says_and_set_the_limit_of_the_same_lanes(name):
    marks = theirs(name).get_all_landmarks_of_type("274")
    signs = {sign.id: sign for sign in ours(name).speed_signs}
    assert signs.keys() == {mark.id for mark in marks}
    points, checked = ours(name).roads.points, 0
    for mark in marks:
        sign, place = signs[mark.id], mark.transform.location
        assert sign.limit * 3.6 == pytest.approx(mark.value)
        apart = complex(place.x - sign.x, -place.y - sign.y) * np.exp(-1j * sign.heading)
        assert abs(apart.imag) < 8 and abs(apart.real) < 0.1 + abs(apart.imag)  # CARLA moves a pole off the lanes
        for lane_id in (n for low, high in mark.get_lane_validities() for n in range(low, high + 1)):
            waypoint = theirs(name).get_waypoint_xodr(mark.road_id, lane_id, mark.s)
            if waypoint and str(waypoint.lane_type) == "Driving" and waypoint.lane_width > 2:
                near = poses(name).query_ball_point(pose(waypoint.next(1.5)[0]), 0.6)
                assert mark.value in np.round(points["limit"][near] * 3.6), (mark.id, lane_id)
                checked += 1
    assert checked >= len(marks)


@pytest.mark.parametrize(("name", "count"), [("carla/Town04", 10), ("carla/Town10HD", 3)])
def test_whoever_drives_over_a_painted_stop_meets_a_stop_line(name, count):
    """The client lists no landmark for them, so it says only which lane each lies on. A light overrules one."""
    road_map = ours(name)
    lanes, points = road_map.roads.lanes, road_map.roads.points
    stops = [(road, it) for road in road_map.network.roads.values() for it in road.objects if it.meaning == "stop"]
    assert len(stops) == count
    for road, stop in stops:
        place, z, _ = pose_at(road, stop.s, stop.t)
        waypoint = theirs(name).get_waypoint(pytest.importorskip("carla").Location(place.real, -place.imag, z))
        lane = points["lane"][poses(name).query(pose(waypoint))[1]]
        ways = [lane] if lanes["junction"][lane] >= 0 else successors(road_map, lane)
        assert set(lanes["control"][ways]) <= {STOP_SIGN, LIGHT}, stop.id
