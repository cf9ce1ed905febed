"""The plug-in behind `--monitor`: it scores the risk of a crash as an episode runs, and raises the alarm."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import COLLISION
from hdsim.errors import InputError
from hdsim.jit import Floats, Table
from hdsim_agents_lab.monitor.inputs import FEATURES, InputReader, mean_features
from hdsim_agents_lab.monitor.model import Monitor, RecurrentState, load_monitor
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_sim.hooks import NEVER, Hook, Point, Probe
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Alarm

PATIENCE = 10  # steps within which a stack must give its first features


def hooks(settings: EpisodeSettings, model: object, features: Sequence[Floats | None]) -> list[Hook]:
    """The monitor's probe. `features` is the list to which the stack's `features()` are appended, tick by tick."""
    monitor = load_monitor(str(settings.monitor))
    if monitor.inputs == FEATURES and settings.stack in BUILTIN_STACKS:
        raise _no_features(settings)
    return [MonitorProbe(monitor, features)] if settings.stack else []


def _no_features(settings: EpisodeSettings) -> InputError:
    return InputError(f"--monitor '{settings.monitor}' reads features(), and --stack '{settings.stack}' gives none.")


class MonitorProbe(Probe):
    """Raises at most one alarm, and watches until a handover or the stack's first collision."""

    def __init__(self, monitor: Monitor, features: Sequence[Floats | None]) -> None:
        super().__init__()
        self._monitor, self._features = monitor, features
        self._reader: InputReader | None = None
        self._memory: RecurrentState | None = None
        self._alarm: int | None = None  # the tick of the alarm
        self._raised = self._over = False

    def before(self, simulation: Simulation) -> int:
        if self._alarm is not None and not self._raised:
            simulation.apply(Alarm(simulation.tick, EGO_ID, simulation.settings.hand_over))
            self._raised, self._over = True, simulation.settings.hand_over
        if self._over or simulation.route is None:
            return NEVER
        self._reader = self._reader or InputReader(simulation)
        return self._reader.before(simulation)

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        self._over |= bool(len(events) and ((events["kind"] == COLLISION) & (events["actor"] == EGO_ID)).any())
        if self._over or self._reader is None:
            return False
        steps = len(self._reader.encodings)
        self._reader.after(simulation, events, rows)
        if len(self._reader.encodings) > steps:
            # float32, as in training.
            inputs = self._inputs(self._reader, simulation).astype(np.float32)
            score, self._memory = self._monitor.network.step(inputs, self._memory)  # type: ignore[arg-type]
            if score > self._monitor.threshold and self._alarm is None:
                self._alarm = simulation.tick
            t = round(simulation.tick * simulation.settings.dt, 9)
            for curve, tone, value in (("score", "stack", score), ("alarm above", "bad", self._monitor.threshold)):
                self.points.append(Point(t, "Monitor", "of 100", curve, tone, EGO_ID, 100.0 * float(value)))
        return False

    def summary(self, events: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """When the alarm and the stack's first collision came, if they did."""
        firsts = {event["kind"]: event["t"] for event in reversed(events) if event["actors"][:1] == [EGO_ID]}
        return {"monitor": {"alarm_t": firsts.get("alarm"), "impact_t": firsts.get("collision")}}

    def _inputs(self, reader: InputReader, simulation: Simulation) -> Floats:
        if self._monitor.inputs != FEATURES:
            return reader.encodings[-1]
        if len(reader.encodings) == PATIENCE and all(vector is None for vector in self._features):
            raise _no_features(simulation.settings)
        vectors = self._features[simulation.tick - reader.window : simulation.tick]
        return mean_features(vectors, len(self._monitor.network.mean), f"--stack '{simulation.settings.stack}'")
