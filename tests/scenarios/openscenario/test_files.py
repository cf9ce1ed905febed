"""Parameters, catalogs and variations are read as the standard has them, and nothing is passed over in silence."""

import itertools
import shutil

import pytest

from hdsim.errors import InputError
from hdsim_scenarios.loaders import load_scenario, load_scenarios
from support.openscenario import (
    EXAMPLE,
    at,
    box,
    car,
    controller,
    episode_of,
    event,
    group,
    on_lane,
    parameter,
    played,
    speed,
    start,
    tag,
    vary,
    write,
)

PARAMETERS = tag(
    "ParameterDeclarations",
    parameter("Kph", 36),
    parameter("Speed", "${$Kph / 3.6}"),
    parameter(
        "Lane",
        -1,
        tag("ConstraintGroup/ValueConstraint", rule="equalTo", value=-1),
        tag(
            "ConstraintGroup",
            tag("ValueConstraint", rule="lessThan", value=-1),
            tag("ValueConstraint", rule="greaterThan", value="${-$Speed / 5}"),
        ),
        kind="int",
    ),
)


@pytest.fixture
def plain(tmp_path):
    return write(tmp_path, [car("Ego")], [start("Ego", on_lane(10, "$Lane"), "$Speed")], head=PARAMETERS)


def combinations(scenario):
    every = itertools.product(*([(level + 0.5) / count for level in range(count)] for count in scenario.levels))
    return [scenario.values(each) for each in every if scenario.admits(each)]


def steps(name, low, high, step):
    inner = tag("DistributionRange", tag("Range", lowerLimit=low, upperLimit=high), stepWidth=step)
    return tag("DeterministicSingleParameterDistribution", inner, parameterName=name)


def test_a_given_value_reaches_the_parameters_that_derive_from_it(plain):
    assert episode_of(plain, stack="script", param="Kph=72").route.speed == 20.0


