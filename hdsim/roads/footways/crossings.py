"""Builds a map's pedestrian crossings, marked and unmarked, with the lanes and traffic lights that each one meets."""

import heapq
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy  # its subpackages load on first use, so a run without pedestrians never pays for them
import shapely

from hdsim.jit import Floats, Record, Table, record, table
from hdsim.roads.footways import tables
from hdsim.roads.footways.sidewalks import sidewalk_nodes
from hdsim.roads.footways.tables import CROSSING, CUT, FEEDER, JUNCTION_ARM, MARKED, MID_BLOCK, Footways
from hdsim.roads.opendrive.geometry import Points, reference_line
from hdsim.roads.opendrive.model import Network, Road, RoadObject
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT, STRAIGHT, Roads, directions, positions

SAME_LEVEL = 2.5  # m of height
BEYOND_LIGHT = 2.0  # m from a light's stop line on to the crossing, so drivers wait before the crossing
BEFORE_JUNCTION = 6.5  # m back from a junction without lights; drivers wait past the crossing, where they can see
MID_BLOCK_SPACING = 2.0  # m
MID_BLOCK_MARGIN = 20.0  # m from a junction

# A candidate place for a crossing.
SITE = record(("x", "f8"), ("y", "f8"), ("z", "f8"), ("cos", "f8"), ("sin", "f8"), ("kind", "i1"))  # facing across

LONGEST = 30.0  # m, the longest crossing
LONGEST_MID_BLOCK = 24.0  # m
SAME_CROSSING = 14.0  # m between their middles, within which two parallel crossings count as one
FEEDER_RANGE = 170.0  # m upstream of a crossed lane within which its feeder lanes are listed
LIGHT_RANGE = 12.0  # m past a junction, or twice that past a light on a road, within which its light guards a crossing


class _Segments(NamedTuple):
    start: Points
    end: Points
    z: Floats


class _Intersections(NamedTuple):
    """Crossings of two sets of segments, sorted by `one` and along it. A share runs from 0 to 1 along a segment."""

    one: Table
    other: Table
    share: Floats
    other_share: Floats


def _lines(segments: _Segments) -> Table:
    ends = np.column_stack([segments.start, segments.end])
    return shapely.linestrings(np.stack([ends.real, ends.imag], axis=-1))


def _intersections(ones: _Segments, others: _Segments) -> _Intersections:
    one, other = shapely.STRtree(_lines(others)).query(_lines(ones))
    span, other_span = (ones.end - ones.start)[one], (others.end - others.start)[other]
    apart = others.start[other] - ones.start[one]
    with np.errstate(divide="ignore", invalid="ignore"):
        share, other_share = ((apart.conj() * way).imag / (span.conj() * other_span).imag for way in (other_span, span))
    met = (share >= 0) & (share <= 1) & (other_share >= -1e-6) & (other_share <= 1 + 1e-6)
    met &= np.abs(ones.z[one] - others.z[other]) < SAME_LEVEL
    order = np.flatnonzero(met)[np.lexsort((share[met], one[met]))]
    return _Intersections(one[order], other[order], share[order], other_share[order])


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
    """Sites at the distances `s` along a lane, which is taken to go straight on beyond its ends."""
    lane = road_map.roads.lanes[number]
    steps = np.clip(np.rint(s / lane["step"]).astype(int), 0, lane["point_count"] - 1)
    points, beyond = road_map.lane_points(number)[steps], s - steps * lane["step"]
    sites = table(len(s), SITE)
    sites["x"], sites["y"] = points["x"] + beyond * points["cos"], points["y"] + beyond * points["sin"]
    sites["z"], sites["cos"], sites["sin"], sites["kind"] = points["z"], -points["sin"], points["cos"], kind
    return sites


def _unmarked_sites(road_map: RoadMap) -> Table:
    """Sites of unmarked crossings, best first: at lights, at junction entries, at junction exits, and mid-block."""
    roads, lanes = road_map.roads, road_map.roads.lanes
    lit, entries, exits, between = [], [], [], [table(0, SITE)]
    for number in np.flatnonzero((lanes["junction"] < 0) & (lanes["rank"] == 0)).tolist():
        lane = lanes[number]
        after, before = lanes[roads.successors(number)], lanes[roads.predecessors(number)]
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


