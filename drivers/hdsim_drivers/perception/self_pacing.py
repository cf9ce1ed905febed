"""Self-paced distraction: a driver looks away only while all is quiet, and looks back as soon as it is not."""

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.engine.neighbours import gather_roughly
from hdsim.engine.state import World
from hdsim.jit import Ints, Record, Table, entry, kernel

STEADY = 0.5  # m/s²
FORESIGHT = 8.0  # s within which a stop, or a slower leader, calls for attention
JUNCTION_SECONDS = 3.0  # s within which a junction does
NEAR = 10.0  # m within which a leader matters at any speed
CLOSE = 1.25  # s behind a leader, the usual reaction to brake lights. Whoever follows closer keeps watching
LEAST_GAP, MOVING = 8.0, 0.3  # m, likewise, for a driver who does more than these m/s
BESIDE, PASSING = 6.0, 4.0  # m to the side, within which another's signal matters, or a difference of these m/s
BESIDE_SECONDS, CLOSING_SECONDS = 1.5, 5.0  # how far ahead that holds: s of travel, and s of closing

# Peripheral vision, which is all that a driver has of the road while it looks away.
LOOMING = 0.02  # rad/s by which something ahead must grow to be noticed
PERIPHERY, IN_THE_WAY = 40.0, 0.3  # m of range; m of side clearance below which something is ahead


@kernel
def seems_steady(controller: Record, speed: float) -> bool:
    """Whether nothing that the driver perceives or intends calls for a change of speed or of lane."""
    leader, reach = controller.leader, FORESIGHT * speed
    if controller.accel > STEADY or (controller.accel < -STEADY and speed > 0.0) or controller.indicator:
        return False
    if speed > MOVING and (controller.changing or controller.evading):
        return False
    if controller.stop_gap < reach or leader.gap < FORESIGHT * (speed - leader.speed):
        return False
    if controller.to_junction < JUNCTION_SECONDS * speed and speed > MOVING:
        return False
    return bool(leader.gap >= reach + NEAR or abs(leader.accel) <= STEADY)


@kernel
def _is_busy_beside(scene: Record) -> bool:
    """Whether somebody ahead may come over: a pedestrian, or a vehicle that signals or is much slower."""
    for number in range(scene.count if scene.speed > MOVING else 0):
        seen = scene.objects[number]
        dx, dy, facing = seen.x - scene.x, seen.y - scene.y, seen.cos * scene.cos + seen.sin * scene.sin
        closing = scene.speed - seen.speed * max(facing, 0.0)
        reach = NEAR + BESIDE_SECONDS * scene.speed + CLOSING_SECONDS * max(closing, 0.0)
        beside = 0.0 < dx * scene.cos + dy * scene.sin < reach and abs(dy * scene.cos - dx * scene.sin) < BESIDE
        if beside and (seen.indicator != 0 or seen.kind == PEDESTRIAN or (facing > 0.0 and closing > PASSING)):
            return True
    return False


@kernel
def _is_close_behind(own: Record, leader: int, actors: Table) -> bool:
    for other in actors:
        if other.id == leader and other.status:
            reach = max(CLOSE * own.speed, LEAST_GAP) + 0.5 * (own.length + other.length)
            return bool((other.x - own.x) ** 2 + (other.y - own.y) ** 2 < reach * reach)
    return False


@kernel
def is_calm(driver: Record, own: Record, actors: Table) -> bool:
    controller = driver.controller
    if driver.perception.eyes_off_since >= 0.0:  # it has not looked back yet, so two glances would merge
        return False
    if not seems_steady(controller, own.speed) or _is_busy_beside(driver.scene):
        return False
    follows = own.speed > MOVING and controller.leader.gap < FORESIGHT * own.speed + NEAR
    return not (follows and _is_close_behind(own, controller.leader.id, actors))


@kernel
def something_looms(world: World, own: Record, found: Ints) -> bool:
    for index in range(gather_roughly(world.near, own.x, own.y, PERIPHERY, PERIPHERY, found)):
        other = world.actors[found[index]]
        dx, dy = other.x - own.x, other.y - own.y
        gap = dx * own.cos + dy * own.sin - 0.5 * (own.length + other.length)
        clearance = abs(dy * own.cos - dx * own.sin) - 0.5 * (own.width + other.width)
        ahead = 0.0 < gap < PERIPHERY and clearance < IN_THE_WAY
        if ahead and other.width * (own.speed - other.vx * own.cos - other.vy * own.sin) > LOOMING * gap * gap:
            return True
    return False


@entry
def mark_calm(drivers: Table, actors: Table, first: int, ids: Ints) -> None:
    """For the slots from `first` on, write the id of each whose driver is calm, or else -1."""
    for slot in range(first, first + len(ids)):
        ids[slot - first] = actors[slot].id if is_calm(drivers[slot], actors[slot], actors) else -1
