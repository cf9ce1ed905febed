"""A reference driver takes the ego over in mid-episode: the careful planner, or an evasive manoeuvre."""

import cmath
import math
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from hdsim.engine.dynamics import move_vehicle
from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import COMMAND, VEHICLE_FIELDS
from hdsim.geometry import clamp
from hdsim.jit import Table, table
from hdsim.stack.frame import FRAME
from hdsim_sim.ego import REFERENCE_STACK, join_route, prepare_planner
from hdsim_sim.loop import COMPILED, WATCHING
from hdsim_sim.simulation import Simulation

StackState = tuple[Table, Table]  # the stack's ACTOR, and its ROUTE_PROGRESS

# The braking limits of UN R157's careful and competent driver.
HARDEST_BRAKE = 7.59  # m/s²
JERK = 12.65  # m/s³

SWERVING = 4.5  # m/s² sideways, beyond what a bend takes
BRAKE_SHARE = 0.8  # of the grip while swerving, which leaves some to steer with
AIM_SECONDS, LEAST_AIM = 0.5, 3.5  # pure pursuit aims this many s ahead on the line, and at least these m

Points = NDArray[np.complex128]  # x + iy

_STATE = ("x", "y", "heading", "cos", "sin", "speed", "accel", "steer")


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
    simulation.release_ego()
    join_route(ego_state["planner"], simulation.road_map, simulation.route, simulation.route_monitor, ego)
    vehicle = ego_state["planner"]["controller"]["vehicle"]
    vehicle["max_brake"] = min(vehicle["max_brake"], HARDEST_BRAKE)


def stack_state(simulation: Simulation) -> StackState:
    slot = simulation.ego_buffers.state[0]["slot"]
    return simulation.world.actors[slot : slot + 1].copy(), simulation.route_monitor.progress.copy()


def put_at_the_wheel(simulation: Simulation, state: StackState) -> None:
    """`take_over`, with the vehicle moved to a `stack_state` from another run of the same episode."""
    actor, progress = state
    simulation.world.actors[simulation.ego_buffers.state[0]["slot"]] = actor[0]
    simulation.route_monitor.progress[0] = progress[0]
    take_over(simulation)


def evade(simulation: Simulation, line: Points, brake: float, left: float, until: int) -> Points:
    """Replace the stack's controls up to tick `until`, and return its vehicle's (n, 4) corners while it moves.

    Nobody else moves the vehicle until it is hit, so the whole manoeuvre is worked out beforehand.
    """
    ego, now, dt = simulation.backend.actor(EGO_ID), simulation.tick, simulation.settings.dt
    ego_state, grip = simulation.ego_buffers.state[0], float(simulation.world.clock["grip"][0])
    limits = SimpleNamespace(**{name: float(ego["vehicle"][name]) for name in VEHICLE_FIELDS})
    car = SimpleNamespace(**{name: float(ego[name]) for name in _STATE}, vehicle=limits)
    commands, delay = table(max(until, now), COMMAND), int(ego_state["delay_ticks"])
    commands[:now] = simulation.ego_buffers.commands[:now]
    given = commands[max(now - delay, 0) : now][["accel", "steer", "reverse"]].tolist()  # on their way to the actuators
    backwards, brake = car.speed < 0.0, min(brake, BRAKE_SHARE * grip) if left else brake
    accel, pursuit, poses = min(-car.accel if backwards else car.accel, 0.0), _Pursuit(line, left, car), []
    for step in range(until - now + delay):
        if step >= len(given):
            accel = max(accel - JERK * dt, -brake)
            given.append((accel, car.steer if backwards else pursuit.steer(car, dt), backwards))
        car.command = SimpleNamespace(accel=given[step][0], steer=given[step][1], reverse=given[step][2])
        move_vehicle(car, grip, dt)
        poses.append((complex(car.x, car.y), complex(car.cos, car.sin)))
        if car.speed == 0.0 and step >= delay:
            break
    rest, planned = commands[now:], given[min(delay, now) :][: until - now]
    rest["accel"], rest["steer"], rest["reverse"] = -brake, car.steer, backwards
    rest["accel"][: len(planned)], rest["steer"][: len(planned)] = ([each[k] for each in planned] for k in (0, 1))
    ego_state["source"], simulation.ego_buffers = WATCHING, simulation.ego_buffers._replace(commands=commands)
    simulation.release_ego()
    corners = 0.5 * (ego["length"] * np.array([1, 1, -1, -1]) + 1j * ego["width"] * np.array([1, -1, -1, 1]))
    return np.array([centre + direction * corners for centre, direction in poses], np.complex128).reshape(-1, 4)


class _Pursuit:
    """Pure pursuit of a line, `left` metres beside it."""

    def __init__(self, line: Points, left: float, car: SimpleNamespace) -> None:
        s = np.append(0.0, np.cumsum(np.abs(np.diff(line))))
        even = np.interp(np.arange(0.0, s[-1], 0.5), s, line)
        steps = np.gradient(even)
        self._directions = (steps / np.maximum(np.abs(steps), 1e-9)).tolist()
        self._line, self._left = even.tolist(), left
        self._s = 0.5 * int(np.abs(even - complex(car.x, car.y)).argmin())

    def _at(self, s: float) -> tuple[complex, complex]:
        index = min(max(round(2.0 * s), 0), len(self._line) - 1)
        return self._line[index] + (s - 0.5 * index) * self._directions[index], self._directions[index]

    def steer(self, car: SimpleNamespace, dt: float) -> float:
        here, wheelbase, reach = complex(car.x, car.y), car.vehicle.wheelbase, max(AIM_SECONDS * car.speed, LEAST_AIM)
        nearest, along = self._at(self._s)
        self._s += ((here - nearest) * along.conjugate()).real
        point, onward = self._at(self._s + reach)
        target = (point + 1j * self._left * onward - here) * complex(car.cos, -car.sin) + 0.5 * wheelbase
        bend, most = cmath.phase(onward * along.conjugate()) / reach, SWERVING / max(car.speed, 1.0) ** 2
        return math.atan(wheelbase * clamp(2.0 * target.imag / abs(target) ** 2, bend - most, bend + most))
