"""Longitudinal and lateral controllers for Scenic's driving behaviours, which tell them only the error."""

import math
from dataclasses import dataclass

from hdsim.geometry import clamp
from hdsim.jit import Record
from hdsim.roads.locate import point_number
from hdsim.roads.tables import REFERENCE_SLOWING
from hdsim_scenarios.scenic.actor_adapter import ActorAdapter
from hdsim_sim.simulation import Simulation

PEDAL_GAIN = 0.6  # pedal for each m/s of error in speed
HARDEST_PEDAL = 0.5  # as in the domain's RegulatedControlAction
BEND_SPEED_FACTOR = 1.4  # times the speed at which people take a bend: about 5 m/s² sideways
LOOK_AHEAD = 3.0  # s ahead at which bends are slowed for
STEEPEST_APPROACH = 0.45  # rad; the steepest angle at which a vehicle heads for the line that it follows
CLOSING_SECONDS, LEAST_CLOSING = 0.6, 2.0  # an offset dies away over so many s, but no fewer m than this
ESTIMATE_SECONDS, LEAST_ESTIMATE = 0.3, 1.0  # s and m, likewise, for estimating the line's curvature
TURNING_SECONDS = 0.12  # the time in which a vehicle turns to the wanted course
CREEP = 0.01  # m in a step, below which the error says nothing of the course


class SpeedController:
    """Proportional control, which also slows for bends too tight for the tyres. Without drag, it needs no integral."""

    def __init__(self, simulation: Simulation, adapter: ActorAdapter) -> None:
        self._roads, self._adapter = simulation.roads, adapter

    def run_step(self, speed_error: float) -> float:
        if (state := self._adapter.state) is not None and state["lane"] >= 0:
            speed_error = min(speed_error, BEND_SPEED_FACTOR * self._bend_speed(state) - state["speed"])
        pedal = clamp(PEDAL_GAIN * float(speed_error), -1.0, 1.0)
        self._adapter.auto_brake = clamp(-pedal, 0.0, HARDEST_PEDAL)  # the domain's action drops a negative throttle
        return pedal

    def _bend_speed(self, state: Record) -> float:
        """The highest speed for the bends ahead. At a fork it follows the given trajectory, or goes straight on."""
        roads, lane = self._roads, self._roads.lanes[state["lane"]]
        if lane["junction"] >= 0 and lane["previous_count"]:  # the branches look alike at first
            lane = self._after(roads.lanes[roads.links[lane["first_previous"]]], int(state["lane"]))
        most, ahead = roads.points["bend_speed"][point_number(lane, state["s"])], lane["length"] - state["s"]
        while lane["next_count"] and ahead < LOOK_AHEAD * state["speed"]:
            lane = self._after(lane, int(roads.links[lane["first_next"]]))
            there = roads.points["bend_speed"][lane["first_point"]]
            most = min(most, math.sqrt(there**2 + 2.0 * REFERENCE_SLOWING * max(ahead, 0.0)))
            ahead += lane["length"]
        return float(most)

    def _after(self, lane: Record, otherwise: int) -> Record:
        ways = self._roads.links[lane["first_next"] : lane["first_next"] + lane["next_count"]].tolist()
        return self._roads.lanes[next((way for way in ways if way in self._adapter.planned_lanes), otherwise)]


@dataclass
class LineEstimate:
    """What is known of the line that a vehicle follows. It outlives controllers, which behaviours swap in mid-bend."""

    heading: float = 0.0  # half a step before `tick`
    curvature: float = 0.0
    tick: int = -9


class SteeringController:
    """Inverts the kinematic bicycle, where fixed gains would suit one speed and one wheelbase.

    The line's heading is worked out from how the error changes as the vehicle moves, and its curvature from that.
    """

    def __init__(self, simulation: Simulation, adapter: ActorAdapter, line: LineEstimate, sideways: float) -> None:
        """`sideways` is the most m/s² to spend on reaching the line."""
        self._simulation, self._adapter, self._line, self._sideways = simulation, adapter, line, sideways
        self._last = -9, 0.0, 0.0, 0.0  # tick, x, y, error

    def run_step(self, error: float) -> float:
        """`error` is m to the left of the line. Returns the steering, right positive."""
        if (state := self._adapter.state) is None:
            return 0.0
        vehicle, speed, line = state["vehicle"], max(float(state["speed"]), 0.1), self._line
        self._estimate_line(float(state["x"]), float(state["y"]), float(error), speed)
        if (age := self._simulation.tick - line.tick) > 1:
            return -float(state["steer"] / vehicle["max_steer"])
        stride, half = speed * self._simulation.settings.dt, 0.5 * float(vehicle["wheelbase"])
        closing = abs(error) / max(CLOSING_SECONDS * speed, LEAST_CLOSING)
        approach = min(closing, math.sqrt(self._sideways * abs(error)) / speed, STEEPEST_APPROACH)
        reach = 0.5 * stride + TURNING_SECONDS * speed
        course = line.heading + line.curvature * ((age + 0.5) * stride + reach) - math.copysign(approach, error)
        # The centre travels at the slip angle to the heading, and the heading turns by that in each half wheelbase.
        slip = math.remainder(course - state["heading"], math.tau) / (1.0 + reach / half)
        in_the_bend, most = line.curvature * half, 2.0 * self._sideways * half / speed**2
        slip = clamp(clamp(slip, in_the_bend - most, in_the_bend + most), -1.0, 1.0)
        return clamp(-math.atan(2.0 * math.tan(slip)) / float(vehicle["max_steer"]), -1.0, 1.0)

    def _estimate_line(self, x: float, y: float, error: float, speed: float) -> None:
        line, tick = self._line, self._simulation.tick
        (last_tick, last_x, last_y, last_error), self._last = self._last, (tick, x, y, error)
        moved = math.hypot(x - last_x, y - last_y)
        if last_tick != tick - 1 or moved < CREEP or abs(error - last_error) >= moved:
            return
        heading = math.atan2(y - last_y, x - last_x) - math.asin((error - last_error) / moved)
        if (age := tick - line.tick) > 2:
            line.curvature = 0.0
        else:
            innovation = math.remainder(heading - line.heading, math.tau) - line.curvature * moved * age
            line.curvature += innovation / max(ESTIMATE_SECONDS * speed, LEAST_ESTIMATE, moved * age)
        line.heading, line.tick = heading, tick
