"""OpenSCENARIO's positions and routes. Each is read at once, and worked out when it is needed.

In ScenarioRunner's dialect y and angles are mirrored, and offsets count to the right of the direction of travel.
"""

import cmath
import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from hdsim.roads.opendrive.coordinates import Leg, RoadFrame, RoadPlace, lane_beside, place_at
from hdsim_scenarios.openscenario.document import Node
from hdsim_scenarios.openscenario.shapes import Position, Shape, Spot, beside, read_trajectory
from hdsim_scenarios.openscenario.stage import Stage

FARTHEST = 1e7  # m from the origin
MAX_WAYPOINTS = 10_000
ROUNDING = 0.5  # m by which an s may lie beyond its road without a note

Orientation = Callable[[complex, float, RoadPlace | None], Spot]  # given a position, and what a heading is relative to


class Way(NamedTuple):
    """A route, once it has been worked out."""

    legs: list[Leg]
    start: float  # s on the first

    def at(self, distance: float) -> tuple[Leg, float]:
        distance += abs(self.start - self.legs[0].entry)
        for leg in self.legs:
            if distance <= leg.frame.length or leg is self.legs[-1]:
                break
            distance -= leg.frame.length
        return leg, leg.entry + leg.direction * min(max(distance, 0.0), leg.frame.length)


def read_position(stage: Stage, holder: Node) -> Position:
    """`holder` is a <Position>, or another element of that type."""
    if (node := holder.choice()).tag not in _READERS:
        raise node.unsupported()
    return _READERS[node.tag](stage, node)


def read_shape(stage: Stage, node: Node) -> tuple[Shape, bool]:
    """The trajectory in an element, or in its <TrajectoryRef>, and whether it is closed."""
    return read_trajectory((node.optional("TrajectoryRef") or node).choice("Trajectory"), partial(read_position, stage))


def _orientation(stage: Stage, node: Node) -> Orientation:
    if (given := node.optional("Orientation")) is None:
        return lambda position, heading, place: Spot(position, heading, False, place)
    usual = "relative" if stage.document.minor >= 3 or stage.is_carla else "absolute"
    is_relative = given.word("type", ("relative", "absolute"), usual) == "relative"
    angle = given.number("h", 0.0) * (-1.0 if stage.is_carla else 1.0)
    return lambda position, heading, place: Spot(position, angle + heading * is_relative, True, place)


def _offset(stage: Stage, node: Node, prefix: str = "") -> complex:
    x, y = (node.number(prefix + axis, low=-FARTHEST, high=FARTHEST) for axis in "xy")
    return complex(x, -y if stage.is_carla else y)


def _world(stage: Stage, node: Node) -> Position:
    heading, z = node.number("h", 0.0) * (-1.0 if stage.is_carla else 1.0), node.number("z") if node.has("z") else None
    spot = Spot(_offset(stage, node), heading, node.has("h"), None, z)
    return lambda: spot


def _relative(stage: Stage, node: Node) -> Position:
    other, offset, oriented = stage.entity(node), _offset(stage, node, "d"), _orientation(stage, node)
    turns = node.tag == "RelativeObjectPosition" and not stage.is_carla
    follows = node.tag == "RelativeObjectPosition" or stage.is_carla or node.optional("Orientation") is not None

    def position() -> Spot:
        origin = stage.placed(other, node)
        return oriented(origin.position + offset * (origin.facing if turns else 1.0), origin.heading * follows, None)

    return position


def _on_road(stage: Stage, node: Node) -> tuple[RoadFrame, float]:
    if (frame := stage.roads.frames.get(road := node.text("roadId"))) is None:
        raise node.error(f"names the road {road!r:.60}, which the map lacks")
    if not -ROUNDING <= (s := node.number("s")) <= frame.length + ROUNDING:
        stage.document.note(f"{node.where} is beyond the end of road {road}, and was moved to that end.")
    return frame, min(max(s, 0.0), frame.length)


def _lane_direction(node: Node, frame: RoadFrame, s: float, number: int) -> int:
    if (lane := frame.lane(s, number)) is None and number:
        known = ", ".join(str(each.id) for each in frame.lanes(s))
        raise node.error(f"needs lane {number}, and road {frame.id} has only {known} at s={s:g}")
    return -1 if lane and not lane.forward else 1


def _spot(place: RoadPlace, direction: int, oriented: Orientation) -> Spot:
    position, _, heading = place.pose()
    return oriented(position, heading + math.pi * (direction < 0), place)


def _road(stage: Stage, node: Node) -> Position:
    t = node.number("t", low=-FARTHEST, high=FARTHEST) * (-1.0 if stage.is_carla else 1.0)
    spot = _spot(place_at(*_on_road(stage, node), t), 1, _orientation(stage, node))
    return lambda: spot


def _lane(stage: Stage, node: Node) -> Position:
    (frame, s), lane, offset = (
        _on_road(stage, node),
        node.whole("laneId"),
        node.number("offset", 0.0, -FARTHEST, FARTHEST),
    )
    direction = _lane_direction(node, frame, s, lane)
    spot = _spot(
        RoadPlace(frame, s, lane, offset * (-direction if stage.is_carla else 1)), direction, _orientation(stage, node)
    )
    return lambda: spot


