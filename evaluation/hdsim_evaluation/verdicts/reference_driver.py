"""Counterfactual replay with a reference driver in the stack's place, and that driver's evasive manoeuvres.

This is collision avoidance: once in the conflict, does an attentive person escape by braking, steering or both?
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Table
from hdsim.metrics.margins import Margins, pose_margins
from hdsim.metrics.tracks import COLUMNS, poses_of
from hdsim.recording.parquet import seconds
from hdsim.recording.trace import TRACE
from hdsim_evaluation.verdicts.crash import Crash, Severity, severity_of, until_first_crash
from hdsim_evaluation.verdicts.paths import positions
from hdsim_evaluation.verdicts.road_user import on_carriageway
from hdsim_sim.hooks import NEVER, Hook, TraceCollector
from hdsim_sim.simulation import Simulation
from hdsim_sim.takeover import HARDEST_BRAKE, evade, take_over

AFTERMATH = 4.0  # s after the recorded impact for which the reference driver must touch nobody
LONGEST_AFTERMATH = 12.0  # s, while the two are still closing
CLOSING = 0.3  # m/s above which the two are still closing

# After UN R157's careful and competent driver.
RISK_PERCEPTION = 0.4  # s
REACTION = 0.75  # s
CRITICAL = 2.0  # s before the impact, from which an emergency manoeuvre is called for

MODERATE_BRAKE = 3.5  # m/s², which a follower can cope with
ALONG_THE_ROAD = 0.95  # cosine of the angle to the road, above which a vehicle is coming along it
ROOM = 0.25  # m; a narrower escape is shown only if there is no other
SWERVES = (0.6, 1.2, 2.2, 3.5)  # m to the side, tried in turn
DRIVES_ON = 1.0  # s after the recorded impact, from which a driver who has not braked drives on carefully


@dataclass(frozen=True, eq=False)
class ReferenceRun:
    """One run of a reference driver, and how it ended."""

    manoeuvre: str
    perceived_at: int | None  # the tick at which the driver starts to perceive the risk; None if it drove the approach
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
        """The evidence's `ghost`: both tracks, for a report to draw over the recorded ones."""

        def track(rows: Table, *names: str) -> dict[str, list[float]]:
            columns = {name: np.round(rows[name].astype(float), 3).tolist() for name in ("x", "y", "heading", *names)}
            return {"t": seconds(rows["tick"], self.dt).tolist(), **columns}

        return {
            "avoids": self.avoids,
            **track(np.concatenate([self.approach, self.own]), "speed"),
            "other": track(self.other),
        }


class _Without(Hook):
    def __init__(self, actor: int) -> None:
        self._actor = actor

    def before(self, simulation: Simulation) -> int:
        if simulation.backend.slot_of(self._actor) is not None:
            simulation.backend.destroy(self._actor)
        return NEVER


def drive_alone(crash: Crash, until: int, keeps_other: bool = False) -> Table:
    """Drive on to tick `until`, without the other party unless `keeps_other`. Returns the stack's TRACE rows."""
    trace = until_first_crash()
    crash.forks.go_on(until, Hook() if keeps_other else _Without(crash.other_id), trace)
    rows = trace.rows()
    return rows[rows["id"] == EGO_ID]


def _are_closing(rows: Table, crash: Crash) -> bool:
    own, other = (rows[rows["id"] == actor][-2:] for actor in (EGO_ID, crash.other_id))
    if len(other) < 2 or other["tick"][-1] != own["tick"][-1]:
        return False
    apart = np.abs(positions(own) - positions(other))
    return bool(apart[0] - apart[1] > CLOSING * crash.dt)


def run_to_end(crash: Crash, trace: TraceCollector, manoeuvre: str, perceived_at: int | None) -> ReferenceRun:
    """Go on from wherever the fork is, until the reference driver has crashed or is clear of the other."""
    simulation, until = crash.forks.simulation, crash.impact + crash.ticks(AFTERMATH)
    while trace.ending is None and simulation.status == "running" and simulation.tick < until:
        crash.forks.go_on(until, trace)
        if until < crash.impact + crash.ticks(LONGEST_AFTERMATH) and _are_closing(trace.rows(), crash):
            until += crash.ticks(2.0)
    rows, ending = trace.rows(), trace.ending
    own, other = (rows[rows["id"] == actor] for actor in (EGO_ID, crash.other_id))
    if ending is None:
        return ReferenceRun(manoeuvre, perceived_at, own, other, crash.dt, None, False)
    third = rows[rows["id"] == ending["detail"]][-1:]
    behind = ((positions(third) - positions(own[-1:])) * np.exp(-1j * own["heading"][-1])).real < -0.5 * own["length"][
        -1
    ]
    blameless = ending["detail"] == crash.other_id or (behind.any() and abs(own["d"][-1]) < 1.0)
    severity = severity_of(simulation, rows, ending)
    return ReferenceRun(manoeuvre, perceived_at, own, other, crash.dt, severity, not blameless)


