"""Either end is killed in mid-episode."""

import json
import os
import signal
import subprocess
import sys

from support.carla import run_client, serving
from support.processes import wait_until

HDSIM = [sys.executable, "-c", "from hdsim_cli.main import main; main()"]
STATE = """
    import carla, json, sys
    world = carla.Client("127.0.0.1", int(sys.argv[1])).get_world()
    count = sum(actor.type_id.startswith(("vehicle.", "sensor.")) for actor in world.get_actors())
    print(json.dumps([world.get_settings().synchronous_mode, count]))
"""
# It says where it has got to, and waits there to be killed.
STACK = """
import os, pathlib, time
from hdsim import Control

class Waiting:
    def step(self, obs):
        folder = pathlib.Path(__file__).parent
        done = len(list(folder.glob("out/episodes/*/findings.json")))
        if obs.t > 0.45 and (order := folder / f"pause-after-{done}").exists():
            (folder / "paused").write_text(str(os.getpid()))
            while order.exists():
                time.sleep(0.02)
        return Control(accel=1.0)
"""


def test_a_campaign_outlives_its_server_and_clean_mends_what_a_killed_bridge_leaves(tmp_path):
    (tmp_path / "stack.py").write_text(STACK)
    out, paused = tmp_path / "out", tmp_path / "paused"

    def campaign(port, pause_after, timeout):
        paused.unlink(missing_ok=True)
        (tmp_path / f"pause-after-{pause_after}").touch()
        flags = "--map roundabout --routes 3 --repeats 1 --traffic normal --vehicles 3 --duration 1 --no-stack-process"
        flags += f" --backend carla --port {port} --carla-timeout {timeout}"
        flags += f" --stack {tmp_path}/stack.py:Waiting --out {out}"
        process = subprocess.Popen([*HDSIM, "stress", *flags.split()], stderr=subprocess.PIPE, text=True)
        wait_until(lambda: process.poll() is not None or (paused.exists() and paused.read_text()), 400)
        assert process.poll() is None, process.communicate()[1]
        return process

    def statuses():
        return [json.loads(path.read_text())["status"] for path in sorted(out.glob("episodes/*/episode.json"))]

    with serving("--map", "roundabout") as server:
        process = campaign(server.port, pause_after=1, timeout=5)
    (tmp_path / "pause-after-1").unlink()
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 2 and "No CARLA server answered" in said and "To resume" in said, said
    assert statuses() == ["timeout", "simulator_error"]
    first = (stamp := min(out.glob("episodes/*/episode.json"))).stat().st_mtime_ns

    with serving("--map", "roundabout") as server:
        port = server.port
        for findings in sorted(out.glob("episodes/*/findings.json"))[1:]:
            findings.unlink()  # only so that the stack can count the finished episodes
        process = campaign(port, pause_after=2, timeout=60)
        process.kill()
        os.kill(int(paused.read_text()), signal.SIGKILL)
        process.communicate(timeout=120)
        assert statuses() == ["timeout", "timeout"] and stamp.stat().st_mtime_ns == first
        assert run_client(STATE, port) == [True, 5]
        cleaned = subprocess.run([*HDSIM, "carla", "clean", "--port", str(port)], capture_output=True, text=True)
        assert cleaned.stdout == "Actors removed: 5.\n", cleaned.stderr
        assert run_client(STATE, port) == [False, 0]
