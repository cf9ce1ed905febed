"""`RoadMap`: a compiled map's lane tables, with its OpenDRIVE text and ids."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hdsim.jit import Floats, Table
from hdsim.roads.opendrive.model import Network
from hdsim.roads.opendrive.notes import Note, Notebook
from hdsim.roads.opendrive.reader import read_network
from hdsim.roads.tables import Roads


@dataclass(eq=False)
class RoadMap:
    name: str
    opendrive: str = field(repr=False)
    digest: str  # SHA-256 of the text, in hex
    roads: Roads = field(repr=False)
    lane_ids: list[str] = field(repr=False)  # road:section:lane where each lane starts in the file
    lane_places: list[str] = field(repr=False)
    junction_ids: list[str] = field(repr=False)
    signal_ids: list[str] = field(repr=False)
    notes: list[Note] = field(repr=False)

    @cached_property
    def network(self) -> Network:
        """The parsed OpenDRIVE file, with lanes of every type and objects. It is parsed on first use."""
        return read_network(self.opendrive, self.name, Notebook())

    def place(self, lane: int) -> str:
        """The id of a connector's junction, or for any other lane, of the road on which it starts."""
        return self.lane_places[lane]

    def lane_points(self, lane: int) -> Table:
        return self.roads.points_of(lane)

    def centre_line(self, lane: int) -> Floats:
        """(n, 3) x, y and z."""
        points = self.lane_points(lane)
        return np.column_stack([points["x"], points["y"], points["z"]])

    def boundaries(self, lane: int) -> tuple[Floats, Floats]:
        """The left and the right edge, each (n, 2)."""
        points = self.lane_points(lane)
        return beside(points, points["half_width"]), beside(points, -points["half_width"])


def beside(points: Table, offset: Floats | float) -> Floats:
    """(n, 2) positions `offset` metres to the left of each point."""
    return np.column_stack([points["x"] - offset * points["sin"], points["y"] + offset * points["cos"]])
