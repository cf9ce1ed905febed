import math

import numpy as np
import pytest

from hdsim.roads.tables import FAR, LEFT, RIGHT, STRAIGHT
from support.opendrive import (
    build,
    check_tables,
    crossroads,
    cubic,
    lane,
    link,
    number,
    onward,
    points,
    road,
    road_type,
    row,
    section,
    signal,
    signals,
    successors,
)

CLOSING, OPENING = cubic("width", 3.5, -0.07), cubic("width", 0, 0.07)


def test_sections_and_roads_in_line_are_one_lane():
    pair = [lane(n, before=n, after=n) for n in (-1, -2)]
    road_map = build(
        road(
            1, lanes=section(*pair) + section(*pair, s=40) + section(*pair, s=40), links=link("successor", 2, "start")
        ),
        road(2, lanes=section(*pair), at=100 + 0j),
    )
    lanes = road_map.roads.lanes
    assert road_map.lane_ids == ["1:0:-2", "1:0:-1"]
    assert lanes["length"] == pytest.approx(200, abs=1e-3)
    assert lanes[["rank", "left", "right"]].tolist() == [(0, 1, -1), (1, -1, 0)]


def test_a_lane_that_tapers_ends_and_warns_upstream():
    road_map = build(
        road(1, lanes=section(lane(-1, after=-1), lane(-2, after=-2), lane(-3)), links=link("successor", 2, "start")),
        road(2, lanes=section(lane(-1, after=-1), lane(-2, CLOSING, after=-1)) + section(lane(-1), s=50), at=100 + 0j),
    )
    check_tables(road_map)
    taper, feeder, abrupt = (row(road_map, name) for name in ("2:0:-2", "1:0:-2", "1:0:-3"))
    assert onward(road_map, "2:0:-2") == [] and not taper["dead_end"]
    assert taper["merge_by"] == taper["usable_to"] == pytest.approx(18.5, abs=1)
    assert feeder["merge_by"] == pytest.approx(100 + taper["merge_by"])
    assert abrupt["merge_by"] == pytest.approx(100)
    assert taper["merge_side"] == feeder["merge_side"] == abrupt["merge_side"] == LEFT
    assert row(road_map, "2:0:-1")["merge_by"] == FAR
    assert points(road_map, "2:0:-1")["may_go_right"][[10, 30]].tolist() == [True, False]


def test_a_lane_that_opens_is_entered_by_a_lane_change():
    road_map = build(road(1, lanes=section(lane(-1, after=-1)) + section(lane(-1), lane(-2, OPENING, before=-1), s=50)))
    assert onward(road_map, "1:0:-1") == ["1:1:-1"]
    assert row(road_map, "1:1:-2")["usable_from"] == pytest.approx(31.5, abs=1)


def test_a_lane_that_closes_and_opens_again_is_two_lanes():
    road_map = build(road(1, lanes=section(lane(-1), lane(-2, CLOSING + cubic("width", 0, 0.07, start=50)))))
    assert (onward(road_map, "1:0:-1"), onward(road_map, "1:0:-2")) == (["1:0:-1#2"], [])
    assert row(road_map, "1:0:-2")["merge_side"] == LEFT


def test_a_road_that_loops_onto_itself_is_three_lanes():
    road_map = build(road(1, 100 * math.pi, shape='<arc curvature="0.02"/>', links=link("successor", 1, "start")))
    check_tables(road_map)
    assert [successors(road_map, n) for n in range(3)] == [[1], [2], [0]]
    assert road_map.roads.lanes["length"].sum() == pytest.approx(2 * math.pi * 51.75, abs=0.02)


def test_room_markings_and_oncoming_lanes():
    solid = '<roadMark sOffset="0" type="solid"/><roadMark sOffset="50" type="broken"/>'
    lanes = section(lane(1), lane(-1, extra=solid), lane(-2), lane(-3, 2, "shoulder"), lane(-4, 3, "sidewalk"))
    road_map = build(road(1, lanes=lanes))
    inner, outer = points(road_map, "1:0:-1"), points(road_map, "1:0:-2")
    assert inner[["room_left", "room_right"]][0].tolist() == (5.25, 7.25)
    assert points(road_map, "1:0:1")[["room_left", "room_right"]][0].tolist() == (10.75, 1.75)
    assert inner["solid_right"][[10, 90]].tolist() == outer["solid_left"][[10, 90]].tolist() == [True, False]
    assert [row(road_map, name)["oncoming"] for name in ("1:0:-1", "1:0:-2")] == [number(road_map, "1:0:1"), -1]


