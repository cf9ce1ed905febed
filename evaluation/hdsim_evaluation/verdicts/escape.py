"""Collision avoidance: once in the conflict, does an attentive person escape by braking, steering or both?"""

from collections.abc import Iterator
from typing import NamedTuple

from hdsim_evaluation.verdicts.conduct import on_carriageway
from hdsim_evaluation.verdicts.crash import Crash
from hdsim_evaluation.verdicts.reference import LONGEST_AFTERMATH, Attempt, mildest, new_witness, play_out
from hdsim_sim.evasion import HARDEST_BRAKE, evade
from hdsim_sim.forks import Forks, TraceCollector
from hdsim_sim.takeover import take_over

# After UN R157's careful and competent driver.
RISK_PERCEPTION = 0.4  # s
REACTION = 0.75  # s
CRITICAL = 2.0  # s before the impact, from which an emergency manoeuvre is called for

MODERATE_BRAKE = 3.5  # m/s², which a follower can cope with
ALONG_THE_ROAD = 0.95  # cosine of a heading
ROOM = 0.25  # m; a narrower escape is shown only if there is no other
SWERVES = (0.6, 1.2, 2.2, 3.5)  # m
DRIVES_ON = 1.0  # s after the recorded impact, from which one who has not braked drives on carefully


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
