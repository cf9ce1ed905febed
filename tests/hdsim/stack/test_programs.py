"""`--stack exec:COMMAND`, and the shim."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from hdsim import Control, InputError
from hdsim.stack.errors import StackError, StackTimeout
from hdsim.stack.handle import open_stack
from hdsim.stack.source_digests import stack_digests
from hdsim_cli.main import app
from hdsim_scenarios import run
from support.processes import is_running, wait_until
from support.stacks import CONDITIONS, VEHICLE, frame, town

STACKS = '''
import math, os, random, sys
from hdsim import Control, Observation, Trajectory

print("importing")

class Pursuit:
    """Without numpy, and with every part of the interface."""
    def __init__(self, speed):
        self.speed, self.built = speed, random.random()
    def reset(self, info):
        lane = info.lanes[info.route.lane_ids[0]]
        self.known = [self.built, random.random(), info.seed, info.dt, info.vehicle.max_brake, len(info.lanes),
                      len(info.opendrive), len(info.map_name), lane.centre[1][2], lane.left_boundary[1][0],
                      lane.speed_limit[0], len(lane.successors), info.route.points[3][1]]
        info.lanes.clear()
    def step(self, obs: Observation):
        print("python"), os.write(1, b"descriptor")
        self.seen = [len(obs.objects), sum(each.vx + each.id + each.braking for each in obs.objects),
                     sum((each.distance or 0) + each.stop_line[0][1] + len(each.state) for each in obs.signals)]
        x, y = obs.route[min(5, len(obs.route) - 1)]
        bearing = math.sin(math.atan2(y - obs.ego.y, x - obs.ego.x) - obs.ego.heading)
        return Control(self.speed + random.random() - obs.ego.speed, bearing, "left" if obs.t > 2 else None)
    def features(self):
        return self.known + self.seen
    def close(self):
        print("closed")

class Planner:
    def __init__(self, speed):
        import numpy
        self.np, self.speed = numpy, speed + numpy.random.rand()
    def step(self, obs):
        np = self.np
        dx, dy = np.gradient(obs.route, axis=0).T
        speed = np.full(len(dx), self.speed, np.float32)
        return Trajectory(np.arange(len(dx)) / self.speed, *obs.route.T, np.arctan2(dy, dx), speed)
    def features(self):
        return self.np.eye(2)

class Faulty:
    def step(self, obs):
        return Control(1.0 / (obs.t - 1.0))
'''

# Answers properly until t > 0, and then runs its argument.
CLIENT = """
import json, os, subprocess, sys, time
def say(**reply):
    print(json.dumps(reply), flush=True)
def orphan():
    sleep = "setsid sleep 600" if sys.platform == "linux" else "sleep 600"
    return int(subprocess.check_output(sleep + " >/dev/null & echo $!", shell=True))
for line in sys.stdin:
    request = json.loads(line)
    print(request["type"], file=sys.stderr, flush=True)
    if request["type"] == "hello":
        say(type="hello", protocol=request["args"].get("protocol", 1))
    elif request["type"] != "step":
        say(type="ready")
    elif request["observation"]["t"] > 0:
        print("last words", file=sys.stderr, flush=True)
        exec(sys.argv[1])
    else:
        say(type="control", tick=request["tick"], accel=1, steer=0)
