"""On a real cluster whose nodes cannot see the user's folder."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

from hdsim import InputError
from hdsim.io.files import cache_folder
from hdsim.roads.builtin import builtin_opendrive
from hdsim_agents_lab.director.env import DirectorEnv, WorkerRunner, groups_of, roll_out
from hdsim_agents_lab.director.grammar import directions_for
from hdsim_agents_lab.director.seed_search import search_seeds
from hdsim_evaluation import stress
from hdsim_evaluation.campaign.plan import drawn_seed
from hdsim_evaluation.executors.executor import calling
from hdsim_evaluation.executors.options import ExecutorOptions
from hdsim_evaluation.search.space import pick
from hdsim_sim.replay import replay
from hdsim_sim.settings import EpisodeSettings
from support.processes import is_running, wait_until
from support.ray_nodes import can_hide, ray_node

pytest.importorskip("ray", reason="needs the extra hdsim[ray]")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray has clusters only on Linux")

HDSIM = [sys.executable, "-c", "from hdsim_cli.main import main; main()"]
FILES = {
    "library/steering/__init__.py": """
import numpy as np

def steer(obs):
    x, y = obs.route[min(5, len(obs.route) - 1)] - (obs.ego.x, obs.ego.y)
    return np.sin(np.arctan2(y, x) - obs.ego.heading)
""",
    "work/stacks/gain.txt": "1.0",
    "work/stacks/interference.py": """
'''On a node that has the variable MARKS, the test is given the time to step in.'''
import os, time
from pathlib import Path

resets = 0

def at_reset():
    global resets
    resets += 1
    if "MARKS" in os.environ:
        mark = Path(os.environ["MARKS"], "stuck")
        if resets == 2 and Path(os.environ["MARKS"], os.environ["NODE"]).exists():
            mark.write_text(str(os.getpid()))
            time.sleep(600)
        while os.environ["NODE"] == "head" and Path(os.environ["MARKS"], "second").exists() and not mark.exists():
            time.sleep(0.1)
""",
    "work/stacks/blind.py": """
import os, time
from pathlib import Path
from hdsim import Control
import interference, steering

class Blind:
    def __init__(self, speed_file, faults={}):
        self.speed = float(Path(speed_file).read_text()) + float(Path("offset.txt").read_text())
        self.faults = faults
    def reset(self, info):
        self.gain = float(Path(__file__).with_name("gain.txt").read_text())
        self.fault = self.faults.get(str(info.seed), "0")
        interference.at_reset()
    def step(self, obs):
        if obs.t > 1:
            exec(self.fault)
        return Control(self.gain * (self.speed - obs.ego.speed), steering.steer(obs))
""",
    "work/offset.txt": "2",
    "work/program/run.sh": '#!/bin/sh\nexec "$PYTHON" -S "$(dirname "$0")/shim.py" "$@"\n',
    "work/program/coast.py": """
import interference
from hdsim import Control

class Coast:
    def reset(self, info):
        interference.at_reset()
    def step(self, obs):
        return Control(0.5, 0.0)
""",
    "elsewhere/speed.txt": "18",
    "elsewhere/late.json": json.dumps({"program": {"physiology": [{"kind": "delay", "amount": 0.5}]}}),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The user's files."""
    home = tmp_path_factory.mktemp("home")
    files = FILES | {"elsewhere/ring.xodr": builtin_opendrive("roundabout")}
    files["work/program/interference.py"] = files["work/stacks/interference.py"]
    files["work/program/shim.py"] = (
        Path(sys.modules["hdsim"].__file__).with_name("stack").joinpath("shim.py").read_text()
    )
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / "work/program/run.sh").chmod(0o755)
    return home


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    return tmp_path_factory.mktemp("marks")


