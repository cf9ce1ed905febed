"""The built-in stacks `basic` and `careful`: an object tracker in front of the human drivers' controller.

They are given a FRAME (one observation), the lane graph and their route, which is what a user's stack gets too.
"""

import math
from dataclasses import replace

import numpy as np

from hdsim.engine.dynamics import waited_for
from hdsim.engine.kinds import PEDESTRIAN
from hdsim.engine.step import TIME_TOLERANCE
from hdsim.jit import Ints, Record, Table, entry, kernel, record
from hdsim.jit.by_reference import by_reference
from hdsim.roads.locate import find_lane, track_lane
from hdsim.roads.tables import FAR, GREEN, UNCONTROLLED, Roads
from hdsim.stack.frame import MAX_OBJECTS, signal_key
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.controller.control import control, localise
from hdsim_drivers.controller.navigation import feed_legs
from hdsim_drivers.controller.speed import AT_REST
from hdsim_drivers.controller.state import CONTROLLER_STATE, blank_controller_state
from hdsim_drivers.perception.attention import IGNORED, direct_attention, notice, rank_of
from hdsim_drivers.scene import MAX_SIGNS, SCENE, coast, describe, slide
from hdsim_drivers.stacks.reversing import reverse

PLAN_SECONDS = 0.1
ACCEL_SMOOTHING = 0.3  # s
STANDING = 0.25  # m/s; above what sensor noise usually shows for a standing vehicle
REVERSING = 0.5  # m/s backwards, from which a track is taken to be reversing

# Every constant is spelled out, so that fitting the human drivers does not move these stacks.
_BASIC = Constants(
    time_gap=1.5,
    standstill_gap=2.5,
    accel=2.0,
    comfortable_brake=2.2,
    stopping_brake=1.8,
    cornering=2.5,
    junction_speed=14.0,
    gap_margin=1.5,
    anticipation=0.0,
    trusted_brake=3.2,
    side_margin=0.3,
    drift_horizon=1.5,
    overtaking_gain=FAR,
    screen_height=1.9,
    wariness=0.0,
    side_clearance=0.0,
    signal_horizon=0.0,
)
_CAREFUL = replace(
    _BASIC,
    time_gap=2.2,
    standstill_gap=3.0,
    comfortable_brake=1.7,
    stopping_brake=1.4,
    cornering=2.0,
    junction_speed=10.0,
    gap_margin=2.5,
    anticipation=1.0,
    trusted_brake=2.4,
    side_margin=0.5,
    drift_horizon=2.5,
    screen_height=1.3,
    wariness=1.0,
)
BUILTIN_STACKS = {"basic": (_BASIC, 1.5), "careful": (_CAREFUL, 3.0)}  # with the seconds for which a lost track is kept

_TRACK_NUMBERS = "x y z cos sin vx vy speed accel length width height s d standing waiting seen_at"
TRACK = record(
    *((name, "f8") for name in _TRACK_NUMBERS.split()),
    ("id", "i4"),
    ("lane", "i4"),
    ("kind", "i1"),
    ("indicator", "i1"),
    ("hazards", "?"),
)

PLANNER = record(
    ("controller", CONTROLLER_STATE),
    ("scene", SCENE),
    ("tracks", TRACK, (2 * MAX_OBJECTS,)),
    ("memory", "f8"),  # s for which a lost track is kept
    ("reaction", "f8"),  # s by which it knows its frames to be out of date
    ("tracked_at", "f8"),
    ("track_count", "i4"),
)


def route_legs(roads: Roads, lanes: Ints) -> Ints:
    """The route as legs: its last lane in each bundle of parallel lanes."""
    sideways = (roads.lanes["left"][lanes[:-1]] == lanes[1:]) | (roads.lanes["right"][lanes[:-1]] == lanes[1:])
    return np.ascontiguousarray(lanes[np.append(~sideways, True)], np.int32)


def reset_planner(planner: Record, constants: Constants, memory: float, sight: float, grip: float) -> None:
    """Prepare a zeroed PLANNER. `sight` and `grip` are what its sensors and tyres are rated for in this weather."""
    blank_controller_state(planner["controller"], constants)
    planner["controller"]["routed"], planner["tracked_at"], planner["memory"] = True, -PLAN_SECONDS, memory
    planner["scene"]["sight"], planner["scene"]["grip"] = sight, grip


@kernel
def _update_track(planner: Record, seen: Record, t: float) -> None:
    index = 0
    while index < planner.track_count and planner.tracks[index].id != seen.id:
        index += 1
    if index == len(planner.tracks):
        return
    track = planner.tracks[index]
    cos, sin = math.cos(seen.heading), math.sin(seen.heading)
    speed = math.copysign(math.sqrt(seen.vx * seen.vx + seen.vy * seen.vy), seen.vx * cos + seen.vy * sin + REVERSING)
    if index == planner.track_count:
        planner.track_count += 1
        track.id, track.lane, track.accel, track.standing, track.waiting = seen.id, -1, 0.0, 0.0, 0.0
    else:
        age = t - track.seen_at
        track.accel += ((speed - track.speed) / age - track.accel) * age / (age + ACCEL_SMOOTHING)
    track.x, track.y, track.z, track.cos, track.sin = seen.x, seen.y, seen.z, cos, sin
    track.vx, track.vy, track.speed, track.seen_at = seen.vx, seen.vy, speed, t
    track.length, track.width, track.height = seen.length, seen.width, seen.height
    track.kind, track.indicator, track.hazards = seen.kind, seen.indicator, seen.hazards


