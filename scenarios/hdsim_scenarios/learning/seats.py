"""Drivers whose controls an agent works. Their perception goes on as before; their controller does not run."""

import math
from typing import NamedTuple

from hdsim.compiler.reference import by_reference
from hdsim.engine.neighbours import rebuild
from hdsim.engine.state import EMPTY, World
from hdsim.geometry import smoothstep
from hdsim.jit import Floats, Record, Table, entry, kernel, record
from hdsim.measures.referee import JUNCTION_MARGIN, Referee, watch
from hdsim.roads.locate import point_number
from hdsim.roads.tables import FAR, LIGHT, STOP_SIGN, UNCONTROLLED, Roads
from hdsim_drivers.controller.control import find_bearings
from hdsim_drivers.controller.navigation import replan_route
from hdsim_drivers.controller.path import path_pose, point_at
from hdsim_drivers.crowd import Crowd, note_cues
from hdsim_drivers.perception.perceive import feel, feel_own_motion, is_look_due, look_up, renew_scene, understand
from hdsim_drivers.scene import LANE_WIDTH
from hdsim_scenarios.learning.encoding import NO_LINE, STOP, YIELD, Vector, encode

MIRROR_FROM = 0.4  # m off its lane's centre, from which a driver checks the mirror on that side
MERGE_FROM, MERGE_LENGTH = 70.0, 40.0  # m before its lane runs out, and over which its way moves to the next
LOST_BEYOND = 8.0  # m outside its lane

AGENT = record(
    ("gained", "f8"),  # m along its lane in the last step
    ("speed", "f8"),
    ("limit", "f8"),
    ("slot", "i4"),
    ("id", "i4"),  # -1 once its episode is over
    ("outside", "?"),  # of the lanes of its direction
    ("lost", "?"),
)


class Seats(NamedTuple):
    """Each array has a row for each agent."""

    agents: Table  # AGENT
    verdicts: Table  # VERDICT, of which only the watch on stop lines is used
    frames: Table  # FRAME: what it perceives, in a stack's terms
    ways: Floats  # (agents, points, 2)
    vectors: Vector


@kernel
def _keep_bearings(roads: Roads, actor: Record, driver: Record, desk: Record) -> None:
    """Its way follows whichever lane the agent has moved to."""
    mind = driver.mind
    feel_own_motion(actor, driver.scene)
    find_bearings(roads, driver.scene, mind, desk)
    lane = mind.path.lanes[0]
    if mind.path.count > 0 and actor.lane >= 0 and actor.lane in (roads.lanes[lane].left, roads.lanes[lane].right):
        mind.s, mind.d = actor.s, actor.d
        replan_route(roads, mind, actor.lane, False)
    mind.intent = 0 if abs(mind.d) < MIRROR_FROM else 1 if mind.d > 0.0 else -1


@kernel
def _lay_way(roads: Roads, mind: Record, scene: Record, way: Floats) -> None:
    """The lane as it seems to lie."""
    for index in range(len(way)):
        ahead = index + 1.0
        offset = scene.lane_offset + 0.5 * scene.lane_bend * ahead * ahead
        merged = smoothstep((mind.s + ahead - mind.path.ends_at + MERGE_FROM) / MERGE_LENGTH)
        offset += mind.path.change_side * LANE_WIDTH * merged
        way[index, 0], way[index, 1], _, _ = path_pose(roads, mind.path, mind.s + ahead, offset)


@kernel
def _next_sign(roads: Roads, mind: Record, scene: Record) -> tuple[float, int]:
    for number in range(scene.sign_count):
        sign = scene.signs[number]
        for index in range(mind.path.count):
            ahead = mind.path.starts[index] + roads.lanes[sign.lane].stop_s - mind.s
            if mind.path.lanes[index] == sign.lane and sign.control != UNCONTROLLED and ahead > 0.0:
                state = sign.state if sign.control == LIGHT else STOP if sign.control == STOP_SIGN else YIELD
                return ahead - 0.5 * mind.vehicle.length, int(state)
    return FAR, NO_LINE


