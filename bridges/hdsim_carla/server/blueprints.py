"""The server's blueprint library, under CARLA's ids and with its attributes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hdsim_carla.server.actor_models import MODELS, ActorModel
from hdsim_carla.server.values import Description

BOOL, INT, FLOAT, STRING, COLOUR = range(1, 6)
COLLISION, GNSS, IMU, LANE_INVASION = (f"sensor.other.{name}" for name in ("collision", "gnss", "imu", "lane_invasion"))

_COLOURS = ("17,37,103", "200,200,200", "20,20,20", "140,20,20", "255,255,255")
_BASE_TYPES = {"cyclist": "bicycle"}
_LABELS = {"car": 14, "van": 14, "truck": 15, "bus": 16, "motorcycle": 18, "cyclist": 19, "pedestrian": 12}
_DYNAMIC = 21


class Attribute(NamedTuple):
    name: str
    type: int
    value: str
    recommended: tuple[str, ...]
    modifiable: bool
    restricted: bool = False


def _fixed(name: str, value: bool | int | str) -> Attribute:
    kind = BOOL if isinstance(value, bool) else INT if isinstance(value, int) else STRING
    return Attribute(name, kind, str(value).lower(), (), False)


def _choice(name: str, kind: int, *values: str) -> Attribute:
    return Attribute(name, kind, values[0], values, True)


def _numbers(**defaults: float) -> list[Attribute]:
    return [_choice(name, INT if isinstance(value, int) else FLOAT, str(value)) for name, value in defaults.items()]


def _vehicle(model: ActorModel) -> list[Attribute]:
    two_wheels = model.kind in ("motorcycle", "cyclist")
    return [
        _choice("role_name", STRING, "autopilot", "scenario", "ego_vehicle"),
        _choice("color", COLOUR, *_COLOURS),
        _choice("sticky_control", BOOL, "true"),
        _choice("terramechanics", BOOL, "false"),
        *([_choice("driver_id", INT, "0", "1", "2")] if two_wheels else []),
        _fixed("object_type", ""),
        _fixed("base_type", _BASE_TYPES.get(model.kind, model.kind)),
        _fixed("special_type", model.special),
        _fixed("number_of_wheels", 2 if two_wheels else 4),
        _fixed("generation", model.generation),
        _fixed("has_dynamic_doors", False),
        _fixed("has_lights", model.kind != "cyclist"),
    ]


def _walker(model: ActorModel) -> list[Attribute]:
    return [
        _choice("role_name", STRING, "pedestrian"),
        _choice("is_invincible", BOOL, "true"),
        _choice("speed", FLOAT, "0.0", *(("1.1", "2.0") if model.special else ("1.7", "4.0"))),
        _fixed("age", model.special or "adult"),
        _fixed("gender", "other"),
        _fixed("generation", model.generation),
    ]


def _prop(model: ActorModel) -> list[Attribute]:
    size = "small" if model.length < 1.0 else "medium" if model.length < 2.0 else "big"
    return [_choice("role_name", STRING, "prop"), _fixed("size", size)]


def _floats(names: str) -> list[Attribute]:
    return _numbers(**dict.fromkeys(names.split(), 0.0))


_CAMERA = [
    *_numbers(image_size_x=800, image_size_y=600, fov=90.0, gamma=2.2),
    *_floats("lens_circle_multiplier lens_circle_falloff lens_k lens_kcube lens_x_size lens_y_size"),
    *_floats("chromatic_aberration_intensity chromatic_aberration_offset motion_blur_intensity"),
    _choice("enable_postprocess_effects", BOOL, "true"),
]
_LIDAR = [
    *_numbers(channels=32, range=10.0, points_per_second=56000, rotation_frequency=10.0, horizontal_fov=360.0),
    *_floats("upper_fov lower_fov atmosphere_attenuation_rate noise_stddev"),
    *_floats("dropoff_general_rate dropoff_intensity_limit dropoff_zero_intensity"),
]
_CAMERAS = ("rgb", "depth", "semantic_segmentation", "instance_segmentation", "normals", "optical_flow", "dvs")

_SERVED_SENSORS = {
    COLLISION: [],
    LANE_INVASION: [],  # the client works it out
    GNSS: _numbers(noise_seed=0)
    + _floats(" ".join(f"noise_{axis}_{what}" for axis in ("lat", "lon", "alt") for what in ("bias", "stddev"))),
    IMU: _numbers(noise_seed=0)
    + _floats(
        " ".join(f"noise_{what}_{axis}" for what in ("accel_stddev", "gyro_stddev", "gyro_bias") for axis in "xyz")
    ),
}
# These sensors are listed so that a program gets as far as spawning one, and is then told what is wrong.
_OTHER_SENSORS = {
    **{f"sensor.camera.{name}": _CAMERA for name in _CAMERAS},
    "sensor.lidar.ray_cast": _LIDAR,
    "sensor.lidar.ray_cast_semantic": _LIDAR,
    "sensor.other.radar": _numbers(horizontal_fov=30.0, vertical_fov=30.0, range=100.0, points_per_second=1500),
    "sensor.other.obstacle": [
        *_numbers(distance=5.0, hit_radius=0.5),
        *(_choice(name, BOOL, "false") for name in ("only_dynamics", "debug_linetrace")),
    ],
}
UNSERVED = {
    **dict.fromkeys(_OTHER_SENSORS, "it renders nothing and casts no rays. Its sensors are collision, GNSS and IMU"),
    "controller.ai.walker": "it has no navigation mesh. Use WalkerControl, or start it with --pedestrians",
}

_FAMILIES = {"vehicle": _vehicle, "walker": _walker, "static": _prop}
_ATTRIBUTES: dict[str, list[Attribute]] = {
    **{name: _FAMILIES[name.partition(".")[0]](model) for name, model in MODELS.items()},
    **{
        name: [_choice("role_name", STRING, "front", "back", "left", "right"), *_floats("sensor_tick"), *attributes]
        for name, attributes in (_SERVED_SENSORS | _OTHER_SENSORS).items()
    },
    "controller.ai.walker": [_choice("role_name", STRING, "walker")],
}
BLUEPRINTS = {name: [*attributes, _choice("ros_name", STRING, name)] for name, attributes in _ATTRIBUTES.items()}
_UIDS = {name: uid for uid, name in enumerate(BLUEPRINTS, 1)}


def definitions() -> list[Any]:
    return [(_UIDS[name], name, name.replace(".", ","), attributes) for name, attributes in BLUEPRINTS.items()]


def describe(name: str, values: Mapping[str, str] = {}) -> Description:
    """A blueprint with its defaults, apart from `values`. Any other name has no attributes."""
    attributes = tuple((each.name, each.type, values.get(each.name, each.value)) for each in BLUEPRINTS.get(name, ()))
    return Description(_UIDS.get(name, 0), name, attributes)


def semantic_tags(name: str) -> bytes:
    return bytes([_LABELS.get(MODELS[name].kind, _DYNAMIC)]) if name in MODELS else b""
