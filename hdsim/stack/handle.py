"""One handle on a user's stack, whether it runs in this process, in its own, or as a program."""

import atexit
import pickle
from contextlib import suppress
from functools import partial
from typing import Any

from hdsim.errors import InputError
from hdsim.jit import Floats, Record
from hdsim.process.remote import ProcessDied, ProcessTimeout, Remote
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.secrets import revealed
from hdsim.stack.control import Control
from hdsim.stack.errors import StackError, StackTimeout
from hdsim.stack.host import StackHost
from hdsim.stack.loading import is_program, split_spec
from hdsim.stack.observation import Conditions, Vehicle
from hdsim.stack.output_relay import OutputRelay
from hdsim.stack.program import ProgramHost
from hdsim.stack.reset_info import describe_lanes, describe_route, frame_layout
from hdsim.stack.time_limit import marked, within

SET_UP_STEPS = 12  # importing, building and resetting may each take as long as this many steps,
MIN_SET_UP_TIMEOUT = 30.0  # and never less than this many seconds


def set_up_timeout(step_timeout: float) -> float:
    return max(SET_UP_STEPS * step_timeout, MIN_SET_UP_TIMEOUT)


class StackHandle:
    """Runs a user's stack. A fault of the stack raises `StackError`, and the next `reset` recovers from it."""

    def __init__(self, spec: str, args: dict[str, Any], own_process: bool, step_timeout: float) -> None:
        self._spec, self._args, self._own_process = spec, args, own_process
        self._step_timeout = step_timeout
        self._set_up_timeout = set_up_timeout(step_timeout)
        self._host: StackHost | Remote | ProgramHost | None = None
        self._relay: OutputRelay | None = None
        self._road_map: RoadMap | None = None
        self._features: Floats | None = None
        self._steps = 0
        self.keeps_to_lanes = False  # the stack cannot follow a route that leaves the lanes
        self.sources: dict[str, str] = {}  # digests of the user's modules, as the stack imported them

    def start(self) -> None:
        """Import and build the stack, in a new process if it has its own."""
        self.close()
        if is_program(self._spec):
            self._host = ProgramHost(self._spec, self._step_timeout, self._set_up_timeout)
        else:
            self._relay = OutputRelay()
            self._host = Remote(StackHost, stderr=self._relay.descriptor) if self._own_process else StackHost()
        atexit.register(self.close)
        try:
            self._wants_map = self._call("load", self._spec, self._args)
            self.keeps_to_lanes = self._call("keeps_to_lanes")
        except BaseException:
            self.close()
            raise

    def reset(
        self, road_map: RoadMap, route: Route, seed: int, dt: float, vehicle: dict[str, float], conditions: Conditions
    ) -> None:
        self._steps = 0
        if not self._running():
            try:
                self.start()
            except InputError as error:
                raise StackError(str(error)) from None
        if road_map is not self._road_map:
            description = (road_map.name, describe_lanes(road_map), road_map.opendrive) if self._wants_map else None
            self._call("set_map", frame_layout(road_map), pickle.dumps(description))
            self._road_map = road_map
        self._features = None
        self._call("reset", describe_route(road_map, route), int(seed), dt, Vehicle(**vehicle), conditions)

    def step(self, frame: Record) -> Control:
        """The stack's command for one `FRAME`: checked, and with a `Trajectory` already tracked."""
        control, self._features = self._call("step", frame.tobytes())
        self._steps += 1
        return control

    def features(self) -> Floats | None:
        """What the stack's `features()` gave after the last step."""
        return self._features

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._running() and not isinstance(self._host, ProgramHost):
            with suppress(StackError):
                self._call("close")
        if isinstance(self._host, Remote | ProgramHost):
            self._host.close()
        if self._relay:
            self._relay.close()
        self._host = self._relay = self._road_map = None

    def _running(self) -> bool:
        return self._host.alive if isinstance(self._host, Remote | ProgramHost) else self._host is not None

    def _call(self, method: str, *args: Any) -> Any:
        if isinstance(self._host, ProgramHost):
            return getattr(self._host, method)(*args)
        result, imported = self._call_python(method, args)
        self.sources |= imported
        return result

    def _call_python(self, method: str, args: tuple[Any, ...]) -> tuple[Any, dict[str, str]]:
        timeout = self._step_timeout if method in ("step", "close") else self._set_up_timeout
        if isinstance(self._host, StackHost):
            assert self._relay
            with self._relay.capturing(), marked(method, self._steps, timeout):
                return within(timeout, method, partial(self._host.call, method, *args))
        assert isinstance(self._host, Remote)
        try:
            return self._host.call("call", method, *args, timeout=timeout)
        except ProcessDied as death:
            fault = StackTimeout if isinstance(death, ProcessTimeout) else StackError
            raise fault(f"The stack's process {death} during {method}.") from None


def open_stack(spec: str, args: dict[str, Any], own_process: bool, step_timeout: float) -> StackHandle:
    """Build `package.module:Name` or `path/to/file.py:Name`, or start `exec:COMMAND`; else raise `InputError`.

    `step_timeout` is in seconds of wall time.
    """
    if not is_program(spec):
        split_spec(spec)
    revealed([spec, args])
    handle = StackHandle(spec, args, own_process, step_timeout)
    try:
        handle.start()
    except StackError as error:
        raise InputError(f"Stack '{spec}' cannot be loaded. {error}") from None
    return handle
