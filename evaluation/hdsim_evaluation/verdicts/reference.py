"""A run of a reference driver in the stack's place, and how it ended."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Table
from hdsim.metrics.margins import Margins, pose_margins
from hdsim.metrics.tracks import COLUMNS, poses_of
from hdsim.recording.trace import TRACE
from hdsim.recording.writer import seconds
from hdsim_evaluation.verdicts.crash import Crash
from hdsim_evaluation.verdicts.paths import places
from hdsim_evaluation.verdicts.severity import Severity, severity_of
from hdsim_sim.forks import Forks, TraceCollector

AFTERMATH = 4.0  # s after the recorded impact for which it must touch nobody
LONGEST_AFTERMATH = 12.0  # s, while the two are still closing
CLOSING = 0.3  # m/s


@dataclass(frozen=True, eq=False)
class Attempt:
    manoeuvre: str
    seen: int | None  # the tick at which it starts to perceive the risk; None if it drove the approach
    own: Table  # TRACE, of the stack's vehicle
    other: Table  # TRACE, of the other party
    dt: float
    severity: Severity | None  # of its crash, if it has one
    hit_somebody_else: bool
    approach: Table = field(default_factory=lambda: np.zeros(0, TRACE))  # before `own`, as driven without the other

    @property
    def avoids(self) -> bool:
        return self.severity is None

    @cached_property
    def margins(self) -> Margins:
        own, other = (
            poses_of({name: rows["tick"] * self.dt if name == "t" else rows[name] for name in COLUMNS}, self.dt)
            for rows in (self.own, self.other)
        )
        return pose_margins(own, other, self.dt)

    def ghost(self) -> dict[str, Any]:
        def track(rows: Table, *names: str) -> dict[str, list[float]]:
            columns = {name: np.round(rows[name].astype(float), 3).tolist() for name in ("x", "y", "heading", *names)}
            return {"t": seconds(rows["tick"], self.dt).tolist(), **columns}

        return {
            "avoids": self.avoids,
            **track(np.concatenate([self.approach, self.own]), "speed"),
            "other": track(self.other),
        }


def new_witness() -> TraceCollector:
    return TraceCollector(lambda collision: True)


def _are_closing(rows: Table, crash: Crash) -> bool:
    own, other = (rows[rows["id"] == actor][-2:] for actor in (EGO_ID, crash.other_id))
    if len(other) < 2 or other["tick"][-1] != own["tick"][-1]:
        return False
    apart = np.abs(places(own) - places(other))
    return bool(apart[0] - apart[1] > CLOSING * crash.dt)


def play_out(forks: Forks, crash: Crash, witness: TraceCollector, manoeuvre: str, seen: int | None) -> Attempt:
    """Go on from wherever the fork is, until the reference driver has crashed or is clear of the other."""
    simulation, until = forks.simulation, crash.impact + crash.ticks(AFTERMATH)
    while witness.ending is None and simulation.status == "running" and simulation.tick < until:
        forks.go_on(until, witness)
        if until < crash.impact + crash.ticks(LONGEST_AFTERMATH) and _are_closing(witness.rows(), crash):
            until += crash.ticks(2.0)
    rows, ending = witness.rows(), witness.ending
    own, other = (rows[rows["id"] == actor] for actor in (EGO_ID, crash.other_id))
    if ending is None:
        return Attempt(manoeuvre, seen, own, other, crash.dt, None, False)
    third = rows[rows["id"] == ending["detail"]][-1:]
    behind = ((places(third) - places(own[-1:])) * np.exp(-1j * own["heading"][-1])).real < -0.5 * own["length"][-1]
    blameless = ending["detail"] == crash.other_id or (behind.any() and abs(own["d"][-1]) < 1.0)
    return Attempt(manoeuvre, seen, own, other, crash.dt, severity_of(simulation, rows, ending), not blameless)


def mildest(attempts: list[Attempt]) -> Attempt | None:
    """One that avoids the crash, else the mildest crash in which nobody else is run into. The first wins a tie."""
    fair = (attempt for attempt in attempts if not attempt.hit_somebody_else)
    return min(fair, key=lambda each: round(each.severity.violence, 2) if each.severity else -1.0, default=None)
