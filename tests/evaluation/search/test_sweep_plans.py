"""Which points a sweep runs. Nothing is simulated: a rule of the parameters stands in for the episodes."""

import json
import math
from collections import Counter, deque
from itertools import product

import numpy as np
import pytest

from hdsim.errors import InputError
from hdsim_evaluation import classify, stress
from hdsim_evaluation.campaign.plan import Outcome
from hdsim_evaluation.campaign.scenario_plans import scenario_plan
from hdsim_evaluation.findings import NO_FINDINGS
from hdsim_evaluation.search.grid import Grid
from hdsim_scenarios.base import Scenario, level_at, under_flags
from hdsim_scenarios.loaders import LOADERS
from support import campaigns


class Variation(Scenario):
    """Its file has each parameter's values, or null for a range from 0 to 1. `a` must not exceed `b`."""

    is_random = False

    def __init__(self, path):
        self.name, self.digest, self.lists = path.stem, path.read_text(), json.loads(path.read_text())
        self.ranges, self.levels = tuple(self.lists), tuple(each and len(each) for each in self.lists.values())
        self.is_variation = bool(self.levels) and all(self.levels)

    def settings(self, flags):
        return under_flags({"map": "highway", "vehicles": 0}, flags)

    def values(self, quantiles):
        pairs = zip(self.lists.items(), quantiles, strict=True)
        return {name: each[level_at(q, len(each))] if each else q for (name, each), q in pairs}

    def admits(self, quantiles):
        values = self.values(quantiles)
        return values.get("a", 0) <= values.get("b", math.inf)

    def episode(self, settings, quantiles=None):
        raise AssertionError("these tests only plan")


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.setitem(LOADERS, ".lists", Variation)

    def plan(*contents, method="none", repeats=None, budget=None, fails=lambda values: False, **flags):
        paths = [tmp_path / f"test{number}.lists" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(json.dumps(content))
        made = scenario_plan({"stack": "basic", **flags}, paths, method, repeats, budget)
        latest, jobs = deque(maxlen=made.largest_batch), []
        for job in (job for batch in made.batches(latest) for job in batch):
            jobs.append(job)
            conditions = [{"text": "the rule", "passed": not fails(values_of(job))}]
            summary = campaigns.summary() | {"status": "completed", "scenario": {"conditions": conditions}}
            summary["measures"] = {"route_completion": 100.0, "outside_lanes_percent": 0.0, "infractions": {}}
            summary["measures"]["min_speed_percents"] = []
            latest.append(Outcome(job, summary, NO_FINDINGS))
        assert len(jobs) == made.total == len({job.key for job in jobs}) == len({job.path for job in jobs})
        return made, jobs

    return plan


def values_of(job):
    return job.scenario.values(job.quantiles or [0.5] * len(job.scenario.ranges))


def points(jobs):
    return [tuple(values_of(job).values()) for job in jobs]


SMALL = {"a": [1, 2, 3], "b": [1, 2, 3], "kind": ["car", "bus"]}  # 12 of 18 are valid
VAST = dict.fromkeys("abcdefghijkl", tuple(range(50)))
VALID = [point for point in product(*SMALL.values()) if point[0] <= point[1]]


def test_a_variation_runs_each_valid_combination_once_with_one_seed(planned):
    plan, jobs = planned(SMALL)
    assert points(jobs) == VALID and len({job.settings.seed for job in jobs}) == 1
    assert plan.notes == ["6 of 18 combinations broke a constraint, and were left out. The other 12 ran."]
    assert planned(SMALL, budget=12)[0].notes == plan.notes
    assert jobs[1].point == "a=1, b=1, kind=bus"
    assert Counter(points(planned(SMALL, repeats=2)[1])) == dict.fromkeys(VALID, 2)


def test_a_scenario_whose_episodes_are_all_alike_runs_once_unless_repeats_are_asked_for(planned):
    assert [planned({}, SMALL)[0].total, planned({}, repeats=2)[0].total, planned({"x": None})[0].total] == [13, 2, 3]


def test_a_sample_is_shared_fairly_and_keeps_its_keys_in_a_larger_one(planned):
    plan, jobs = planned(VAST, SMALL, {"x": [*range(500)]}, budget=72)
    assert Counter(job.scenario.name for job in jobs) == {"test0": 30, "test1": 12, "test2": 30}
    assert all(job.scenario.admits(job.quantiles) for job in jobs)
    assert "This is a sample: 72 of " in plan.notes[0] and "Of them all, about 1" in plan.notes[0]
    assert {job.key for job in jobs[:30]} < {job.key for job in planned(VAST, budget=31, stack="careful")[1]}
    assert points(planned(VAST, budget=30, seed=1)[1]) != points(jobs[:30])


def test_a_scenario_without_an_episode_is_named(planned):
    notes = planned({"a": [2], "b": [1]}, SMALL, VAST, budget=1)[0].notes
    assert notes[1].endswith("meets its constraints: 'test0'.") and notes[2].endswith("too small: 'test2'.")
    with pytest.raises(InputError, match="break its constraints"):
        planned({"a": [2, 3], "b": [1]})


def test_a_grid_has_every_level_and_even_steps_within_the_budget(planned):
    _, jobs = planned({"x": None, "kind": ["car", "bus"], "y": None}, method="grid", budget=42)
    assert points(jobs) == list(product([0, 0.25, 0.5, 0.75, 1], ["car", "bus"], [0, 1 / 3, 2 / 3, 1]))
    assert len({job.settings.seed for job in jobs}) == 1
    assert planned({"x": None}, {"kind": ["car", "bus"]}, method="grid", budget=10)[0].total == 10


@pytest.mark.parametrize("method", ["random", "evolve", "boundary"])
def test_a_search_repeats_no_combination_and_breaks_no_constraint(planned, method):
    assert sorted(points(planned(SMALL, method=method, budget=50)[1])) == sorted(VALID)
    _, jobs = planned({"a": [*range(9)], "b": [*range(9)]}, {"a": None, "b": None}, method=method, budget=50)
    assert len(set(points(jobs)[:25])) == 25 and all(a <= b for a, b in points(jobs))


def in_a_band(values):
    return 0.4 * values["x"] < values["y"] < 0.2 + 0.5 * values["x"] ** 2 + 0.25 * (values["kind"] == "bus")


def test_the_boundary_classifies_a_grid_of_ten_times_its_episodes(planned, tmp_path):
    space = {"x": None, "y": None, "kind": ["car", "bus"], "idle": [1, 2]}
    plan, jobs = planned(space, method="boundary", budget=100, fails=in_a_band)
    assert points(planned(space, method="boundary", budget=100, fails=in_a_band)[1]) == points(jobs)
    folder = campaigns.saved(tmp_path / "out", campaigns.row("a"))
    with pytest.raises(InputError, match="has no boundary"):
        classify(folder, [])
    (folder / "campaign.json").write_text(json.dumps(campaigns.document(campaigns.row("a")) | {"sweeps": plan.sweeps}))
    grid = Grid.within(jobs[0].scenario, 1024)
    dense = [grid.scenario.values(grid.quantiles(point)) for point in range(grid.size)]
    truth, found = np.array([*map(in_a_band, dense)]), np.array(classify(folder, dense))
    assert 0.25 < truth.mean() < 0.5 and (found == truth).mean() > 0.95
    for change, message in ({"x": 2}, "from 0 to 1"), ({"kind": "cat"}, "Did you mean 'car'"), ({"y": ""}, "no value"):
        with pytest.raises(InputError, match=message):
            classify(folder, [dense[0] | change])


@pytest.mark.parametrize(
    ("scenarios", "flags", "message"),
    [
        ([], {"search": "grid"}, "--search 'grid' needs a scenario"),
        ([], {"param": "a=1"}, "--param 'a=1' needs a scenario"),
        (
            [],
            {"driver": ["Target=drunk"], "search": "evolve"},
            "--driver 'Target=drunk' goes only with an OpenSCENARIO",
        ),
        (["lead-stopped"], {"ego": "Ego"}, "--ego 'Ego' goes only with an OpenSCENARIO"),
        (["lead-stopped"], {"budget": 5}, "--budget 5 needs --search, or a variation file"),
        (["lead-stopped"], {"search": "boundary", "repeats": 2}, "does not go with --search"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(scenarios, flags, message, tmp_path):
    with pytest.raises(InputError, match=message):
        stress(*scenarios, out=tmp_path, **flags)
