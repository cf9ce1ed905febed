"""`--against`, and comparing two searches on the union of their encounters."""

import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from hdsim import InputError
from hdsim_cli.main import app
from hdsim_evaluation import stress
from hdsim_evaluation.campaign_file import read_campaign
from hdsim_evaluation.executors import options
from hdsim_evaluation.findings import make_findings
from hdsim_evaluation.regression.against import RUNS, PairedEpisode
from hdsim_evaluation.regression.other_stack import OtherStack
from hdsim_evaluation.report.regressions import Regressions
from hdsim_evaluation.union import compare_on_the_union
from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.episode import simulate
from hdsim_sim.user_stack import close_stack
from support.workers import WorkerInThisProcess

PLANNER = """
import math
from pathlib import Path

from hdsim import Control

from shared_code import SEES
from . import limits


class Planner:
    "Keeps its speed, and brakes for whoever is near, if it sees."

    def __init__(self, api_key="", sees=SEES, speed=None, raises=False):
        with Path("starts.log").open("a") as log:
            print(Path(limits.__file__).parent.parent.name, api_key, file=log)
        self.sees, self.speed, self.raises, self.episode = sees, speed, raises, -1

    def reset(self, info):
        self.episode += 1

    def step(self, obs):
        assert not self.raises, "the old version is broken"
        sees = self.sees[self.episode % len(self.sees)]
        near = any(math.dist((it.x, it.y), (obs.ego.x, obs.ego.y)) < 8 + obs.ego.speed**2 / 8 for it in obs.objects)
        wanted = obs.ego.speed if self.speed is None else self.speed
        aim = obs.route[min(8, len(obs.route) - 1)]
        bearing = math.atan2(aim[1] - obs.ego.y, aim[0] - obs.ego.x) - obs.ego.heading
        accel = -limits.BRAKE if sees and near else max(wanted - obs.ego.speed, -2.5)
        return Control(accel=accel, steer=0.6 * math.sin(bearing))
"""
NEW, OLD = "stacks_of_mine.planner:Planner", "../old/stacks_of_mine/planner.py:Planner"
QUICK = {"workers": 1, "explain": "none", "stack_process": False}
STOPPED = {"repeats": 2, "duration": 9}


@pytest.fixture(autouse=True)
def checkouts(tmp_path, monkeypatch):
    """Two versions of a project. The new one, in which the work is done, is blind."""
    for name, sees in (("old", True), ("new", False)):
        (package := tmp_path / name / "stacks_of_mine").mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / "planner.py").write_text(PLANNER)
        (package / "limits.py").write_text("BRAKE = 6.0\n")
        (package.parent / "shared_code.py").write_text(f"SEES = [{sees}]\n")
    monkeypatch.chdir(tmp_path / "new")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(options, "LocalWorker", WorkerInThisProcess)
    yield
    close_stack()
    for name in [name for name in sys.modules if name.startswith(("stacks_of_mine", "shared_code"))]:
        del sys.modules[name]


def test_a_regression_between_two_checkouts_leads_every_result_and_a_change_to_either_stops_resuming():
    keys = {"stack_arg": {"api_key": "new-key-1234"}, "against_arg": ["api_key=old-key-5678"]}
    flags = {"stack": NEW, "against": OLD, "fail_on": "new", "out": "out"} | keys | STOPPED | QUICK
    result = stress("lead-stopped", **flags)

    rows = read_campaign("out")["episodes"]
    assert [failure["regression"] for row in rows for failure in row["failures"]] == [True, True]
    assert rows[0]["against"]["collisions"] == [] and rows[0]["against"]["runs"] == {"stack": RUNS, "other": RUNS}
    assert not result.passed and "2 collisions where the other stack passed" in str(result)
    assert " has 2 regressions in 1 group, against " in str(result).splitlines()[0]
    assert "2 regressions" in result.report.read_text().partition("<h2>Regressions")[2]
    suite = ElementTree.parse("out/junit.xml").getroot()[0]
    assert (suite.get("name"), suite.get("failures")) == (f"hdsim.regressions.{rows[0]['failures'][0]['group']}", "2")
    # Each is built to be checked and then for the worker, from its own files and with its own secret.
    assert sorted(Path("starts.log").read_text().splitlines()) == ["new new-key-1234"] * 2 + ["old old-key-5678"] * 2
    assert not any(b"-key-" in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())

    campaign = read_campaign("out")
    assert "may not be what changed" not in " ".join(Regressions(campaign).remarks())
    rows = list(rows)
    rows[1]["against"]["problems"][0]["standing"] = "shared"
    assert "may not be what changed" in " ".join(Regressions(campaign | {"episodes": rows}).remarks())

    Path("out/campaign.json").unlink()
    Path("../old/shared_code.py").write_text("SEES = [False]\n")
    with pytest.raises(InputError, match=r"old/shared_code\.py' has changed"):
        stress("lead-stopped", **flags)


