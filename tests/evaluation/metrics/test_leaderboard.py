import json
import math

import pytest
from typer.testing import CliRunner

from hdsim.engine.bodies import draw_body
from hdsim.routes.subroute import route_part
from hdsim_cli.main import app
from hdsim_evaluation import judge
from hdsim_evaluation.metrics.driving_score import episode_score
from hdsim_sim.ego import ego_body
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter
from support import campaigns, scenes
from support.data import data_file
from support.episodes import run_and_save
from support.stacks import town

STACK = """
from hdsim import Control

class Reckless:
    def __init__(self, speed, steer):
        self.speed, self.steer = speed, steer

    def step(self, obs):
        return Control(self.speed - obs.ego.speed, self.steer)
"""


def command(*args):
    return CliRunner().invoke(app, [*map(str, args)])


def campaign_of(folder, rules):
    """A clean drive, a stop sign run by a slow stack, a stack that leaves the road, and a fault of the simulator."""
    signed, rows = scenes.controlled(scenes.STOP_CODE), []
    (folder / "stack.py").write_text(STACK)
    (folder / "signed.xodr").write_text(signed.opendrive)
    theirs = {"map": str(folder / "signed.xodr"), "stack": f"{folder / 'stack.py'}:Reckless", "vehicles": 1}
    drives = [
        (route_part(*town(), 0, 15), {"stack": "basic", "vehicles": 0, "record": False}),
        (scenes.route_east(signed), theirs | {"stack_args": {"speed": 7, "steer": 0}, "duration": 40}),
        (scenes.route_east(signed), theirs | {"stack_args": {"speed": 9, "steer": -0.02}}),
    ]
    for number, (route, settings) in enumerate(drives):
        summary = run_and_save(
            EpisodeSpec(EpisodeSettings(rules=rules, **settings), route), folder / "episodes" / str(number)
        )
        rows.append(campaigns.row(str(number), status=summary["status"], driving_score=episode_score(summary)))
    campaigns.saved(folder, *rows, campaigns.row("lost", status="simulator_error"), rules=rules)
    return rows


@pytest.mark.parametrize("rules", ["1.0", "2.1"])
def test_a_campaign_is_scored_again_to_the_same_scores(tmp_path, rules):
    rows, path = campaign_of(tmp_path, rules), tmp_path / "results.json"
    result = command("export", tmp_path, "--format", "leaderboard", "--out", path)
    assert result.exit_code == 0 and "failed in 1 of 4 episodes" in result.stderr
    wanted, scored = (
        [row["driving_score"] for row in rows],
        json.loads(command("score", path, "--rules", rules, "--json").stdout),
    )
    assert [route["score"] for route in scored["routes"]] == pytest.approx(wanted, abs=1e-6)
    assert wanted[0] == 100 > wanted[1] > wanted[2] > 0

    document, second = json.loads(path.read_text()), rules != "1.0"
    clean, rolling, astray = records = document["_checkpoint"]["records"]
    assert [record["scores"]["score_composed"] for record in records] == pytest.approx(wanted)
    assert clean["status"] == ("Perfect" if second else "Completed")
    assert (astray["status"], len(astray["infractions"]["route_dev"])) == ("Failed - Agent deviated from the route", 1)
    assert astray["infractions"]["outside_route_lanes"]
    assert rolling["infractions"]["stop_infraction"][0].startswith("Agent ran a stop at (x=20")
    assert bool(rolling["infractions"].get("min_speed_infractions")) == second
    assert document["_checkpoint"]["progress"] == [3, 4]
    values = dict(zip(document["labels"], map(float, document["values"]), strict=True))
    assert math.isclose(values["Avg. driving score"], sum(wanted) / 3, abs_tol=1e-3)
    assert math.isclose(values["Stop sign infractions"], 1 / scored["distance_km"], abs_tol=1e-3)


@pytest.mark.parametrize(("rules", "name"), [("1.0", "result_lb1_sample"), ("2.0", "result_bench2drive_23910")])
def test_it_has_the_keys_of_a_real_result(tmp_path, rules, name):
    real = json.loads(data_file(f"leaderboard/{name}.json").read_text())
    run_and_save(
        EpisodeSpec(EpisodeSettings(stack="basic", vehicles=0, duration=1, rules=rules), town()[1]), tmp_path / "one"
    )
    assert command("export", tmp_path / "one", "--out", tmp_path / "one.json").exit_code == 0
    ours = json.loads((tmp_path / "one.json").read_text())
    assert ours["labels"] == real["labels"] and ours.keys() >= real.keys()
    for part in ("infractions", "scores", "meta"):
        assert ours["_checkpoint"]["records"][0][part].keys() == real["_checkpoint"]["records"][0][part].keys()
    assert ours["_checkpoint"]["global_record"].keys() >= real["_checkpoint"]["global_record"].keys()


def test_wrong_sources_are_refused(tmp_path):
    run_and_save(EpisodeSpec(EpisodeSettings(vehicles=1, duration=1)), tmp_path / "traffic")
    run_and_save(
        EpisodeSpec(EpisodeSettings(stack="basic", vehicles=0, duration=1), town()[1]), tmp_path / "all/episodes/a"
    )
    campaign = campaigns.saved(tmp_path / "all", campaigns.row("a"))
    for args, said in [
        ((tmp_path / "traffic", "--format", "leaderboard"), "no route that a stack drove"),
        ((tmp_path, "--format", "leaderboard"), "is not a finished campaign"),
        ((campaign, "--format", "openscenario"), "is a campaign"),
        ((campaign, "--out", campaign / "campaign.json"), "is the file that is being exported"),
    ]:
        result = command("export", *args)
        assert (result.exit_code, said in result.output) == (2, True)


@pytest.mark.parametrize("record", [True, False])
def test_a_collision_that_costs_no_points_is_still_charged(tmp_path, record):
    road_map = scenes.straight()
    (tmp_path / "stack.py").write_text(STACK)
    (tmp_path / "road.xodr").write_text(road_map.opendrive)
    standing = {"stack": f"{tmp_path / 'stack.py'}:Reckless", "stack_args": {"speed": 0, "steer": 0}}
    settings = EpisodeSettings(map=str(tmp_path / "road.xodr"), rules="2.0", record=record, duration=3, **standing)
    timeline = (
        Enter(0, 0, ego_body(settings.ego), scenes.east(20.0), None),
        Enter(0, 1, draw_body("car", 0, 1), scenes.east(5.0, 10.0), None),
    )
    summary = run_and_save(EpisodeSpec(settings, scenes.route_east(road_map), timeline=timeline), tmp_path / "out")
    measures, judged = summary["measures"], judge(tmp_path / "out", explain="none")
    assert (measures["infractions"]["collisions_vehicle"], measures["unscored_collisions"]) == (0, 1)
    assert [failure["type"] for failure in judged.failures] == ["struck_from_behind"] * record
    assert judged.charges[0].startswith("The stack collided")
