"""Builds sidewalks from OpenDRIVE's `sidewalk` lanes. They are joined by position, since files seldom link them."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import scipy  # its subpackages load on first use, so a run without pedestrians never pays for them

from hdsim.jit import Floats, Table, table
from hdsim.roads.footways.tables import NODE, STREET_LIMIT
from hdsim.roads.opendrive.geometry import Points, cross_section, is_absurd
from hdsim.roads.opendrive.model import PAVED_TYPES, Road, Section
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import directions, positions

SPACING = 1.5  # m between nodes
NARROWEST = 0.8  # m
FROM_KERB = 1.5  # m to the middle of the part that is walked on, at most
KERB_MARGIN = 0.65  # m
LANE_MARGIN = 0.9  # m that people keep from the edge of every lane
LONGEST_JOIN = 6.0  # m
SHARPEST_JOIN = 2.1  # rad
LONGEST_CORNER = 32.0  # m between two sidewalks that are joined where a junction has none
FEWEST_NODES = 8  # a shorter sidewalk is a traffic island or a flaw


def _space(rows: Table) -> Floats:
    """Coordinates for nearest-neighbour search, with height stretched so that another level is far away."""
    return np.column_stack([rows["x"], rows["y"], 3.0 * rows["z"]])


def _nodes_along(line: Points, z: Floats, room: Floats) -> Table:
    walked = np.concatenate([[0.0], np.cumsum(np.abs(np.diff(line)))])
    count = max(round(walked[-1] / SPACING), 1)
    at, nodes = (np.arange(count) + 0.5) * walked[-1] / count, table(count, NODE)
    for name, values in (("x", line.real), ("y", line.imag), ("z", z), ("room", room)):
        nodes[name] = np.interp(at, walked, values)
    heading = np.angle(np.interp(at, walked, np.gradient(line)))
    nodes["cos"], nodes["sin"], nodes["crossing"] = np.cos(heading), np.sin(heading), -1
    return nodes


def _section_sidewalks(road: Road, section: Section) -> Iterator[Table]:
    lanes = section.lanes
    # A corner may be a road of its own, which has only a shoulder to show where the traffic is.
    paved = [lanes.index(lane) for lane in section.driving_lanes() or lanes if lane.type in PAVED_TYPES]
    for place, lane in enumerate(lanes):
        if lane.type not in ("sidewalk", "walking") or section.length < 0.1:
            continue
        road_is_left = min(paved, key=lambda other: abs(other - place)) < place if paved else lane.id < 0
        inner = place - 1 if road_is_left else place + 1
        if 0 <= inner < len(lanes) and lanes[inner].type == lane.type:
            continue
        fine = np.linspace(section.start, section.end, math.ceil(4.0 * section.length / SPACING) + 1)
        cut, z = cross_section(road, section, fine), road.elevation(fine)
        if is_absurd(cut, fine, z):
            return
        width = cut.edges[place] - cut.edges[place + 1]
        inset = np.minimum(0.5 * width, FROM_KERB)
        t = cut.edges[place] - inset if road_is_left else cut.edges[place + 1] + inset
        line = cut.origin + 1j * t * np.exp(1j * cut.heading)
        sense = 1 if road_is_left else -1
        nodes = _nodes_along(line[::sense], z[::sense], inset[::sense] - KERB_MARGIN)
        yield nodes[nodes["room"] >= 0.5 * NARROWEST - KERB_MARGIN]


def _nearest_ahead(nodes: Table, tree: scipy.spatial.KDTree, number: int, sense: int) -> int:
    """The node with which a sidewalk goes on from one of its ends, or -1."""
    near = np.array(tree.query_ball_point(tree.data[number], LONGEST_JOIN, return_sorted=True))
    way = sense * directions(nodes[number : number + 1])
    turn = np.angle(sense * directions(nodes[near]) / way)
    step = (positions(nodes[near]) - positions(nodes[number : number + 1])) / (way * np.exp(0.5j * turn))
    fits = (step.real > 0.05) & (np.abs(step.imag) < 1.5 + 0.5 * step.real) & (np.abs(turn) < SHARPEST_JOIN)
    return int(near[fits][np.abs(step[fits]).argmin()]) if fits.any() else -1


def _link(nodes: Table, draft: Table) -> None:
    numbers = np.arange(len(nodes))
    joined = (np.diff(draft) == 0) & (np.abs(np.diff(positions(nodes))) < 1.6 * SPACING)
    nodes["next"] = np.where(np.append(joined, False), numbers + 1, -1)
    nodes["previous"] = np.where(np.append(False, joined), numbers - 1, -1)
    tree = scipy.spatial.KDTree(_space(nodes))
    for field, sense in (("next", 1), ("previous", -1)):
        for number in np.flatnonzero(nodes[field] < 0).tolist():
            nodes[field][number] = _nearest_ahead(nodes, tree, number, sense)


def _clearance(points: Table, tree: scipy.spatial.KDTree, places: Floats) -> tuple[Floats, Table]:
    """Metres to the edge of the nearest lane, and the nearest of `points`."""
    distances, near = tree.query(places, k=min(6, len(points)))
    return (distances - points["half_width"][near]).min(axis=1), points[near[:, 0]]


def _drop_fragments(nodes: Table) -> Table:
    """The nodes, without the sidewalks that are too short to walk along."""
    span = np.ones(len(nodes), int)
    for field in ("next", "previous"):
        reached = nodes[field]
        for _ in range(FEWEST_NODES):
            span += reached >= 0
            reached = np.where(reached >= 0, nodes[field][reached], -1)
    kept = span >= FEWEST_NODES
    renumbered = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
    nodes = nodes[kept]
    nodes["next"], nodes["previous"] = renumbered[nodes["next"]], renumbered[nodes["previous"]]
    return nodes


def _join(drafts: list[Table], points: Table, lanes_tree: scipy.spatial.KDTree) -> Table:
    """One linked table of the nodes that are clear of the lanes."""
    nodes = np.concatenate(drafts).view(NODE)
    clearance, nearest = _clearance(points, lanes_tree, _space(nodes))
    nodes["room"] = np.maximum(np.minimum(nodes["room"], clearance - LANE_MARGIN), 0.0)
    nodes["street"] = nearest["limit"] <= STREET_LIMIT
    clear = clearance >= LANE_MARGIN - 0.2
    nodes = nodes[clear]
    if len(nodes):
        _link(nodes, np.repeat(np.arange(len(drafts)), [len(draft) for draft in drafts])[clear])
        for field in ("next", "previous"):
            halfway = 0.5 * (_space(nodes) + _space(nodes[nodes[field]]))
            nodes[field][_clearance(points, lanes_tree, halfway)[0] < 0.5 * LANE_MARGIN] = -1
    return nodes


def _corners(nodes: Table, points: Table, lanes_tree: scipy.spatial.KDTree) -> Iterator[Table]:
    """Curves from where one sidewalk ends to where the nearest begins, if they stay off the road."""
    starts, share = nodes[nodes["previous"] < 0], np.linspace(0.0, 1.0, 40)
    for end in nodes[nodes["next"] < 0]:
        steps = (positions(starts) - positions(end)) / directions(end)
        fits = (steps.real > 0.0) & (np.abs(steps) < LONGEST_CORNER) & (np.abs(starts["z"] - end["z"]) < 2.0)
        fits &= (directions(starts) / directions(end)).real > -0.5
        if not fits.any():
            continue
        pair = np.array([end, starts[fits][np.abs(steps[fits]).argmin()]], NODE)
        (first, last), ways = positions(pair), directions(pair)
        chord, arch = last - first, share * (1.0 - share)
        rounding = arch * ((abs(chord) * ways[0] - chord) * (1.0 - share) - (abs(chord) * ways[1] - chord) * share)
        for bulge in (rounding, 0.5 * rounding, 0.0, -6j * arch * chord / abs(chord)):  # ever farther from the road
            line = first + share * chord + bulge
            corner = _nodes_along(line, *(np.interp(share, [0, 1], pair[name]) for name in ("z", "room")))
            if _clearance(points, lanes_tree, _space(corner))[0].min() >= LANE_MARGIN:
                yield corner
                break


def sidewalk_nodes(road_map: RoadMap) -> Table:
    roads, points = road_map.network.roads.values(), road_map.roads.points
    drafts = [draft for road in roads for section in road.sections for draft in _section_sidewalks(road, section)]
    if not any(len(draft) for draft in drafts):
        return table(0, NODE)
    lanes_tree = scipy.spatial.KDTree(_space(points))
    drafts += _corners(_join(drafts, points, lanes_tree), points, lanes_tree)
    return _drop_fragments(_join(drafts, points, lanes_tree))
