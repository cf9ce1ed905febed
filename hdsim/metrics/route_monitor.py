"""Monitors the ego as the CARLA Leaderboard does: route completion, infractions, and when a route is over."""

import math
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.dynamics import STANDSTILL
from hdsim.engine.kinds import EGO, PEDESTRIAN
from hdsim.engine.state import ACTIVE, RED_LIGHT, STOP_INFRACTION, TAIL_ON_RED, World, add_actor_event
from hdsim.jit import Record, Table, entry, kernel, record, table
from hdsim.jit.by_reference import by_reference
from hdsim.roads.locate import point_number
from hdsim.roads.tables import LIGHT, RED, STOP_SIGN, Roads
from hdsim.routes.route import Route, arc_lengths

STATUS_NAMES = ("running", "completed", "blocked", "deviated", "timeout")
RUNNING, COMPLETED, BLOCKED, DEVIATED, TIMEOUT = range(len(STATUS_NAMES))

BLOCKED_SECONDS = 180.0
BENCH2DRIVE_BLOCKED, BENCH2DRIVE_SECONDS = 60.0, 200.0  # s of standing, and for a whole route: its 4,000 ticks
TAIL_FROM, TAIL_BEYOND = (
    0.4,
    1.0,
)  # the Leaderboard's tail: from this share of the length behind the centre, to m past it
DEVIATION = 30.0  # m from the route
STRAYING = 15.0  # m from the route; under the 2.x rules, 30% of its length may be driven that far off
STOP_ZONE = 6.0  # m before the line, within which a stop counts
JUNCTION_MARGIN = 1.3  # m that the ego may be beyond a junction lane's edge and still count as in it
SPEEDING = 1.05  # a speed above this many times the limit counts as speeding

WAYPOINT = record(("x", "f8"), ("y", "f8"), ("dx", "f8"), ("dy", "f8"), ("distance", "f8"))

ROUTE_PROGRESS = record(
    ("own_speeds", "f8", (4,)),  # sums over ticks, for each quarter of the route
    ("traffic_speeds", "f8", (4,)),
    ("lane_margin", "f8"),  # m that the ego may be beyond a lane's edge outside junctions
    ("deadline", "f8"),  # s
    ("time_limit", "f8"),  # s, which progress does not put off
    ("blocked_after", "f8"),  # s of standing
    ("set_speed", "f8"),  # m/s that replace the road's limit, or 0
    ("driven", "f8"),  # m
    ("outside", "f8"),  # m of the route passed while outside the proper lanes
    ("strayed", "f8"),  # m driven more than STRAYING from the route
    ("speeding", "f8"),  # s
    ("to_line", "f8"),  # m from the centre to the stop line of `line_lane`
    ("past_light", "f8"),  # m from the stop line of `light_lane` on to the centre
    ("line_lane", "i4"),
    ("light_lane", "i4"),  # the lane whose light the centre has passed and the tail has not, or -1
    ("last_red", "i4"),  # the signal that last cost points, or -1
    ("passed", "i4"),  # the last waypoint passed
    ("status", "i4"),
    ("second_edition", "?"),  # Leaderboard 2.x
    ("ends", "?"),  # the episode is over when the route is
    ("excused", "?"),  # the ego has stopped at the sign, or its nose crossed the line before red
)


class RouteMonitor(NamedTuple):
    progress: Table  # one ROUTE_PROGRESS
    waypoints: Table
    on_route: Table  # bool, by lane


def is_second_edition(rules: str) -> bool:
    return rules not in ("1.0", "longest6")


