"""A run of a reference driver in the stack's place, and how it ended."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Table
from hdsim.metrics.margins import Margins, pose_margins
from hdsim.metrics.tracks import COLUMNS, poses_of
from hdsim.recording.trace import TRACE
from hdsim.recording.writer import seconds
from hdsim_evaluation.verdicts.crash import Crash, Severity, severity_of
from hdsim_evaluation.verdicts.paths import places
from hdsim_evaluation.verdicts.road_user import on_carriageway
from hdsim_sim.evasion import HARDEST_BRAKE, evade
from hdsim_sim.forks import Forks, TraceCollector
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.takeover import take_over

AFTERMATH = 4.0  # s after the recorded impact for which it must touch nobody
LONGEST_AFTERMATH = 12.0  # s, while the two are still closing
CLOSING = 0.3  # m/s

# After UN R157's careful and competent driver.
RISK_PERCEPTION = 0.4  # s
REACTION = 0.75  # s
CRITICAL = 2.0  # s before the impact, from which an emergency manoeuvre is called for

MODERATE_BRAKE = 3.5  # m/s², which a follower can cope with
ALONG_THE_ROAD = 0.95  # cosine of a heading
ROOM = 0.25  # m; a narrower escape is shown only if there is no other
SWERVES = (0.6, 1.2, 2.2, 3.5)  # m
DRIVES_ON = 1.0  # s after the recorded impact, from which one who has not braked drives on carefully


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


class _Without(Hook):
    def __init__(self, actor: int) -> None:
        self._actor = actor

    def before(self, simulation: Simulation) -> int:
        if simulation.backend.slot_of(self._actor) is not None:
            simulation.backend.destroy(self._actor)
        return NEVER


def drive_alone(forks: Forks, crash: Crash, until: int, keeps_other: bool = False) -> Table:
    """The stack's TRACE rows from wherever the fork is, as a rule in a world that lacks the other party."""
    witness = new_witness()
    forks.go_on(until, Hook() if keeps_other else _Without(crash.other_id), witness)
    rows = witness.rows()
    return rows[rows["id"] == EGO_ID]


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
    """The plainest first. Nobody steers towards a vehicle that comes along the road, in the hope that it crosses."""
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


def carry_out(forks: Forks, crash: Crash, witness: TraceCollector, manoeuvre: Manoeuvre) -> bool:
    """From wherever the fork is. False, and nothing is run, if the manoeuvre would leave the road."""
    simulation, last = forks.simulation, crash.impact + crash.ticks(LONGEST_AFTERMATH + 2.0)
    resumes = crash.impact + crash.ticks(DRIVES_ON)
    corners = evade(simulation, crash.stack.path.line, *manoeuvre, last if manoeuvre.brake else resumes)
    z = float(crash.stack.rows["z"][-1])
    if manoeuvre.left and not on_carriageway(simulation.roads, corners[: resumes - simulation.tick : 2].ravel(), z):
        return False
    if not manoeuvre.brake:
        forks.go_on(resumes, witness)
        take_over(simulation)
    return True


def _respond(forks: Forks, crash: Crash, seen: int, manoeuvre: Manoeuvre) -> Attempt | None:
    witness = new_witness()
    forks.go_to(seen)
    forks.go_on(seen + response_ticks(crash), witness)
    if not carry_out(forks, crash, witness, manoeuvre):
        return None
    attempt = play_out(forks, crash, witness, str(manoeuvre), seen)
    return None if witness.ran_a_line and not manoeuvre.brake else attempt


def _room(attempt: Attempt | None) -> float:
    """Its least gap in metres; negative if it crashes."""
    return attempt.margins.clearance if attempt and attempt.avoids else -1.0


def _latest(forks: Forks, crash: Crash, manoeuvre: Manoeuvre, best: Attempt, seen: int) -> Attempt:
    too_late, room = crash.impact - response_ticks(crash), min(_room(best), ROOM)
    while too_late - seen > 1:
        middle = (seen + too_late) // 2
        if (attempt := _respond(forks, crash, middle, manoeuvre)) and _room(attempt) >= room:
            best, seen = attempt, middle
        else:
            too_late = middle
    return best


def best_escape(forks: Forks, crash: Crash, onset: int) -> Attempt | None:
    """The plainest manoeuvre that works, at its last moment; else the mildest crash. None if there is no time."""
    too_late = crash.impact - response_ticks(crash)
    if onset >= too_late:
        return None
    moments, tried = list(dict.fromkeys([max(onset, too_late - crash.ticks(CRITICAL)), onset])), []
    for moment in reversed(moments):
        forks.go_to(moment, keep=True)
    for manoeuvre in manoeuvres(crash, moments[0] + response_ticks(crash)):
        # Long before the impact, anything but slowing down would miss the other only by chance.
        for moment in moments if manoeuvre.brake and not manoeuvre.left else moments[:1]:
            if attempt := _respond(forks, crash, moment, manoeuvre):
                if _room(attempt) >= ROOM:
                    return _latest(forks, crash, manoeuvre, attempt, moment)
                tried.append(attempt)
    return mildest(sorted(tried, key=_room, reverse=True))
