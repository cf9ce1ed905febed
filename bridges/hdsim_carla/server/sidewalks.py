"""The raised sidewalks of the server's world: where they are, for spawns, walkers and kerb strikes."""

import math
from functools import lru_cache

import numpy as np
import scipy

from hdsim.jit import Floats, Record, Table, record, table
from hdsim.roads.opendrive.geometry import cross_section
from hdsim.roads.road_map import RoadMap
from hdsim_carla.level import KERB_HEIGHT
from hdsim_carla.server.dynamics import TRACK_SHARE

STEP = 1.0  # m between samples
OTHER_LEVEL = 2.5  # m above or below, from which a sidewalk is not the one underfoot
_NEAREST = 4
_SAMPLE = record(("place", "c16"), ("direction", "c16"), ("half_width", "f8"), ("top", "f8"))


class Sidewalks:
    def __init__(self, road_map: RoadMap) -> None:
        parts = [table(_NEAREST, _SAMPLE)]  # of no width, so that there are always enough to find
        for road in road_map.network.roads.values():
            for section in road.sections:
                places = [place for place, lane in enumerate(section.lanes) if lane.type == "sidewalk"]
                if not places or section.length <= 0.0:
                    continue
                s = np.linspace(section.start, section.end, math.ceil(section.length / STEP) + 1)
                cut = cross_section(road, section, s)
                for place in places:
                    parts.append(part := table(len(s), _SAMPLE))
                    part["place"], part["direction"] = cut.centres()[place], np.exp(1j * cut.heading)
                    part["half_width"] = 0.5 * (cut.edges[place] - cut.edges[place + 1])
                    part["top"] = road.elevation(s) + KERB_HEIGHT
        self._samples = np.concatenate(parts)
        self._tree = scipy.spatial.KDTree(_xy(self._samples["place"]), balanced_tree=False)

    def tops(self, places: Table, z: Floats | float) -> Floats:
        """The height of the sidewalk at each x + iy, of those near the height `z`. NaN where there is none."""
        near = self._samples[self._tree.query(_xy(places), _NEAREST)[1]]
        offsets = (places[:, None] - near["place"]) * near["direction"].conj()
        on = (np.abs(offsets.real) <= STEP) & (np.abs(offsets.imag) < near["half_width"])
        on &= np.abs(near["top"] - np.reshape(z, (-1, 1))) < OTHER_LEVEL
        return np.where(on.any(axis=1), near["top"][np.arange(len(places)), on.argmax(axis=1)], np.nan)

    def under_a_wheel(self, vehicle: Record) -> bool:
        along, aside = 0.5 * vehicle.vehicle.wheelbase, 0.5 * TRACK_SHARE * vehicle.width
        wheels = np.array([complex(along * ahead, aside * left) for ahead in (1, -1) for left in (1, -1)])
        places = complex(vehicle.x, vehicle.y) + wheels * complex(vehicle.cos, vehicle.sin)
        return bool(np.isfinite(self.tops(places, float(vehicle.z))).any())


def _xy(places: Table) -> Floats:
    return np.column_stack([places.real, places.imag])


@lru_cache(maxsize=4)
def sidewalks_of(road_map: RoadMap) -> Sidewalks:
    return Sidewalks(road_map)