def _span_sites(sites: Table, nodes: Table) -> Table:
    """A pair of CROSSING rows for each site that has a sidewalk on both sides."""
    linked = np.flatnonzero(nodes["next"] >= 0)
    starts, ends = positions(nodes[linked]), positions(nodes[nodes["next"][linked]])
    ways = np.column_stack([-directions(sites), directions(sites)]).ravel()
    middles = np.repeat(positions(sites), 2)
    rays = _Segments(middles, middles + LONGEST * ways, np.repeat(sites["z"], 2))
    hits = _intersections(rays, _Segments(starts, ends, nodes["z"][linked]))
    ray, first = np.unique(hits.one, return_index=True)
    piece = hits.other[first]
    reach, node = np.full(len(ways), np.inf), np.zeros(len(ways), int)
    faces_road = ((ends - starts)[piece] / ways[ray]).imag > 0.0
    reach[ray] = np.where(faces_road, LONGEST * hits.share[first], np.inf)
    node[ray] = np.where(hits.other_share[first] < 0.5, linked[piece], nodes["next"][linked[piece]])
    length, kind = np.repeat(reach[::2] + reach[1::2], 2), np.repeat(sites["kind"], 2)
    kept = length <= np.where(kind == MID_BLOCK, LONGEST_MID_BLOCK, LONGEST)
    crossings, start = table(int(kept.sum()), CROSSING), middles[kept] + reach[kept] * ways[kept]
    crossings["x"], crossings["y"] = start.real, start.imag
    crossings["cos"], crossings["sin"] = -ways[kept].real, -ways[kept].imag
    crossings["length"], crossings["node"], crossings["kind"] = length[kept], node[kept], kind[kept]
    return crossings


def _thin_out(crossings: Table) -> Table:
    """Drop all but the first of crossings that nearly coincide, and mid-block ones that are beside a proper one."""
    one_way = crossings[::2]
    ways = directions(one_way)
    middles = positions(one_way) + 0.5 * one_way["length"] * ways
    tree, kept = scipy.spatial.KDTree(np.column_stack([middles.real, middles.imag])), np.ones(len(one_way), bool)
    for number in np.flatnonzero(one_way["kind"] != MID_BLOCK):
        if kept[number]:
            near = np.array(tree.query_ball_point(tree.data[number], SAME_CROSSING))
            kept[near[(near > number) & (np.abs((ways[near] / ways[number]).real) > 0.8)]] = False
    return crossings[np.repeat(kept, 2)]


def _cut_lanes(roads: Roads, crossings: Table, nodes: Table) -> tuple[Table, Table]:
    """The crossings that go over streets and nothing faster, and their CUT rows."""
    points, starts, ways = roads.points, positions(crossings), directions(crossings)
    rows = np.flatnonzero(np.diff(points["lane"]) == 0)
    pieces = _Segments(positions(points[rows]), positions(points[rows + 1]), points["z"][rows])
    hits = _intersections(_Segments(starts, starts + crossings["length"] * ways, nodes["z"][crossings["node"]]), pieces)
    met = points[rows[hits.other]]
    lanes, cuts = roads.lanes[met["lane"]], table(len(met), CUT)
    cuts["lane"], cuts["s"] = met["lane"], (rows[hits.other] - lanes["first_point"] + hits.other_share) * lanes["step"]
    cuts["at"], cuts["from_left"] = hits.share * crossings["length"][hits.one], (ways[hits.one] / directions(met)).imag
    fresh = (np.diff(hits.one, prepend=-1) != 0) | (np.diff(cuts["lane"], prepend=-1) != 0)  # one hit for each lane
    counts = np.bincount(hits.one[fresh], minlength=len(crossings))
    crossings["first_cut"], crossings["cut_count"] = np.cumsum(counts) - counts, counts
    usable = (counts > 0) & (np.bincount(hits.one, met["limit"] > tables.STREET_LIMIT, len(crossings)) == 0)
    return crossings[np.repeat(usable[::2] & usable[1::2], 2)], cuts[fresh]


