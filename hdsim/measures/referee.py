"""Watching the stack's vehicle as the CARLA Leaderboard does: progress, infractions, and when a route is over."""

import math
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.dynamics import STANDSTILL
from hdsim.engine.kinds import EGO, PEDESTRIAN
from hdsim.engine.state import ACTIVE, RED_LIGHT, STOP_INFRACTION, World, add_actor_event
from hdsim.jit import Record, Table, kernel, record, table
from hdsim.roads.locate import point_number
from hdsim.roads.tables import LIGHT, RED, STOP_SIGN, Roads
from hdsim.routes.route import Route

STATUS_NAMES = ("running", "completed", "blocked", "deviated", "timeout")
RUNNING, COMPLETED, BLOCKED, DEVIATED, TIMEOUT = range(len(STATUS_NAMES))

BLOCKED_SECONDS = 180.0
DEVIATION = 30.0  # m from the route
STRAYING = 15.0  # m from the route; under the 2.x rules, 30% of its length may be driven that far off
STOP_ZONE = 6.0  # m before the line, within which a stop counts
JUNCTION_MARGIN = 1.3  # m outside any connector
SPEEDING = 1.05  # times the limit

WAYPOINT = record(("x", "f8"), ("y", "f8"), ("dx", "f8"), ("dy", "f8"), ("distance", "f8"))

VERDICT = record(
    ("own_speeds", "f8", (4,)),  # sums over ticks, for each quarter of the route
    ("traffic_speeds", "f8", (4,)),
    ("lane_margin", "f8"),  # m
    ("deadline", "f8"),  # s
    ("driven", "f8"),  # m
    ("outside", "f8"),  # m of the route passed while outside the proper lanes
    ("strayed", "f8"),
    ("speeding", "f8"),  # s
    ("to_line", "f8"),  # m from the centre to the stop line of `line_lane`
    ("line_lane", "i4"),
    ("passed", "i4"),  # the last waypoint passed
    ("status", "i4"),
    ("second_edition", "?"),  # Leaderboard 2.x
    ("excused", "?"),  # it has stopped at the sign, or its nose crossed the line before red
)


class Referee(NamedTuple):
    verdict: Table  # one VERDICT
    waypoints: Table
    on_route: Table  # bool, by lane


def new_referee(roads: Roads, route: Route | None, rules: str) -> Referee:
    points = route.points[:, :2] if route else np.eye(2)
    referee = Referee(table(1, VERDICT), table(len(points), WAYPOINT), table(len(roads.lanes), bool))
    waypoints, verdict = referee.waypoints, referee.verdict[0]
    waypoints["x"], waypoints["y"] = points.T
    waypoints["dx"], waypoints["dy"] = np.gradient(points, axis=0).T
    waypoints["distance"][1:] = np.cumsum(np.hypot(*np.diff(points, axis=0).T))
    if route:
        referee.on_route[route.lanes] = True
    verdict.second_edition, verdict.line_lane = rules not in ("1.0", "longest6"), -1
    verdict.lane_margin = 0.5 if verdict.second_edition else 1.3
    verdict.deadline = 300.0 if verdict.second_edition else int(0.8 * waypoints["distance"][-1] + 5.0)
    return referee


def route_completion(referee: Referee) -> float:
    verdict, distances = referee.verdict[0], referee.waypoints["distance"]
    return 100.0 if verdict["status"] == COMPLETED else float(100.0 * distances[verdict["passed"]] / distances[-1])


def route_measures(referee: Referee) -> dict[str, Any]:
    verdict = referee.verdict[0]
    passed = referee.waypoints["distance"][verdict.passed]
    quarters = zip(verdict.own_speeds, verdict.traffic_speeds, strict=True)
    return {
        "route_completion": route_completion(referee),
        "outside_lanes_percent": float(100.0 * verdict.outside / passed) if passed else 0.0,
        "distance_m": float(verdict.driven),
        "speeding_s": round(float(verdict.speeding), 6),
        "min_speed_percents": [float(100.0 * own / traffic) for own, traffic in quarters if own < traffic],
    }


