"""The server's actors as clients see them, and the transforms of attached actors."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdsim.jit import Floats
from hdsim_carla.server.blueprints import semantic_tags
from hdsim_carla.server.tables import ALIVE, STATE_BYTES
from hdsim_carla.server.values import Description, Physics, Transform, Vector

NOTHING = (0.0, 0.0, 0.0)
ORIGIN = (NOTHING, NOTHING)
_STILL = struct.Struct(f"<IB6f{STATE_BYTES - 29}x")


@dataclass(eq=False)
class Actor:
    id: int
    description: Description
    centre: Vector = NOTHING  # of its box, in its own frame
    extent: Vector = NOTHING
    slot: int | None = None  # in the engine, if it has a body there
    transform: Transform = ORIGIN  # of one that has none, as of the last frame
    parent: "Actor | None" = None
    mount: Transform = ORIGIN  # in the parent's frame
    signal: int | None = None  # of a traffic light
    physics: Physics | None = None  # of a vehicle
    token: bytes = b""  # of a sensor's stream
    fixed: bool = False  # part of the map, or the spectator: it cannot be destroyed

    @property
    def type(self) -> str:
        return self.description.id

    def attribute(self, name: str) -> str:
        return next(value for key, _, value in self.description.attributes if key == name)

    def box(self) -> Any:
        return self.centre, self.extent, NOTHING, self.id

    def on_the_wire(self) -> Any:
        parent = self.parent.id if self.parent else 0
        return self.id, parent, self.description, self.box(), semantic_tags(self.type), self.token

    def still_state(self) -> bytes:
        """The snapshot row of an actor that has no body."""
        return _STILL.pack(self.id, ALIVE, *self.transform[0], *self.transform[1])


def axes(rotation: Vector) -> Floats:
    """The (3, 3) rotation matrix, whose columns are forward, right and up."""
    cp, cy, cr = (math.cos(math.radians(angle)) for angle in rotation)  # of pitch, yaw and roll
    sp, sy, sr = (math.sin(math.radians(angle)) for angle in rotation)
    return np.array(
        [
            [cp * cy, cy * sp * sr - sy * cr, -cy * sp * cr - sy * sr],
            [cp * sy, sy * sp * sr + cy * cr, cy * sr - sy * sp * cr],
            [sp, -cp * sr, cp * cr],
        ]
    )


def mounted(parent: Transform, mount: Transform) -> Transform:
    """The transform in the world of an actor that is attached at `mount` in its parent's frame."""
    if mount == ORIGIN:
        return parent
    turn = axes(parent[1])
    x, y, z = (turn @ mount[0] + parent[0]).tolist()
    forward, right, up = (turn @ axes(mount[1])).T.tolist()
    pitch = math.atan2(forward[2], math.hypot(forward[0], forward[1]))
    yaw, roll = math.atan2(forward[1], forward[0]), math.atan2(-right[2], up[2])
    return (x, y, z), (math.degrees(pitch), math.degrees(yaw), math.degrees(roll))
