"""A campaign that is killed, interrupted or out of disk loses no finished episode, and ends as an unbroken one does.

HDSIM_KILLS=20 kills each campaign that many times.
"""

import itertools
import math
import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from support.processes import wait_until

KILLS = int(os.environ.get("HDSIM_KILLS", "1"))
KILL, CTRL_C, FULL_DISK = signal.SIGKILL, signal.SIGINT, "full disk"
EXIT_CODES = {KILL: [-KILL], CTRL_C: [130, -CTRL_C], FULL_DISK: [2]}  # nothing catches Ctrl-C while Python starts
STACK = """
import numpy as np
from hdsim import Control

class Blind:
    def step(self, obs):
        x, y = obs.route[min(5, len(obs.route) - 1)] - (obs.ego.x, obs.ego.y)
        return Control(12 + np.random.rand() - obs.ego.speed, np.sin(np.arctan2(y, x) - obs.ego.heading))
"""
CAMPAIGNS = {
    "routes": "--stack blind.py:Blind --routes 4 --repeats 2 --traffic mixed --duration 20",
    "evolve": "--search evolve --budget 60 --routes 4",
}


class Unbroken(NamedTuple):
    command: list
    folder: Path
    busy: float  # s from its first episode to its end

    def start(self, out, **options):
        command = [*self.command, "--out", out]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder.parent, start_new_session=True, **pipes, **options)

    def check_resumed(self, out, finished):
        """`finished` is what `episodes_in` gave after each stop."""
        if not (out / "campaign.json").exists():
            with self.start(out) as campaign:
                assert "Resuming" in campaign.communicate()[1] or not any(finished)
            assert campaign.returncode == 0
        assert all(earlier.items() <= episodes_in(out).items() for earlier in finished)
        for name in ("campaign.json", "junit.xml"):
            assert (out / name).read_text() == (self.folder / name).read_text()
        assert files_in(out) == files_in(self.folder)


def episodes_in(folder, name="episode.json"):
    """An episode that was run again would have a new file."""
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob(f"episodes/*/{name}")}


def files_in(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


@pytest.fixture(scope="module", params=CAMPAIGNS)
def unbroken(request, tmp_path_factory):
    home = tmp_path_factory.mktemp(request.param)
    (home / "blind.py").write_text(STACK)
    hdsim = [sys.executable, "-c", "from hdsim_cli.main import main; main()"]
    run = Unbroken([*hdsim, "stress", "--workers", "2", *CAMPAIGNS[request.param].split()], home / "unbroken", 0.0)
    with run.start(run.folder) as campaign:
        said = campaign.communicate()[1]
    assert campaign.returncode == 0, said
    assert '"cause": "' in (run.folder / "campaign.json").read_text()  # so that every stage has work to do
    ended = (run.folder / "campaign.json").stat().st_mtime_ns
    return run._replace(busy=(ended - min(episodes_in(run.folder).values())) / 1e9)


def stop_at_random(unbroken, out, dice, signal_number):
    """Mostly while it is at work, and sometimes while it starts. Returns its exit code and what it said."""
    before = episodes_in(out, "findings.json")
    with unbroken.start(out) as campaign:
        if dice.random() < 0.8:
            wait_until(lambda: episodes_in(out, "findings.json") != before or campaign.poll() is not None, 600)
            time.sleep(dice.uniform(0.0, unbroken.busy / (KILLS + 2)))
        else:
            time.sleep(dice.uniform(1.0, 4.0))
        with suppress(ProcessLookupError):
            dice.choice([os.kill, os.killpg])(campaign.pid, signal_number)
        said = campaign.communicate(timeout=60)[1]  # every worker holds this pipe, so it ends only when they all have
    return campaign.returncode, said


def run_out_of_disk(unbroken, out):
    """A limit on the size of a file makes a write fail half-way, as a full disk does."""
    with unbroken.start(out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))) as campaign:
        said = campaign.communicate(timeout=600)[1]
    assert "File too large" in said
    assert "To resume" in said
    return campaign.returncode, said


def test_a_broken_campaign_ends_as_an_unbroken_one(unbroken, tmp_path):
    dice, stops = random.Random(0), [KILL] * KILLS + [CTRL_C, FULL_DISK] * math.ceil(KILLS / 10)
    stops = [KILL] if KILLS == 1 and "--search" in unbroken.command else stops  # both modes stop by the same code
    dice.shuffle(stops)
    for out in (tmp_path / str(number) for number in itertools.count()):  # one may end before all the stops are made
        finished = []
        while stops and not (out / "campaign.json").exists():
            how = stops[-1]
            code, said = (
                run_out_of_disk(unbroken, out) if how == FULL_DISK else stop_at_random(unbroken, out, dice, how)
            )
            finished.append(episodes_in(out))
            if not (out / "campaign.json").exists():
                assert code in EXIT_CODES[stops.pop()], said
                assert "Traceback" not in said or code == -CTRL_C, said
                print(f"{how!r}: {len(finished[-1])} episodes kept in {out.name}")
        unbroken.check_resumed(out, finished)
        if not stops:
            break
