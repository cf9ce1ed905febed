"""`RoadMap`: a compiled map's lane tables, with its OpenDRIVE text and ids."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hdsim.jit import Floats, Table
from hdsim.roads.opendrive.geometry import pose_at
from hdsim.roads.opendrive.model import Network
from hdsim.roads.opendrive.notes import Note, Notebook
from hdsim.roads.opendrive.object_signs import speed_objects
from hdsim.roads.opendrive.reader import read_network
from hdsim.roads.tables import Roads

if TYPE_CHECKING:
    from hdsim.roads.opendrive.coordinates import RoadCoordinates


class SpeedSign(NamedTuple):
    id: str  # of the signal or object in the file
    x: float
    y: float
    z: float  # of the road
    heading: float  # of the traffic that it is for; along the road if it is for both directions
    limit: float  # m/s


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
    unlit: tuple[str, ...] = ()  # ids of the signals that were left out, since another simulator has no light for them

    @cached_property
    def network(self) -> Network:
        """The parsed OpenDRIVE file, with lanes of every type and objects. It is parsed on first use."""
        return read_network(self.opendrive, self.name, Notebook())

    @cached_property
    def coordinates(self) -> "RoadCoordinates":
        from hdsim.roads.opendrive.coordinates import RoadCoordinates  # scipy is slow to import

        return RoadCoordinates(self.network)

    @cached_property
    def speed_signs(self) -> list[SpeedSign]:
        """Every signal or object in the file that sets a limit, where it stands."""
        found = []
        for road in self.network.roads.values():
            for sign in (*road.signals, *speed_objects(road)):
                if sign.meaning == "speed" and sign.speed > 0:
                    place, z, heading = pose_at(road, sign.placement.s, sign.t)
                    heading = math.remainder(heading + math.pi * (sign.placement.forward is False), math.tau)
                    found.append(SpeedSign(sign.id, place.real, place.imag, z, heading, sign.speed))
        return found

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
