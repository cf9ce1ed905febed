"""The paved surface of a map, from the OpenDRIVE file's own lanes rather than from the engine's."""

import math
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from hdsim.jit import Floats, Table
from hdsim.roads.opendrive.cross_section import cross_section
from hdsim.roads.opendrive.model import PAVED_TYPES
from hdsim.roads.road_map import RoadMap

SPACING = 0.5  # m between samples of the surface; a place is on it if it is as near as this to one
HEIGHT_WEIGHT = 0.25  # so that 2 m above or below is still the same level


@lru_cache(maxsize=1)
def _surface(road_map: RoadMap) -> KDTree:
    samples = []
    for road in road_map.network.roads.values():
        for section in road.sections:
            s = np.linspace(section.start, section.end, max(math.ceil((section.end - section.start) / SPACING), 1) + 1)
            cut, z = cross_section(road, section, s), road.elevation(s)
            for lane, left, right in zip(section.lanes, cut.edges[:-1], cut.edges[1:], strict=True):
                if lane.type in PAVED_TYPES:
                    t = np.linspace(left, right, math.ceil((left - right).max() / SPACING) + 1)
                    places = (cut.origin + 1j * t * np.exp(1j * cut.heading)).ravel()
                    samples.append(np.column_stack([places.real, places.imag, np.tile(HEIGHT_WEIGHT * z, len(t))]))
    return KDTree(np.concatenate(samples), balanced_tree=False, compact_nodes=False)


def is_paved(road_map: RoadMap, at: Table, z: Floats) -> Table:
    """`at` is x + iy."""
    places = np.column_stack([at.real, at.imag, HEIGHT_WEIGHT * z])
    return np.isfinite(_surface(road_map).query(places, distance_upper_bound=SPACING)[0])
