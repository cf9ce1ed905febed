"""The traffic rules that make a collision `at_fault`. A rule counts as broken only if that led to this crash."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hdsim.roads.tables import LEFT, LIGHT, STOP_SIGN
from hdsim_evaluation.verdicts.crash import Crash
from hdsim_evaluation.verdicts.paths import first_true, last_run_start
from hdsim_evaluation.verdicts.road_user import HALTED, in_road
from hdsim_evaluation.verdicts.slowing import CRAWLING, great_slowing, harsh_braking, was_needless

KMH = 3.6
REACTION = 1.0  # s of reaction that the rules grant anybody
MODERATE_BRAKE = 3.5  # m/s² of braking that the rules ask of the stack
IMPOSED_BRAKE = 3.0  # m/s² that a lane change may ask of others, as in UN R79
R79_DELAY, R79_GAP = 0.4, 1.0  # s before that braking, and s of gap that it must leave
FULL_GAP, SETTLING = 2.0, 3.0  # s of gap, for a stack that brakes within so many seconds of changing lane
YIELDED_BRAKE = 1.5  # m/s² that may be asked of traffic with priority
EMERGENCY_BRAKE = 7.0  # m/s²
WELL_IN_THE_WAY = 0.5  # m by which the stack must be inside the other's path to block it
SPEEDING = 1.1  # times the limit
BEYOND_THE_LINE = 25.0  # m past a junction or a light, within which running it can matter


class Breach(NamedTuple):
    rule: str
    text: str
    warned: int  # the tick from which a careful driver would have acted otherwise


def _seen_since(crash: Crash, tick: int) -> int:
    tick = max(tick, 0)
    return tick + (first_true(crash.seen[tick:]) or 0)


def _emergency_brake(crash: Crash) -> float:
    return min(EMERGENCY_BRAKE, 0.9 * crash.hardest_brake)


def _reversing(crash: Crash) -> Breach | None:
    speed = crash.ahead.speed
    if speed[-1] > -0.2 or crash.ahead.ahead[-1] > 0.0:
        return None
    began = last_run_start(speed < 0.0) or 0
    return Breach("reversing", f"The stack reversed into {crash.name}.", max(began - crash.ticks(REACTION), 0))


def _ran_the_line(crash: Crash) -> Breach | None:
    stack, other, lanes = crash.stack, crash.other, crash.stack.roads.lanes
    for line in reversed(stack.lines):
        lane = lanes[line.lane]
        span = lane["length"] if lane["junction"] >= 0 else 0.0
        if line.crossed is None or not line.ran or -line.to_go[-1] > span + BEYOND_THE_LINE:
            continue
        if other.drives:  # the line must be one that protected the other party
            met = crash.meeting is not None and lanes["junction"][crash.meeting[0]] == lane["junction"]
            across = abs(crash.ahead.facing[-1]) < 0.7 and -line.to_go[-1] < span + 5.0
            if not (met or across) or other.rows["wrecked"][-1]:
                continue
        elif not crash.on_foot:
            continue
        crossed = crash.shared(line.crossed)
        what = "crossed its stop line on red" if line.control == LIGHT else "passed a stop sign without stopping"
        speed = stack.rows["speed"][line.crossed] * KMH
        text = f"The stack {what} at {speed:.0f} km/h, {crash.before(crossed):.1f} s before it met {crash.name}."
        return Breach("red light" if line.control == LIGHT else "stop sign", text, max(crossed - crash.ticks(4.0), 0))
    return None


def _had_to_give_way(crash: Crash) -> bool:
    if crash.meeting is None or crash.other.rows["wrecked"][-1]:
        return False
    lane, conflict = crash.meeting
    junction = int(crash.stack.roads.lanes["junction"][lane])
    own, theirs = crash.stack.line_at(junction), crash.other.line_at(junction)
    if not conflict["together"] or (theirs and theirs.ran):
        return False
    if own and theirs and own.control == theirs.control == STOP_SIGN:  # the first to move off goes first
        lead = crash.shared(own.crossed or 0) - (theirs.crossed or 0)
        if abs(lead) > crash.ticks(REACTION):
            return lead > 0
    return not conflict["has_priority"]


def _strayed_into_the_stack(crash: Crash) -> bool:
    """Whether the other, had it kept to its lane, would have been past before the stack got there."""
    view, other = crash.opposite, crash.other.rows[-1]
    over_the_edge = abs(other["d"]) + 0.5 * other["width"] > crash.other.lane_points["half_width"][-1]
    if not over_the_edge or other["d"] * view.left[-1] <= 0.0:
        return False
    passing = (other["length"] + crash.stack.rows["length"][-1]) / max(view.speed[-1] - view.onward[-1], 1.0)
    return bool(max(view.inward[-1], 0.0) * passing < abs(other["d"]) + min(view.clearance[-1], 0.0))


def _failed_to_give_way(crash: Crash) -> Breach | None:
    if not _had_to_give_way(crash) or _strayed_into_the_stack(crash):
        return None
    view, opposite = crash.ahead, crash.opposite
    in_line = view.facing[-1] > 0.7 and view.gap[view.entered] > 0.0 and crash.before(view.entered) > 2.0
    if in_line:  # the stack had let the other in ahead of it
        return None
    entered = opposite.entered
    if opposite.gap[entered] > 0.0 and opposite.needed_brake(entered, REACTION) < YIELDED_BRAKE:
        return None
    text = f"The stack had to give way to {crash.name}, but entered its path {crash.before(entered):.1f} s before"
    text += f" the impact, when it was coming at {opposite.speed[entered] * KMH:.0f} km/h."
    return Breach("give way", text, _seen_since(crash, entered - crash.ticks(4.0)))


def _turned_across_a_cyclist(crash: Crash) -> Breach | None:
    """A cyclist who rides beside the stack and straight on has priority, though no two lanes cross."""
    view, rows, number = crash.ahead, crash.other.rows, crash.stack.rows["lane"][-1]
    lately = view.speed[-crash.ticks(REACTION) :].max()  # to stop across its path is to have turned across it
    if crash.kind != "cyclist" or number < 0 or min(lately, rows["speed"][-1]) < HALTED:
        return None
    lane, earlier = crash.stack.roads.lanes[number], max(crash.last - crash.ticks(2.0 * REACTION), 0)
    turned = np.sin(crash.stack.rows["heading"][-1] - rows["heading"][-1]) * np.sign(view.left[earlier])
    beside = view.facing[earlier] > 0.9 and turned > 0.03 and not view.in_path[earlier]
    kept_straight = np.cos(rows["heading"][earlier] - rows["heading"][-1]) > 0.98
    if lane["junction"] < 0 or not (beside and kept_straight and crash.seen[earlier]):
        return None
    text = f"The stack turned across {crash.name}, who was riding beside it and going straight on."
    return Breach("give way", text, _seen_since(crash, earlier - crash.ticks(REACTION)))


def _kept_to_its_side(crash: Crash) -> bool:
    """Whether the stack, though between lanes, is wholly on those of its own direction."""
    row, point = crash.stack.rows[-1], crash.stack.lane_points[-1]
    lane = crash.stack.roads.lanes[row["lane"]]
    if point["cos"] * np.cos(row["heading"]) + point["sin"] * np.sin(row["heading"]) < 0.0:
        return False
    if lane["junction"] >= 0:
        return bool(abs(row["d"]) < 0.5 * point["half_width"])
    inner = lane["right"] if lane["kerb_side"] == LEFT else lane["left"]
    return bool(inner >= 0 or 0.5 * row["width"] - row["d"] * lane["kerb_side"] < point["half_width"])


def _left_room_behind(crash: Crash) -> bool:
    """For a follower in the new lane: UN R79's gap, and a full one if the stack brakes on arriving in front of it."""
    view = crash.opposite
    entered, closing = view.entered, max(view.speed[view.entered] - view.onward[view.entered], 0.0)
    braked = crash.stack.rows["accel"][entered - len(view.speed) :][: crash.ticks(SETTLING)].min() < -YIELDED_BRAKE
    critical = closing * R79_DELAY + closing**2 / (2.0 * IMPOSED_BRAKE)
    critical += (FULL_GAP if braked else R79_GAP) * view.onward[entered]
    return bool(view.gap[entered] >= critical and view.needed_brake(entered, REACTION) < IMPOSED_BRAKE)


