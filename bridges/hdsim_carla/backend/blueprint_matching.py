"""Picks the CARLA blueprint nearest in size to a body. Only spawned actors have sizes, so each is tried out."""

import math
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.bodies import WHEELBASE_SHARE, Body, draw_body
from hdsim.errors import WorldError
from hdsim_carla.backend.actuation import CURVE_POINTS, CURVE_STEP
from hdsim_carla.backend.connection import CarlaConnection
from hdsim_carla.backend.coordinates import Offset

OWN_ROLE, HERO_ROLE = "hdsim", "hero"
HERO, FIRST_HERO = (
    "vehicle.lincoln.mkz_2020",
    "vehicle.lincoln.mkz_2017",
)  # the ego vehicles of Leaderboards 2.x and 1.0
HERO_TOLERANCE = 0.5  # m of length, beyond which another blueprint serves the stack better
MOST_TRIED = 12  # blueprints of one type
PROBE_HEIGHT = 900.0  # m, out of everybody's way
LEAST_WIDTH = 0.5  # m; some of CARLA's two-wheelers have a box of no width
CURVE_SPEEDS = CURVE_STEP * np.arange(CURVE_POINTS)  # m/s

_KINDS = {kind: kind for kind in ("car", "van", "truck", "bus", "motorcycle")} | {"bicycle": "cyclist"}
_PROPS = ("trafficcone01", "barrel", "streetbarrier", "container")
_UNSUITED = ("police", "ambulance", "firetruck", "microlino")  # they would mislead a stack's camera


class MeasuredBlueprint(NamedTuple):
    """What is known of one blueprint, or of another client's actor."""

    blueprint: str
    kind: str
    length: float
    width: float
    height: float
    offset: Offset
    wheelbase: float
    full_steer: tuple[float, ...]  # rad of the front wheels at a steer of 1, at each of CURVE_SPEEDS
    up_speeds: tuple[float, ...]  # m/s at which its gearbox leaves each gear but the last

    def gear_at(self, speed: float) -> int:
        """The gear that its gearbox would be in. A lower one would brake it hard."""
        return 1 + sum(speed > up for up in self.up_speeds)

    def body(self, like: Body | None = None) -> Body:
        """A body of this size. Its kind and limits are those of `like`, as they are part of how its driver drives."""
        like = like or draw_body("car" if self.kind == "obstacle" else self.kind, 0, 0)._replace(kind=self.kind)
        sizes = {name: round(getattr(self, name), 3) for name in ("length", "width", "height", "wheelbase")}
        return like._replace(**sizes)


def kind_of(type_id: str, attributes: dict[str, str]) -> str | None:
    """hdsim's kind for a CARLA actor, or None for what nobody can drive into, such as a sensor."""
    if type_id.startswith("vehicle."):
        two_wheels = attributes.get("number_of_wheels") == "2"
        return _KINDS.get(attributes.get("base_type", "").lower(), "motorcycle" if two_wheels else "car")
    return "pedestrian" if type_id.startswith("walker.") else "obstacle" if type_id.startswith("static.prop") else None


def measure(actor: Any, kind: str, steered: bool) -> MeasuredBlueprint:
    """Measure a CARLA actor. The server is asked about its wheels only if it is `steered` by us."""
    box = actor.bounding_box
    length, width = max(2.0 * box.extent.x, 0.2), max(2.0 * box.extent.y, 0.2 if kind == "obstacle" else LEAST_WIDTH)
    wheelbase, full_steer = WHEELBASE_SHARE * length, np.ones(len(CURVE_SPEEDS))
    up_speeds: tuple[float, ...] = ()
    if steered:
        physics = actor.get_physics_control()
        up_speeds = _up_speeds(physics)
        wheels, curve = list(physics.wheels), [(point.x / 3.6, point.y) for point in physics.steering_curve]
        if len(wheels) >= 4:
            apart = wheels[0].position.distance(wheels[2].position) / 100.0  # they are in centimetres
            wheelbase = apart if 0.3 * length < apart < length else wheelbase
        full_steer *= math.radians(max((wheel.max_steer_angle for wheel in wheels), default=0.0) or 70.0)
        if curve:
            speeds, shares = np.array(sorted(curve)).T
            full_steer *= np.maximum(np.interp(CURVE_SPEEDS, speeds, shares), 0.1)
    sizes = length, width, max(2.0 * box.extent.z, 0.1)
    offset = Offset(box.location.x, box.location.y, box.location.z - box.extent.z)
    return MeasuredBlueprint(actor.type_id, kind, *sizes, offset, wheelbase, tuple(full_steer.tolist()), up_speeds)


