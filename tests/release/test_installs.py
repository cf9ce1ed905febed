"""Installs what is committed, outside the checkout, and uses it. It needs uv, a package index and some minutes:

    HDSIM_SLOW_TESTS=1 HDSIM_INSTALL_PYTHON=/path/to/python3.10 pytest tests/release/test_installs.py

Without HDSIM_INSTALL_PYTHON it is this Python. The engine is compiled for the read-only install, and once for each
version of numba among the rest.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest

from support.models import scripted_server

ROOT = Path(__file__).parents[2]
PYTHON = os.environ.get("HDSIM_INSTALL_PYTHON") or os.path.realpath(sys.executable)
PATH = os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)])
STRESS = ("stress", "--routes", 2, "--repeats", 1, "--vehicles", 10, "--duration", 20, "--workers", 2, "--json")
NOBODY = 65534

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("uv", path=PATH), reason="uv is not installed"),
]


def call(*command, codes=(0,), env=(), **options):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "XDG_CACHE"))}
    environment |= {"PATH": PATH, "OMP_NUM_THREADS": "1", **dict(env)}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, **options)
    assert done.returncode in codes, f"{shlex.join(map(str, command))}\n{done.stdout}{done.stderr}"
    return done


class Install:
    """A fresh environment. All share one cache, so that one compilation serves them all."""

    def __init__(self, folder, *requirement):
        self.venv, self.work = folder / "venv", Path(tempfile.mkdtemp(dir=folder))
        self.python = self.venv / "bin" / "python"
        self._env = {"HDSIM_CACHE": str(folder / "cache"), "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
        call("uv", "venv", "--clear", "--python", PYTHON, self.venv)
        call("uv", "pip", "install", "--python", self.python, *requirement)

    def run(self, *arguments, **options):
        return call(self.python, *arguments, **{"cwd": self.work, "env": self._env} | options)

    def hdsim(self, *arguments, **options):
        return self.run(self.venv / "bin" / "hdsim", *arguments, **options)

    def stress(self, **options):
        done = self.hdsim(*STRESS, **options)
        campaign = json.loads(done.stdout)
        assert [episode["status"] for episode in campaign["episodes"] if episode["status"].endswith("error")] == []
        assert len(campaign["episodes"]) == 6 and "Driving score" in (self.work / campaign["report"]).read_text("utf-8")
        assert "Warning" not in done.stderr
        return done, self.work / campaign["folder"] / campaign["episodes"][0]["path"]


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as made:  # not below pytest's, which another user cannot enter
        Path(made).chmod(0o755)
        call("git", "clone", "--quiet", ROOT, Path(made, "clone"))
        yield Path(made)


@pytest.fixture(scope="module")
def wheel(folder):
    call("uv", "build", "--python", PYTHON, "--out-dir", folder, folder / "clone")  # the sdist, and the wheel from that
    return next(folder.glob("*.whl"))


def test_wheel(folder, wheel):
    install = Install(folder, wheel)
    assert json.loads(install.hdsim("replay", install.stress()[1], "--json").stdout)["identical"]


def test_git_url(folder):
    Install(folder, f"git+{(folder / 'clone').as_uri()}").stress()


def test_lowest_versions(folder, wheel):
    """It means most on the oldest Python, for which these versions all have wheels."""
    oldest = folder / "lowest.txt"
    resolve = ("uv", "pip", "compile", "--python", PYTHON, "--resolution", "lowest-direct", "--only-binary", ":all:")
    call(*resolve, "--output-file", oldest, folder / "clone" / "pyproject.toml")
    install = Install(folder, wheel, "--constraint", oldest)
    episode = install.stress()[1]
    assert "--vehicles N" in install.hdsim("run", "--help").stdout
    assert "'many'" in install.hdsim("run", "--vehicles", "many", codes=[2]).stderr
    assert "Missing argument" in install.hdsim("replay", codes=[2]).stderr
    install.hdsim("run", "red-light-runner", "--stack", "basic")
    install.hdsim("run", "--pedestrians", 5, "--parked", 5, "--duration", 5, "--describe", "a drunk driver")
    install.hdsim("replay", episode)
    install.hdsim("map", "plot", "roundabout")
    install.hdsim("export", episode, "--format", "csv")
    install.hdsim("export", episode, "--format", "gif", "--at", 1)


def test_the_main_job_gives_the_same_episodes_with_two_minor_versions_of_numba(folder, wheel):
    versions, hashes = [], []
    for requirement in ("numba", "numba==0.60.*"):  # the newest, and the oldest
        episode = Install(folder, wheel, requirement).stress()[1]
        documents = [json.loads(path.read_text("utf-8")) for path in sorted(episode.parent.glob("*/episode.json"))]
        versions.append(documents[0]["versions"]["numba"].split(".")[:2])
        hashes.append([document["trace_hash"] for document in documents])
    assert versions[0] != versions[1] and hashes[0] == hashes[1]


def test_read_only_install_and_home(folder, wheel):
    install, home, temporary = Install(folder, wheel), folder / "home", folder / "temporary"
    for each, mode in ((home, 0o555), (temporary, 0o777), (install.work, 0o777)):
        each.mkdir(exist_ok=True)
        each.chmod(mode)
    options = {"env": {"HOME": str(home), "TMPDIR": str(temporary), "HDSIM_CACHE": ""}}
    if os.geteuid() == 0:  # who may write anywhere
        if not all(each.stat().st_mode & 0o001 for each in install.python.resolve().parents):
            pytest.skip(f"only root can reach {PYTHON}")
        options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    folders = [Path(name) for name, _, _ in os.walk(install.venv)]
    try:
        for each in folders:
            each.chmod(0o555)
        assert "Compiling" in install.stress(**options)[0].stderr
        kernels = {path: path.stat().st_mtime_ns for path in temporary.glob("hdsim-cache-*/kernels/**/*")}
        install.hdsim("run", "--duration", 1, **options)
        assert kernels and kernels == {path: path.stat().st_mtime_ns for path in kernels}
    finally:
        for each in folders:
            each.chmod(0o755)


GYM = """
import hdsim_scenarios.learning as learning, gymnasium
env = gymnasium.make("hdsim/Drive-v0", vehicles=3, routes=1, render_mode="rgb_array")
env.reset(seed=0)
assert env.step([1.0, 0.0])[0].shape == (len(learning.FEATURES),) and env.render().ndim == 3
assert len(learning.DriversEnv(agents=2, vehicles=3).reset(seed=0)[0]) == 2
"""
CARLA = """
from hdsim_validation.carla_server_process import running_server
with running_server("--map", "roundabout") as server:
    import carla
    assert carla.Client("127.0.0.1", server.port).get_world().get_map().get_spawn_points()