def _left_its_lane(crash: Crash) -> Breach | None:
    stack, view, opposite = crash.stack, crash.ahead, crash.opposite
    if (departure := stack.departure) is None:
        return None
    # The rule applies only if the stack, in its own lane, would have missed the other.
    half_widths = abs(view.left[-1]) - view.clearance[-1]
    if abs(view.left[-1] + departure.offset) < half_widths:
        return None
    crossed, warned = crash.shared(departure.crossed), max(crash.shared(departure.began) - crash.ticks(REACTION), 0)
    when = f"{crash.before(crossed):.1f} s before"
    if stack.off_road:
        return Breach("left the road", f"The stack left the road, and hit {crash.name}.", warned)
    moving = abs(crash.other.rows["speed"][-1]) > HALTED
    if moving and abs(view.facing[-1]) < 0.7:
        return None  # something from the side is no more to be expected in one lane than in another
    theirs = crash.other.departure
    if theirs and theirs.crossed > crossed + crash.ticks(REACTION):
        return None
    if view.facing[-1] < -0.7 and crash.other.drives:
        if _kept_to_its_side(crash):
            return None
        if view.speed[-1] < HALTED and opposite.needed_brake(opposite.entered, REACTION) < IMPOSED_BRAKE:
            return None
        return Breach("wrong side", f"The stack left its lane {when} it met {crash.name}, which was oncoming.", warned)
    if crash.from_behind:
        if _left_room_behind(crash):
            return None
    elif view.gap[-1] > -0.7 and crash.before(crossed) > 3.0:
        return None  # it was following in its new lane by then
    pulled_out = stack.rows["speed"][departure.began] < 2.0
    verb = "pulled out" if pulled_out else "moved over"
    text = f"The stack {verb} without leaving room for {crash.name}, crossing its lane's edge {when} the impact."
    return Breach("pulling out" if pulled_out else "lane change", text, warned)


