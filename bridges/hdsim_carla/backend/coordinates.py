"""Converts poses to and from CARLA's frame: left-handed, in degrees, with origins off the centres of boxes."""

import math
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.jit import Floats


class Offset(NamedTuple):
    """From an actor's origin to the middle of its box's floor, in metres."""

    ahead: float
    right: float
    up: float


def raw_state(state: Any) -> tuple[float, ...]:
    """x, y, z, yaw, vx and vy from an actor's snapshot, in CARLA's frame."""
    transform, velocity = state.get_transform(), state.get_velocity()
    at = transform.location
    return at.x, at.y, at.z, transform.rotation.yaw, velocity.x, velocity.y


def our_states(raw: Floats, offsets: Floats) -> dict[str, Floats]:
    """States of box centres in hdsim's frame, from (n, 6) raw states and (n, 3) offsets."""
    (x, y, z, yaw, vx, vy), (ahead, right, up) = raw.T, offsets.T
    cos, sin = np.cos(np.radians(yaw)), np.sin(np.radians(yaw))
    x, y = x + ahead * cos - right * sin, y + ahead * sin + right * cos
    return {"x": x, "y": -y, "z": z + up, "heading": np.arctan2(-sin, cos), "vx": vx, "vy": -vy}


def pose_of(state: Any, offset: Offset) -> Pose:
    ours = our_states(np.array([raw_state(state)]), np.array([offset]))
    x, y, z, heading, vx, vy = (float(values[0]) for values in ours.values())
    return Pose(x, y, z, heading, vx * math.cos(heading) + vy * math.sin(heading))


def transform_of(carla: Any, pose: Pose, offset: Offset, lift: float = 0.0, grade: float = 0.0) -> Any:
    """`grade` is the rise for each metre ahead."""
    cos, sin = math.cos(pose.heading), -math.sin(pose.heading)
    x, y = pose.x - offset.ahead * cos + offset.right * sin, -pose.y - offset.ahead * sin - offset.right * cos
    at = carla.Location(x, y, pose.z - offset.up + lift)
    return carla.Transform(at, carla.Rotation(pitch=math.degrees(math.atan(grade)), yaw=-math.degrees(pose.heading)))


def velocity_of(carla: Any, pose: Pose) -> Any:
    return carla.Vector3D(pose.speed * math.cos(pose.heading), -pose.speed * math.sin(pose.heading), 0.0)
