"""Stages for the crashes whose verdicts are known."""

import math

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.roads.load import load_map
from hdsim.roads.tables import MERGE, YIELD_SIGN
from hdsim.routes.subroute import route_part
from hdsim_sim.ego import start_pose
from support import opendrive as od
from support.crashes import GLANCING, Stage, at_crossroads, impaired, on_road
from support.scenes import (
    CAR,
    LIGHT_CODE,
    LIMIT,
    LINE,
    PEDESTRIAN,
    approaching,
    controlled,
    east,
    route_along,
    straight,
    through,
)

WEST_GREEN = 15.0  # s into the cycle of `crossroads`; at 0, the west has red and the south green
RED_AHEAD = 12.0  # likewise for `controlled`, which is then red for 11 s
RIGHT_LANE = -3.5
TURN_LEFT = math.atan(CAR.wheelbase / 11.75)


def walking(x, y, speed):
    return Pose(x, y, 0.0, math.pi / 2, speed)


def swerve(at, steer, seconds, indicator=0):
    """Over to the side, and straight again."""
    return [(at, 0.0, steer, indicator), (at + seconds, 0.0, -steer, indicator), (at + 2 * seconds, 0.0, 0.0)]


def from_the_south(program, code, arms="WSEN", distance=27.0):
    """A driver at the limit, who gets to the middle with the stack unless it stops."""
    stage = at_crossroads(distance, 8.0, code=code, arms=arms, lights=WEST_GREEN)
    return stage.add(approaching("S", 60.0, LIMIT), program, way=through(stage.road_map, "SN"))


def late_from_the_south(program, glance=None):
    """Its light turns amber at once and red at 4 s. The stack's turns green at 6 s, just before it gets there."""
    stage = at_crossroads(48.0, 7.0, code=LIGHT_CODE, lights=8.8)
    return stage.add(approaching("S", 95.0, LIMIT), program, way=through(stage.road_map, "SN"), glance=glance)


def waiting_at_red(speed=7.0, distance=16.0, **options):
    """The light changes at 0.5 s. A driver who looked away just before expects the stack to go on."""
    stage = on_road(speed, controlled(LIGHT_CODE), LINE - distance, lights=6.5, **options)
    return stage.add(east(125.0, LIMIT), GLANCING, glance=(0.2, 9.0))


def before_a_child(program, gap, at=3.0):
    """The stack brakes for somebody who steps out, with a driver `gap` metres behind."""
    stage = on_road(LIMIT, one_lane(), at=at, accel=-8.0).add(east(95.4 - gap, LIMIT), program)
    return stage.add(walking(123.0 + LIMIT * at, -3.0, 0.0), body=PEDESTRIAN, drive=[(at - 0.3, 3.0), (at + 0.1, 0.0)])


def at_roundabout(entering):
    """Two cars that reach a merge together. The stack is the one that enters, or the one on the ring."""
    road_map = load_map("roundabout")
    lanes, conflicts = road_map.roads.lanes, road_map.roads.conflicts
    entry = int(np.flatnonzero(lanes["control"] == YIELD_SIGN)[0])
    own = conflicts[lanes["first_conflict"][entry] :][: lanes["conflict_count"][entry]]
    merge = own[(own["kind"] == MERGE) & ~own["has_priority"] & ~own["large"]][0]
    ways = []
    for lane, s in ((entry, merge["enter"]), (int(merge["other"]), merge["other_enter"])):
        before, after = od.predecessors(road_map, lane)[0], od.successors(road_map, lane)[0]
        earlier = od.predecessors(road_map, before)[:1]
        way = [*earlier, before, lane, after]
        route = route_along(road_map, way, 0, 1)
        start = round(lanes["length"][way[:-2]].sum() + s) - 14
        ways.append(route_part(road_map, route, start, len(route.points)))
    route, theirs = ways if entering else ways[::-1]
    oblivious = impaired(personality={"miss_object": 1.0, "miss_sign": 1.0})
    stage = Stage(road_map, route, start_pose(route)._replace(speed=6.0))
    return stage.add(start_pose(theirs)._replace(speed=6.0), oblivious, way=theirs.lanes.tolist())


def one_lane():
    return straight(lanes=1, oncoming=1)
