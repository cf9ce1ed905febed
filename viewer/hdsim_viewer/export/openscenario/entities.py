"""Actors as OpenSCENARIO's vehicles, pedestrians and objects."""

import re
from typing import Any
from urllib.parse import quote

from scenariogeneration import xosc

from hdsim.engine.bodies import WHEELBASE_SHARE, Body
from hdsim_sim.timeline import Enter

EGO_NAME = "Ego"
DENSITY = 120.0  # kg/m³ of a vehicle's box: the engine shares out a blow by volume
PERSON_MASS = 75.0  # kg

# The standard's category, and a usual wheel diameter in m, which the engine has no use for.
_VEHICLES = {
    "ego": ("car", 0.65),
    "car": ("car", 0.65),
    "van": ("van", 0.7),
    "truck": ("truck", 1.0),
    "bus": ("bus", 1.0),
    "motorcycle": ("motorbike", 0.6),
    "cyclist": ("bicycle", 0.7),
}
# XML cannot hold most of these, and a player takes `$` for a parameter.
_UNSAFE = re.compile("[\x00-\x1f$%\ud800-\udfff\ufffe\uffff]")


def name_of(entry: Enter) -> str:
    return EGO_NAME if entry.body.kind == "ego" else f"{entry.body.kind}_{entry.actor}"


def vehicle_kind(body: Body) -> str | None:
    """None unless it has wheels. An obstacle of a vehicle's size is a parked one."""
    if body.kind != "obstacle":
        return body.kind if body.kind in _VEHICLES else None
    if body.length < 3.5 or not 1.5 <= body.width <= 2.6 or body.height < 1.2:
        return None
    return "truck" if body.length > 6.5 else "van" if body.height >= 1.9 else "car"


def centre_offset(body: Body) -> float:
    """Metres from the reference point on to the box centre. A vehicle's is on the ground under its rear axle."""
    return 0.5 * (body.wheelbase or WHEELBASE_SHARE * body.length) if vehicle_kind(body) else 0.0


def entity_of(entry: Enter) -> Any:
    body, name = entry.body, name_of(entry)
    box = xosc.BoundingBox(body.width, body.length, body.height, centre_offset(body), 0.0, body.height / 2)
    mass = round(DENSITY * body.length * body.width * body.height, 1)
    if kind := vehicle_kind(body):
        category, wheel = _VEHICLES[kind]
        track = round(0.85 * body.width, 2) if kind not in ("motorcycle", "cyclist") else 0.0
        front = xosc.Axle(body.max_steer, wheel, track, 2 * centre_offset(body), wheel / 2)
        rear = xosc.Axle(0.0, wheel, track, 0.0, wheel / 2)
        limits = body.max_speed, body.max_accel, body.max_brake
        entity = xosc.Vehicle(name, getattr(xosc.VehicleCategory, category), box, front, rear, *limits, mass=mass)
    elif body.kind == "pedestrian":
        entity = xosc.Pedestrian(name, PERSON_MASS, xosc.PedestrianCategory.pedestrian, box)
    else:
        entity = xosc.MiscObject(name, mass, xosc.MiscObjectCategory.obstacle, box)
    entity.add_property("hdsim_id", str(entry.actor))
    if entry.style:
        entity.add_property("hdsim_style", _UNSAFE.sub(lambda found: quote(found[0], errors="replace"), entry.style))
    return entity