@kernel
def track_objects(roads: Roads, planner: Record, frame: Record) -> None:
    elapsed, planner.tracked_at = frame.t - planner.tracked_at, frame.t
    for index in range(frame.object_count):
        _update_track(planner, frame.objects[index], frame.t)
    index = 0
    while index < planner.track_count:
        track = planner.tracks[index]
        if frame.t - track.seen_at > planner.memory:
            planner.track_count -= 1
            planner.tracks[index] = planner.tracks[planner.track_count]
            continue
        if track.seen_at < frame.t:
            track.x += track.vx * elapsed
            track.y += track.vy * elapsed
        track.standing = track.standing + elapsed if abs(track.speed) < STANDING else 0.0
        track.waiting = waited_for(track.waiting, track.speed, elapsed)
        if track.kind != PEDESTRIAN:
            track_lane(roads, track)
        index += 1


@kernel
def _read_signals(roads: Roads, controller: Record, frame: Record, scene: Record) -> None:
    scene.sign_count = 0
    for index in range(controller.path.count):
        number = controller.path.lanes[index]
        lane = roads.lanes[number]
        if lane.control == UNCONTROLLED or scene.sign_count == MAX_SIGNS:
            continue
        key = signal_key(roads, number)
        for row in range(frame.signal_count):
            if signal_key(roads, frame.signals[row].lane) == key:
                sign = scene.signs[scene.sign_count]
                sign.lane, sign.signal, sign.control = number, lane.signal, lane.control
                sign.state = frame.signals[row].state if lane.signal >= 0 else GREEN
                scene.sign_count += 1
                break


@kernel
def _build_scene(roads: Roads, frame: Record, legs: Ints, planner: Record, scratch: Record, attention: Record) -> None:
    controller, scene, ego = planner.controller, planner.scene, frame.ego
    scene.standing = scene.standing + frame.t - scene.t if abs(ego.speed) < AT_REST else 0.0
    scene.waiting = waited_for(scene.waiting, ego.speed, frame.t - scene.t)
    scene.t, scene.x, scene.y, scene.z, scene.speed = frame.t, ego.x, ego.y, ego.z, ego.speed
    scene.cos, scene.sin = math.cos(ego.heading), math.sin(ego.heading)
    if controller.leg_count < min(len(legs) - controller.legs_done, len(controller.legs)):
        feed_legs(controller, legs)
    if controller.path.count == 0:
        localise(roads, scene, controller, scratch)
    scene.fresh = frame.t + TIME_TOLERANCE >= planner.tracked_at + PLAN_SECONDS
    if not scene.fresh:
        return
    scene.seen_at = frame.t
    track_objects(roads, planner, frame)
    direct_attention(roads, controller, ego.speed, attention)
    for index in range(planner.track_count):
        track = planner.tracks[index]
        group, rank = rank_of(roads, controller, attention, scene, track, track.hazards)
        if group != IGNORED:
            notice(attention, index, group, rank)
    scene.count = attention.count
    for index in range(attention.count):
        track = planner.tracks[attention.noticed[index].index]
        seen = scene.objects[index]
        describe(roads, seen, track, frame.t - planner.reaction, track.hazards)
        if planner.reaction > 0.0:
            onward, sideways = coast(seen, frame.t)
            slide(roads, seen, onward, sideways)
    _read_signals(roads, controller, frame, scene)


@kernel
def step_planner(
    roads: Roads, frame: Record, legs: Ints, planner: Record, work: Record, dt: float, command: Record
) -> None:
    """One tick of a built-in stack: build its scene from the frame, and write `command`. `work` is a WORKSPACE."""
    _build_scene(roads, frame, legs, planner, work.scratch, work.attention)
    if planner.controller.set_speed < 0.0:
        reverse(planner, frame.ego, command)
    else:
        control(roads, planner.scene, planner.controller, work.scratch, dt, command)


@entry
def step_planner_alone(
    roads: Roads, frames: Table, legs: Ints, planners: Table, workspaces: Table, dt: float, commands: Table
) -> None:
    """`step_planner` outside the simulation loop. Each table has one row. With no frame, it is only compiled."""
    if len(frames) > 0:
        step_planner(by_reference(roads), frames[0], legs, planners[0], workspaces[0], dt, commands[0])


@entry
def locate(roads: Roads, bodies: Table) -> None:
    for index in range(len(bodies)):
        find_lane(by_reference(roads), bodies[index])
