"""Files are checked against ASAM's schema, and read back by the standard's rules with nothing of the writer's."""

import math
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from typer.testing import CliRunner

from hdsim.roads.load import load_map
from hdsim.roads.tables import LIGHT_NAMES
from hdsim_cli.main import app
from hdsim_drivers.perception.program import Program
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Drive, Enter, Leave
from support import scenes
from support.episodes import run_and_save
from support.recorded import record
from support.stacks import town

scenariogeneration = pytest.importorskip("scenariogeneration", reason="needs the extra `export`")
etree = pytest.importorskip("lxml.etree", reason="needs the extra `export`")

AWKWARD = '$a  "<b>"\x07 100%'  # a style's name is its user's text
CATEGORIES = {"ego": "car", "motorcycle": "motorbike", "cyclist": "bicycle", "obstacle": "car"}


@cache
def schema():
    return etree.XMLSchema(file=str(Path(scenariogeneration.__file__).parents[1] / "schemas/OpenSCENARIO_1_3_1.xsd"))


def command(*args):
    return CliRunner().invoke(app, ["export", *map(str, args)])


def exported(episode, path, *flags):
    result = command(episode.folder, "--format", "openscenario", "--out", path, *flags)
    assert (result.exit_code, result.stdout) == (0, f"{path}\n")
    root = etree.parse(str(path)).getroot()
    schema().assertValid(root)
    return root


def numbers(element, names):
    return [float(element.get(name)) for name in names.split()]


def box_centre(root, name, position):
    """x, y, z of the ground under it, and the heading."""
    x, y, z, heading = numbers(position, "x y z h")
    ahead, left = numbers(root.find(f".//ScenarioObject[@name='{name}']//Center"), "x y")
    cos, sin = math.cos(heading), math.sin(heading)
    return x + ahead * cos - left * sin, y + ahead * sin + left * cos, z, heading


def started_at(action):
    event = next(action.iterancestors("Event"), None)
    return 0.0 if event is None else round(float(event.find("StartTrigger//SimulationTimeCondition").get("value")), 3)


def group_of(root, name):
    return root.xpath(f".//ManeuverGroup[Actors/EntityRef/@entityRef='{name}']")[0]


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    fleet = "car=1,van=1,truck=1,bus=1,motorcycle=1,cyclist=1"
    settings = EpisodeSettings(
        stack="basic", vehicles=14, pedestrians=2, parked=2, fleet=fleet, weather="rain", duration=12
    )
    run_and_save(EpisodeSpec(settings, town()[1]), folder)
    return SavedEpisode(folder)


@pytest.fixture(scope="module")
def busy_file(busy, tmp_path_factory):
    path = tmp_path_factory.mktemp("out") / "busy.xosc"
    return path, exported(busy, path)


def test_every_actor_is_read_back_within_a_millimetre(busy, busy_file):
    root, rows = busy_file[1], busy.trajectories().to_pydict()
    rows = {name: np.array(values) for name, values in rows.items()}
    objects = {int(it.find(".//Property[@name='hdsim_id']").get("value")): it for it in root.iter("ScenarioObject")}
    assert set(objects) == set(rows["id"]) and len(set(rows["kind"])) >= 8
    for actor, element in objects.items():
        own, name, entity = {key: it[rows["id"] == actor] for key, it in rows.items()}, element.get("name"), element[0]
        kind, poses = own["kind"][0], np.column_stack([own[key] for key in ("x", "y", "z", "heading")])
        assert (entity.get("vehicleCategory") or entity.get("pedestrianCategory")) == CATEGORIES.get(kind, kind)
        assert numbers(entity.find(".//Dimensions"), "length width") == pytest.approx(
            [own["length"][0], own["width"][0]]
        )
        start = root.xpath(f"(.//Private[@entityRef='{name}'] | .//EntityAction[@entityRef='{name}'])//WorldPosition")[
            0
        ]
        assert started_at(start) == own["t"][0]
        assert box_centre(root, name, start) == pytest.approx(poses[0], abs=1e-3)
        if kind != "obstacle" and len(poses) > 1:
            vertices = list(group_of(root, name).iter("Vertex"))
            assert [float(vertex.get("time")) for vertex in vertices] == own["t"].tolist()
            assert np.abs([box_centre(root, name, vertex[0][0]) for vertex in vertices] - poses).max() < 1e-3


