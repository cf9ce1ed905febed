"""Putting the careful driver at the wheel in mid-episode, in place of the stack."""

from hdsim.jit import table
from hdsim.stack.frame import FRAME
from hdsim_scenarios.cockpit import COMPILED, EGO_ID, WATCHING, join_route, prepare_planner
from hdsim_scenarios.simulation import Simulation

REFERENCE_STACK = "careful"


def watch(simulation: Simulation, reaction: float) -> None:
    """Have the careful driver look on through the stack's sensors, understanding all `reaction` seconds late.

    Call it on a simulation that plays recorded controls, before its first tick and before any snapshot.
    """
    ticks = round(reaction / simulation.settings.dt)
    simulation.cockpit = simulation.cockpit._replace(backlog=table(len(simulation.cockpit.backlog) + ticks, FRAME))
    seat = simulation.cockpit.seat[0]
    seat["source"], seat["planner"]["reaction"] = WATCHING, ticks * simulation.settings.dt
    prepare_planner(seat["planner"], REFERENCE_STACK, simulation.settings)


def take_over(simulation: Simulation) -> None:
    """Give the controls to the driver who has been watching."""
    assert simulation.route is not None
    seat, ego = simulation.cockpit.seat[0], simulation.backend.actor(EGO_ID)
    seat["source"] = COMPILED
    join_route(seat["planner"], simulation.road_map, simulation.route, simulation.referee, ego)
