"""Phantom braking and needless stops: whether the stack had a reason to slow down or to stand before a crash."""

import numpy as np

from hdsim.engine.dynamics import STANDSTILL
from hdsim.engine.kinds import EGO_ID, OBSTACLE, PEDESTRIAN
from hdsim.jit import Table
from hdsim.roads.tables import GREEN, LIGHT
from hdsim_evaluation.verdicts.crash import Crash
from hdsim_evaluation.verdicts.paths import last_run_start, positions, velocities
from hdsim_evaluation.verdicts.reference_driver import drive_alone
from hdsim_evaluation.verdicts.road_user import HALTED, StopLine
from hdsim_sim.takeover import take_over

SLOWING = 0.3  # m/s²
HARSH_BRAKE = 3.5  # m/s²
HARSH_FOR = 0.5  # s
LATELY = 4.0  # s before the impact
MOVING_OFF = 3.0  # s that anybody may take to move off once the way is free
SETTLED = 0.5  # s at a standstill
IN_LANE = 1.0  # m from the lane's centre
CRAWLING = 1.5  # m/s
MUCH_SLOWER, LEAST_LOSS = 0.6, 4.0  # great slowing: to this share of its speed, and by so many m/s
QUEUE_GAP, AT_THE_LINE = 15.0, 15.0  # m to a queue ahead, and to a stop line, within which it is waiting there
IN_THE_WAY, ON_THE_KERB = 2.7, 5.0  # m from the stack's path, for a vehicle and for somebody on foot


def _holds(crash: Crash, line: StopLine, tick: int) -> bool:
    return line.control != LIGHT or crash.stack.light(line.signal, tick) != GREEN


def _is_hindered_by(crash: Crash, rows: Table, speed: float, reach: float) -> bool:
    stack = crash.stack
    along, left, direction = stack.path.locate(positions(rows))
    velocity = velocities(rows, crash.dt) / direction
    soon = np.abs(left) + 3.0 * np.minimum(np.sign(left) * velocity.imag, 0.0)
    ahead = along - np.interp(rows["tick"], stack.rows["tick"], stack.path.along)
    # A leader takes its own braking distance along.
    within = reach + 3.0 * np.maximum(-velocity.real, 0.0) - np.clip(velocity.real, 0.0, speed) ** 2 / 5.0
    within += 0.5 * speed * (velocity.real > 0.0)
    room = ON_THE_KERB if rows["kind"][0] == PEDESTRIAN else IN_THE_WAY
    return bool(((ahead > 0.0) & (ahead < within) & (soon < room)).any())


def _reach(crash: Crash, tick: int) -> tuple[float, float]:
    """The stack's speed at a tick of its own rows, and the metres within which anything may be worth slowing for."""
    speed = max(float(crash.stack.rows["speed"][tick]), 0.0)
    return speed, 15.0 + speed * (1.5 + speed / 5.0)


def _moments(crash: Crash, since: int) -> list[int]:
    last = len(crash.stack.rows) - 1
    return [*range(since, last, crash.ticks(1.0)), last]


def _is_no_reason(crash: Crash, since: int) -> bool:
    """Whether the other party was no reason to slow: it came from behind, or the stack stood in its way."""
    return bool(crash.from_behind or crash.stack.rows["speed"][since] < CRAWLING)


def was_hindered_since(crash: Crash, since: int) -> bool:
    """Whether a road user was in the stack's way, from that tick of its own rows on. Doubt favours the stack."""
    rows = crash.stack.rows
    ignored = (EGO_ID, crash.other_id) if _is_no_reason(crash, since) else (EGO_ID,)
    for tick in _moments(crash, since):
        speed, reach = _reach(crash, tick)
        recent = crash.rows[np.abs(crash.rows["tick"] - rows["tick"][tick]) <= crash.ticks(1.0)]
        recent = recent[
            ~np.isin(recent["id"], ignored) & (np.abs(positions(recent) - positions(rows)[tick]) < 2.0 * reach)
        ]
        if any(_is_hindered_by(crash, recent[recent["id"] == it], speed, reach) for it in np.unique(recent["id"])):
            return True
    return False


def had_reason_since(crash: Crash, since: int) -> bool:
    at_a_line = (
        -2.0 < line.to_go[tick] < _reach(crash, tick)[1] and _holds(crash, line, tick)
        for tick in _moments(crash, since)
        for line in crash.stack.lines
    )
    return any(at_a_line) or was_hindered_since(crash, since)


