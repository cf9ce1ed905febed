"""Vehicle lights in CARLA: sets those of hdsim's drivers, and reads the indicators of external actors."""

from typing import Any

import numpy as np

from hdsim.engine.state import WRECK
from hdsim.jit import Table
from hdsim.roads.tables import LEFT, RIGHT

DARK = 100.0  # m of visibility, below which headlights are on
BRAKE_LIGHTS = 0.05  # of the pedal
READ_EVERY = 0.2  # s; vehicle lights are not in a snapshot, so reading them costs a call


class VehicleLights:
    def __init__(self, carla: Any, world: Any, capacity: int, visibility: float) -> None:
        self._carla, self._world, self._flags = carla, world, carla.VehicleLightState
        self._always = int(self._flags.Position) | int(self._flags.LowBeam) if visibility < DARK else 0
        self._left, self._right = int(self._flags.LeftBlinker), int(self._flags.RightBlinker)
        self._sent = np.zeros(capacity, int)
        self._read_at = -READ_EVERY
        self._theirs: dict[int, int] = {}

    def forget(self, slot: int) -> None:
        self._sent[slot] = 0

    def changes(self, actors: Table, actuators: Table, slots: Table, carla_ids: Table) -> list[Any]:
        """The commands for the vehicles in `slots` whose lights have changed. The other arrays are by slot."""
        side, wrecked = actors["command"]["indicator"][slots], actors["status"][slots] == WRECK
        wanted = (
            self._left * ((side == LEFT) | wrecked)
            + self._right * ((side == RIGHT) | wrecked)
            + int(self._flags.Brake) * (actuators["brake"][slots] > BRAKE_LIGHTS)
            + int(self._flags.Reverse) * actuators["reverse"][slots]
            + self._always
        )
        changed = wanted != self._sent[slots]
        self._sent[slots] = wanted
        states = map(self._flags, wanted[changed].tolist())
        return list(map(self._carla.command.SetVehicleLightState, carla_ids[slots[changed]].tolist(), states))

    def indicated(self, t: float, carla_ids: Table) -> list[int]:
        """The side that each vehicle indicates. Hazard lights are neither."""
        if t - self._read_at >= READ_EVERY - 1e-6:
            self._read_at, self._theirs = t, dict(self._world.get_vehicles_light_states())
        lit = (int(self._theirs.get(number, 0)) for number in carla_ids.tolist())
        return [LEFT * bool(state & self._left) + RIGHT * bool(state & self._right) for state in lit]
