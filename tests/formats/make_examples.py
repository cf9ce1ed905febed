"""Makes one small example of every file format. Run it when a format's number goes up, and keep the older folders:

    PYTHONPATH=tests python tests/formats/make_examples.py tests/formats/format_2 [PART...]

It needs the extras `lab`, `llm` and `carla`, and takes about a minute. Later parts use the files of earlier ones.
"""

import json
import math
import os
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from hdsim.io.files import write_json
from hdsim_agents_lab.director.grammar import SceneText, Step, directions_for
from hdsim_agents_lab.director.saved import SavedDirector, save_director
from hdsim_agents_lab.monitor.model import load_monitor
from hdsim_cli.main import app
from hdsim_drivers.llm.cache import ReplyCache
from hdsim_drivers.llm.interface import Message, Request
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.llm.model import LanguageModel
from hdsim_evaluation import stress
from hdsim_validation.carla_server_process import running_server
from support import opendrive as od
from support.formats import CAMPAIGN
from support.models import ScriptedClient, keep_replies_in, scripted_server

# Nothing reads these again, and they are most of the bytes.
NOT_KEPT = ("report.html", "figures", "directors", "journal", "__pycache__", "*.png")

STACK = '''"""It heeds nobody, so it crashes whatever becomes of the other drivers."""

import math

from hdsim import Control


class Blind:
    def step(self, obs):
        self.speed, (x, y) = obs.ego.speed, obs.route[min(6, len(obs.route) - 1)]
        bearing = math.remainder(math.atan2(y - obs.ego.y, x - obs.ego.x) - obs.ego.heading, math.tau)
        return Control(accel=10.0 - self.speed, steer=0.9 * bearing)

    def features(self):
        return [self.speed]
'''
SCENARIO = """format: 1
description: The car ahead brakes for a red light.
map: crossroads.xodr
duration: 8
place: {kind: junction, control: lights, light: red, turn: straight}
ego: {speed: 10}
actors:
  lead:
    style: style.json
    headway: [1.0, 1.4]
    do:
      - when: {time: 1}
        brake: {quantiles: [4, 5, 7]}
fail: [clearance < 0.5]
expect: {actor: lead, type: lead_braking}
"""
ROUTES = """<routes>
  <route id="east" town="crossroads">
    <waypoint x="-60" y="1.75" z="0"/>
    <waypoint x="40" y="1.75" z="0"/>
  </route>
</routes>
"""
BLIND, ON_THE_ROUTE = "--stack stack.py:Blind", "--map crossroads.xodr --routes routes.xml"


def hdsim(command, save=None):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    # Exit 1 is a missed target, as with so small a sample.
    assert result.exit_code in (0, 1), f"hdsim {command}\n{result.output}"
    if save:
        write_json(Path(save), json.loads(result.stdout))


def inputs():
    lights = {arm: od.signals(od.signal(arm, 1000001, 98)) for arm in "WSE"}
    times = np.arange(0.0, 32.0, 1.0)
    waves = [(pair, t, math.sin(t / 4), math.cos(t / 4)) for pair in range(3) for t in times]
    rows = (f"{n},{t:g},{20 + n + 4 * sin:.1f},{12 + sin:.2f},{12 + sin + cos:.2f}\n" for n, t, sin, cos in waves)
    for name, text in {
        "crossroads.xodr": od.document(*od.crossroads("WSE", on_arm=lights)),
        "routes.xml": ROUTES,
        "scenario.yaml": SCENARIO,
        "stack.py": STACK,
        "pairs.csv": "pair,t,gap,v_follower,v_leader\n" + "".join(rows),
    }.items():
        Path(name).write_text(text)


def styles():
    hdsim("style 'a tired courier who tailgates and checks his phone' --out style.json")
    hdsim("calibrate pairs.csv --out calibration.json --overwrite")


def monitor():
    where = "--map crossroads.xodr --other-map none"
    hdsim(f"lab monitor {where} {BLIND} --inputs observations --episodes 100 --alpha 0.4 --seeds 1 --out monitor")
    network = load_monitor("monitor").network
    steps = np.sin(np.arange(3.0 * len(network.mean))).reshape(3, -1).round(2)
    write_json(Path("monitor/expected.json"), {"format": 1, "scores": network.scores([steps])[0].tolist()})


def director():
    sizes = "--scouting 30 --episodes 16 --test-episodes 2 --recipe prompts=2 --recipe group=8"
    hdsim(f"lab train --map crossroads.xodr --routes 3 {BLIND} {sizes} --out director")
    saved = SavedDirector.at("director")
    halved = saved.load()
    for each in halved:
        each.model.half()  # for the size of the file
    save_director(saved.folder, saved.card, *halved)
    account = SceneText(1, "2s lights left 14m/s ; oncoming yields 60m 12m/s :", ("oncoming",))
    scores = saved.load()[0].score([Step(account, each) for each in directions_for(account.names)[:4]])
    expected = {"account": account, "log_probs": scores.log_probs.tolist()}
    write_json(Path("director/expected.json"), {"format": 1, **expected})


def episodes():
    hdsim(f"run scenario.yaml {BLIND} --monitor monitor --out episode")
    with (
        pytest.MonkeyPatch.context() as patch,
        scripted_server(patch, lambda body: body["messages"][-1]["content"].split()[-1]),
    ):
        keep_replies_in(patch, "unkept")
        traffic = "--map crossroads.xodr --signals none --vehicles 5 --traffic style.json --duration 5"
        hdsim(f"run {traffic} --deliberate all --llm openai:scripted --out traffic")
    shutil.rmtree("unkept")
    with running_server("--map", "crossroads.xodr") as server:
        hdsim(f"run scenario.yaml {BLIND} --backend carla --port {server.port} --out carla_episode")


def campaigns():
    stress(**CAMPAIGN)
    hdsim(f"stress {ON_THE_ROUTE} {BLIND} --search random --budget 2 --duration 6 --workers 1 --out search")
    hdsim("shrink episode --workers 1 --out cases")
    hdsim(f"stress cases {BLIND} --workers 1 --out cases_campaign")


def results():
    hdsim("export campaign --format leaderboard --out leaderboard.json")
    hdsim("score leaderboard.json --json", "printed/score.json")
    hdsim("compare campaign campaign --json", "printed/compare.json")
    hdsim(f"estimate {ON_THE_ROUTE} --vehicles 3 --km 0.3 --workers 1 --out estimate")
    hdsim("study following --pairs pairs.csv --quick --workers 1 --out study")
    hdsim("lab uncertainty --task junction --agents 3 --seeds 1 --rounds 3 --replays 0 --out lab")


def replies():
    ledger = Ledger(path=Path("model-usage.sqlite"))
    model = LanguageModel("scripted", ScriptedClient(lambda prompt: "wait"), ledger, ReplyCache(Path("replies")))
    model.ask([Request([Message("user", "The light is red. Answer go or wait.")], options=("go", "wait"))])


PARTS = {each.__name__: each for each in (inputs, styles, monitor, director, episodes, campaigns, results, replies)}


def main(folder, *parts):
    Path(folder).mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    for name in parts or PARTS:
        print(name, file=sys.stderr)
        PARTS[name]()
    for path in [path for name in NOT_KEPT for path in Path().rglob(name)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
