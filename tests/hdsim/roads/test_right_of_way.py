import math

import numpy as np
import pytest

from hdsim.roads.build.compiler import compile_map
from hdsim.roads.load import map_text
from hdsim.roads.tables import CROSS, FORK, LIGHT, MERGE, RIGHT, STOP_SIGN, UNCONTROLLED, YIELD_SIGN
from support.opendrive import (
    build,
    conflict,
    conflicts,
    crossroads,
    cubic,
    lane,
    link,
    noted,
    road,
    row,
    section,
    signal,
    signals,
)


def wins(road_map, one, two):
    return bool(conflict(road_map, one, two)["has_priority"])


def light(road_map, name):
    return road_map.roads.signals[row(road_map, name)["signal"]]


def lit(arms="WSEN"):
    return {arm: signals(signal(arm, 1000001, 98)) for arm in arms}


def controller(id, signal_ids, sequence=""):
    controls = "".join(f'<control signalId="{signal_id}"/>' for signal_id in signal_ids)
    return f'<controller id="{id}" sequence="{sequence}">{controls}</controller>'


def test_where_lanes_cross_merge_and_fork():
    road_map = build(*crossroads())
    crossing, merge, fork = (conflict(road_map, "WE", other) for other in ("SN", "SE", "WS"))
    assert [found["kind"] for found in (crossing, merge, fork)] == [CROSS, MERGE, FORK]
    # SN runs along x = 1.75, which is 13.75 m into WE: half a vehicle and two margins each way, and up to 0.25 m more.
    assert 13.75 - 1.55 <= crossing["enter"] <= 13.75 - 1.29
    assert 13.75 + 1.29 <= crossing["leave"] <= 13.75 + 1.55
    assert (fork["enter"], merge["leave"]) == pytest.approx((0, 24), abs=1e-3)


def test_straight_lanes_three_metres_apart_do_not_conflict():
    road_map = build(*crossroads("WE", wide="WE", width=3.0))
    assert len(road_map.roads.conflicts) == 0
    assert (road_map.roads.lanes["max_length"] == 12).all()


@pytest.mark.parametrize(("height", "count"), [(0, 4), (6, 0)])
def test_roads_that_cross_without_a_junction_conflict_only_at_one_height(height, count):
    raised = f"<elevationProfile>{cubic('elevation', height)}</elevationProfile>"
    assert len(build(road(1), road(2, at=50 - 50j, heading=math.pi / 2, extra=raised)).roads.conflicts) == count


@pytest.mark.parametrize(("rule", "kerb", "far"), [("RHT", "S", "N"), ("LHT", "N", "S")])
def test_unsigned_crossroads(rule, kerb, far):
    road_map = build(*crossroads(rule=rule))
    assert wins(road_map, kerb + far, "WE") and wins(road_map, "WE", far + kerb)
    assert wins(road_map, "EW", "W" + far) and wins(road_map, "E" + far, "W" + far)


@pytest.mark.parametrize("middle", range(2000, 2032, 8))
def test_long_roads_conflict_wherever_they_cross(middle):
    bow = {"shape": '<arc curvature="0.001"/>', "at": complex(middle + 1000, -500), "heading": math.pi / 2}
    road_map = build(road("line", 5000), road("bow", 3000, **bow))
    lanes = [lane for lane, name in enumerate(road_map.lane_ids) if name.startswith("line:")]
    rows = np.concatenate([conflicts(road_map, lane) for lane in lanes])
    starts = np.repeat(
        [road_map.centre_line(lane)[0, 0] for lane in lanes], road_map.roads.lanes["conflict_count"][lanes]
    )
    rows["enter"], rows["leave"] = rows["enter"] + starts, rows["leave"] + starts
    assert road_map.roads.lanes["length"][road_map.roads.lanes["crossed"]].max() < 50.0  # each zone has its own lane
    half_chord = math.sqrt(1001.75**2 - 498.25**2)
    for found, width in ((rows[~rows["large"]], 2.0), (rows[rows["large"]], 2.55)):
        assert (found["enter"] + found["leave"]) / 2 == pytest.approx(middle + np.array([-1, 1]) * half_chord, abs=0.3)
        # Two strips with their margins, crossing at 60 degrees.
        assert found["leave"] - found["enter"] == pytest.approx([(width + 0.3) * math.sqrt(3) + 0.5] * 2, abs=0.4)


def test_the_through_road_of_a_t_and_the_bigger_road_go_first():
    tee = build(*crossroads("WSE"))
    assert wins(tee, "WE", "SE") and wins(tee, "WE", "SW") and wins(tee, "ES", "SW")
    unequal = build(*crossroads(wide="WE"))
    assert wins(unequal, "WE", "SN") and wins(unequal, "WE", "NS")


def test_signs_overrule_the_kerb_side():
    road_map = build(*crossroads(on_arm={"S": signals(signal(1, 205, 95)), "E": signals(signal(2, 206, 100))}))
    assert [row(road_map, name)["control"] for name in ("WE", "SN", "EW", "S:0:-1")] == [
        UNCONTROLLED,
        YIELD_SIGN,
        STOP_SIGN,
        UNCONTROLLED,
    ]
    assert wins(road_map, "WE", "SN") and wins(road_map, "SN", "EW")


def test_the_files_priority_records_come_first():
    assert wins(build(*crossroads(in_junction='<priority high="WE" low="SN"/>')), "WE", "SN")


