"""`--stack exec:COMMAND`: a program that speaks the stack interface as JSON lines, in lockstep."""

import json
import math
import os
import pickle
import reprlib
import shutil
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdsim.errors import InputError
from hdsim.secrets import printable, revealed
from hdsim.stack.channel import Channel
from hdsim.stack.control import Control, Trajectory, checked_control
from hdsim.stack.errors import StackError
from hdsim.stack.loading import split_command
from hdsim.stack.observation import Conditions, FrameLayout, ObservationBuilder, RouteInfo, Vehicle
from hdsim.stack.tracker import Tracker

PROTOCOL = 1
QUOTED = 200  # characters of a bad line that an error message quotes

Message = dict[str, Any]


class ProgramHost:
    """Starts the program. It has the methods of a `StackHost`, and sends each call on."""

    def __init__(self, spec: str, step_timeout: float, set_up_timeout: float) -> None:
        self._step_timeout, self._set_up_timeout = step_timeout, set_up_timeout
        command = split_command(spec)
        if os.name != "posix":
            raise InputError(f"Stack '{spec}': 'exec:' needs Linux or macOS. On Windows, use WSL.")
        if not shutil.which(command[0]):
            raise InputError(f"Stack '{spec}' cannot be started: {printable(_why_not(command[0]))}")
        self._channel = Channel(command)

    @property
    def alive(self) -> bool:
        return self._channel.idle

    def load(self, spec: str, args: dict[str, Any]) -> bool:
        """Greet the program. Returns whether it wants the map."""
        reply = self._ask({"type": "hello", "protocol": PROTOCOL, "args": revealed(args)}, "hello")
        if (protocol := reply.get("protocol")) != PROTOCOL:
            raise self._channel.fault(f"speaks protocol {reprlib.repr(protocol)}; this hdsim speaks {PROTOCOL}.")
        self._keeps_to_lanes = reply.get("keeps_to_lanes") is True
        return reply.get("map") is not False

    def keeps_to_lanes(self) -> bool:
        return self._keeps_to_lanes

    def set_map(self, layout: FrameLayout, description: bytes) -> None:
        self._layout = layout
        if described := pickle.loads(description):
            name, lanes, opendrive = described
            self._ask({"type": "map", "name": name, "lanes": list(lanes.values()), "opendrive": opendrive}, "ready")

    def reset(self, route: RouteInfo, seed: int, dt: float, vehicle: Vehicle, conditions: Conditions) -> None:
        self._channel.forget_stderr()
        self._builder, self._tracker, self._tick = ObservationBuilder(self._layout, route), Tracker(vehicle, dt), 0
        self._ask({"type": "reset", "seed": seed, "dt": dt, "vehicle": vehicle, "route": route, **conditions}, "ready")

    def step(self, frame: bytes) -> tuple[Control, NDArray[np.float64] | None]:
        obs = self._builder.observe(frame)
        reply = self._ask({"type": "step", "tick": self._tick, "observation": obs}, "control", "trajectory")
        if (tick := reply.get("tick")) != self._tick:
            raise self._channel.fault(f"answered for tick {reprlib.repr(tick)} during tick {self._tick}.")
        try:
            answer = _answer(reply)
            control = checked_control(self._tracker.follow(answer, obs) if isinstance(answer, Trajectory) else answer)
            features = _features(reply.get("features"))
        except StackError as error:
            raise self._channel.fault(f"gave an unusable answer during tick {self._tick}. {error}") from None
        self._tracker.note(control)
        self._tick += 1
        return control, features

    def close(self) -> None:
        self._channel.close(self._step_timeout, _line({"type": "close"}))

    def _ask(self, request: Message, *expected: str) -> Message:
        is_step = request["type"] == "step"
        during = f"tick {request['tick']}" if is_step else request["type"]
        timeout = self._step_timeout if is_step else self._set_up_timeout
        return exchange(self._channel, request, expected, timeout, during)


def exchange(channel: Channel, request: Message, expected: tuple[str, ...], timeout: float, during: str) -> Message:
    """The reply, whose type is one of `expected`. Anything else ends the program, and raises `StackError`."""
    line = channel.ask(_line(request), timeout, during)
    try:
        reply = json.loads(line.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        reply = None
    if not isinstance(reply, dict):
        problem = "which is not a JSON object. Only answers may go to stdout, and numbers must be finite"
    elif reply.get("type") == "error":
        raise channel.fault(f"reported an error during {during}:\n{str(reply.get('message')).strip()}")
    elif reply.get("type") not in expected:
        problem = f"whose type should be {' or '.join(map(repr, expected))}"
    else:
        return reply
    raise channel.fault(f"wrote {printable(line.decode(errors='replace'))[:QUOTED]!r} during {during}, {problem}.")


def _why_not(program: str) -> str:
    if os.path.isfile(program):  # noqa: PTH113, since Path raises for a name that is too long
        return (
            f"'{program}' is not executable." if "/" in program else f"write './{program}' for a file in this folder."
        )
    if "=" in program:
        return f"there is no shell to set '{program}'. Put `env` before it."
    return f"there is no program '{program}'."


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return {name: getattr(value, name) for name in value.__slots__}


def _line(message: Message) -> bytes:
    return json.dumps(message, default=_plain, separators=(",", ":"), check_circular=False).encode() + b"\n"


def _answer(reply: Message) -> Control | Trajectory:
    form, required = (Control, 2) if reply["type"] == "control" else (Trajectory, 5)
    names = [field.name for field in fields(form)]
    if missing := [name for name in names[:required] if name not in reply]:
        raise StackError(f"Its {reply['type']} has no '{missing[0]}'.")
    if not isinstance(reverse := reply.get("reverse"), int | None):
        raise StackError(f"Control.reverse is {reprlib.repr(reverse)}; it must be true or false.")
    return form(**{name: reply[name] for name in names if name in reply})


def _features(values: object) -> NDArray[np.float64] | None:
    """A reply's features as an array. JSON has no NaN, so null stands for it."""
    if values is None:
        return None
    try:
        if isinstance(values, list) and all(isinstance(value, int | float | None) for value in values):
            return np.array([math.nan if value is None else value for value in values], np.float64)
    except OverflowError:
        pass
    raise StackError(f"Its features are {reprlib.repr(values)}; they must be a list of numbers.")
