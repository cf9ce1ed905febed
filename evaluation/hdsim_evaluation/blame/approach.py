"""Conflict avoidance: would a defensive driver, driving the approach from well before, have stayed out of it?

A driver of another pace would miss most hazards by arriving at another time, which proves nothing. So the approach is
first driven without the other party. It is then shifted in time, so that a driver who does not respond to the other
reaches the place of impact at the moment of impact.
"""

from dataclasses import replace

import numpy as np

from hdsim.jit import Table
from hdsim_evaluation.blame.crash import Crash
from hdsim_evaluation.blame.paths import last_spell, places
from hdsim_evaluation.blame.reference import Attempt, mildest, new_witness, play_out
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.forks import Forks
from hdsim_scenarios.hooks import NEVER, Hook
from hdsim_scenarios.simulation import Simulation
from hdsim_scenarios.takeover import put_at_the_wheel, stack_state, take_over

DEFENSIVELY = "driving defensively"
LEAD_INS = (12.0, 5.0)  # s before the impact at which it takes the wheel; the second if the first meets no hazard
MOST_SHIFT = 5.0  # s; one who is later than this has waited for something that the stack did not
ANTICIPATION = 2.0  # s before the hazard's cue, from which it shares the road with the other
ARRIVED = 4.5  # m from the stack's place of impact
SAME_PLACE = (2.0, 0.4)  # m along and across, of the other at its cue
NEAR, NEAR_SECONDS = 3.0, 1.5  # m of clearance and s of post-encroachment time, for a hazard that needed no response
FOLLOWING = 3.0  # s, within which a follower is still a hazard


class _Without(Hook):
    def __init__(self, actor: int) -> None:
        self._actor = actor

    def before(self, simulation: Simulation) -> int:
        if simulation.backend.slot_of(self._actor) is not None:
            simulation.backend.destroy(self._actor)
        return NEVER


def drive_alone(forks: Forks, crash: Crash, start: int, until: int, keeps_other: bool = False) -> Table:
    """The TRACE rows of the defensive driver from tick `start`, as a rule in a world that lacks the other party."""
    witness = new_witness()
    take_over(forks.go_to(start, keep=True))
    forks.go_on(until, Hook() if keeps_other else _Without(crash.other_id), witness)
    rows = witness.rows()
    return rows[rows["id"] == EGO_ID]


def _lateness(crash: Crash, alone: Table) -> int | None:
    """Ticks by which it gets to the place of impact after the stack. None if it does not, or not in time."""
    apart = np.abs(places(alone) - places(crash.stack.rows)[-1])
    if apart.min(initial=np.inf) > ARRIVED:
        return None
    off_time = alone["tick"][apart < apart.min() + 0.1] - (crash.impact - 1)
    late = int(off_time[np.abs(off_time).argmin()])
    return late if abs(late) < crash.ticks(MOST_SHIFT) else None


def _is_same_hazard(crash: Crash, attempt: Attempt, cue: int) -> bool:
    """The other does, up to its cue, what it did in the record."""
    recorded, again = (rows[rows["tick"] == cue] for rows in (crash.other.rows, attempt.other))
    if not len(recorded) or not len(again):
        return False
    moved = complex(((places(again) - places(recorded)) * np.exp(-1j * recorded["heading"]))[0])
    return abs(moved.real) < SAME_PLACE[0] and abs(moved.imag) < SAME_PLACE[1]


def _has_met(crash: Crash, attempt: Attempt) -> bool:
    if not attempt.avoids or (attempt.own["cause_actor"] == crash.other_id).any():
        return True
    margins, speed = attempt.margins, crash.other.rows["speed"][-1]
    return margins.clearance < max(NEAR, FOLLOWING * speed * crash.rear_ended) or abs(margins.pet) < NEAR_SECONDS


def _in_time(forks: Forks, crash: Crash, start: int, cue: int) -> Attempt | None:
    alone = drive_alone(forks, crash, start, crash.impact + crash.ticks(MOST_SHIFT))
    if (late := _lateness(crash, alone)) is None:
        return None
    first = max(start, start - late)
    for joins in dict.fromkeys(max(tick, first) for tick in (cue - crash.ticks(ANTICIPATION), cue)):
        if joins >= crash.impact - 1:
            break
        drive_alone(forks, crash, start, joins + late)
        state, witness = stack_state(forks.simulation), new_witness()
        put_at_the_wheel(forks.go_to(joins), state)
        attempt = play_out(forks, crash, witness, DEFENSIVELY, None)
        if _is_same_hazard(crash, attempt, max(cue, joins)) and _has_met(crash, attempt):
            before = alone[(alone["tick"] < joins + late) & (alone["tick"] >= late)].copy()
            before["tick"] -= late
            return _after(before, attempt)
    return None


def _after(before: Table, attempt: Attempt) -> Attempt:
    """With the approach for the report to draw. Margins stay those of the part that was driven among the others."""
    whole = replace(attempt, own=np.concatenate([before, attempt.own]))
    vars(whole)["margins"] = attempt.margins
    return whole


def in_one_stream(forks: Forks, crash: Crash, start: int, cue: int) -> Attempt | None:
    """Whatever its pace, it catches up with a leader, and a follower with it."""
    take_over(forks.go_to(start, keep=True))
    attempt = play_out(forks, crash, new_witness(), DEFENSIVELY, None)
    same = crash.rear_ended or _is_same_hazard(crash, attempt, max(cue, start))
    return attempt if same and _has_met(crash, attempt) else None


def best_approach(forks: Forks, crash: Crash, cue: int, earliest: int) -> Attempt | None:
    """`cue` is the tick of the hazard's onset. None if the defensive driver cannot be made to meet the hazard."""
    view, attempts = crash.ahead, []
    leads = view.facing[-1] > 0.7 or abs(crash.other.rows["speed"][-1]) < 0.1
    leads = leads and not crash.on_foot and (last_spell(view.in_path) or 0) < max(crash.index(cue), 1)
    drive = in_one_stream if leads else _in_time
    for start in dict.fromkeys(max(crash.impact - crash.ticks(lead_in), earliest, 1) for lead_in in LEAD_INS):
        if start < crash.impact and (attempt := drive(forks, crash, start, cue)):
            attempts.append(attempt)
            if attempt.avoids:
                break
    return mildest(attempts)
