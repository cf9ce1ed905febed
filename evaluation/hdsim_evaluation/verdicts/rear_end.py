"""What a reference driver can do about being run into from behind.

Nobody is asked to dodge a follower, and any other way of driving may escape one by chance. So a reference driver
counts only if it spares the follower something: a harsh stop, a slowing that nothing called for, or a crawl.
"""

import numpy as np

from hdsim_evaluation.verdicts.approach import in_one_stream
from hdsim_evaluation.verdicts.crash import Crash
from hdsim_evaluation.verdicts.escape import Manoeuvre, carry_out
from hdsim_evaluation.verdicts.reference import Attempt, new_witness, play_out
from hdsim_evaluation.verdicts.slowing import had_reason_since, slowing_began, was_hindered_since
from hdsim_sim.forks import Forks

LEAD_INS = (1.5, 5.0, 10.0)  # s before the stack began to slow, at which the defensive driver takes over
AT_A_CRAWL = 5.0  # s before the impact at which it takes over from a stack that was not slowing
GENTLER = 0.3  # m/s² less at the hardest
CRAWL = 0.45  # of the reference driver's speed
PREVIEW = 5.0  # s
BRISK = 1.2  # times the comfortable speed for a bend


def _spares_the_follower(crash: Crash, attempt: Attempt, began: int) -> bool:
    recorded, own = (rows[rows["tick"] >= began] for rows in (crash.stack.rows, attempt.own))
    gentler = own["accel"].min(initial=0.0) > recorded["accel"].min() + GENTLER
    afterwards = attempt.own["speed"][attempt.own["tick"] >= min(crash.impact, attempt.own["tick"][-1])]
    return bool(gentler or recorded["speed"][-1] < CRAWL * afterwards.min() - 0.5)


def _road_allows(crash: Crash, since: int) -> bool:
    """To keep the speed that the stack had, up to the impact and into the lanes that it was about to take."""
    stack, speed = crash.stack, float(crash.stack.rows["speed"][since])
    ahead = {lane: stack.along(lane, 0.0) - stack.path.along[-1] for lane in stack.lanes}
    soon = [lane for lane, metres in ahead.items() if 0.0 < metres < speed * PREVIEW]
    points = np.concatenate([stack.lane_points[since:], stack.roads.points[stack.roads.lanes["first_point"][soon]]])
    return speed <= BRISK * np.minimum(points["bend_speed"], points["limit"]).min()


def _steadily(forks: Forks, crash: Crash, since: int, start: int) -> Attempt | None:
    if had_reason_since(crash, since) or not _road_allows(crash, since):
        return None
    forks.go_to(start)
    carry_out(forks, crash, witness := new_witness(), Manoeuvre(0.0, 0.0))
    attempt = play_out(forks, crash, witness, "not slowing where nothing calls for it", None)
    return None if witness.ran_a_line else attempt


def best_ahead_of_a_follower(forks: Forks, crash: Crash, earliest: int) -> Attempt | None:
    """One that avoids the crash, or None."""
    since = slowing_began(crash)
    began = crash.impact - crash.ticks(AT_A_CRAWL) if since is None else int(crash.stack.rows["tick"][since])
    # A light or a bend is there whenever it comes, but a road user may have gone.
    lead_ins = LEAD_INS[:1] if since is None or was_hindered_since(crash, since) else LEAD_INS
    for start in dict.fromkeys(max(began - crash.ticks(lead_in), earliest) for lead_in in lead_ins):
        attempt = in_one_stream(forks, crash, start, start) if start < crash.impact else None
        if attempt and attempt.avoids and _spares_the_follower(crash, attempt, began):
            return attempt
    attempt = None if since is None or began < earliest else _steadily(forks, crash, since, max(began, 1))
    return attempt if attempt and attempt.avoids else None
