import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from hdsim import InputError
from hdsim_evaluation import stress
from support.processes import is_running, wait_until

SMALL = {"routes": 2, "repeats": 2, "traffic": ["normal", "aggressive+drunk"], "vehicles": 10, "duration": 20}
STACKS = """
import os, subprocess, time
from pathlib import Path
import numpy as np
from hdsim import Control

def worker():
    '''The parent of this process's guard.'''
    return int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(os.getppid())]))

class Blind:
    def step(self, obs):
        x, y = obs.route[min(5, len(obs.route) - 1)] - (obs.ego.x, obs.ego.y)
        return Control(12 - obs.ego.speed, np.sin(np.arctan2(y, x) - obs.ego.heading))

class Faulty(Blind):
    '''Its n-th episode, counted across processes, meets the n-th fault.'''
    def __init__(self, faults):
        self.faults = faults
    def reset(self, info):
        with open("pids", "a") as pids:
            print(os.getpid(), worker(), file=pids)
        self.fault = dict(enumerate(self.faults, 1)).get(len(Path("pids").read_text().splitlines()), "0")
    def step(self, obs):
        if obs.t > 1:
            exec(self.fault)
        return super().step(obs)
"""


@pytest.fixture
def stacks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("stacks.py").write_text(STACKS)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return stress(**SMALL, workers=2, out=tmp_path_factory.mktemp("small"))


def test_one_worker_gives_the_results_of_two_and_can_drop_the_recordings_of_clean_episodes(small, tmp_path):
    lean = stress(**SMALL, workers=1, out=tmp_path, record=False)
    assert (lean.episodes, lean.traffics) == (small.episodes, small.traffics)
    assert all((tmp_path / row["path"] / "events.jsonl").exists() == bool(row["failures"]) for row in lean.episodes)
    assert len({episode["trace_hash"] for episode in small.episodes}) == 8


def test_traffics_are_compared_on_paired_seeds(small):
    normal, impaired = ([row for row in small.episodes if row["traffic"] == name] for name in SMALL["traffic"])
    assert [(row["route"], row["seed"]) for row in normal] == [(row["route"], row["seed"]) for row in impaired]
    assert len({row["seed"] for row in normal}) == 4
    changes = [after["driving_score"] - before["driving_score"] for before, after in zip(normal, impaired, strict=True)]
    assert small.traffics["aggressive+drunk"].difference.mean == pytest.approx(np.mean(changes))
    assert json.loads((small.folder / "campaign.json").read_text()) == small.document


def test_a_finished_campaign_is_refused(small):
    with pytest.raises(InputError, match="a finished campaign"):
        stress(**SMALL, out=small.folder)


def test_every_collision_is_listed_scored_and_drawn(stacks):
    flags = {"routes": 2, "repeats": 1, "traffic": "cautious", "vehicles": 60, "after_collision": "continue"}
    result = stress(stack="stacks.py:Blind", ground_truth=True, duration=60, workers=1, out="<b> out", **flags)
    failures = [failure for row in result.episodes for failure in row["failures"]]
    page, figures = result.report.read_text(encoding="utf-8"), result.traffics["cautious"]
    assert len({failure["id"] for failure in failures}) == len(failures) == figures.collisions > 0
    assert page.count('id="clip-failure-') == len(failures)
    assert all(failure["id"] in page for failure in failures)
    assert r"hdsim replay \u0027\u003cb\u003e out/episodes/" in page
    assert "given ground truth" in page
    assert not re.search(r'src=|href="(?!#|data:)|url\(', page)
    hits = sum(row["infractions"].get("collisions_vehicle", 0) for row in result.episodes)
    kilometres = sum(row["distance_m"] for row in result.episodes) / 1000
    assert figures.infractions_per_km["collisions_vehicle"] == pytest.approx(hits / kilometres)
    assert all(row["driving_score"] <= 0.6 * row["route_completion"] for row in result.episodes if row["failures"])


def test_each_fault_costs_one_episode_and_is_charged_to_whoever_made_it(stacks):
    faults = ["raise KeyError('<i>\\0')", "time.sleep(600)", "os.kill(worker(), 9)"]
    flags = {"routes": 1, "repeats": 4, "traffic": "normal", "vehicles": 0, "duration": 5, "stack_timeout": 2}
    result = stress(stack="stacks.py:Faulty", stack_arg={"faults": faults}, workers=1, **flags)
    assert [row["status"] for row in result.episodes[:3]] == ["stack_error", "stack_timeout", "simulator_error"]
    assert (result.episodes[2]["driving_score"], result.episodes[3]["error"]) == (None, None)
    assert result.traffics["normal"].driving_score.n == 3
    assert "KeyError: &#39;&lt;i&gt;" in result.report.read_text(encoding="utf-8")
    junit = ElementTree.parse(result.folder / "junit.xml").getroot()
    assert [junit.get(count) for count in ("tests", "errors", "skipped")] == ["4", "2", "1"]


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_campaign_leaves_no_process_and_resumes(stacks, how, code):
    flags = {"stack": "stacks.py:Faulty", "routes": 1, "repeats": 3, "traffic": "mixed", "workers": 1}
    flags |= {"stack_arg": 'faults=["0", "time.sleep(600)"]', "stack_timeout": 600, "out": "out"}
    flags |= {"duration": 2}  # too short for a collision, for whose group and cause the stack would run again
    args = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    command = [Path(sys.executable).with_name("hdsim"), "stress", *args]
    pids = Path("pids")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as campaign:
        try:
            wait_until(lambda: pids.exists() and len(pids.read_text().split()) == 4)
            with pytest.raises(InputError, match="in use"):
                stress(**flags)
        finally:
            os.kill(campaign.pid, how)
        assert "Traceback" not in campaign.communicate()[1]
    assert campaign.returncode == code
    wait_until(lambda: not any(map(is_running, pids.read_text().split())), 20)

    with pytest.raises(InputError, match="unfinished campaign with --seed 0, not 1"):
        stress(**flags, seed=1)
    resumed = stress(**flags)
    assert len(pids.read_text().splitlines()) == 4  # the finished episode was not run again
    if how == signal.SIGINT:
        assert stress(**flags, overwrite=True).document == resumed.document
