"""The plans of the built-in maps: `town`, `highway`, `roundabout` and `grid`."""

import cmath
import math
import re
from itertools import pairwise

from hdsim.errors import InputError
from hdsim.roads.builtin.alignment import Alignment, Piece, Pose, arc, bend, ending_at
from hdsim.roads.builtin.layout import DRIVING, FOOTWAY, LANE_WIDTH, Lane, Layout, Road, Section
from hdsim.roads.builtin.streets import AVENUE, QUIET_STREET, SIDE_STREET, Edge, Node, Street, street_layout

MAIN_KMH, RAMP_KMH = 120, 80  # of the highway
GORE = 60.0  # m over which a ramp and the carriageway come together or part
GORE_RADIUS = 400.0  # m

_OPENING, _CLOSING = Lane("driving", 0.0, LANE_WIDTH), Lane("driving", LANE_WIDTH, 0.0)

RING_RADIUS = 20.0  # m, to the middle of the lane
RING_WIDTH = 5.0  # m
ENTRY_RADIUS = 18.0  # m, of the left edge of entries and exits
FLARE = 40.0  # m over which an arm's lanes widen to the ring's width, which gives a bus room to swing
ARM_LENGTH = 200.0  # m
ARMS = 4

BLOCK = 200.0  # m between a grid's junctions
GRID_SIZES = range(2, 61)
DEFAULT_GRID_SIZE = 4


def town() -> Layout:
    """500 by 400 m: a ring road and two avenues, with side streets between them."""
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


def highway() -> Layout:
    """2.7 km one way, with an on-ramp, an off-ramp and a drop from three lanes to two."""
    layout = Layout("highway")

    def carriageway(start: Pose, pieces: list[Piece], *sections: Section) -> Road:
        return layout.road(Alignment(start, pieces), list(sections), MAIN_KMH, "motorway")

    def ramp(alignment: Alignment) -> Road:
        return layout.road(alignment, [_section(0, 1)], RAMP_KMH, "motorway")

    approach = carriageway(Pose(0j, 0.0), [Piece(500)], _section(0, 3))
    middle = carriageway(
        approach.end.pose.moved(GORE),
        [Piece(380), *bend(1200, 0.25, 100), Piece(320)],
        _section(0, 4),  # the acceleration lane
        _section(250, 3, _CLOSING),
        _section(330, 3),
        _section(860, 3, _OPENING),
        _section(920, 4),  # the deceleration lane
    )
    departure = carriageway(
        middle.end.pose.moved(GORE),
        [Piece(550), *bend(1200, -0.2, 100), Piece(110)],
        _section(0, 3),
        _section(400, 2, _CLOSING),
        _section(500, 2),
    )

    gore = [arc(GORE_RADIUS, -GORE / GORE_RADIUS)]
    ramp_bend = bend(300, -0.35, 40)
    merged = middle.start.pose.reversed().moved(left=-3 * LANE_WIDTH)
    parting = middle.end.pose.moved(left=-3 * LANE_WIDTH)
    on_ramp = ramp(ending_at(ending_at(merged, gore).poses[0], [Piece(130), *ramp_bend]))
    off_ramp = ramp(Alignment(Alignment(parting, gore).poses[-1], [*ramp_bend, Piece(130)]))

    merge, diverge = layout.junction(), layout.junction()
    layout.connect(merge, approach.end, middle.start, count=3)
    layout.connect(merge, on_ramp.end, middle.start, target_lane=3)
    layout.connect(diverge, middle.end, departure.start, count=3)
    layout.connect(diverge, middle.end, off_ramp.start, source_lane=3)
    return layout


def _section(s: float, full_lanes: int, *tapering: Lane) -> Section:
    return Section(s, right=(*[DRIVING] * full_lanes, *tapering, Lane("shoulder", 2.5)), left=(Lane("shoulder", 1.0),))


def roundabout() -> Layout:
    """One lane and four arms. Each arm meets the ring in a junction of its own."""
    layout = Layout("roundabout")
    inner = RING_RADIUS - RING_WIDTH / 2
    # An entry is an arc that touches both its arm's centre line and the ring's inner edge.
    spread = math.asin(ENTRY_RADIUS / (inner + ENTRY_RADIUS))
    mouth = (inner + ENTRY_RADIUS) * math.cos(spread)
    flare, side = (Lane("driving", RING_WIDTH, DRIVING.width), *FOOTWAY), (DRIVING, *FOOTWAY)
    arm_sections = [Section(0.0, flare, flare), Section(FLARE, side, side)]
    ring_section = Section(0.0, right=(Lane("driving", RING_WIDTH), *FOOTWAY), left=(Lane("shoulder", 1.5),))

    arms, ring = [], []
    for index in range(ARMS):
        bearing = index * math.tau / ARMS
        outwards = Alignment(Pose(cmath.rect(mouth, bearing), bearing), [Piece(ARM_LENGTH)])
        arms.append(layout.road(outwards, arm_sections, kmh=50))
        start = Pose(cmath.rect(inner, bearing + spread), bearing + spread + math.pi / 2)
        ring.append(layout.road(Alignment(start, [arc(inner, math.tau / ARMS - 2 * spread)]), [ring_section], kmh=30))
    for index, arm in enumerate(arms):
        junction = layout.junction()
        layout.connect(junction, ring[index - 1].end, ring[index].start, count=1)
        layout.connect(junction, ring[index - 1].end, arm.start)
        layout.connect(junction, arm.start, ring[index].start)
        layout.add_controls(junction, arm.start, "yield")
    return layout


def grid_named(name: str) -> Layout:
    """`grid`, or `grid:NxM` for N junctions from west to east and M from south to north."""
    _, colon, size = name.partition(":")
    if not colon:
        return grid(DEFAULT_GRID_SIZE, DEFAULT_GRID_SIZE)
    counts = re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", size)
    if counts is None or any(int(count) not in GRID_SIZES for count in counts.groups()):
        sizes = f"with N and M from {GRID_SIZES[0]} to {GRID_SIZES[-1]}"
        raise InputError(f"The map '{name}' should be grid:NxM, such as grid:4x3, {sizes}.")
    return grid(int(counts[1]), int(counts[2]))


def grid(columns: int, rows: int) -> Layout:
    """A closed grid of avenues, with lights wherever three or four meet."""

    def node(column: int, row: int) -> Node:
        is_corner = column in (0, columns - 1) and row in (0, rows - 1)
        return Node(column * BLOCK, row * BLOCK, "corner" if is_corner else "lights")

    edges = [
        Edge(node(column, row), node(column + east, row + north), AVENUE)
        for row in range(rows)
        for column in range(columns)
        for east, north in ((1, 0), (0, 1))
        if column + east < columns and row + north < rows
    ]
    return street_layout(f"grid:{columns}x{rows}", edges)
