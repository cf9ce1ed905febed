"""Keeps clients' actors on the ground, and resolves penetration after the engine's collision impulse."""

from hdsim.engine.kinds import OBSTACLE, PEDESTRIAN
from hdsim.engine.neighbours import gather
from hdsim.engine.state import World
from hdsim.geometry import contact, reach, separation
from hdsim.jit import Record, Table, entry, kernel, record
from hdsim.jit.by_reference import by_reference
from hdsim.roads.locate import track_lane
from hdsim.roads.tables import Roads
from hdsim_carla.server.dynamics import GRAVITY, finish_turn

OUT_OF_REACH = 3.0  # m above or below the road, where scenarios keep actors until they are needed
GHOST_HEIGHT = -1e4  # m, the height given to an actor without collisions, so that the engine lets it through
_SEARCH = 10.0  # m beyond an actor's own length, within which is the middle of anything that it can touch

CONTACT = record(("impulse_x", "f8"), ("impulse_y", "f8"), ("slot", "i4"), ("other", "i4"))  # N s, on `slot`


@kernel
def _find_ground(roads: Roads, actor: Record, body: Record) -> None:
    if actor.lane < 0:
        track_lane(roads, actor)
    body.grade = 0.0
    if actor.lane >= 0:
        lane = roads.lanes[actor.lane]
        place = min(max(actor.s / lane.step, 0.0), lane.point_count - 1.001)
        point, ahead = roads.points[lane.first_point + int(place)], roads.points[lane.first_point + int(place) + 1]
        rise = ahead.z - point.z
        body.ground = point.z + (place - int(place)) * rise + body.kerb
        body.grade = rise / max(lane.step, 0.5) * (point.cos * actor.cos + point.sin * actor.sin)


@kernel
def _stand(actor: Record, body: Record) -> None:
    actor.z = body.ground + body.lift
    if actor.kind == PEDESTRIAN or abs(body.lift) > OUT_OF_REACH:
        actor.lane = -1


@entry
def set_height(roads: Roads, actors: Table, bodies: Table, slot: int, z: float) -> None:
    """Set the height of the base of an actor that has just been placed."""
    actor, body = actors[slot], bodies[slot]
    _find_ground(by_reference(roads), actor, body)
    body.lift, body.climb = z - body.ground, 0.0
    _stand(actor, body)


@kernel
def _fall(body: Record, dt: float) -> None:
    if body.lift < -OUT_OF_REACH or not body.physics or body.dormant:
        return
    body.climb -= GRAVITY * dt * body.gravity
    body.lift += body.climb * dt
    if body.lift <= 0.0:
        body.lift = body.climb = 0.0


@kernel
def _on_one_level(a: Record, a_height: float, b: Record, b_height: float) -> bool:
    return bool(a.z < b.z + b_height and b.z < a.z + a_height)


@entry
def is_taken(world: World, bodies: Table, box: Table) -> bool:
    """Whether anything solid overlaps `box`, which is one ACTOR."""
    for slot in range(world.clock[0].slots_used):
        actor, body = world.actors[slot], bodies[slot]
        beside = actor.status != 0 and body.solid and _on_one_level(actor, body.height, box[0], box[0].height)
        if beside and separation(actor, box[0]) < 0.0:
            return True
    return False


@kernel
def _is_movable(actor: Record, body: Record) -> bool:
    return bool(body.owned and body.physics and actor.kind != OBSTACLE)


@kernel
def _push(actor: Record, distance: float, normal_x: float, normal_y: float, stop: bool) -> None:
    actor.x += distance * normal_x
    actor.y += distance * normal_y
    against = actor.vx * normal_x + actor.vy * normal_y
    if stop and against < 0.0:
        actor.vx -= against * normal_x
        actor.vy -= against * normal_y
        actor.speed = actor.vx * actor.cos + actor.vy * actor.sin


@kernel
def _speed_before_impact(actor: Record, body: Record, dt: float) -> float:
    return body.last_vx * actor.cos + body.last_vy * actor.sin + actor.accel * dt


