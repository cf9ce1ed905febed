"""The server's collision, GNSS and IMU sensor models, with their noise."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from hdsim.geometry import clamp
from hdsim.jit import Floats
from hdsim_carla.server.blueprints import COLLISION, GNSS, IMU
from hdsim_carla.server.protocol import COLLISION_DATA, GNSS_DATA, IMU_DATA, Refusal, Vector
from hdsim_carla.server.world import Actor, Contact, ServerWorld, axes

EARTH = 0.9996 * 6378137.0  # m; the sphere of the 0.9.16 client's transverse Mercator
USUAL_REFERENCE = {"lat_0": 42.0, "lon_0": 2.0}  # degrees, for a map that gives none
_GEO_REFERENCE = re.compile(r"<geoReference>(.{0,2000}?)</geoReference>", re.DOTALL)


def geo_reference(opendrive: str) -> tuple[float, float]:
    """Latitude and longitude of the map's origin, in degrees."""
    text = found[1] if (found := _GEO_REFERENCE.search(opendrive)) else ""
    given = dict(re.findall(r"\+(lat_0|lon_0)=([-+]?\d+\.?\d*(?:[eE][-+]?\d\d?)?)", text))
    angles = given if len(given) == 2 else USUAL_REFERENCE
    return float(angles["lat_0"]), float(angles["lon_0"])


def geolocation(reference: tuple[float, float], location: Vector) -> Vector:
    """Latitude, longitude and altitude, as the client's `Map.transform_to_geolocation` has it."""
    x, y, z = location
    across, along = clamp(x / EARTH, -10.0, 10.0), y / EARTH + math.radians(reference[0])
    latitude = math.asin(math.sin(along) / math.cosh(across))
    return math.degrees(latitude), reference[1] + math.degrees(math.atan2(math.sinh(across), math.cos(along))), z


def _number(actor: Actor, name: str) -> float:
    text = actor.attribute(name)
    try:
        if abs(float(text)) < 1e12:
            return float(text)
    except ValueError:
        pass
    raise Refusal(f"Spawn failed because {name} of {actor.type} is '{text}', which is not a usable number")


class Sensor:
    """A collision, GNSS or IMU sensor, whose messages go to one stream."""

    def __init__(self, actor: Actor, world: ServerWorld, reference: tuple[float, float]) -> None:
        self.actor, self.stream, self._world, self._reference = actor, 0, world, reference
        self._period, self._waited = _number(actor, "sensor_tick"), math.inf
        self._velocity: Floats | None = None
        self._bias = self._spread = np.zeros(0)
        if actor.type == GNSS:
            self._bias = self._numbers("noise_{}_bias", "lat lon alt")
            self._spread = self._numbers("noise_{}_stddev", "lat lon alt")
        elif actor.type == IMU:
            self._bias = np.concatenate([np.zeros(3), self._numbers("noise_gyro_bias_{}")])
            self._spread = np.concatenate([self._numbers(f"noise_{what}_stddev_{{}}") for what in ("accel", "gyro")])
        self._rng = np.random.default_rng(abs(int(_number(actor, "noise_seed"))) if len(self._bias) else 0)

    def _numbers(self, pattern: str, names: str = "x y z") -> Floats:
        return np.array([_number(self.actor, pattern.format(name)) for name in names.split()])

    def read(self, contacts: list[Contact], seconds: float, gravity: float) -> Iterator[tuple[int, Any]]:
        """The kind and the data of each message of this frame. `seconds` is since the last."""
        parent, actors = self.actor.parent, self._world.actors
        if self.actor.type == GNSS and self._is_due(seconds):
            yield GNSS_DATA, self._noisy(geolocation(self._reference, self.actor.transform[0]))
        elif self.actor.type == IMU:
            reading = self._read_imu(seconds, gravity)
            if self._is_due(seconds):
                yield IMU_DATA, reading
        elif self.actor.type == COLLISION and parent:
            for one, two, x, y in contacts:
                other, sign = (two, 1.0) if one == parent.id else (one, -1.0)
                if parent.id in (one, two) and (struck := actors.get(other) if other else self._world.kerb):
                    yield COLLISION_DATA, (parent.on_the_wire(), struck.on_the_wire(), (sign * x, sign * y, 0.0))

    def _is_due(self, seconds: float) -> bool:
        self._waited += seconds
        if self._waited < self._period - 1e-6:
            return False
        self._waited = 0.0
        return True

    def _noisy(self, values: Any) -> list[float]:
        return (self._bias + values + self._spread * self._rng.standard_normal(len(self._spread))).tolist()

    def _read_imu(self, seconds: float, gravity: float) -> Any:
        """Acceleration, angular velocity and compass. Call it every frame, since it differentiates the velocity."""
        velocity, yaw_rate = self._motion()
        accel = (velocity - (velocity if self._velocity is None else self._velocity)) / seconds
        self._velocity, rotation = velocity, self.actor.transform[1]
        accel[2] += gravity
        turn = axes(rotation)
        values = self._noisy(np.concatenate([accel @ turn, yaw_rate * turn[2]]))
        return values[:3], values[3:], math.radians(rotation[1] + 90.0) % math.tau  # north is towards -y

    def _motion(self) -> tuple[Floats, float]:
        """The sensor's velocity in the world, and its yaw rate in rad/s. It may be on a body by way of other actors."""
        carrier = self.actor
        while carrier.parent:
            carrier = carrier.parent
        if carrier.slot is None:
            return np.zeros(3), 0.0
        state, (x, y, _) = self._world.state_of(carrier), self.actor.transform[0]
        rate = math.radians(state.wz)
        return np.array([state.vx - rate * (y - state.y), state.vy + rate * (x - state.x), state.vz], float), rate
