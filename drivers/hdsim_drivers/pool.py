"""All simulated people of a world, and their tick: `control(edit(sense(truth)))`."""

from functools import lru_cache
from typing import NamedTuple

from hdsim.engine.state import ACTIVE, World
from hdsim.engine.work_queue import BATCH, LARGE_WORLD
from hdsim.jit import Ints, Record, Table, entry, grouped_record, kernel, table
from hdsim.jit.by_reference import by_reference
from hdsim.jit.intrinsics import CACHE_LINE, prefetch
from hdsim.roads.tables import Roads
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.controller.control import find_bearings, keep_up, plan, wanted_slip, work_pedals
from hdsim_drivers.controller.navigation import trace_path, wander
from hdsim_drivers.controller.state import CONTROLLER_STATE, SCRATCH, blank_controller_state, draw_patience
from hdsim_drivers.controller.steering import wheel_angle
from hdsim_drivers.perception.attention import ATTENTION
from hdsim_drivers.perception.broad_phase import CUE, note_cue
from hdsim_drivers.perception.perceive import feel, feel_own_motion, is_look_due, look_up, renew_scene, understand
from hdsim_drivers.perception.program import Program
from hdsim_drivers.perception.state import PERCEPTION, load_program, make_personal
from hdsim_drivers.prefetch import (
    fetch_clocks,
    fetch_for_look,
    fetch_for_plan,
    fetch_for_scene,
    fetch_for_tick,
    fetch_head,
)
from hdsim_drivers.scene import SCENE

_PARTS = [("scene", SCENE), ("perception", PERCEPTION), ("controller", CONTROLLER_STATE)]
# An odd number of cache lines, or the same field of all drivers would compete for a few of the cache's sets.
_SPARE_LINES = 1 + grouped_record(_PARTS).itemsize // CACHE_LINE % 2
DRIVER = grouped_record(_PARTS, [("spare", "i1", (_SPARE_LINES * CACHE_LINE,))])

# One thread's scratch space.
WORKSPACE = grouped_record(
    [
        ("scratch", SCRATCH),
        ("attention", ATTENTION),
        ("driving", "i4", (BATCH,)),
        ("chosen", "i4", (BATCH,)),
        ("slips", "f8", (BATCH,)),
    ]
)


class DriverPool(NamedTuple):
    driver_id: Table  # int32 by slot: id of the actor that drivers[slot] belongs to, or -1
    drivers: Table  # DRIVER
    cues: Table  # CUE, by slot


def new_driver_pool(capacity: int) -> DriverPool:
    seated = table(capacity, "i4") - 1
    return DriverPool(seated, table(capacity, DRIVER), table(capacity, CUE))


@lru_cache(maxsize=64)
def driver_template(program: Program, constants: Constants) -> Table:
    drivers = table(1, DRIVER)
    blank_controller_state(drivers[0]["controller"], constants)
    load_program(drivers[0]["perception"], program)
    return drivers


def revise_driver(pool: DriverPool, slot: int, program: Program) -> None:
    """Change a driver's program from its next look on. An edit in the same place keeps its dice."""
    perception, revised = pool.drivers[slot]["perception"], driver_template(program, Constants())[0]["perception"]
    edits = perception["edits"][: perception["edit_count"]]
    values = {(stream, kind): value for stream, kind, value in edits[["stream", "kind", "value"]].tolist()}
    for name in ("edits", "edit_count", "episodic", "selective", "selective_count"):
        perception[name] = revised[name]
    edits = perception["edits"][: perception["edit_count"]]
    edits["value"] = [values.get(place, 0.0) for place in edits[["stream", "kind"]].tolist()]
    _make_personal(pool.drivers, slot)


@entry
def _make_personal(drivers: Table, slot: int) -> None:
    make_personal(drivers[slot].perception, drivers[slot].controller.seed, drivers[slot].controller.id)


@entry
def set_route(roads: Roads, world: World, pool: DriverPool, slot: int, lane: int, s: float, legs: Ints) -> None:
    """Give a driver who has just been seated its first legs. After those it picks its own."""
    roads, controller = by_reference(roads), pool.drivers[slot].controller
    controller.t = controller.planned_at = world.clock[0].t
    controller.s, controller.leg_count = s, min(len(legs), len(controller.legs))
    for number in range(controller.leg_count):
        controller.legs[number] = legs[number]
    draw_patience(controller)
    wander(roads, controller)
    trace_path(roads, controller, controller.path, lane)


@kernel
def begin_lapse(perception: Record, t: float, duration: float, strength: float) -> None:
    perception.lapse_start, perception.lapse_end, perception.lapse_strength = t, t + duration, strength


@entry
def start_lapse(drivers: Table, slot: int, t: float, duration: float, strength: float) -> None:
    begin_lapse(drivers[slot].perception, t, duration, strength)


