"""Hazards that go the stack's way: leaders that brake, dawdle or move out, and vehicles that come into its lane."""

import math

import numpy as np

from hdsim.engine.weather import WEATHER
from hdsim.jit import Floats
from hdsim.roads.locate import neighbour
from hdsim.roads.tables import LEFT
from hdsim_scenarios.hazards.line import eased
from hdsim_scenarios.hazards.stage import ON_FOOT, NoRoom, ScriptedHazard, Stage, between, warning
from hdsim_scenarios.hazards.standing import OVERLAP, at_the_kerb, stopping_point
from hdsim_scenarios.sites.lane_path import SETTLED_SECONDS, USUAL_ACCEL
from hdsim_sim.timeline import Drive

HEADWAY, LEAST_GAP = 1.1, 4.0  # s and m that a leader is ahead at the start
LEADER_PACE = (0.75, 0.95)  # share of the road's speed; below 1, so that the stack closes up to its own gap
BRAKES_AT = (4.0, 8.5)  # s, from and to
BRAKING = (3.0, 9.0)  # m/s², by urgency, as far as brakes and grip allow
SLOW_PACE = (0.5, 0.15)  # share of the road's speed, by urgency
STROLL = (1.0, 2.5)  # m/s along the road
SWERVE_SECONDS = 2.2
SWERVES_AT = (3.2, 1.5)  # s before it would hit what it has been hiding, by urgency
CUT_IN_PACE = (0.35, 0.8)  # share of the stack's speed; lower if it is urgent
CUT_IN_SECONDS = (2.0, 4.0)
PULLING_OUT = 14.0  # m in which a parked vehicle gets into the lane
PULLED_OUT_PACE = (0.3, 0.6)
SIGNALLING = 1.0  # s before a move
SLOWEST = 4.0  # m/s, below which the stack meets no moving hazard in earnest


def _leading(stage: Stage, length: float, share: float) -> float:
    """Where a leader starts."""
    speed = stage.ego.pose.speed
    closing = (1.0 - share) * max(speed, stage.speed_at(float(stage.place_at(SETTLED_SECONDS))))
    return stage.start + 0.5 * (stage.body.length + length) + LEAST_GAP + HEADWAY * speed + closing**2 / 4.0


def _need_lane(stage: Stage, side: int, first: float, last: float) -> float:
    """The width of the lane on that side, which must run beside the stack's all along a stretch."""
    points = stage.path.points[stage.path.index_at(first) : stage.path.index_at(last) + 1]
    lanes = stage.path.road_map.roads.lanes[points["lane"]]
    beside = np.where(lanes["junction"] < 0, points["may_go_left" if side == LEFT else "may_go_right"], False)
    straight_on = (lanes["junction"] >= 0) & (lanes["turn"] == 0)
    changes = stage.path.changes
    if not (beside[0] and (beside | straight_on).all()) or ((changes > first) & (changes < last)).any():
        raise NoRoom
    return 2.0 * float(points["half_width"][0])


def _signal(stage: Stage, actor: int, side: int, begins: float, ends: float) -> None:
    for t, indicator in ((max(begins - SIGNALLING, SETTLED_SECONDS), side), (ends, 0)):
        stage.timeline.append(Drive(math.ceil(t / stage.settings.dt), actor, 0.0, 0.0, indicator))


def _speeds(stage: Stage, s: Floats) -> Floats:
    return np.asarray(np.gradient(s) / stage.settings.dt)


def brakes(stage: Stage, hazard: ScriptedHazard) -> None:
    body, share, t = stage.body_of(hazard.user), between(*LEADER_PACE, hazard.pace), stage.clock
    s = stage.cruise(body, _leading(stage, body.length, share), share)
    speeds = np.where((t >= BRAKES_AT[0]) & (t <= BRAKES_AT[1]), _speeds(stage, s), 0.0)
    tick = int(np.flatnonzero(speeds >= 0.9 * speeds.max())[-1])
    if (speed := float(speeds[tick])) < SLOWEST:
        raise NoRoom
    rate = between(BRAKING[0], min(BRAKING[1], body.max_brake, WEATHER[stage.settings.weather].grip), hazard.urgency)
    since = np.clip(t - t[tick], 0.0, speed / rate)
    s = np.minimum(s, s[tick] + speed * since - 0.5 * rate * since**2)
    stage.meets(float(s[-1]), 0.0, float(t[tick]) + speed / rate - 1.0)
    stage.move(body, stage.line, s)


def slow(stage: Stage, hazard: ScriptedHazard) -> None:
    """A slow vehicle in the lane, or somebody who cycles or walks along its edge."""
    body, share, top, left = stage.body_of(hazard.user), between(*SLOW_PACE, hazard.urgency), math.inf, 0.0
    if hazard.user in (*ON_FOOT, "cyclist"):
        share, top = 1.0, between(*STROLL, hazard.pace**2) if hazard.user in ON_FOOT else body.max_speed
        left = max(0.5 * (stage.body.width + body.width) - between(*OVERLAP, hazard.urgency), 0.0)
    speed = min(share * stage.speed_at(stage.focus), top)
    least = stopping_point(stage, speed) - 0.5 * SETTLED_SECONDS * speed + 0.5 * body.length
    start = max(least, stage.focus - speed * stage.time_at(stage.focus), _leading(stage, body.length, 0.5))
    s = stage.cruise(body, stage.open_spot(start), share, top)
    caught = np.flatnonzero(stage.place_at(stage.clock) >= s - 0.5 * (body.length + stage.body.length))
    if not len(caught) or _speeds(stage, s)[caught[0]] < 0.5:
        raise NoRoom
    spot = float(s[caught[0]])
    if hazard.user in ON_FOOT and not stage.is_open(float(s[0]), spot + 8.0):
        raise NoRoom
    stage.meets(spot, 0.0)
    stage.move(body, stage.line, s, hazard.side * left)


