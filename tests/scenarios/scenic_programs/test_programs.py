"""Scenic programs under `run` and `stress`, and under Scenic's own command."""

import json
import math
import random
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from hdsim.errors import InputError
from hdsim.roads.builtin import builtin_opendrive
from hdsim.roads.tables import GREEN, LEFT, RED
from hdsim_evaluation import stress
from hdsim_evaluation.cases.cutting import Cutter
from hdsim_evaluation.cases.shrinking import shrink
from hdsim_scenarios import run
from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.timeline import AssignDriver, Enter, SetLight
from support.episodes import run_and_save

pytest.importorskip("scenic", reason="the scenic extra is not installed")

HERE = Path(__file__).parent
COASTER = f"{HERE / 'coaster.py'}:Coaster"
TURNER, SHUNTER, JUMPER, DRUNK, WAITER, WALKER, RAMMER, DEBRIS, BARREL = range(1, 10)


def play(program, folder, **flags):
    source = load_scenario(HERE / program)
    run_and_save(source.episode(source.settings(flags)), folder)
    return SavedEpisode(folder)


def track(episode, actor):
    rows = episode.trajectories().to_pydict()
    chosen = np.array(rows["id"]) == actor
    columns = {name: np.array(values)[chosen] for name, values in rows.items()}
    return columns | {"place": columns["x"] + 1j * columns["y"]}


def along(rows, first, last):
    """Metres covered between two ticks, the way that it faced at the start."""
    return ((rows["place"][last] - rows["place"][first]) / np.exp(1j * rows["heading"][0])).real


@pytest.fixture(scope="module")
def playground(tmp_path_factory):
    return play("playground.scenic", tmp_path_factory.mktemp("playground"))


def test_all_that_a_program_did_replays_without_it(playground):
    assert playground.summary["simulated_s"] == 8.0
    assert playground.summary["settings"]["weather"] == "rain"
    assert playground.summary["scenario"]["rejected"] == 0
    assert replay(playground.folder, start=3.5)["identical"]


def test_classes_become_kinds_and_blueprints_give_sizes(playground):
    bodies = {done.actor: done.body for done in playground.timeline if isinstance(done, Enter)}
    kinds = ["car", "car", "cyclist", "car", "motorcycle", "pedestrian", "truck", "obstacle"]
    assert [body.kind for body in bodies.values()] == kinds
    assert bodies[SHUNTER][1:3] == pytest.approx((4.90, 2.13), abs=0.01)


def test_a_trajectory_is_tracked_round_a_corner(playground):
    rows, points = track(playground, TURNER), playground.road_map.roads.points
    assert math.remainder(rows["heading"][-1] - rows["heading"][0], math.tau) == pytest.approx(-math.pi / 2, abs=0.05)
    nearest = points[np.abs(rows["place"][:, None] - (points["x"] + 1j * points["y"])).argmin(axis=1)]
    aside = (rows["y"] - nearest["y"]) * nearest["cos"] - (rows["x"] - nearest["x"]) * nearest["sin"]
    assert np.abs(aside).max() < 0.7


def test_the_brake_overrides_the_throttle_and_reverse_goes_back(playground):
    rows = track(playground, SHUNTER)
    assert rows["speed"][10] > 2.5 and rows["speed"][20] == 0.0 and rows["speed"][30] < -2.5
    assert rows["indicator"][5] == LEFT


def test_speeds_and_positions_are_set_at_once(playground):
    rows = track(playground, JUMPER)
    assert along(rows, 0, 20) == pytest.approx(2.0 * 3.0 + 10.0, abs=0.01)


def test_a_driver_gives_up_the_wheel_and_takes_it_back(playground):
    seats = [(done.tick, done.style) for done in playground.timeline if isinstance(done, AssignDriver)]
    assert seats == [(0, "drunk"), (30, None), (51, "drunk")]
    speeds = track(playground, DRUNK)["speed"]
    assert speeds[30] > 5.0 and speeds[51] < 1.0 and speeds[-1] > 2.0


def test_a_program_sets_and_reads_lights(playground):
    (green,) = {done.signal for done in playground.timeline if isinstance(done, SetLight) and done.tick == 60}
    assert (playground.lights(5.9)[green], playground.lights(6.5)[green]) == (RED, GREEN)
    speeds = track(playground, WAITER)["speed"]
    assert speeds[20] == pytest.approx(6.0) and speeds[59] == 0.0 and speeds[69] > 1.0


