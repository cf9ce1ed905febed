"""What is said of an agent that cannot be started."""

import ast
from pathlib import Path

import pytest

from hdsim.errors import InputError
from hdsim.stack.source_digests import stack_digests
from hdsim_carla.leaderboard import stack
from hdsim_sim.flags import settings_from_flags


@pytest.fixture(autouse=True)
def agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (file := Path("my agent.py")).touch()
    return file


def start(**flags):
    settings = settings_from_flags({"stack": "leaderboard:my agent.py", "backend": "carla"} | flags)
    stack.check_agent(settings)
    stack.launch(settings, 60.0)[0].close(0.0)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"backend": None}, "needs --backend carla. `hdsim carla serve`"),
        ({"dt": 0.1}, "--dt 0.1: a Leaderboard agent runs at 20 Hz"),
        ({"stack": "leaderboard:agent.py"}, "no Python file 'agent.py'"),
        ({"stack": "leaderboard:"}, "names no file"),
        ({"stack_arg": ["confg=a"]}, "Did you mean 'config'"),
        ({"stack_arg": ["python=venv/bin/python"]}, "python='venv/bin/python': there is no such program"),
        ({"stack_arg": ["path=.:nowhere"]}, "no folder 'nowhere'"),
    ],
)
def test_bad_flags_are_refused(flags, words):
    with pytest.raises(InputError, match=words):
        start(**flags)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\nimport srunner", r"'srunner' \(.*my agent.py, line 2\). Add your checkout of ScenarioRunner to PYTHONPATH"),
        ("import no_such_library", "Install it for '.*', or name the agent's own Python"),
        ("", "has no attribute 'get_entry_point'"),
        ("class A: get_ros_version = lambda: 2\nget_entry_point = lambda: 'A'", "it is a ROS agent"),
    ],
)
def test_a_failed_import_says_what_is_missing(agent, source, words):
    pytest.importorskip("carla")
    agent.write_text(source)
    with pytest.raises(InputError, match=words):
        start()


def test_the_agent_s_file_and_config_make_it_the_stack_that_it_is(agent):
    (config := Path("config.yaml")).touch()
    assert list(stack_digests("leaderboard:my agent.py", {"config": "config.yaml"})) == [config.name, agent.name]


def test_the_host_is_written_for_python_3_7_and_imports_nothing_of_hdsim():
    tree = ast.parse(Path(stack.__file__).with_name("host.py").read_text(), feature_version=(3, 7))
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert "pathlib" in modules and not any(module.startswith("hdsim") for module in modules)
