"""The pedestrians' tick: a state machine of walking along the sidewalk, waiting at the kerb, and crossing."""

import math

from hdsim import rng
from hdsim.engine.kinds import OBSTACLE
from hdsim.engine.neighbours import gather
from hdsim.engine.state import ACTIVE, World
from hdsim.engine.step import TIME_TOLERANCE
from hdsim.geometry import clamp
from hdsim.jit import Record, kernel
from hdsim.roads.footways.tables import MID_BLOCK, Footways
from hdsim_drivers.controller.state import CRUISING, GIVING_WAY, LIGHT_AHEAD, OBSTACLE_AHEAD
from hdsim_drivers.pedestrians import gap_acceptance
from hdsim_drivers.pedestrians.gap_acceptance import BLOCKED, GO, HURRY, WAIT, crossing_frame
from hdsim_drivers.pedestrians.state import CROSSING_OVER, LOOK_SECONDS, STROLLING, WAITING, Pedestrians

# Chances of crossing: at a proper crossing, at any other node for a jaywalker, and just past a parked vehicle.
AT_CROSSING, ANYWHERE, BY_PARKED = 0.55, 0.015, 0.4
ARRIVED = 1.1  # m from a node
LINE_SPREAD = 0.9  # m to either side of a proper crossing's middle
KERB_SPEED = 0.7  # m/s
HURRYING = 1.45  # times the usual speed
PATIENCE, PATIENCE_AT_LIGHTS = 35.0, 100.0  # s of waiting at the kerb before walking on
STEP_ASIDE_AFTER, ASIDE_SECONDS = 15.0, 3.0  # s blocked both ways on a sidewalk; s of stepping back from the vehicle
TURN_BACK_AFTER = 6.0  # s of being blocked by a vehicle, after which a person turns back
RETREAT_AFTER = 20.0  # s of waiting for passing traffic in the road, after which a person turns back
REST = 6.0  # s before crossing again
PARKED_RADIUS, PARKED_FROM, PARKED_TO = 7.0, 0.7, 2.8  # m searched for a parked vehicle; m past its nose, from and to
NOTICED_AFTER, KERB_PAUSE = 1.0, 0.6  # s until drivers can tell that somebody has set off; s of standing before that
KEEP_RIGHT, KEEP_RIGHT_SPREAD = 0.6, 0.4  # shares of the sidewalk's half width, right of its middle
TO_THE_KERB, BOLDER_TO_THE_KERB = 0.4, 0.6  # share of it towards the kerb when waiting; more at a boldness of 1
AIM_AHEAD, AT_THE_KERB = 1.5, 0.3  # m
HOLD_BRAKE = 1.0  # m/s² that keep a person who has stopped at rest


@kernel
def _draw(world: World, state: Record) -> float:
    state.draws += 1
    return rng.uniform(world.clock[0].seed, state.id, rng.WALK + 1, state.draws)


@kernel
def _is_by_parked(world: World, crossing: Record) -> bool:
    for index in range(gather(world.near, crossing.x, crossing.y, PARKED_RADIUS)):
        other = world.actors[world.near.found[index]]
        if other.kind == OBSTACLE:
            beyond = (crossing.x - other.x) * other.cos + (crossing.y - other.y) * other.sin - 0.5 * other.length
            return bool(PARKED_FROM < beyond < PARKED_TO)
    return False


@kernel
def _begin(state: Record, activity: int, t: float) -> None:
    state.activity, state.since, state.held = activity, t, 0.0
    state.unseen_at, state.may_cross_at = t + NOTICED_AFTER, t + REST


@kernel
def _turn_round(state: Record, node: Record) -> None:
    state.forward = not state.forward
    onward = node.next if state.forward else node.previous
    if onward >= 0:
        state.node = onward


@kernel
def _pass_node(footways: Footways, world: World, state: Record) -> None:
    node, t = footways.nodes[state.node], world.clock[0].t
    if node.crossing >= 0 and t >= state.may_cross_at:
        crossing, chance = footways.crossings[node.crossing], AT_CROSSING
        if crossing.kind == MID_BLOCK:
            chance = BY_PARKED if _is_by_parked(world, crossing) else ANYWHERE if state.jaywalks else 0.0
        if _draw(world, state) < chance:
            state.crossing = node.crossing
            _begin(state, WAITING, t)
            return
    onward = node.next if state.forward else node.previous
    if onward >= 0:
        state.node = onward
    else:
        _turn_round(state, node)


@kernel
def _lateral_offset(crossing: Record, state: Record) -> float:
    """Metres to the left of a crossing's middle."""
    return 0.0 if crossing.kind == MID_BLOCK else LINE_SPREAD * state.side


