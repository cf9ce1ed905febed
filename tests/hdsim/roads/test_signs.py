"""What signs mean, and how far they hold."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.roads.opendrive.notes import Notebook
from hdsim.roads.opendrive.reader import read_network
from hdsim.roads.tables import LIGHT, STOP_SIGN, UNCONTROLLED, YIELD_SIGN
from support.opendrive import (
    build,
    conflict,
    crossroads,
    document,
    lane,
    noted,
    objects,
    points,
    road,
    road_type,
    row,
    section,
    signal,
    signals,
)

TWO_WAY = section(lane(1), lane(-1))


def kmh(road_map, name):
    return np.round(points(road_map, name)["limit"] * 3.6).tolist()


def read(attributes, semantics=""):
    sign = f'<signal id="1" s="50" t="-5" {attributes}>{semantics and f"<semantics>{semantics}</semantics>"}</signal>'
    found = read_network(document(road(1, extra=signals(sign))), "test", Notebook()).roads["1"].signals
    return [(it.meaning, None if math.isnan(it.speed) else round(it.speed * 3.6), it.zone) for it in found]


@pytest.mark.parametrize(
    ("attributes", "meaning", "limit"),
    [
        ('type="traffic_light"', "light", None),
        ('type="traffic_light" subtype="tunnel"', "other", None),
        ('type="give_way"', "yield", None),
        ('type="DE:306"', "priority", None),
        ('type="301" country="JP"', "other", None),
        ('type="DE:274[70]"', "speed", 70),
        ('type="DE:270.2;274-50"', "speed", 50),
        ('type="274" subtype="58"', "speed", 80),
        ('type="274" subtype="60"', "speed", 60),
        ('type="274" subtype="60" countryRevision="2013"', "speed", 100),
        ('type="274" subtype="55" value="40"', "speed", 40),
        ('type="274" value="-1" subtype="-1" dynamic="yes"', "other", None),
        ('type="274" value="50" invalidated="true"', "other", None),
        ('type="speed" subtype="min" value="60"', "other", None),
        ('type="R2" subtype="1" value="25" country="US"', "speed", 40),
        ('type="R-2" country="ES"', "stop", None),
        ('type="B1" country="SE"', "yield", None),
        ('type="B1" country="NL"', "priority", None),
        ('type="c" subtype="31" value="7" country="se"', "speed", 70),
        ('type="670" value="30" country="GB"', "speed", 48),
        ('type="-1" dynamic="yes" name="TrafficLight_3"', "light", None),
        ('type="-1" dynamic="yes"', "other", None),
    ],
)
def test_codes_and_names(attributes, meaning, limit):
    assert read(attributes) == [(meaning, limit, False)]


@pytest.mark.parametrize(
    ("semantics", "expected"),
    [
        ('<priority type="yield"/>', [("yield", None, False)]),
        (
            '<priority type="4way"/><speed type="zone" value="20" unit="mph"/>',
            [("stop", None, False), ("speed", 32, True)],
        ),
        ('<speed type="maximumEnd" value="70"/>', [("speed", None, False)]),
        ('<speed type="recommended" value="70"/>', [("other", None, False)]),
        ('<speed type="maximum" value="70"/><supplementaryEnvironment type="rain"/>', [("other", None, False)]),
        ('<priority type="stop"/><supplementaryDistance type="in" value="100"/>', [("other", None, False)]),
    ],
)
def test_semantics_hold_in_any_country(semantics, expected):
    assert read('type="X9" country="ZA"', semantics) == expected


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from([*":;,-[]._ 0٣", "274", "274.1", "de", "r2", "c31", "60", "999"]), max_size=6), st.floats()
)
def test_no_code_gives_a_limit_that_cannot_be_driven(parts, value):
    for meaning, limit, _ in read(f'type="{"".join(parts)}" value="{value}"'):
        assert limit is None or (meaning == "speed" and limit >= 1)


def test_an_untyped_changing_signal_is_a_light_only_where_streets_meet():
    changing = signals(signal(1, -1, 95, extra='dynamic="yes"'))
    assert row(build(*crossroads(on_arm={"W": changing})), "WE")["control"] == LIGHT
    for parts in ([road(1, extra=changing)], crossroads(on_arm={"W": road_type("motorway") + changing})):
        road_map = build(*parts)
        assert not road_map.signal_ids and noted(road_map, "ignored", "no effect", "type -1")


@pytest.mark.parametrize("orientation", "+-")
def test_a_node_of_openstreetmap_is_for_the_traffic_that_nears_the_junction(orientation):
    node = f'<signal id="1" type="give_way" s="92" t="0" orientation="{orientation}"/>'
    road_map = build(*crossroads(on_arm={"W": signals(node)}))
    assert (row(road_map, "WE")["control"], row(road_map, "W:0:1")["control"]) == (YIELD_SIGN, UNCONTROLLED)


def test_a_light_of_carlas_converter_governs_the_connector_that_refers_to_it():
    pole = '<signal id="1" type="1000001" s="0" orientation="none"><validity fromLane="0" toLane="0"/></signal>'
    lit = signals('<signalReference id="1" s="0" t="0" orientation="-"/>', pole) + "</road>"
    road_map = build(*(part.replace("</road>", lit) if '<road id="WE"' in part else part for part in crossroads()))
    assert road_map.signal_ids[row(road_map, "WE")["signal"]] == "1"


def test_maxspeed_of_openstreetmap_holds_both_ways():
    posted = (signal(s, "speed", s, extra=f'subtype="max" value="{value}"') for s, value in ((1, 30), (60, 70)))
    road_map = build(road(1, lanes=TWO_WAY, extra=signals(*posted)))
    assert kmh(road_map, "1:0:-1")[::25] == kmh(road_map, "1:0:1")[::-25] == [30, 30, 30, 70, 70]


@pytest.mark.parametrize(("signed", "at"), [("WE", 90), ("SN", 10), ("W", 90)])
def test_a_priority_road_does_not_give_way_to_the_side_streets(signed, at):
    road_map = build(*crossroads(on_arm={arm: signals(signal(arm, 306, at)) for arm in signed}))
    main, side = (("WE", "EW"), ("SN", "NS"))[:: 1 if "W" in signed else -1]
    assert not any(row(road_map, name)["gives_way"] for name in main)
    assert all(row(road_map, name)["gives_way"] for name in side)


def test_a_priority_road_may_bend():
    road_map = build(*crossroads(on_arm={arm: signals(signal(arm, 306, 90)) for arm in "WN"}))
    assert conflict(road_map, "WN", "EW")["has_priority"]


@pytest.mark.parametrize("orientation", "+-")
def test_a_speed_object_is_for_the_traffic_on_its_side(orientation):
    extra = f'orientation="{orientation}"'
    signs = objects(("Speed_70", 20, -5, extra), ("speed_20", 60, -5, extra), ("Speed_STATIC_60", 50, 5, extra))
    road_map = build(road(1, lanes=TWO_WAY, extra=road_type("town", 40) + signs))
    assert kmh(road_map, "1:0:-1")[10::30] == [40, 70, 20, 20]
    assert kmh(road_map, "1:0:1")[10::30] == [40, 40, 60, 60]
    assert [(sign.x, sign.y, round(sign.limit * 3.6)) for sign in road_map.speed_signs][2] == (50, 5, 60)


@pytest.mark.parametrize("posted", [objects(("Speed_90", 50, -5, "")), signals(signal(1, 274, 50, extra='value="90"'))])
@pytest.mark.parametrize("record", ["", road_type("town", 50)])
def test_a_high_limit_holds_straight_on_and_not_in_side_streets(posted, record):
    road_map = build(*crossroads(on_arm=dict.fromkeys("SEN", record) | {"W": record + posted}))
    assert [kmh(road_map, f"{arm}:0:1")[50] for arm in "ENSW"] == [90, 50, 50, 50]
    assert kmh(road_map, "W:0:-1")[0] == 50


@pytest.mark.parametrize(("code", "beyond"), [("274", 50), ("274.1", 30)])
def test_only_a_zone_holds_round_a_corner(code, beyond):
    on_arm = {arm: signals(signal(arm, code, 50, extra='value="30"')) for arm in "WE"}
    assert kmh(build(*crossroads("WSE", on_arm=on_arm)), "S:0:1")[50] == beyond


def test_a_zone_does_not_reach_a_road_that_others_enter_without_a_sign():
    road_map = build(*crossroads("WSE", on_arm={"S": objects(("Speed_30", 50, -5, ""))}))
    assert [kmh(road_map, name)[5] for name in ("SE", "E:0:1", "W:0:1")] == [30, 50, 50]


def test_a_painted_stop_is_for_the_lane_that_it_lies_on():
    road_map = build(*crossroads(on_arm={"S": objects(("Stencil_STOP", 96, -1.7, ""), ("Stencil_STOP", 50, -9, ""))}))
    stopped = np.array(road_map.lane_ids)[road_map.roads.lanes["control"] == STOP_SIGN]
    assert sorted(name[:2] for name in stopped) == ["SE", "SN", "SW"]
    assert noted(road_map, "ignored", "painted stop", "object 1 on road S")


@pytest.mark.parametrize(("kind", "limit"), [("lowSpeed", 30), ("pedestrian", 10), ("townPlayStreet", 10)])
def test_slow_types_of_road(kind, limit):
    road_map = build(road(1, extra=road_type(kind)))
    assert set(kmh(road_map, "1")) == {limit} and not noted(road_map, "found", "wrong unit")


@pytest.mark.parametrize(
    ("limit", "meant"), [(8.33, 30), (13.89, 50), (27.78, 100), (180, 50), (20, 0), (32.19, 0), (130, 0)]
)
def test_a_wrong_unit_is_suspected(limit, meant):
    road_map = build(road(1, extra=road_type("town", limit)))
    assert noted(road_map, "found", "wrong unit", f"{meant or ''} km/h meant") == bool(meant)