def test_a_walker_goes_where_it_is_told(playground):
    rows = track(playground, WALKER)
    assert rows["x"][20] - rows["x"][10] == pytest.approx(-1.5, abs=0.01)  # Scenic's 90 deg is west
    assert rows["x"][40] - rows["x"][30] == pytest.approx(1.5, abs=0.01)
    assert rows["speed"][-1] == 0.0


def test_flat_props_are_driven_over_and_others_are_hit(playground):
    (crash,) = (event for event in playground.events if event["kind"] == "collision")
    assert (crash["actors"], crash["closing_speed"]) == ([RAMMER, BARREL], 10.0)
    assert track(playground, RAMMER)["speed"][-1] == 0.0


def test_a_cut_keeps_held_lights_and_who_is_at_the_wheel(playground):
    def start(tick):
        timeline = Cutter(playground, 80, 80).cut(tick, [DRUNK], scripted=False)[1].timeline
        (entry,) = (done for done in timeline if isinstance(done, Enter))
        return entry.style, {done.state for done in timeline if isinstance(done, SetLight) and done.tick == 0}

    assert start(20)[0] == "drunk" and start(40)[0] is None
    assert "red" in start(20)[1] and start(75)[1] == set()


def test_the_stack_gets_the_trajectory_of_the_ego(tmp_path):
    result = run(HERE / "left_turn.scenic", stack="careful", out=tmp_path)
    episode = SavedEpisode(tmp_path)
    turns = episode.road_map.roads.lanes["turn"][episode.route.lanes]
    assert turns[turns != 0].tolist() == [LEFT]
    assert track(episode, 0)["speed"][0] == 6.0
    assert set(track(episode, 1)["style"]) == {"aggressive+distracted"}
    assert 20.0 <= result.summary["scenario"]["values"]["gap"] <= 30.0
    assert replay(tmp_path)["identical"]


def test_the_seed_decides_the_scene_and_the_callers_dice_are_left_alone(tmp_path):
    hashes = []
    for number, seed in enumerate((1, 2, 1)):
        random.seed(number)
        before = random.getstate()
        hashes.append(play("left_turn.scenic", tmp_path / str(number), seed=seed, duration=1).summary["trace_hash"])
        assert random.getstate() == before
    assert hashes[0] == hashes[2] != hashes[1]


def test_a_campaign_draws_again_when_rejected_and_its_failures_shrink(tmp_path):
    stress(HERE / "dart_out.scenic", stack=COASTER, repeats=3, workers=1, out=tmp_path / "campaign")
    rows = json.loads((tmp_path / "campaign" / "campaign.json").read_text())["episodes"]
    episodes = [SavedEpisode(tmp_path / "campaign" / row["path"]) for row in rows]
    assert [row["values"] for row in rows] == [{"luck": "good"}] * 3
    assert any(episode.summary["scenario"]["rejected"] for episode in episodes)
    assert [row["failures"][0]["type"] for row in rows] == ["pedestrian"] * 3
    assert episodes[0].summary["settings"]["ego"]["width"] == pytest.approx(2.13, abs=0.01)
    assert all(replay(episode.folder)["identical"] for episode in episodes)
    shrink(tmp_path / "campaign", failure=[rows[0]["failures"][0]["id"]], out=tmp_path / "cases")
    (case,) = (path for path in (tmp_path / "cases").iterdir() if path.is_file() and path.suffix != ".gz")
    assert run(case, stack=COASTER, out=tmp_path / "again").status == "collided"


def test_scenics_own_command_saves_episodes_and_leaves_the_map_alone(tmp_path, monkeypatch):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "block.xodr").write_text(builtin_opendrive("grid:2x2"), encoding="utf-16")
    (tmp_path / "p.scenic").write_text(
        "param map = localPath('maps/block.xodr')\nmodel scenic.domains.driving.model\n"
        "ego = new Car on network.roads[0].lanes[0].centerline, with behavior AutopilotBehavior()\n"
    )
    command = ["scenic", "p.scenic", "--2d", "--simulate", "--time", "20", "--count", "1"]
    command += ["--model", "hdsim_scenarios.scenic.model", "--param", "out", "saved", "--seed", "1", "-v", "0", "-b"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", command)
    runpy.run_module("scenic")
    episode = SavedEpisode(tmp_path / "saved" / "0001")
    assert episode.summary["ticks"] == 20 and track(episode, 1)["speed"][-1] > 1.0
    assert (episode.folder / "report.html").exists() and replay(episode.folder)["identical"]
    assert [path.name for path in (tmp_path / "maps").iterdir()] == ["block.xodr"]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("\n\nego = new Car with\n", "utf-8", r"bad.scenic', line 3: invalid syntax"),
        ("x = 1\r\nego = new Car with\r\n", "utf-16", r"bad.scenic', line 2: invalid syntax"),
        ("x = 1\nprint(x)\ny = x / 0\n", "utf-8-sig", r"bad.scenic', line 3: ZeroDivisionError"),
        ("ego = new Object\n", "utf-8", "has no `model` line"),
        ("#" * 2**24, "utf-8", "larger than the limit"),
    ],
    ids=["syntax", "wide", "exception", "no model", "size"],
)
def test_a_fault_names_the_file_and_the_line(tmp_path, capsys, text, encoding, message):
    (tmp_path / "bad.scenic").write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match=message):
        run(tmp_path / "bad.scenic", out=tmp_path / "out")
    assert capsys.readouterr().out == ""