"""


def python_38():
    for candidate in (os.environ.get("HDSIM_PYTHON38"), Path(__file__).parents[3] / ".venv/python3.8", "python3.8"):
        if candidate and shutil.which(candidate):
            answer = subprocess.run([candidate, "--version"], capture_output=True, text=True)
            if answer.stdout.startswith("Python 3.8."):
                return str(candidate)
    pytest.skip("No Python 3.8: `make test` fetches one with micromamba or uv, or set HDSIM_PYTHON38.")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my stacks.py").write_text(STACKS)
    (tmp_path / "client.py").write_text(CLIENT)
    assert CliRunner().invoke(app, ["shim", "--out", "."]).exit_code == 0
    return tmp_path


def program(*words):
    return "exec:" + shlex.join(words)


@pytest.fixture
def start(folder):
    handles = []

    def started(*words, timeout=30.0):
        handles.append(open_stack(program(sys.executable, *words), {}, False, timeout))
        handles[-1].reset(*town(), 7, 0.1, VEHICLE, CONDITIONS)
        return handles[-1]

    yield started
    for handle in handles:
        handle.close()


@pytest.mark.parametrize(("name", "old"), [("Pursuit", True), ("Pursuit", False), ("Planner", False)])
def test_the_shim_gives_the_same_episode(folder, capfd, name, old):
    python = [python_38(), "-S"] if old else [sys.executable]
    flags = {"stack_arg": {"speed": 7}, "duration": 25, "seed": 3}
    through = run(stack=program(*python, "hdsim_shim.py", f"my stacks.py:{name}"), out="through", **flags)
    printed = capfd.readouterr()
    direct = run(stack=f"my stacks.py:{name}", out="direct", **flags)
    assert through.summary["error"] is None
    assert through.summary["measures"]["distance_m"] > 30
    assert through.trace_hash == direct.trace_hash
    assert pq.read_table("through/controls.parquet") == pq.read_table("direct/controls.parquet")
    assert printed.out == ""
    assert name == "Planner" or all(word in printed.err for word in ("importing", "python", "descriptor", "closed"))


def test_the_shim_keeps_a_traceback_and_a_fresh_map(start):
    handle = start("hdsim_shim.py", "my stacks.py:Faulty")
    with pytest.raises(StackError, match=r'(?s)my stacks.py", line \d+, in step.*ZeroDivisionError'):
        handle.step(frame(1.0))
    handle = open_stack(program(sys.executable, "hdsim_shim.py", "my stacks.py:Pursuit"), {"speed": 1}, False, 30.0)
    for seed in (1, 2):
        handle.reset(*town(), seed, 0.1, VEHICLE, CONDITIONS)
        handle.step(frame())
        assert handle.features()[[2, 5]].tolist() == [seed, len(town()[0].lane_ids)]
    handle.close()


def test_the_shim_is_printed_and_overwrites_only_itself(folder):
    assert CliRunner().invoke(app, ["shim"]).stdout == (folder / "hdsim_shim.py").read_text()
    assert CliRunner().invoke(app, ["shim", "--out", "hdsim_shim.py"]).exit_code == 0
    assert CliRunner().invoke(app, ["shim", "--out", "client.py"]).exit_code == 2
    assert (folder / "client.py").read_text() == CLIENT


@pytest.mark.skipif(not shutil.which("c++"), reason="No C++ compiler.")
def test_a_client_in_cpp_drives_a_route(folder):
    subprocess.run(["c++", "-o", "client", Path(__file__).with_name("client.cpp")], check=True)
    result = run(stack="exec:./client", vehicles=0, out="episode", record=False)
    assert (result.status, result.summary["measures"]["route_completion"]) == ("completed", 100.0)


def test_the_map_is_sent_once(start, capfd):
    handle = start("client.py", "")
    handle.reset(*town(), 8, 0.1, VEHICLE, CONDITIONS)
    handle.step(frame())
    handle.close()
    assert capfd.readouterr().err.split() == ["hello", "map", "reset", "reset", "step", "close"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("sys.exit(4)", "exited with code 4 during tick 0"),
        ("os.abort()", "signal 6"),
        ("os.close(1); time.sleep(600)", "closed its stdin or stdout"),
        ("print('planning...', flush=True)", "wrote 'planning...' during tick 0, which is not a JSON object"),
        (r"os.write(1, b'\xff\xfe\n')", "not a JSON object"),
        ("print('[' * 100000, flush=True)", "not a JSON object"),
        ("while True: os.write(1, b'x' * 65536)", "over 16 MB"),
        ("say(type='ready')", "should be 'control' or 'trajectory'"),
        ("say(type='control', tick=1, accel=0, steer=0)", "answered for tick 1 during tick 0"),
        ("say(type='control', tick=0, accel=float('nan'), steer=0)", "Control.accel is nan"),
        ("say(type='control', tick=0, accel=None, steer=0)", "Control.accel is None"),
        ("say(type='control', tick=0, throttle=0, steer=0)", "has no 'accel'"),
        ("say(type='control', tick=0, accel=0, steer=0, reverse=[1, [2]])", "Control.reverse"),
        ("say(type='control', tick=0, accel=0, steer=0, features={'a': 1})", "must be a list of numbers"),
        ("say(type='trajectory', tick=0, t=[0, 1], x=[0], y=[0], heading=[0], speed=[0])", "t has 2, x has 1"),
        ("say(type='error', message='no plan')", "reported an error during tick 0:\nno plan"),
    ],
)
def test_a_fault_costs_one_episode(start, fault, message):
    handle = start("client.py", fault)
    with pytest.raises(StackError, match=message) as raised:
        handle.step(frame(1.0))
    assert not isinstance(raised.value, StackTimeout)
    assert "last words" in str(raised.value)
    handle.reset(*town(), 8, 0.1, VEHICLE, CONDITIONS)
    assert handle.step(frame()) == Control(1.0)


@pytest.mark.parametrize(
    "fault",
    [
        "time.sleep(600)",
        "while True: print(flush=True); time.sleep(0.01)",
        "for tick in range(999): say(type='control', tick=tick, accel=0, steer=0)\ntime.sleep(600)",  # it never reads
    ],
)
def test_a_hang_costs_one_episode(start, fault):
    handle = start("client.py", fault, timeout=1.0)
    with pytest.raises(StackTimeout, match=r"(?s)within 1 s.*last words"):
        for _ in range(999):
            handle.step(frame(1.0))
    handle.reset(*town(), 8, 0.1, VEHICLE, CONDITIONS)
    assert handle.step(frame()) == Control(1.0)


def test_an_answer_too_many_does_not_spoil_the_next_episode(start):
    answer = json.dumps({"type": "control", "tick": 0, "accel": 2, "steer": 0, "features": [1, None]})
    handle = start("client.py", f"os.write(1, b'{answer}\\r\\n' * 2)")
    assert handle.step(frame(1.0)) == Control(2.0)
    assert str(handle.features()) == "[ 1. nan]"
    handle.reset(*town(), 8, 0.1, VEHICLE, CONDITIONS)
    assert handle.step(frame()) == Control(1.0)


def test_nothing_is_left_after_a_program_ends(start):
    handle = start("client.py", "print('orphan', orphan(), file=sys.stderr); sys.exit()")
    with pytest.raises(StackError, match="code 0") as raised:
        handle.step(frame(1.0))
    assert not is_running(int(str(raised.value).split()[-1]))


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_is_left_after_hdsim_is_killed(folder, kill):
    busy = program(
        sys.executable, "client.py", "print('pids', os.getpid(), orphan(), file=sys.stderr); time.sleep(600)"
    )
    command = [sys.executable, "-c", "from hdsim_cli.main import main; main()", "run", "--stack", busy]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as parent:
        pids = next(line for line in parent.stderr if "pids" in line).split()[-2:]
        assert all(map(is_running, pids))
        kill(parent.pid, 9)
        wait_until(lambda: not any(map(is_running, pids)), 20)


@pytest.mark.parametrize(
    ("spec", "args", "cause"),
    [
        ("exec:", {}, "names no command"),
        ("exec:planner 'unclosed", {}, "No closing quotation"),
        ("exec:./no-such-planner", {}, "there is no program"),
        ("exec:client.py", {}, r"write './client.py'"),
        ("exec:./client.py", {}, "not executable"),
        ("exec:GPU=1 planner", {}, "Put `env` before it"),
        ("exec:true | cat", {}, "without a shell"),
        ("exec:sh -c 'echo no licence >&2; exit 3'", {}, "(?s)code 3 during hello.*no licence"),
        ("exec:{} client.py", {"protocol": 2}, "speaks protocol 2"),
        ("exec:{} hdsim_shim.py 'my stacks.py:Pursuit'", {"sped": 2}, "unexpected keyword argument 'sped'"),
    ],
)
def test_a_program_that_cannot_start_is_bad_input(folder, spec, args, cause):
    with pytest.raises(InputError, match=cause):
        open_stack(spec.format(shlex.quote(sys.executable)), args, False, 30.0)


def test_the_files_that_a_stack_names(folder):
    command = program("python3", "hdsim_shim.py", "my stacks.py:Pursuit", "x" * 5000)
    assert stack_digests(command, {}).keys() >= {"hdsim_shim.py", "my stacks.py"}
    assert "my stacks.py" in stack_digests("my stacks.py:Pursuit", {})
    assert stack_digests("basic", {}) == {}