def test_a_two_way_lane_is_driven_only_if_there_is_no_other():
    road_map = build(
        road(1, lanes=section(lane(-1, type="bidirectional"), lane(-2))),
        road(2, lanes=section(lane(-1, type="bidirectional")), at=50j),
    )
    assert road_map.lane_ids == ["1:0:-2", "2:0:-1"]


def test_paths_that_branch_inside_a_junction_are_whole_connectors():
    road_map = build(
        road(1, links=link("successor", 9, kind="junction")),
        road(5, 10, links=link("predecessor", 1, "end"), junction=9, at=100 + 0j),
        road(6, 20, links=link("predecessor", 5, "end"), junction=9, at=110 + 0j),
        road(7, 20, links=link("predecessor", 5, "end"), junction=9, at=110 + 0j, shape='<arc curvature="-0.07"/>'),
    )
    assert onward(road_map, "1") == ["5:0:-1", "5:0:-1#2"]
    assert row(road_map, "5:0:-1")["length"] == pytest.approx(30, abs=1e-3)


def test_turns_and_the_distance_to_a_junction():
    road_map = build(*crossroads())
    assert onward(road_map, "W:0:-1")[0] == "WE:0:-1"
    assert [row(road_map, name)["turn"] for name in ("WN", "WE", "WS")] == [LEFT, STRAIGHT, RIGHT]
    assert [row(road_map, name)[["next_junction", "to_junction"]].tolist() for name in ("W:0:-1", "WE")] == [
        (0, 0),
        (-1, FAR),
    ]
    assert [road_map.place(number(road_map, name)) for name in ("W", "WE")] == ["W", "J"]
    middle = points(road_map, "WE")[12]
    assert (middle["room_left"], middle["room_right"]) == pytest.approx((13.75, 10.25), abs=0.1)


def kmh(road_map, name):
    return np.rint(points(road_map, name)["limit"] * 3.6)


def test_limits_are_inherited_through_junctions():
    road_map = build(*crossroads("WE", on_arm={"W": road_type("town", 30)}))
    assert (road_map.roads.points["limit"] == np.float32(30 / 3.6)).all()
    road_map = build(*crossroads("WE", on_arm={"W": road_type("town", 30), "E": road_type("rural")}))
    assert [kmh(road_map, name)[0] for name in ("WE", "E:0:1", "EW", "W:0:1")] == [30, 100, 100, 30]


def test_default_limits():
    road_map = build(road(1), road(2, at=50j, extra=road_type("motorway")))
    assert [kmh(road_map, name)[0] for name in "12"] == [50, 100]


def test_speed_signs_hold_for_the_traffic_that_they_face():
    posted = signals(
        signal(1, 274, 30, extra='value="30"'), signal(2, 278, 60), signal(3, "R2-1", 50, "-", 'value="25"')
    )
    road_map = build(road(1, lanes=section(lane(1), lane(-1)), extra=road_type("town", 60) + posted))
    assert kmh(road_map, "1:0:-1")[[25, 35, 65]].tolist() == [60, 30, 60]
    assert kmh(road_map, "1:0:1")[[45, 55]].tolist() == [60, 40]


@pytest.mark.parametrize(("radius", "longest"), [(1000, 12), (45, 9), (15, 5.6)])
def test_long_vehicles_are_kept_off_tight_bends(radius, longest):
    # Two like vehicles need 2.55 + 0.3 + 0.32 length² / radius of the 3.5 m between lane centres.
    road_map = build(road(1, 60, section(lane(1), lane(-1)), shape=f'<arc curvature="{1 / radius}"/>'))
    assert road_map.roads.lanes["max_length"] == pytest.approx(longest)


def test_a_lane_admits_nothing_that_cannot_drive_on():
    road_map = build(*crossroads("WS", size=7))
    assert row(road_map, "W:0:-1")["max_length"] == row(road_map, "WS")["max_length"] < 12
    assert row(road_map, "W:0:1")["max_length"] == 12
