"""Runs the sample agents against the server and prints what became of each. Arguments: port, folder, its pid."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import carla

from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim.routes.subroute import route_part
from hdsim_carla.leaderboard.plan import global_plan
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.user_stack import close_stack
from support.episodes import run_and_save

HERE, PORT, TOWN = Path(__file__).parent, int(sys.argv[1]), load_map("town")
os.chdir(sys.argv[2])


def left_turn():
    route = generate_routes(TOWN, 1, 0)[0]
    corner = next(point for point in global_plan(TOWN, route) if point.option == "LEFT")
    at = int(abs(route.points[:, :2] - (corner.x, -corner.y)).sum(axis=1).argmin())
    return replace(route_part(TOWN, route, at - 15, at + 40), id="corner")


def episode(agent, config, **flags):
    arguments = {"config": config, "path": str(HERE / "packages") * (agent == "witness")}
    flags = {"vehicles": 0, "duration": 0.5, "record": False, "stack_arg": arguments} | flags
    settings = settings_from_flags(
        {"backend": "carla", "port": PORT, "stack": f"leaderboard:{HERE / agent}.py", **flags}
    )
    try:
        summary = run_and_save(EpisodeSpec(settings, ROUTE), Path("out"))
    except InputError as error:
        summary = {"status": "refused", "error": str(error)}
    if config == "server":
        return summary | {"left": []}
    world = CLIENT.get_world()
    world.wait_for_tick()
    left = [actor.type_id for actor in world.get_actors() if actor.type_id.startswith(("sensor.", "vehicle."))]
    return summary | {"left": left}


ROUTE, CLIENT = left_turn(), carla.Client("127.0.0.1", PORT, 1)
results = {"drive": episode("navigator", "", duration=30.0)}
for fault in ("raise", "abort", "hang", "nan", "camera"):
    results[fault] = episode("navigator", fault, stack_timeout=2.0)
    if fault == "hang":
        results["after"] = episode("navigator", fault, stack_timeout=2.0)
for name in ("One", "Two", "Fork", "Bench"):
    os.environ["WITNESS"] = name
    results[name] = episode("witness", f"{name}.json", vehicles=3, duration=1.0)
os.environ["SERVER"] = sys.argv[3]
results["server"] = episode("navigator", "server", carla_timeout=2.0)
close_stack()
print(json.dumps(results))
