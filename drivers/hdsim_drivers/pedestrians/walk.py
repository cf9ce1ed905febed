"""A tick of everybody on foot: along the pavement, up to the kerb, and over the road."""

import math

from hdsim import rng
from hdsim.engine.kinds import OBSTACLE
from hdsim.engine.neighbours import gather
from hdsim.engine.state import ACTIVE, World
from hdsim.engine.step import TIME_TOLERANCE
from hdsim.geometry import clamp
from hdsim.jit import Record, kernel
from hdsim.rng import uniform
from hdsim.roads.footways.tables import MID_BLOCK, Footways
from hdsim_drivers.controller.state import CRUISING, GIVING_WAY, LIGHT_AHEAD, OBSTACLE_AHEAD
from hdsim_drivers.pedestrians.gap_acceptance import (
    BLOCKED,
    GO,
    HURRY,
    WAIT,
    frame,
    is_barred,
    judge_traffic,
    lights_allow,
)
from hdsim_drivers.pedestrians.state import CROSSING_OVER, LOOK_SECONDS, STROLLING, WAITING, Walkers

# Chances of crossing: at a proper crossing, at any other node for a jaywalker, and just past a parked vehicle.
AT_CROSSING, ANYWHERE, BY_PARKED = 0.55, 0.015, 0.4
ARRIVED = 1.1  # m from a node
LINE_SPREAD = 0.9  # m to either side of a proper crossing's middle
KERB_PACE = 0.7  # m/s
HURRYING = 1.45  # times the usual pace
PATIENCE, PATIENCE_AT_LIGHTS = 35.0, 100.0  # s of waiting at the kerb before walking on
TURN_BACK_AFTER = 6.0  # s of finding the way barred by a vehicle,
RETREAT_AFTER = 20.0  # s, or by passing traffic
REST = 6.0  # s before crossing again


@kernel
def _draw(world: World, walker: Record) -> float:
    walker.draws += 1
    return uniform(world.clock[0].seed, walker.id, rng.WALK + 1, walker.draws)


@kernel
def _is_by_parked(world: World, crossing: Record) -> bool:
    for index in range(gather(world.near, crossing.x, crossing.y, 7.0)):
        other = world.actors[world.near.found[index]]
        if other.kind == OBSTACLE:
            beyond = (crossing.x - other.x) * other.cos + (crossing.y - other.y) * other.sin - 0.5 * other.length
            return bool(0.7 < beyond < 2.8)
    return False


@kernel
def _begin(walker: Record, activity: int, t: float) -> None:
    walker.activity, walker.since, walker.held = activity, t, 0.0
    walker.unseen_at, walker.may_cross_at = t + 1.0, t + REST


@kernel
def _turn_round(walker: Record, node: Record) -> None:
    walker.forward = not walker.forward
    onward = node.next if walker.forward else node.previous
    if onward >= 0:
        walker.node = onward


@kernel
def _pass_node(footways: Footways, world: World, walker: Record) -> None:
    node, t = footways.nodes[walker.node], world.clock[0].t
    if node.crossing >= 0 and t >= walker.may_cross_at:
        crossing, chance = footways.crossings[node.crossing], AT_CROSSING
        if crossing.kind == MID_BLOCK:
            chance = BY_PARKED if _is_by_parked(world, crossing) else ANYWHERE if walker.jaywalks else 0.0
        if _draw(world, walker) < chance:
            walker.crossing = node.crossing
            _begin(walker, WAITING, t)
            return
    onward = node.next if walker.forward else node.previous
    if onward >= 0:
        walker.node = onward
    else:
        _turn_round(walker, node)


@kernel
def _line(crossing: Record, walker: Record) -> float:
    """Metres to the left of a crossing's middle."""
    return 0.0 if crossing.kind == MID_BLOCK else LINE_SPREAD * walker.side


@kernel
def _aim(footways: Footways, own: Record, walker: Record) -> tuple[float, float]:
    """The step from a walker to where they are heading."""
    node = footways.nodes[walker.node]
    if walker.activity == STROLLING:
        left = node.room * (0.6 + 0.4 * walker.side) * (-1.0 if walker.forward else 1.0)  # they keep to their right
        return node.x - left * node.sin - own.x, node.y + left * node.cos - own.y
    crossing = footways.crossings[walker.crossing]
    done, aside = frame(crossing, own)
    on = node.room * (0.4 + 0.6 * walker.boldness) - done if walker.activity == WAITING else 1.5
    left = _line(crossing, walker) - aside
    return on * crossing.cos - left * crossing.sin, on * crossing.sin + left * crossing.cos


