"""The server's arrays: each actor's body and control, by slot, and the binary layout of a snapshot's states."""

import numpy as np

from hdsim.jit import record

STEERING_KNOTS, KNOT_SPEED = 16, 10.0 / 3.6  # the steering curve is held at every 10 km/h
PEDALS, ACKERMANN = range(2)

BODY = record(
    ("centre", "f8"),  # m by which the middle of the box is ahead of the origin
    ("origin_height", "f8"),  # m above the feet: a walker's origin is at its middle
    ("height", "f8"),
    ("lift", "f8"),  # m from the ground up to the feet
    ("ground", "f8"),
    ("grade", "f8"),  # rise per metre ahead
    ("climb", "f8"),  # m/s at which `lift` grows
    ("pitch", "f8"),  # degrees, as a client placed it; they hold while it has no physics
    ("roll", "f8"),
    ("mass", "f8"),
    ("pull", "f8"),  # m/s² from rest at full throttle
    ("fade_speed", "f8"),  # m/s at which half of that is left
    ("engine_braking", "f8"),  # m/s²
    ("braking", "f8"),  # m/s² at full brake
    ("hand_braking", "f8"),
    ("rolling", "f8"),  # m/s²
    ("drag", "f8"),  # 1/m
    ("cornering", "f8"),  # m/s², the most that its tyres give
    ("lock", "f8"),  # rad at the inner front wheel
    ("steering", "f8", (STEERING_KNOTS,)),
    ("cruise", "f8"),  # m/s that it is held at, or NaN
    ("spin", "f8"),  # rad/s at which it turns in the next step whatever its steering, or NaN
    ("last_x", "f8"),  # before the step
    ("last_y", "f8"),
    ("last_vx", "f8"),
    ("last_vy", "f8"),
    ("shown_vx", "f8"),  # in the last frame
    ("shown_vy", "f8"),
    ("shown_vz", "f8"),
    ("id", "u4"),  # that clients know it by
    ("actor", "i4"),  # the engine's id; 0 in an empty slot
    ("row", "i4"),  # in the last frame
    ("light_flags", "u4"),  # CARLA's VehicleLightState
    ("owned", "?"),  # by clients, and not by one of hdsim's drivers
    ("physics", "?"),
    ("gravity", "?"),
    ("solid", "?"),
    ("sticky", "?"),  # a control holds until the next
)
BRAKE_LIGHT, RIGHT_BLINKER, LEFT_BLINKER, REVERSE_LIGHT = 8, 16, 32, 64

# In CARLA's terms and signs. A walker's direction is in the first three fields, which is how frames carry it too.
CONTROL = np.dtype(
    (
        np.record,
        [
            ("throttle", "f8"),
            ("steer", "f8"),  # -1 to 1, or rad under ACKERMANN
            ("brake", "f8"),
            ("hand_brake", "?"),  # a walker's jump
            ("reverse", "?"),
            ("manual", "?"),
            ("gear", "i4"),
            ("speed", "f8"),  # m/s wanted, of a walker or under ACKERMANN
            ("accel", "f8"),  # m/s² with which to reach it; 0 for no limit
            ("mode", "i1"),
        ],
    )
)

CONTACT = record(("impulse_x", "f8"), ("impulse_y", "f8"), ("slot", "i4"), ("other", "i4"))  # N s, on `slot`

# The next light on from the start of a lane.
LIGHT_AHEAD = record(("distance", "f8"), ("signal", "i4"))

STATE_BYTES = 119
_MOTION = ("x", "y", "z", "pitch", "yaw", "roll", "vx", "vy", "vz", "wx", "wy", "wz", "ax", "ay", "az")


def _state(*fields: tuple[str, str]) -> np.dtype[np.void]:
    fields = (("id", "<u4"), ("status", "u1"), *((name, "<f4") for name in _MOTION), *fields)
    names, formats = zip(*fields, strict=True)
    return np.dtype((np.record, {"names": names, "formats": formats, "itemsize": STATE_BYTES}))


ALIVE = 1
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
SHOWS_RED, SHOWS_YELLOW, SHOWS_GREEN = range(3)  # CARLA's numbers; 3 is off and 4 unknown