@pytest.fixture(scope="module")
def add_node(home, marks):
    """Starts the head, and gives what starts another node."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(prefix="ray") as sockets:
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("PYTHON", sys.executable)
        with ray_node(sockets, home, MARKS=marks, NODE="head") as (_, address):
            patch.setenv("RAY_ADDRESS", address)
            yield partial(ray_node, sockets, home, address, MARKS=marks)


@pytest.fixture(autouse=True)
def at_home(add_node, home, marks, monkeypatch):
    monkeypatch.chdir(home / "work")
    monkeypatch.syspath_prepend(home / "library")
    yield
    for mark in marks.iterdir():
        mark.unlink()


def stuck_stack(marks, still_going):
    wait_until(lambda: not still_going() or ((marks / "stuck").exists() and (marks / "stuck").read_text()), 300)
    assert still_going()
    return int((marks / "stuck").read_text())


def assert_same(ours, theirs):
    """Every file, but for the wall time of each episode and the page, which names its folder."""

    def content(folder):
        paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "report.html")
        return {
            str(path.relative_to(folder)): json.loads(path.read_text()) | {"wall_s": 0}
            if path.name == "episode.json"
            else path.read_bytes()
            for path in paths
        }

    assert content(Path(ours)) == content(Path(theirs))


def test_a_killed_node_loses_nothing_and_faults_of_the_stack_are_as_at_home(add_node, home, marks, capfd):
    faults = {drawn_seed(0, 1, number): code for number, code in enumerate(["1/0", "time.sleep(600)", "os._exit(3)"])}
    flags = {
        "stack": "stacks/blind.py:Blind",
        "stack_arg": {"speed_file": home / "elsewhere/speed.txt", "faults": faults},
        "map": home / "elsewhere/ring.xodr",
        "traffic": f"cautious=1,{home}/elsewhere/late.json=1",
    }
    flags |= {"routes": 2, "repeats": 4, "vehicles": 20, "duration": 12, "stack_timeout": 3}
    local = stress(**flags, workers=1, out="local")
    assert [row["status"] for row in local.episodes[4:7]] == ["stack_error", "stack_timeout", "stack_error"]
    assert f'"{home}/work/stacks/blind.py"' in local.episodes[4]["error"]
    assert any(failure["cause"] for row in local.episodes for failure in row["failures"])

    def kill(node):
        """As a machine goes down: the stack's process happens to be the first."""
        os.kill(stuck_stack(marks, lambda: not ended), signal.SIGKILL)
        node.kill()

    ended = []
    (marks / "second").touch()
    with add_node(NODE="second") as (node, _), ThreadPoolExecutor() as thread:
        killing = thread.submit(kill, node)
        try:
            stress(**flags, executor="ray", out="ray")
        finally:
            ended.append(True)
        killing.result()
    assert "was lost" in capfd.readouterr().err
    assert_same("ray", "local")
    assert replay(Path("ray", local.episodes[1]["path"]))["identical"]


def test_a_program_is_shipped_and_ctrl_c_leaves_a_campaign_that_resumes_anywhere(home, marks):
    flags = {"stack": f"exec:{home}/work/program/run.sh program/coast.py:Coast", "routes": 1, "repeats": 3}
    flags |= {"traffic": "mixed", "vehicles": 5, "duration": 3, "workers": 1}
    command = [*HDSIM, "stress", *(f"--{name}={value}" for name, value in flags.items()), "--executor=ray", "--out=cut"]
    (marks / "head").touch()
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as campaign:
        try:
            stack = stuck_stack(marks, lambda: campaign.poll() is None)
            root = Path(psutil.Process(stack).cwd().removesuffix(str(home / "work")))
            assert root.is_relative_to(cache_folder().resolve())
        finally:
            campaign.send_signal(signal.SIGINT)
        printed, said = campaign.communicate()
    assert (campaign.returncode, printed) == (130, ""), said
    assert "To resume" in said and "Traceback" not in said
    assert not is_running(stack) and not root.exists()
    [first] = Path("cut").glob("episodes/*/episode.json")
    written = first.stat().st_mtime_ns
    stress(**flags, out="cut")
    assert first.stat().st_mtime_ns == written
    assert_same("cut", stress(**flags, out="whole").folder)


@pytest.mark.slow
def test_a_search_goes_the_same_way():
    flags = {"search": "evolve", "budget": 22, "routes": 2, "record": False, "explain": "none"}
    assert_same(stress(**flags, executor="ray", workers=1).folder, stress(**flags, workers=1).folder)


def test_rollouts_are_those_of_this_process_and_the_nodes_see_only_what_was_shipped(home):
    settings = EpisodeSettings(stack="basic", duration=12.0, seed=1)
    casts = tuple(search_seeds(DirectorEnv(settings, 4).space, np.random.default_rng(1), 160))
    env, starts = DirectorEnv(settings, 4, casts), groups_of(range(4), 3)

    def writer(accounts, random):
        return [pick(random, directions_for(account.names)) for account in accounts]

    shipped, other = str(home / "elsewhere/speed.txt"), str(home / "elsewhere/late.json")
    with ExecutorOptions("ray", 1, ship=(shipped,)).open(1, lambda selection: None) as executor:
        elsewhere = roll_out(writer, env, starts, [0], WorkerRunner(executor))
        seen = list(executor.map([calling(os.path.exists, path) for path in (shipped, other)], 1))
    assert seen == [True, not can_hide()]
    assert elsewhere == roll_out(writer, env, starts, [0])
    assert len({each.steps for each in elsewhere}) > 4


