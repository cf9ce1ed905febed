"""Lays out two-way streets and their junctions from a plan of nodes and edges."""

import cmath
import math
from collections.abc import Sequence
from itertools import permutations
from typing import Literal, NamedTuple

from hdsim.roads.builtin.alignment import along, wrapped
from hdsim.roads.builtin.layout import CROSSING_ROOM, DRIVING, FOOTWAY, End, Junction, Layout, Section, Sign

CORNER_RADIUS = 40.0  # m, of the inner kerb where just two streets meet
STRAIGHT_ON = math.radians(20)  # the most by which a movement may turn and still count as straight

_SIGNS: dict[str, tuple[Sign | None, Sign | None]] = {  # on the major road, and on the lesser
    "lights": ("light", "light"),
    "stop": (None, "stop"),
    "yield": (None, "yield"),
    "all-way stop": ("stop", "stop"),
    "corner": (None, None),
}


class Street(NamedTuple):
    lanes: int  # each way
    kmh: int
    kerb_radius: float  # m
    lead: float  # m from a junction's mouth to its corners: room for the crosswalk, and for a bus to straighten out
    bend_radius: float  # m; two 12 m buses need about 75 to pass each other within their lanes
    spiral: float  # m

    @property
    def half_width(self) -> float:
        return self.lanes * DRIVING.width + FOOTWAY[0].width


AVENUE = Street(lanes=2, kmh=50, kerb_radius=12.0, lead=9.0, bend_radius=80.0, spiral=20.0)
SIDE_STREET = Street(lanes=1, kmh=40, kerb_radius=8.0, lead=CROSSING_ROOM, bend_radius=35.0, spiral=10.0)
QUIET_STREET = SIDE_STREET._replace(kmh=30)


class Node(NamedTuple):
    x: float
    y: float
    control: Literal["lights", "stop", "yield", "all-way stop", "corner"]  # a corner joins just two streets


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
    signs = {node: _signs(node, meeting) for node, meeting in arms.items()}

    def lead(node: Node, arm: _Arm) -> float:
        if signs[node][arm] in ("stop", "yield"):
            return 0.0
        return min(other.street.lead for other in arms[node])

    layout = Layout(name)
    ends: dict[Node, dict[_Arm, End]] = {node: {} for node in arms}
    for (start, end, street, _), line in zip(edges, polylines, strict=True):
        first, last = arms[start][len(ends[start])], arms[end][len(ends[end])]
        leads = {"start": lead(start, first), "end": lead(end, last)}
        line[0] += cmath.rect(_setback(first, arms[start]) + leads["start"], first.direction)
        line[-1] += cmath.rect(_setback(last, arms[end]) + leads["end"], last.direction)
        side = (DRIVING,) * street.lanes + FOOTWAY
        road = layout.road(along(line, street.bend_radius, street.spiral), [Section(0.0, side, side)], street.kmh)
        road.leads = leads
        ends[start][first], ends[end][last] = road.start, road.end
    for node, meeting in ends.items():
        junction = layout.junction()
        _connect_arms(layout, junction, meeting)
        if node.control != "corner":
            for arm, road_end in meeting.items():
                layout.add_controls(junction, road_end, signs[node][arm])
        if node.control == "lights":
            for axis in _axes(arms[node]):
                layout.phase(junction, [meeting[arm] for arm in axis])
    return layout


def _setback(arm: _Arm, arms: list[_Arm]) -> float:
    """Metres from the junction's centre to where the kerbs on both sides of the arm have straightened out."""
    needs = []
    for other in arms:
        angle = abs(wrapped(other.direction - arm.direction))
        if STRAIGHT_ON < angle < math.pi - STRAIGHT_ON:
            corner = (other.street.half_width + arm.street.half_width * math.cos(angle)) / math.sin(angle)
            kerb = (arm.street.kerb_radius + other.street.kerb_radius) / 2
            needs.append(corner + (kerb if len(arms) > 2 else CORNER_RADIUS) / math.tan(angle / 2))
    return max(needs)


def _turn(source: End, target: End) -> float:
    return wrapped(target.pose.heading + math.pi - source.pose.heading)


def _connect_arms(layout: Layout, junction: Junction, arms: dict[_Arm, End]) -> None:
    """Every lane goes straight on; only the inner lane turns left, and only the outer lane right."""
    lanes_at = {end: arm.street.lanes for arm, end in arms.items()}
    turns = {(source, target): _turn(source, target) for source, target in permutations(lanes_at, 2)}
    for (source, target), turn in turns.items():
        along_kerb = turn == min(turns[source, other] for other in lanes_at if other != source)
        lanes = lanes_at[source]
        if abs(turn) < STRAIGHT_ON or len(arms) == 2:
            layout.connect(junction, source, target, count=None if along_kerb else lanes)
        elif turn > 0:
            layout.connect(junction, source, target, count=1)
        else:
            layout.connect(junction, source, target, lanes - 1, lanes_at[target] - 1, count=None if along_kerb else 1)


def _axes(arms: list[_Arm]) -> list[list[_Arm]]:
    """The arms in groups that face each other, the major road first."""
    axes: list[list[_Arm]] = []
    for arm in arms:
        facing = [axis for axis in axes if abs(wrapped(axis[0].direction - arm.direction)) > math.pi - STRAIGHT_ON]
        if facing:
            facing[0].append(arm)
        else:
            axes.append([arm])
    return sorted(axes, key=lambda axis: (-len(axis), -axis[0].street.kmh))


def _signs(node: Node, arms: list[_Arm]) -> dict[_Arm, Sign | None]:
    major, lesser = _SIGNS[node.control]
    return {arm: lesser if rank else major for rank, axis in enumerate(_axes(arms)) for arm in axis}
