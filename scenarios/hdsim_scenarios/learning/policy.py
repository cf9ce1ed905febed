"""`PolicyStack`: runs a trained reinforcement-learning policy as a stack, so that `stress` can test it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hdsim.engine.kinds import KIND_NAMES
from hdsim.jit import table
from hdsim.stack.control import SIDES, Control
from hdsim.stack.frame import EGO, FRAME
from hdsim.stack.observation import Observation, ResetInfo
from hdsim_scenarios.learning.encoding import FEATURES, LINE, LINE_STATES, Vector, encode_frame, line_row
from hdsim_scenarios.learning.spaces import control_for

_OBJECT_FIELDS = ("x", "y", "heading", "vx", "vy", "length", "width")
_INDICATORS = {name: side for side, name in SIDES.items()}


class PolicyStack:
    """Gives `policy` the vectors that `DriveEnv` would, and carries out its actions as `DriveEnv` does.

    `policy` maps a vector to an action. If it has a `reset()`, that is called before each episode.
    """

    def __init__(self, policy: Callable[[Vector], Any]) -> None:
        self._policy, self._frames = policy, table(1, FRAME)

    def reset(self, info: ResetInfo) -> None:
        self._vehicle, self._lanes = info.vehicle, set(info.route.lane_ids)
        self._vector = np.zeros(len(FEATURES), np.float32)
        if callable(reset := getattr(self._policy, "reset", None)):
            reset()

    def step(self, obs: Observation) -> Control:
        frame, lines = self._frames[0], table(len(obs.signals), LINE)
        frame["speed_limit"], frame["ego"] = obs.speed_limit, tuple(getattr(obs.ego, name) for name in EGO.names or ())
        frame["object_count"], frame["signal_count"] = len(obs.objects), len(obs.signals)
        frame["objects"][: len(obs.objects)][[*_OBJECT_FIELDS, "kind", "indicator"]] = [
            (*(getattr(it, name) for name in _OBJECT_FIELDS), KIND_NAMES.index(it.kind), _INDICATORS[it.indicator])
            for it in obs.objects
        ]
        for number, signal in enumerate(obs.signals):
            lines[number] = line_row(signal.stop_line, signal.kind, not self._lanes.isdisjoint(signal.lanes))
            frame["signals"][number] = number, LINE_STATES.index(signal.state) if signal.kind == "light" else 0
        encode_frame(self._frames, obs.route, lines, self._vector)
        return control_for(self._policy(self._vector.copy()), self._vehicle, obs.ego.speed)

    def features(self) -> Vector:
        """The vector of the last step, which an episode saves beside the controls."""
        return self._vector
