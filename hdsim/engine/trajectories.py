"""Trajectory following: scripted actors go through given poses, one for each tick, whatever their controls say."""

import math
from typing import NamedTuple

import numpy as np

from hdsim.engine.state import ACTIVE, World
from hdsim.geometry import clamp
from hdsim.jit import Record, Table, joined, kernel, rare_kernel, record, table

JUMP_SPEED = 15.0  # m/s by which a step must exceed the actor's speed to count as a jump, which sweeps nobody aside

GOAL = record(*((name, "f8") for name in ("x", "y", "z", "heading", "speed")))
CURSOR = record(
    ("released", "i8"),  # not 0: it keeps to no trajectory any more, not even a later one
    ("actor", "i4"),  # the id for which the rest holds; a slot is reused
    ("tick", "i4"),  # in which the actor sets off for its first pose
    ("first", "i4"),  # row of that pose
    ("count", "i4"),
)


class Trajectories(NamedTuple):
    used: Table  # one number: the rows of `poses` in use
    cursors: Table  # CURSOR, by slot
    poses: Table  # GOAL


def new_trajectories(capacity: int) -> Trajectories:
    return Trajectories(table(1, "i8"), table(capacity, CURSOR), table(0, GOAL))


def with_trajectory(
    trajectories: Trajectories, slot: int, actor: int, tick: int, poses: list[tuple[float, ...]]
) -> Trajectories:
    """Give an actor poses of x, y, z, heading and speed, in place of any that it has. The arrays may have to grow."""
    first, cursor = int(trajectories.used[0]), trajectories.cursors[slot]
    if cursor["released"] and cursor["actor"] == actor:
        return trajectories
    if (last := first + len(poses)) > len(trajectories.poses):
        trajectories = trajectories._replace(poses=joined([trajectories.poses, table(last + 256, GOAL)], GOAL))
    trajectories.poses[first:last], trajectories.used[0] = np.array(poses, GOAL), last
    trajectories.cursors[slot] = False, actor, tick, first, len(poses)
    return trajectories


def release_from_trajectory(trajectories: Trajectories, slot: int, actor: int) -> None:
    trajectories.cursors[slot] = True, actor, 0, 0, 0


@kernel
def set_goals(world: World, trajectories: Trajectories) -> None:
    """Say of each actor whether the coming step takes it to a given pose, and to which."""
    clock = world.clock[0]
    for slot in range(clock.slots_used if trajectories.used[0] else 0):
        actor, cursor = world.actors[slot], trajectories.cursors[slot]
        done = clock.tick - cursor.tick
        actor.has_goal = cursor.actor == actor.id and 0 <= done < cursor.count and actor.status == ACTIVE
        if actor.has_goal:
            pose = trajectories.poses[cursor.first + done]
            actor.goal_x, actor.goal_y, actor.goal_z = pose.x, pose.y, pose.z
            actor.goal_heading, actor.goal_speed = pose.heading, pose.speed


@rare_kernel
def move_to_goal(actor: Record, dt: float) -> None:
    vehicle = actor.vehicle
    cos, sin, speed = math.cos(float(actor.goal_heading)), math.sin(float(actor.goal_heading)), float(actor.goal_speed)
    actor.vx, actor.vy = (actor.goal_x - actor.x) / dt, (actor.goal_y - actor.y) / dt
    actor.accel = (speed - actor.speed) / dt
    actor.yaw_rate = math.atan2(sin * actor.cos - cos * actor.sin, cos * actor.cos + sin * actor.sin) / dt
    if math.sqrt(actor.vx * actor.vx + actor.vy * actor.vy) > max(abs(speed), abs(actor.speed)) + JUMP_SPEED:
        actor.vx, actor.vy, actor.accel, actor.yaw_rate, actor.lane = speed * cos, speed * sin, 0.0, 0.0, -1
    if speed != 0.0:
        steer = math.atan(vehicle.wheelbase * actor.yaw_rate / speed)
        actor.steer = clamp(steer, -vehicle.max_steer, vehicle.max_steer)
    actor.x, actor.y, actor.z, actor.speed = actor.goal_x, actor.goal_y, actor.goal_z, speed
    actor.cos, actor.sin, actor.heading = cos, sin, math.atan2(sin, cos)
