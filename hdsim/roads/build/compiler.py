"""Runs the map compiler's passes in order, from OpenDRIVE text to the tables of `hdsim.roads.tables`."""

import ctypes
import gc
import hashlib
import sys
from collections import Counter

import numpy as np

from hdsim.errors import InputError
from hdsim.roads.build.centre_lines import close_gaps
from hdsim.roads.build.chaining import Cuts, chain_pieces, split_at
from hdsim.roads.build.corners import ease_corners
from hdsim.roads.build.graph import LaneGraph, build_graph
from hdsim.roads.build.junctions import find_approaches, mark_turns, open_junction_areas, ring_junctions, ring_lanes
from hdsim.roads.build.lane_draft import cut_pieces
from hdsim.roads.build.lights import LightPlanner
from hdsim.roads.build.linking import link_pieces
from hdsim.roads.build.overlaps import find_overlaps, zone_bounds
from hdsim.roads.build.priority import RightOfWay, conflict_table
from hdsim.roads.build.signal_assignment import assign_signals, place_controls, priority_connectors
from hdsim.roads.build.speed_limits import fill_speed_limits
from hdsim.roads.build.swept_paths import LENGTHS, admitted_sizes, sweep_lanes
from hdsim.roads.build.traffic_side import infer_traffic_side
from hdsim.roads.opendrive.access import close_lanes
from hdsim.roads.opendrive.notes import FOUND, Notebook
from hdsim.roads.opendrive.reader import read_network
from hdsim.roads.point_index import CELL, index_points
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LEFT, LIGHT, STOP_SIGN, YIELD_SIGN, Roads

_LARGE_MAP = 200_000  # points

DENSE = 600  # a cube of side CELL with more lane points (about a metre each) than this is dense
MAX_DENSE_PAIRS = 10_000_000  # the most pairs of points in dense cubes; comparing them takes about half a gigabyte


def compile_map(text: str, name: str, signals: str, unlit: tuple[str, ...] = ()) -> RoadMap:
    # A large map is millions of objects that live to the end, so looking for garbage among them only costs time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        road_map = _compile(text, name, signals, unlit)
    finally:
        if was_collecting:
            gc.enable()
    if len(road_map.roads.points) > _LARGE_MAP:
        # The lanes' samples were many small blocks, which glibc would keep beside the world that is made next.
        gc.collect()
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)
    return road_map


