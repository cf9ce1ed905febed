"""Placing the background vehicles of an episode's initial state on spawn points."""

import math

import numpy as np

from hdsim import rng
from hdsim.engine.bodies import Body
from hdsim.errors import InputError
from hdsim.jit import Table
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FAR, SMALL_VEHICLE_LENGTH
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.actor_sampler import ActorSampler
from hdsim_sim.traffic.spawn_clearance import starting_speed, suits
from hdsim_sim.traffic.spawn_points import SPACING, pose_on, spawn_points_of

NEIGHBOURHOOD = 150.0  # m around the stack that its traffic starts in,
POINTS_PER_VEHICLE = 6  # or as much more as gives each vehicle this many spawn points
POINTS_KEPT_CLEAR = 8  # at most, around the stack or a parked vehicle
TRIES = 200  # spawn points that are offered to a vehicle with special needs


def check_vehicle_capacity(road_map: RoadMap, settings: EpisodeSettings) -> None:
    kept_clear = POINTS_KEPT_CLEAR * (settings.parked + (settings.stack is not None))
    capacity = max(len(spawn_points_of(road_map)) - kept_clear, 0)
    if settings.vehicles > capacity:
        raise InputError(f"--vehicles '{settings.vehicles}' is more than fit on map '{road_map.name}': {capacity} do.")


def _free_points(points: Table, present: list[Enter]) -> tuple[Table, Table]:
    """Which spawn points are clear of what is already there, and the distance ahead of each to any of it."""
    free, ahead = np.ones(len(points), bool), np.full(len(points), FAR)
    for entry in present:
        cos, sin = math.cos(entry.pose.heading), math.sin(entry.pose.heading)
        dx, dy = entry.pose.x - points["x"], entry.pose.y - points["y"]
        along, aside = dx * cos + dy * sin, np.abs(dy * cos - dx * sin)
        clearance = 12.0 if entry.body.kind == "obstacle" else 5.5
        free &= (np.abs(along) > 0.5 * entry.body.length + clearance) | (aside > 2.4 + 0.1 * np.abs(along))
        behind = (along > 0) & (aside < 2.4 + 0.3 * along)
        ahead[behind] = np.minimum(ahead[behind], along[behind] - 0.5 * entry.body.length)
    return free, ahead


def _order(points: Table, settings: EpisodeSettings, around: Enter | None) -> list[int]:
    shuffle = np.random.default_rng([settings.seed, rng.PLACE]).random(len(points))
    if around is not None and len(points):
        distances = np.hypot(points["x"] - around.pose.x, points["y"] - around.pose.y)
        enough = np.sort(distances)[min(POINTS_PER_VEHICLE * settings.vehicles, len(points) - 1)]
        shuffle += np.where(distances > max(NEIGHBOURHOOD, enough), distances, 0.0)
    return np.argsort(shuffle).tolist()


def _footprint(points: Table, index: int, body: Body) -> slice:
    """The spawn points that a vehicle takes up."""
    extra = int(body.length > SMALL_VEHICLE_LENGTH)
    on_lane = [i for i in (index - extra, index, index + extra) if 0 <= i < len(points)]
    on_lane = [i for i in on_lane if points["lane"][i] == points["lane"][index]]
    return slice(on_lane[0], on_lane[-1] + 1)


def initial_vehicles(road_map: RoadMap, settings: EpisodeSettings, present: list[Enter]) -> list[Enter]:
    """Ids 1 to `settings.vehicles`, clear of the actors `present`, and around the stack if it is among those."""
    points, sampler = spawn_points_of(road_map), ActorSampler(settings)
    free, ahead = _free_points(points, present)
    check_vehicle_capacity(road_map, settings)
    spare = int(free.sum()) - settings.vehicles
    order = _order(points, settings, next((entry for entry in present if entry.body.kind == "ego"), None))[::-1]
    placed: dict[int, tuple[int, Body]] = {}
    for actor in range(1, settings.vehicles + 1):
        while not free[order[-1]]:
            order.pop()
        body, index = sampler.body(actor), None
        for offered in order[: -TRIES - 1 : -1]:
            footprint = free[_footprint(points, offered, body)]
            fits = footprint.all() and len(footprint) - 1 <= spare
            if fits and suits(road_map.roads, points, offered, body.length, body.kind == "cyclist"):
                index = offered
                break
        if index is None:
            body, index = sampler.car(actor), order[-1]
        footprint = free[_footprint(points, index, body)]
        footprint[:], spare = False, spare - len(footprint) + 1
        placed[index] = actor, body

    entries, indices = [], sorted(placed)
    for index, following in zip(indices, [*indices[1:], None], strict=True) if indices else ():
        (actor, body), point = placed[index], points[index]
        lane = road_map.roads.lanes[point["lane"]]
        to_next = FAR if lane["dead_end"] else lane["length"] - point["s"] + 0.2 * SPACING
        if following is not None and points[following]["lane"] == point["lane"]:
            to_next = points[following]["s"] - point["s"] - 0.5 * placed[following][1].length
        gap = float(min(to_next, ahead[index])) - 0.5 * body.length
        speed = starting_speed(road_map.roads, points, index, body.length, body.max_speed, gap)
        entries.append(Enter(0, actor, body, pose_on(road_map, point, speed), sampler.style(actor)))
    return sorted(entries, key=lambda entry: entry.actor)