def test_a_vehicle_is_placed_by_its_rear_axle(busy_file):
    ego = busy_file[1].find(".//ScenarioObject[@name='Ego']")
    assert numbers(ego.find(".//Center"), "x y z") == pytest.approx([1.41, 0.0, 0.75])
    assert [float(ego.find(f".//{axle}Axle").get("positionX")) for axle in ("Rear", "Front")] == [0.0, 2.82]
    assert numbers(busy_file[1].find(".//Pedestrian//Center"), "x y") == [0.0, 0.0]


def test_the_map_the_weather_and_the_lights_come_along(busy, busy_file):
    path, root = busy_file
    road_map = load_map(path.parent / root.find(".//LogicFile").get("filepath"))
    assert road_map.opendrive.replace(' value="-1"', "") == busy.road_map.opendrive.replace(' value="-1"', "")
    lights = etree.fromstring(road_map.opendrive.encode()).findall(".//signal[@dynamic='yes']")
    assert {light.get("value") for light in lights} == {None}
    assert root.find(".//Precipitation").get("precipitationType") == "rain"
    assert float(root.find(".//RoadCondition").get("frictionScaleFactor")) == pytest.approx(5.9 / 9, abs=1e-3)
    switches = sorted(root.iter("TrafficSignalStateAction"), key=started_at)
    assert started_at(switches[-1]) > 0
    for t in (0.0, 5.0, 12.0):
        lamps = {it.get("name"): it.get("state").split(";").index("on") for it in switches if started_at(it) <= t}
        assert [2 - lamps[signal] for signal in road_map.signal_ids] == busy.lights(t).tolist()


@pytest.mark.parametrize(
    ("head", "exported_as", "red_amber_green"),
    [
        ('country="OpenDRIVE" type="1000009" subtype="30"', "1000009", ["on;off", "on;off", "off;on"]),
        ('country="DE" countryRevision="2017" type="1.000.012" subtype="10"', "1.000.012", ["off", "off", "on"]),
        ("country='US' type='trafficLight' subtype='x'", "1000001", ["on;off;off", "off;on;off", "off;off;on"]),
    ],
)
def test_a_light_has_the_lamps_of_its_type(tmp_path, head, exported_as, red_amber_green):
    usual = 'country="OpenDRIVE" type="1000001" subtype="-1"'
    (tmp_path / "m.xodr").write_text(load_map("town").opendrive.replace(usual, head))
    settings = EpisodeSettings(map=str(tmp_path / "m.xodr"), signals="map", vehicles=1, duration=25.0, dt=0.2)
    run_and_save(EpisodeSpec(settings), tmp_path / "episode")
    root, episode = (
        exported(SavedEpisode(tmp_path / "episode"), tmp_path / "x.xosc"),
        SavedEpisode(tmp_path / "episode"),
    )
    switches, names = list(root.iter("TrafficSignalStateAction")), episode.road_map.signal_ids
    shown = {
        (LIGHT_NAMES[episode.lights(started_at(it) + 0.1)[names.index(it.get("name"))]], it.get("state"))
        for it in switches
    }
    assert shown == set(zip(("red", "amber", "green"), red_amber_green, strict=True))
    copy = tmp_path / root.find(".//LogicFile").get("filepath")
    heads = [it for it in etree.parse(str(copy)).iter("signal") if it.get("id") in names]
    assert {(it.get("country"), it.get("type"), it.get("countryRevision")) for it in heads} == {
        ("OpenDRIVE", exported_as, None)
    }
    assert load_map(copy, "map").signal_ids == names


def test_only_a_parked_vehicle_says_that_it_is_an_obstacle(busy_file):
    marked = busy_file[1].xpath("//ScenarioObject[.//Property[@name='hdsim_kind' and @value='obstacle']]/@name")
    assert marked and marked == busy_file[1].xpath("//ScenarioObject[Vehicle and starts-with(@name, 'obstacle')]/@name")


