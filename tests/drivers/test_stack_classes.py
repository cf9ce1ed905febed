"""`Basic` and `Careful` drive as the compiled stacks do, and what a subclass changes has its effect."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from hdsim import InputError
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim_drivers import Basic
from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.ego import frame_planner
from hdsim_sim.episode import check_settings, simulate
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.running import populate
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.studies.failures.verdicts import encounter_specs

CUT_IN = Path(__file__).parents[2] / "examples/openscenario/cut_in.xosc"
CASE = min((Path(__file__).parents[1] / "formats/format_1").glob("**/cases/*.yaml"))
SUBCLASS = """
from hdsim_drivers import Basic

class Edited(Basic):
    def __init__(self, edit, **constants):
        super().__init__(**constants)
        self.edit = edit
    def step(self, obs):
        exec(self.edit)
        return super().step(obs)
"""


def on_a_route(**flags):
    settings = settings_from_flags({"map": "town", "stack": "basic", "duration": 40, "record": False} | flags)
    return EpisodeSpec(settings, generate_routes(load_map(settings.map, settings.signals), 1, settings.seed)[0])


def drive(spec, **settings):
    return simulate(spec.with_settings(**settings), review=False).summary


def assert_the_same(spec, **settings):
    compiled, in_python = drive(spec), drive(spec, stack=f"hdsim_drivers:{spec.settings.stack.title()}", **settings)
    assert (in_python["status"], in_python["trace_hash"]) == (compiled["status"], compiled["trace_hash"])


@pytest.fixture
def edited(tmp_path):
    (tmp_path / "edited.py").write_text(SUBCLASS)
    stack = f"{tmp_path}/edited.py:Edited"
    return lambda spec, edit, **constants: drive(spec, stack=stack, stack_args={"edit": edit, **constants})


@pytest.mark.parametrize(
    "flags",
    [
        {"vehicles": 60, "pedestrians": 30, "parked": 4, "traffic": "distracted"},
        {"stack": "careful", "seed": 1, "weather": "fog", "signals": "none", "ego_delay": 0.3, "ego_length": 5.4},
        {"seed": 2, "weather": "rain", "sensor_latency": 0.2, "sensor_position_noise": 0.2, "sensor_dropout": 0.1},
        {"seed": 3, "sensor_range": 25, "dt": 0.05},
        {"map": "highway", "weather": "night", "ground_truth": True, "duration": 20},
    ],
)
def test_a_route_is_driven_as_the_compiled_stack_drives_it(flags):
    assert_the_same(on_a_route(**flags))


@pytest.mark.parametrize("name", ["red-light-runner", CUT_IN, CASE])
def test_a_scenario_is_driven_as_the_compiled_stack_drives_it(name):
    scenario = load_scenario(str(name))
    assert_the_same(scenario.episode(scenario.settings({"stack": "basic"})))


@pytest.mark.parametrize("number", range(1, 4))
def test_an_encounter_is_driven_as_the_compiled_stack_drives_it(number):
    ((_, spec),) = encounter_specs("town", 0, number, {"basic": {"stack": "basic"}})
    assert_the_same(spec)


def test_a_path_that_leaves_the_lanes_is_replaced_as_for_the_compiled_stack(tmp_path):
    places = ((0, 20, -1.75), (3, 80, -1.75), (6, 140, 30))
    vertices = "".join(
        f'<Vertex time="{t}"><Position><WorldPosition x="{x}" y="{y}"/></Position></Vertex>' for t, x, y in places
    )
    action = (
        '<PrivateAction><RoutingAction><FollowTrajectoryAction><TrajectoryRef><Trajectory name="off" closed="false">'
        f"<Shape><Polyline>{vertices}</Polyline></Shape></Trajectory></TrajectoryRef><TimeReference><None/>"
        '</TimeReference><TrajectoryFollowingMode followingMode="position"/></FollowTrajectoryAction></RoutingAction>'
        "</PrivateAction></Private>"
    )
    shutil.copy(CUT_IN.with_name("road.xodr"), tmp_path)
    (tmp_path / "off.xosc").write_text(CUT_IN.read_text().replace("</Private>", action, 1))
    scenario = load_scenario(str(tmp_path / "off.xosc"))
    stacks = ("basic", "hdsim_drivers:Basic", f"{CUT_IN.parents[1]}/planner.py:Planner")
    compiled, in_python, other = (scenario.episode(scenario.settings({"stack": stack})) for stack in stacks)
    assert drive(in_python)["trace_hash"] == drive(compiled)["trace_hash"]
    assert in_python.route.points[:, 1].max() < 0.0 < other.route.points[:, 1].max()


def test_its_own_process_changes_nothing():
    assert_the_same(on_a_route(duration=10), stack_process=True)


def test_a_frame_planner_drives_as_the_compiled_loop_does():
    spec, hashes = on_a_route(weather="fog"), set()
    road_map = load_map("town")
    for stack in (None, frame_planner(road_map, spec.route, spec.settings)):
        simulation = Simulation(road_map, spec.settings, spec.route, stack=stack)
        populate(simulation)
        while simulation.tick < 200:
            simulation.advance(200)
            simulation.take_rows()
        hashes.add(simulation.trace_hash)
        assert simulation.ego_buffers.state[0]["answered"] == (200 if stack else 0)
    assert len(hashes) == 1


def test_what_a_subclass_changes_has_its_effect(edited):
    scenario = load_scenario("red-light-runner")
    spec = scenario.episode(scenario.settings({"stack": "basic"}))
    edits = [
        "pass",
        "obs.objects.clear()",
        "for it in obs.signals: it.state = 'red' if it.kind == 'light' else it.state",
        "obs.speed_limit *= 0.8",
        "obs.ego.y += 0.2",
        "obs.t *= 0.5",
        "self.tune(junction_speed=4)",
    ]
    hashes = [edited(spec, edit)["trace_hash"] for edit in edits]
    assert len(set(hashes)) == len(edits)
    assert hashes[0] == drive(spec)["trace_hash"]
    assert edited(spec, "pass", junction_speed=4)["trace_hash"] == hashes[-1]


@pytest.mark.parametrize("limit", [0.0, 10.0, 36.0])
def test_it_drives_at_the_limit_that_it_is_told(tmp_path, limit):
    (tmp_path / "edited.py").write_text(SUBCLASS)
    told = {"stack": f"{tmp_path}/edited.py:Edited", "stack_arg": {"edit": f"obs.speed_limit = {limit}"}}
    episode = simulate(on_a_route(map="highway", vehicles=0, sensor_range=300, record=True, **told), review=False)
    assert np.max(episode.trajectories()["speed"].to_pylist()) == pytest.approx(limit, rel=0.05, abs=0.01)


@pytest.mark.parametrize(
    ("edit", "message"), [("obs.ego.x = float('nan')", "not finite"), ("obs.objects *= 2", "the same id")]
)
def test_an_observation_that_makes_no_sense_is_the_stacks_error(edited, edit, message):
    summary = edited(on_a_route(vehicles=80, duration=20), edit)
    assert summary["status"] == "stack_error"
    assert message in str(summary)


@pytest.mark.parametrize(
    ("constants", "message"),
    [({"timegap": 1}, "time_gap"), ({"accel": 0}, "above 0"), ({"memory": "1"}, "number"), ({"memory": math.nan}, "0")],
)
def test_a_wrong_constant_is_refused(constants, message):
    with pytest.raises(InputError, match=message):
        Basic(**constants)


@pytest.mark.parametrize(("key", "advice"), [("bug", "planted:Faulty"), ("time_gap", "hdsim_drivers:Basic")])
def test_an_argument_of_the_compiled_stack_is_refused_with_advice(key, advice):
    with pytest.raises(InputError, match=advice):
        check_settings(settings_from_flags({"stack": "basic", "stack_arg": {key: 1}}))