@pytest.mark.parametrize("kind", ["onRamp", "driving"])
def test_the_main_road_goes_before_a_ramp_that_merges_without_a_junction(kind):
    ramp_start = 100 - 200j + 200j * np.exp(0.4j)
    road_map = build(
        road(1, links=link("successor", 3, "start")),
        road(
            2,
            80,
            section(lane(-1, type=kind, after=-1)),
            links=link("successor", 3, "start"),
            at=ramp_start,
            heading=0.4,
            shape='<arc curvature="-0.005"/>',
        ),
        road(3, at=100 + 0j),
    )
    merge = conflict(road_map, "1", "2")
    assert merge["kind"] == MERGE and merge["has_priority"]
    assert merge["enter"] == pytest.approx(100 - math.sqrt(2 * 198 * 2.35), abs=1.5)


def test_a_roundabout_without_signs_gives_priority_to_the_ring():
    road_map = compile_map(map_text("roundabout")[1].replace('type="205"', 'type="101"'), "ring", "auto")
    lanes, conflicts = road_map.roads.lanes, road_map.roads.conflicts
    assert not lanes["control"].any()
    merges = conflicts[(conflicts["kind"] == MERGE) & conflicts["has_priority"] & ~conflicts["large"]]
    assert lanes["turn"][merges["other"]].tolist() == [RIGHT] * 4
    assert noted(road_map, "found", "roundabout")


def test_a_roundabout_inside_one_junction_gives_priority_to_the_ring():
    parts = []
    for n in range(3):
        outward, ahead = np.exp(2j * np.pi * n / 3), 2 * np.pi * n / 3 + np.pi / 2
        ring = {"at": 30 * outward, "heading": ahead, "shape": f'<arc curvature="{1 / 30}"/>', "junction": "R"}
        links = link("predecessor", f"in{n}", "end") + link("successor", f"ring{(n + 1) % 3}", "start")
        parts += [
            road(f"ring{n}", 20 * np.pi, links=links, **ring),
            road(f"in{n}", 15, at=(30 - 15j) * outward, heading=ahead, junction="R"),
            road(f"out{n}", 15, at=30 * outward, heading=ahead, links=link("predecessor", f"ring{(n - 1) % 3}", "end")),
        ]
    road_map = build(*parts)
    found = road_map.roads.conflicts
    joining = found[(found["enter"] > 0) & (found["enter"] < 5) & (found["other_enter"] > 50)]
    assert len(joining) and not joining["has_priority"].any()
    assert noted(road_map, "found", "roundabout")


@pytest.mark.parametrize(("wide", "mode", "count"), [("WSEN", "auto", 4), ("WE", "auto", 0), ("WSEN", "map", 0)])
def test_only_large_junctions_are_given_lights(wide, mode, count):
    road_map = build(*crossroads(wide=wide), signals=mode)
    assert len(road_map.roads.signals) == count
    assert noted(road_map, "found", "no lights", "junction J") == bool(count)


@pytest.mark.parametrize("name", ["roundabout", "highway"])
def test_roundabouts_and_motorways_are_given_no_lights(name):
    assert compile_map(map_text(name)[1], name, "auto").signal_ids == []


def test_without_controllers_opposite_approaches_share_a_phase():
    road_map = build(*crossroads(on_arm=lit()))
    west, east, south = (light(road_map, name) for name in ("WE", "EW", "SN"))
    assert west[["cycle", "green", "amber"]].tolist() == (52, 20, 4)
    assert west["green_start"] == east["green_start"] == (south["green_start"] + 26) % 52
    assert (west["x"], west["y"]) == pytest.approx((-12, -1.75))
    assert not conflict(road_map, "WE", "SN")["together"]
    assert conflict(road_map, "WN", "EW")["together"] and wins(road_map, "EW", "WN")
    assert len(build(*crossroads(on_arm=lit()), signals="none").roads.signals) == 0


def test_controllers_give_the_order_of_phases():
    road_map = build(*crossroads(on_arm=lit()), *(controller(arm, arm, "NWES".index(arm)) for arm in "WSEN"))
    starts = np.array([light(road_map, name)["green_start"] for name in ("NS", "WE", "EW", "SN")])
    assert ((starts - starts[0]) % 64).tolist() == [0, 16, 32, 48]
    assert road_map.roads.signals["green"].tolist() == [10] * 4


def test_a_controller_that_lets_crossing_traffic_go_is_overruled():
    road_map = build(*crossroads(on_arm=lit()), controller(1, "WSEN"))
    assert not conflict(road_map, "WE", "SN")["together"]
    assert noted(road_map, "ignored", "controller")


def test_approaches_left_without_a_light_get_one():
    road_map = build(*crossroads(on_arm=lit("W")))
    assert len(road_map.signal_ids) == 4 and not conflict(road_map, "WE", "SN")["together"]
    assert noted(road_map, "repaired", "without a light")


def test_a_light_on_the_far_side_governs_the_approach_that_faces_it():
    road_map = build(*crossroads(on_arm={"E": signals(signal("far", 1000001, 98, "-"))}))
    assert [road_map.signal_ids[row(road_map, name)["signal"]] for name in ("WE", "WN", "WS")] == ["far"] * 3


def test_each_light_and_sign_along_a_road_has_its_own_stop_line():
    road_map = build(road(1, 200, extra=signals(signal(1, 1000001, 50.5), signal(2, 206, 150), signal(3, 1000002, 20))))
    lanes = road_map.roads.lanes
    assert lanes["control"].tolist() == [LIGHT, STOP_SIGN]
    assert lanes["stop_s"] + [0, lanes["length"][0]] == pytest.approx([50.5, 150], abs=0.01)
    assert road_map.roads.signals["junction"].tolist() == [-1]
