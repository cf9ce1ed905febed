import os
import random
import subprocess
import sys

import numpy as np
import pytest

from hdsim import Control, InputError
from hdsim.stack.errors import StackError, StackTimeout
from hdsim.stack.handle import open_stack
from support.processes import is_running, wait_until
from support.stacks import CONDITIONS, VEHICLE, frame, town

STACKS = """
import ctypes, os, random, subprocess, sys, time
import numpy as np
from hdsim import Control, Trajectory
from sibling_of_stacks import GAIN

print("importing")
NUMBER = 3

class NoStep: ...

class Noisy:
    def __init__(self, offset=0):
        self.drawn, self.steps = random.random() + offset, 0
    def step(self, obs):
        self.steps += 1
        print("python"), os.write(1, b"descriptor"), ctypes.CDLL(None).puts(b"native")
        return Control(np.float32(GAIN), np.random.rand(), "LEFT")
    def features(self):
        return [self.drawn, self.steps, os.getpid()]

class Kept(Noisy):
    def reset(self, info):
        self.lanes = len(info.lanes)
        info.lanes.clear()
    def features(self):
        return [self.lanes, self.steps]
    def close(self):
        print("closed after", self.steps)

class Faulty:
    def __init__(self, fault):
        self.fault = fault
    def step(self, obs):
        return eval(self.fault) if obs.t > 0 else Control(1.0)

class Parent:
    def step(self, obs):
        self.child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        return Control(self.child.pid)
"""


@pytest.fixture
def stacks(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "sibling_of_stacks.py").write_text("GAIN = 0.5\n")
    (tmp_path / "some_stacks.py").write_text(STACKS)
    return tmp_path / "some_stacks.py"


@pytest.fixture
def start(stacks):
    handles = []

    def started(name, own_process=False, timeout=30.0, **args):
        handles.append(open_stack(f"{stacks}:{name}", args, own_process, timeout))
        handles[-1].reset(*town(), 7, 0.1, VEHICLE, CONDITIONS)
        return handles[-1]

    yield started
    for handle in handles:
        handle.close()


@pytest.mark.parametrize("own_process", [False, True])
def test_a_stack_without_reset_is_seeded_and_built_for_each_episode(start, own_process, capfd):
    handle = start("Noisy", own_process, offset=10)
    for seed in (3, 4, 3):
        handle.reset(*town(), seed, 0.1, VEHICLE, CONDITIONS)
        assert handle.step(frame()) == Control(0.5, np.random.RandomState(seed).rand(), "left")
        drawn, steps, pid = handle.features()
        assert (drawn, steps) == (random.Random(seed).random() + 10, 1)
    assert (pid != os.getpid()) == own_process
    handle.close()
    printed = capfd.readouterr()
    assert printed.out == ""
    assert all(word in printed.err for word in ("importing", "python", "descriptor", "native"))


@pytest.mark.parametrize("own_process", [False, True])
def test_a_stack_with_reset_is_built_once_and_cannot_spoil_the_next_episodes_map(start, own_process, capfd):
    handle = start("Kept", own_process)
    handle.step(frame())
    handle.reset(*town(), 8, 0.1, VEHICLE, CONDITIONS)
    handle.step(frame())
    assert handle.features().tolist() == [len(town()[0].lane_ids), 2]
    handle.close()
    assert "closed after 2" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("fault", "own_process", "message"),
    [
        ("1 / 0", False, r'(?s)some_stacks.py", line \d+, in step.*ZeroDivisionError'),
        ("1 / 0", True, "ZeroDivisionError"),
        ("sys.exit(4)", False, "SystemExit: 4"),
        ("os._exit(4)", True, "exited with code 4"),
        ("os.kill(os.getpid(), 9)", True, "signal 9"),
        ("Control(float('nan'))", False, "Control.accel is nan"),
        ("Control(0, '1')", False, "Control.steer is '1'"),
        ("Control(0, 0, 'up')", False, "indicator is 'up'"),
        ("(1, 0)", False, r"returned \(1, 0\)"),
        ("None", False, "returned None"),
        ("Trajectory([0, 1], [0], [0], [0], [0])", False, "t has 2, x has 1"),
        ("Trajectory(*[[1, 0]] * 5)", False, "must rise"),
        ("Trajectory([0], [np.inf], [0], [0], [0])", False, r"Trajectory.x is \[inf\]"),
        ("Trajectory(*[[]] * 5)", False, r"Trajectory.t is \[\]"),
    ],
)
def test_a_fault_costs_one_episode(start, fault, own_process, message):
    handle = start("Faulty", own_process, fault=fault)
    with pytest.raises(StackError, match=message) as raised:
        handle.step(frame(1.0))
    assert not isinstance(raised.value, StackTimeout)
    handle.reset(*town(), 8, 0.1, VEHICLE, CONDITIONS)
    assert handle.step(frame()) == Control(1.0)


def test_a_hang_costs_one_episode(start):
    handle = start("Faulty", True, timeout=1.0, fault="time.sleep(600)")
    with pytest.raises(StackTimeout, match="within 1 s"):
        handle.step(frame(1.0))
    handle.reset(*town(), 8, 0.1, VEHICLE, CONDITIONS)
    assert handle.step(frame()) == Control(1.0)


def test_what_a_stack_starts_ends_with_it(start):
    handle = start("Parent", True)
    pid = int(handle.step(frame()).accel)
    assert is_running(pid)
    handle.close()
    wait_until(lambda: not is_running(pid), 20)


def test_a_busy_process_and_its_children_die_with_its_parent():
    script = (
        "import importlib, functools; from hdsim.process.remote import Remote\n"
        "remote = Remote(functools.partial(importlib.import_module, 'builtins'))\n"
        "remote.call('exec', 'import os; os.system(\"echo $$; exec sleep 60\")', {})"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as parent:
        pid = int(parent.stderr.readline())
        assert is_running(pid)
        parent.kill()
        wait_until(lambda: not is_running(pid), 20)


def test_a_module_in_the_working_directory_is_found(stacks, monkeypatch):
    monkeypatch.chdir(stacks.parent)
    handle = open_stack("some_stacks:Noisy", {}, True, 30.0)
    handle.reset(*town(), 8, 0.1, VEHICLE, CONDITIONS)
    assert handle.step(frame()).accel == 0.5
    handle.close()


@pytest.mark.parametrize(
    ("spec", "args", "cause"),
    [
        ("basik", {}, "Did you mean 'basic'"),
        ("no_such_package.planner:Stack", {}, "No module named 'no_such_package'"),
        ("missing.py:Stack", {}, "no file"),
        ("{}", {}, "does not name a class"),
        ("{}:Noisey", {}, "Did you mean 'Noisy'"),
        ("{}:NUMBER", {}, "not a class or factory"),
        ("{}:NoStep", {}, "no method step"),
        ("{}:Noisy", {"ofset": 1}, "ofset=1"),
        ("{}:Faulty", {}, "missing 1 required"),
    ],
)
def test_a_bad_spec_is_quoted(stacks, spec, args, cause):
    spec = spec.format(stacks)
    with pytest.raises(InputError, match=cause) as raised:
        open_stack(spec, args, False, 30.0)
    assert f"'{spec}'" in str(raised.value)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("x = (", "SyntaxError"), ("\nraise KeyError(5)", "broken.py, line 2"), ("import os; os._exit(3)", "code 3")],
)
def test_a_file_that_fails_on_import_is_bad_input(tmp_path, source, cause):
    (tmp_path / "broken.py").write_text(source)
    with pytest.raises(InputError, match=cause):
        open_stack(f"{tmp_path}/broken.py:Stack", {}, True, 30.0)
