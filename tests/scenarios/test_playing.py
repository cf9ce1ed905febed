import cmath
import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

from hdsim import InputError
from hdsim_drivers.styles.library import library_program
from hdsim_drivers.styles.style import Style
from hdsim_evaluation import stress
from hdsim_evaluation.search.ranges import RangeSearch
from hdsim_scenarios.catalogue import entries
from hdsim_scenarios.format.yaml_reader import read_document
from hdsim_sim.replay import replay
from hdsim_sim.timeline import Enter
from support.data import data_file
from support.scenarios import played, saved, take

ROAD = "map: highway\nduration: 10\nplace: {open_road: 300}\nego: {speed: 20}\n"


def tracks(tmp_path, text, **flags):
    summary = played(saved(tmp_path, text), tmp_path, record=True, **flags)
    rows = pq.read_table(tmp_path / "episode" / "trajectories.parquet").to_pydict()
    columns = {name: np.array(rows[name]) for name in ("id", "t", "x", "y", "speed")}
    return summary, lambda actor: {name: column[columns["id"] == actor] for name, column in columns.items()}


def entered(scenario, **flags):
    return {done.actor: done for done in take(scenario, **flags).timeline if isinstance(done, Enter)}


@pytest.mark.parametrize("name", entries())
def test_each_entry_gives_its_encounter_and_no_unrelated_one(name, tmp_path):
    expect = read_document(entries()[name]).content["expect"]
    seen = [played(name, tmp_path, seed=seed)["scenario"]["happened"][expect["actor"]] for seed in range(3)]
    assert sum(expect["type"] in types for types in seen) >= 2
    assert {kind.partition("_")[0] for types in seen for kind in types} == {expect["type"].partition("_")[0]}


@pytest.mark.parametrize(
    ("name", "town"), [("red-light-runner", "carla/Town01"), ("lead-stopped", "esmini/e6mini-lht")]
)
def test_an_entry_moves_to_another_map(name, town, tmp_path):
    assert played(name, tmp_path, map=str(data_file(f"maps/{town}.xodr")))["scenario"]["encountered"]


def test_a_driver_who_keeps_to_its_lane_or_stops_at_red_is_no_encounter(tmp_path):
    for name in ("red-light-runner", "oncoming-drift", "drifting-neighbour"):
        sober = re.sub(r"lapse: \w+", "lapse: overlook", entries()[name].read_text("utf-8"))
        assert not played(saved(tmp_path, sober), tmp_path)["scenario"]["encountered"]


def test_twenty_metres_ahead_and_one_lane_left_at_places_that_the_seed_picks(tmp_path):
    path, starts = saved(tmp_path, ROAD + "actors: {other: {ahead: 20, lane: left, speed: 15}}"), set()
    for seed in range(5):
        ego, other = (entry.pose for entry in entered(path, seed=seed).values())
        apart = complex(other.x - ego.x, other.y - ego.y) / cmath.rect(1, ego.heading)
        assert (apart.real, apart.imag, ego.speed, other.speed) == pytest.approx((20, 3.5, 20, 15), abs=0.7)
        starts.add(ego)
    assert len(starts) > 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("place: {kind: roundabout}", "line 1, place.kind: the map 'town' lacks a roundabout"),
        (
            "map: roundabout\nplace: {kind: junction, control: lights}",
            "line 2, place.control: .* a junction with lights",
        ),
        ("map: roundabout\nactors:\n  a: {ahead: 9, lane: left}", "line 3, actors.a.lane: .* a lane on the left"),
        ("map: roundabout\nactors:\n  a: {ahead: 2}", "room for a, which would overlap the stack"),
        ("map: nowhere.xodr", "line 1, map: .*no such file"),
    ],
)
def test_the_need_that_a_map_does_not_meet_is_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        take(saved(tmp_path, text))


@pytest.mark.parametrize(("when", "start"), [("time: 2", 2.0), ("distance: 25", 2.0), ("ttc: 4", 3.0)])
def test_a_trigger_starts_braking_when_it_says(when, start, tmp_path):
    """A stack that holds 20 m/s closes a gap of 35 m at 5 m/s."""
    saved(tmp_path, "from hdsim import Control\nclass Steady:\n def step(self, obs): return Control(0, 0)", "steady.py")
    text = ROAD + f"actors: {{a: {{headway: 1.75, speed: 15, do: [{{when: {{{when}}}, brake: 5, to: 10}}]}}}}"
    seed = next(n for n in range(40) if entered(saved(tmp_path, text), seed=n)[0].pose.x < 300)  # on the straight
    lead = tracks(tmp_path, text, stack=f"{tmp_path / 'steady.py'}:Steady", seed=seed)[1](1)
    assert np.interp(-12.5, -lead["speed"][15:], lead["t"][15:]) == pytest.approx(start + 0.5, abs=0.35)
    assert lead["speed"][-2] == pytest.approx(10, abs=0.01)


