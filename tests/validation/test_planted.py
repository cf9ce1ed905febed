"""Planted bugs: each edits what it says it does, and a planner without one is the sound planner."""

import copy
from pathlib import Path

import numpy as np
import pytest

from hdsim import Control, InputError, Observation, ResetInfo
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim.stack.observation import Ego, RouteInfo, SensedObject, Vehicle
from hdsim.stack.reset_info import describe_lanes
from hdsim_sim.episode import simulate
from hdsim_sim.replay import replay
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.planted import Faulty
from hdsim_validation.planted.faulty import BUGS, faulty_settings, sound_settings
from support.stacks import VEHICLE


@pytest.fixture(autouse=True)
def in_the_repository(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])


def spec_of(**stack):
    settings = EpisodeSettings(map="town", vehicles=60, duration=12.0, **stack)
    return EpisodeSpec(settings, generate_routes(load_map("town"), 1, 0)[0])


def trace_hash(stack):
    summary = simulate(spec_of(**stack, record=False), review=False).summary
    assert summary["status"] != "stack_error", summary
    return summary["trace_hash"]


@pytest.fixture(scope="module")
def info():
    """A route of one lane of the highway, which has a neighbour to its left."""
    lanes = describe_lanes(load_map("highway"))
    own = max((lane for lane in lanes.values() if lane.left), key=lambda lane: len(lane.centre))
    route = RouteInfo("0", len(own.centre), own.centre, [own.id], [own.id] * len(own.centre))
    return ResetInfo(0, 0.1, Vehicle(**VEHICLE), route, "highway", lanes, "")


def car(number, x, y=0.0, vx=10.0, vy=0.0, heading=0.0, kind="car", length=4.5, indicator=None):
    return SensedObject(number, kind, indicator, x, y, 0.0, heading, vx, vy, length, 1.8, 1.5, False, False)


def seen(bug, *objects, ego=(0.0, 0.0, 0.0, 0.0)):
    obs = Observation(0.0, 14.0, Ego(*ego, *[0.0] * 8), np.zeros((0, 2)), copy.deepcopy(list(objects)), [])
    bug.see(obs)
    return obs.objects


@pytest.mark.parametrize("planner", ["basic", "example"])
def test_with_no_bug_it_is_the_sound_planner(planner):
    sound = trace_hash(sound_settings(planner))
    assert trace_hash(faulty_settings("no_brake_lights", planner=planner)) == sound
    assert trace_hash(faulty_settings("rounded_controls", planner=planner)) != sound


def test_constants_are_changed_in_one_copy_of_the_example_only():
    sound = trace_hash(sound_settings("example"))
    assert trace_hash(faulty_settings("tailgates", planner="example")) != sound
    assert trace_hash(faulty_settings(planner="example")) == sound


def test_all_the_bugs_of_basic_can_be_planted_at_once():
    bugs = [name for name, bug in BUGS.items() if bug.planner == "basic"]
    assert trace_hash(faulty_settings(*bugs)) != trace_hash(sound_settings("basic"))


@pytest.mark.parametrize(
    ("bug", "missed"),
    [
        ("blind_to_pedestrians", car(1, 20.0, kind="pedestrian")),
        ("blind_to_long_vehicles", car(1, 20.0, kind="bus", length=11.0)),
        ("short_range", car(1, 30.0)),
        ("ignores_standing", car(1, 20.0, vx=0.0)),
    ],
)
def test_a_blind_stack_misses_only_its_kind(info, bug, missed):
    assert seen(BUGS[bug](info), missed, car(2, 20.0)) == [car(2, 20.0)]


def test_latency_shows_what_was_there_before(info):
    bug = BUGS["latency"](info)
    assert [seen(bug, car(1, float(tick)))[0].x for tick in range(9)] == [0.0] * 7 + [1.0, 2.0]


def test_oncoming_speed_is_halved_only_while_indicating(info):
    bug, others = BUGS["oncoming_speed"](info), (car(1, 30.0, vx=-10.0, heading=np.pi), car(2, 30.0))
    assert [other.vx for other in seen(bug, *others)] == [-10.0, 10.0]
    bug.act(Control(indicator="left"), None)
    assert [other.vx for other in seen(bug, *others)] == [-5.0, 10.0]


@pytest.mark.parametrize(("moved_over", "seems"), [(1.0, 0.0), (2.5, 2.5)])
def test_a_cut_in_is_hidden_until_the_centre_crosses_the_line(info, moved_over, seems):
    own = info.lanes[info.route.lane_ids[0]]
    start, centre, onward = (complex(*point[:2]) for point in (own.centre[5], *info.lanes[own.left].centre[30:32]))
    direction = (onward - centre) / abs(onward - centre)
    place, velocity, heading = centre - 1j * moved_over * direction, (20.0 - 1j) * direction, np.angle(direction)
    other = car(1, place.real, place.imag, velocity.real, velocity.imag, heading, indicator="right")
    (other,) = seen(BUGS["late_cut_in"](info), other, ego=(start.real, start.imag, 0.0, heading))
    assert ((centre - complex(other.x, other.y)) / direction).imag == pytest.approx(seems, abs=0.02)
    assert (complex(other.vx, other.vy) / direction).imag == pytest.approx(-1.0 if seems else 0.0, abs=0.1)
    assert other.indicator == ("right" if seems else None)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"bugs": "weak_brake+latncy"}, "latency"),
        ({"planner": "mine"}, "'mine' is not known"),
        ({"bugs": "latency+forgets_hidden"}, "needs planner=basic"),
    ],
)
def test_what_cannot_be_planted_is_refused(args, message):
    with pytest.raises(InputError, match=message):
        Faulty(**args)


def test_an_episode_that_was_saved_with_the_argument_bug_replays(tmp_path):
    simulate(spec_of(stack="basic", stack_args={"bug": "late_cut_in"}), review=False).save(tmp_path)
    assert replay(tmp_path)["identical"]
