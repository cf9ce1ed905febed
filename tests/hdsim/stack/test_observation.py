from itertools import pairwise

import numpy as np
import pytest

from hdsim.engine.kinds import TRUCK
from hdsim.jit import table
from hdsim.roads.load import load_map
from hdsim.roads.tables import AMBER, LIGHT, RIGHT
from hdsim.routes.generate import generate_routes
from hdsim.stack.frame import FRAME
from hdsim.stack.observation import Ego, ObservationBuilder, SensedObject
from hdsim.stack.reset_info import describe_lanes, describe_route, frame_layout


@pytest.fixture(scope="module")
def town():
    return load_map("town")


@pytest.fixture(scope="module")
def route(town):
    lit = town.roads.lanes["control"] == LIGHT
    return next(route for route in generate_routes(town, 8, 0) if lit[route.point_lanes[20:]].any())


def test_every_field_of_a_frame_arrives_under_its_own_name(town, route):
    frame = table(1, FRAME)[0]
    frame["t"], frame["speed_limit"], frame["route_start"], frame["object_count"] = 1.5, 13.0, 7, 1
    ego = dict(zip(Ego.__slots__, range(1, 13), strict=True))
    seen = {"x": 1, "y": 2, "z": 3, "heading": 4, "vx": 5, "vy": 6, "length": 7, "width": 8, "height": 9, "id": 41}
    seen |= {"braking": True, "hazards": False}
    for name, value in ego.items():
        frame["ego"][name] = value
    for name, value in (seen | {"kind": TRUCK, "indicator": RIGHT}).items():
        frame["objects"][name][0] = value
    observer = ObservationBuilder(frame_layout(town), describe_route(town, route))
    observer.observe(frame.tobytes()).route[:] = 0
    obs = observer.observe(frame.tobytes())
    assert (obs.t, obs.speed_limit, obs.ego, obs.signals) == (1.5, 13.0, Ego(**ego), [])
    assert obs.objects == [SensedObject(kind="truck", indicator="right", **seen)]
    assert np.array_equal(obs.route, route.points[7:107, :2])
    assert obs.route.base is None


def test_a_light_on_the_route_has_its_lanes_its_line_and_the_distance_to_it(town, route):
    lanes = town.roads.lanes
    lit = (lanes["control"] == LIGHT)[route.point_lanes]
    at_line = 20 + np.flatnonzero(lit[20:] & ~lit[19:-1])[0]
    lane = route.point_lanes[at_line]
    elsewhere = next(
        n
        for n in np.flatnonzero(lanes["control"] == LIGHT)
        if np.isin(lanes["signal"][n], lanes["signal"][route.lanes], invert=True)
    )
    frame = table(1, FRAME)[0]
    frame["route_start"], frame["signal_count"] = at_line - 15, 2
    frame["ego"]["x"], frame["ego"]["y"], _ = route.points[at_line - 15]
    frame["ego"]["length"] = 4.0
    frame["signals"]["lane"][:2], frame["signals"]["state"][:2] = (lane, elsewhere), AMBER

    ahead, other = ObservationBuilder(frame_layout(town), describe_route(town, route)).observe(frame.tobytes()).signals
    assert (ahead.kind, ahead.state, other.distance) == ("light", "amber", None)
    assert town.lane_ids[lane] in ahead.lanes
    assert 15 - 2 - 1.1 < ahead.distance < 15 - 2 + 0.1
    forward = route.points[at_line, :2] - route.points[at_line - 1, :2]
    left, right = (ahead.stop_line - route.points[at_line, :2]) @ (-forward[1], forward[0])
    assert left > 1 and right < -1


def test_the_lane_graph_is_connected_both_ways_and_holds_the_route(town, route):
    lanes = describe_lanes(town)
    for lane in lanes.values():
        for successor in map(lanes.get, lane.successors):
            assert lane.id in successor.predecessors
            assert np.linalg.norm(lane.centre[-1] - successor.centre[0]) < 0.1
        assert lane.left is None or lanes[lane.left].right == lane.id
        assert len(lane.centre) == len(lane.left_boundary) == len(lane.speed_limit)
    ids = describe_route(town, route).lane_ids
    assert all(b in (*lanes[a].successors, lanes[a].left, lanes[a].right) for a, b in pairwise(ids))