def new_route_monitor(roads: Roads, route: Route | None, rules: str, ends: bool = True) -> RouteMonitor:
    points = route.points[:, :2] if route else np.eye(2)
    route_monitor = RouteMonitor(table(1, ROUTE_PROGRESS), table(len(points), WAYPOINT), table(len(roads.lanes), bool))
    waypoints, progress = route_monitor.waypoints, route_monitor.progress[0]
    waypoints["x"], waypoints["y"] = points.T
    waypoints["dx"], waypoints["dy"] = np.gradient(points, axis=0).T
    waypoints["distance"] = arc_lengths(points)
    if route:
        route_monitor.on_route[route.lanes] = True
    progress.second_edition = is_second_edition(rules)
    progress.line_lane = progress.light_lane = progress.last_red = -1
    progress.blocked_after = BENCH2DRIVE_BLOCKED if rules == "bench2drive" else BLOCKED_SECONDS
    progress.time_limit = BENCH2DRIVE_SECONDS if rules == "bench2drive" else math.inf
    progress.lane_margin = 0.5 if progress.second_edition else 1.3
    progress.deadline = 300.0 if progress.second_edition else int(0.8 * waypoints["distance"][-1] + 5.0)
    progress.ends = ends
    if route and (route.speed or route.is_path):  # a test may be slower than the Leaderboard allows
        progress.set_speed, progress.deadline = abs(route.speed or 0.0), math.inf
    return route_monitor


def route_completion(route_monitor: RouteMonitor) -> float:
    progress, distances = route_monitor.progress[0], route_monitor.waypoints["distance"]
    return 100.0 if progress["status"] == COMPLETED else float(100.0 * distances[progress["passed"]] / distances[-1])


def route_measures(route_monitor: RouteMonitor) -> dict[str, Any]:
    progress = route_monitor.progress[0]
    passed = route_monitor.waypoints["distance"][progress.passed]
    quarters = zip(progress.own_speeds, progress.traffic_speeds, strict=True)
    return {
        "route_completion": route_completion(route_monitor),
        "outside_lanes_percent": float(100.0 * progress.outside / passed) if passed else 0.0,
        "distance_m": float(progress.driven),
        "speeding_s": round(float(progress.speeding), 6),
        "min_speed_percents": [float(100.0 * own / traffic) for own, traffic in quarters if own < traffic],
    }


@kernel
def _next_line(roads: Roads, route_monitor: RouteMonitor, ego: Record) -> tuple[int, float]:
    """The lane of the next light or stop sign, if it is near, and the distance from the centre to its line."""
    number, start = ego.lane, -ego.s
    while number >= 0 and start < 0.5 * ego.length + 2.0 * STOP_ZONE:
        lane = roads.lanes[number]
        if (lane.control == LIGHT or lane.control == STOP_SIGN) and start + lane.stop_s > 0.0:
            return number, start + lane.stop_s
        if lane.next_count == 0:
            break
        number, start = roads.links[lane.first_next], start + lane.length
        for link in range(lane.first_next, lane.first_next + lane.next_count):
            if route_monitor.on_route[roads.links[link]]:
                number = roads.links[link]
    return -1, 0.0


@kernel
def _watch_tail(roads: Roads, world: World, progress: Record, ego: Record, moved: float) -> None:
    """The Leaderboard's red light: it is red while the tail is on the line, whenever the nose crossed."""
    if progress.light_lane < 0:
        return
    signal, before = roads.lanes[progress.light_lane].signal, progress.past_light
    progress.past_light += moved
    first, last = TAIL_FROM * ego.length, 0.5 * ego.length + TAIL_BEYOND
    on_the_line = progress.past_light >= first and (progress.past_light <= last or before < first)
    if on_the_line and world.lights[signal].state == RED and signal != progress.last_red:
        add_actor_event(world, TAIL_ON_RED, ego, progress.light_lane)
        progress.last_red = signal
    if progress.past_light > last:
        progress.light_lane = -1


