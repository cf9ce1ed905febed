"""One-lane test tracks (straights, a ring, a signalised approach), generated as OpenDRIVE."""

import math
from functools import lru_cache

from hdsim.roads.builtin.alignment import Alignment, Piece, Pose, arc
from hdsim.roads.builtin.layout import DRIVING, LANE_WIDTH, Layout, Section
from hdsim.roads.builtin.writer import opendrive
from hdsim.roads.load import map_from_text
from hdsim.roads.road_map import RoadMap

APART = 200.0  # m between straights: farther than anybody sees
JOINT = 20.0  # m, the length of a junction

_ONE_LANE = [Section(0.0, (DRIVING,))]


def _compile(layout: Layout) -> RoadMap:
    return map_from_text(opendrive(layout), layout.name, "map")


@lru_cache(maxsize=4)
def straights(count: int, length: float, kmh: int) -> RoadMap:
    """Parallel straight roads. Lane `n` runs east from (0, n * APART)."""
    layout = Layout("straights")
    for number in range(count):
        start = Pose(complex(0.0, number * APART + LANE_WIDTH / 2), 0.0)
        layout.road(Alignment(start, [Piece(length)]), _ONE_LANE, kmh, "motorway")
    return _compile(layout)


def ring(length: float, kmh: int) -> RoadMap:
    """The lane runs anticlockwise round the origin."""
    layout, radius = Layout("ring"), length / math.tau - LANE_WIDTH / 2
    curve = arc(radius, math.pi - JOINT / radius)
    starts = Pose(complex(radius), math.pi / 2), Pose(complex(-radius), -math.pi / 2)
    halves = [layout.road(Alignment(start, [curve]), _ONE_LANE, kmh, "motorway") for start in starts]
    for before, after in (halves, halves[::-1]):
        layout.connect(layout.junction(), before.end, after.start)
    return _compile(layout)


def light_approach(length: float, beyond: float, kmh: int) -> RoadMap:
    """The lane runs east along y = 0, with a light at x = 0."""
    layout = Layout("light")
    approach, onward = (
        layout.road(Alignment(Pose(complex(x, LANE_WIDTH / 2), 0.0), [Piece(span)]), _ONE_LANE, kmh)
        for x, span in ((-length, length), (JOINT, beyond))
    )
    junction = layout.junction()
    layout.connect(junction, approach.end, onward.start)
    layout.signal(approach.end, "light")
    layout.phase(junction, [approach.end])
    return _compile(layout)
