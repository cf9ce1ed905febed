"""The seam: each kind of choice reaches Python, and the controller carries out the answer."""

import pytest

from hdsim.errors import InputError
from hdsim.roads.tables import AMBER, GREEN, RED
from hdsim_drivers.deliberation.situation import Decision
from hdsim_sim.deliberation import Deliberation
from hdsim_sim.timeline import Deliberate
from support import opendrive as od
from support.scenes import (
    FLAWLESS,
    LIGHT_CODE,
    LIMIT,
    LINE,
    OBSTACLE,
    TRUCK,
    YIELD_CODE,
    Scene,
    approaching,
    controlled,
    crossroads,
    east,
    program_of,
    straight,
    through,
    west,
)


class Always:
    """Proceeds or holds whatever it is shown. With None it stays out."""

    def __init__(self, proceed):
        self.proceed, self.asked, self.hook = proceed, [], Deliberation(self)

    def __call__(self, situations):
        self.asked += situations
        return [None if self.proceed is None else each.options[not self.proceed] for each in situations]


def deliberating(scene, *arguments, **keywords):
    car = scene.add(*arguments, **keywords)
    scene.simulation.apply(Deliberate(scene.simulation.tick, car))
    return car


def at_a_junction(chooser, distance, style=FLAWLESS, seconds=10):
    """A car waits on the minor road, and one that will not brake comes from `distance` on the major road."""
    scene = Scene(crossroads(YIELD_CODE, "SN"))
    car = deliberating(scene, approaching("S", 1.0), style, lanes=through(scene.road_map, "SN"))
    if distance:
        scene.add(approaching("W", distance, LIMIT), None)
    return scene.run(seconds, chooser.hook), car


def test_a_gap_that_is_too_short_is_taken_on_request_and_ends_in_a_crash():
    own, rash = Always(None), Always(True)
    assert not at_a_junction(own, 32.0)[0].events("collision")
    scene, car = at_a_junction(rash, 32.0)
    assert scene.events("collision")
    first = rash.asked[0]
    assert (first.about, first.actor, first.usual, first.options) == ("gap", car, "wait", ("go", "wait"))
    assert "to your left, driving at 50 km/h" in first.text and 2.5 < first.choice["arrival"] < 3.5


def test_an_empty_road_is_waited_for_on_request_but_not_for_ever():
    scene, car = at_a_junction(chooser := Always(False), None, seconds=45)
    assert chooser.asked[0].is_clear_road and chooser.asked[0].usual == "go"
    assert 30.0 < scene.when(car, lambda rows: rows["y"] > 0.0) < 45.0
    assert len(chooser.asked) <= 12


def test_the_chooser_is_told_what_the_driver_perceives():
    true, stretched = Always(None), Always(None)
    at_a_junction(true, 40.0, seconds=1)
    at_a_junction(stretched, 40.0, program_of(others_speed=-0.4), seconds=1)
    assert "driving at 50 km/h" in true.asked[0].text and "driving at 30 km/h" in stretched.asked[0].text


@pytest.mark.parametrize(("distance", "usual"), [(22.0, "go"), (40.0, "stop")])
@pytest.mark.parametrize("proceed", [True, False])
def test_the_choice_at_amber_is_carried_out(distance, usual, proceed):
    scene, chooser = Scene(controlled(LIGHT_CODE)), Always(proceed)
    scene.hold_lights(GREEN)
    car = deliberating(scene, east(120.0, LIMIT))
    while scene.actor(car)["x"] + 2.25 < LINE - distance - 3.0:
        scene.run(0.1)
    scene.hold_lights(AMBER)
    scene.run(3.5, chooser.hook).hold_lights(RED)
    assert (scene.run(8, chooser.hook).actor(car)["x"] > LINE) == proceed
    assert [(each.about, each.usual) for each in chooser.asked] == [("amber", usual)]


def behind_a_truck(chooser, fast_car):
    scene = Scene(straight(lanes=2, kmh=100))
    scene.add(east(200.0, 15.0, y=-od.WIDTH), None, TRUCK)
    car = deliberating(scene, east(165.0, 15.0, y=-od.WIDTH))
    if fast_car:
        scene.add(east(85.0, 28.0), None)
    return scene.run(20, chooser.hook).when(car, lambda rows: rows["y"] > -od.WIDTH + 0.9)


def test_a_lane_is_changed_or_kept_as_chosen():
    assert behind_a_truck(Always(None), False) < 8.0 < 20.0 < behind_a_truck(Always(False), False)
    rash = Always(True)
    assert behind_a_truck(rash, True) < behind_a_truck(Always(None), True) - 2.0
    assert (rash.asked[0].about, rash.asked[0].usual) == ("lane_change", "stay")
    assert "behind in the left lane, driving at 101 km/h" in rash.asked[0].text


def at_an_obstacle(chooser, oncoming):
    scene = Scene(straight(oncoming=1))
    scene.add(east(202.0), None, OBSTACLE)
    car = deliberating(scene, east(185.0))
    if oncoming:
        scene.add(west(290.0, LIMIT), None)
    return scene.run(20, chooser.hook).when(car, lambda rows: rows["y"] > 0.5)


def test_an_obstacle_is_passed_or_waited_behind_as_chosen():
    assert at_an_obstacle(Always(None), False) < 8.0 < 20.0 < at_an_obstacle(Always(False), False)
    rash = Always(True)
    assert at_an_obstacle(rash, True) < 7.0 < at_an_obstacle(Always(None), True)
    assert (rash.asked[0].about, rash.asked[0].usual) == ("overtake", "wait") and "oncoming, driving" in rash.asked[
        0
    ].text


def test_a_driver_who_is_not_flagged_asks_nothing():
    scene, chooser = Scene(crossroads(YIELD_CODE, "SN")), Always(False)
    car = deliberating(scene, approaching("S", 1.0), lanes=through(scene.road_map, "SN"))
    scene.simulation.apply(Deliberate(0, car, on=False))
    assert scene.run(8, chooser.hook).actor(car)["y"] > 0.0 and not chooser.asked


def test_a_choice_is_recorded_with_its_options_and_probabilities():
    chooser = Always(None)
    chooser.hook = Deliberation(lambda situations: [Decision("wait", {"go": 0.2, "wait": 0.8}, {"peer": 3})])
    scene, car = at_a_junction(chooser, 60.0, seconds=1)
    [event] = scene.events("choice")
    assert (event["actors"], event["about"], event["options"]) == ([car], "gap", ["go", "wait"])
    assert (event["chosen"], event["probabilities"]["wait"], event["notes"]) == ("wait", 0.8, {"peer": 3})


@pytest.mark.parametrize(("answers", "message"), [(["fly"], "'fly' for driver 1, not go or wait"), ([], "0 answers")])
def test_a_wrong_answer_is_named(answers, message):
    chooser = Always(None)
    chooser.hook = Deliberation(lambda situations: answers)
    with pytest.raises(InputError, match=message):
        at_a_junction(chooser, 60.0)
