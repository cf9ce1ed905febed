"""Candidate sites for pedestrian crossings: marked crosswalks, junction arms and mid-block places."""

import numpy as np

from hdsim.jit import Floats, Table, record, table
from hdsim.roads.footways.tables import JUNCTION_ARM, MARKED, MID_BLOCK
from hdsim.roads.opendrive.model import Network, Road, RoadObject
from hdsim.roads.opendrive.reference_line import Points, reference_line
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT

BEYOND_LIGHT = 2.0  # m; drivers wait at a light before the crossing,
BEFORE_JUNCTION = 6.5  # m; and elsewhere beyond it, from where they can see
MID_BLOCK_SPACING = 2.0  # m
MID_BLOCK_MARGIN = 20.0  # m from a junction

SITE = record(("x", "f8"), ("y", "f8"), ("z", "f8"), ("cos", "f8"), ("sin", "f8"), ("kind", "i1"))  # facing across


def _on_road(road: Road, s: float, t: float) -> tuple[complex, complex]:
    """A position, and the direction of the road there."""
    origin, heading = reference_line(road, np.array([s]))
    way = complex(np.exp(1j * heading[0]))
    return origin[0] + 1j * t * way, way


def _outline(road: Road, shape: RoadObject) -> Points:
    if len(shape.road_outline) > 2:
        return np.array([_on_road(road, s, t)[0] for s, t in shape.road_outline])
    centre, way = _on_road(road, shape.s, shape.t)
    if len(shape.local_outline) > 2:
        corners = np.array([complex(u, v) for u, v in shape.local_outline])
    elif shape.length != shape.width:
        corners = 0.5 * (shape.length * np.array([-1, 1, 1, -1]) + 1j * shape.width * np.array([-1, -1, 1, 1]))
    else:
        return centre + 1j * way * np.array([-1, 1])
    return centre + corners * way * np.exp(1j * shape.heading)


def marked_sites(network: Network) -> Table:
    """The sites of the file's crosswalks. Each runs along its longest edge."""
    crosswalks = [(road, each) for road in network.roads.values() for each in road.objects if each.type == "crosswalk"]
    sites = table(len(crosswalks), SITE)
    for site, (road, each) in zip(sites, crosswalks, strict=True):
        corners = _outline(road, each)
        edges = corners - np.roll(corners, 1)
        across, centre = np.angle(edges[np.abs(edges).argmax()]), np.unique(corners).mean()
        site["x"], site["y"], site["z"] = centre.real, centre.imag, road.elevation(np.array([each.s]))[0]
        site["cos"], site["sin"], site["kind"] = np.cos(across), np.sin(across), MARKED
    return sites


def _sites_along(road_map: RoadMap, number: int, s: Floats, kind: int) -> Table:
    """Beyond its ends a lane goes straight on."""
    lane = road_map.roads.lanes[number]
    steps = np.clip(np.rint(s / lane["step"]).astype(int), 0, lane["point_count"] - 1)
    points, beyond = road_map.lane_points(number)[steps], s - steps * lane["step"]
    sites = table(len(s), SITE)
    sites["x"], sites["y"] = points["x"] + beyond * points["cos"], points["y"] + beyond * points["sin"]
    sites["z"], sites["cos"], sites["sin"], sites["kind"] = points["z"], -points["sin"], points["cos"], kind
    return sites


def unmarked_sites(road_map: RoadMap) -> Table:
    """In order of preference: by lights, into junctions, out of junctions, and in between."""
    lanes, links = road_map.roads.lanes, road_map.roads.links
    lit, entries, exits, between = [], [], [], [table(0, SITE)]
    for number in np.flatnonzero((lanes["junction"] < 0) & (lanes["rank"] == 0)).tolist():
        lane = lanes[number]
        after = lanes[links[lane["first_next"] : lane["first_next"] + lane["next_count"]]]
        before = lanes[links[lane["first_previous"] : lane["first_previous"] + lane["previous_count"]]]
        if lane["control"] == LIGHT:
            lit.append((number, lane["stop_s"] + BEYOND_LIGHT))
        elif (after["control"][after["junction"] >= 0] == LIGHT).any():
            lit.append((number, lane["length"] + BEYOND_LIGHT))
        elif (after["junction"] >= 0).any():
            entries.append((number, max(lane["length"] - BEFORE_JUNCTION, 0.5 * lane["length"])))
        first = MID_BLOCK_SPACING
        if (before["junction"] >= 0).any():
            exits.append((number, min(BEFORE_JUNCTION, 0.5 * lane["length"])))
            first = MID_BLOCK_MARGIN
        if lane["oncoming"] < number:  # once for both directions
            last = lane["length"] - max(MID_BLOCK_MARGIN - lane["to_junction"], 0.0)
            between.append(_sites_along(road_map, number, np.arange(first, last, MID_BLOCK_SPACING), MID_BLOCK))
    arms = [_sites_along(road_map, number, np.array([s]), JUNCTION_ARM) for number, s in (*lit, *entries, *exits)]
    return np.concatenate([*arms, *between]).view(SITE)
