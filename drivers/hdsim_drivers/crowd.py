"""All simulated people of a world, and their tick: `control(edit(sense(truth)))`."""

from functools import lru_cache
from typing import NamedTuple

from hdsim.engine.state import ACTIVE, World
from hdsim.jit import Ints, Table, entry, kernel, record, table
from hdsim.roads.tables import Roads
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.controller.control import control, find_bearings
from hdsim_drivers.controller.mind import DESK, MIND, blank_mind, draw_patience
from hdsim_drivers.controller.navigation import trace_path, wander
from hdsim_drivers.perception.attention import GAZE
from hdsim_drivers.perception.perceive import feel_own_motion, perceive
from hdsim_drivers.perception.program import Program
from hdsim_drivers.perception.state import PERCEPTION, load_program, make_personal
from hdsim_drivers.scene import SCENE

DRIVER = record(("mind", MIND), ("scene", SCENE), ("perception", PERCEPTION))


class Crowd(NamedTuple):
    seated: Table  # int32 by slot: id of the actor that drivers[slot] belongs to, or -1
    drivers: Table  # DRIVER
    desk: Table  # one DESK, and one GAZE: scratch space
    gaze: Table


def new_crowd(capacity: int) -> Crowd:
    seated = table(capacity, "i4") - 1
    return Crowd(seated, table(capacity, DRIVER), table(1, DESK), table(1, GAZE))


@lru_cache(maxsize=64)
def _template(program: Program, constants: Constants) -> Table:
    drivers = table(1, DRIVER)
    blank_mind(drivers[0]["mind"], constants)
    load_program(drivers[0]["perception"], program)
    return drivers


def seat_driver(
    world: World, crowd: Crowd, slot: int, program: Program, constants: Constants, driven_for: float = 0.0
) -> None:
    """Put a person at the wheel of the actor in `slot`."""
    _seat(world, crowd, slot, _template(program, constants), driven_for)


def revise_driver(crowd: Crowd, slot: int, program: Program) -> None:
    """Change a driver's program from its next look on. An edit in the same place keeps its dice."""
    perception, revised = crowd.drivers[slot]["perception"], _template(program, Constants())[0]["perception"]
    edits = perception["edits"][: perception["edit_count"]]
    values = {(stream, kind): value for stream, kind, value in edits[["stream", "kind", "value"]].tolist()}
    for name in ("edits", "edit_count", "episodic", "selective"):
        perception[name] = revised[name]
    edits = perception["edits"][: perception["edit_count"]]
    edits["value"] = [values.get(place, 0.0) for place in edits[["stream", "kind"]].tolist()]
    _make_personal(crowd.drivers, slot)


@entry
def _make_personal(drivers: Table, slot: int) -> None:
    make_personal(drivers[slot].perception, drivers[slot].mind.seed, drivers[slot].mind.id)


@entry
def show_way(roads: Roads, world: World, crowd: Crowd, slot: int, lane: int, s: float, legs: Ints) -> None:
    """Give a driver who has just been seated its first legs. After those it picks its own."""
    mind = crowd.drivers[slot].mind
    mind.t = mind.planned_at = world.clock[0].t
    mind.s, mind.leg_count = s, min(len(legs), len(mind.legs))
    for number in range(mind.leg_count):
        mind.legs[number] = legs[number]
    draw_patience(mind)
    wander(roads, mind)
    trace_path(roads, mind, mind.path, lane)


@entry
def start_lapse(drivers: Table, slot: int, t: float, duration: float, strength: float) -> None:
    perception = drivers[slot].perception
    perception.lapse_start, perception.lapse_end, perception.lapse_strength = t, t + duration, strength


@entry
def _seat(world: World, crowd: Crowd, slot: int, template: Table, driven_for: float) -> None:
    crowd.drivers[slot] = template[0]
    actor, driver = world.actors[slot], crowd.drivers[slot]
    crowd.seated[slot] = driver.mind.id = actor.id
    driver.mind.seed, driver.mind.vehicle = world.clock[0].seed, actor.vehicle
    driver.perception.driven_for = driven_for
    make_personal(driver.perception, driver.mind.seed, actor.id)


@kernel
def drive_crowd(roads: Roads, world: World, crowd: Crowd) -> bool:
    """Write every driver's command, and say whether any has posted a question for Python.

    Drivers read only the states of the last step, so their order does not matter.
    """
    asked = False
    clock, desk, gaze = world.clock[0], crowd.desk[0], crowd.gaze[0]
    for slot in range(clock.slots_used):
        actor = world.actors[slot]
        if actor.status == ACTIVE and crowd.seated[slot] == actor.id:
            driver = crowd.drivers[slot]
            if driver.mind.path.count == 0:  # it has to know its way before it knows where to look
                feel_own_motion(actor, driver.scene)
                driver.scene.t = clock.t
                find_bearings(roads, driver.scene, driver.mind, desk)
            perceive(roads, world, actor, driver.perception, driver.mind, gaze, driver.scene)
            control(roads, driver.scene, driver.mind, desk, clock.dt, actor.command)
            if driver.mind.asking:
                asked, driver.mind.asking = True, False
    return asked
