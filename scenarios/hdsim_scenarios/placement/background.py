"""The traffic around a scenario's actors."""

from collections.abc import Sequence
from dataclasses import replace

from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim_scenarios.encounters.initial_state import is_clear_of
from hdsim_scenarios.encounters.sites import Site
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.initial_vehicles import SPOTS_KEPT_CLEAR, check_room, first_vehicles
from hdsim_sim.traffic.parked import check_parking, parked_vehicles
from hdsim_sim.traffic.pedestrian_spawner import check_sidewalks, first_walkers
from hdsim_sim.traffic.spawn_points import spawn_points_of

KEPT_FREE = 150.0  # m down each actor's way
LANE_REACH = 2.0  # m from its centre


def check_background(road_map: RoadMap, settings: EpisodeSettings) -> None:
    check_sidewalks(road_map, settings)
    check_parking(road_map, settings, True)
    check_room(road_map, settings)


def background(site: Site, route: Route, settings: EpisodeSettings, named: Sequence[Enter]) -> list[Enter]:
    """`named` begins with the stack. More and more vehicles are drawn, until enough are in nobody's way."""
    road_map = site.road_map
    parked = parked_vehicles(road_map, settings, route)
    present, vehicles, count = [*named, *parked], list[Enter](), 0
    room = len(spawn_points_of(road_map)) - SPOTS_KEPT_CLEAR * len(present)

    def is_out_of_the_way(entry: Enter) -> bool:
        return all(
            is_clear_of(entry, other, settings.dt)
            and not _is_on(road_map, entry, other, other.way or route.lanes.tolist())
            for other in named
        )

    while len(vehicles) < settings.vehicles and count < room:
        count = min(2 * max(count, settings.vehicles), room)
        drawn = first_vehicles(road_map, settings.model_copy(update={"vehicles": count}), present)
        vehicles = list(filter(is_out_of_the_way, drawn))
    numbered = (replace(entry, actor=number) for number, entry in enumerate(vehicles[: settings.vehicles], len(named)))
    return [*numbered, *parked, *first_walkers(road_map, settings, route)]


def _is_on(road_map: RoadMap, entry: Enter, other: Enter, way: Sequence[int]) -> bool:
    here = complex(entry.pose.x, entry.pose.y)
    if abs(here - complex(other.pose.x, other.pose.y)) > KEPT_FREE:
        return False
    lanes = (road_map.lane_points(lane) for lane in way)
    return any(abs(points["x"] + 1j * points["y"] - here).min() < LANE_REACH for points in lanes)
