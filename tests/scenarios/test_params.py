"""`--param`, and the keys that turn a YAML scenario into a test of a protocol: `hold_speed` and `offset`."""

import numpy as np
import pytest

from hdsim.errors import InputError
from hdsim_scenarios import run
from hdsim_scenarios.loaders import load_scenario
from hdsim_scenarios.params import parse_params
from hdsim_sim.episode import simulate
from support.scenarios import saved, take

TEXT = """
map: highway
duration: 8
weather: {one_of: [clear, rain, fog]}
place: {kind: road, open_road: 300}
ego: {speed: 12}
actors:
  van: {ahead: 60, speed: 9, do: [{when: {time: 20}, brake: {mean: 4, sd: 1}}]}
"""
BRAKE = "actors.van.do[0].brake"


def loaded(folder, text=TEXT, **flags):
    scenario = load_scenario(saved(folder, text))
    scenario.settings(flags)
    return scenario


def test_a_value_is_text_unless_it_is_two_numbers_with_dots_between():
    given = ["a = 1.5", "b=-2..1e1", "c=../x.xodr", "d=x=y"]
    assert parse_params(given) == {"a": "1.5", "b": (-2.0, 10.0), "c": "../x.xodr", "d": "x=y"}


@pytest.mark.parametrize("given", [["a"], ["=1"], ["a=1", "a=2"], ["a=3..1"], ["a=1.."], ["a=1...2"], ["a=0..1e999"]])
def test_a_bad_entry_is_refused(given):
    with pytest.raises(InputError, match="--param"):
        parse_params(given)


def test_a_param_is_as_good_as_an_edit_of_the_file(tmp_path):
    edited = loaded(tmp_path, TEXT.replace("speed: 9", "speed: [5, 7], kind: bus").replace("{mean: 4, sd: 1}", "2"))
    given = loaded(tmp_path, param=["actors.van.speed=5..7", "Actors.Van.kind=bus", "actors.van.do.0.brake=2"])
    assert given.digest == edited.digest != loaded(tmp_path).digest
    assert (given.ranges, given.levels) == (("actors.van.speed", "weather"), (None, 3))
    assert given.values([0.25, 0.5]) == {"actors.van.speed": 5.5, "weather": "rain"}


def test_a_range_that_a_flag_overrules_is_none_and_a_normal_one_has_even_steps(tmp_path):
    scenario = loaded(tmp_path, weather="night")
    assert scenario.ranges == (BRAKE,)
    assert [scenario.values([scenario.quantile_at(0, step / 3)])[BRAKE] for step in range(4)] == [1, 3, 5, 7]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"param": "actors.vam.ahead=9"}, "no actor 'vam'. Did you mean 'van'"),
        ({"param": "ego.sped=9"}, "With --param, .* ego.sped: this key is not known. Did you mean 'speed'"),
        ({"param": "ego.speed=10..99"}, "With --param, .* ego.speed: 99.0 should be less"),
        ({"param": "actors.van.do[1].for=2"}, "'do' has no item 1"),
        ({"param": "duration.x=2"}, "'duration' has no key 'x'"),
        ({"param": ["ego.speed=1", "Ego.speed=2"]}, "given twice"),
        ({"param": "weather=fog", "weather": "rain"}, "does not go with --weather"),
        ({"param": "actors.van.offset=1"}, "needs `hold_speed: true`"),
        ({"driver": "van=drunk"}, "only with an OpenSCENARIO file"),
    ],
)
def test_a_param_that_does_not_fit_is_refused(tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, **flags)


def test_a_param_needs_a_scenario(tmp_path):
    with pytest.raises(InputError, match="--param 'a=1' needs a scenario"):
        run(param=["a=1"], out=tmp_path)


def track(spec, actor):
    rows = simulate(spec, review=False).trajectories().to_pylist()
    return {name: np.array([row[name] for row in rows if row["id"] == actor]) for name in ("x", "y", "speed")}


def test_an_actor_keeps_its_speed_and_its_offset_and_the_ego_is_told_the_tests_speed(tmp_path):
    held = {"actors.van.hold_speed": "true", "actors.van.speed": 13.889, "ego.hold_speed": "true", "weather": "clear"}
    centred, aside = (take(saved(tmp_path, TEXT), param=held | {"actors.van.offset": left}) for left in (0, -0.9))
    van, shifted = track(centred, 1), track(aside, 1)
    assert shifted["speed"] == pytest.approx(13.889, abs=1e-4)
    line = van["x"] + 1j * van["y"]
    apart = (shifted["x"] + 1j * shifted["y"] - line) / np.exp(1j * np.angle(np.gradient(line)))
    assert apart.imag == pytest.approx(-0.9, abs=0.05)
    assert track(centred, 0)["speed"] == pytest.approx(12, abs=0.2)


def test_a_crossing_actor_that_holds_its_speed_ignores_the_red_light(tmp_path):
    text = """
    place: {kind: junction, control: lights, turn: straight}
    duration: 12
    actors: {car: {from: side, turn: straight, faces: red_light, late: 2.5, speed: 11, hold_speed: true}}
    expect: {actor: car, type: crossing_paths}
    """
    assert track(take(saved(tmp_path, text)), 1)["speed"] == pytest.approx(11, abs=1e-4)
