"""Validates a Leaderboard agent's `sensors()`, and gives the blueprints that the Leaderboard would spawn."""

import math
import reprlib
from dataclasses import dataclass, field
from typing import Any

from hdsim.errors import InputError, suggest

MAP, SPEEDOMETER = "sensor.opendrive_map", "sensor.speedometer"  # the agent's process works these out itself
CAMERAS = tuple(f"sensor.camera.{name}" for name in ("rgb", "depth", "semantic_segmentation", "instance_segmentation"))
LIDAR, RADAR, GNSS, IMU = "sensor.lidar.ray_cast", "sensor.other.radar", "sensor.other.gnss", "sensor.other.imu"

# The Leaderboard fixes these, whatever the agent asks for.
_FIXED: dict[str, dict[str, float]] = {
    LIDAR: {
        "channels": 64,
        "range": 85,
        "upper_fov": 10,
        "lower_fov": -30,
        "rotation_frequency": 10,
        "points_per_second": 600_000,
        "atmosphere_attenuation_rate": 0.004,
        "dropoff_general_rate": 0.45,
        "dropoff_intensity_limit": 0.8,
        "dropoff_zero_intensity": 0.4,
    },
    RADAR: {"range": 100, "points_per_second": 1500},
    GNSS: {f"noise_{axis}_stddev": 5e-6 for axis in ("lat", "lon", "alt")},
    IMU: {f"noise_{part}_stddev_{axis}": 0.001 for part in ("accel", "gyro") for axis in "xyz"}
    | {"noise_accel_stddev_z": 0.015},
}
_LENS_OF_1_0 = {
    "lens_circle_multiplier": 3.0,
    "lens_circle_falloff": 3.0,
    "chromatic_aberration_intensity": 0.5,
    "chromatic_aberration_offset": 0,
}
_TYPES = (*CAMERAS, *_FIXED, SPEEDOMETER, MAP)


@dataclass(slots=True)
class SensorSpec:
    id: str | int
    type: str
    pose: list[float] | None = None  # x, y, z, pitch, yaw, roll on the vehicle; None if it is not an actor
    attributes: dict[str, str] = field(default_factory=dict)
    period: float = 0.0  # s between readings; 0 is every tick


def read_sensors(listed: Any, is_2x: bool) -> list[SensorSpec]:
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise InputError(f"sensors() returned {reprlib.repr(listed)}; it must return a list of dicts.")
    sensors = [_read(each, is_2x) for each in listed]
    ids = [sensor.id for sensor in sensors]
    if twice := [tag for tag in ids if ids.count(tag) > 1]:
        raise InputError(f"sensors() has the id '{twice[0]}' twice.")
    # The Leaderboard's queue stops reading once it has everything but the map.
    return sorted(sensors, key=lambda sensor: sensor.type != MAP)


def _read(spec: dict[str, Any], is_2x: bool) -> SensorSpec:
    tag, kind = spec.get("id"), spec.get("type")
    if not isinstance(tag, str | int):
        raise InputError(f"sensors() has {reprlib.repr(spec)}, which has no 'id'.")
    if kind not in _TYPES:
        raise InputError(f"Sensor '{tag}' has the unknown type '{kind}'. {suggest(str(kind), _TYPES)}")

    def number(key: str, default: float | None = None, positive: bool = False) -> float:
        value = spec.get(key, default)
        try:
            if math.isfinite(found := float(value)) and (found > 0.0 or not positive):  # type: ignore[arg-type]
                return found
        except (TypeError, ValueError, OverflowError):
            pass
        given = f"has {key} {reprlib.repr(value)}" if key in spec else f"has no '{key}'"
        raise InputError(f"Sensor '{tag}' {given}; it must be a number{' above 0' * positive}.")

    if kind == SPEEDOMETER:
        return SensorSpec(tag, kind)
    if kind == MAP:
        return SensorSpec(tag, kind, period=1.0 / number("reading_frequency", 1.0, positive=True))
    values = dict(_FIXED.get(kind, {}))
    if kind in CAMERAS:
        width, height, fov = (number(key, positive=True) for key in ("width", "height", "fov"))
        values = {"image_size_x": int(width), "image_size_y": int(height), "fov": fov}
        if kind == CAMERAS[0] and not is_2x:
            values |= _LENS_OF_1_0
    elif kind == RADAR:
        for key in ("horizontal_fov", "vertical_fov"):
            values[key] = number("fov" if "fov" in spec and key not in spec else key, positive=True)
    pose = [number(key, 0.0) for key in ("x", "y", "z", "pitch", "yaw", "roll")]
    return SensorSpec(tag, kind, pose, {name: str(value) for name, value in values.items()})