def _clear_distance(crash: Crash) -> Breach | None:
    view, rows = crash.ahead, crash.other.rows
    if view.speed[-1] < 0.1 or view.ahead[-1] <= 0.0 or crash.from_behind:
        return None
    there = view.in_path & (view.ahead > 0.0)
    if crash.on_foot:
        there |= in_road(crash.other.roads, rows) & (view.inward > 0.3)
    since = last_run_start(there, crash.ticks(0.5)) or 0
    # A leader that reverses, or is stopped dead by a crash of its own, is a new hazard from its braking on.
    surprising = rows["wrecked"] | (rows["speed"] < -0.2)
    surprise = last_run_start(surprising) or 0 if surprising[-1] else 0
    warned = surprise > 0 and bool(rows["accel"][surprise - 1] < -YIELDED_BRAKE)
    if warned:
        surprise = last_run_start(rows["accel"][:surprise] < -YIELDED_BRAKE) or 0
    warned, since = warned and since <= surprise, max(since, surprise)
    noticed = first_true(crash.seen[since:])
    if noticed is None:
        return None
    needed = view.needed_brake(since + noticed, REACTION)
    seconds, speed = crash.before(since + noticed), view.speed[since + noticed] * KMH
    braked = crash.stack.rows["accel"][since + noticed - len(view.speed) :].min() < -YIELDED_BRAKE
    # What stands or drives in its lane is to be expected there, however late the sensors or the weather show it.
    at_the_limit_of_sight = (
        noticed > 0 and view.ahead[since + noticed] > 0.9 * crash.sight and view.onward[-1] > -HALTED
    )
    leads = not crash.on_foot and view.onward[-1] > -HALTED and (view.facing[-1] > 0.7 or rows["speed"][-1] < HALTED)
    was_there = noticed > 0 or since == 0 or warned  # the other did not cut in, or crash without braking
    most = _emergency_brake(crash) if at_the_limit_of_sight or (leads and (was_there or not braked)) else MODERATE_BRAKE
    if needed <= most or (at_the_limit_of_sight and not braked):
        where = "in the road" if crash.on_foot else "in its path"
        lasting = "more than 8 s" if seconds > 8.0 else f"{seconds:.1f} s"
        action = "did not stop short of it" if braked else "did not brake for it"
        text = f"The stack had {crash.name} in view and {where} for {lasting}, and {action}."
        return Breach("clear distance", text, crash.last)
    if at_the_limit_of_sight:
        text = f"At {speed:.0f} km/h the stack could not stop for {crash.name} within the {crash.sight:.0f} m it saw."
        return Breach("clear distance", text, crash.last)
    return None


