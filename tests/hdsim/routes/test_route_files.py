"""In the town, avenues run along x = 250 and y = 270, with lane centres 1.75 and 5.25 m to the right of those lines."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from hdsim.errors import InputError
from hdsim.roads.builtin import builtin_opendrive
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim.routes.leaderboard import read_route_file
from hdsim.routes.select import FIRST, select_routes
from support.data import data_file
from support.opendrive import document, road
from support.route_checks import assert_drivable, lane_changes

NORTHWARDS = [(255.25, 40), (255.25, 230)]


def route_xml(points, route_id="7", town="Town"):
    waypoints = "".join(f'<waypoint x="{x}" y="{-y}" z="{z[0] if z else 0}" yaw="0"/>\n' for x, y, *z in points)
    return f'<route id="{route_id}" town="{town}">{waypoints}</route>'


@pytest.fixture(scope="module")
def select(tmp_path_factory):
    path = tmp_path_factory.mktemp("routes") / "mine.xml"

    def select(*routes, map_source="town", encoding="utf-8", only=None):
        path.write_text(f"<routes>{''.join(routes)}</routes>", encoding=encoding)
        return select_routes(str(map_source), str(path), "auto", 0, only)

    return select


@pytest.fixture(scope="module")
def drive(select):
    def drive(*points, map_source="town"):
        ((source, route),) = select(route_xml(points), map_source=map_source)
        assert_drivable(load_map(source), route)
        return route

    return drive


def changes_at(route):
    return route.points[lane_changes(load_map("town").roads, route), :2]


def test_a_straight_route_runs_from_point_to_point(drive):
    route = drive(*NORTHWARDS)
    assert route.points[[0, -1], :2] == pytest.approx(np.array(NORTHWARDS), abs=0.01)
    assert route.points[:, 0] == pytest.approx(255.25, abs=0.01)
    assert route.length == pytest.approx(190, abs=0.01)
    assert (route.id, route.source, route.scenario_count) == ("7", "mine.xml", 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_layout_of_leaderboard_2(select, encoding):
    ((_, route),) = select(
        '<Route ID="3" town="TOWN"><weathers><weather/></weathers><waypoints>\r\n'
        '<position x="255.25" y="-40"/><position X=" 255.25" Y="-230" Z="0"/></waypoints><scenarios>'
        '<scenario name="a"><trigger_point x="1" y="2" z="0"/></scenario><scenario name="b"/></scenarios></Route>',
        encoding=encoding,
    )
    assert (route.id, route.scenario_count, round(route.length)) == ("3", 2, 190)


def test_the_lane_for_a_turn_is_taken_early_and_gently(drive):
    route = drive((255.25, 150), (200, 271.75))
    ((_, y),) = changes_at(route)
    assert 162 < y < 180  # the junction begins at y = 241.5
    assert np.abs(np.diff(route.points[:90, 0])).max() < 0.15


def test_a_turn_that_cannot_be_reached_in_time_starts_from_the_next_lane(drive):
    route = drive((255.25, 236), (200, 271.75))
    assert route.length < 90
    assert route.points[0, 0] == pytest.approx(251.75, abs=0.01)


@pytest.mark.parametrize("inside", [(251.6, 254), (251.75, 268.25), (250, 270), (255.25, 252)])
def test_a_point_on_overlapping_connectors_causes_no_detour(drive, inside):
    assert drive((251.75, 160), inside, (251.75, 350)).length == pytest.approx(190, abs=2)


def test_a_point_between_lanes_causes_no_weave_and_no_detour(drive):
    for between in (253.6, 249.9):
        assert drive((251.75, 40), (between, 200), (251.75, 350)).length == pytest.approx(310, abs=0.01)


def test_a_goal_across_the_road_is_reached_by_going_round(drive):
    route = drive((251.75, 160), (248.25, 220))
    assert route.length > 400
    assert route.points[-1, :2] == pytest.approx([248.25, 220], abs=0.01)


def test_repeated_points_and_wrong_heights_do_no_harm(drive):
    points = [(255.25, y, 40) for y in (40, 40, 100, 98, 230, 229.5)]
    assert drive(*points).length == pytest.approx(189.5, abs=0.01)


@settings(derandomize=True, max_examples=8, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([1, 7, 40, 90]))
def test_a_route_is_recovered_from_noisy_samples_of_itself(drive, seed, spacing):
    (original,) = generate_routes(load_map("town"), 1, seed)
    samples = original.points[[*range(0, len(original.points) - 1, spacing), -1]]
    route = drive(*(samples + np.random.default_rng(seed).uniform(-0.4, 0.4, samples.shape)))
    assert route.length == pytest.approx(original.length, abs=5)


def test_duplicate_ids_are_told_apart(select):
    selected = select(*(route_xml(NORTHWARDS, name) for name in ("7", "7", "7-2", "", "7")))
    assert [route.id for _, route in selected] == ["7", "7-3", "7-2", "3", "7-4"]


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ("", "has no <route>"),
        (route_xml([(255, 40)]), "route '7' needs at least 2 points"),
        (route_xml([(255, 40), (255, 42)]), "route '7': point 2 .* within 10 m of its start"),
        (route_xml([*NORTHWARDS, (60, 600)]), r"route '7': point 3 \(x=60.0, y=-600.0\) is over 150 m from every"),
        (route_xml([("1,5", 0), (2, 0)]), "route '7', point 1: x is '1,5'"),
        (route_xml([(1, 0), ("nan", 0)]), "route '7', point 2: x is 'nan'"),
        ('<route id="7"><waypoint x="1"/><waypoint/></route>', "point 1 has no 'y'"),
        (route_xml([(60, 60), (60, 200)], town="Town12"), r"needs the town 'Town12' \(route '7'\)"),
        (route_xml(NORTHWARDS) + route_xml(NORTHWARDS, "8", "Town03"), r"needs the town 'Town03' \(route '8'\)"),
    ],
    ids=range(9),
)
def test_bad_files_are_refused(select, xml, message):
    with pytest.raises(InputError, match=f"mine.xml.*{message}"):
        select(xml)


def test_a_point_off_the_road_moves_to_the_nearest_lane_with_a_note(drive):
    route = drive((275, 60), (255.25, 230))
    assert route.points[0, :2] == pytest.approx([255.25, 60], abs=0.6)
    assert route.notes == (
        "'mine.xml', route '7': point 1 (x=275.0, y=-60.0) is 20 m off the road, and was moved to the nearest lane.",
    )
    assert drive(*NORTHWARDS).notes == ()


def test_a_point_off_the_road_passes_over_a_nearer_lane_that_leads_nowhere(drive, tmp_path):
    (tmp_path / "town.xodr").write_text(document(road(1), road(2, 20, at=20j)))
    route = drive((10, 30), (90, -1.75), map_source=tmp_path / "town.xodr")
    assert route.points[0, :2] == pytest.approx([10, -1.75], abs=0.6)


def test_one_route_of_a_file_does_not_need_the_others_to_fit(select):
    routes = route_xml(NORTHWARDS), route_xml(NORTHWARDS, "far", "Town12"), route_xml([(0, 900), (0, 990)], "lost")
    for only in ("7", FIRST):
        assert [route.id for _, route in select(*routes, only=only)] == ["7"]
    for only, message in (("far", "needs the town 'Town12'"), ("lost", "over 150 m"), ("last", "Did you mean 'lost'")):
        with pytest.raises(InputError, match=message):
            select(*routes, only=only)


def test_a_point_several_lanes_away_is_passed_when_there_is_no_room_to_reach_it(drive):
    route = drive((520, -1.75), (575, -12.25), (1000, -1.75), map_source="highway")
    assert route.length == pytest.approx(480, abs=1)


def test_a_point_against_the_traffic_is_refused(drive):
    with pytest.raises(InputError, match=r"point 2 .* cannot be reached from point 1"):
        drive((400, -1.75), (100, -1.75), map_source="highway")


def test_a_file_for_one_town_fits_a_map_of_any_name(select):
    assert select(route_xml(NORTHWARDS, town="Elsewhere"))[0][0] == "town"


def test_a_folder_of_towns(select, tmp_path):
    for stem, name in (("town10", "roundabout"), ("TOWN1_Opt", "town")):
        (tmp_path / f"{stem}.xodr").write_text(builtin_opendrive(name))
    ring = route_xml([(100, 1.75), (-100, 1.75)], "a", "Town10")
    selected = select(ring, route_xml(NORTHWARDS, "b", "Town1"), map_source=tmp_path)
    assert [source for source, _ in selected] == [str(tmp_path / "town10.xodr"), str(tmp_path / "TOWN1_Opt.xodr")]
    with pytest.raises(InputError, match=r"'Town2' .* has only TOWN1_Opt, town10"):
        select(ring, route_xml(NORTHWARDS, "b", "Town2"), map_source=tmp_path)
    generated = select_routes(str(tmp_path), "3", "auto", 0)
    assert [route.id for _, route in generated] == ["TOWN1_Opt-0", "town10-1", "TOWN1_Opt-2"]


@pytest.mark.parametrize("routes", [0, "-3", "2.5", "", "absent.xml", "1000000"])
def test_bad_counts_are_refused(routes):
    with pytest.raises(InputError, match=f"'{routes}'"):
        select_routes("town", routes, "auto", 0)


def test_the_long_routes_of_town05():
    town, path = data_file("maps/carla/Town05.xodr"), data_file("leaderboard/routes_town05_long.xml")
    selected = select_routes(str(town), str(path), "auto", 0)
    assert [route.id for _, route in selected] == [str(number) for number in range(16, 26)]
    for (_, route), request in zip(selected, read_route_file(path), strict=True):
        assert_drivable(load_map(town), route)
        straight = np.hypot(*np.diff(request.points[:, :2], axis=0).T).sum()
        assert straight < route.length < 1.08 * straight
        misses = np.linalg.norm(request.points[:, None] - route.points, axis=2).min(axis=1)
        assert misses.max() < 7.5  # two lanes
        assert np.median(misses) < 0.5


def test_the_missing_towns_of_real_files_are_named():
    folder = str(data_file("maps/carla"))
    for name, town in (("lb1_routes_devtest.xml", "Town03"), ("lb2_routes_devtest.xml", "Town12")):
        with pytest.raises(InputError, match=f"needs the town '{town}'"):
            select_routes(folder, str(data_file(f"leaderboard/{name}")), "auto", 0)


def test_height_decides_between_a_flyover_and_the_street_below(drive):
    town = data_file("maps/carla/Town05.xodr")
    points = load_map(town).roads.points
    above, below = points[points["z"] > 9], points[points["z"] < 1]
    distances, nearest = KDTree(np.c_[above["x"], above["y"]]).query(np.c_[below["x"], below["y"]])
    street, flyover = below[distances.argmin()], above[nearest[distances.argmin()]]
    assert distances.min() < 0.5
    for level in (street, flyover):
        route = drive((street.x, street.y, level.z), (11, -3, 0), map_source=town)
        assert route.points[0, 2] == pytest.approx(level.z, abs=0.1)
