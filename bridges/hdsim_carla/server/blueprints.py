"""The server's blueprint library: CARLA's ids and attributes, with the sizes and masses of what can be spawned."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hdsim_carla.server.protocol import Description


class ActorModel(NamedTuple):
    kind: str  # one of the engine's kinds, or `flat`
    length: float  # m
    width: float
    height: float
    centre: float = 0.0  # m by which the middle of the box is ahead of the origin
    wheelbase: float = 0.0
    mass: float = 80.0  # kg
    generation: int = 1
    special: str = ""


# Vehicles and walkers have the boxes that CARLA reports.
VEHICLES = {
    "audi.a2": ActorModel("car", 3.705, 1.789, 1.549, 0.0, 2.41, 1370),
    "audi.etron": ActorModel("car", 4.856, 2.033, 1.649, -0.004, 2.93, 2370, 1, "electric"),
    "audi.tt": ActorModel("car", 4.181, 1.994, 1.385, 0.0, 2.51, 1300),
    "bmw.grandtourer": ActorModel("car", 4.611, 2.242, 1.667, 0.0, 2.78, 1500),
    "chevrolet.impala": ActorModel("car", 5.357, 2.033, 1.411, 0.0, 2.95, 1700),
    "citroen.c3": ActorModel("car", 3.988, 1.851, 1.617, 0.0, 2.54, 1200),
    "dodge.charger_2020": ActorModel("car", 5.008, 1.882, 1.535, -0.005, 3.05, 1920, 2),
    "dodge.charger_police": ActorModel("car", 4.974, 2.038, 1.542, 0.024, 3.05, 1900, 1, "emergency"),
    "dodge.charger_police_2020": ActorModel("car", 5.238, 1.930, 1.638, 0.109, 3.05, 1920, 2, "emergency"),
    "ford.crown": ActorModel("car", 5.366, 1.801, 1.575, 0.185, 2.91, 1850, 2, "taxi"),
    "ford.mustang": ActorModel("car", 4.718, 1.895, 1.301, 0.032, 2.74, 1500),
    "jeep.wrangler_rubicon": ActorModel("car", 3.866, 1.905, 1.878, 0.0, 2.42, 1850),
    "lincoln.mkz_2017": ActorModel("car", 4.902, 2.128, 1.511, 0.004, 2.85, 1850),
    "lincoln.mkz_2020": ActorModel("car", 4.892, 1.837, 1.490, -0.006, 2.86, 1700, 2),
    "mercedes.coupe": ActorModel("car", 5.027, 2.152, 1.651, 0.0, 2.90, 1800),
    "mercedes.coupe_2020": ActorModel("car", 4.674, 1.812, 1.442, -0.003, 2.84, 1700, 2),
    "micro.microlino": ActorModel("car", 2.207, 1.481, 1.376, 0.0, 1.50, 510, 1, "electric"),
    "mini.cooper_s": ActorModel("car", 3.806, 1.970, 1.475, 0.0, 2.47, 1200),
    "mini.cooper_s_2021": ActorModel("car", 4.553, 2.097, 1.767, -0.031, 2.80, 1400, 2),
    "nissan.micra": ActorModel("car", 3.633, 1.845, 1.501, 0.0, 2.43, 1000),
    "nissan.patrol": ActorModel("car", 4.605, 1.932, 1.855, -0.057, 2.80, 2300),
    "nissan.patrol_2021": ActorModel("car", 5.566, 2.150, 2.045, 0.028, 3.20, 2700, 2),
    "seat.leon": ActorModel("car", 4.193, 1.816, 1.474, 0.0, 2.58, 1300),
    "tesla.model3": ActorModel("car", 4.792, 2.163, 1.488, 0.029, 2.88, 1850, 1, "electric"),
    "toyota.prius": ActorModel("car", 4.514, 2.007, 1.525, 0.002, 2.70, 1380, 1, "electric"),
    "ford.ambulance": ActorModel("van", 6.366, 2.351, 2.431, -0.289, 3.70, 3500, 2, "emergency"),
    "mercedes.sprinter": ActorModel("van", 5.915, 1.988, 2.561, -0.011, 3.66, 2500, 2),
    "volkswagen.t2": ActorModel("van", 4.480, 2.069, 2.038, 0.001, 2.40, 1300),
    "volkswagen.t2_2021": ActorModel("van", 4.442, 1.775, 1.987, 0.117, 2.40, 1300, 2),
    "carlamotors.carlacola": ActorModel("truck", 5.204, 2.627, 2.467, 0.0, 3.20, 5500),
    "carlamotors.european_hgv": ActorModel("truck", 7.936, 2.891, 3.462, 0.013, 4.60, 9000, 2),
    "carlamotors.firetruck": ActorModel("truck", 8.468, 2.891, 3.827, -0.253, 4.80, 12000, 2, "emergency"),
    "tesla.cybertruck": ActorModel("truck", 6.274, 2.390, 2.098, 0.0, 3.81, 3000, 1, "electric"),
    "mitsubishi.fusorosa": ActorModel("bus", 10.273, 3.944, 4.253, -0.445, 5.60, 7000, 2),
    "harley-davidson.low_rider": ActorModel("motorcycle", 2.350, 0.766, 1.649, 0.0, 1.63, 380),
    "kawasaki.ninja": ActorModel("motorcycle", 2.044, 0.797, 1.523, 0.0, 1.40, 270),
    "vespa.zx125": ActorModel("motorcycle", 1.817, 0.866, 1.590, 0.01, 1.29, 190),
    "yamaha.yzf": ActorModel("motorcycle", 2.191, 0.866, 1.530, 0.0, 1.40, 270),
    "bh.crossbike": ActorModel("cyclist", 1.509, 0.866, 1.612, 0.0, 1.00, 90),
    "diamondback.century": ActorModel("cyclist", 1.656, 0.582, 1.620, 0.0, 1.02, 90),
    "gazelle.omafiets": ActorModel("cyclist", 1.843, 0.659, 1.776, -0.01, 1.15, 95),
}


def _person(number: int) -> ActorModel:
    generation = 1 if number < 15 else 2
    if number in (9, 10, 11, 48, 49):
        return ActorModel("pedestrian", 0.5, 0.5, 1.1, mass=25.0, generation=generation, special="child")
    if number in (12, 13, 14):
        return ActorModel("pedestrian", 0.375, 0.375, 1.3, mass=30.0, generation=generation, special="child")
    return ActorModel("pedestrian", 0.375, 0.375, 1.86, generation=generation)


WALKERS = {f"pedestrian.{number:04d}": _person(number) for number in range(1, 52)}

# Props have the sizes of the real things. What is `flat` is driven over.
PROPS = {
    "barrel": ActorModel("obstacle", 0.5, 0.5, 0.8),
    "box01": ActorModel("obstacle", 0.65, 0.65, 0.7),
    "chainbarrier": ActorModel("obstacle", 1.5, 0.25, 1.0),
    "constructioncone": ActorModel("obstacle", 0.35, 0.35, 0.6),
    "container": ActorModel("obstacle", 1.9, 1.1, 1.3),
    "dirtdebris01": ActorModel("flat", 1.8, 1.5, 0.1),
    "dirtdebris02": ActorModel("flat", 1.8, 1.5, 0.1),
    "streetbarrier": ActorModel("obstacle", 1.2, 0.4, 1.1),
    "trafficcone01": ActorModel("obstacle", 0.9, 0.9, 1.1),
    "trafficcone02": ActorModel("obstacle", 0.45, 0.4, 1.2),
    "trafficwarning": ActorModel("obstacle", 2.4, 2.9, 3.6),
    "vendingmachine": ActorModel("obstacle", 1.1, 0.9, 2.1),
    "warningaccident": ActorModel("obstacle", 1.3, 1.05, 1.85),
    "warningconstruction": ActorModel("obstacle", 1.3, 1.05, 1.85),
}

MODELS = {
    f"{family}.{name}": model
    for family, members in (("vehicle", VEHICLES), ("walker", WALKERS), ("static.prop", PROPS))
    for name, model in members.items()
}


def most_like(kind: str, length: float, height: float) -> str:
    """The blueprint under which one of hdsim's own actors is shown. Its obstacles are parked cars."""
    kind = "car" if kind == "obstacle" else kind
    alike = (name for name, model in MODELS.items() if model.kind == kind and model.special != "emergency")
    return min(alike, key=lambda name: abs(MODELS[name].length - length) + abs(MODELS[name].height - height))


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
