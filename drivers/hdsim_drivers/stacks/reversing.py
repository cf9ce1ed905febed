"""How a built-in stack drives a test in reverse: straight back at the test's speed, stopping for whoever is there."""

from hdsim.geometry import clamp, reach
from hdsim.jit import Record, rare_kernel

STEP = 0.25  # s between the moments that are looked at
HORIZON_GAPS = 2.0  # how far ahead it looks, in the stack's time gaps
REAR_GAP = 0.5  # m
SPEED_GAIN, FIRM_BRAKE = 2.0, 4.0  # 1/s; m/s²


@rare_kernel
def _is_in_the_way(ego: Record, cos: float, sin: float, track: Record, controller: Record) -> bool:
    """Whether a road user who keeps their velocity meets the vehicle, if that backs at its set speed."""
    constants = controller.constants
    for step in range(int(HORIZON_GAPS * constants.time_gap / STEP) + 1):
        dx, dy = track.x + step * STEP * track.vx - ego.x, track.y + step * STEP * track.vy - ego.y
        behind, aside = -(dx * cos + dy * sin), abs(dy * cos - dx * sin)
        gap = behind - 0.5 * ego.length - reach(track, cos, sin)
        is_near = behind > 0.0 and gap < REAR_GAP - step * STEP * controller.set_speed
        if is_near and aside < 0.5 * ego.width + reach(track, -sin, cos) + constants.side_margin:
            return True
    return False


@rare_kernel
def reverse(planner: Record, ego: Record, command: Record) -> None:
    controller, scene = planner.controller, planner.scene
    most = controller.constants.accel
    command.accel = clamp(SPEED_GAIN * (ego.speed - controller.set_speed), -most, most)
    command.steer, command.reverse, command.indicator, command.cause, command.cause_actor = 0.0, True, 0, 0, -1
    for index in range(planner.track_count):
        if _is_in_the_way(ego, scene.cos, scene.sin, planner.tracks[index], controller):
            command.accel, command.cause_actor = -FIRM_BRAKE, planner.tracks[index].id
