"""Putting the careful driver at the wheel in mid-episode, in place of the stack."""

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Table, table
from hdsim.stack.frame import FRAME
from hdsim_sim.ego import REFERENCE_STACK, join_route, prepare_planner
from hdsim_sim.ego_buffers import COMPILED, WATCHING
from hdsim_sim.evasion import HARDEST_BRAKE
from hdsim_sim.simulation import Simulation

StackState = tuple[Table, Table]  # the stack's ACTOR, and the referee's VERDICT on how far it has come


def watch(simulation: Simulation, reaction: float) -> None:
    """Have the careful driver look on through the stack's sensors, understanding all `reaction` seconds late.

    Call it on a simulation that plays recorded controls, before its first tick and before any snapshot.
    """
    ticks = round(reaction / simulation.settings.dt)
    simulation.ego_buffers = simulation.ego_buffers._replace(
        backlog=table(len(simulation.ego_buffers.backlog) + ticks, FRAME)
    )
    ego_state = simulation.ego_buffers.state[0]
    ego_state["source"], ego_state["planner"]["reaction"] = WATCHING, ticks * simulation.settings.dt
    prepare_planner(ego_state["planner"], REFERENCE_STACK, simulation.settings)


def take_over(simulation: Simulation) -> None:
    """Give the controls to the driver who has been watching."""
    assert simulation.route is not None
    ego_state, ego = simulation.ego_buffers.state[0], simulation.backend.actor(EGO_ID)
    ego_state["source"] = COMPILED
    simulation.backend.release(EGO_ID)
    join_route(ego_state["planner"], simulation.road_map, simulation.route, simulation.route_monitor, ego)
    vehicle = ego_state["planner"]["controller"]["vehicle"]
    vehicle["max_brake"] = min(vehicle["max_brake"], HARDEST_BRAKE)


def stack_state(simulation: Simulation) -> StackState:
    slot = simulation.ego_buffers.state[0]["slot"]
    return simulation.world.actors[slot : slot + 1].copy(), simulation.route_monitor.progress.copy()


def put_at_the_wheel(simulation: Simulation, state: StackState) -> None:
    """`take_over`, with the vehicle moved to a `stack_state` from another run of the same episode."""
    actor, progress = state
    simulation.world.actors[simulation.ego_buffers.state[0]["slot"]], simulation.route_monitor.progress[0] = (
        actor[0],
        progress[0],
    )
    take_over(simulation)