@kernel
def _next_line(roads: Roads, referee: Referee, ego: Record) -> tuple[int, float]:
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
            if referee.on_route[roads.links[link]]:
                number = roads.links[link]
    return -1, 0.0


@kernel
def _watch_lines(roads: Roads, world: World, referee: Referee, ego: Record, moved: float) -> None:
    verdict = referee.verdict[0]
    if verdict.line_lane >= 0:
        lane = roads.lanes[verdict.line_lane]
        verdict.to_line -= moved
        nose = verdict.to_line - 0.5 * ego.length
        if lane.control == STOP_SIGN:
            verdict.excused |= nose < STOP_ZONE and abs(ego.speed) < STANDSTILL
        else:
            verdict.excused = nose < 0.0 and (verdict.excused or world.lights[lane.signal].state != RED)
        if verdict.to_line < -0.3:
            if not verdict.excused:
                add_actor_event(world, RED_LIGHT if lane.control == LIGHT else STOP_INFRACTION, ego, verdict.line_lane)
            verdict.line_lane = -1
    if verdict.line_lane < 0 or verdict.to_line > 1.5:
        verdict.excused &= verdict.line_lane >= 0
        verdict.line_lane, verdict.to_line = _next_line(roads, referee, ego)


@kernel
def _compare_speeds(world: World, verdict: Record, ego: Record, quarter: int) -> None:
    total, count = 0.0, 0
    for slot in range(world.clock[0].slots_used):
        actor = world.actors[slot]
        if actor.status == ACTIVE and EGO < actor.kind < PEDESTRIAN:
            total, count = total + abs(actor.speed), count + 1
    if count > 0:
        verdict.own_speeds[quarter] += abs(ego.speed)
        verdict.traffic_speeds[quarter] += total / count


@kernel
def watch(roads: Roads, world: World, referee: Referee, ego: Record) -> None:
    """Account for the step that has just been taken."""
    clock, verdict, waypoints = world.clock[0], referee.verdict[0], referee.waypoints
    last, before = len(waypoints) - 1, waypoints[verdict.passed].distance
    while verdict.passed < last:
        point = waypoints[verdict.passed + 1]
        dx, dy = ego.x - point.x, ego.y - point.y
        if dx * point.dx + dy * point.dy < 0.0 or dx * dx + dy * dy > DEVIATION**2:
            break
        verdict.passed += 1
    here, goal = waypoints[verdict.passed], waypoints[last]
    gained, moved = here.distance - before, ego.speed * clock.dt
    verdict.driven += abs(moved)

    lane = roads.lanes[max(ego.lane, 0)]  # it has none if it was put far from every road, and is then off its route
    road = roads.points[point_number(lane, ego.s)]
    margin = verdict.lane_margin if lane.junction < 0 else JUNCTION_MARGIN
    wrong_way = lane.junction < 0 and road.cos * ego.cos + road.sin * ego.sin < -0.5
    if abs(ego.d) > road.half_width + margin or wrong_way:
        verdict.outside += gained
    if abs(ego.speed) > SPEEDING * road.limit:
        verdict.speeding += clock.dt
    _watch_lines(roads, world, referee, ego, moved)
    _compare_speeds(world, verdict, ego, min(int(4.0 * here.distance / goal.distance), 3))

    off_route = math.sqrt((ego.x - here.x) ** 2 + (ego.y - here.y) ** 2)
    if verdict.second_edition:
        verdict.deadline += gained / (0.1 * road.limit)
        verdict.strayed += abs(moved) if off_route > STRAYING else 0.0
    near_goal = (ego.x - goal.x) ** 2 + (ego.y - goal.y) ** 2 < 100.0
    if near_goal and (here.distance > 0.99 * goal.distance or verdict.passed >= last - 1):
        verdict.status = COMPLETED
    elif off_route > DEVIATION or verdict.strayed > 0.3 * goal.distance:
        verdict.status = DEVIATED
    elif ego.standing >= BLOCKED_SECONDS:
        verdict.status = BLOCKED
    elif clock.t > verdict.deadline:
        verdict.status = TIMEOUT
