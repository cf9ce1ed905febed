"""Thresholds that the controller's modules share, and its parameters: a row for each actor, alike for all humans.

The first three parameters, and the baseline's `distance` edit, are fitted to two periods of NGSIM I-80 (U.S. DOT FHWA,
doi:10.21949/1504477) with `hdsim study following`.
"""

from dataclasses import dataclass, fields

from hdsim.jit import record

SAME_WAY, PARALLEL = 0.7, 0.8  # least cosine between an object's heading and the path's, for each relation
IN_LANE, OFF_PATH = 1.5, 25.0  # m of an object's lateral offset: the most for one in the lane; the most that matters
EASY_BRAKE = 2.5  # m/s² that a driver will use to keep a comfortable margin
GATE_MARGIN = 1.3  # m short of the gate (the last place clear of conflicts): room to stop if two move off together
LEAST_GATE_MARGIN = 0.2  # m, for a driver who brakes late
LATE_BRAKE = 4.0  # m/s²; a driver who needs more to stop at the gate goes on
CREEP_SPEED = 1.5  # m/s
HARDEST_BRAKE = 7.0  # m/s² that a driver who was already waiting will use to stay


@dataclass(frozen=True)
class Constants:
    time_gap: float = 1.3  # s, on top of the standstill gap
    standstill_gap: float = 2.4  # m
    accel: float = 2.1  # m/s²
    comfortable_brake: float = 2.2  # m/s², when closing on a leader
    stopping_brake: float = 1.8  # m/s², when stopping at a line
    cornering: float = 2.5  # m/s²
    junction_speed: float = 14.0  # m/s, the most where traffic crosses
    gap_margin: float = 1.5  # s between clearing a conflict and the arrival of traffic with priority
    anticipation: float = 1.0  # weight on a leader's deceleration; 0 predicts constant velocity
    trusted_brake: float = 3.2  # m/s² that others are trusted to use, to give way or to stop at a light
    side_margin: float = 0.3  # m of clearance below which something is in the way
    drift_horizon: float = 1.5  # s ahead for which others' sideways motion is predicted
    signal_horizon: float = 3.0  # s, likewise, for one who signals and drifts that way; 0 ignores the signal
    overtaking_gain: float = 0.35  # m/s² that a lane change for speed must bring
    screen_height: float = 1.9  # m; a vehicle this tall may hide traffic with priority
    side_clearance: float = 0.5  # m kept from a vehicle alongside by steering away; 0 never steers away
    wariness: float = 0.0  # 1 slows down beside standing vehicles and near people


CONSTANTS = record(*((field.name, "f8") for field in fields(Constants)))
