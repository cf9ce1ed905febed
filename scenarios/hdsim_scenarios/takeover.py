"""Putting the careful driver at the wheel in mid-episode, in place of the stack."""

from hdsim.jit import Table, table
from hdsim.stack.frame import FRAME
from hdsim_scenarios.cockpit import EGO_ID, REFERENCE_STACK, join_route, prepare_planner
from hdsim_scenarios.evasion import HARDEST_BRAKE
from hdsim_scenarios.seat import COMPILED, WATCHING
from hdsim_scenarios.simulation import Simulation

StackState = tuple[Table, Table]  # the stack's ACTOR, and the referee's VERDICT on how far it has come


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
    simulation.backend.release(EGO_ID)
    join_route(seat["planner"], simulation.road_map, simulation.route, simulation.referee, ego)
    vehicle = seat["planner"]["mind"]["vehicle"]
    vehicle["max_brake"] = min(vehicle["max_brake"], HARDEST_BRAKE)


def stack_state(simulation: Simulation) -> StackState:
    slot = simulation.cockpit.seat[0]["slot"]
    return simulation.world.actors[slot : slot + 1].copy(), simulation.referee.verdict.copy()


def put_at_the_wheel(simulation: Simulation, state: StackState) -> None:
    """`take_over`, with the vehicle moved to a `stack_state` from another run of the same episode."""
    actor, verdict = state
    simulation.world.actors[simulation.cockpit.seat[0]["slot"]], simulation.referee.verdict[0] = actor[0], verdict[0]
    take_over(simulation)
