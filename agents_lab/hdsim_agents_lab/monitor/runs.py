"""Episodes as a monitor learns from them: a sequence, and one label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hdsim.errors import InputError
from hdsim.jit import Floats, Table
from hdsim_agents_lab.monitor.digest import WIDTH
from hdsim_agents_lab.monitor.inputs import FEATURES, MAX_FEATURES, InputReader, mean_features, window_of
from hdsim_sim.forks import RestOfRecord, TraceCollector
from hdsim_sim.hooks import play
from hdsim_sim.simulation import Simulation
from hdsim_sim.takeover import watch
from hdsim_sim.timeline import Intervention

AFTER_ALARM, AFTER_IMPACT = 20.0, 4.0  # s for which a handover is followed, if the episode's duration allows

Playback = Callable[[], tuple[Simulation, Sequence[Intervention]]]  # blank, with the stack's controls; the timeline


@dataclass(frozen=True, eq=False)
class Run:
    """A failed one ends with the last step that is known before its first impact, so no alarm can come too late."""

    route: tuple[str, str]  # the map's name, and the route's
    dt: float
    impact: int | None  # tick
    type: str | None  # of the crash
    digests: Floats  # by step
    features: Floats | None
    playback: Playback

    @property
    def failed(self) -> bool:
        return self.impact is not None

    def inputs(self, kind: str) -> Floats:
        if kind != FEATURES:
            return self.digests
        assert self.features is not None
        return self.features

    def tick_of(self, step: int) -> int:
        return (step + 1) * window_of(self.dt)

    def warning(self, alarm: int | None) -> float:
        """Seconds from an alarm at that step to the impact; 0 without one."""
        assert self.impact is not None
        return 0.0 if alarm is None else round((self.impact - self.tick_of(alarm)) * self.dt, 6)

    def crashes_if_handed_over(self, alarm: int) -> bool:
        (simulation, timeline), tick = self.playback(), self.tick_of(alarm)
        record, witness, duration = (
            RestOfRecord(timeline, 0),
            TraceCollector(lambda hit: True),
            simulation.settings.duration,
        )
        watch(simulation, 0.0)  # so that sensors with a latency have something to report
        play(simulation, [record], tick)
        simulation.hand_over()
        until = max(tick + AFTER_ALARM / self.dt, (self.impact or 0) + AFTER_IMPACT / self.dt)
        play(simulation, [record, witness], round(min(until, duration / self.dt) if duration else until))
        return witness.ending is not None


def sequences(
    reader: InputReader, vectors: Sequence[Floats | Sequence[float] | None], impact: int | None, whose: str
) -> tuple[Table, Table | None]:
    """The digests, and the stack's features if it gave any. Both are float32. `vectors` are by tick."""
    window = reader.window
    steps = len(reader.digests) if impact is None else min((impact - 1) // window, len(reader.digests))
    digests = np.array(reader.digests[:steps], np.float32).reshape(steps, WIDTH)
    width = next((len(vector) for vector in vectors if vector is not None), 0)
    if width > MAX_FEATURES:
        raise InputError(f"features() of {whose} gave {width:,} numbers; a monitor takes at most {MAX_FEATURES:,}.")
    if not width:
        return digests, None
    means = [mean_features(vectors[step * window : (step + 1) * window], width, whose) for step in range(steps)]
    return digests, np.array(means, np.float32).reshape(steps, width)
