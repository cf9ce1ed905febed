"""Self-paced distraction: a driver looks away only while it is holding its speed, and so is its leader."""

from hdsim.jit import Ints, Record, Table, entry, kernel

STEADY = 0.5  # m/s²
FORESIGHT = 8.0  # s within which a stop, or a slower leader, calls for attention
NEAR = 10.0  # m within which a leader matters at any speed
CLOSE = 1.25  # s behind a leader, the usual reaction to brake lights. Whoever follows closer keeps watching


@kernel
def _seems_steady(controller: Record, speed: float) -> bool:
    """Whether nothing that the driver perceives calls for a change of speed."""
    leader, reach = controller.leader, FORESIGHT * speed
    if controller.accel > STEADY or (controller.accel < -STEADY and speed > 0.0) or controller.indicator:
        return False
    if controller.stop_gap < reach or leader.gap < FORESIGHT * (speed - leader.speed):
        return False
    return bool(leader.gap >= reach + NEAR or abs(leader.accel) <= STEADY)


@kernel
def _is_close_behind(own: Record, leader: int, actors: Table) -> bool:
    for other in actors:
        if other.id == leader and other.status:
            reach = CLOSE * own.speed + 0.5 * (own.length + other.length)
            return bool((other.x - own.x) ** 2 + (other.y - own.y) ** 2 < reach * reach)
    return False


@kernel
def is_calm(driver: Record, own: Record, actors: Table) -> bool:
    controller = driver.controller
    if driver.perception.eyes_off_since >= 0.0:  # it has not looked back yet, so two glances would merge
        return False
    if not _seems_steady(controller, own.speed):
        return False
    return not (controller.leader.gap < FORESIGHT * own.speed and _is_close_behind(own, controller.leader.id, actors))


@entry
def mark_calm(drivers: Table, actors: Table, first: int, ids: Ints) -> None:
    """For the slots from `first` on, write the id of each whose driver is calm, or else -1."""
    for slot in range(first, first + len(ids)):
        ids[slot - first] = actors[slot].id if is_calm(drivers[slot], actors[slot], actors) else -1