def mildest(runs: Iterable[ReferenceRun | None]) -> ReferenceRun | None:
    """A run that avoids the crash, else the mildest crash in which nobody else is run into. Ties go to the first."""
    fair = (run for run in runs if run and not run.hit_somebody_else)
    return min(fair, key=lambda each: round(each.severity.injury_index, 2) if each.severity else -1.0, default=None)


class Manoeuvre(NamedTuple):
    brake: float  # m/s²
    left: float  # m from the stack's own track

    def __str__(self) -> str:
        pedals = "braking" if self.brake > MODERATE_BRAKE else "braking moderately" if self.brake else ""
        wheel = f"steering {abs(self.left):g} m to the {'left' if self.left > 0.0 else 'right'}" if self.left else ""
        return " and ".join(filter(None, [pedals, wheel])) or "keeping its speed"


def response_ticks(crash: Crash) -> int:
    return crash.ticks(RISK_PERCEPTION) + crash.ticks(REACTION)


def manoeuvres(crash: Crash, acts: int) -> Iterator[Manoeuvre]:
    """Manoeuvres, the plainest first. None steers towards a vehicle coming along the road, hoping that it crosses."""
    yield from (Manoeuvre(brake, 0.0) for brake in (HARDEST_BRAKE, MODERATE_BRAKE))
    if crash.stack.rows["speed"][-1] < -0.1:
        return
    yield Manoeuvre(0.0, 0.0)
    view, now = crash.ahead, min(max(crash.index(acts), 0), crash.last)
    away = -1.0 if view.left[now] > 0.0 else 1.0
    beside = crash.other.drives and abs(view.facing[now]) > ALONG_THE_ROAD and abs(view.left[now]) > 0.5
    for metres in SWERVES:
        for side in (away,) if beside else (away, -away):
            yield from (Manoeuvre(brake, side * metres) for brake in (HARDEST_BRAKE, 0.0))


def perform(crash: Crash, trace: TraceCollector, manoeuvre: Manoeuvre) -> bool:
    """Start a manoeuvre from wherever the fork is. False, and nothing is run, if it would leave the road."""
    simulation, last = crash.forks.simulation, crash.impact + crash.ticks(LONGEST_AFTERMATH + 2.0)
    resumes = crash.impact + crash.ticks(DRIVES_ON)
    corners = evade(simulation, crash.stack.path.line, *manoeuvre, last if manoeuvre.brake else resumes)
    z = float(crash.stack.rows["z"][-1])
    if manoeuvre.left and not on_carriageway(simulation.roads, corners[: resumes - simulation.tick : 2].ravel(), z):
        return False
    if not manoeuvre.brake:
        crash.forks.go_on(resumes, trace)
        take_over(simulation)
    return True


def respond(crash: Crash, perceived_at: int, manoeuvre: Manoeuvre) -> ReferenceRun | None:
    trace = until_first_crash()
    crash.forks.go_to(perceived_at)
    crash.forks.go_on(perceived_at + response_ticks(crash), trace)
    if not perform(crash, trace, manoeuvre):
        return None
    run = run_to_end(crash, trace, str(manoeuvre), perceived_at)
    return None if trace.ran_a_line and not manoeuvre.brake else run


def _room(run: ReferenceRun | None) -> float:
    """The least gap of a run, in metres; negative if it crashes."""
    return run.margins.clearance if run and run.avoids else -1.0


def _latest(crash: Crash, manoeuvre: Manoeuvre, best: ReferenceRun, perceived_at: int) -> ReferenceRun:
    """Bisect for the last tick of perception at which the manoeuvre still works."""
    too_late, room = crash.impact - response_ticks(crash), min(_room(best), ROOM)
    while too_late - perceived_at > 1:
        middle = (perceived_at + too_late) // 2
        if (run := respond(crash, middle, manoeuvre)) and _room(run) >= room:
            best, perceived_at = run, middle
        else:
            too_late = middle
    return best


def best_escape(crash: Crash, onset: int) -> ReferenceRun | None:
    """The plainest manoeuvre that works, at its last moment; else the mildest crash. None if there is no time."""
    too_late = crash.impact - response_ticks(crash)
    if onset >= too_late:
        return None
    moments, tried = list(dict.fromkeys([max(onset, too_late - crash.ticks(CRITICAL)), onset])), []
    for moment in reversed(moments):
        crash.forks.go_to(moment, keep=True)
    for manoeuvre in manoeuvres(crash, moments[0] + response_ticks(crash)):
        # Long before the impact, anything but slowing down would miss the other only by chance.
        for moment in moments if manoeuvre.brake and not manoeuvre.left else moments[:1]:
            if run := respond(crash, moment, manoeuvre):
                if _room(run) >= ROOM:
                    return _latest(crash, manoeuvre, run, moment)
                tried.append(run)
    return mildest(sorted(tried, key=_room, reverse=True))
