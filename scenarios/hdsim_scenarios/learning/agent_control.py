"""Kernels for drivers that a PettingZoo agent controls: their perception runs as usual; their controller does not."""

import math
from typing import NamedTuple

from hdsim.engine.neighbours import rebuild
from hdsim.engine.state import EMPTY, World
from hdsim.geometry import smoothstep
from hdsim.jit import Floats, Record, Table, entry, kernel, record
from hdsim.jit.by_reference import by_reference
from hdsim.metrics.route_monitor import JUNCTION_MARGIN, RouteMonitor, monitor_step
from hdsim.roads.locate import point_number
from hdsim.roads.tables import FAR, LIGHT, STOP_SIGN, UNCONTROLLED, Roads
from hdsim_drivers.controller.control import localise
from hdsim_drivers.controller.navigation import replan_route
from hdsim_drivers.controller.path import path_pose, point_at
from hdsim_drivers.perception.perceive import copy_ego_motion
from hdsim_drivers.pool import DriverPool, edit, sense
from hdsim_drivers.scene import LANE_WIDTH
from hdsim_scenarios.learning.encoding import NO_LINE, STOP, YIELD, Vector, encode

MIRROR_FROM = 0.4  # m off its lane's centre, from which a driver checks the mirror on that side
MERGE_FROM, MERGE_LENGTH = 70.0, 40.0  # m before a lane ends at which the merge begins, and m that it takes
LOST_BEYOND = 8.0  # m outside its lane, beyond which an agent has deviated

AGENT = record(
    ("gained", "f8"),  # m along its lane in the last step
    ("speed", "f8"),
    ("limit", "f8"),
    ("slot", "i4"),
    ("id", "i4"),  # -1 once its episode is over
    ("outside", "?"),  # it is off the lanes of its direction
    ("lost", "?"),
)


class ControlledAgents(NamedTuple):
    """Each array has a row for each agent."""

    agents: Table  # AGENT
    progress: Table  # a RouteMonitor's rows, used only to check stop lines
    frames: Table  # FRAME: what it perceives, in a stack's terms
    ways: Floats  # (agents, points, 2): the path ahead
    vectors: Vector


@kernel
def _keep_bearings(roads: Roads, actor: Record, driver: Record, scratch: Record) -> None:
    """Locate the agent, and replan its path from whichever lane it has moved to."""
    controller = driver.controller
    copy_ego_motion(actor, driver.scene)
    localise(roads, driver.scene, controller, scratch)
    lane = controller.path.lanes[0]
    if (
        controller.path.count > 0
        and actor.lane >= 0
        and actor.lane in (roads.lanes[lane].left, roads.lanes[lane].right)
    ):
        controller.s, controller.d = actor.s, actor.d
        replan_route(roads, controller, actor.lane, False, actor.speed)
    controller.intent = 0 if abs(controller.d) < MIRROR_FROM else 1 if controller.d > 0.0 else -1


@kernel
def _lay_way(roads: Roads, controller: Record, scene: Record, way: Floats) -> None:
    """Fill `way` with points 1 m apart along the lane, as the driver perceives it."""
    for index in range(len(way)):
        ahead = index + 1.0
        offset = scene.lane_offset + 0.5 * scene.lane_bend * ahead * ahead
        merged = smoothstep((controller.s + ahead - controller.path.ends_at + MERGE_FROM) / MERGE_LENGTH)
        offset += controller.path.change_side * LANE_WIDTH * merged
        way[index, 0], way[index, 1], _, _ = path_pose(roads, controller.path, controller.s + ahead, offset)


@kernel
def _next_sign(roads: Roads, controller: Record, scene: Record) -> tuple[float, int]:
    for number in range(scene.sign_count):
        sign = scene.signs[number]
        for index in range(controller.path.count):
            ahead = controller.path.starts[index] + roads.lanes[sign.lane].stop_s - controller.s
            if controller.path.lanes[index] == sign.lane and sign.control != UNCONTROLLED and ahead > 0.0:
                state = sign.state if sign.control == LIGHT else STOP if sign.control == STOP_SIGN else YIELD
                return ahead - 0.5 * controller.vehicle.length, int(state)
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
def look(roads: Roads, world: World, pool: DriverPool, workspaces: Table, controlled: ControlledAgents) -> None:
    """Run each agent's perception, once a tick, and write its observation vector."""
    roads, world, pool = by_reference(roads), by_reference(world), by_reference(pool)
    clock, work = world.clock[0], workspaces[0]
    rebuild(world.near, world.actors, clock.slots_used, clock.dt)
    for number in range(len(controlled.agents)):
        agent, frame, way = controlled.agents[number], controlled.frames[number], controlled.ways[number]
        actor, driver = world.actors[agent.slot], pool.drivers[agent.slot]
        if actor.id != agent.id or actor.status == EMPTY:
            continue
        controller, scene = driver.controller, driver.scene
        _keep_bearings(roads, actor, driver, work.scratch)
        sense(roads, world, pool, agent.slot, work, world.near.found)
        edit(roads, clock, actor, driver)
        _fill_frame(actor, scene, frame)
        _lay_way(roads, controller, scene, way)
        frame.speed_limit = point_at(roads, controller.path, controller.s).limit
        gap, state = _next_sign(roads, controller, scene)
        encode(frame, way, gap, state, controlled.vectors[number])


@entry
def judge(roads: Roads, world: World, pool: DriverPool, controlled: ControlledAgents, blank: RouteMonitor) -> None:
    """Measure each agent's last step on the true state. `blank` is a monitor with no route. Infractions are events."""
    roads, world = by_reference(roads), by_reference(world)
    for number in range(len(controlled.agents)):
        agent = controlled.agents[number]
        actor, path = world.actors[agent.slot], pool.drivers[agent.slot].controller.path
        if actor.id != agent.id or actor.lane < 0:
            continue
        for index in range(path.count):
            blank.on_route[path.lanes[index]] = True
        route_monitor = RouteMonitor(controlled.progress[number : number + 1], blank.waypoints, blank.on_route)
        monitor_step(roads, world, by_reference(route_monitor), actor)
        for index in range(path.count):
            blank.on_route[path.lanes[index]] = False
        lane = roads.lanes[actor.lane]
        point = roads.points[point_number(lane, actor.s)]
        facing, beyond = point.cos * actor.cos + point.sin * actor.sin, abs(actor.d) - point.half_width
        agent.gained, agent.speed, agent.limit = actor.speed * facing * world.clock[0].dt, actor.speed, point.limit
        margin = controlled.progress[number].lane_margin if lane.junction < 0 else JUNCTION_MARGIN
        agent.outside, agent.lost = beyond > margin or facing < -0.5, beyond > LOST_BEYOND
