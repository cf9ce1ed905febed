import networkx as nx
import numpy as np
import pytest

from hdsim.errors import InputError
from hdsim.roads.builtin import BUILTIN_NAMES, builtin_opendrive
from hdsim.roads.load import load_map
from hdsim.roads.tables import FAR, LEFT, LIGHT, STOP_SIGN, UNCONTROLLED, YIELD_SIGN


def lane_graph(roads):
    graph = nx.DiGraph()
    for number, lane in enumerate(roads.lanes):
        onward = [*roads.links[lane.first_next :][: lane.next_count], lane.left, lane.right]
        graph.add_edges_from((number, int(other)) for other in onward if other >= 0)
    return graph


def test_names_ignore_letter_case():
    assert builtin_opendrive("Town") == builtin_opendrive("town")
    assert builtin_opendrive("GRID:4X4") == builtin_opendrive("grid")
    assert builtin_opendrive("town.xodr") is None
    assert builtin_opendrive("gridlock") is None


@pytest.mark.parametrize("name", ["grid:", "grid:3", "grid:1x5", "grid:61x2", "grid:-2x4", "grid:2.5x4", "grid:axb"])
def test_a_bad_grid_size_is_refused(name):
    with pytest.raises(InputError, match=f"'{name}' should be grid:NxM.*from 2 to 60"):
        builtin_opendrive(name)


@pytest.mark.parametrize("name", BUILTIN_NAMES)
def test_lanes_run_smoothly_into_their_successors_without_repairs(name):
    road_map = load_map(name)
    lanes, points, links = road_map.roads[:3]
    assert [note.text for note in road_map.notes if note.level in ("repaired", "ignored")] == []
    for lane in lanes:
        end = points[lane.first_point + lane.point_count - 1]
        for start in points[lanes["first_point"][links[lane.first_next :][: lane.next_count]]]:
            assert np.hypot(start.x - end.x, start.y - end.y) < 0.01
            assert start.cos * end.cos + start.sin * end.sin > 0.995


@pytest.mark.parametrize("name", BUILTIN_NAMES)
def test_a_bus_fits_the_main_roads(name):
    lanes, points = load_map(name).roads[:2]
    is_side_street = (points["limit"][lanes["first_point"]] < 45 / 3.6) & (name == "town")
    assert lanes["max_length"][~is_side_street].min() >= 12


@pytest.mark.parametrize("name", ["town", "grid:2x3", "grid"])
def test_closed_maps_lead_from_every_lane_to_every_other(name):
    roads = load_map(name).roads
    assert roads.lanes["next_count"].min() >= 1
    assert nx.is_strongly_connected(lane_graph(roads))


def test_the_town_has_every_kind_of_junction():
    lanes, points, links = load_map("town").roads[:3]
    approaches = lanes[(lanes["junction"] < 0) & (lanes["rank"] == 0)]
    controls, junctions = lanes["control"][links[approaches["first_next"]]], approaches["next_junction"]
    kinds = {tuple(sorted(controls[junctions == junction])) for junction in junctions}
    free = (UNCONTROLLED, UNCONTROLLED)
    assert kinds == {
        (LIGHT,) * 3,
        (LIGHT,) * 4,
        (STOP_SIGN,) * 4,
        (*free, STOP_SIGN),
        (*free, STOP_SIGN, STOP_SIGN),
        (*free, YIELD_SIGN),
    }
    assert set(np.rint(points["limit"] * 3.6)) == {30, 40, 50}
    assert (np.ptp(points["x"]), np.ptp(points["y"])) == pytest.approx((510.5, 410.5), abs=0.1)


def test_opposite_approaches_are_green_together():
    roads = load_map("grid:3x3").roads
    approaches = roads.lanes[roads.lanes["control"] == LIGHT]
    runs_east_west = np.abs(roads.points["cos"][approaches["first_point"]]) > 0.5
    starts = roads.signals["green_start"][approaches["signal"]]
    assert len(set(approaches["junction"])) == 5
    for junction in set(approaches["junction"]):
        here = approaches["junction"] == junction
        assert len(set(starts[here & runs_east_west])) == len(set(starts[here & ~runs_east_west])) == 1
        assert len(set(starts[here])) == 2


def test_a_grid_has_the_size_asked_for():
    road_map = load_map("grid:4x2")
    assert len(road_map.junction_ids) == 8
    assert [np.ptp(road_map.roads.points[axis]) for axis in "xy"] == pytest.approx([610.5, 210.5], abs=0.1)


def test_the_highway_has_ramps_and_two_lanes_that_end():
    lanes = load_map("highway").roads.lanes
    ending = lanes[(lanes["next_count"] == 0) & ~lanes["dead_end"]]
    assert list(ending["merge_side"]) == [LEFT, LEFT]
    assert ending["merge_by"].max() < FAR
    assert sorted(np.unique(lanes["bundle"][lanes["dead_end"]], return_counts=True)[1]) == [1, 2]


def test_the_roundabout_ring_has_priority_over_its_entries():
    lanes, points, links, conflicts = load_map("roundabout").roads[:4]
    entries = lanes[lanes["control"] == YIELD_SIGN]
    assert len(entries) == 4
    assert lanes["length"][links[entries["first_previous"]]].min() >= 150
    for entry in entries:
        end = points[entry.first_point + entry.point_count - 1]
        assert np.hypot(end.x, end.y) == pytest.approx(20, abs=0.01)
        rows = conflicts[entry.first_conflict :][: entry.conflict_count]
        assert set(rows["has_priority"][~rows["large"]]) == {False}


@pytest.mark.parametrize(("name", "crosswalks"), [("town", 46), ("highway", 0), ("roundabout", 4), ("grid:3x3", 16)])
def test_carla_reads_the_same_roads(name, crosswalks):
    carla = pytest.importorskip("carla")
    theirs = carla.Map(name, builtin_opendrive(name))
    assert len(theirs.get_crosswalks()) == 5 * crosswalks  # closed outlines of four corners
    points = load_map(name).roads.points
    for waypoint in theirs.generate_waypoints(25.0):
        at = waypoint.transform.location
        if waypoint.lane_width > 3:
            assert np.hypot(points["x"] - at.x, points["y"] + at.y).min() < 0.51
        onward = waypoint.next(5.0)
        assert onward or name in ("highway", "roundabout")
        assert all(at.distance(other.transform.location) < 7 for other in onward)
