"""The built-in map `roundabout`: one lane and four arms. Each arm meets the ring in a junction of its own."""

import cmath
import math

from hdsim.roads.builtin.alignment import Alignment, Piece, Pose, arc
from hdsim.roads.builtin.layout import DRIVING, FOOTWAY, Lane, Layout, Section
from hdsim.roads.builtin.streets import add_controls

RING_RADIUS = 20.0  # m, to the middle of the lane
RING_WIDTH = 5.0  # m
ENTRY_RADIUS = 18.0  # m, of the left edge of entries and exits
FLARE = 40.0  # m over which an arm's lanes widen to the ring's width, which gives a bus room to swing
ARM_LENGTH = 200.0  # m
ARMS = 4


def roundabout() -> Layout:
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
        add_controls(layout, junction, arm.start, "yield")
    return layout