def _compile(text: str, name: str, signals: str, unlit: tuple[str, ...], cuts: Cuts | None = None) -> RoadMap:
    """`cuts` follow from the lanes' overlaps, so a map that needs any is compiled twice."""
    notebook = Notebook()
    network = read_network(text, name, notebook)
    close_lanes(network, notebook)
    pieces = cut_pieces(network, notebook)
    infer_traffic_side(network, pieces, notebook)
    bundles = chain_pieces(link_pieces(network, pieces, notebook), notebook)
    del pieces
    if not bundles:
        causes = "".join(f" {note.text}" for note in notebook.notes())
        raise InputError(f"'{name}' has no driving lane.{causes}")
    bundles = split_at(bundles, cuts or [])
    drafts = [lane for bundle in bundles for lane in bundle]
    lane_signals = assign_signals(network, drafts, notebook)
    fill_speed_limits(drafts, lane_signals, notebook)
    favoured = priority_connectors(lane_signals)
    bundles, controls = place_controls(bundles, lane_signals, lights=signals != "none")
    drafts = [lane for bundle in bundles for lane in bundle]
    close_gaps(drafts)
    bundles = ease_corners(bundles, controls, notebook)

    graph = build_graph(bundles)
    _refuse_stacked_lanes(graph, name)
    lanes, lit = graph.lanes, {}
    for lane, draft in enumerate(graph.drafts):
        if control := controls.get(draft):
            lanes["control"][lane], lanes["stop_s"][lane] = control.kind, min(control.s, lanes["length"][lane])
            if control.kind == LIGHT:
                lit[lane] = control.signal_id
    ring, circles, approaches = ring_lanes(graph), ring_junctions(graph), find_approaches(graph)
    mark_turns(graph, ring)
    open_junction_areas(graph)

    sweeps = sweep_lanes(graph, np.flatnonzero(lanes["junction"] >= 0))
    sizes = admitted_sizes(graph, sweeps)
    lanes["max_length"] = LENGTHS[sizes]
    overlaps = find_overlaps(graph, sweeps, sizes)
    del sweeps
    if cuts is None and (bounds := zone_bounds(graph, overlaps)):
        cuts = [([piece.number for piece in graph.drafts[lane].pieces], graph.pose(lane, s)[0]) for lane, s in bounds]
        return _compile(text, name, signals, unlit, cuts)

    planner = LightPlanner(network, graph, overlaps, lit, notebook)
    roundabouts = circles | set(lanes["junction"][list(ring)].tolist())
    lights = planner.plan(approaches, roundabouts, invent=signals == "auto")
    signal_ids = _distinct(planner.ids)
    if unlit:
        lights = planner.leave_out([name in unlit for name in signal_ids])
    conflicts = conflict_table(graph, overlaps, lights, RightOfWay(network, graph, approaches, ring, circles, favoured))
    _note_summary(graph, len(lights), bool(ring or circles), notebook)
    starts = [draft.pieces[0] for draft in graph.drafts]
    return RoadMap(
        name=name,
        opendrive=text,
        digest=hashlib.sha256(text.encode()).hexdigest(),
        roads=Roads(lanes, graph.points, graph.links(), conflicts, lights, *index_points(graph.points)),
        lane_ids=_distinct([f"{at.road.id}:{at.section.index}:{at.lane}" for at in starts]),
        lane_places=[at.road.junction or at.road.id for at in starts],
        junction_ids=graph.junction_ids,
        signal_ids=[name for name in signal_ids if name not in unlit],
        notes=notebook.notes(),
    )


def _refuse_stacked_lanes(graph: LaneGraph, name: str) -> None:
    """Raise if very many lanes lie on top of each other, since the work on overlaps grows as their number squared."""
    column, row, level = (np.floor(graph.points[axis] / CELL).astype(np.int64) for axis in "xyz")
    _, firsts, counts = np.unique((column * 1_000_003 + row) * 8191 + level, return_index=True, return_counts=True)
    if (counts[counts > DENSE] ** 2).sum() > MAX_DENSE_PAIRS:
        point = graph.points[firsts[counts.argmax()]]
        raise InputError(
            f"'{name}' has about {counts.max() / CELL:,.0f} lanes on top of each other at x={point['x']:.0f}, "
            f"y={point['y']:.0f}, road {graph.drafts[point['lane']].pieces[0].road.id!r:.40} among them."
        )


def _distinct(names: list[str]) -> list[str]:
    """Repeats of a name get `#2`, `#3` and so on."""
    seen, result = Counter[str](), []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return result


def _note_summary(graph: LaneGraph, light_count: int, has_roundabout: bool, notebook: Notebook) -> None:
    lanes = graph.lanes
    counts = {
        "lanes": len(lanes),
        "junctions": len(graph.junction_ids),
        "lights": light_count,
        "lanes with a stop sign": (lanes["control"] == STOP_SIGN).sum(),
        "lanes with a yield sign": (lanes["control"] == YIELD_SIGN).sum(),
        "dead ends": (lanes["dead_end"] & (lanes["rank"] == 0)).sum(),
    }
    summary = ", ".join(f"{what} {count:,}" for what, count in counts.items() if count)
    notebook.add(FOUND, f"{lanes['length'].sum() / 1000:,.1f} km of driving lane: {summary}")
    if (lanes["kerb_side"] == LEFT).any():
        notebook.add(FOUND, "Traffic keeps left" + ("" if (lanes["kerb_side"] == LEFT).all() else " on some roads"))
    if has_roundabout:
        notebook.add(FOUND, "Traffic on a roundabout has priority unless signs say otherwise")
