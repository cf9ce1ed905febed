"""Could the careful driver have avoided it?"""

from typing import Any, NamedTuple

import numpy as np

from hdsim.jit import Table
from hdsim.recording.episode import Episode
from hdsim.recording.writer import seconds
from hdsim_evaluation.blame.crash import Crash
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.forks import Forks, Witness
from hdsim_scenarios.replay import blank_simulation
from hdsim_scenarios.simulation import Simulation
from hdsim_scenarios.takeover import brake_to_a_stop, take_over, watch

REACTION = 0.75  # s, after UN R157
CRITICAL = 2.0  # s before the impact, from which an emergency stop is called for; likewise
AFTERMATH = 4.0  # s after the recorded impact for which it must hit nobody, and not be hit
STRIDE = 0.5  # s between the moments that are tried first


class Attempt(NamedTuple):
    seen: int  # the tick at which it starts to react
    emergency: bool  # it brakes to a stop, as hard as it can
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


def _respond(forks: Forks, crash: Crash, seen: int, emergency: bool) -> Attempt:
    acts, until = seen + crash.ticks(REACTION), crash.impact + crash.ticks(AFTERMATH)
    simulation, witness = forks.go_to(seen), Witness(lambda collision: True)
    forks.go_on(acts, witness)
    if emergency:
        brake_to_a_stop(simulation, crash.stack.rows["speed"][crash.stack.rows["tick"] >= acts], until)
    else:
        take_over(simulation)
    forks.go_on(until, witness)
    rows, closing_speed = witness.rows(), None if witness.ending is None else float(witness.ending["value"])
    return Attempt(seen, emergency, closing_speed, rows[rows["id"] == EGO_ID])


def _severity(attempt: Attempt) -> float:
    return -1.0 if attempt.closing_speed is None else round(attempt.closing_speed, 1)


def _attempt(forks: Forks, crash: Crash, seen: int) -> Attempt:
    """It drives on carefully, unless that fails and the danger is near enough for an emergency stop."""
    attempt = _respond(forks, crash, seen, emergency=False)
    if attempt.avoids or crash.impact - seen > crash.ticks(REACTION + CRITICAL):
        return attempt
    return min(attempt, _respond(forks, crash, seen, emergency=True), key=_severity)


def best_attempt(forks: Forks, crash: Crash, onset: int) -> Attempt | None:
    """The last that avoids the crash, else the one with the mildest. None if there is no time to react."""
    stride, too_late = max(crash.ticks(STRIDE), 1), crash.impact - crash.ticks(REACTION)
    critical = crash.impact - crash.ticks(REACTION + CRITICAL)
    moments = sorted({*range(onset, too_late, stride), max(onset, critical)}) if onset < too_late else []
    for moment in moments[::2]:
        forks.go_to(moment, keep=True)
    failed = []
    for moment in reversed(moments):
        best = _attempt(forks, crash, moment)
        if best.avoids:
            while too_late - best.seen > 1:
                attempt = _attempt(forks, crash, (best.seen + too_late) // 2)
                best, too_late = (attempt, too_late) if attempt.avoids else (best, attempt.seen)
            return best
        failed.append(best)
        too_late = moment
    return min(reversed(failed), key=_severity, default=None)