def test_a_free_ego_has_only_its_start_and_its_route(busy, busy_file, tmp_path):
    root = exported(busy, tmp_path / "free.xosc", "--free-ego")
    assert root.find(".//Actors/EntityRef[@entityRef='Ego']") is None
    assert len(root.findall(".//Trajectory")) == len(busy_file[1].findall(".//Trajectory")) - 1
    start, *way = root.findall(".//Private[@entityRef='Ego']//WorldPosition")
    points = busy.route.points
    assert box_centre(root, "Ego", start)[:3] == pytest.approx(points[0], abs=1e-3)
    nearest = [np.linalg.norm(points - numbers(waypoint, "x y z"), axis=1).argmin() for waypoint in way]
    assert nearest == sorted(set(nearest)) and (nearest[0], nearest[-1]) == (0, len(points) - 1)
    assert max(np.diff(nearest)) < 90
    assert (busy.road_map.roads.lanes["junction"][busy.route.point_lanes[nearest]] < 0).all()


def test_actors_come_go_and_indicate_on_time(tmp_path):
    cone = scenes.OBSTACLE._replace(length=0.4, width=0.4, height=0.7)
    timeline = [
        Enter(0, 1, scenes.CAR, scenes.east(20.0, 5.0), None),
        Enter(0, 2, cone, scenes.east(400.0), None),
        Drive(3, 1, 0.0, 0.0, 1),
        Enter(5, 3, scenes.CAR, scenes.east(90.0, 5.0), AWKWARD),
        Drive(6, 1, 0.0, 0.0, -1),
        Leave(12, 1, "done"),
    ]
    episode = record(tmp_path / "episode", scenes.straight(), timeline, {AWKWARD: Program()}, duration=2)
    root = exported(episode, tmp_path / "a b" / "out.xosc")
    changes = [(started_at(it), it.get("entityRef"), it[0].tag) for it in root.iter("EntityAction")]
    assert sorted(changes) == [(0.5, "car_3", "AddEntityAction"), (1.2, "car_1", "DeleteEntityAction")]
    assert root.find(".//Init//Private[@entityRef='car_3']") is None
    lamps = [
        (started_at(it), it.find(".//VehicleLight").get("vehicleLightType"), it.find("LightState").get("mode"))
        for it in group_of(root, "car_1").iter("LightStateAction")
    ]
    assert lamps == [
        (0.4, "indicatorLeft", "flashing"),
        (0.7, "indicatorLeft", "off"),
        (0.7, "indicatorRight", "flashing"),
    ]
    assert root.find(".//ScenarioObject[@name='obstacle_2']/MiscObject").get("miscObjectCategory") == "obstacle"
    style = root.find(".//Property[@name='hdsim_style']").get("value")
    assert unquote(style) == AWKWARD and "$" not in style
    assert float(root.find("Storyboard/StopTrigger//SimulationTimeCondition").get("value")) == pytest.approx(2.05, 1e-3)
    assert "needs an episode with a stack" in command(episode.folder, "--out", tmp_path / "f.xosc", "--free-ego").output


@pytest.mark.parametrize("weather", ["clear", "fog", "night"])
def test_an_empty_road_is_valid_in_any_weather(tmp_path, weather):
    episode = record(tmp_path / "episode", scenes.straight(), [], {}, duration=0.3, weather=weather)
    root = exported(episode, tmp_path / "out.xosc")
    assert (float(root.find(".//Fog").get("visualRange")) == 50.0) == (weather == "fog")
    assert (float(root.find(".//Sun").get("elevation")) < 0) == (weather == "night")


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(busy, tmp_path, monkeypatch):
    def refusal(*flags):
        result = command(busy.folder, *flags)
        assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
        return result.output

    assert "means nothing to --format csv" in refusal("--out", tmp_path / "a.csv", "--free-ego")
    monkeypatch.setattr("hdsim_viewer.export.openscenario.MAX_ROWS", 100)
    assert "the limit for OpenSCENARIO is 100" in refusal("--out", tmp_path / "a.XOSC")
    monkeypatch.setattr("hdsim.errors.find_spec", lambda name: None)
    assert "needs the extra hdsim[export]" in refusal("--out", tmp_path / "a.xosc")