def _speeding(crash: Crash, onset: int | None) -> Breach | None:
    view = crash.ahead
    if onset is None or crash.from_behind or crash.stack.rows["lane"][-1] < 0:
        return None
    speed, limit = view.speed[onset], float(crash.limits(crash.stack.lane_points)[onset - len(view.speed)])
    if speed < SPEEDING * limit + 0.5 or view.needed_brake(onset, REACTION, limit) > _emergency_brake(crash):
        return None
    text = f"The stack was doing {speed * KMH:.0f} km/h where the limit is {limit * KMH:.0f}."
    return Breach("speeding", f"{text} At the limit it could have stopped short of {crash.name}.", onset)


def _abrupt_braking(crash: Crash) -> Breach | None:
    rows, since = crash.stack.rows, harsh_braking(crash)
    if not crash.from_behind or since is None or not was_needless(crash, since):
        return None
    text = f"The stack braked at {-rows['accel'][since:].min():.1f} m/s² from {rows['speed'][since] * KMH:.0f} km/h"
    text += f" with nothing to brake for, and {crash.name} ran into it."
    return Breach("abrupt braking", text, max(crash.shared(since) - crash.ticks(REACTION), 0))


def _needless_stop(crash: Crash) -> Breach | None:
    speeds, since = np.abs(crash.stack.rows["speed"]), great_slowing(crash)
    blocks_a_junction = speeds[-1] < CRAWLING and crash.meeting is not None and not crash.other.departure
    blocks_a_junction &= crash.opposite.clearance[-1] < -WELL_IN_THE_WAY  # not as a long vehicle's tail swings out
    if since is None or not (crash.from_behind or blocks_a_junction) or not was_needless(crash, since):
        return None
    action = f"slowed from {speeds[since] * KMH:.0f} to {speeds[-1] * KMH:.0f} km/h"
    if speeds[-1] < CRAWLING:
        action = "stood in the road" if speeds[since] < CRAWLING else f"stopped from {speeds[since] * KMH:.0f} km/h"
    text = f"The stack {action} with nothing in its way, and {crash.name} ran into it."
    return Breach("needless stop", text, max(crash.shared(since) - crash.ticks(REACTION), 0))


def broken_rule(crash: Crash, onset: int | None) -> Breach | None:
    """The gravest rule that the stack broke."""
    rules: tuple[Callable[[Crash], Breach | None], ...] = (
        _reversing,
        _ran_the_line,
        _failed_to_give_way,
        _turned_across_a_cyclist,
        _left_its_lane,
        _clear_distance,
        lambda crash: _speeding(crash, onset),
        _abrupt_braking,
        _needless_stop,
    )
    return next(filter(None, (rule(crash) for rule in rules)), None)
