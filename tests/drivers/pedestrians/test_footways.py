import numpy as np
import pytest

from hdsim.roads.footways.crossings import footways_of
from hdsim.roads.footways.tables import JUNCTION_ARM, MARKED, MID_BLOCK
from hdsim.roads.load import load_map
from hdsim.roads.tables import directions, positions
from support.data import data_file
from support.opendrive import build, lane, road, section


def street(extra="", rule="RHT", sides=(1, -1)):
    lanes = section(lane(1), lane(-1), *(lane(2 * side, 2, "sidewalk") for side in sides))
    return build(road(1, 100, lanes, rule=rule, extra=extra))


@pytest.mark.parametrize("rule", ["RHT", "LHT"])
def test_sidewalks_keep_the_road_on_their_left_and_crossings_know_their_lanes(rule):
    road_map = street(rule=rule)
    nodes, crossings, cuts = footways_of(road_map)[:3]
    assert np.abs(nodes["y"]) == pytest.approx(4.5)
    assert nodes["cos"] == pytest.approx(-np.sign(nodes["y"]))
    assert (nodes["next"] < 0).sum() == (nodes["previous"] < 0).sum() == 2
    assert set(crossings["kind"]) == {MID_BLOCK}
    assert crossings["length"] == pytest.approx(9.0)
    for crossing in crossings:
        met = cuts[crossing["first_cut"] :][: crossing["cut_count"]]
        assert met["at"] == pytest.approx([2.75, 6.25])
        assert met["from_left"] == pytest.approx([1, -1] if rule == "RHT" else [-1, 1])
        for cut in met:
            assert abs(road_map.centre_line(cut["lane"])[0, 0] - crossing["x"]) == pytest.approx(cut["s"], abs=0.01)


@pytest.mark.parametrize(
    "shape",
    [
        'length="3" width="7">',
        'hdg="1.5708" length="7" width="3">',
        ">",
        "><outline>"
        + "".join(f'<cornerRoad s="{s}" t="{t}"/>' for s, t in ((39, -4), (41, -4), (41, 4), (39, 4)))
        + "</outline>",
    ],
)
def test_a_crosswalk_is_found_however_it_is_written(shape):
    objects = f'<objects><object id="1" type="crosswalk" s="40" t="0" {shape}</object></objects>'
    crossings = footways_of(street(objects)).crossings
    marked = crossings[crossings["kind"] == MARKED]
    assert sorted(positions(marked), key=np.imag) == pytest.approx([40 - 4.5j, 40 + 4.5j], abs=0.01)
    assert np.abs(crossings["x"][crossings["kind"] == MID_BLOCK] - 40).min() > 10


def test_nobody_crosses_to_a_side_without_a_sidewalk():
    footways = footways_of(street(sides=(1,)))
    assert len(footways.nodes) > 60
    assert len(footways.crossings) == 0


@pytest.mark.parametrize(
    ("name", "marked", "arms", "lit"), [("town", 46, 0, 20), ("Town01", 0, 36, 36), ("Town10HD", 16, 10, 16)]
)
def test_sidewalks_go_round_every_block_and_stay_off_the_road(name, marked, arms, lit):
    road_map = load_map(name if name == "town" else data_file(f"maps/carla/{name}.xodr"))
    nodes, crossings = footways_of(road_map)[:2]
    assert (nodes["next"] >= 0).all() and (nodes["previous"] >= 0).all()
    points = road_map.roads.points
    for node in nodes[::7]:
        assert (np.abs(positions(points) - positions(node)) - points["half_width"]).min() > node["room"] + 0.6
    there, back = crossings[::2], crossings[1::2]
    assert positions(there) + there["length"] * directions(there) == pytest.approx(positions(back))
    assert [(there["kind"] == kind).sum() for kind in (MARKED, JUNCTION_ARM)] == [marked, arms]
    assert (there["light_count"] > 0).sum() == lit


def test_corners_are_joined_where_junctions_have_no_sidewalk():
    nodes = footways_of(load_map(data_file("maps/carla/Town05.xodr"))).nodes
    assert (nodes["next"] < 0).sum() < 10  # the file leaves over fifty ends