@pytest.mark.parametrize(
    ("param", "cause"),
    [
        ("kph=1", "'kph', which 'test.xosc' does not declare"),
        ("Kph=fast", "of the type double, which 'fast' is not"),
        ("Lane=-1.5", "of the type int"),
        ("Lane=-2", "Lane is -2, but has to be equalTo -1 or lessThan -1 and greaterThan -2"),
    ],
)
def test_a_bad_value_is_refused(plain, param, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(plain).settings({"param": param})


def test_a_variation_keeps_its_upper_limit_and_drops_what_breaks_a_constraint(plain):
    scenario = load_scenario(vary(plain, steps("Kph", 35.9, 36.2, 0.1), steps("Lane", -2, -1, 1)))
    scenario.settings({})
    assert scenario.levels == (4, 2)
    assert [(each["Kph"], each["Lane"]) for each in combinations(scenario) if each["Lane"] == -2] == [
        (36.1, -2),
        (36.2, -2),
    ]
    scenario.settings({"param": "Kph=50"})
    assert combinations(scenario) == [{"Lane": -2}, {"Lane": -1}]


def test_a_stochastic_variation_is_drawn_by_its_own_seed(plain):
    normal = tag("NormalDistribution", tag("Range", lowerLimit=45, upperLimit=80), expectedValue=50, variance=100)
    path = vary(
        plain,
        tag("StochasticDistribution", normal, parameterName="Kph"),
        kind="Stochastic",
        numberOfTestRuns=200,
        randomSeed=4,
    )
    (one := load_scenario(path)).settings({})
    (other := load_scenario(path)).settings({"seed": 9})
    drawn = [each["Kph"] for each in combinations(one)]
    assert len(drawn) == 200 and 45 <= min(drawn) < 46 and 53 < sum(drawn) / 200 < 57  # the cut normal's mean is 55
    assert combinations(other) == combinations(one)


def test_too_many_values_are_refused_at_once(plain):
    with pytest.raises(InputError, match="the limit is 100,000"):
        load_scenario(vary(plain, steps("Kph", 0, 1e6, 1e-6)))


def catalog(folder, *entries):
    (folder / "catalogs").mkdir()
    (folder / "catalogs" / "any.xosc").write_text(tag("OpenSCENARIO/Catalog", *entries, name="Things"))
    return tag(
        "CatalogLocations",
        tag("VehicleCatalog/Directory", path=".\\catalogs"),
        tag("RouteCatalog/Directory", path="absent"),
    )


def test_each_use_of_a_catalogs_entry_has_its_own_values(tmp_path):
    inner = tag("ParameterDeclarations", parameter("Kph", 4)), box(1, 2, 1.5).replace('"1"', '"$Kph"')
    head = PARAMETERS + catalog(tmp_path, tag("Vehicle", *inner, name="any", vehicleCategory="van"))
    assigned = tag("ParameterAssignments/ParameterAssignment", parameterRef="Kph", value="${$Kph / 4}")
    objects = [
        tag("ScenarioObject", tag("CatalogReference", given, catalogName="Things", entryName="any"), name=name)
        for name, given in (("Ego", ""), ("Long", assigned))
    ]
    entities = played(write(tmp_path, objects, [], head=head), 0).entities
    assert [each.length for each in entities.values()] == [4.0, 9.0]


def test_a_catalog_that_refers_to_itself_is_refused(tmp_path):
    again = tag("CatalogReference", catalogName="Things", entryName="path")
    place = tag("Position/TrajectoryPosition", tag("TrajectoryRef", again), s=0)
    head = catalog(tmp_path, tag("Trajectory", tag("Shape/Polyline/Vertex", place), name="path"))
    with pytest.raises(InputError, match="past the limit of 8 references"):
        episode_of(write(tmp_path, [car("Ego")], [start("Ego", place)], head=head))


@pytest.mark.parametrize(
    ("action", "element"),
    [
        (tag("UserDefinedAction/CustomCommandAction", type="rm"), "UserDefinedAction"),
        (tag("GlobalAction/TrafficAction/TrafficSwarmAction"), "TrafficAction"),
        (tag("PrivateAction/VisibilityAction", graphics=True, sensors=False, traffic=True), "VisibilityAction"),
        (tag("PrivateAction/TeleportAction/Position/GeoPosition", latitude=1, longitude=1), "GeoPosition"),
        (speed(3).replace("<SpeedActionTarget>", "\n<Jerk/><SpeedActionTarget>"), "Jerk"),
    ],
)
def test_what_is_not_supported_is_refused_with_its_line(tmp_path, action, element):
    path = write(tmp_path, [car("Ego")], [start("Ego", on_lane(10))], group("Ego", event("e", action)))
    line = next(number for number, text in enumerate(path.read_text().split("\n"), 1) if f"<{element}" in text)
    with pytest.raises(InputError, match=rf"test.xosc', line {line}: <{element}> is not supported"):
        load_scenario(path).settings({})


def test_what_is_cosmetic_or_misspelt_gets_one_note(tmp_path):
    lamp = tag("LightType/VehicleLight", vehicleLightType="highBeam"), tag("LightState", mode="on")
    events = (event(name, tag("PrivateAction/AppearanceAction/LightStateAction", *lamp)) for name in "ab")
    path = write(tmp_path, [car("Ego")], [start("Ego", on_lane(10, ofset=1), 5)], group("Ego", *events))
    looks, misspelt = episode_of(path).summary["scenario"]["notes"]
    assert looks.endswith("looks: LightStateAction.") and misspelt.endswith("not used: LanePosition's ofset.")


def test_somebody_elses_controller_is_refused_unless_a_driver_takes_its_place(tmp_path):
    activate = tag("PrivateAction/ControllerAction/ActivateControllerAction", lateral=True, longitudinal=True)
    init = [start("Ego", on_lane(10), 5), start("Other", on_lane(50), 5, activate)]
    path = write(tmp_path, [car("Ego"), car("Other", controller(esminiController="ACC"))], init)
    with pytest.raises(InputError, match="a program that hdsim does not have"):
        episode_of(path)
    assert episode_of(path, driver="Other=normal").summary["scenario"]["entities"]["Other"] == "normal"


def test_carlas_dialect_mirrors_and_names_its_town(tmp_path):
    path = write(tmp_path, [car("hero")], [start("hero", at(10, 1.75, h=0.1))], about="CARLA:Test", minor=0)
    hero = played(path, 0).entities["hero"]
    assert (hero.position, hero.heading) == (10 - 1.75j, -0.1)
    path.write_text(path.read_text().replace("road.xodr", "Town07"))
    with pytest.raises(InputError, match="needs the town 'Town07'"):
        load_scenario(path).settings({"map": str(tmp_path)})
    shutil.copy(tmp_path / "road.xodr", tmp_path / "Town07.xodr")
    assert load_scenario(path).settings({"map": str(tmp_path)}).map.endswith("Town07.xodr")


def test_a_folder_gives_its_variations_and_not_their_catalogs_or_bases(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "deep" / "down")
    catalog(tmp_path)
    write(tmp_path, [car("Ego")], [start("Ego", on_lane(10))])
    assert [each.name for each in load_scenarios([tmp_path])] == ["cut_in_variation", "test"]
