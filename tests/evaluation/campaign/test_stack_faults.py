"""A stack that crashes or hangs is charged with it, in whichever process it runs."""

import json
import sys

import pytest

from hdsim import InputError
from hdsim_evaluation import stress
from hdsim_scenarios import run

STACK = """
import ctypes, os, sys, time
from pathlib import Path
from hdsim import Control

class Faulty:
    '''The n-th seed that it is given meets the n-th fault, but only once, so that no rerun repeats it.'''
    def __init__(self, faults):
        self.faults = faults
    def reset(self, info):
        Path("seeds").mkdir(exist_ok=True)
        seen, mark = len(os.listdir("seeds")), Path("seeds", str(info.seed))
        self.fault = "0" if mark.exists() else self.faults[seen]
        mark.touch()
    def step(self, obs):
        if obs.t > 1.95:
            exec(self.fault)
        return Control(2.0)

def end_the_worker_later():
    import hdsim_evaluation.campaign.worker as worker
    worker.make_findings = lambda *args, **more: os._exit(9)

def stubborn():
    try:
        time.sleep(600)
    except BaseException:
        time.sleep(600)

def debugged():
    sys.settrace(lambda *_: None)
    time.sleep(1.0)
    sys.settrace(None)
    time.sleep(0.3)

def doomed():
    os.abort()
"""
ONE_ROUTE = {"routes": 1, "vehicles": 0, "duration": 4}
NATIVE_HANG = "list(map(ctypes.PyDLL(None).pthread_mutex_lock, [ctypes.create_string_buffer(64)] * 2))"


@pytest.fixture(autouse=True)
def stack_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "faulty.py").write_text(STACK)


@pytest.mark.skipif(sys.platform != "linux", reason="it hangs in the C library")
def test_a_worker_that_dies_is_charged_to_the_stack_only_in_the_stacks_code():
    faults = ["1 / 0", "ctypes.string_at(0)", "time.sleep(600)", NATIVE_HANG, "end_the_worker_later()"]
    flags = {"stack": "faulty.py:Faulty", "stack_arg": {"faults": faults}, "stack_process": False, "stack_timeout": 1}
    flags |= {**ONE_ROUTE, "repeats": len(faults), "traffic": "normal", "workers": 1, "out": "out", "fail_on": "any"}
    result = stress(**flags)
    statuses = ["stack_error", "stack_error", "stack_timeout", "stack_timeout", "simulator_error"]
    assert [row["status"] for row in result.episodes] == statuses
    assert not result.passed
    raised, crashed, slept, *_ = charged = result.episodes[:4]
    assert {(row["simulated_s"], row["driving_score"]) for row in charged} == {(2.0, raised["driving_score"])}
    assert "signal 11" in crashed["error"]
    assert 'faulty.py", line' in slept["error"]
    assert not list(result.folder.rglob(".*"))

    (result.folder / "campaign.json").unlink()
    assert [row["status"] for row in stress(**flags).episodes[:4]] == statuses[:4]


def test_a_stack_that_crashes_while_it_is_built_is_bad_input():
    with pytest.raises(InputError, match="signal 6"):
        stress(stack="faulty.py:doomed", stack_process=False, **ONE_ROUTE)


@pytest.mark.parametrize(("fault", "own_process"), [("stubborn()", False), (NATIVE_HANG, None)])
def test_a_single_run_keeps_the_stacks_timeout(fault, own_process):
    flags = {"stack_arg": {"faults": [fault]}, "stack_timeout": 0.5, "stack_process": own_process}
    result = run(stack="faulty.py:Faulty", record=False, **flags, **ONE_ROUTE)
    saved = json.loads((result.folder / "episode.json").read_text())
    assert (saved["status"], saved["simulated_s"]) == ("stack_timeout", 2.0)
    assert "within 0.5 s during step" in saved["error"]


def test_no_time_limit_holds_in_a_step_that_is_being_debugged():
    flags = {"stack_arg": {"faults": ["debugged()"]}, "stack_timeout": 0.3, "stack_process": False, "duration": 2.1}
    assert run(stack="faulty.py:Faulty", record=False, **ONE_ROUTE | flags).summary["error"] is None
