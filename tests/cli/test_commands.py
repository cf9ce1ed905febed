"""The commands as a user meets them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hdsim_cli.main import app
from hdsim_evaluation import Judgement, judge
from hdsim_scenarios import run

DOCS = Path(__file__).parents[2] / "docs"
SHORT = ("--duration", "3", "--vehicles", "5")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def hdsim(*args, code=0):
    result = CliRunner().invoke(app, args, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def document(*args):
    return json.loads(hdsim(*args, "--json").stdout)


def python_example(page):
    return re.search(r"```python[^\n]*\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


@pytest.mark.parametrize("command", ["run", "stress"])
@pytest.mark.parametrize(
    ("args", "quoted"),
    [
        (["--map", "missing.xodr"], "missing.xodr"),
        (["--traffic", "agressive"], "Did you mean 'aggressive'"),
        (["--vehicles", "-3"], "--vehicles -3"),
        (["--stack", "nowhere.planner:Stack"], "'nowhere.planner:Stack'"),
        (["--stack", "basic", "--routes", "-2"], "-2"),
        (["--vehicles", "many"], "--vehicles 'many'"),
        (["--ego-wheelbase", "7"], "--ego-wheelbase 7"),
        (["--dt", "5"], "--dt 5"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(command, args, quoted):
    result = hdsim(command, *args, "--out", "out", code=2)
    (message,) = result.stderr.splitlines()
    assert quoted in message
    assert not result.stdout
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "args", [("run", "--threads", "0"), ("stress", "--workers", "0"), ("stress", "--repeats", "-1")]
)
def test_counts_must_be_positive(args):
    assert " ".join(args[1:]) in hdsim(*args, code=2).stderr


def test_each_run_without_out_gets_a_folder_of_its_own():
    first, second = (document("run", *SHORT, "--threads", threads) for threads in "12")
    assert first["folder"] != second["folder"]
    assert first["trace_hash"] == second["trace_hash"]
    assert "3 s of normal traffic" in Path(first["report"]).read_text(encoding="utf-8")
    assert document("replay", first["folder"], "--from", "1")["identical"] is True


def test_results_are_replaced_only_when_asked_and_other_files_are_kept():
    hdsim("run", *SHORT, "--stack", "basic", "--out", "out")
    Path("out/junit.xml").write_text("keep")
    before = Path("out/episode.json").read_bytes()
    assert "--overwrite" in hdsim("run", *SHORT, "--out", "out", code=2).stderr
    assert "--overwrite" in hdsim("stress", *SHORT, "--out", "out", code=2).stderr
    hdsim("run", "--traffic", "agressive", "--out", "out", "--overwrite", code=2)
    assert Path("out/episode.json").read_bytes() == before
    hdsim("run", *SHORT, "--out", "out", "--overwrite", "--no-record")
    assert sorted(path.name for path in Path("out").iterdir()) == ["episode.json", "junit.xml"]


def test_an_export_replaces_a_file_only_when_asked():
    hdsim("run", *SHORT, "--stack", "basic", "--out", "out")
    for name in ("rows.csv", "results.json"):
        Path(name).write_text("keep")
        assert "--overwrite" in hdsim("export", "out", "--out", name, code=2).stderr
        assert Path(name).read_text() == "keep"
        hdsim("export", "out", "--out", name, "--overwrite")
        assert Path(name).read_text() != "keep"


def test_judging_from_python_gives_what_the_command_prints():
    printed = document("run", "red-light-runner", "--stack", "basic", "--explain", "none")
    judged = judge(run("red-light-runner", stack="basic").folder, explain="none")
    assert printed["driving_score"] > 0
    assert (judged.driving_score, judged.failures) == (printed["driving_score"], printed["failures"])
    assert judge(run(duration=1, record=False).folder) == Judgement(None, [])


def test_a_route_is_chosen_by_its_id():
    assert document("run", *SHORT, "--stack", "basic", "--route", "2")["route"]["id"] == "2"
    assert "'99'" in hdsim("run", "--stack", "basic", "--route", "99", code=2).stderr
    assert "needs --stack" in hdsim("run", "--route", "2", code=2).stderr


def test_the_stack_in_the_manual_completes_a_route_with_delay_and_the_same_way_in_its_own_process():
    Path("cruise.py").write_text(python_example("stacks.md"))
    args = ("run", "--stack", "cruise.py:Cruise", "--vehicles", "0", "--ego-delay", "0.3")
    result = document(*args)
    assert (result["status"], result["measures"]["outside_lanes_percent"]) == ("completed", 0)
    assert not result["measures"]["infractions"].get("red_light")
    here, there = (document(*args, "--duration", "10", flag) for flag in ("--no-stack-process", "--stack-process"))
    assert here["trace_hash"] == there["trace_hash"]


def test_an_episodes_page_draws_the_stacks_collision_and_shows_its_traceback():
    Path("cruise.py").write_text(python_example("stacks.md"))
    args = ("--stack-arg", "speed=20", "--traffic", "cautious", "--vehicles", "60", "--fleet", "cyclist")
    crashed = document("run", "--stack", "cruise.py:Cruise", *args)
    assert crashed["status"] == "collided"
    assert 'id="clip-collision-1"' in Path(crashed["report"]).read_text(encoding="utf-8")
    failed = document("run", "--stack", "cruise.py:Cruise", "--stack-arg", "speed=fast")
    assert (failed["status"], failed["simulated_s"]) == ("stack_error", 0)
    assert "TypeError" in Path(failed["report"]).read_text(encoding="utf-8")


def test_a_script_that_runs_the_stack_that_it_holds_does_not_start_itself_for_ever():
    call = "import hdsim_scenarios; hdsim_scenarios.run(stack='both.py:Cruise')"
    Path("both.py").write_text(python_example("stacks.md") + call)
    assert "__main__" in hdsim("run", "--stack", "both.py:Cruise", code=2).stderr


def test_the_script_in_the_manual_runs_without_a_main_guard():
    Path("script.py").write_text(python_example("python.md"))
    printed = subprocess.check_output([sys.executable, "script.py"], text=True)
    assert printed.count("Driving score") == 1