def standings(name, own, other, **flags):
    """What becomes of each problem of the new version, with these arguments, against the old with those."""
    scenario = load_scenario(name)
    settings = scenario.settings({"stack": NEW, "stack_arg": own} | flags)
    spec = scenario.episode(settings)

    def run(settings, review):
        timeline = tuple(episode.timeline)  # as in a search, where no scenario says whether the hazard was met
        return simulate(type(spec)(settings, spec.route, timeline, spec.programs), review=review)

    make_findings(episode := simulate(spec))
    against = PairedEpisode(episode, spec.settings, OtherStack(OLD, other), run).compare()
    assert episode.findings["failures"][0]["regression"] == (against["problems"][0]["standing"] == "regression")
    return against["problems"][0]["standing"], against["problems"][0]["note"]


@pytest.mark.parametrize(
    ("name", "own", "other", "standing", "note"),
    [
        ("lead-stopped", {}, {"sees": [False]}, "shared", None),
        ("lead-stopped", {}, {"sees": [True, True, True, False]}, "unrepeated", "run 4, the other stack did not pass"),
        ("red-light-runner", {}, {"speed": 0}, "untested", "before it was through (stalled"),
        ("lead-stopped", {}, {"speed": 17}, "regression", None),
        ("red-light-runner", {}, {"sees": [False], "speed": 8}, "untested", "came at another time"),
    ],
)
def test_only_a_pass_that_met_the_hazard_every_time_makes_a_regression(name, own, other, standing, note):
    found, said = standings(name, own, other, seed=1)
    assert found == standing and (said is None if note is None else note in said)


def test_a_fault_of_the_other_stack_is_its_own_and_leaves_too_little_compared():
    flags = {"against": OLD, "against_arg": "raises=true", "fail_on": "new", "repeats": 1, "duration": 3} | QUICK
    result = stress("lead-stopped", stack="careful", **flags)
    [row], gate = result.episodes, result.document["gate"]
    assert (row["status"], row["error"], row["against"]["status"]) == ("completed", None, "stack_error")
    assert gate["failing"] == [] and gate["reasons"][-1].startswith("Too little was compared")
    assert "broke down in 1 episode" in str(result) and "the old version is broken" in str(result)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--against-arg a=1", "--against-arg 'a' needs --against"),
        ("--against basic --against-arg a", "--against-arg 'a': should be KEY=VALUE"),
        ("--against carefull --routes 1", "--against: Unknown stack 'carefull'"),
        ("--against leaderboard:agent.py", "needs the embedded engine"),
        ("--against basic --fail-on new --baseline out", "does not go with --against"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    refused = CliRunner().invoke(app, ["stress", *flags.split()])
    assert refused.exit_code == 2 and message in " ".join(refused.stderr.split())


def test_two_searches_are_compared_on_the_union_of_their_encounters():
    search = {"search": "evolve", "budget": 3, "routes": 1, "duration": 10} | QUICK
    a = stress(stack=NEW, seed=1, record=False, out="a", **search).episodes
    b = stress(stack="careful", seed=2, out="b", **search).episodes
    before = {path: path.read_bytes() for path in Path().glob("[ab]/**/*.*")}

    result = compare_on_the_union("a", "b", workers=1)
    assert result["episodes"] == {"a": 3, "b": 3, "paired": 6} and not result["collisions"]["fair_sample"]
    ran = {path.name[0]: read_campaign(path) for path in Path("results/compare").iterdir()}
    assert [row["key"] for row in ran["a"]["episodes"]] == [row["key"] for row in b]
    assert [row["key"] for row in ran["b"]["episodes"]] == [row["key"] for row in a]
    assert (ran["a"]["flags"]["stack"], ran["b"]["flags"]["stack"]) == (NEW, "careful")
    assert before == {path: path.read_bytes() for path in Path().glob("[ab]/**/*.*")}

    shutil.copytree(".", "../kept", ignore=shutil.ignore_patterns("a", "b", "results"))
    Path("shared_code.py").write_text("SEES = [True]\n")
    printed = CliRunner().invoke(app, ["compare", "a", "b", "--json"])
    assert json.loads(printed.stdout)["union"] | {"folder": ""} == {"added_to_a": 0, "added_to_b": 3, "folder": ""}
    assert "'shared_code.py' has changed" in printed.stderr and "--stack-a" in printed.stderr
    moved = compare_on_the_union("a", "b", stack_a="../kept/stacks_of_mine/planner.py:Planner", workers=1)
    assert moved["collisions"] == result["collisions"] and not any("--stack-a" in each for each in moved["warnings"])
