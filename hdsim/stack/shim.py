"""Runs a Python stack for hdsim, in an environment of its own. It needs Python 3.8 or later, and nothing else.

    hdsim stress --stack "exec:python3.8 hdsim_shim.py planner.py:Planner"

The stack is named as `path/to/file.py:Name` or `package.module:Name`. Its `from hdsim import Control` finds this file,
so hdsim need not be installed there. Arrays are numpy's if numpy is installed, and nested lists if not.
"""

from __future__ import annotations

import copy
import importlib
import importlib.util
import json
import os
import pickle
import random
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

PROTOCOL = 1
ARRAYS = ("route", "points", "stop_line", "centre", "left_boundary", "right_boundary", "speed_limit")
TUPLES = ("lanes", "successors", "predecessors", "unlit")

Observation = ResetInfo = SimpleNamespace


@dataclass
class Control:
    accel: float = 0.0  # m/s^2 in the direction of the gear
    steer: float = 0.0  # rad, the front-wheel angle, left positive
    indicator: str | None = None  # "left" or "right"
    reverse: bool = False


@dataclass
class Trajectory:
    """Sequences of one length, for the centre of the box."""

    t: Any
    x: Any
    y: Any
    heading: Any
    speed: Any
    indicator: str | None = None


class Server:
    """Serves one stack to hdsim. Each request is answered by the method named by its type."""

    def __init__(self, spec: str) -> None:
        self._spec = spec
        self._stack: Any = None

    def hello(self, request: dict[str, Any]) -> dict[str, Any]:
        if request["protocol"] != PROTOCOL:
            raise RuntimeError(f"This shim speaks protocol {PROTOCOL}. Get a new one with `hdsim shim`.")
        try:
            self._numpy: Any = importlib.import_module("numpy")
        except ImportError:
            self._numpy = None
        self._seed(0)
        self._factory, self._args = _load(self._spec), request["args"]
        had_torch = "torch" in sys.modules
        self._build(0)  # a stack that is built only once must not depend on which episode comes first
        if "torch" in sys.modules and not had_torch:
            self._build(0)
        if not self._has("step"):
            raise TypeError(f"'{self._spec}' gives a {type(self._stack).__name__}, which has no method step(obs).")
        keeps_to_lanes = bool(getattr(self._stack, "keeps_to_lanes", False))
        return {"type": "hello", "protocol": PROTOCOL, "map": self._has("reset"), "keeps_to_lanes": keeps_to_lanes}

    def map(self, request: dict[str, Any]) -> dict[str, Any]:
        lanes = {lane["id"]: self._object(lane) for lane in request["lanes"]}
        # Pickled, so that each episode unpacks a copy of its own.
        self._map = pickle.dumps({"map_name": request["name"], "lanes": lanes, "opendrive": request["opendrive"]})
        return {"type": "ready"}

    def reset(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._has("reset"):
            episode = self._object({name: value for name, value in request.items() if name != "type"})
            self._seed(request["seed"])
            self._stack.reset(ResetInfo(**vars(episode), **pickle.loads(self._map)))
        else:
            self._build(request["seed"])
        return {"type": "ready"}

    def step(self, request: dict[str, Any]) -> dict[str, Any]:
        answer = self._stack.step(self._object(request["observation"]))
        if not isinstance(answer, (Control, Trajectory)):
            raise TypeError(f"step() returned {answer!r:.200}; it must return a Control or a Trajectory.")
        features = self._stack.features() if self._has("features") else None
        return {
            **vars(answer),
            "type": "control" if isinstance(answer, Control) else "trajectory",
            "tick": request["tick"],
            "features": None if features is None else _flat(features),
        }

    def close(self) -> None:
        """A fault in the stack's clean-up is shown, but changes no result."""
        try:
            if self._has("close"):
                self._stack.close()
        except Exception:
            traceback.print_exc()
        self._stack = None

    def _has(self, method: str) -> bool:
        return callable(getattr(self._stack, method, None))

    def _build(self, seed: int) -> None:
        self.close()
        self._seed(seed)
        self._stack = self._factory(**copy.deepcopy(self._args))

    def _seed(self, seed: int) -> None:
        random.seed(seed)
        if self._numpy:
            self._numpy.random.seed(seed % 2**32)
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(seed)

    def _object(self, members: dict[str, Any]) -> SimpleNamespace:
        for name, value in members.items():
            if isinstance(value, dict):
                members[name] = self._object(value)
            elif not isinstance(value, list):
                continue
            elif name in ARRAYS:
                members[name] = self._numpy.array(value, float) if self._numpy else value
            elif name in TUPLES:
                members[name] = tuple(value)
            elif value and isinstance(value[0], dict):
                members[name] = [self._object(each) for each in value]
        return SimpleNamespace(**members)


def _load(spec: str) -> Any:
    source, _, name = spec.rpartition(":")
    sys.path.insert(0, str(Path.cwd()))
    found: Any
    if source.lower().endswith(".py"):
        path = Path(source).resolve()
        sys.path.insert(0, str(path.parent))
        module_name = f"_hdsim_stack_{path.stem}" if path.stem in sys.modules else path.stem
        described: Any = importlib.util.spec_from_file_location(module_name, path)
        found = sys.modules[module_name] = importlib.util.module_from_spec(described)
        described.loader.exec_module(found)
    else:
        found = importlib.import_module(source)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def _plain(value: Any) -> Any:
    """Arrays, tensors and their scalars, and other sequences, as JSON can hold them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if hasattr(value, "__iter__") else float(value)


def _flat(values: Any) -> list[float]:
    plain = float(values) if isinstance(values, str) else _plain(values)
    return [number for value in plain for number in _flat(value)] if isinstance(plain, list) else [float(plain)]


def main() -> int:
    if len(sys.argv) != 2 or ":" not in sys.argv[1]:
        print(__doc__, file=sys.stderr)
        return 2
    # The protocol gets descriptors of its own, so that neither print() nor native code can disturb it.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    sys.modules["hdsim"] = sys.modules["hdsim_shim"] = sys.modules[__name__]
    server = Server(sys.argv.pop())
    for line in requests:
        request = json.loads(line)
        if request["type"] == "close":
            break
        try:
            reply = json.dumps(getattr(server, request["type"])(request), default=_plain)
        except (Exception, SystemExit):
            reply = json.dumps({"type": "error", "message": traceback.format_exc()})
        replies.write(reply.encode() + b"\n")
        replies.flush()
    server.close()
    return 0


if __name__ == "__main__":
    sys.exit(main())
