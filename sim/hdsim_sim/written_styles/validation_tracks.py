"""The test tracks of a style's test drive. A map holds many copies of one site, to try many drivers at once."""

import math
from collections.abc import Callable
from functools import cache

from hdsim.roads.builtin.alignment import Alignment, Piece, Pose
from hdsim.roads.builtin.layout import DRIVING, LANE_WIDTH, Layout, Road, Section
from hdsim.roads.builtin.writer import opendrive
from hdsim.roads.load import map_from_text
from hdsim.roads.road_map import RoadMap

SITES = 40
APART = 800.0  # m northwards from one site to the next: farther than anybody sees
ARM = 250.0  # m
MOUTH = 12.0  # m from a junction's middle to its arms
TOWN_KMH, OPEN_KMH = 50, 80
OPEN_LENGTH = 4000.0  # m
WIDE = DRIVING._replace(width=6.0)

EAST, NORTH, WEST = 0.0, math.pi / 2, math.pi

Site = Callable[[Layout, complex], None]


def _road(layout: Layout, start: complex, heading: float, length: float, kmh: int = TOWN_KMH, lanes: int = 1) -> Road:
    """One way, with its leftmost lane centred on `start`."""
    pose = Pose(start, heading).moved(left=LANE_WIDTH / 2)
    return layout.road(Alignment(pose, [Piece(length)]), [Section(0.0, (DRIVING,) * lanes)], kmh)


def _through(layout: Layout, middle: complex, heading: float) -> tuple[Road, Road]:
    """The arms into and out of a junction."""
    along = complex(math.cos(heading), math.sin(heading))
    approach = _road(layout, middle - (MOUTH + ARM) * along, heading, ARM)
    return approach, _road(layout, middle + MOUTH * along, heading, ARM)


def open_road(layout: Layout, origin: complex) -> None:
    _road(layout, origin, EAST, OPEN_LENGTH, OPEN_KMH)


def street(layout: Layout, origin: complex) -> None:
    _road(layout, origin - 2 * ARM, EAST, 3 * ARM)


def wide_street(layout: Layout, origin: complex) -> None:
    start = Pose(origin - 2 * ARM, EAST).moved(left=WIDE.width / 2)
    layout.road(Alignment(start, [Piece(3 * ARM)]), [Section(0.0, (WIDE,))], TOWN_KMH)


def avenue(layout: Layout, origin: complex) -> None:
    """A second lane lies to the left."""
    _road(layout, origin - 2 * ARM + LANE_WIDTH * 1j, EAST, 3 * ARM, lanes=2)


def light(layout: Layout, origin: complex) -> None:
    junction, (approach, onward) = layout.junction(), _through(layout, origin, EAST)
    layout.connect(junction, approach.end, onward.start)
    layout.signal(approach.end, "light")
    layout.phase(junction, [approach.end])


def crossing(layout: Layout, origin: complex) -> None:
    """Eastbound traffic gives way to northbound."""
    junction, minor, major = layout.junction(), _through(layout, origin, EAST), _through(layout, origin, NORTH)
    for approach, onward in (minor, major):
        layout.connect(junction, approach.end, onward.start)
    layout.signal(minor[0].end, "yield")


def left_turn(layout: Layout, origin: complex) -> None:
    """Eastbound traffic turns north, across a westbound lane."""
    junction = layout.junction()
    approach = _road(layout, origin - MOUTH - ARM, EAST, ARM)
    side_road = _road(layout, origin + (MOUTH + LANE_WIDTH) * 1j, NORTH, ARM)
    oncoming, onward = _through(layout, origin + LANE_WIDTH * 1j, WEST)
    layout.connect(junction, approach.end, side_road.start)
    layout.connect(junction, oncoming.end, onward.start)


@cache
def track_map(site: Site) -> RoadMap:
    """At each site, the driver under test heads east along the line through its origin, (0, number * APART)."""
    layout = Layout(site.__name__)
    for number in range(SITES):
        site(layout, complex(0.0, number * APART))
    return map_from_text(opendrive(layout), layout.name, "map")
