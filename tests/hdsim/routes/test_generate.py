import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.errors import InputError
from hdsim.roads.builtin import BUILTIN_NAMES
from hdsim.roads.builtin.alignment import Alignment, Piece, Pose
from hdsim.roads.builtin.layout import DRIVING, Layout, Section
from hdsim.roads.builtin.writer import opendrive
from hdsim.roads.load import load_map, map_from_text
from hdsim.roads.tables import UNCONTROLLED
from hdsim.routes.generate import generate_routes
from hdsim.routes.route import Route
from support.data import MAPS, data_file
from support.route_checks import assert_drivable, lane_changes


def one_road(length):
    layout = Layout("road")
    layout.road(Alignment(Pose(0j, 0.0), [Piece(length)]), [Section(0.0, (DRIVING, DRIVING))], 50)
    return map_from_text(opendrive(layout), "road")


def assert_well_made(road_map, route):
    assert_drivable(road_map, route)
    lanes = road_map.roads.lanes
    first, last = lanes[route.lanes[0]], lanes[route.lanes[-1]]
    assert first.junction == last.junction == -1
    assert first.control == UNCONTROLLED or first.stop_s - route.start_s >= 20
    assert first.length - route.start_s + first.to_junction >= 19.9
    assert first.usable_from <= route.start_s <= min(first.usable_to, first.merge_by) - 20 or first.next_count
    assert not last.dead_end or last.length - route.end_s >= 5
    assert np.diff([0, *lane_changes(road_map.roads, route)]).min(initial=99) >= 22
    assert np.hypot(*(route.points[-1] - route.points[0])[:2]) >= 29.9


@pytest.mark.parametrize("name", [*BUILTIN_NAMES, "grid:2x2", *MAPS])
def test_every_map_gives_drivable_routes(name):
    road_map = load_map(data_file(f"maps/{name}.xodr") if name in MAPS else name)
    for route in generate_routes(road_map, 4, seed=1):
        assert_well_made(road_map, route)
        assert 100 < route.length < 1210
        if road_map.junction_ids:
            assert road_map.roads.lanes["junction"][route.lanes].max() >= 0


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.sampled_from(["town", "grid", "highway"]), st.integers(0, 2**63 - 1))
def test_large_maps_give_routes_of_full_length(name, seed):
    road_map = load_map(name)
    (route,) = generate_routes(road_map, 1, seed)
    assert_well_made(road_map, route)
    assert 795 <= route.length <= 1205


def test_the_first_routes_depend_on_the_seed_and_not_on_the_count():
    few, many, other = (generate_routes(load_map("town"), count, seed) for count, seed in ((2, 5), (6, 5), (2, 6)))
    assert [route.to_json() for route in few] == [route.to_json() for route in many[:2]]
    assert len({route.length for route in many + other}) == 8
    assert [route.id for route in many] == list("012345")


def test_no_lane_is_changed_without_need():
    assert [len(route.lanes) for route in generate_routes(one_road(2000), 6, seed=0)] == [1] * 6


def test_a_short_road_gives_a_short_route_or_a_message():
    road_map = one_road(70)
    assert_well_made(road_map, generate_routes(road_map, 1, seed=0)[0])
    with pytest.raises(InputError, match="'road' has no stretch of road"):
        generate_routes(one_road(20), 1, seed=0)


def test_a_route_survives_json():
    (route,) = generate_routes(load_map("town"), 1, seed=0)
    copy = Route.from_json(json.loads(json.dumps(route.to_json())))
    assert copy.points.tobytes() == route.points.tobytes()
    assert copy.lanes.dtype == copy.point_lanes.dtype == np.int32
    assert copy.to_json() == route.to_json()
    assert (copy.source, copy.scenario_count) == ("generated", 0)
    with pytest.raises(InputError, match="format 99"):
        Route.from_json(route.to_json() | {"format": 99})
