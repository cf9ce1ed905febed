"""Lateral control: curvature feed-forward, with feedback on heading and offset, for a bicycle model."""

import math

from hdsim.geometry import clamp
from hdsim.jit import Record, hot_kernel, kernel
from hdsim.roads.locate import prefetch_point
from hdsim.roads.tables import Roads
from hdsim.trigonometry import angle_of
from hdsim_drivers.controller.path import point_at

HEADING_SECONDS, HEADING_LAGS = 0.4, 1.5  # time constant for heading errors: s, plus this many actuator delays
OFFSET_SECONDS, OFFSET_LAGS = 1.2, 4.0  # likewise for errors of lateral position
STEEPEST_RETURN = 0.6  # rad to the lane
SHORTEST_RETURN = 3.0  # m, the least distance over which a lateral error is corrected
SLOW_TURN = 8.0  # m/s, below which half a tick's turning is allowed for
MOST_SLIP = 0.7  # sine of the slip angle


@hot_kernel
def slip_forwards(roads: Roads, scene: Record, state: Record, dt: float) -> float:
    vehicle, speed = state.vehicle, max(scene.speed, 0.0)
    to_axle, lag = 0.5 * vehicle.wheelbase, vehicle.delay
    lane = roads.lanes[state.path.lanes[0]]
    here = point_at(roads, state.path, state.s)
    prefetch_point(roads, lane, state.s + 2.0 + 0.2 * speed)
    between = state.s - int(state.s * lane.per_metre + 0.5) * lane.step
    # The sine of the lane's heading less the vehicle's, saturating beyond a right angle.
    error = here.sin * scene.cos - here.cos * scene.sin
    if here.cos * scene.cos + here.sin * scene.sin < 0.0:
        error = math.copysign(1.0, error)
    error += error**3 / 6.0 + here.curvature * between

    offset, slope, weave = state.shift_to, 0.0, 0.0
    if state.shift_done < state.shift_length:
        share, span = state.shift_done / state.shift_length, state.shift_to - state.shift_from
        offset = state.shift_from + span * share * share * (3.0 - 2.0 * share)
        slope = 6.0 * span * share * (1.0 - share) / state.shift_length
        weave = 6.0 * span * (1.0 - 2.0 * share) / state.shift_length**2
    offset_error = offset + scene.lane_offset - state.d
    return_length = max(SHORTEST_RETURN, (OFFSET_SECONDS + OFFSET_LAGS * lag) * speed)
    error += clamp(slope + offset_error / return_length, -STEEPEST_RETURN, STEEPEST_RETURN)

    # In a steady turn, the heading trails the centre's direction of travel by `to_axle * curvature`.
    lead = speed * (0.5 * dt + lag)
    coming = point_at(roads, state.path, state.s + lead).curvature + weave + scene.lane_bend
    error += 0.5 * dt * speed * here.curvature * clamp(1.0 - speed / SLOW_TURN, 0.0, 1.0)
    settling = max(to_axle, (HEADING_SECONDS + HEADING_LAGS * lag) * speed)
    curvature = coming + (error - to_axle * (here.curvature + weave)) / settling
    return clamp(curvature * to_axle, -MOST_SLIP, MOST_SLIP)


@kernel
def slip_backwards(roads: Roads, state: Record) -> float:
    """The sine of the slip angle that retraces the lane."""
    slip_tan = 0.5 * state.vehicle.wheelbase * point_at(roads, state.path, state.s).curvature
    return slip_tan / math.sqrt(1.0 + slip_tan**2)


@hot_kernel
def wheel_angle(slip_sin: float) -> float:
    return angle_of(math.sqrt(1.0 - slip_sin**2), 2.0 * slip_sin, math.sqrt(1.0 + 3.0 * slip_sin**2))
