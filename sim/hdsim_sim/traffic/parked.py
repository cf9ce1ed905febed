"""Parked vehicles: at the kerb, and far enough from junctions and from each other for traffic to get round them."""

import math
from functools import lru_cache

import numpy as np
import scipy

from hdsim import rng
from hdsim.engine.backend import Pose
from hdsim.engine.bodies import draw_body
from hdsim.errors import InputError
from hdsim.jit import Floats, Record, Table, record, table
from hdsim.roads.footways.crossings import marked_sites
from hdsim.roads.footways.tables import STREET_LIMIT
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LEFT, UNCONTROLLED, positions
from hdsim.routes.route import Route
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.actor_sampler import FIRST_PARKED_ID

APART = 45.0  # m from junctions, stop lines, the ends of lanes and each other
FROM_CROSSWALK = 20.0  # m
FROM_ROUTE_ENDS = 22.0  # m; under half of APART, so that each end of a route costs at most one place
PLACE_STEP = 3  # a place is tried at every third point of a lane
SHARPEST_BEND = 1.0 / 60.0  # 1/m, within BEND_REACH points
BEND_REACH = 20
ONE_WAY_LIMIT = 18.5  # m/s; a faster one-way road is a motorway or its ramp
WAY_PAST = 5.8  # m of carriageway that hold a parked car and a passing bus
WIDEST_BAY = 2.7  # m beside a lane
KERB_GAP = 0.15  # m
ON_THE_ROUTE = 12.0  # m from the stack's route, within which places are taken first

PLACE = record(("x", "f8"), ("y", "f8"), ("point", "i4"), ("kerb", "f8"))  # `kerb`: m to the left of the lane's centre


def _places_on(road_map: RoadMap, number: int) -> Table:
    roads, lane, points = road_map.roads, road_map.roads.lanes[number], road_map.lane_points(number)
    s = np.arange(len(points)) * lane["step"]
    fit = (s >= lane["usable_from"] + APART) & (s <= min(lane["usable_to"], lane["merge_by"]) - APART)
    for zone in roads.conflicts_of(number):
        fit &= (s <= zone["enter"] - APART) | (s >= zone["leave"] + APART)
    if lane["control"] != UNCONTROLLED:
        fit &= np.abs(s - lane["stop_s"]) >= APART
    two_way = (roads.lanes["oncoming"][roads.lanes["bundle"] == lane["bundle"]] >= 0).any()
    near, far = ("left", "right") if lane["kerb_side"] == LEFT else ("right", "left")
    kerb = np.minimum(points[f"room_{near}"], points["half_width"] + WIDEST_BAY)
    fit &= points["limit"] <= (STREET_LIMIT if two_way else ONE_WAY_LIMIT)
    fit &= kerb + points[f"room_{far}"] >= WAY_PAST
    if lane["left"] < 0 and lane["right"] < 0 and 0 <= lane["oncoming"] < number:
        fit[:] = False  # one side of a narrow street only: otherwise each queue blocks the other's way past
    bends = np.convolve(np.abs(points["curvature"]) > SHARPEST_BEND, np.ones(2 * BEND_REACH + 1))
    fit &= bends[BEND_REACH:-BEND_REACH] == 0
    rows = np.flatnonzero(fit)[::PLACE_STEP] if lane[near] < 0 else np.zeros(0, int)
    places = table(len(rows), PLACE)
    places["point"], places["kerb"] = lane["first_point"] + rows, lane["kerb_side"] * kerb[rows]
    places["x"] = points["x"][rows] - places["kerb"] * points["sin"][rows]
    places["y"] = points["y"][rows] + places["kerb"] * points["cos"][rows]
    return places


def distances_to(things: Table, points: Floats) -> Floats:
    """The distance from each row with `x` and `y` to the nearest of (n, 2 or more) points."""
    return scipy.spatial.KDTree(points[:, :2]).query(np.column_stack([things["x"], things["y"]]))[0]


def _spread(places: Table) -> Table:
    """The places that remain when each in turn is taken, unless it is too near one that was."""
    tree, free = scipy.spatial.KDTree(np.column_stack([places["x"], places["y"]])), np.ones(len(places), bool)
    for number in range(len(places)):
        if free[number]:
            free[tree.query_ball_point(tree.data[number], APART)] = False
            free[number] = True
    return places[free]


@lru_cache(maxsize=4)
def _places_of(road_map: RoadMap) -> Table:
    lanes, crosswalks = np.flatnonzero(road_map.roads.lanes["junction"] < 0), marked_sites(road_map.network)
    places = np.concatenate([table(0, PLACE), *(_places_on(road_map, int(lane)) for lane in lanes)]).view(PLACE)
    return places[distances_to(places, np.column_stack([crosswalks["x"], crosswalks["y"]])) > FROM_CROSSWALK]


def parking_capacity(road_map: RoadMap, with_stack: bool = False) -> int:
    """How many parked vehicles a map takes, whatever the seed and the route."""
    return max(len(_spread(_places_of(road_map))) - 2 * with_stack, 0)


def check_parking(road_map: RoadMap, settings: EpisodeSettings, with_stack: bool) -> None:
    if settings.parked and settings.parked > (most := parking_capacity(road_map, with_stack)):
        raise InputError(
            f"--parked '{settings.parked}' is more than fit on map '{road_map.name}': {most} do. They stand on streets"
            f" with room to pass, {APART:g} m from junctions and from each other."
        )


def _choose(places: Table, settings: EpisodeSettings, route: Route | None) -> Table:
    shuffle = np.random.default_rng([settings.seed, rng.PLACE, FIRST_PARKED_ID])
    # Places taken at random leave gaps. Where that makes them too few, they are taken from the closest packing.
    for offered in (places, _spread(places)):
        order = shuffle.random(len(offered))
        if route is not None:
            away = distances_to(offered, route.points)
            order += np.where(away > ON_THE_ROUTE, away, 0.0)
            order[distances_to(offered, route.points[[0, -1]]) < FROM_ROUTE_ENDS] = np.inf
        chosen = _spread(offered[np.argsort(order)[: np.isfinite(order).sum()]])
        if len(chosen) >= settings.parked:
            break
    return chosen[: settings.parked]


def _park(road_map: RoadMap, place: Record, seed: int, actor: int) -> Enter:
    point, body = road_map.roads.points[place["point"]], draw_body("car", seed, actor)._replace(kind="obstacle")
    inwards = math.copysign(0.5 * body.width + KERB_GAP, -place["kerb"])
    centre = complex(positions(place)) + 1j * inwards * complex(point["cos"], point["sin"])
    pose = Pose(centre.real, centre.imag, float(point["z"]), math.atan2(point["sin"], point["cos"]))
    return Enter(0, actor, body, pose, None)


def parked_vehicles(road_map: RoadMap, settings: EpisodeSettings, route: Route | None) -> list[Enter]:
    """The entries of the parked vehicles. Places along the stack's route, if any, are taken first."""
    if not settings.parked:
        return []
    check_parking(road_map, settings, route is not None)
    places = _choose(_places_of(road_map), settings, route)
    return [_park(road_map, place, settings.seed, actor) for actor, place in enumerate(places, FIRST_PARKED_ID)]