def revealed(stage: Stage, hazard: ScriptedHazard) -> None:
    """The leader moves out round something that stands in the lane. From the oncoming lane, it comes back."""
    body, leader, t = stage.body_of(hazard.user), stage.body_of(hazard.second, 1), stage.clock
    s = stage.cruise(leader, _leading(stage, leader.length, LEADER_PACE[1]), LEADER_PACE[1])
    reach, ahead = 0.5 * (body.length + leader.length), between(*SWERVES_AT, hazard.urgency)
    least = float(np.interp(BRAKES_AT[0] + SWERVES_AT[0], t, s)) + reach
    spot = stage.open_spot(max(least, stage.focus, stopping_point(stage)), 25.0, 15.0)
    reaches, passed = np.interp((spot - reach, spot + reach), s, t)
    begins = float(reaches) - ahead
    if s[-1] < spot + reach + 10.0 or np.interp(begins, t, _speeds(stage, s)) < 2.0 * SLOWEST:
        raise NoRoom
    out = eased((t - begins) / SWERVE_SECONDS)
    if neighbour(stage.lane(spot), hazard.side) >= 0:
        width = _need_lane(stage, hazard.side, float(np.interp(begins, t, s)), spot + reach)
    elif stage.has_lane(spot, hazard.side) and stage.is_open(float(np.interp(begins, t, s)), spot):
        width = 2.0 * float(stage.point(spot)["half_width"])
    else:
        raise NoRoom
    if width * eased(ahead / SWERVE_SECONDS) < 0.5 * (body.width + leader.width) + 0.2:
        out = eased((t - begins + 0.4) / SWERVE_SECONDS)
    stage.meets(spot, 0.0, float(reaches) + 1.5)
    stage.stand(body, stage.line, spot, 0.0)
    stage.move(leader, stage.line, s, hazard.side * width * (out - eased((t - passed) / SWERVE_SECONDS)))


def _inverse_of_eased(share: float) -> float:
    return 0.5 - math.sin(math.asin(1.0 - 2.0 * min(max(share, 0.0), 1.0)) / 3.0)


def cuts_in(stage: Stage, hazard: ScriptedHazard) -> None:
    """A slower vehicle in the next lane moves over. Unless it is in a hurry, it signals."""
    body, seconds, t = stage.body_of(hazard.user), between(*CUT_IN_SECONDS, 0.5 + 0.5 * hazard.offset), stage.clock
    width = 2.0 * float(stage.point(stage.start)["half_width"])
    to_enter = seconds * _inverse_of_eased(1.0 - 0.5 * (stage.body.width + body.width) / width)
    begins = SETTLED_SECONDS + SIGNALLING + 0.5
    share = between(*CUT_IN_PACE, 0.5 * (hazard.pace + 1.0 - hazard.urgency))
    own = float(stage.place_at(enters := begins + to_enter))
    speed = min(share * stage.speed_at(own), body.max_speed)
    closing = stage.speed_at(own) - speed
    lead = warning(hazard.urgency, closing)
    spot = own + 0.5 * (stage.body.length + body.length) + lead * closing
    if speed < 0.75 * SLOWEST or (start := spot - speed * enters) < stage.start:
        raise NoRoom
    s = stage.cruise(body, start, 1.0, speed)
    width = _need_lane(stage, hazard.side, start, spot + speed * (seconds - to_enter))
    if (
        abs(np.interp(enters, t, s) - spot) > 1.0
        or ((stage.path.changes > stage.start) & (stage.path.changes < spot)).any()
    ):
        raise NoRoom
    stage.meets(spot, begins, enters + lead)
    actor = stage.move(body, stage.line, s, hazard.side * width * (1.0 - eased((t - begins) / seconds)))
    if hazard.offset > 0.0:
        _signal(stage, actor, -hazard.side, begins, begins + seconds)


def pulls_out(stage: Stage, hazard: ScriptedHazard) -> None:
    """A vehicle sets off from the kerb."""
    body, t = stage.body_of(hazard.user), stage.clock
    spot = stage.open_spot(max(stage.focus, float(stage.place_at(SETTLED_SECONDS + 6.0))), body.length, PULLING_OUT)
    if stage.has_lane(spot, hazard.side) or spot + 2.0 * PULLING_OUT > stage.next_stop:
        raise NoRoom
    left, rate = at_the_kerb(stage, body, spot, hazard.side), min(USUAL_ACCEL, body.max_accel)
    run = PULLING_OUT + body.length
    metres = run * _inverse_of_eased(1.0 - (0.5 * (stage.body.width + body.width) + 0.1 * body.length) / abs(left))
    top = min(max(between(*PULLED_OUT_PACE, hazard.pace) * stage.speed_at(spot), SLOWEST), body.max_speed)
    to_enter = math.sqrt(2.0 * metres / rate)
    closing = max(stage.speed_at(spot) - min(rate * to_enter, top), 0.0)
    lead = warning(hazard.urgency, closing)
    begins = stage.time_at(spot + metres - 0.5 * (stage.body.length + body.length) - lead * closing) - to_enter
    if begins < SETTLED_SECONDS or closing < 2.0:
        raise NoRoom
    stage.meets(spot, begins, begins + to_enter + lead)
    driven = np.cumsum(np.clip(rate * (t - begins), 0.0, top)) * stage.settings.dt
    s = np.interp(driven / top, t, stage.cruise(body, spot, 1.0, top))
    _signal(
        stage, stage.move(body, stage.line, s, left * (1.0 - eased(driven / run))), -hazard.side, begins, begins + 4.0
    )
