"""Distances from an entity to another or to a position: straight, in its own frame, along the road or a trajectory."""

import cmath
import math
from typing import NamedTuple

from hdsim.geometry import separation
from hdsim.roads.opendrive.coordinates import RoadPlace
from hdsim_scenarios.openscenario.document import Node
from hdsim_scenarios.openscenario.entities import Entity
from hdsim_scenarios.openscenario.positions import place_of
from hdsim_scenarios.openscenario.shapes import Spot
from hdsim_scenarios.openscenario.stage import Stage

DETOUR, LEAST_DETOUR = 3.0, 50.0  # a way along the roads counts up to so many times the straight line, plus these m

LONGITUDINAL, LATERAL, STRAIGHT = "longitudinal", "lateral", "euclidianDistance"
SYSTEMS = ("entity", "road", "lane", "trajectory", "world")

Target = Entity | Spot


class Metric(NamedTuple):
    kind: str
    system: str
    freespace: bool  # between the boxes, not the reference points


def read_metric(node: Node, kind: str | None = None) -> Metric:
    along_route = node.flag("alongRoute", False)
    if kind is None:
        kinds = LONGITUDINAL, LATERAL, STRAIGHT, "cartesianDistance"
        kind = node.word("relativeDistanceType", kinds, LONGITUDINAL if along_route else STRAIGHT)
    system = node.word("coordinateSystem", SYSTEMS, "road" if along_route else "entity")
    return Metric(kind if kind in (LONGITUDINAL, LATERAL) else STRAIGHT, system, node.flag("freespace", False))


def _way_at(place: RoadPlace, direction: int) -> complex:
    return direction * cmath.rect(1.0, place.frame.pose(place.s, 0.0)[2])


def on_road(stage: Stage, own: Entity, target: Target) -> tuple[complex, complex, complex] | None:
    """Ahead + i left along the roads, and their directions at both places; None if no road leads there."""
    here, there = own.place, target.place if isinstance(target, Entity) else place_of(stage, target)
    if (found := stage.roads.between(here, own.direction, there)) is None:
        return None
    ahead, direction = found
    if here.frame is not there.frame and abs(ahead) > DETOUR * abs(target.position - own.position) + LEAST_DETOUR:
        return None
    left = there.t * direction - here.t * own.direction
    return complex(ahead, left), _way_at(here, own.direction), _way_at(there, direction)


def _frame(stage: Stage, own: Entity, target: Target, system: str) -> tuple[complex, complex, complex]:
    if system == "trajectory" and own.path:
        (s, t), (their_s, their_t) = own.path.project(own.position, own.path_s), own.path.project(target.position)
        way, their_way = (cmath.rect(1.0, own.path.at(own.path.parameter(each))[2]) for each in (s, their_s))
        return complex(their_s - s, their_t - t), way, their_way
    if system in ("road", "lane", "trajectory") and (found := on_road(stage, own, target)):
        return found
    axis = 1.0 + 0j if system == "world" else own.facing
    return (target.position - own.position) / axis, axis, axis


def _to_box(point: complex, entity: Entity) -> float:
    local = (point - entity.middle) / entity.facing
    return math.hypot(max(abs(local.real) - 0.5 * entity.length, 0.0), max(abs(local.imag) - 0.5 * entity.width, 0.0))


def touch(own: Entity, other: Entity) -> bool:
    is_near = abs(own.middle - other.middle) < own.length + own.width + other.length + other.width
    return is_near and separation(own, other) <= 0.0


def distance(stage: Stage, own: Entity, target: Target, metric: Metric) -> float:
    """Negative if the target is behind, or for a lateral distance, to the right."""
    if metric.kind == STRAIGHT:
        offset = (target.position - own.position) / own.facing
        if not metric.freespace:
            return math.copysign(abs(offset), offset.real)
        if not isinstance(target, Entity):
            return math.copysign(_to_box(target.position, own), offset.real)
        gaps = [_to_box(corner, box) for box, other in ((own, target), (target, own)) for corner in other.corners]
        return 0.0 if touch(own, target) else math.copysign(min(gaps), offset.real)
    offset, way, their_way = _frame(stage, own, target, metric.system)
    axis = 1.0 if metric.kind == LONGITUDINAL else 1j
    if not metric.freespace:
        return (offset / axis).real
    mine = [((corner - own.position) / way / axis).real for corner in own.corners]
    corners = target.corners if isinstance(target, Entity) else [target.position]
    theirs = [((offset + (corner - target.position) / their_way) / axis).real for corner in corners]
    return max(min(theirs) - max(mine), 0.0) + min(max(theirs) - min(mine), 0.0)


def closing_speed(stage: Stage, own: Entity, target: Target, metric: Metric) -> float:
    """The rate at which `distance` falls."""
    velocity = target.velocity if isinstance(target, Entity) else 0j
    if metric.kind == STRAIGHT:
        offset = target.position - own.position
        return (
            math.copysign(1.0, (offset / own.facing).real)
            * ((own.velocity - velocity) * offset.conjugate()).real
            / max(abs(offset), 1e-9)
        )
    _, way, their_way = _frame(stage, own, target, metric.system)
    rate = own.velocity / way - velocity / their_way
    return rate.real if metric.kind == LONGITUDINAL else rate.imag