"""
TRAINING = ("--routes", 4, "--scouting", 160, "--episodes", 32, "--test-episodes", 4, "--recipe", "prompts=4")
# For each extra, a small use: a script, or the arguments of hdsim.
USES = {
    "llm": ("run", "--duration", 20, "--deliberate", "all", "--llm", "openai:scripted"),
    "lab": ("lab", "train", *TRAINING, "--seed", 1),
    "scenic": ("run", ROOT / "tests/scenarios/scenic_programs/left_turn.scenic", "--stack", "basic"),
    "export": ("export", "episode", "--format", "openscenario"),
    "gym": GYM,
    "carla": CARLA,
    "ray": (*STRESS, "--executor", "ray", "--ray-address", "local"),
    "bench": ("bench", "peers", "--quick"),
}


def first_option(request):
    """The scripted model's reply."""
    return re.search(r"Answer (\w+) or \w+\.", json.dumps(request["messages"]))[1]


@pytest.mark.parametrize("extra", USES)
def test_extra_alone(folder, wheel, monkeypatch, extra):
    install, use = Install(folder, wheel), USES[extra]
    if extra == "export":
        install.hdsim("run", "--duration", 2, "--out", "episode")
    with scripted_server(monkeypatch, first_option) as requests:
        attempt = partial(install.run, "-c", use) if isinstance(use, str) else partial(install.hdsim, *use)
        gate = (0, 1) if extra == "bench" else (0,)  # it skips absent peers, and may miss its target on a busy machine
        refusal = attempt(codes=gate if extra == "bench" else [1 if isinstance(use, str) else 2])
        assert f'needs the extra hdsim[{extra}]. Run: pip install ".[{extra}]"' in refusal.stdout + refusal.stderr
        if extra == "lab":  # the torch of development, and by pip, which may know of a smaller build than uv does
            pip = (sys.executable, "-m", "pip", "--python", install.python, "install", "--no-compile")
            call(*pip, "--constraint", ROOT / "constraints-dev.txt", "torch")
        added = call("uv", "pip", "install", "--python", install.python, f"{wheel}[{extra}]")
        if extra == "ray" and "+ ray" not in added.stderr:
            pytest.skip("Ray is not made for this Python")
        done = attempt(codes=gate)
    assert not re.search("needs the extra|Traceback", done.stdout + done.stderr)
    assert bool(requests) == (extra == "llm")
