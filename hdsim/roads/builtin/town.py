"""The built-in map `town`, 500 by 400 m: a ring road and two avenues, with side streets between them."""

from itertools import pairwise

from hdsim.roads.builtin.layout import Layout
from hdsim.roads.builtin.streets import AVENUE, QUIET_STREET, SIDE_STREET, Edge, Node, Street, street_layout


def town() -> Layout:
    # Rows run from south to north, and each from west to east.
    a1, a2, a3 = Node(125, 0, "stop"), Node(250, 0, "lights"), Node(385, 0, "yield")
    b0, b1, b2 = Node(0, 130, "yield"), Node(125, 130, "all-way stop"), Node(250, 130, "lights")
    b3 = Node(360, 130, "yield")
    c0, c1, c2 = Node(0, 270, "lights"), Node(125, 270, "stop"), Node(250, 270, "lights")
    c3, c4 = Node(360, 270, "stop"), Node(500, 270, "lights")
    d1, d2 = Node(125, 400, "yield"), Node(250, 400, "lights")
    ring = [
        *_straight(AVENUE, a1, a2, a3),
        Edge(a3, c4, AVENUE, bends=((500, 0),)),
        Edge(c4, d2, AVENUE, bends=((500, 400),)),
        Edge(d2, d1, AVENUE),
        Edge(d1, c0, AVENUE, bends=((0, 400),)),
        Edge(c0, b0, AVENUE),
        Edge(b0, a1, AVENUE, bends=((0, 0),)),
    ]
    avenues = [*_straight(AVENUE, a2, b2, c2, d2), *_straight(AVENUE, c0, c1, c2, c3, c4)]
    side_streets = [
        *_straight(SIDE_STREET, b0, b1, b2, b3),
        *_straight(QUIET_STREET, a1, b1, c1, d1),
        Edge(a3, b3, SIDE_STREET, bends=((385, 50), (360, 90))),
        Edge(b3, c3, SIDE_STREET),
    ]
    return street_layout("town", [*ring, *avenues, *side_streets])


def _straight(street: Street, *nodes: Node) -> list[Edge]:
    return [Edge(start, end, street) for start, end in pairwise(nodes)]
