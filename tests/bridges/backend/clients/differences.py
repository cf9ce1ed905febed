"""Part of episodes.py: how the bridge fares with each way in which CARLA's server differs from the engine."""

import sys
import traceback
from pathlib import Path
from unittest.mock import patch

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import draw_body
from hdsim.engine.state import COLLISION, LEAVE
from hdsim.errors import WorldError
from hdsim.roads.load import load_map, map_from_text
from hdsim.roads.tables import RED
from hdsim_carla.backend import conformance, lights, session
from hdsim_carla.backend.actor_proxies import ActorProxies
from hdsim_scenarios import run
from hdsim_sim.ego import ego_body
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.timeline import Drive, Enter, SetLight
from support import carla_maps

PORT, FOLDER = int(sys.argv[2]), Path(sys.argv[3])
THERE = {"backend": "carla", "port": PORT, "vehicles": 1}
CAR = draw_body("car", 0, 1)


def case(text, name="mine", **flags):
    return conformance.open_case(settings_from_flags(THERE | flags), map_from_text(text, name))


def enter(it, actor, body, x, y=-1.75, z=0.0, speed=0.0, style=None):
    it.simulation.apply(Enter(it.simulation.tick, actor, body, Pose(x, y, z, 0.0, speed), style))


def gear():
    with case(carla_maps.street()) as it:
        enter(it, 1, CAR, 10.0)
        first = it.drive(1, 2.0, 0.0, 1.5)["speed"][-1]
        enter(it, 2, CAR, 60.0, speed=10.0)
        later = it.drive(2, 2.0, 0.0, 1.5)["speed"][-1]
        control = it.backend.carla_world.get_actor(it.backend.carla_id(2)).get_control()
        return {"first": float(first), "later": float(later), "manual": control.manual_gear_shift}


def junction():
    with case(carla_maps.lit_crossroads()) as it:
        ids, ours, reds = it.simulation.road_map.signal_ids, it.simulation.world.lights, []
        for _ in range(16):
            it.go(1.0)
            reds.append(float(ours["until"][0]) if ours["state"][0] == RED else None)
        it.simulation.apply(SetLight(it.simulation.tick, ids.index("1"), "amber", 9.0))
        it.go(0.2)
        shown = {each.get_opendrive_id(): str(each.state) for each in lights.traffic_lights(it.backend.carla_world)}
    (FOLDER / "lit.xodr").write_text(carla_maps.lit_crossroads())
    run(map=FOLDER / "lit.xodr", duration=1, out=FOLDER / "lit", **THERE)
    return {"ids": ids, "red_until": reds[-1], "heads": [shown["1"], shown["5"]]}


def conforming():
    settings, road_map = settings_from_flags(THERE), map_from_text(carla_maps.lit_crossroads(), "mine")
    every = lights.traffic_lights

    def but_one(world):
        return [light for light in every(world) if light.get_opendrive_id() != "2"]

    found = {"whole": list(conformance._lights(settings, road_map))}
    with patch.object(lights, "traffic_lights", but_one), patch.object(session, "traffic_lights", but_one):
        return found | {"short": list(conformance._lights(settings, road_map))}


def groupless():
    with case(carla_maps.lone_light(), dt=0.2) as it:
        enter(it, 1, CAR, 30.0, style="normal")
        furthest = it.go(25.0)["x"].max()
        return {"furthest": float(furthest), "signals": it.simulation.road_map.signal_ids}


def kerb():
    found = {}
    for name in ("mine", "level"):
        with case(carla_maps.street(200 if name == "mine" else 300), name) as it:
            enter(it, 0, ego_body(it.simulation.settings.ego), 10.0, speed=8.0)
            found[name] = [float(it.drive(0, 0.0, -0.08, 2.0)["y"].min()) < -4.0, it.count(COLLISION)]
    return found


def spawns():
    with case(carla_maps.street(grade=0.15)) as it:
        it.go(0.1)
        enter(it, 1, draw_body("pedestrian", 0, 1), 20.0, -5.0, 3.0)
        enter(it, 2, draw_body("bus", 0, 2), 60.0, z=9.0)
        rows = it.go(1.0)
        return {"left": it.count(LEAVE), "heights": rows["z"][-2:].tolist()}


def large():
    with conformance.open_case(settings_from_flags(THERE), load_map(FOLDER / "Town12.xodr")) as it:
        enter(it, 1, CAR, 700.0, speed=10.0)
        far = it.drive(1, 1.0, 0.0, 2.0)[-1]
        world = it.backend.carla_world
        theirs, settings = world.get_actor(it.backend.carla_id(1)), world.get_settings()
        found = {"x": float(far["x"]), "theirs": theirs.get_location().x, "dormant": [theirs.is_dormant]}
        enter(it, 0, ego_body(it.simulation.settings.ego), 300.0)
        it.simulation.apply(Drive(it.simulation.tick, 0, 0.0, 0.0))
        found["speed"] = float(it.drive(1, 1.0, 0.0, 1.5)["speed"][-1])
        found["dormant"].append(theirs.is_dormant)
        return found | {"distances": [settings.tile_stream_distance, settings.actor_active_distance]}


def falling():
    """Our server keeps what is far under the road where it is, as if it had fallen through."""
    usual, found = ActorProxies._transform, {}
    for name, falls in (("once", 1), ("always", 10**6)):
        left = iter(range(falls))

        def sunk(self, slot, pose, lift, left=left):
            return usual(self, slot, pose, lift if next(left, None) is None else -5.0)

        with patch.object(ActorProxies, "_transform", sunk), case(carla_maps.street()) as it:
            enter(it, 1, CAR, 10.0)
            try:
                it.backend.connection.timeout = 20.0 if name == "once" else 0.5
                it.go(0.2)
                found[name] = it.backend.carla_world.get_actor(it.backend.carla_id(1)).get_location().z
            except WorldError as error:
                found[name] = str(error)
    return found


def hero():
    found = {}
    for rules in ("1.0", "2.0"):
        with case(carla_maps.street(), rules=rules) as it:
            found[rules] = it.backend.matcher.model_for(ego_body(it.simulation.settings.ego)).blueprint
    return found


def run_all():
    results = {}
    for program in (gear, spawns, falling, hero, kerb, junction, conforming, groupless, large):
        try:
            results[program.__name__] = program()
        except Exception:
            results[program.__name__] = traceback.format_exc()
    return results
