"""A single-lane roundabout with four arms. Each arm meets the ring in a junction of its own."""

import cmath
import math

from hdsim.maps.alignment import Alignment, Piece, Pose, arc
from hdsim.maps.layout import DRIVING, FOOTWAY, Lane, Layout, Section
from hdsim.maps.streets import furnish

RING_RADIUS = 20.0  # m, to the middle of the lane
RING_WIDTH = 4.5  # m
ENTRY_RADIUS = 15.0  # m, of the left edge of entries and exits
ARM_LENGTH = 200.0  # m
ARMS = 4


def roundabout() -> Layout:
    layout = Layout("roundabout")
    inner = RING_RADIUS - RING_WIDTH / 2
    # An entry is an arc that touches both its arm's centre line and the ring's inner edge.
    spread = math.asin(ENTRY_RADIUS / (inner + ENTRY_RADIUS))
    mouth = (inner + ENTRY_RADIUS) * math.cos(spread)
    side = (DRIVING, *FOOTWAY)
    ring_section = Section(0.0, right=(Lane("driving", RING_WIDTH), *FOOTWAY), left=(Lane("shoulder", 1.5),))

    arms, ring = [], []
    for index in range(ARMS):
        bearing = index * math.tau / ARMS
        outwards = Alignment(Pose(cmath.rect(mouth, bearing), bearing), [Piece(ARM_LENGTH)])
        arms.append(layout.road(outwards, [Section(0.0, side, side)], kmh=50))
        start = Pose(cmath.rect(inner, bearing + spread), bearing + spread + math.pi / 2)
        ring.append(layout.road(Alignment(start, [arc(inner, math.tau / ARMS - 2 * spread)]), [ring_section], kmh=30))
    for index, arm in enumerate(arms):
        junction = layout.junction()
        layout.connect(junction, ring[index - 1].end, ring[index].start, count=1)
        layout.connect(junction, ring[index - 1].end, arm.start)
        layout.connect(junction, arm.start, ring[index].start)
        furnish(layout, arm.start, "yield")
    return layout
