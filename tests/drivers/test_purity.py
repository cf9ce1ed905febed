"""Style is perception: the controller, alone with a driver's perceived scenes, gives that driver's controls."""

import numpy as np
import pytest

from hdsim.engine.state import ACTIVE, COMMAND
from hdsim.jit import entry, table
from hdsim.jit.by_reference import by_reference
from hdsim.roads.load import load_map
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.controller.control import control
from hdsim_drivers.controller.state import CONTROLLER_STATE, SCRATCH, blank_controller_state
from hdsim_drivers.scene import SCENE
from hdsim_sim.hooks import Lapses
from hdsim_sim.running import populate
from support.scenes import Scene

SEED, VEHICLES, TICKS = 5, 60, 900


@entry
def _control_each(roads, scenes, controllers, scratches, dt, commands):
    roads = by_reference(roads)
    for tick in range(len(scenes)):
        control(roads, scenes[tick], controllers[0], scratches[0], dt, commands[tick])


def bare_controls(roads, scenes, vehicle, actor):
    """The seed and the id pick the driver's route."""
    controllers, commands = table(1, CONTROLLER_STATE), table(len(scenes), COMMAND)
    blank_controller_state(controllers[0], Constants())
    controllers["vehicle"], controllers["seed"], controllers["id"] = vehicle, SEED, actor
    _control_each(roads, scenes, controllers, table(1, SCRATCH), 0.1, commands)
    return commands


@pytest.mark.parametrize("style", ["aggressive+drunk+distracted", "cautious+fatigued+distracted"])
def test_the_bare_controller_gives_an_impaired_drivers_controls(style):
    scene = Scene(load_map("town"), vehicles=VEHICLES, traffic=style, fleet="urban", seed=SEED, wreck_seconds=100.0)
    populate(scene.simulation)
    actors, drivers = scene.simulation.world.actors[:VEHICLES], scene.simulation.pool.drivers[:VEHICLES]
    scenes, commands = table((VEHICLES, TICKS), SCENE), table((VEHICLES, TICKS), COMMAND)
    driven = np.zeros(VEHICLES, int)
    for tick, _ in enumerate(scene.ticks(TICKS / 10, Lapses())):
        scenes[:, tick], commands[:, tick] = drivers["scene"], actors["command"]
        driven += actors["status"] == ACTIVE
    assert scene.events("lapse") and driven.mean() > TICKS / 2
    assert len(np.unique(commands["cause"])) >= 8

    fields = [name for name in COMMAND.names if name != "padding"]
    for slot, actor in enumerate(actors):
        bare = bare_controls(scene.road_map.roads, scenes[slot, : driven[slot]], actor["vehicle"], actor["id"])
        assert bare[fields].tolist() == commands[slot, : driven[slot]][fields].tolist(), f"driver {actor['id']}"

    slot = driven.argmax()
    scenes["lane_offset"] = 0.0
    sober = bare_controls(scene.road_map.roads, scenes[slot], actors[slot]["vehicle"], actors[slot]["id"])
    assert (sober["steer"] != commands[slot]["steer"]).any()
