"""Collision detection and response for oriented boxes: a swept test, and an inelastic impulse."""

from hdsim.engine.kinds import OBSTACLE, PEDESTRIAN
from hdsim.engine.neighbours import NeighbourIndex, gather_roughly
from hdsim.engine.state import ACTIVE, COLLISION, WRECK, World, add_actor_event
from hdsim.geometry import contact_from
from hdsim.jit import Ints, Record, hot_kernel, kernel, rare_kernel

HIT = 100  # in `world.marks`, an actor in contact; `move_actors` never writes this value
ONE_CRASH_SECONDS = 5.0  # a pair that touches again within this time has not crashed again


@kernel
def _can_crash(actor: Record) -> bool:
    return bool(actor.status == ACTIVE and actor.kind != OBSTACLE)


@kernel
def _in_one_crash(actor: Record, other: Record, t: float) -> bool:
    return bool(actor.touched == other.id and t - actor.touched_at < ONE_CRASH_SECONDS)


@kernel
def take_blow(clock: Record, actor: Record, other: Record, change_x: float, change_y: float) -> None:
    if other.drives_on:
        actor.touched, actor.touched_at = other.id, clock.t
    if actor.kind == OBSTACLE:
        return
    actor.vx += change_x
    actor.vy += change_y
    if actor.drives_on:
        along = actor.vx * actor.cos + actor.vy * actor.sin
        actor.speed = along if along * actor.speed > 0.0 else 0.0
    elif actor.status == ACTIVE:
        actor.status, actor.clear_at, actor.indicator = WRECK, clock.t + clock.wreck_seconds, 0


@kernel
def report_crash(world: World, a: Record, b: Record, closing: float) -> bool:
    """Add a collision event if the crash is new. Returns False if the two are only pushing on after their crash."""
    t = world.clock[0].t
    if not (_can_crash(a) or _can_crash(b)):
        return True  # a sliding wreck is still in the crash that wrecked it
    if _in_one_crash(a, b, t) or _in_one_crash(b, a, t):
        return False
    first, second = (a, b) if a.id < b.id else (b, a)
    event = add_actor_event(world, COLLISION, first, second.id)
    event.x, event.y, event.value = 0.5 * (a.x + b.x), 0.5 * (a.y + b.y), closing
    return True


@kernel
def may_collide(a: Record, b: Record) -> bool:
    if not (_can_crash(a) or _can_crash(b) or a.speed != 0.0 or b.speed != 0.0):
        return False
    if a.z + a.height < b.z or b.z + b.height < a.z:
        return False
    if a.scripted and b.scripted and not (a.drives_on or b.drives_on):
        return False
    return bool((a.kind != PEDESTRIAN or _moves_on_wheels(b)) and (b.kind != PEDESTRIAN or _moves_on_wheels(a)))


@kernel
def _swept_contact(a: Record, b: Record, dt: float) -> tuple[float, float, float]:
    """Sweeping over the step finds the faces that met first, and a pair that passed through each other within it."""
    shift_x, shift_y = (b.vx - a.vx) * dt, (b.vy - a.vy) * dt
    return contact_from(a, b, b.x - shift_x - a.x, b.y - shift_y - a.y, shift_x, shift_y)


@rare_kernel
def _collide(world: World, a: Record, b: Record) -> None:
    clock = world.clock[0]
    share, normal_x, normal_y = _swept_contact(a, b, clock.dt)
    if share > 1.0:
        return
    closing = max((a.vx - b.vx) * normal_x + (a.vy - b.vy) * normal_y, 0.0)
    if not report_crash(world, a, b, closing):  # still pushing after a crash: undo the pusher's advance
        pusher, back = (a, -1.0) if a.drives_on else (b, 1.0)
        pusher.x += back * normal_x * closing * clock.dt * (1.0 - share)
        pusher.y += back * normal_y * closing * clock.dt * (1.0 - share)
    # A fully inelastic impulse along the normal, with mass in proportion to volume. Obstacles are not pushed.
    mass_a, mass_b = a.length * a.width * a.height, b.length * b.width * b.height
    share_a = mass_b / (mass_a + mass_b)
    if b.kind == OBSTACLE or (b.status == WRECK and b.touched == a.id):
        share_a = 1.0
    elif a.kind == OBSTACLE or (a.status == WRECK and a.touched == b.id):
        share_a = 0.0
    take_blow(clock, a, b, -share_a * closing * normal_x, -share_a * closing * normal_y)
    take_blow(clock, b, a, (1.0 - share_a) * closing * normal_x, (1.0 - share_a) * closing * normal_y)


@hot_kernel
def _candidates(near: NeighbourIndex, slot: int, found: Ints) -> int:
    """Put into `found` the actors whose extent meets that of an actor, itself included, and return how many."""
    place = near.places[slot]
    return gather_roughly(near, place.x, place.y, 2.0 * place.extent, place.extent, found)


@hot_kernel
def _is_its_pair(world: World, slot: int, other: int) -> bool:
    """Whether `slot` tests this pair. The actor of greater extent does, since its search is sure to find the other."""
    extent, other_extent = world.near.places[slot].extent, world.near.places[other].extent
    is_greater = (other_extent < extent) | ((other_extent == extent) & (other > slot))
    return bool(is_greater and may_collide(world.actors[slot], world.actors[other]))


@hot_kernel
def mark_contacts(world: World, slot: int, found: Ints) -> None:
    """Mark whether an actor hit anything. No actor is changed, so threads can do this side by side."""
    touches, count = False, _candidates(world.near, slot, found) if world.near.places[slot].cell >= 0 else 0
    for entry in range(count if count > 1 else 0):
        if _is_its_pair(world, slot, found[entry]):
            touches |= _swept_contact(world.actors[slot], world.actors[found[entry]], world.clock[0].dt)[0] <= 1.0
    if touches:  # only on contact, or threads would keep writing to the same cache lines
        world.marks[slot] = HIT


@kernel
def resolve_collisions(world: World) -> bool:
    """Apply the collisions of the marked actors, and say whether any was marked."""
    found, marked = world.near.found, False
    for slot in range(world.clock[0].slots_used):
        if world.marks[slot] == HIT:
            marked = True
            for entry in range(_candidates(world.near, slot, found)):
                if _is_its_pair(world, slot, found[entry]):
                    _collide(world, world.actors[slot], world.actors[found[entry]])
    return marked


@kernel
def _moves_on_wheels(actor: Record) -> bool:
    """People brush past each other and past standing things unharmed."""
    return bool(actor.kind != PEDESTRIAN and actor.speed != 0.0)