@kernel
def _collide(a: Record, own: Record, b: Record, other: Record, normal_x: float, normal_y: float, dt: float) -> None:
    """An inelastic impact of two vehicles that roll freely. The engine's would leave a standing one where it is."""
    a_speed, b_speed = _speed_before_impact(a, own, dt), _speed_before_impact(b, other, dt)
    a_along, b_along = a.cos * normal_x + a.sin * normal_y, b.cos * normal_x + b.sin * normal_y
    closing = a_speed * a_along - b_speed * b_along
    if closing > 0.0:
        impulse = closing / (1.0 / own.mass + 1.0 / other.mass)
        a.speed, b.speed = a_speed - impulse * a_along / own.mass, b_speed + impulse * b_along / other.mass
        a.vx, a.vy, b.vx, b.vy = a.speed * a.cos, a.speed * a.sin, b.speed * b.cos, b.speed * b.sin


@kernel
def _separate(a: Record, own: Record, b: Record, other: Record, dt: float) -> tuple[bool, float, float]:
    """Push two actors apart. Returns whether they touched during the step, and the impulse on the first."""
    shift_x, shift_y = b.x - other.last_x - a.x + own.last_x, b.y - other.last_y - a.y + own.last_y
    x, y = b.x, b.y
    b.x, b.y = x - shift_x, y - shift_y
    share, normal_x, normal_y = contact(a, b, shift_x, shift_y)
    b.x, b.y = x, y
    if share > 1.0:
        return False, 0.0, 0.0
    depth = reach(a, normal_x, normal_y) + reach(b, normal_x, normal_y) - (x - a.x) * normal_x - (y - a.y) * normal_y
    a_moves, b_moves = _is_movable(a, own), _is_movable(b, other)
    if depth <= 0.0 or not (a_moves or b_moves or not other.owned):
        return False, 0.0, 0.0
    a_share = other.mass / (own.mass + other.mass)
    if a_moves and b_moves and (a.kind == PEDESTRIAN) != (b.kind == PEDESTRIAN):
        a_share = 1.0 if a.kind == PEDESTRIAN else 0.0
    elif a_moves and b_moves and a.kind != PEDESTRIAN:
        _collide(a, own, b, other, normal_x, normal_y, dt)
    if a_moves:
        _push(a, depth * (a_share if b_moves else 1.0), -normal_x, -normal_y, not b_moves and b.speed == 0.0)
    if b_moves:
        _push(b, depth * (1.0 - a_share if a_moves else 1.0), normal_x, normal_y, not a_moves)
    closing = (own.last_vx - other.last_vx) * normal_x + (own.last_vy - other.last_vy) * normal_y
    mass = own.mass * other.mass / (own.mass + other.mass)
    if other.owned and a_moves != b_moves:
        mass = own.mass if a_moves else other.mass
    impulse = mass * max(closing, -(shift_x * normal_x + shift_y * normal_y) / dt, 0.0)
    return True, -impulse * normal_x, -impulse * normal_y


@entry
def settle(roads: Roads, world: World, bodies: Table, contacts: Table) -> int:
    """After a step, ground the actors and separate them. Returns how many rows of `contacts` it has filled."""
    roads, world = by_reference(roads), by_reference(world)
    clock, count = world.clock[0], 0
    for slot in range(clock.slots_used):
        actor, body = world.actors[slot], bodies[slot]
        if not actor.status:
            continue
        if body.dormant:
            actor.x, actor.y = body.last_x, body.last_y
        elif body.owned and not body.physics:
            actor.x, actor.y, actor.speed, actor.vx, actor.vy = body.last_x, body.last_y, 0.0, 0.0, 0.0
        elif body.owned and actor.kind < PEDESTRIAN:
            finish_turn(actor, body, clock.dt)
        if body.owned:
            _find_ground(roads, actor, body)
            _fall(body, clock.dt)
            _stand(actor, body)
        elif actor.kind == PEDESTRIAN:
            body.ground = actor.z + body.kerb
        else:
            _find_ground(roads, actor, body)
    for slot in range(clock.slots_used):
        actor, body = world.actors[slot], bodies[slot]
        if not (actor.status and body.owned and body.solid) or body.dormant:
            continue
        for found in range(gather(world.near, actor.x, actor.y, actor.length + _SEARCH)):
            other_slot = world.near.found[found]
            other, other_body = world.actors[other_slot], bodies[other_slot]
            if not other_body.solid or other_body.dormant or (other_body.owned and other_slot <= slot):
                continue
            if _on_one_level(actor, body.height, other, other_body.height):
                touched, impulse_x, impulse_y = _separate(actor, body, other, other_body, clock.dt)
                if touched and count < len(contacts):
                    row, count = contacts[count], count + 1
                    row.slot, row.other, row.impulse_x, row.impulse_y = slot, other_slot, impulse_x, impulse_y
    return count