def test_a_node_with_other_sources_is_refused(monkeypatch):
    monkeypatch.setattr("hdsim_evaluation.executors.installation.PACKAGES", ("hdsim",))
    with pytest.raises(InputError, match=r"has hdsim (\S+) \(sources \w+\), and this machine has hdsim \1 \(sources"):
        stress(executor="ray", routes=1, workers=1)


@pytest.mark.slow
def test_a_node_with_another_version_is_refused(add_node, tmp_path):
    (tmp_path / "hdsim-0.0.1.dist-info").mkdir()
    (tmp_path / "hdsim-0.0.1.dist-info/METADATA").write_text("Name: hdsim\nVersion: 0.0.1\n")
    refusal = r"The Ray node 127\.0\.0\.1 \(\w+\) has hdsim 0\.0\.1 .*, and this machine has hdsim "
    with add_node(PYTHONPATH=tmp_path), pytest.raises(InputError, match=refusal):
        stress(executor="ray", repeats=100)


@pytest.mark.slow
def test_scenarios_and_scenic_programs_run_as_at_home(home):
    pytest.importorskip("scenic")
    (home / "scenes").mkdir()
    (home / "scenes/gaps.py").write_text("GAP = 25\n")
    (home / "scenes/follow.scenic").write_text(
        "param map = localPath('../elsewhere/ring.xodr')\nmodel scenic.domains.driving.model\nimport gaps\n"
        "ego = new Car\nnew Car following roadDirection from ego for gaps.GAP\nterminate after 4 seconds\n"
    )
    for given, flags in ((home / "scenes/follow.scenic", {}), ("catalogue", {"search": "random", "budget": 12})):
        flags |= {"workers": 1, "explain": "none"}
        assert_same(stress(given, **flags, executor="ray").folder, stress(given, **flags).folder)


@pytest.mark.slow
def test_a_director_is_trained_and_directs_as_at_home():
    pytest.importorskip("transformers")
    from hdsim_agents_lab.director.training.study import train

    flags = {"routes": 4, "scouting": 160, "episodes": 60, "test_episodes": 10, "seed": 1}
    flags["recipe"] = ["prompts=4", "group=8"]
    assert train(**flags, executor="ray", out="trained").document == train(**flags, out="trained here").document
    assert Path("trained/director.safetensors").read_bytes() == Path("trained here/director.safetensors").read_bytes()
    flags = {"search": "director", "director": "trained", "budget": 12, "routes": 2, "workers": 1}
    assert_same(stress(**flags, executor="ray").folder, stress(**flags).folder)


@pytest.mark.slow
def test_a_cluster_of_its_own_listens_only_on_loopback_and_ends_with_the_campaign():
    flags = ["--routes=1", "--repeats=1", "--duration=5", "--workers=1", "--executor=ray", "--ray-address=local"]
    started, addresses = set(), set()
    with psutil.Popen([*HDSIM, "stress", *flags, "--json"], stdout=subprocess.PIPE) as campaign:

        def look():
            started.update(campaign.children(recursive=True))
            pids = {campaign.pid, *(each.pid for each in started)}
            addresses.update(
                end.ip
                for each in psutil.net_connections()
                if each.pid in pids
                for end in (each.laddr, each.raddr)
                if end
            )
            return campaign.poll() is not None

        wait_until(look, 600)
        assert len(json.load(campaign.stdout)["episodes"]) == 3
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    wait_until(lambda: not any(is_running(each.pid) for each in started), 20)


def test_what_cannot_work_is_refused():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for flags, message in (
            ({"ray_address": f"127.0.0.1:{unheard.getsockname()[1]}"}, "no Ray cluster answers there"),
            ({"ray_address": "head"}, "--ray-address 'head': should be the head node's HOST:PORT"),
            ({"ship": "nothing"}, "--ship 'nothing': there is no such file"),
        ):
            with pytest.raises(InputError, match=message):
                stress(executor="ray", routes=1, **flags)
