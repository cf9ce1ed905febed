"""CARLA's world snapshot: its binary layout, and actors' states in it, left-handed, in degrees and by origins."""

import math

import numpy as np

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.engine.state import WRECK, World
from hdsim.jit import Record, Table, entry, kernel
from hdsim.roads.locate import point_number
from hdsim.roads.tables import LEFT, RIGHT, Roads
from hdsim_carla.server.dynamics import (
    ACKERMANN,
    BRAKE_LIGHT,
    LEFT_BLINKER,
    REVERSE_LIGHT,
    RIGHT_BLINKER,
    inner_angle,
    lock_at,
    pedals_for,
    within,
)

OFF_ROAD_LIMIT = 30.0  # km/h, which is also what CARLA says until a sign has been passed
LIGHT_REACH = 4.5  # m from the front to the stop line, within which even a standing vehicle is at its light
FIRM_BRAKING = 6.0  # m/s²
BRAKE_LIGHT_DECEL = 0.7  # m/s², from which a driver's brake lights are lit

STATE_BYTES = 119
_MOTION = ("x", "y", "z", "pitch", "yaw", "roll", "vx", "vy", "vz", "wx", "wy", "wz", "ax", "ay", "az")


def _state(*fields: tuple[str, str]) -> np.dtype[np.void]:
    fields = (("id", "<u4"), ("status", "u1"), *((name, "<f4") for name in _MOTION), *fields)
    names, formats = zip(*fields, strict=True)
    return np.dtype((np.record, {"names": names, "formats": formats, "itemsize": STATE_BYTES}))


ALIVE, DORMANT = 1, 2
VEHICLE_STATE = _state(
    *((name, "<f4") for name in ("throttle", "steer", "brake")),
    *((name, "?") for name in ("hand_brake", "reverse", "manual")),
    ("gear", "<i4"),
    ("speed_limit", "<f4"),  # km/h
    ("light_state", "u1"),
    ("at_light", "?"),
    ("light", "<u4"),
    ("failure", "u1"),
)
WALKER_STATE = _state(*((name, "<f4") for name in ("to_x", "to_y", "to_z", "speed")), ("jump", "?"))
LIGHT_STATE = _state(
    ("signal_id", "S32"),
    *((name, "<f4") for name in ("green", "yellow", "red", "elapsed")),
    ("pole", "<u4"),
    ("frozen", "?"),
    ("state", "u1"),
)
LIGHT_DATA = LIGHT_STATE.fields["signal_id"][1]  # type: ignore[index]  # the byte at which a light's own fields begin
SHOWS_RED, SHOWS_YELLOW, SHOWS_GREEN = range(3)  # CARLA's numbers; 3 is off and 4 unknown


@kernel
def _write_motion(actor: Record, body: Record, state: Record, seconds: float) -> None:
    state.id, state.status = body.id, DORMANT if body.dormant else ALIVE
    state.x, state.y = actor.x - body.centre * actor.cos, body.centre * actor.sin - actor.y
    state.z = body.ground + body.lift + body.origin_height
    state.pitch, state.yaw, state.roll = body.pitch, -math.degrees(actor.heading), body.roll
    if body.physics:
        state.z -= body.centre * body.grade
        state.pitch, state.roll = math.degrees(math.atan(body.grade)) * (actor.kind != PEDESTRIAN), 0.0
    vx, vy, vz = actor.vx, -actor.vy, body.climb + body.grade * actor.speed
    state.vx, state.vy, state.vz = vx, vy, vz
    state.wx, state.wy, state.wz = 0.0, 0.0, -math.degrees(actor.yaw_rate)
    state.ax, state.ay = (vx - body.shown_vx) / seconds, (vy - body.shown_vy) / seconds
    state.az = (vz - body.shown_vz) / seconds
    body.shown_vx, body.shown_vy, body.shown_vz = vx, vy, vz


@kernel
def _write_driver(actor: Record, body: Record, state: Record) -> None:
    """For a vehicle that is not driven by pedals, write the pedals and lights that match its motion."""
    speed, backwards = abs(actor.speed), actor.speed < 0.0
    accel = -actor.accel if backwards else actor.accel
    state.throttle, state.brake = pedals_for(body, speed, accel) if speed else (0.0, 1.0)
    state.steer = within(-inner_angle(actor) / lock_at(body, speed), -1.0, 1.0)
    state.hand_brake, state.reverse, state.manual, state.gear = False, backwards, False, -1 if backwards else 1
    if not body.owned:
        left, right = actor.indicator == LEFT, actor.indicator == RIGHT
        if actor.status == WRECK:
            left = right = True
        braking = speed == 0.0 or accel < -BRAKE_LIGHT_DECEL
        blinkers = LEFT_BLINKER * left + RIGHT_BLINKER * right
        body.light_flags = blinkers + BRAKE_LIGHT * braking + REVERSE_LIGHT * backwards


@kernel
def _write_road(roads: Roads, actor: Record, ahead: Table, lights: Table, state: Record) -> None:
    state.speed_limit, state.light_state, state.at_light, state.light = OFF_ROAD_LIMIT, SHOWS_GREEN, False, 0
    state.failure = 0
    if actor.lane < 0:
        return
    point, light = roads.points[point_number(roads.lanes[actor.lane], float(actor.s))], ahead[actor.lane]
    state.speed_limit = round(3.6 * point.limit, 2)
    # The Traffic Manager brakes only once it is at a light, and slows beforehand only for those that are in the file.
    zone = 0.5 * actor.length + LIGHT_REACH + actor.speed**2 / (2.0 * FIRM_BRAKING)
    if light.signal >= 0 and 0.0 < light.distance - actor.s < zone and abs(actor.d) < point.half_width + 0.5:
        state.light_state, state.at_light, state.light = lights[light.signal].state, True, lights[light.signal].id


@entry
def write_states(
    roads: Roads,
    world: World,
    bodies: Table,
    controls: Table,
    ahead: Table,
    lights: Table,
    vehicles: Table,
    walkers: Table,
    seconds: float,
) -> int:
    """Write states into two views of one buffer, and return the rows filled. `seconds` is since the last frame."""
    count = 0
    for slot in range(world.clock[0].slots_used):
        actor, body, control, state = world.actors[slot], bodies[slot], controls[slot], vehicles[count]
        if not actor.status:
            continue
        _write_motion(actor, body, state, seconds)
        if actor.kind == PEDESTRIAN:
            walker = walkers[count]
            walker.to_x, walker.to_y, walker.to_z, walker.speed = actor.cos, -actor.sin, 0.0, actor.speed
            walker.jump = control.hand_brake
            if body.owned:
                walker.to_x, walker.to_y, walker.to_z = control.throttle, control.steer, control.brake
                walker.speed = control.speed
        else:
            if body.owned and control.mode != ACKERMANN:
                state.throttle, state.steer, state.brake = control.throttle, control.steer, control.brake
                state.hand_brake, state.reverse, state.manual = control.hand_brake, control.reverse, control.manual
                state.gear = body.gear
            else:
                _write_driver(actor, body, state)
            _write_road(roads, actor, ahead, lights, state)
        body.row, count = count, count + 1
        if not body.sticky:
            control.throttle = control.steer = control.brake = 0.0
    return count
