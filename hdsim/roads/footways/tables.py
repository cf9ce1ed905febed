"""The pedestrian network as arrays, which kernels read: sidewalk nodes, crossings and the lanes that they cut.

A sidewalk is a chain of nodes that runs with the carriageway on its left. A crossing is a straight line from one
sidewalk to another, and `at` is metres along it. Rows 2n and 2n + 1 are the two directions of one crossing.
"""

from typing import NamedTuple

from hdsim.jit import Ints, Table, record, table

MARKED, JUNCTION_ARM, MID_BLOCK = range(3)  # kinds of crossing

STREET_LIMIT = 26.0  # m/s; nobody crosses a faster road, or parks on it
AT_THE_LINE = 8.0  # m past a stop line, within which a crossing lies on the way into the junction
MAX_LIGHTS = 6
SHORTEST_WALK = 7.0  # s of red that make a phase for pedestrians, and not just a gap between others

NODE = record(
    ("x", "f8"),
    ("y", "f8"),
    ("z", "f4"),
    ("cos", "f4"),  # of the sidewalk's direction
    ("sin", "f4"),
    ("room", "f4"),  # m to either side that can be walked on, well clear of the kerb
    ("next", "i4"),  # or -1 where the sidewalk ends
    ("previous", "i4"),
    ("crossing", "i4"),  # the crossing that starts here, or -1
    ("street", "?"),  # the road beside it is no faster than STREET_LIMIT
)

CROSSING = record(
    ("x", "f8"),  # its start
    ("y", "f8"),
    ("cos", "f8"),
    ("sin", "f8"),
    ("length", "f8"),
    ("node", "i4"),  # the sidewalk node at its start
    ("first_cut", "i4"),  # cuts[first_cut : first_cut + cut_count]
    ("cut_count", "i4"),
    ("lights", "i4", (MAX_LIGHTS,)),  # rows of `Roads.signals` that are all red while people may cross
    ("light_count", "i4"),
    ("kind", "i1"),
)

# A cut: where a crossing meets a lane's centre line.
CUT = record(
    ("lane", "i4"),
    ("s", "f4"),
    ("at", "f4"),
    ("from_left", "f4"),  # sine of the angle between them: 1 for traffic that comes squarely from the walker's left
)

# A feeder of a crossed lane: itself, or a lane that soon leads to it. Distances run to the crossed lane's start.
FEEDER = record(
    ("lane", "i4"),
    ("distance", "f4"),  # m from this lane's start
    ("signal", "i4"),  # the last light on the way, or -1
    ("from_line", "f4"),  # m from its stop line
    ("from_turn", "f4"),  # m from the start of the next connector on the way
    ("turn", "i1"),  # what a driver indicates for that connector
)


class Footways(NamedTuple):
    nodes: Table  # NODE
    crossings: Table  # CROSSING
    cuts: Table  # CUT
    feeders: Table  # FEEDER
    feeder_start: Ints  # the feeders of lane n are feeders[feeder_start[n] : feeder_start[n + 1]]


def no_footways() -> Footways:
    return Footways(table(0, NODE), table(0, CROSSING), table(0, CUT), table(0, FEEDER), table(0, "i4"))
