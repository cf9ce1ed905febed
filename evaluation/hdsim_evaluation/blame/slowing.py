"""Whether the stack had a reason to slow down or to stand."""

import numpy as np

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.jit import Table
from hdsim.roads.tables import GREEN, LIGHT
from hdsim_evaluation.blame.approach import drive_alone
from hdsim_evaluation.blame.conduct import HALTED, Line
from hdsim_evaluation.blame.crash import Crash
from hdsim_evaluation.blame.paths import last_spell, places, velocities
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.forks import Forks

SLOWING = 0.3  # m/s²
HARSH_BRAKE = 3.5  # m/s²
HARSH_FOR = 0.5  # s
LATELY = 4.0  # s before the impact
MOVING_OFF = 3.0  # s that anybody may take to move off once the way is free
CRAWLING = 1.5  # m/s
MUCH_SLOWER, LEAST_LOSS = 0.6, 4.0  # a share of its former speed, and m/s
QUEUE_GAP, AT_THE_LINE = 15.0, 15.0  # m
IN_THE_WAY, ON_THE_KERB = 2.7, 5.0  # m from the stack's path, for a vehicle and for somebody on foot


def _holds(crash: Crash, line: Line, tick: int) -> bool:
    return line.control != LIGHT or crash.stack.light(line.signal, tick) != GREEN


def _is_hindered_by(crash: Crash, rows: Table, speed: float, reach: float) -> bool:
    stack = crash.stack
    along, left, direction = stack.path.locate(places(rows))
    velocity = velocities(rows, crash.dt) / direction
    soon = np.abs(left) + 3.0 * np.minimum(np.sign(left) * velocity.imag, 0.0)
    ahead = along - np.interp(rows["tick"], stack.rows["tick"], stack.path.along)
    # A leader takes its own braking distance along.
    within = reach + 3.0 * np.maximum(-velocity.real, 0.0) - np.clip(velocity.real, 0.0, speed) ** 2 / 5.0
    within += 1.5 * speed * (velocity.real > 0.0)
    room = ON_THE_KERB if rows["kind"][0] == PEDESTRIAN else IN_THE_WAY
    return bool(((ahead > 0.0) & (ahead < within) & (soon < room)).any())


def _had_reason_to_brake(crash: Crash, tick: int) -> bool:
    """At a tick of the stack's own rows. It gets the benefit of the doubt."""
    stack = crash.stack
    speed = max(float(stack.rows["speed"][tick]), 0.0)
    reach = 15.0 + speed * (1.5 + speed / 5.0)
    if any(-2.0 < line.to_go[tick] < reach and _holds(crash, line, tick) for line in stack.lines):
        return True
    recent = crash.rows[np.abs(crash.rows["tick"] - stack.rows["tick"][tick]) <= crash.ticks(1.0)]
    recent = recent[(recent["id"] != EGO_ID) & (np.abs(places(recent) - places(stack.rows)[tick]) < 2.0 * reach)]
    return any(_is_hindered_by(crash, recent[recent["id"] == actor], speed, reach) for actor in np.unique(recent["id"]))


def harsh_braking(crash: Crash) -> int | None:
    """The tick of the stack's own rows at which it lately began to brake harshly."""
    start = max(len(crash.stack.rows) - crash.ticks(LATELY), 0)
    harsh = crash.stack.rows["accel"][start:] < -HARSH_BRAKE
    return max(start + int(harsh.argmax()) - 1, 0) if harsh.sum() >= crash.ticks(HARSH_FOR) else None


def slowing_began(crash: Crash) -> int | None:
    """The tick of the stack's own rows since which it has been losing speed, with no more than short respites."""
    rows = crash.stack.rows
    began = last_spell(rows["accel"] < -SLOWING, crash.ticks(1.0))
    if began is None or rows["speed"][-1] > rows["speed"][began] - 1.0:
        return None
    return max(began - 1, 0)


def great_slowing(crash: Crash) -> int | None:
    """The tick of the stack's own rows since which it has lost much of its speed, or has stood when it might go."""
    speeds = crash.stack.rows["speed"]
    standing = last_spell(np.abs(speeds) < CRAWLING) if abs(speeds[-1]) < CRAWLING else None
    if standing is not None and len(speeds) - standing > crash.ticks(MOVING_OFF):
        return len(speeds) - 1 - crash.ticks(MOVING_OFF)
    began = slowing_began(crash)
    if began is not None and speeds[-1] < min(MUCH_SLOWER * speeds[began], speeds[began] - LEAST_LOSS):
        return began
    return None


def had_reason_since(crash: Crash, since: int) -> bool:
    last = len(crash.stack.rows) - 1
    return any(_had_reason_to_brake(crash, tick) for tick in (*range(since, last, crash.ticks(1.0)), last))


def was_needless(forks: Forks, crash: Crash, since: int) -> bool:
    """Nothing gave the stack a reason from that tick of its rows on, and the defensive driver would have driven on."""
    rows = crash.stack.rows
    if had_reason_since(crash, since):
        return False
    alone = drive_alone(forks, crash, max(int(rows["tick"][since]), 1), crash.impact, keeps_other=not crash.from_behind)
    travelled = np.abs(np.diff(places(alone), prepend=places(rows)[since])).cumsum()
    there = alone[travelled <= crash.stack.path.along[-1] - crash.stack.path.along[since] + 10.0]
    slowest = float(rows["speed"][since:].min())
    if rows["speed"][since] < CRAWLING:
        return bool(len(there)) and float(there["speed"][-1]) > slowest + 2.0
    return bool(len(there)) and float(there["speed"].min()) > slowest + 2.0


def was_waiting(crash: Crash) -> str | None:
    """What for, if the stack stood in its lane where it had to."""
    stack = crash.stack
    rows, last = stack.rows, len(stack.rows) - 1
    if abs(rows["speed"][-1]) > HALTED or stack.departure:
        return None
    lately = range(last, max(last - crash.ticks(MOVING_OFF), -1), -crash.ticks(0.5))
    for line in stack.lines:
        if -1.0 < line.to_go[-1] < AT_THE_LINE and any(_holds(crash, line, tick) for tick in lately):
            return "at a red light" if line.control == LIGHT else "at its stop line"
    others = crash.rows[(crash.rows["tick"] == rows["tick"][-1]) & ~np.isin(crash.rows["id"], (EGO_ID, crash.other_id))]
    along, left, direction = stack.path.locate(places(others))
    gaps = along - stack.path.along[-1] - 0.5 * (others["length"] + rows["length"][-1])
    queues = (gaps > 0.0) & (gaps < QUEUE_GAP) & (np.abs(left) < 1.5) & (np.abs(others["speed"]) < CRAWLING)
    queues &= (np.exp(1j * others["heading"]) / direction).real > 0.7
    return "in a queue" if queues.any() and stack.roads.lanes["junction"][rows["lane"][-1]] < 0 else None