def harsh_braking(crash: Crash) -> int | None:
    """The tick of the stack's own rows at which it lately began to brake harshly."""
    start = max(len(crash.stack.rows) - crash.ticks(LATELY), 0)
    harsh = crash.stack.rows["accel"][start:] < -HARSH_BRAKE
    return max(start + int(harsh.argmax()) - 1, 0) if harsh.sum() >= crash.ticks(HARSH_FOR) else None


def slowing_began(crash: Crash) -> int | None:
    """The tick of the stack's own rows since which it has been losing speed, with no more than short respites."""
    rows = crash.stack.rows
    began = last_run_start(rows["accel"] < -SLOWING, crash.ticks(1.0))
    if began is None or rows["speed"][-1] > rows["speed"][began] - 1.0:
        return None
    return max(began - 1, 0)


def great_slowing(crash: Crash) -> int | None:
    """The tick of the stack's own rows since which it has lost much of its speed, or has stood when it might go."""
    speeds = crash.stack.rows["speed"]
    standing = last_run_start(np.abs(speeds) < CRAWLING) if abs(speeds[-1]) < CRAWLING else None
    if standing is not None and len(speeds) - standing > crash.ticks(MOVING_OFF):
        return len(speeds) - 1 - crash.ticks(MOVING_OFF)
    began = slowing_began(crash)
    if began is not None and speeds[-1] < min(MUCH_SLOWER * speeds[began], speeds[began] - LEAST_LOSS):
        return began
    return None


def was_needless(crash: Crash, since: int) -> bool:
    """Whether the stack had no reason to slow from that tick on, and the defensive driver would have driven on."""
    rows = crash.stack.rows
    if had_reason_since(crash, since):
        return False
    start, keeps_other = max(int(rows["tick"][since]), 1), not _is_no_reason(crash, since)
    take_over(crash.forks.go_to(start))
    alone = drive_alone(crash, crash.impact, keeps_other)
    travelled = np.abs(np.diff(positions(alone), prepend=positions(rows)[since])).cumsum()
    there = alone[travelled <= crash.stack.path.along[-1] - crash.stack.path.along[since] + 10.0]
    slowest = float(rows["speed"][since:].min())
    if rows["speed"][since] < CRAWLING:
        return bool(len(there)) and float(there["speed"][-1]) > slowest + 2.0
    return bool(len(there)) and float(there["speed"].min()) > slowest + 2.0


def was_waiting(crash: Crash, onset: int | None) -> str | None:
    """Where the stack waited, if it stood in its lane as it had to, or before the other strayed into that lane."""
    stack = crash.stack
    rows, last = stack.rows, len(stack.rows) - 1
    has_stood = (np.abs(rows["speed"][-crash.ticks(SETTLED) :]) < STANDSTILL).all()
    is_halting = abs(rows["speed"][-1]) < HALTED and crash.rear_ended and harsh_braking(crash) is None
    if not (has_stood or is_halting) or abs(rows["d"][-1]) > IN_LANE:
        return None
    lately = range(last, max(last - crash.ticks(MOVING_OFF), -1), -crash.ticks(0.5))
    for line in stack.lines:
        if -1.0 < line.to_go[-1] < AT_THE_LINE and any(_holds(crash, line, tick) for tick in lately):
            return "at a red light" if line.control == LIGHT else "at its stop line"
    others = crash.rows[(crash.rows["tick"] == rows["tick"][-1]) & (crash.rows["id"] != EGO_ID)]
    along, left, direction = stack.path.locate(positions(others))
    gaps = along - stack.path.along[-1] - 0.5 * (others["length"] + rows["length"][-1])
    queues = (gaps > 0.0) & (gaps < QUEUE_GAP) & (np.abs(left) < 1.5) & (np.abs(others["speed"]) < CRAWLING)
    queues &= ~np.isin(others["kind"], (PEDESTRIAN, OBSTACLE))
    queues &= (np.exp(1j * others["heading"]) / direction).real > 0.7
    if queues.any() and stack.roads.lanes["junction"][rows["lane"][-1]] < 0:
        return "in a queue"
    stood_first = onset is not None and (np.abs(crash.ahead.speed[onset:]) < HALTED).all()
    return "in its lane" if stood_first and crash.other.departure and not crash.from_behind else None