@entry
def assign_driver(world: World, pool: DriverPool, slot: int, template: Table, driven_for: float) -> None:
    """Put a person at the wheel of the actor in `slot`."""
    pool.drivers[slot] = template[0]
    actor, driver = world.actors[slot], pool.drivers[slot]
    pool.driver_id[slot] = driver.controller.id = actor.id
    driver.controller.seed, driver.controller.vehicle = world.clock[0].seed, actor.vehicle
    driver.perception.driven_for = driven_for
    make_personal(driver.perception, driver.controller.seed, actor.id)


@kernel
def note_cues(roads: Roads, world: World, pool: DriverPool, first: int, last: int) -> None:
    """For every slot, before anybody looks, and again after a blow to anything but a wreck."""
    for slot in range(first, last):
        if world.clock[0].slots_used > LARGE_WORLD:
            prefetch(roads.lanes[max(world.actors[min(slot + 8, last - 1)].lane, 0)], 2)
        note_cue(roads, world.near, world.actors[slot], pool.cues[slot])


@kernel
def step_drivers(roads: Roads, world: World, pool: DriverPool, slots: Ints, work: Record, found: Ints) -> bool:
    """Write the commands of the drivers in a batch of slots, and say whether any has posted a question for Python.

    Drivers read only the states of the last step, so their order does not matter. Each stage is done for all before
    the next begins: its code then stays in the processor's cache, and the next driver can be fetched meanwhile.
    """
    clock, actors, drivers, scratch = world.clock[0], world.actors, pool.drivers, work.scratch
    driving, chosen, count, looking, planning, asked = work.driving, work.chosen, 0, 0, 0, False
    large = clock.slots_used > LARGE_WORLD
    if large:
        fetch_for_tick(roads, actors, drivers, pool.cues, slots)
    for slot in slots:
        if actors[slot].status == ACTIVE and pool.driver_id[slot] == actors[slot].id:
            driving[count] = chosen[looking] = slot
            count += 1
            looking += is_look_due(drivers[slot].perception, clock.t)
    fetched = 0 if large else count
    for index in range(looking):
        actor, driver = actors[chosen[index]], drivers[chosen[index]]
        following, after = drivers[chosen[min(index + 1, looking - 1)]], drivers[chosen[min(index + 2, looking - 1)]]
        fetch_for_look(roads, following, after, large)
        if driver.controller.path.count == 0:  # it has to know its way before it knows where to look
            feel_own_motion(actor, driver.scene)
            driver.scene.t = clock.t
            find_bearings(roads, driver.scene, driver.controller, scratch)
        look_up(roads, world, pool.cues, actor, driver.perception, driver.controller, work.attention, found)
        for _ in range(min(count - fetched, 4)):  # a quarter of the drivers look in a tick
            fetch_head(roads, actors[driving[fetched]], drivers[driving[fetched]])
            fetched += 1
    for index in range(fetched, count):
        fetch_head(roads, actors[driving[index]], drivers[driving[index]])
    for index in range(count):
        driver = drivers[driving[index]]
        feel(clock, actors[driving[index]], driver.perception, driver.scene)
        chosen[planning] = driving[index]
        planning += driver.scene.fresh
    for index in range(count):
        if large and index % 4 == 0 and index < 4 * planning:  # spread out, since asking for much at once stalls
            fetch_clocks(drivers[chosen[index // 4]].perception)
        keep_up(roads, drivers[driving[index]].scene, drivers[driving[index]].controller, scratch)
    for index in range(planning):
        understand(drivers[chosen[index]].perception, clock.t)
    for index in range(planning):
        driver = drivers[chosen[index]]
        following, after = drivers[chosen[min(index + 1, planning - 1)]], drivers[chosen[min(index + 2, planning - 1)]]
        fetch_for_scene(roads, clock.t, following, after)
        renew_scene(roads, clock, actors[chosen[index]], driver.perception, driver.scene)
    for index in range(planning):
        driver = drivers[chosen[index]]
        following, after = drivers[chosen[min(index + 1, planning - 1)]], drivers[chosen[min(index + 2, planning - 1)]]
        fetch_for_plan(roads, following, after, large)
        plan(roads, driver.scene, driver.controller, scratch)
        asked |= driver.controller.asking
        driver.controller.asking = False
    for index in range(count):
        driver = drivers[driving[index]]
        work_pedals(driver.scene, driver.controller, clock.dt, actors[driving[index]].command)
    for index in range(count):
        driver = drivers[driving[index]]
        work.slips[index] = wanted_slip(roads, driver.scene, driver.controller, clock.dt)
    for index in range(count):
        actors[driving[index]].command.steer = wheel_angle(work.slips[index])
    return asked
