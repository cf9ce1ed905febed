"""Builds and calls a user's stack. The same code does so in hdsim's process and in the stack's own."""

import copy
import pickle
import random
import reprlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdsim.errors import InputError
from hdsim.secrets import revealed
from hdsim.stack.control import Control, Trajectory, checked_control
from hdsim.stack.errors import StackError, sanitised_message
from hdsim.stack.loading import load_factory, one_line, sanitised_cause
from hdsim.stack.observation import Conditions, FrameLayout, ObservationBuilder, ResetInfo, RouteInfo, Vehicle
from hdsim.stack.source_digests import ImportWatcher
from hdsim.stack.tracker import Tracker


class StackHost:
    """Holds a Python stack and calls it. Call `load`, `set_map`, `reset` and `step`, in that order."""

    def __init__(self) -> None:
        self._stack: Any = None
        self._imports = ImportWatcher()

    def load(self, spec: str, args: dict[str, Any]) -> bool:
        """Import the stack and build it. Returns whether it has a `reset`."""
        _seed_generators(0)
        self._factory, self._args = load_factory(spec), revealed(args)
        had_torch = "torch" in sys.modules
        try:
            # A fixed seed: a stack that is built only once must not depend on which episode comes first.
            self._build(0)
            if "torch" in sys.modules and not had_torch:
                self._build(0)
        except (Exception, SystemExit) as error:
            given = f" with {', '.join(f'{key}={value!r}' for key, value in args.items())}" if args else ""
            raise InputError(f"Stack '{spec}' cannot be built{given}: {one_line(error)}") from sanitised_cause(error)
        if not callable(getattr(self._stack, "step", None)):
            raise InputError(f"Stack '{spec}' gives a {type(self._stack).__name__}, which has no method step(obs).")
        self._has_reset = callable(getattr(self._stack, "reset", None))
        return self._has_reset

    def keeps_to_lanes(self) -> bool:
        return bool(getattr(self._stack, "keeps_to_lanes", False))

    def set_map(self, layout: FrameLayout, description: bytes) -> None:
        """`description` is the pickled name, lanes and text, so that each episode unpacks a copy of its own."""
        self._layout, self._description = layout, description

    def reset(self, route: RouteInfo, seed: int, dt: float, vehicle: Vehicle, conditions: Conditions) -> None:
        self._builder, self._tracker = ObservationBuilder(self._layout, route), Tracker(copy.copy(vehicle), dt)
        with self._blaming_the_stack():
            if not self._has_reset:
                self._build(seed)
                return
            if self._faulty:
                self._build(0)
            _seed_generators(seed)
            self._stack.reset(ResetInfo(seed, dt, vehicle, route, *pickle.loads(self._description), **conditions))

    def step(self, frame: bytes) -> tuple[Control, NDArray[np.float64] | None]:
        """The checked command, and the stack's features."""
        obs = self._builder.observe(frame)
        t, ego = obs.t, copy.copy(obs.ego)
        with self._blaming_the_stack():
            answer = self._stack.step(obs)
            if isinstance(answer, Trajectory):
                obs.t, obs.ego = t, ego  # the stack may have changed them
                answer = self._tracker.follow(answer, obs)
            if not isinstance(answer, Control):
                raise StackError(f"step() returned {reprlib.repr(answer)}; it must return a Control or a Trajectory.")
            control = checked_control(answer)
            features = self._stack.features() if callable(getattr(self._stack, "features", None)) else None
            vector = None if features is None else np.asarray(features, dtype=np.float64).flatten()
        self._tracker.note(control)
        return control, vector

    def call(self, method: str, *args: Any) -> tuple[Any, dict[str, str]]:
        """What a method returns, and digests of the user's modules that have been imported since the last call."""
        return getattr(self, method)(*args), self._imports.new()

    def close(self) -> None:
        """A fault in the stack's clean-up is shown, but changes no result."""
        stack, self._stack = self._stack, None
        if callable(getattr(stack, "close", None)):
            try:
                stack.close()
            except (Exception, SystemExit):
                print(sanitised_message(traceback.format_exc()), file=sys.stderr)

    def _build(self, seed: int) -> None:
        self.close()
        _seed_generators(seed)
        self._stack = self._factory(**copy.deepcopy(self._args))
        self._faulty = False

    @contextmanager
    def _blaming_the_stack(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._faulty = True  # it stopped half-way, so what it holds cannot be trusted
            if isinstance(error, StackError):
                raise
            trace = error.__traceback__
            while trace and trace.tb_frame.f_code.co_filename == __file__:
                trace = trace.tb_next
            raise StackError("".join(traceback.format_exception(type(error), error, trace))) from None


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)