@kernel
def _fill_frame(actor: Record, scene: Record, frame: Record) -> None:
    own = frame.ego
    own.x, own.y, own.z, own.heading, own.speed = actor.x, actor.y, actor.z, actor.heading, scene.speed
    own.accel, own.yaw_rate, own.steer = actor.accel, actor.yaw_rate, actor.steer
    own.length, own.width, frame.object_count = actor.length, actor.width, scene.count
    for index in range(scene.count):
        seen, other = scene.objects[index], frame.objects[index]
        other.vx, other.vy = seen.speed * seen.cos, seen.speed * seen.sin
        other.x, other.y = seen.x + other.vx * (scene.t - seen.t), seen.y + other.vy * (scene.t - seen.t)
        other.heading, other.length, other.width = math.atan2(seen.sin, seen.cos), seen.length, seen.width
        other.id, other.kind, other.indicator = seen.id, seen.kind, seen.indicator


@entry
def look(roads: Roads, world: World, crowd: Crowd, workspaces: Table, seats: Seats) -> None:
    """Perceive for each agent, once a tick, and write its vector."""
    roads, world, crowd = by_reference(roads), by_reference(world), by_reference(crowd)
    clock, work = world.clock[0], workspaces[0]
    rebuild(world.near, world.actors, clock.slots_used, clock.dt)
    note_cues(roads, world, crowd, 0, clock.slots_used)
    for number in range(len(seats.agents)):
        agent, frame, way = seats.agents[number], seats.frames[number], seats.ways[number]
        actor, driver = world.actors[agent.slot], crowd.drivers[agent.slot]
        if actor.id != agent.id or actor.status == EMPTY:
            continue
        mind, scene = driver.mind, driver.scene
        _keep_bearings(roads, actor, driver, work.desk)
        if is_look_due(driver.perception, clock.t):
            look_up(roads, world, crowd.cues, actor, driver.perception, mind, work.gaze, world.near.found)
        feel(clock, actor, driver.perception, scene)
        if scene.fresh:
            understand(driver.perception, clock.t)
            renew_scene(roads, clock, actor, driver.perception, scene)
        _fill_frame(actor, scene, frame)
        _lay_way(roads, mind, scene, way)
        frame.speed_limit = point_at(roads, mind.path, mind.s).limit
        gap, state = _next_sign(roads, mind, scene)
        encode(frame, way, gap, state, seats.vectors[number])


@entry
def judge(roads: Roads, world: World, crowd: Crowd, seats: Seats, blank: Referee) -> None:
    """Account, by the truth, for the step just taken. `blank` is a referee without a route. Infractions are events."""
    roads, world = by_reference(roads), by_reference(world)
    for number in range(len(seats.agents)):
        agent = seats.agents[number]
        actor, path = world.actors[agent.slot], crowd.drivers[agent.slot].mind.path
        if actor.id != agent.id or actor.lane < 0:
            continue
        for index in range(path.count):
            blank.on_route[path.lanes[index]] = True
        referee = Referee(seats.verdicts[number : number + 1], blank.waypoints, blank.on_route)
        watch(roads, world, by_reference(referee), actor)
        for index in range(path.count):
            blank.on_route[path.lanes[index]] = False
        lane = roads.lanes[actor.lane]
        point = roads.points[point_number(lane, actor.s)]
        facing, beyond = point.cos * actor.cos + point.sin * actor.sin, abs(actor.d) - point.half_width
        agent.gained, agent.speed, agent.limit = actor.speed * facing * world.clock[0].dt, actor.speed, point.limit
        margin = seats.verdicts[number].lane_margin if lane.junction < 0 else JUNCTION_MARGIN
        agent.outside, agent.lost = beyond > margin or facing < -0.5, beyond > LOST_BEYOND
