"""Types that go by the geometry of the contact, and by who moved."""

import cmath
import math
from functools import cache

import numpy as np
import pytest

from hdsim.roads.builtin.alignment import Alignment, Piece
from hdsim.roads.builtin.alignment import Pose as Place
from hdsim.roads.builtin.layout import DRIVING, Layout, Section
from hdsim.roads.builtin.writer import opendrive
from hdsim.roads.load import map_from_text
from hdsim.roads.tables import CROSS
from hdsim.routes.subroute import route_part
from hdsim.stack.control import Control
from hdsim_sim.ego import start_pose
from support import opendrive as od
from support.scenes import (
    CAR,
    TRUCK,
    Scene,
    approaching,
    blind,
    crossroads,
    east,
    lane_at,
    route_along,
    straight,
    through,
)

MOTORCYCLE = CAR._replace(kind="motorcycle", length=2.2, width=0.8, wheelbase=1.5)
MOUTH = 16.0  # m


def on_road(start, stack=None):
    road_map = straight(lanes=2, oncoming=1)
    route = route_along(road_map, [lane_at(road_map, 100.0, 0.0)], 90)
    return Scene(road_map, route, stack or blind(start.speed), start)


def crash_type(scene):
    (crash,) = [event for event in scene.run(12).events("collision") if 0 in event["actors"]]
    return crash["type"]


def steering(scene, route, actor, speed):
    """The angle that keeps an actor on a route."""
    own = scene.actor(actor)
    here, line = complex(own["x"], own["y"]), route.points[:, 0] + 1j * route.points[:, 1]
    aim = (line[min(np.abs(line - here).argmin() + round(2 + 0.3 * speed), len(line) - 1)] - here) / cmath.exp(
        1j * own["heading"]
    ) + 0.5 * CAR.wheelbase
    return math.atan(2.0 * CAR.wheelbase * aim.imag / abs(aim) ** 2)


def meet(road_map, own, theirs, speeds=(7.0, 7.0), body=CAR):
    """Two who keep to their routes, and respond to nothing."""
    scene = Scene(
        road_map,
        own,
        lambda frame: Control(steer=steering(scene, own, 0, speeds[0])),
        start_pose(own)._replace(speed=speeds[0]),
    )
    other = scene.add(start_pose(theirs)._replace(speed=speeds[1]), None, body)
    for _ in scene.ticks(8.0):
        if scene.events("collision"):
            break
        scene.drive(other, steer=steering(scene, theirs, other, speeds[1]))
    return scene.events("collision")[0]["type"]


@pytest.mark.parametrize(("x", "speed"), [(95.8, 12.0), (90.0, 14.0), (113.0, 6.0)])
def test_a_neighbour_who_clips_the_stacks_tail_has_cut_in(x, speed):
    scene = on_road(east(100.0, 12.0))
    scene.add(east(x, speed, y=-3.5)._replace(heading=0.57 / speed), None)
    assert crash_type(scene) == "cut_in"


def test_one_who_changes_lane_and_then_runs_into_the_stack_strikes_it_from_behind():
    scene = on_road(east(100.0, 8.0))
    scene.add(east(72.0, 16.0, y=-3.5)._replace(heading=0.07), None)
    assert crash_type(scene) == "struck_from_behind"


@pytest.mark.parametrize(
    ("y", "x", "speed"), [(-0.9, 110.0, 15.0), (-0.9, 106.0, 20.0), (-1.1, 111.0, 18.0), (0, 122.0, 15.0)]
)
def test_a_stack_that_changes_lane_into_a_truck(y, x, speed):
    scene = on_road(east(100.0, 22.0, y=y)._replace(heading=-0.035))
    scene.add(east(x, speed, y=-3.5), None, TRUCK)
    assert crash_type(scene) == "own_lane_change"


def test_a_follower_who_swerves_too_late_still_strikes_from_behind():
    scene = on_road(east(100.0), lambda frame: Control())
    follower = scene.add(east(65.0, 10.0), None)
    scene.run(1.8).drive(follower, steer=-0.028)
    assert crash_type(scene) == "struck_from_behind"


def test_a_stack_that_turns_off_is_struck_from_behind_by_its_follower():
    road_map = crossroads()
    own, theirs = route_along(road_map, through(road_map, "WS"), 90), route_along(road_map, through(road_map, "WE"), 68)
    assert meet(road_map, own, theirs, (4.0, 9.0), MOTORCYCLE) == "struck_from_behind"


def test_a_stack_that_turns_across_its_neighbour_has_moved_over():
    road_map = crossroads()
    route = route_along(road_map, through(road_map, "WS"), 85)
    scene = Scene(road_map, route, lambda frame: Control(steer=steering(scene, route, 0, 5.0)), approaching("W", 15, 5))
    beside = approaching("W", 16.0, 5.0)
    scene.add(beside._replace(y=beside.y - 2.0), None, MOTORCYCLE)
    assert crash_type(scene) == "own_lane_change"


@cache
def fork(left, right):
    """A road from the west that parts in two, so many degrees to each side."""
    layout, section = Layout("fork"), [Section(0.0, (DRIVING,), (DRIVING,))]
    junction, ends = layout.junction(), []
    for degrees in (180.0, left, -right):
        heading = math.radians(degrees)
        start = Place(MOUTH * cmath.exp(1j * heading), heading)
        ends.append(layout.road(Alignment(start, [Piece(80.0)]), section, 50).start)
    for source in ends:
        for target in ends:
            if source is not target and ends[0] in (source, target):
                layout.connect(junction, source, target)
    return map_from_text(opendrive(layout), layout.name, "map")


@pytest.mark.parametrize("stack_crosses", [True, False])
@pytest.mark.parametrize("angles", [(25, 25), (10, 40), (0, 40), (40, 10)])
def test_a_turn_across_the_path_at_a_y_junction(angles, stack_crosses):
    road_map = fork(*angles)
    lanes, conflicts, routes = road_map.roads.lanes, road_map.roads.conflicts, []
    for lane in np.flatnonzero(lanes["junction"] >= 0).tolist():
        zones = conflicts[lanes["first_conflict"][lane] :][: lanes["conflict_count"][lane]]
        for zone in zones[(zones["kind"] == CROSS) & ~zones["large"]]:
            route = route_along(road_map, [*od.predecessors(road_map, lane), lane, *od.successors(road_map, lane)], 0)
            routes.append(route_part(road_map, route, round(55 + (zone["enter"] + zone["leave"]) / 2), 999))
    assert len(routes) == 2
    assert meet(road_map, *routes[:: 1 if stack_crosses else -1]) == "turn_across_path"