def _up_speeds(physics: Any) -> tuple[float, ...]:
    radius = max((wheel.radius for wheel in physics.wheels), default=0.0) / 100.0
    rim_speed = physics.max_rpm * math.tau / 60.0 * radius  # m/s, if the wheels turned with the engine
    gears = list(physics.forward_gears)[:-1]
    return tuple(gear.up_ratio * rim_speed / max(gear.ratio * physics.final_ratio, 0.01) for gear in gears)


_measured: dict[tuple[str, str], MeasuredBlueprint | None] = {}  # by server and blueprint


class BlueprintMatcher:
    def __init__(self, connection: CarlaConnection, world: Any, hero: str = HERO) -> None:
        self._connection, self._world, self._hero = connection, world, hero
        self._library = {blueprint.id: blueprint for blueprint in world.get_blueprint_library()}
        self._by_kind: dict[str | None, list[str]] = {}
        for name, blueprint in sorted(self._library.items()):
            attributes = {key: _attribute(blueprint, key) for key in ("base_type", "number_of_wheels")}
            kind = kind_of(name, attributes)
            if not any(word in name for word in _UNSUITED) and (kind != "obstacle" or name.endswith(_PROPS)):
                self._by_kind.setdefault(kind, []).append(name)

    def model_for(self, body: Body) -> MeasuredBlueprint:
        """The blueprint nearest in size. A kind that the server lacks is stood in for by any vehicle."""
        hero = self._model(self._hero, "car") if body.kind == "ego" else None
        if hero and abs(hero.length - body.length) < HERO_TOLERANCE:
            return hero
        vehicles = ["car", "van", "truck", "bus"]
        kinds = {"ego": vehicles, "obstacle": ["car", "van", "truck"] if body.length > 3.0 else ["obstacle"]}
        models = self._models(kinds.get(body.kind, [body.kind]))
        if not models and body.kind != "pedestrian":
            models = self._models([*vehicles, "motorcycle", "cyclist"])
        if not models:
            raise WorldError(f"{self._connection.name} has no blueprint for a {body.kind} that it will spawn.")
        return min(models, key=lambda it: abs(it.length - body.length) + abs(it.height - body.height))

    def blueprint(self, name: str, role: str, look: int = 0) -> Any:
        """A blueprint with its role name set. `look` picks one of its recommended colours."""
        blueprint = self._library[name]
        for key, value in (("role_name", role), ("is_invincible", "false")):
            if blueprint.has_attribute(key):
                blueprint.set_attribute(key, value)
        if blueprint.has_attribute("color") and (colours := blueprint.get_attribute("color").recommended_values):
            blueprint.set_attribute("color", colours[look % len(colours)])
        return blueprint

    def _models(self, kinds: list[str]) -> list[MeasuredBlueprint]:
        names = [(name, kind) for kind in kinds for name in self._by_kind.get(kind, [])[:MOST_TRIED]]
        return [model for name, kind in names if (model := self._model(name, kind))]

    def _model(self, name: str, kind: str) -> MeasuredBlueprint | None:
        key, carla = (self._connection.name, name), self._connection.carla
        if key not in _measured and name in self._library:
            high = carla.Transform(carla.Location(30.0 * len(_measured), 0.0, PROBE_HEIGHT))
            probe = self._world.try_spawn_actor(self.blueprint(name, OWN_ROLE), high)
            try:
                _measured[key] = probe and measure(probe, kind, name.startswith("vehicle."))
            finally:
                if probe:  # `probe.destroy()` would take it for dead until it has been in a snapshot
                    self._connection.send([carla.command.DestroyActor(probe.id)])
        return _measured.get(key)


def _attribute(blueprint: Any, key: str) -> str:
    if not blueprint.has_attribute(key):
        return ""
    attribute = blueprint.get_attribute(key)
    return str(attribute.as_int()) if key == "number_of_wheels" else attribute.as_str()
