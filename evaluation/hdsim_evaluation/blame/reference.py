"""Could the careful driver have avoided it?"""

from typing import Any, NamedTuple

import numpy as np

from hdsim.jit import Table
from hdsim.recording.episode import Episode
from hdsim.recording.writer import seconds
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.forks import Forks, Witness
from hdsim_scenarios.replay import blank_simulation
from hdsim_scenarios.simulation import Simulation
from hdsim_scenarios.takeover import take_over, watch

REACTION = 0.75  # s, after UN R157
AFTERMATH = 4.0  # s after the recorded impact for which it must hit nobody, and not be hit
STRIDE = 0.5  # s between the moments that are tried first


class Attempt(NamedTuple):
    seen: int  # the tick at which it starts to react
    closing_speed: float | None  # of its crash, if it has one
    rows: Table  # TRACE, of the stack's vehicle

    @property
    def avoids(self) -> bool:
        return self.closing_speed is None

    def ghost(self, dt: float) -> dict[str, Any]:
        tracks = {name: np.round(self.rows[name].astype(float), 3).tolist() for name in ("x", "y", "heading", "speed")}
        return {"avoids": self.avoids, "t": seconds(self.rows["tick"], dt).tolist(), **tracks}


def watched_forks(episode: Episode) -> Forks:
    """The recorded controls play, and the careful driver looks on."""

    def start() -> Simulation:
        simulation = blank_simulation(episode)
        watch(simulation, REACTION)
        return simulation

    return Forks(episode, start)


def _attempt(forks: Forks, seen: int, impact: int) -> Attempt:
    dt, witness = forks.simulation.settings.dt, Witness(lambda collision: True)
    forks.go_to(seen)
    forks.go_on(seen + round(REACTION / dt), witness)
    take_over(forks.simulation)
    forks.go_on(impact + round(AFTERMATH / dt), witness)
    rows = witness.rows()
    return Attempt(seen, None if witness.ending is None else float(witness.ending["value"]), rows[rows["id"] == EGO_ID])


def best_attempt(forks: Forks, onset: int, impact: int) -> Attempt | None:
    """The last that avoids the crash, else the one with the mildest. None if there is no time to react."""
    dt = forks.simulation.settings.dt
    stride, too_late = max(round(STRIDE / dt), 1), impact - round(REACTION / dt)
    moments = range(onset, too_late, stride)
    for moment in moments[::2]:
        forks.go_to(moment, keep=True)
    failed = []
    for moment in reversed(moments):
        best = _attempt(forks, moment, impact)
        if best.avoids:
            too_late = min(moment + stride, too_late)
            while too_late - best.seen > 1:
                attempt = _attempt(forks, (best.seen + too_late) // 2, impact)
                best, too_late = (attempt, too_late) if attempt.avoids else (best, attempt.seen)
            return best
        failed.append(best)
    return min(reversed(failed), key=lambda attempt: round(attempt.closing_speed or 0.0, 1), default=None)