def test_faults_in_mid_run_and_endless_rejection(tmp_path, monkeypatch):
    monkeypatch.setattr("hdsim_scenarios.scenic.scenario.MAX_SCENES", 3)
    (program := tmp_path / "late.scenic").write_text(
        "param map = 'grid:3x3'\nmodel scenic.domains.driving.model\n"
        "behavior Bad():\n    wait\n    take HumanDriveAction('drnk')\n"
        "ego = new Car at network.roads[0].lanes[0].centerline.pointAlongBy(5), with behavior Bad\n"
        "monitor Never():\n    wait for 3 steps\n    require False\nrequire monitor Never()\n"
    )
    with pytest.raises(InputError, match=r"late.scenic', line 5: .*'drnk'.*Did you mean 'drunk'"):
        run(program, out=tmp_path / "alone")
    with pytest.raises(InputError, match=r"3 simulations in a row were rejected, the last for: .*line 9"):
        run(program, stack="basic", out=tmp_path / "driven")
    with pytest.raises(InputError, match="--vehicles does not go with"):
        run(program, vehicles=5)
    assert [path.name for path in tmp_path.iterdir()] == ["late.scenic"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_is_the_same_program_however_it_was_saved(tmp_path, encoding):
    text = (HERE / "left_turn.scenic").read_text()
    (tmp_path / "TURN.SCENIC").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_scenario(tmp_path / "TURN.SCENIC").digest == load_scenario(HERE / "left_turn.scenic").digest


VERIFAI_PROGRAM = """param map = 'grid:2x2'
model scenic.domains.driving.model
param GAP = VerifaiRange(10, 50, weights=[0, 1])
param KIND = VerifaiOptions({'a': 0, 'b': 1, 'c': 1})
ego = new Car
terminate after 1 seconds
"""


def test_verifai_parameters_follow_the_seed_and_their_weights(tmp_path, monkeypatch):
    """With a stand-in for the little of VerifAI that Scenic calls as it compiles. It has no sampler to draw from."""
    path = tmp_path / "gap.scenic"
    path.write_text(VERIFAI_PROGRAM)
    monkeypatch.setitem(sys.modules, "verifai", None)
    with pytest.raises(InputError, match=r"line 3: .*Run: pip install verifai$"):
        load_scenario(path).settings({})

    def box(*intervals):
        return SimpleNamespace(intervals=intervals)

    features = SimpleNamespace(Box=box, DiscreteBox=box, Feature=id, FeatureSpace=id)
    server = SimpleNamespace(choose_sampler=lambda *_, **__: ("halton", None))
    package = SimpleNamespace(features=features, server=server)
    for name, module in {"verifai": package, "verifai.features": features, "verifai.server": server}.items():
        monkeypatch.setitem(sys.modules, name, module)
    source = load_scenario(path)
    drawn = [source.episode(source.settings({"seed": seed})).scenario["values"] for seed in (*range(8), 0)]
    assert drawn[0] == drawn[-1] and len({values["GAP"] for values in drawn}) == 8
    assert all(30 <= values["GAP"] <= 50 for values in drawn)
    assert {values["KIND"] for values in drawn} == {"b", "c"}


def test_a_param_is_set_by_the_flag():
    source = load_scenario(HERE / "dart_out.scenic")
    plain, settings = source.digest, source.settings({"param": ["luck=good", "timestep=0.05"]})
    assert (source.scenario(settings.map).params["luck"], settings.dt) == ("good", 0.05) and source.digest != plain
    for given, message in ("lock=1", "Did you mean 'luck'"), ("luck=1..2", "takes one value"):
        with pytest.raises(InputError, match=message):
            source.settings({"param": given})
