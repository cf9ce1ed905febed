"""Kinds of file that break other importers."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.errors import InputError
from hdsim.roads.build.compiler import compile_map
from hdsim.roads.tables import LEFT, RIGHT
from support.opendrive import (
    build,
    check_tables,
    crossroads,
    cubic,
    document,
    geometry,
    lane,
    link,
    noted,
    onward,
    points,
    road,
    road_type,
    row,
    section,
    signal,
    signals,
)


def test_rounded_s_values_are_tolerated():
    plan = geometry(33.33333) + geometry(66.66667, at=33.33333 + 0j, s=33.3334)
    road_map = build(road(1, 100, plan=plan))
    assert row(road_map, "1")["length"] == pytest.approx(100, abs=1e-3)
    assert noted(road_map, "repaired", "Values of s", "road 1")


def test_negative_and_zero_widths_are_clamped():
    road_map = build(road(1, lanes=section(lane(-1, -2), lane(-2, 0), lane(-3))))
    assert road_map.lane_ids == ["1:0:-3"]
    assert points(road_map, "1")["y"] == pytest.approx(-1.75)
    assert noted(road_map, "repaired", "Negative", "road 1")


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ('<spiral curvStart="0" curvEnd="1e9"/>', "1e+09"),
        ('<arc curvature="nan"/>', "curvature='nan'"),
        ("<bezier/>", "no known kind"),
    ],
)
def test_a_flawed_road_costs_only_itself(shape, cause):
    road_map = build(road(1, links=link("successor", 2, "start")), road(2, shape=shape, at=100 + 0j))
    assert road_map.lane_ids == ["1:0:-1"]
    assert noted(road_map, "ignored", "road 2", cause)


def test_a_junction_without_connections_is_a_dead_end():
    road_map = build(road(1, links=link("successor", 9, kind="junction")), '<junction id="9"/>')
    assert row(road_map, "1")["dead_end"]
    assert noted(road_map, "ignored", "no connections", "junction 9")


def test_geometry_and_connecting_roads_of_no_length_keep_their_links():
    road_map = build(
        road(
            1,
            plan=geometry(0, '<spiral curvStart="0" curvEnd="1"/>') + geometry(100),
            links=link("successor", 9, kind="junction"),
        ),
        road(5, 0, links=link("predecessor", 1, "end") + link("successor", 2, "start"), junction=9, at=100 + 0j),
        road(2, links=link("predecessor", 9, kind="junction"), at=100.5 + 0j),
    )
    check_tables(road_map)
    assert road_map.roads.lanes["length"] == pytest.approx([200.5], abs=1e-3)
    assert noted(road_map, "repaired", "no length", "road 1; road 5")


def test_a_cut_out_map_with_huge_coordinates():
    origin = 6.5e6 + 5.4e7j
    road_map = build(
        road(1, 30, links=link("successor", 77, kind="junction"), at=origin, shape='<arc curvature="0.02"/>')
    )
    found = points(road_map, "1")
    assert np.abs(found["x"] + 1j * found["y"] - origin - 50j) == pytest.approx(51.75, abs=0.005)
    assert found["curvature"] == pytest.approx(1 / 51.75, rel=0.03)
    assert row(road_map, "1")["dead_end"]
    assert noted(road_map, "ignored", "dead end", "junction 77")


def test_a_road_without_a_driving_lane_gives_no_lane():
    footpath = road(2, lanes=section(lane(-1, type="sidewalk")), at=50j)
    road_map = build(road(1), footpath)
    assert road_map.lane_ids == ["1:0:-1"]
    assert road_map.network.roads["2"].sections[0].lanes[0].type == "sidewalk"
    with pytest.raises(InputError, match="'test' has no driving lane"):
        build(footpath)


def test_direction_and_lane_ids_may_change_inside_a_junction():
    backwards = section(lane(1, before=-1, after=2)) + section(lane(2, before=1, after=-1), lane(1, 0, "none"), s=10)
    connection = (
        '<connection incomingRoad="1" connectingRoad="5" contactPoint="end"><laneLink from="-1" to="2"/></connection>'
    )
    road_map = build(
        road(1, links=link("successor", 9, kind="junction")),
        road(5, 20, backwards, links=link("predecessor", 2, "start"), junction=9, at=120 + 0j, heading=math.pi),
        road(2, at=120 + 0j),
        f'<junction id="9">{connection}</junction>',
    )
    assert (onward(road_map, "1"), onward(road_map, "5")) == (["5:1:2"], ["2:0:-1"])
    assert row(road_map, "5")["length"] == pytest.approx(20, abs=1e-3)
    assert not noted(road_map, "repaired")


def test_medians_and_every_width_record_count():
    median = cubic("width", 2) + cubic("width", 2, 0.02, start=50)
    found = points(build(road(1, lanes=cubic("laneOffset", 1) + section(lane(-1, median, "median"), lane(-2)))), "1")
    assert found["y"][[0, 25, -1]] == pytest.approx([-2.75, -2.75, -3.75], abs=1e-3)
    assert found["room_left"] == pytest.approx(1.75)


@pytest.mark.parametrize("sign", [-1, 1])
def test_borders_in_place_of_widths(sign):
    lanes = section(
        lane(1, cubic("border", 3)), lane(-1, cubic("border", sign * 3)), lane(-2, cubic("border", sign * 7))
    )
    road_map = build(road(1, lanes=lanes))
    middles = [points(road_map, f"1:0:{n}")[5] for n in (1, -1, -2)]
    assert [(point["y"], point["half_width"]) for point in middles] == [(1.5, 1.5), (-1.5, 1.5), (-5, 2)]


def test_the_rule_of_the_road_is_read_for_each_road():
    both = section(lane(1), lane(-1))
    road_map = build(road(1, lanes=both, rule="LHT"), road(2, lanes=both, at=50j))
    assert [points(road_map, name)["cos"][0] for name in ("1:0:1", "2:0:1")] == [1, -1]
    assert [row(road_map, name)["kerb_side"] for name in ("1", "2")] == [LEFT, RIGHT]


def test_a_direct_junction_links_roads_without_a_connector():
    connections = "".join(
        f'<connection incomingRoad="1" linkedRoad="{to}" contactPoint="start">'
        f'<laneLink from="{n}" to="-1"/></connection>'
        for n, to in ((-1, 2), (-2, 3))
    )
    road_map = build(
        road(1, lanes=section(lane(-1), lane(-2)), links=link("successor", 9, kind="junction")),
        road(2, at=100 + 0j),
        road(3, lanes=section(lane(-1, type="offRamp")), at=100 - 3.5j, shape='<arc curvature="-0.005"/>'),
        f'<junction id="9" type="direct">{connections}</junction>',
    )
    assert (onward(road_map, "1:0:-1"), onward(road_map, "1:0:-2")) == (["2:0:-1"], ["3:0:-1"])
    assert [row(road_map, name)["turn"] for name in "23"] == [0, RIGHT]
    assert not road_map.junction_ids and not noted(road_map, "repaired")


def test_a_speed_record_on_a_left_lane_holds_towards_greater_s():
    records = '<speed sOffset="0" max="10"/><speed sOffset="70" max="72" unit="km/h"/>'
    found = points(build(road(1, lanes=section(lane(1, extra=records)))), "1")
    assert found["limit"][found["x"] > 70.5] == pytest.approx(20)
    assert found["limit"][found["x"] < 69.5] == pytest.approx(10)
    assert found["limit_ahead"][0] == pytest.approx(math.sqrt(10**2 + 3 * 30.5), abs=0.2)


@pytest.mark.parametrize(("heading", "at"), [(0, 100 + 5j), (math.pi, 100 - 3.5j)])
def test_links_that_jump_or_reverse_are_dropped(heading, at):
    road_map = build(road(1, links=link("successor", 2, "start")), road(2, at=at, heading=heading))
    assert onward(road_map, "1") == []
    assert noted(road_map, "ignored", "do not meet", "road 1 lane -1 to road 2 lane -1")


def test_a_small_jump_is_bent_out():
    road_map = build(road(1, links=link("successor", 2, "start")), road(2, at=100 + 0.5j))
    found = points(road_map, "1")
    assert found["y"][[0, -1]] == pytest.approx([-1.75, -1.25])
    assert np.abs(np.diff(found["y"])).max() < 0.05 and np.abs(found["curvature"]).max() < 0.01


def test_a_missing_link_is_inferred():
    road_map = build(road(1), road(2, at=100 + 0j))
    assert road_map.roads.lanes["length"] == pytest.approx([200], abs=1e-3)
    assert noted(road_map, "repaired", "without a link")


def test_a_corner_too_tight_to_steer_round_is_eased():
    road_map = build(*crossroads(size=3.8))
    check_tables(road_map)
    assert np.abs(road_map.roads.points["curvature"]).max() < 0.23
    assert noted(road_map, "repaired", "eased", "junction J")


RICH = document(
    *crossroads(
        "WSE", wide="WE", on_arm={"W": road_type("town", 40) + signals(signal(1, 1000001, 99), signal(2, 206, 20))}
    ),
    road(7, lanes=section(lane(-1, after=-1), lane(-2, cubic("width", 3.5, -0.07))) + section(lane(-1), s=50), at=300j),
    road(
        8,
        50,
        shape='<paramPoly3 bU="50" cV="3"/>',
        at=100 + 300j,
        extra=f"<elevationProfile>{cubic('elevation')}</elevationProfile>",
    ),
)
VALUES = [match.span(1) for match in re.finditer(r'="([^"]*)"', RICH)][1:]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(VALUES),
            st.sampled_from(["", "0", "-1", "2", "-40", "1e-9", "900", "1e11", "inf", "W", "end"]),
        ),
        min_size=1,
        max_size=12,
        unique_by=lambda edit: edit[0],
    )
)
def test_wrong_values_anywhere_never_lose_the_map(edits):
    text = RICH
    for (first, last), value in sorted(edits, reverse=True):
        text = text[:first] + value + text[last:]
    check_tables(compile_map(text, "test", "auto"))