@kernel
def _look(footways: Footways, world: World, own: Record, walker: Record, dx: float, dy: float) -> None:
    """Decide on a speed until the next look."""
    t, distance = world.clock[0].t, math.sqrt(dx * dx + dy * dy) + 1e-9
    walker.speed, cause, decision = walker.pace, CRUISING, GO
    barred = is_barred(world, own, dx / distance, dy / distance)
    if walker.activity != STROLLING:
        crossing = footways.crossings[walker.crossing]
        waiting = walker.activity == WAITING
        if waiting and (own.standing < 0.6 or not lights_allow(world, crossing, walker.pace)):
            decision, cause = WAIT, LIGHT_AHEAD if crossing.light_count > 0 else GIVING_WAY
        else:
            decision = judge_traffic(footways, world, own, walker, _line(crossing, walker))
            cause = GIVING_WAY if decision >= WAIT else CRUISING
        if waiting:
            walker.speed = 0.0 if barred else KERB_PACE
            if decision == GO:
                _begin(walker, CROSSING_OVER, t)
            elif t - walker.since > (PATIENCE_AT_LIGHTS if crossing.light_count > 0 else PATIENCE):
                _begin(walker, STROLLING, t)
            own.command.cause = cause
            return
    barred |= decision == BLOCKED
    if barred or decision == WAIT:
        walker.speed, cause = 0.0, OBSTACLE_AHEAD if barred else cause
        walker.held += LOOK_SECONDS
        walker.unseen_at = t  # drivers do not expect somebody who stands to move off
        if walker.held > (TURN_BACK_AFTER if barred else RETREAT_AFTER):
            walker.held = 0.0
            if walker.activity == STROLLING:
                _turn_round(walker, footways.nodes[walker.node])
            else:
                walker.crossing ^= 1
    else:
        walker.held = 0.0
        walker.speed *= HURRYING if decision == HURRY else 1.0
    own.command.cause = cause


@kernel
def _walk(footways: Footways, world: World, own: Record, walker: Record) -> None:
    clock = world.clock[0]
    dx, dy = _aim(footways, own, walker)
    distance, speed = math.sqrt(dx * dx + dy * dy), walker.speed
    if clock.t + TIME_TOLERANCE >= walker.next_look:
        walker.next_look += LOOK_SECONDS
        _look(footways, world, own, walker, dx, dy)
        speed = walker.speed
    if walker.activity == STROLLING:
        own.z = footways.nodes[walker.node].z
        if distance < ARRIVED:
            _pass_node(footways, world, walker)
    else:
        crossing, back = footways.crossings[walker.crossing], footways.crossings[walker.crossing ^ 1]
        done, start, end = frame(crossing, own)[0], footways.nodes[crossing.node], footways.nodes[back.node]
        own.z = start.z + (end.z - start.z) * clamp(done / crossing.length, 0.0, 1.0)
        if walker.activity == WAITING:
            if distance < 0.3:
                dx, dy, speed = crossing.cos, crossing.sin, 0.0
        elif done > crossing.length - max(end.room, 0.3):
            walker.node, walker.forward = back.node, _draw(world, walker) < 0.5
            _turn_round(walker, end)
            _begin(walker, STROLLING, clock.t)
    turn = math.atan2(dy * own.cos - dx * own.sin, dx * own.cos + dy * own.sin)
    own.command.steer, own.command.cause_actor = turn, -1
    own.command.accel = (speed * max(math.cos(turn), 0.0) - own.speed) / clock.dt - (1.0 if speed == 0.0 else 0.0)


@kernel
def walk_all(world: World, walkers: Walkers) -> None:
    """Write every walker's command. People on foot do not heed each other, so their order does not matter."""
    if len(walkers.footways.nodes) == 0:
        return
    for slot in range(world.clock[0].slots_used):
        actor = world.actors[slot]
        if actor.status == ACTIVE and walkers.rows[slot].id == actor.id:
            _walk(walkers.footways, world, actor, walkers.rows[slot])