def _feeders(roads: Roads, number: int) -> list[tuple[float, int, int, float, float, int]]:
    """The lanes upstream of a lane, by the shortest way: distance, lane, signal, from_line, from_turn and turn."""
    found: dict[int, tuple[float, int, int, float, float, int]] = {}
    pending = [(0.0, number, -1, 0.0, 0.0, STRAIGHT)]
    while pending:
        distance, here, signal, from_line, from_turn, turn = heapq.heappop(pending)
        if here in found:
            continue
        lane = roads.lanes[here]
        if signal < 0 and lane["control"] == LIGHT:
            signal, from_line = int(lane["signal"]), distance - float(lane["stop_s"])
        found[here] = distance, here, signal, from_line, from_turn, turn
        if lane["junction"] >= 0:
            from_turn, turn = distance, int(lane["turn"])
        if distance < FEEDER_RANGE:
            for before in roads.predecessors(here):
                further = distance + float(roads.lanes["length"][before])
                heapq.heappush(pending, (further, before, signal, from_line, from_turn, turn))
    return list(found.values())


def _feeder_table(roads: Roads, cuts: Table) -> tuple[Table, Table]:
    crossed = set(cuts["lane"].tolist())
    lists = [_feeders(roads, number) if number in crossed else [] for number in range(len(roads.lanes))]
    rows = [row for found in lists for row in found]
    feeders = table(len(rows), FEEDER)
    for column, name in enumerate(("distance", "lane", "signal", "from_line", "from_turn", "turn")):
        feeders[name] = [row[column] for row in rows]
    return feeders, np.cumsum([0, *map(len, lists)]).astype(np.int32)


def _guarding_lights(roads: Roads, footways: Footways, crossing: Record) -> list[int]:
    """The lights of traffic that enters a junction over the crossing, or drives straight at it. Turns give way."""
    lights = set()
    for cut in footways.cuts[crossing["first_cut"] : crossing["first_cut"] + crossing["cut_count"]]:
        feeders = footways.feeders[footways.feeder_start[cut["lane"]] : footways.feeder_start[cut["lane"] + 1]]
        lanes, past_line = roads.lanes[feeders["lane"]], feeders["from_line"] + cut["s"]
        reach = LIGHT_RANGE + np.where(lanes["junction"] >= 0, lanes["length"], LIGHT_RANGE)
        reach = np.where(lanes["turn"] == STRAIGHT, reach, tables.AT_THE_LINE)
        guards = (lanes["control"] == LIGHT) & (lanes["signal"] == feeders["signal"]) & (past_line > 0)
        lights.update(feeders["signal"][guards & (past_line < reach)].tolist())
    return sorted(lights)


def _leave_time_to_walk(signals: Table) -> bool:
    """Whether some lights are ever all red for long enough."""
    red_starts = (signals["green_start"] + signals["green"] + signals["amber"])[:, None]
    into_cycle = (red_starts + 0.01 - signals["green_start"]) % signals["cycle"]
    red_left = np.where(into_cycle >= signals["green"] + signals["amber"], signals["cycle"] - into_cycle, 0.0)
    return bool(red_left.min(axis=1).max() > tables.SHORTEST_WALK + 2.0)


@lru_cache(maxsize=4)
def footways_of(road_map: RoadMap) -> Footways:
    """Built on first use. The result is shared between callers, who must not change it."""
    roads, nodes = road_map.roads, sidewalk_nodes(road_map)
    if not len(nodes):
        return tables.no_footways()
    sites = np.concatenate([marked_sites(road_map.network), _unmarked_sites(road_map)]).view(SITE)
    crossings, cuts = _cut_lanes(roads, _thin_out(_span_sites(sites, nodes)), nodes)
    served, first = np.unique(crossings["node"], return_index=True)
    nodes["crossing"][served] = first
    footways = Footways(nodes, crossings, cuts, *_feeder_table(roads, cuts))
    for number in np.flatnonzero(crossings["kind"][::2] != MID_BLOCK):
        pair = crossings[2 * number : 2 * number + 2]
        lights = _guarding_lights(roads, footways, pair[0])
        if 0 < len(lights) <= tables.MAX_LIGHTS and _leave_time_to_walk(roads.signals[lights]):
            pair["lights"][:, : len(lights)], pair["light_count"] = lights, len(lights)
    return footways
