"""The global plan, against the real client's own reading of the map."""

import math
from itertools import groupby, pairwise

import pytest

from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim_carla.leaderboard.plan import global_plan

carla = pytest.importorskip("carla")


@pytest.fixture(scope="module")
def town():
    road_map = load_map("town")
    routes = generate_routes(road_map, 4, 0)
    return road_map, carla.Map("town", road_map.opendrive), [(route, global_plan(road_map, route)) for route in routes]


def waypoint(oracle, point):
    return oracle.get_waypoint(carla.Location(point.x, point.y, point.z))


def wrapped(degrees):
    return (degrees + 180.0) % 360.0 - 180.0


def test_points_lie_on_lane_centres_and_face_along_them(town):
    _, oracle, plans = town
    for route, plan in plans:
        assert (plan[0].x, -plan[0].y, plan[-1].x, -plan[-1].y) == pytest.approx(
            (*route.points[0, :2], *route.points[-1, :2]), abs=0.01
        )
        for point in plan:
            if not (found := waypoint(oracle, point)).is_junction:
                offset = found.transform.location - carla.Location(*point[:3])
                assert abs(offset.dot(found.transform.get_right_vector())) < 0.05
                assert abs(wrapped(found.transform.rotation.yaw - point.yaw)) < 1.0


def test_each_junction_is_named_by_its_turn(town):
    _, oracle, plans = town
    names = set()
    for _, plan in plans:
        for option, group in groupby(plan[:-30], lambda point: point.option):
            points = list(group)
            if option in ("LEFT", "RIGHT", "STRAIGHT") and plan[len(plan) - 31] not in points:
                names.add(option)
                turn = wrapped(points[-1].yaw - points[0].yaw)  # CARLA's yaw grows to the right
                assert turn == pytest.approx({"LEFT": -90, "STRAIGHT": 0, "RIGHT": 90}[option], abs=30)
                assert waypoint(oracle, points[len(points) // 2]).is_junction
            elif option == "LANEFOLLOW":
                assert not any(waypoint(oracle, point).is_junction for point in points[1:-1])
    assert names == {"LEFT", "RIGHT", "STRAIGHT"}


def test_a_lane_change_is_the_only_long_step_and_names_its_side(town):
    road_map, oracle, plans = town
    lanes, count = road_map.roads.lanes, 0
    for route, plan in plans:
        jumps = [(here, there) for here, there in pairwise(plan) if math.dist(here[:2], there[:2]) > 1.2]
        assert len(jumps) == sum(new in (lanes[old]["left"], lanes[old]["right"]) for old, new in pairwise(route.lanes))
        assert 2 * len(jumps) == sum(point.option.startswith("CHANGE") for point in plan)
        for here, there in jumps:
            left = waypoint(oracle, here)
            beside = {"CHANGELANELEFT": left.get_left_lane, "CHANGELANERIGHT": left.get_right_lane}[here.option]()
            assert (there.option, waypoint(oracle, there).lane_id) == (here.option, beside.lane_id)
        count += len(jumps)
    assert count