def test_a_driver_has_the_wheel_again_after_a_manoeuvre_and_it_all_replays(tmp_path):
    steps = "[{change_lane: towards, for: 2}, {when: {time: 2}, brake: 6, for: 1}]"
    text = ROAD + f"actors: {{a: {{ahead: 25, lane: beside, speed: 20, do: {steps}}}}}\nbackground: {{vehicles: 6}}"
    summary, track = tracks(tmp_path, text)
    assert summary["scenario"]["happened"] == {"a": ["cut_in"]}
    assert track(1)["speed"][30] == pytest.approx(14, abs=0.1)
    assert track(1)["speed"][-1] > 18
    assert [len(track(actor)["t"]) > 0 for actor in (7, 8)] == [True, False]
    (tmp_path / "s.yaml").unlink()
    assert replay(tmp_path / "episode")["identical"]


def test_a_slow_stack_meets_a_crossing_hazard_too(tmp_path):
    assert played("stop-sign-runner", tmp_path, ego_max_speed=7)["scenario"]["encountered"]


def test_a_style_file_is_found_beside_the_scenario(tmp_path):
    saved(tmp_path, Style(program=library_program("drunk")).model_dump_json(), "mine.json")
    spec = take(saved(tmp_path, "actors: {a: {ahead: 30, style: mine.json}}"))
    assert spec.programs == {"mine.json": library_program("drunk")}


def test_the_examples_in_the_docs_run(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "scenarios.md").read_text("utf-8")
    examples = re.findall(r"```yaml[^\n]*\n(.*?)```", page, re.DOTALL)
    assert examples
    assert all(played(saved(tmp_path, text), tmp_path)["scenario"]["encountered"] for text in examples)


def test_ranges_are_sampled_and_conditions_reach_the_gate(tmp_path):
    text = ROAD + "actors: {a: {ahead: [60, 90], speed: 0}}\npass: [collisions == 0]\nfail: [final_speed < 30]"
    result = stress(saved(tmp_path, text), repeats=3, fail_on="any", workers=1, out=tmp_path / "out")
    drawn = {row["values"]["actors.a.ahead"] for row in result.episodes}
    assert len(drawn) == 3 and 60 <= min(drawn) < max(drawn) <= 90
    assert all([each["passed"] for each in row["conditions"]] == [True, False] for row in result.episodes)
    assert not result.passed
    assert (tmp_path / "out" / "junit.xml").read_text().count("fail if final_speed &lt; 30") == 3
    [reason] = json.loads((tmp_path / "out" / "campaign.json").read_text())["gate"]["reasons"]
    assert reason.startswith("The stack failed a condition of its scenario in 3 episodes, first in episodes/0000")
    assert "fail if final_speed < 30" in reason


def test_a_search_varies_the_ranges_and_finds_the_failing_end(tmp_path):
    text = "map: highway\nduration: 4\nactors: {a: {ahead: [20, 200], speed: 0}}\npass: [clearance > 15]"
    result = stress(saved(tmp_path, text), search="evolve", budget=20, explain="none", workers=1, out=tmp_path / "out")
    drawn = [row["values"]["actors.a.ahead"] for row in result.episodes]
    assert np.median(drawn[10:]) < np.median(drawn[:10])
    assert len({row["case"] for row in result.episodes}) == 20
    assert "--search evolve --budget 20" in result.document["command"]


def test_evolution_closes_in_on_a_corner_that_random_trials_miss():
    four_ranges = SimpleNamespace(ranges="abcd", admits=lambda quantiles: True)

    def hits(evolves):
        search, found = RangeSearch([four_ranges], evolves, np.random.default_rng(0)), 0
        for _ in range(150):
            trial = search.propose()
            search.learn(trial, max(trial.quantiles))
            found += max(trial.quantiles) < 0.25
        return found

    assert hits(True) > 10 * max(hits(False), 1)
