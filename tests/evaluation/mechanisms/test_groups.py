"""A failure's group names the bug that was planted, whatever the crash looks like."""

import pytest

from hdsim_evaluation.findings import grouped_failures
from hdsim_evaluation.mechanisms.bench_tests import bench_tests
from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.episode import simulate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.user_stack import close_stack
from hdsim_validation.studies.failures.groups import adjusted_rand_index

STACKS = """
import itertools, math
from hdsim_drivers import Basic

class Filtered(Basic):
    def __init__(self, keeps):
        super().__init__()
        self.keeps = eval(f"lambda it, ego: {keeps}", {"math": math})
    def step(self, obs):
        obs.objects = [each for each in obs.objects if self.keeps(each, obs.ego)]
        return super().step(obs)

class Moody(Basic):
    runs = itertools.count()
    def reset(self, info):
        super().reset(info)
        self.accel = 1.0 - next(self.runs) % 2
    def step(self, obs):
        obs.objects = []
        control = super().step(obs)
        control.accel = self.accel
        return control

class Once(Basic):
    runs = itertools.count()
    def reset(self, info):
        super().reset(info)
        assert not next(self.runs)
    def step(self, obs):
        obs.objects = []
        return super().step(obs)
"""
FAULTY = "hdsim_validation.planted:Faulty"
LEFT = "(it.y - ego.y) * math.cos(ego.heading) - (it.x - ego.x) * math.sin(ego.heading)"


@pytest.fixture
def stacks(tmp_path):
    (path := tmp_path / "grouped_stacks.py").write_text(STACKS)
    yield path
    close_stack()


def failure_in(name, stack, param=(), **args):
    scenario = load_scenario(name)
    settings = scenario.settings({"stack": stack, "stack_arg": args, "stack_process": False, "param": list(param)})
    return grouped_failures(simulate(scenario.episode(settings), review=False))[0]


def outcomes(failure):
    return {each["change"]: each["outcome"] for each in failure["mechanism"]["experiments"]}


@pytest.mark.parametrize(
    ("bugs", "scenarios", "group", "measured"),
    [
        ("short_range", ["lead-stopped", "stop-sign-runner"], "short_range", "within 25 m"),
        ("latency", ["drifting-neighbour", "stop-sign-runner"], "slow_response", "0.6 s after"),
        ("weak_brake", ["blind-spot-lane-change", "lead-stopped"], "weak_braking", "3.5 m/s²"),
        ("no_sideways_motion", ["blind-spot-lane-change", "stop-sign-runner"], "no_anticipation", "in its path"),
    ],
)
def test_one_bug_is_one_group_across_types_of_crash(bugs, scenarios, group, measured):
    failures = [failure_in(name, FAULTY, bugs=bugs, planner="basic") for name in scenarios]
    assert len({each["type"] for each in failures}) == 2
    assert all(each["group"] == group and measured in each["mechanism"]["text"] for each in failures)


@pytest.mark.parametrize(
    ("scenario", "keeps", "group", "cure"),
    [
        ("lead-slower", "it.length < 7", "misses_long_vehicles", "the other is a car"),
        ("lead-stopped", "math.hypot(it.vx, it.vy) > 0.5", "misses_standing_objects", "the other keeps moving"),
    ],
)
def test_an_experiment_tells_what_the_stack_overlooks(stacks, scenario, keeps, group, cure):
    failure = failure_in(scenario, f"{stacks}:Filtered", keeps=keeps)
    assert (failure["group"], outcomes(failure)[cure]) == (group, "avoided")


@pytest.mark.parametrize(
    ("keeps", "group"), [("it.kind != 'cyclist'", "misses_two_wheelers"), ("it.width > 1", "misses_small_objects")]
)
def test_the_bench_tells_a_kind_from_a_size_even_where_a_car_would_not_have_helped(stacks, keeps, group):
    assert failure_in("cyclist-right-hook", f"{stacks}:Filtered", keeps=keeps)["group"] == group


def test_a_narrow_view_is_measured_on_the_bench():
    failure = failure_in("cyclist-right-hook", FAULTY, bugs="narrow_view")
    assert failure["group"] == "narrow_view"
    assert "25° to its side, but not for one at 35°" in failure["mechanism"]["text"]


def test_a_brake_that_drops_out_is_told_from_late_braking(tmp_path):
    path, leader = tmp_path / "braking.yaml", "{pace: 1, headway: 1.7, do: [{when: {time: 2}, brake: 7}]}"
    path.write_text(f"{{map: highway, place: {{open_road: 150}}, actors: {{a: {leader}}}}}")
    failure = failure_in(path, FAULTY, bugs="brake_times_out")
    assert (failure["group"], outcomes(failure)["it keeps braking"]) == ("releases_brake", "avoided")


@pytest.mark.parametrize("scenario", ["lead-slower", "lead-stopped", "stop-sign-runner"])
def test_a_stack_that_sees_nobody_is_not_said_to_be_late_or_to_miss_one_kind(stacks, scenario):
    assert failure_in(scenario, f"{stacks}:Filtered", keeps="False")["group"] == "ignores_traffic"


def test_the_bench_finds_nothing_in_a_sound_stack_and_the_side_on_which_another_is_blind(stacks):
    sound = bench_tests(EpisodeSettings(stack="basic"))
    assert sound.are_valid and (sound.reach, sound.blind_sides, sound.step_response.dead_time) == (None, (), 0.0)
    assert sound.field_of_view is None
    for side in (1, -1):
        blind = {"stack": f"{stacks}:Filtered", "stack_args": {"keeps": f"{side} * ({LEFT}) < 2"}}
        assert bench_tests(EpisodeSettings(**blind, stack_process=False)).blind_sides == (side,)


@pytest.mark.parametrize(
    ("stack", "why"), [("Moody", "is not deterministic"), ("Once", "failed when it was run again")]
)
def test_without_experiments_the_record_gives_the_group(stacks, stack, why):
    failure = failure_in("lead-stopped", f"{stacks}:{stack}")
    assert (failure["group"], outcomes(failure)) == ("late_for_standing", {})
    assert why in failure["mechanism"]["text"]


def test_the_adjusted_rand_index():
    assert adjusted_rand_index("aabb", "yyxx") == 1.0
    assert adjusted_rand_index("aabc", "xxyy") == pytest.approx(4 / 7)
    assert adjusted_rand_index("aabb", "wxyz") == 0.0
