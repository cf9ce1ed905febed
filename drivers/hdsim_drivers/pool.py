"""The arrays of all simulated human drivers of a world, and their tick: `control(edit(sense(truth)))`."""

from functools import lru_cache
from typing import NamedTuple

from hdsim.engine.state import ACTIVE, World
from hdsim.engine.work_queue import BATCH
from hdsim.jit import Ints, Record, Table, entry, grouped_record, hot_kernel, kernel, table
from hdsim.jit.by_reference import by_reference
from hdsim.jit.intrinsics import CACHE_LINE, copy_record
from hdsim.roads.tables import Roads
from hdsim_drivers import prefetch
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.controller.control import control, localise
from hdsim_drivers.controller.navigation import extend_route, feed_legs, trace_path
from hdsim_drivers.controller.state import CONTROLLER_STATE, SCRATCH, blank_controller_state, draw_patience
from hdsim_drivers.perception.attention import ATTENTION
from hdsim_drivers.perception.edits import edit_scene
from hdsim_drivers.perception.perceive import apply_delay, copy_ego_motion, is_look_due, take_look, update_ego_state
from hdsim_drivers.perception.program import Program
from hdsim_drivers.perception.state import PERCEPTION, load_program, make_personal
from hdsim_drivers.scene import SCENE

_PARTS = [("scene", SCENE), ("perception", PERCEPTION), ("controller", CONTROLLER_STATE)]
# A DRIVER spans an odd number of cache lines, or the same field of all drivers would compete for a few cache sets.
_SPARE_LINES = 1 + grouped_record(_PARTS).itemsize // CACHE_LINE % 2
DRIVER = grouped_record(_PARTS, [("spare", "i1", (_SPARE_LINES * CACHE_LINE,))])

# One thread's scratch space.
WORKSPACE = grouped_record([("scratch", SCRATCH), ("attention", ATTENTION), ("batch", "i4", (BATCH,))])


class DriverPool(NamedTuple):
    driver_id: Table  # int32 by slot: id of the actor that drivers[slot] belongs to, or -1
    drivers: Table  # DRIVER


def new_driver_pool(capacity: int) -> DriverPool:
    return DriverPool(table(capacity, "i4") - 1, table(capacity, DRIVER))


@lru_cache(maxsize=64)
def driver_template(program: Program, constants: Constants) -> Table:
    drivers = table(1, DRIVER)
    blank_controller_state(drivers[0]["controller"], constants)
    load_program(drivers[0]["perception"], program)
    return drivers


def revise_driver(pool: DriverPool, slot: int, program: Program) -> None:
    """Change a driver's program from its next look on. An edit in the same place keeps its random numbers."""
    perception, revised = pool.drivers[slot]["perception"], driver_template(program, Constants())[0]["perception"]
    edits = perception["edits"][: perception["edit_count"]]
    values = {(stream, kind): value for stream, kind, value in edits[["stream", "kind", "value"]].tolist()}
    for name in ("edits", "edit_count", "episodic", "self_paced", "selective", "selective_count"):
        perception[name] = revised[name]
    edits = perception["edits"][: perception["edit_count"]]
    edits["value"] = [values.get(place, 0.0) for place in edits[["stream", "kind"]].tolist()]
    _make_personal(pool.drivers, slot)


@entry
def _make_personal(drivers: Table, slot: int) -> None:
    make_personal(drivers[slot].perception, drivers[slot].controller.seed, drivers[slot].controller.id)


@entry
def set_route(roads: Roads, world: World, pool: DriverPool, slot: int, lane: int, s: float, legs: Ints) -> None:
    """Give a driver who has just been assigned the first legs of its route. After those it picks its own."""
    roads, controller = by_reference(roads), pool.drivers[slot].controller
    controller.t = controller.planned_at = world.clock[0].t
    controller.s, controller.legs_done = s, 0
    feed_legs(controller, legs)
    draw_patience(controller)
    extend_route(roads, controller)
    trace_path(roads, controller, controller.path, lane)


@kernel
def begin_lapse(perception: Record, t: float, duration: float, strength: float) -> None:
    perception.lapse_start, perception.lapse_end, perception.lapse_strength = t, t + duration, strength


@entry
def assign_driver(world: World, pool: DriverPool, slot: int, template: Table, driven_for: float) -> None:
    """Put a person at the wheel of the actor in `slot`."""
    copy_record(pool.drivers, slot, template[0])
    actor, driver = world.actors[slot], pool.drivers[slot]
    pool.driver_id[slot] = driver.controller.id = actor.id
    driver.controller.seed, driver.controller.vehicle = world.clock[0].seed, actor.vehicle
    driver.perception.driven_for = driven_for
    make_personal(driver.perception, driver.controller.seed, actor.id)


@hot_kernel
def sense(roads: Roads, world: World, pool: DriverPool, slot: int, work: Record, found: Ints) -> None:
    """Sense the true world: take a look at the road if one is due, and perceive the driver's own motion."""
    clock, actor, driver = world.clock[0], world.actors[slot], pool.drivers[slot]
    if is_look_due(driver.perception, clock.t):
        if driver.controller.path.count == 0:  # a driver needs its path before it knows where to look
            copy_ego_motion(actor, driver.scene)
            driver.scene.t = clock.t
            localise(roads, driver.scene, driver.controller, work.scratch)
        take_look(roads, world, actor, driver.perception, driver.controller, work.attention, found)
    update_ego_state(clock, actor, driver.perception, driver.scene)


@hot_kernel
def edit(roads: Roads, clock: Record, actor: Record, driver: Record) -> None:
    """Build the perceived scene from the newest look whose reaction delay has passed, as the driver misjudges it."""
    if driver.scene.fresh:
        apply_delay(driver.perception, clock.t)
        edit_scene(roads, driver.perception, actor, clock.seed, driver.scene)


@kernel
def step_drivers(roads: Roads, world: World, pool: DriverPool, slots: Ints, work: Record, found: Ints) -> bool:
    """Write the commands of the drivers in some slots, and say whether any has posted a question for Python.

    Drivers read only the states of the last step, so their order does not matter. Each stage is done for the whole
    batch before the next begins, which keeps its code in the processor's cache.
    """
    clock, actors, drivers, count, asked = world.clock[0], world.actors, pool.drivers, 0, False
    prefetch.for_batch(world, drivers, slots)
    for slot in slots:
        work.batch[count] = slot
        count += actors[slot].status == ACTIVE and pool.driver_id[slot] == actors[slot].id
    batch = work.batch[:count]

    prefetch.lookers_first(drivers, batch, clock.t)
    for index, slot in enumerate(batch):
        prefetch.for_sense(roads, world, drivers, batch, index)
        sense(roads, world, pool, slot, work, found)

    prefetch.planners_first(drivers, batch)
    for index, slot in enumerate(batch):
        prefetch.for_edit(roads, world, drivers, batch, index)
        edit(roads, clock, actors[slot], drivers[slot])

    for index, slot in enumerate(batch):
        prefetch.for_control(roads, world, drivers, batch, index)
        driver = drivers[slot]
        control(roads, driver.scene, driver.controller, work.scratch, clock.dt, actors[slot].command)
        asked |= driver.controller.asking
        driver.controller.asking = False
    return asked
