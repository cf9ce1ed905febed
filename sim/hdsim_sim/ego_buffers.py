"""The arrays in which the compiled loop and the stack under test exchange the ego's observations and commands."""

from typing import NamedTuple

from hdsim.jit import Ints, Table, entry, record
from hdsim.stack.frame import FRAME
from hdsim_drivers.stacks.builtin import PLANNER
from hdsim_drivers.stacks.sensors import SENSORS

# Where the commands come from. WATCHING is PLAYBACK, with the planner looking on.
NO_STACK, COMPILED, PYTHON, PLAYBACK, WATCHING = range(5)

EGO_STATE = record(
    ("frame", FRAME),
    ("sensors", SENSORS),
    ("planner", PLANNER),
    ("answered", "i8"),  # ticks for which `commands` has been given from outside
    ("delay_ticks", "i8"),
    ("slot", "i4"),
    ("source", "i4"),
)


class EgoBuffers(NamedTuple):
    state: Table  # one EGO_STATE
    commands: Table  # COMMAND, by the tick in which the stack gave it
    backlog: Table  # FRAME
    lines: Table  # STOP_LINE: the ones that can be seen from the route
    legs: Ints


@entry
def give_command(
    ego_states: Table, commands: Table, tick: int, accel: float, steer: float, indicator: int, reverse: bool
) -> None:
    command = commands[tick]
    command.accel, command.steer, command.indicator, command.reverse = accel, steer, indicator, reverse
    ego_states[0].answered = tick + 1
