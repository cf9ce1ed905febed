"""Ordinary traffic for an episode: its first state, and the hooks that keep it going."""

from hdsim.engine.kinds import EGO_ID
from hdsim_drivers.deliberation.situation import Chooser
from hdsim_sim.deliberation import deliberation_hooks
from hdsim_sim.ego import ego_body, start_pose
from hdsim_sim.hooks import Hook, Lapses
from hdsim_sim.llm_session import LlmSession
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.initial_vehicles import first_vehicles
from hdsim_sim.traffic.parked import parked_vehicles
from hdsim_sim.traffic.pedestrian_spawner import PedestrianSpawner, first_walkers
from hdsim_sim.traffic.spawner import TrafficSpawner
from hdsim_sim.written_styles.style_set import StyleSet


def populate(simulation: Simulation) -> None:
    """Apply the first state."""
    settings, route = simulation.settings, simulation.route
    present = [Enter(0, EGO_ID, ego_body(settings.ego), start_pose(route), None)] if route else []
    present += parked_vehicles(simulation.road_map, settings, route)
    vehicles = first_vehicles(simulation.road_map, settings, present)
    for entry in (*present, *vehicles, *first_walkers(simulation.road_map, settings, route)):
        simulation.apply(entry)


def traffic_hooks(
    simulation: Simulation, style_set: StyleSet, llm_session: LlmSession, chooser: Chooser | None
) -> list[Hook]:
    """For a simulation that has been populated."""
    hooks = [TrafficSpawner(simulation), PedestrianSpawner(simulation), Lapses(), *style_set.hooks()]
    return [*hooks, *deliberation_hooks(simulation.settings, llm_session, chooser)]