@kernel
def _aim(footways: Footways, own: Record, state: Record) -> tuple[float, float]:
    """The vector from a pedestrian to where they are heading."""
    node = footways.nodes[state.node]
    if state.activity == STROLLING:
        left = node.room * (KEEP_RIGHT + KEEP_RIGHT_SPREAD * state.side) * (-1.0 if state.forward else 1.0)
        return node.x - left * node.sin - own.x, node.y + left * node.cos - own.y
    crossing = footways.crossings[state.crossing]
    done, aside = crossing_frame(crossing, own)
    waiting_at = node.room * (TO_THE_KERB + BOLDER_TO_THE_KERB * state.boldness)
    on = waiting_at - done if state.activity == WAITING else AIM_AHEAD
    left = _lateral_offset(crossing, state) - aside
    return on * crossing.cos - left * crossing.sin, on * crossing.sin + left * crossing.cos


@kernel
def _decide(footways: Footways, world: World, own: Record, state: Record, dx: float, dy: float) -> None:
    """Decide on a speed until the next look."""
    t, distance = world.clock[0].t, math.sqrt(dx * dx + dy * dy) + 1e-9
    state.speed, cause, decision = state.usual_speed, CRUISING, GO
    barred = gap_acceptance.is_barred(world, own, dx / distance, dy / distance)
    if state.activity != STROLLING:
        crossing = footways.crossings[state.crossing]
        waiting = state.activity == WAITING
        if waiting and (
            own.standing < KERB_PAUSE or not gap_acceptance.lights_allow(world, crossing, state.usual_speed)
        ):
            decision, cause = WAIT, LIGHT_AHEAD if crossing.light_count > 0 else GIVING_WAY
        else:
            decision = gap_acceptance.judge_traffic(footways, world, own, state, _lateral_offset(crossing, state))
            cause = GIVING_WAY if decision >= WAIT else CRUISING
        if waiting:
            state.speed = 0.0 if barred else KERB_SPEED
            patience = PATIENCE_AT_LIGHTS if crossing.light_count > 0 else PATIENCE
            if decision == GO:
                _begin(state, CROSSING_OVER, t)
            elif t - state.since > patience or gap_acceptance.holds_up_a_turn(world, own):
                _begin(state, STROLLING, t)
            own.command.cause = cause
            return
    barred |= decision == BLOCKED
    if barred and state.activity == STROLLING and own.standing > STEP_ASIDE_AFTER:
        state.aside_until = t + ASIDE_SECONDS
    if barred or decision == WAIT:
        state.speed, cause = 0.0, OBSTACLE_AHEAD if barred else cause
        state.held += LOOK_SECONDS
        state.unseen_at = t  # drivers do not expect somebody who stands to move off
        if state.held > (TURN_BACK_AFTER if barred else RETREAT_AFTER):
            state.held = 0.0
            if state.activity == STROLLING:
                _turn_round(state, footways.nodes[state.node])
            else:
                state.crossing ^= 1
    else:
        state.held = 0.0
        state.speed *= HURRYING if decision == HURRY else 1.0
    own.command.cause = cause


@kernel
def _walk(footways: Footways, world: World, own: Record, state: Record) -> None:
    clock = world.clock[0]
    dx, dy = _aim(footways, own, state)
    distance, speed = math.sqrt(dx * dx + dy * dy), state.speed
    if clock.t + TIME_TOLERANCE >= state.next_look:
        state.next_look += LOOK_SECONDS
        _decide(footways, world, own, state, dx, dy)
        speed = state.speed
    if state.activity == STROLLING:
        own.z = footways.nodes[state.node].z
        if distance < ARRIVED:
            _pass_node(footways, world, state)
    else:
        crossing, back = footways.crossings[state.crossing], footways.crossings[state.crossing ^ 1]
        done, start, end = crossing_frame(crossing, own)[0], footways.nodes[crossing.node], footways.nodes[back.node]
        own.z = start.z + (end.z - start.z) * clamp(done / crossing.length, 0.0, 1.0)
        if state.activity == WAITING:
            if distance < AT_THE_KERB:
                dx, dy, speed = crossing.cos, crossing.sin, 0.0
        elif done > crossing.length - max(end.room, AT_THE_KERB):
            state.node, state.forward = back.node, _draw(world, state) < 0.5
            _turn_round(state, end)
            _begin(state, STROLLING, clock.t)
    if clock.t < state.aside_until:
        (dx, dy), speed = gap_acceptance.away_from_vehicles(world, own), KERB_SPEED
    turn = math.atan2(dy * own.cos - dx * own.sin, dx * own.cos + dy * own.sin)
    own.command.steer, own.command.cause_actor = turn, -1
    brake = HOLD_BRAKE if speed == 0.0 else 0.0
    own.command.accel = (speed * max(math.cos(turn), 0.0) - own.speed) / clock.dt - brake


@kernel
def step_pedestrians(world: World, pedestrians: Pedestrians) -> None:
    """Write every pedestrian's command. They ignore each other, so their order does not matter."""
    if len(pedestrians.footways.nodes) == 0:
        return
    for slot in range(world.clock[0].slots_used):
        actor = world.actors[slot]
        if actor.status == ACTIVE and pedestrians.rows[slot].id == actor.id:
            _walk(pedestrians.footways, world, actor, pedestrians.rows[slot])
