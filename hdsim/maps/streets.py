"""Lays out two-way streets and their junctions from a plan of nodes and edges."""

import cmath
import math
from collections.abc import Sequence
from itertools import permutations
from typing import Literal, NamedTuple

from hdsim.maps.alignment import along, wrapped
from hdsim.maps.layout import DRIVING, FOOTWAY, LANE_WIDTH, End, Junction, Layout, Section, Sign, driving_count
from hdsim.maps.writer import CROSSWALK_WIDTH

CLEARANCE = 1.0  # m kept free on either side of a crosswalk
WAITING_ROOM = 6.0  # m for one car between a sign's line and the crosswalk behind it
STRAIGHT_ON = math.radians(20)  # the most by which a movement may turn and still count as straight


class Street(NamedTuple):
    lanes: int  # each way
    kmh: int
    kerb_radius: float  # m
    bend_radius: float  # m
    spiral: float  # m

    @property
    def half_width(self) -> float:
        return self.lanes * LANE_WIDTH + FOOTWAY[0].width


AVENUE = Street(lanes=2, kmh=50, kerb_radius=12.0, bend_radius=60.0, spiral=20.0)
SIDE_STREET = Street(lanes=1, kmh=40, kerb_radius=8.0, bend_radius=35.0, spiral=10.0)
QUIET_STREET = SIDE_STREET._replace(kmh=30)


class Node(NamedTuple):
    """`stop` and `yield` put signs on the lesser road. A `corner` joins just two streets."""

    x: float
    y: float
    control: Literal["lights", "stop", "yield", "all-way stop", "corner"]


class Edge(NamedTuple):
    start: Node
    end: Node
    street: Street
    bends: tuple[tuple[float, float], ...] = ()


class _Arm(NamedTuple):
    street: Street
    direction: float  # away from the junction


def street_layout(name: str, edges: Sequence[Edge]) -> Layout:
    polylines = [[complex(*point[:2]) for point in (edge.start, *edge.bends, edge.end)] for edge in edges]
    arms: dict[Node, list[_Arm]] = {}
    for edge, line in zip(edges, polylines, strict=True):
        arms.setdefault(edge.start, []).append(_Arm(edge.street, cmath.phase(line[1] - line[0])))
        arms.setdefault(edge.end, []).append(_Arm(edge.street, cmath.phase(line[-2] - line[-1])))

    def mouth(node: Node, towards: complex, street: Street) -> complex:
        centre = complex(node.x, node.y)
        arm = _Arm(street, cmath.phase(towards - centre))
        return centre + cmath.rect(_setback(arm, arms[node]), arm.direction)

    layout = Layout(name)
    ends: dict[Node, list[End]] = {node: [] for node in arms}
    for (start, end, street, _), line in zip(edges, polylines, strict=True):
        corners = [mouth(start, line[1], street), *line[1:-1], mouth(end, line[-2], street)]
        side = (DRIVING,) * street.lanes + FOOTWAY
        road = layout.road(along(corners, street.bend_radius, street.spiral), [Section(0.0, side, side)], street.kmh)
        ends[start].append(road.start)
        ends[end].append(road.end)
    for node, meeting in ends.items():
        junction = layout.junction()
        _connect_arms(layout, junction, meeting)
        if node.control != "corner":
            _control(layout, junction, meeting, node.control)
    return layout


def furnish(layout: Layout, end: End, sign: Sign | None) -> None:
    """A crosswalk, and a sign whose line is at the junction's mouth, from where a driver can see the traffic."""
    end.road.crosswalks.append(end.s(CLEARANCE + CROSSWALK_WIDTH / 2 + (WAITING_ROOM if sign else 0.0)))
    if sign:
        layout.signal(end, sign, back=CLEARANCE)


def _setback(arm: _Arm, arms: list[_Arm]) -> float:
    """From the junction's centre to where the kerbs on both sides of the arm have straightened out."""
    needs = []
    for other in arms:
        angle = abs(wrapped(other.direction - arm.direction))
        if STRAIGHT_ON < angle < math.pi - STRAIGHT_ON:
            corner = (other.street.half_width + arm.street.half_width * math.cos(angle)) / math.sin(angle)
            kerb = (arm.street.kerb_radius + other.street.kerb_radius) / 2
            needs.append(corner + (kerb if len(arms) > 2 else arm.street.bend_radius / 2) / math.tan(angle / 2))
    return max(needs)


def _turn(source: End, target: End) -> float:
    return wrapped(target.pose.heading + math.pi - source.pose.heading)


def _connect_arms(layout: Layout, junction: Junction, ends: list[End]) -> None:
    """Every lane goes straight on; only the inner lane turns left, and only the outer lane right."""
    turns = {(source, target): _turn(source, target) for source, target in permutations(ends, 2)}
    for (source, target), turn in turns.items():
        along_kerb = turn == min(turns[source, other] for other in ends if other != source)
        lanes = driving_count(source.incoming)
        if abs(turn) < STRAIGHT_ON or len(ends) == 2:
            layout.connect(junction, source, target, count=None if along_kerb else lanes)
        elif turn > 0:
            layout.connect(junction, source, target, count=1)
        else:
            outer = driving_count(target.outgoing) - 1
            layout.connect(junction, source, target, lanes - 1, outer, count=None if along_kerb else 1)


def _axes(ends: list[End]) -> list[list[End]]:
    """The arms in groups that face each other, the major road first."""
    axes: list[list[End]] = []
    for end in ends:
        facing = next((axis for axis in axes if abs(_turn(axis[0], end)) < STRAIGHT_ON), None)
        if facing:
            facing.append(end)
        else:
            axes.append([end])
    return sorted(axes, key=lambda axis: (-len(axis), -axis[0].road.kmh))


def _control(layout: Layout, junction: Junction, ends: list[End], control: str) -> None:
    for rank, axis in enumerate(_axes(ends)):
        has_sign = control == "all-way stop" or (control != "lights" and rank > 0)
        for end in axis:
            furnish(layout, end, ("yield" if control == "yield" else "stop") if has_sign else None)
        if control == "lights":
            layout.phase(junction, [layout.signal(end, "light", CROSSWALK_WIDTH + 2 * CLEARANCE) for end in axis])
