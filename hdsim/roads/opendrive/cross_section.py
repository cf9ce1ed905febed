"""Evaluates a road's cross-section: the lateral positions of lane edges and centres."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hdsim.roads.opendrive.model import Lane, Network, Road, Section, Values
from hdsim.roads.opendrive.reference_line import Points, reference_line

_DIFFERENCE = 1e-3  # m, the step over which a heading is measured
_MAX_OFFSET = 500.0  # m from the reference line
_MAX_HEIGHT = 20_000.0  # m
_MAX_STRETCH, _MAX_DETOUR = 4.0, 200.0  # a lane is at most so many times its section's length, plus so many metres


class CrossSection(NamedTuple):
    origin: Points  # on the reference line
    heading: Values  # of the reference line
    edges: Values  # (lanes + 1, n) t from left to right: the section's lane k lies between edges k and k + 1
    middles: Values  # (lanes, n) t of each lane's centre
    clamped: bool  # some width was below zero

    def centres(self) -> Points:
        """(lanes, n) the position of each lane's centre."""
        return self.origin + self.middles * (1j * np.exp(1j * self.heading))


class LaneCentres(NamedTuple):
    road: Road
    section: Section
    lane: Lane
    s: Values
    position: Points
    z: Values
    heading: Values  # as driven


def cross_section(road: Road, section: Section, s: Values) -> CrossSection:
    """The lanes of `section`, of every type, at each sorted `s`."""
    middle = sum(lane.id > 0 for lane in section.lanes)
    edges = np.empty((len(section.lanes) + 1, len(s)))
    edges[middle] = road.lane_offset(s)
    clamped = False
    for side, places in ((1, range(middle - 1, -1, -1)), (-1, range(middle, len(section.lanes)))):
        inner = edges[middle]
        for place in places:
            lane = section.lanes[place]
            if lane.width.rows or not lane.border.rows:
                width = lane.width(s)
            else:  # exporters disagree on the sign of a border on the right
                width = np.abs(lane.border(s)) - side * (inner - edges[middle])
            if (least := width.min()) < 0:
                clamped = clamped or least < -0.01
                width = np.maximum(width, 0)
            inner = edges[place + (side < 0)] = inner + side * width
    return CrossSection(*reference_line(road, s), edges, (edges[:-1] + edges[1:]) / 2, clamped)


def is_absurd(cut: CrossSection, s: Values, z: Values) -> bool:
    """Limits are stated in s, and memory goes by a lane's true length, which a jump or a wide swing can make vast."""
    if np.abs(cut.edges).max() > _MAX_OFFSET or np.abs(z).max() > _MAX_HEIGHT:
        return True
    return bool(np.abs(np.diff(cut.centres())).sum(axis=1).max() > _MAX_STRETCH * (s[-1] - s[0]) + _MAX_DETOUR)


def driving_lane_centres(network: Network, step: float) -> Iterator[LaneCentres]:
    """Exact centres of each driving lane, every `step` metres of s from the start of its section."""
    for road in network.roads.values():
        for section in road.sections:
            lanes, span = section.driving_lanes(), section.end - section.start
            if not lanes or span <= 0:
                continue
            s = section.start + step * np.arange(max(math.ceil(span / step - 1e-9), 1))
            here = cross_section(road, section, s)
            ahead = cross_section(road, section, s + _DIFFERENCE)
            centres, turn = here.centres(), np.angle(np.exp(1j * (ahead.heading - here.heading)))
            for lane in lanes:
                place = section.lanes.index(lane)
                t, t_ahead = here.middles[place], ahead.middles[place]
                tangent = np.exp(1j * here.heading) * (np.abs(_DIFFERENCE - t * turn) + 1j * (t_ahead - t))
                heading = np.angle(tangent if lane.forward else 0 - tangent)  # due west is +pi
                yield LaneCentres(road, section, lane, s, centres[place], road.elevation(s), heading)
