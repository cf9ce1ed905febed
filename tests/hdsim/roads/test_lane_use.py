"""Who may use a lane: access, one-sided markings, the side that traffic keeps to, and the notes on what is not used."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.roads.build.compiler import compile_map
from hdsim.roads.tables import LEFT, RIGHT
from support.opendrive import (
    build,
    check_tables,
    conflict,
    crossroads,
    document,
    lane,
    noted,
    objects,
    points,
    road,
    row,
    section,
)


def access(rule, user, at=0):
    return f'<access sOffset="{at}" {rule and f"rule={rule!r}"} restriction="{user}"/>'


def with_outer_lane(extra):
    return build(road(1, lanes=section(lane(-1), lane(-2, extra=extra))))


def open_at(road_map, x, y=-5.25):
    found = road_map.roads.points
    return bool((np.hypot(found["x"] - x, found["y"] - y) < 0.6).any())


@pytest.mark.parametrize(
    ("records", "is_open"),
    [
        (access("allow", "bus"), False),
        (access("allow", "bus") + access("allow", "passengerCar"), True),
        (access("deny", "passengerCar"), False),
        (access("deny", "truck"), True),
        (access("deny", "none"), True),
        (access("", "autonomous traffic"), False),
        (access("", "pedestrian"), True),
        ('<access sOffset="0" rule="allow"><restriction type="taxi"/><restriction type="bus"/></access>', False),
        ('<access sOffset="0" rule="deny"><restriction type="bus"/><restriction type="passengerCar"/></access>', False),
    ],
)
def test_a_lane_that_is_closed_to_cars_is_no_driving_lane(records, is_open):
    road_map = with_outer_lane(records)
    assert open_at(road_map, 50) == is_open != noted(road_map, "found", "closed to cars", "road 1 lane -2")
    assert points(road_map, "1:0:-1")["may_go_right"].any() == is_open
    assert points(road_map, "1:0:-1")["room_right"] == pytest.approx(5.25)


def test_traffic_leaves_a_lane_before_it_closes_and_does_not_appear_where_it_opens():
    road_map = with_outer_lane(access("allow", "bus", 40) + access("deny", "none", 70))
    before, after = row(road_map, "1:0:-2"), row(road_map, "1:0:-2#2")
    assert (before["merge_by"], before["merge_side"]) == (pytest.approx(40, abs=0.1), LEFT)
    assert after["usable_from"] > 0 and after["length"] == pytest.approx(30, abs=0.1)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.dictionaries(st.sampled_from(range(0, 120, 10)), st.booleans(), max_size=5))
def test_each_record_holds_until_the_next(closed):
    road_map = with_outer_lane("".join(access("allow" if shut else "deny", "bus", at) for at, shut in closed.items()))
    check_tables(road_map)
    for x in range(5, 100, 10):
        assert open_at(road_map, x) != closed.get(max((at for at in closed if at < x), default=None), False)


def test_no_turn_leads_into_a_closed_lane_or_out_of_one():
    parts = [
        part.replace("</lane>", access("allow", "bus") + "</lane>") if '<road id="S"' in part else part
        for part in crossroads()
    ]
    road_map = build(*parts)
    check_tables(road_map)
    assert {name.split(":")[0] for name in road_map.lane_ids} == {*"WEN", "WE", "WN", "EW", "EN", "NW", "NE"}


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("mark", "inner", "outer"), [("solid broken", True, False), ("broken solid", False, True)])
def test_a_double_line_is_solid_from_one_side(side, mark, inner, outer):
    lanes = section(lane(side, extra=f'<roadMark sOffset="0" type="{mark}"/>'), lane(2 * side))
    road_map = build(road(1, lanes=lanes))
    assert set(points(road_map, f"1:0:{side}")["solid_right"]) == {inner}
    assert set(points(road_map, f"1:0:{2 * side}")["solid_left"]) == {outer}


def test_a_double_centre_line_is_named_from_left_to_right():
    centre = '<lane id="0"><roadMark sOffset="0" type="solid broken"/></lane>'
    road_map = build(road(1, lanes=section(lane(1), lane(-1)).replace('<lane id="0"/>', centre)))
    assert [points(road_map, f"1:0:{n}")["solid_left"][50] for n in (1, -1)] == [True, False]


def without_rule(*parts):
    return compile_map(re.sub(' rule="[LR]HT"', "", document(*parts)), "test", "auto")


@pytest.mark.parametrize(("rule", "kerb", "turn"), [("LHT", LEFT, "WS"), ("RHT", RIGHT, "WN")])
def test_the_rule_follows_from_the_lanes_that_enter_junctions(rule, kerb, turn):
    road_map = without_rule(*crossroads(rule=rule))
    assert set(road_map.roads.lanes["kerb_side"]) == {kerb}
    assert conflict(road_map, "EW", turn)["has_priority"]
    assert noted(road_map, "repaired", "left-hand") == (rule == "LHT")


@pytest.mark.parametrize(("offset", "kerb"), [(3.5, LEFT), (0, RIGHT)])
def test_the_rule_follows_from_where_the_oncoming_road_lies(offset, kerb):
    parts = road(1, at=offset * 1j), road(2, at=100 - offset * 1j, heading=math.pi)
    road_map = without_rule(*parts)
    assert set(road_map.roads.lanes["kerb_side"]) == {kerb}
    assert noted(road_map, "repaired", "left-hand") == (kerb == LEFT)
    assert set(build(*parts).roads.lanes["kerb_side"]) == {RIGHT}


def test_a_turn_that_meets_neither_road_is_left_out():
    parts = [part.replace('x="-12.0"', 'x="-7.0"') if '<road id="WE"' in part else part for part in crossroads()]
    road_map = build(*parts)
    assert noted(road_map, "ignored", "do not meet") and "WE:0:-1" not in road_map.lane_ids


@pytest.mark.parametrize(
    ("on_lane", "on_road", "words"),
    [
        ('<rule sOffset="0" value="car pool"/>', "", "Lane rules"),
        (access("deny", "truck"), "", "open to all vehicles"),
        ('<material sOffset="0" friction="0.3"/>', "", "friction"),
        ('<speed sOffset="0" max="30" unit="knots"/>', "", "unusable value or unit"),
        ('<roadMark sOffset="0" type="broken" laneChange="none"/>', "", "laneChange"),
        ("", objects(("skip", 30, -2, 'type="obstacle"')), "stand in a driving lane"),
        ("", objects(("SpeedLimit40Assembly", 30, -9, "")), "named like signs"),
        ('<material sOffset="0" friction="1"/>', objects(("oak", 30, -9, 'type="tree"'), ("Arrow", 9, -2, "")), None),
    ],
)
def test_what_would_change_driving_and_is_not_used_gets_a_note(on_lane, on_road, words):
    road_map = build(road(1, lanes=section(lane(-1, extra=on_lane), lane(-2)), extra=on_road))
    assert [words in note.text for note in road_map.notes if note.level == "ignored"] == [True] * bool(words)


def test_a_licence_may_stand_above_the_declaration():
    assert len(compile_map("<!-- Licence\n-------- -->\n" + document(road(1)), "test", "auto").lane_ids) == 1