@kernel
def _watch_lines(roads: Roads, world: World, route_monitor: RouteMonitor, ego: Record, moved: float) -> None:
    """Traffic law's red light, which the nose must not cross, and stop signs."""
    progress = route_monitor.progress[0]
    if progress.line_lane >= 0:
        lane = roads.lanes[progress.line_lane]
        progress.to_line -= moved
        nose = progress.to_line - 0.5 * ego.length
        if lane.control == STOP_SIGN:
            progress.excused |= nose < STOP_ZONE and abs(ego.speed) < STANDSTILL
        else:
            progress.excused = nose < 0.0 and (progress.excused or world.lights[lane.signal].state != RED)
        if progress.to_line < -0.3:
            if not progress.excused:
                add_actor_event(world, RED_LIGHT if lane.control == LIGHT else STOP_INFRACTION, ego, progress.line_lane)
            if lane.control == LIGHT:
                progress.light_lane, progress.past_light = progress.line_lane, -progress.to_line - moved
            progress.line_lane = -1
    if progress.line_lane < 0 or progress.to_line > 1.5:
        progress.excused &= progress.line_lane >= 0
        progress.line_lane, progress.to_line = _next_line(roads, route_monitor, ego)


@kernel
def _compare_speeds(world: World, progress: Record, ego: Record, quarter: int) -> None:
    total, count = 0.0, 0
    for slot in range(world.clock[0].slots_used):
        actor = world.actors[slot]
        if actor.status == ACTIVE and EGO < actor.kind < PEDESTRIAN:
            total, count = total + abs(actor.speed), count + 1
    if count > 0:
        progress.own_speeds[quarter] += abs(ego.speed)
        progress.traffic_speeds[quarter] += total / count


@kernel
def monitor_step(roads: Roads, world: World, route_monitor: RouteMonitor, ego: Record) -> None:
    """Account for the step that has just been taken."""
    clock, progress, waypoints = world.clock[0], route_monitor.progress[0], route_monitor.waypoints
    last, before = len(waypoints) - 1, waypoints[progress.passed].distance
    while progress.passed < last:
        point = waypoints[progress.passed + 1]
        dx, dy = ego.x - point.x, ego.y - point.y
        if dx * point.dx + dy * point.dy < 0.0 or dx * dx + dy * dy > DEVIATION**2:
            break
        progress.passed += 1
    here, goal = waypoints[progress.passed], waypoints[last]
    gained, moved = here.distance - before, ego.speed * clock.dt
    progress.driven += abs(moved)

    lane = roads.lanes[max(ego.lane, 0)]  # the ego has no lane if it was put far from every road, and is off its route
    road = roads.points[point_number(lane, ego.s)]
    margin = progress.lane_margin if lane.junction < 0 else JUNCTION_MARGIN
    wrong_way = lane.junction < 0 and road.cos * ego.cos + road.sin * ego.sin < -0.5
    if abs(ego.d) > road.half_width + margin or wrong_way:
        progress.outside += gained
    if abs(ego.speed) > SPEEDING * (progress.set_speed if progress.set_speed > 0.0 else road.limit):
        progress.speeding += clock.dt
    _watch_lines(roads, world, route_monitor, ego, moved)
    _watch_tail(roads, world, progress, ego, moved)
    _compare_speeds(world, progress, ego, min(int(4.0 * here.distance / goal.distance), 3))

    off_route = math.sqrt((ego.x - here.x) ** 2 + (ego.y - here.y) ** 2)
    if progress.second_edition:
        progress.deadline += gained / (0.1 * road.limit)
        progress.strayed += abs(moved) if off_route > STRAYING else 0.0
    if not progress.ends:
        return
    near_goal = (ego.x - goal.x) ** 2 + (ego.y - goal.y) ** 2 < 100.0
    if near_goal and (here.distance > 0.99 * goal.distance or progress.passed >= last - 1):
        progress.status = COMPLETED
    elif off_route > DEVIATION or progress.strayed > 0.3 * goal.distance:
        progress.status = DEVIATED
    elif ego.standing >= progress.blocked_after:
        progress.status = BLOCKED
    elif clock.t > progress.deadline or clock.t >= progress.time_limit:
        progress.status = TIMEOUT


@entry
def watch_stack(roads: Roads, world: World, route_monitor: RouteMonitor, slot: int) -> None:
    monitor_step(by_reference(roads), by_reference(world), by_reference(route_monitor), world.actors[slot])