def _relative_on_road(stage: Stage, node: Node) -> Position:
    other, oriented, by_lanes = stage.entity(node), _orientation(stage, node), node.tag == "RelativeLanePosition"
    along_lane = by_lanes and (node.has("dsLane") or stage.is_carla)
    ds = node.number("dsLane" if node.has("dsLane") else "ds", low=-1e5, high=1e5)
    lanes, aside = node.whole("dLane") if by_lanes else 0, node.number("offset" if by_lanes else "dt", 0.0, -1e5, 1e5)

    def position() -> Spot:
        start, facing = stage.placed(other, node).place.in_lane(other.lane), other.direction
        direction = facing if along_lane else 1
        sign = -1 if ds < 0.0 else 1
        place, onward, _ = stage.roads.advance(start, sign * direction, abs(ds), other.route)
        flip = sign * direction * onward  # -1 if the roads run opposite ways
        left = flip * (-facing if stage.is_carla else direction)
        if by_lanes:
            lane = lane_beside(place.lane, lanes * flip * (1 if stage.is_carla else direction))
            _lane_direction(node, place.frame, place.s, lane)
            place = RoadPlace(place.frame, place.s, lane, aside * left)
        else:
            place = place_at(place.frame, place.s, place.t + aside * left)
        has_own = node.optional("Orientation") is not None and not stage.is_carla
        return _spot(place, flip * (direction if has_own else facing), oriented)

    return position


def _on_route(stage: Stage, node: Node) -> Position:
    route, oriented = read_route(stage, node.child("RouteRef").choice("Route")), _orientation(stage, node)
    if (within := node.child("InRoutePosition").choice()).tag == "FromCurrentEntity":
        other = stage.entity(within)
        return lambda: oriented(stage.placed(other, node).position, other.heading, other.place)
    distance, by_lane = within.number("pathS"), within.tag == "FromLaneCoordinates"
    lane, aside = (
        within.whole("laneId") if by_lane else 0,
        within.number("laneOffset" if by_lane else "t", 0.0, -1e5, 1e5),
    )

    def position() -> Spot:
        (frame, _), s = route().at(distance)
        if not by_lane:
            return _spot(place_at(frame, s, aside), 1, oriented)
        direction = _lane_direction(within, frame, s, lane)
        return _spot(RoadPlace(frame, s, lane, aside), 1 if node.optional("Orientation") else direction, oriented)

    return position


def _on_trajectory(stage: Stage, node: Node) -> Position:
    shape, oriented = read_shape(stage, node)[0], _orientation(stage, node)
    s, t = node.number("s", low=-FARTHEST, high=FARTHEST), node.number("t", 0.0, -FARTHEST, FARTHEST)
    return lambda: oriented(*beside(shape(None), s, t), None)


def place_of(stage: Stage, spot: Spot) -> RoadPlace:
    return spot.place or stage.roads.locate(spot.position, spot.heading, spot.z, None)


def way_through(stage: Stage, node: Node, spots: list[Spot]) -> Way:
    """The shortest way along the roads through some positions. It sets off the way that the first one's lane runs."""
    places = [place_of(stage, spot) for spot in spots]
    first, lane = places[0], places[0].frame.lane(places[0].s, places[0].lane)
    facing = cmath.rect(1.0, spots[0].heading - first.pose()[2]).real > 0.0
    usual = 1 if (facing if spots[0].has_heading or lane is None else lane.forward) else -1
    for direction, with_traffic in ((usual, True), (-usual, True), (usual, False), (-usual, False)):
        legs: list[Leg] = [Leg(first.frame, direction)]
        for here, there in pairwise(places):
            if there.frame is here.frame and (there.s - here.s) * legs[-1].direction > -ROUNDING:
                continue
            if (onward := stage.roads.way(legs[-1], there.frame, with_traffic)) is None:
                break
            legs += onward[1:]
        else:
            return Way(legs, first.s)
    raise node.error("has no way along the map's roads")


def read_route(stage: Stage, node: Node) -> Callable[[], Way]:
    if not 0 < len(waypoints := node.children("Waypoint")) <= MAX_WAYPOINTS:
        raise node.error(f"should have 1 to {MAX_WAYPOINTS:,} waypoints")
    positions = [read_position(stage, each.child("Position")) for each in waypoints]
    for each in waypoints:
        if each.text("routeStrategy", "shortest") not in ("shortest", "fastest"):
            stage.document.note(f"{node.where} is driven by the shortest way, whatever its `routeStrategy`.")
    positions += positions[:1] * node.flag("closed", False)
    return lambda: way_through(stage, node, [position() for position in positions])


_READERS: dict[str, Callable[[Stage, Node], Position]] = {
    "WorldPosition": _world,
    "RelativeWorldPosition": _relative,
    "RelativeObjectPosition": _relative,
    "RoadPosition": _road,
    "LanePosition": _lane,
    "RelativeRoadPosition": _relative_on_road,
    "RelativeLanePosition": _relative_on_road,
    "RoutePosition": _on_route,
    "TrajectoryPosition": _on_trajectory,
}
