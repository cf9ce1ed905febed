"""Driving mistakes: what a driver did in the record that it does not do in a counterfactual replay.

An edit that only brings a driver to the place at another time leads to no mistake.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Record, Table
from hdsim.metrics.crash_types import BACKING, LOOK_BACK, meeting_type, sideways_travel
from hdsim.roads.tables import AMBER, LIGHT, STOP_SIGN
from hdsim_drivers.controller.state import GIVING_WAY, LIGHT_AHEAD, STOP_SIGN_AHEAD
from hdsim_drivers.perception.program import EditKind
from hdsim_evaluation.verdicts.counterfactuals import CounterfactualReplay, CounterfactualRun
from hdsim_evaluation.verdicts.crash import track_of
from hdsim_evaluation.verdicts.paths import first_true, positions
from hdsim_evaluation.verdicts.road_user import OVER_THE_LINE, RoadUserTrack, StopLine

AT_A_JUNCTION = ("crossing_paths", "turn_across_path")
IN_LINE = ("struck_from_behind", "lead_stopped", "lead_slower", "lead_braking")
STACK_HAD_TO_WAIT = ("give way", "red light", "stop sign")  # the rules under which the stack had to wait
PAST_THE_JUNCTION = 25.0  # m, within which a crash may still come of running its line

# The kinds of edit that can lead to each kind of mistake, the likeliest first.
ABOUT_SIGNS: tuple[EditKind, ...] = ("glance", "miss_sign", "light_colour", "delay")
ABOUT_LANES: tuple[EditKind, ...] = ("glance", "lane_offset", "lane_bend")
ABOUT_OTHERS: tuple[EditKind, ...] = (
    "glance",
    "miss_object",
    "distance",
    "delay",
    "others_speed",
    "own_speed",
    "size",
    "lateral",
)

MOVED_OVER = "moved over into {whose} path"

STILL_MEET = 40.0  # m; in a replay the two must come this near, or it shows nothing
SAME_LANE = 1.2  # m between centres
STRAYED, OUT_OF_LANE = 0.2, 0.9  # m sideways: the least that counts, and enough to leave a lane
HELD_BACK = 0.3  # m less far on, at which a replayed driver counts as having held back
BRAKING, HARD_BRAKING = -1.0, -3.5  # m/s²


@dataclass(frozen=True, eq=False)
class Involvement:
    """How a road user came to its first collision or, if it had none, to the stack's; from the record alone."""

    did: RoadUserTrack
    victim: int  # whom it hit, else the stack
    theirs: RoadUserTrack | None  # the victim's track, if the victim was there
    hit: bool
    rule: str | None  # the traffic rule that the victim broke

    def _lately(self, track: RoadUserTrack) -> Table:
        return track.rows[-round(LOOK_BACK / track.dt) :]

    @cached_property
    def type(self) -> str | None:
        """The crash type of this road user's collision, as the victim met it."""
        if not (self.hit and self.theirs and self.theirs.drives and self.did.drives):
            return None
        return meeting_type(self.did.roads, self._lately(self.theirs), self._lately(self.did))

    @cached_property
    def bearing(self) -> complex:
        """The victim's final position, in metres ahead (real) and to the left (imaginary)."""
        if self.theirs is None:
            return 0j
        apart = positions(self.theirs.rows)[-1] - positions(self.did.rows)[-1]
        return complex(apart * np.exp(-1j * self.did.rows["heading"][-1]))

    @cached_property
    def _meeting(self) -> tuple[int, Record] | None:
        return self.did.meeting_with(self.theirs) if self.theirs else None

    def guards(self, line: StopLine) -> bool:
        """Whether stopping at this line is what would have kept it from the victim."""
        lanes = self.did.roads.lanes
        junction = int(lanes["junction"][line.lane])
        near = -line.to_go[-1] < (lanes["length"][line.lane] if junction >= 0 else 0.0) + PAST_THE_JUNCTION
        if self.type is None or self.theirs is None:
            return not self.hit or bool(near)
        if (own := self.theirs.line_at(junction)) and own.to_go[-1] > -OVER_THE_LINE:
            return False  # the victim had not left its own line
        if self.type in AT_A_JUNCTION and near:
            return True
        return self.type != "oncoming" and self._meeting is not None and lanes["junction"][self._meeting[0]] == junction

    @cached_property
    def line(self) -> StopLine | None:
        """The last stop line that the road user crossed, if that bears on the crash."""
        crossed = [line for line in self.did.lines if line.crossed is not None and self.guards(line)]
        return next((line for line in reversed(crossed) if line.ran), crossed[-1] if crossed else None)

    @property
    def sign(self) -> str:
        """The kind of light or sign that governed the road user's way."""
        line = self.line or next(iter(self.did.lines[::-1]), None)
        return {LIGHT: "light", STOP_SIGN: "sign"}.get(line.control, "give-way sign") if line else "light or sign"

    @property
    def had_to_yield(self) -> bool:
        if self._meeting is None or self.rule in STACK_HAD_TO_WAIT or self.type == "oncoming":
            return False
        return bool(self._meeting[1]["together"] and not self._meeting[1]["has_priority"])

    @property
    def offset(self) -> float:
        """Metres to the left of its lane's centre. Towards oncoming traffic, an earlier lane change does not count."""
        departure = self.did.departure
        return departure.offset if departure and self.type != "oncoming" else float(self.did.rows["d"][-1])

    @property
    def changed_lane(self) -> bool:
        """Whether it moved into the victim's path on purpose: it was signalling to that side."""
        rows, departure = self._lately(self.did), self.did.departure
        if self.type == "oncoming" and departure and departure.offset * self.offset < 0.0:
            return False
        if self.type == "cut_in":
            side = np.sign(departure.offset if departure else sideways_travel(rows)[-1])
            about_to_turn = self.did.roads.lanes["junction"][rows["lane"]].min() >= 0
            return bool(side and (rows["indicator"] == side).any() and not about_to_turn)
        if departure is None or self.did.rows["indicator"][departure.crossed] != np.sign(departure.offset):
            return False
        return bool(self.did.roads.lanes["junction"][self.did.rows["lane"][departure.began]] < 0)

    @property
    def reversed_into(self) -> bool:
        return bool(self.hit and self.did.rows["speed"][-1] < -BACKING and self.bearing.real < 0.0)


def involvement_of(replay: CounterfactualReplay, actor: int) -> Involvement | None:
    """None for a road user that was a wreck all along."""
    rows, episode = replay.record.rows, replay.episode
    if rows["wrecked"][rows["id"] == actor].all():
        return None
    hits = [hit for hit in replay.record.collisions if actor in (hit["actor"], hit["detail"])]
    victim = int(hits[0]["actor"] + hits[0]["detail"]) - actor if hits else EGO_ID
    did = track_of(episode, rows[~rows["wrecked"]], actor)
    until_then = rows[rows["tick"] <= did.rows["tick"][-1]]
    theirs = track_of(episode, until_then, victim) if victim in until_then["id"] else None
    return Involvement(did, victim, theirs, bool(hits), replay.rule if victim == EGO_ID else None)


class Mistake(NamedTuple):
    words: str  # with places for the victim's name: {whom}, {whose}
    explained_by: tuple[EditKind, ...]
    is_wrong: bool = True  # in itself, and not only as a poor response to somebody else


class RankedMistake(NamedTuple):
    rank: int  # the lower, the nearer to the root of what went wrong
    mistake: Mistake
    party: Involvement


class _Comparison(NamedTuple):
    """One driver as recorded and in a counterfactual run, up to the impact or to its own crash before that."""

    party: Involvement
    would: RoadUserTrack  # in the counterfactual run, which goes on for longer
    fork: int  # as a row of both

    @property
    def did(self) -> RoadUserTrack:
        return self.party.did

    @property
    def recorded(self) -> Table:
        return self.did.rows[self.fork :]

    @property
    def instead(self) -> Table:
        """The rows of `would` for the same ticks as `recorded`."""
        return self.would.rows[self.fork : len(self.did.rows)]

    @property
    def held_back(self) -> bool:
        slower = self.recorded["speed"] - self.instead["speed"]
        return bool(slower.sum() * self.did.dt > HELD_BACK or slower[-1] > 1.0)

    @property
    def strayed(self) -> float:
        """Metres to the left of the line that it would have taken, at the end."""
        return float(self.would.path.locate(positions(self.did.rows[-1:]))[1][0])


def running_words(line: StopLine) -> str:
    return "ran the red light" if line.control == LIGHT else "ran the stop sign"


def straying_words(metres: float) -> str:
    return f"strayed {abs(metres):.1f} m to the {'left' if metres > 0.0 else 'right'}"


def _at_the_line(both: _Comparison) -> Mistake | None:
    line, responds = both.party.line, np.isin(both.instead["cause"], (LIGHT_AHEAD, STOP_SIGN_AHEAD)).any()
    if line is None or line.crossed is None or line.crossed < both.fork or not (responds and both.held_back):
        return None
    if any(each.ran and each.lane == line.lane for each in both.would.lines):
        return None
    if line.ran:
        return Mistake(running_words(line), ABOUT_SIGNS)
    if line.control == LIGHT and both.did.light(line.signal, line.crossed) == AMBER:
        return None if both.party.had_to_yield else Mistake("went on at an amber light", ABOUT_SIGNS, is_wrong=False)
    return None


def _not_giving_way(both: _Comparison) -> Mistake | None:
    party = both.party
    if not (party.had_to_yield and both.held_back) or party.type in IN_LINE:
        return None
    if not party.hit and not (both.instead["cause_actor"] == party.victim).any():
        return None
    return Mistake("did not give way to {whom}", (*ABOUT_OTHERS[:2], "miss_sign", *ABOUT_OTHERS[2:]))


def _backing(both: _Comparison) -> Mistake | None:
    is_gone = both.instead["speed"][-1] > both.recorded["speed"][-1] + BACKING
    return Mistake("reversed into {whom}", ABOUT_OTHERS) if both.party.reversed_into and is_gone else None


def _out_of_lane(both: _Comparison) -> Mistake | None:
    party, departure, strayed = both.party, both.did.departure, both.strayed
    offset = party.offset
    if party.type in IN_LINE or party.type == "own_lane_change":
        return None
    if party.changed_lane and (abs(strayed) > STRAYED or (party.type == "cut_in" and both.held_back)):
        return Mistake(MOVED_OVER, (*ABOUT_OTHERS, *ABOUT_LANES))
    is_plain = departure is not None or party.type in ("cut_in", "oncoming")
    if offset * strayed <= 0.0 or min(abs(offset), abs(strayed)) < (STRAYED if is_plain else OUT_OF_LANE):
        return None
    if party.bearing.real > 0.0 and abs(party.bearing.imag + offset) < SAME_LANE and party.type != "oncoming":
        return None  # it would have run into the victim in its own lane too
    return Mistake(straying_words(offset), ABOUT_LANES)


def _too_late(both: _Comparison) -> Mistake | None:
    rows, instead = both.recorded, both.instead
    responds = instead["cause_actor"] == both.party.victim
    if not responds.any() or not both.held_back:
        return None
    if (instead["cause"][responds] == GIVING_WAY).any():
        verb = "stop in time" if (rows["accel"][-3:] < HARD_BRAKING).all() else "stop"
        return Mistake(f"did not {verb} for {{whom}}", ABOUT_OTHERS, is_wrong=False)
    braked, would_brake = first_true(rows["accel"] < BRAKING), first_true(responds & (instead["accel"] < BRAKING))
    late = 0.0 if braked is None or would_brake is None else (braked - would_brake) * both.did.dt
    words = "did not brake" if braked is None else f"braked {late:.1f} s late" if late > 0.25 else "braked too late"
    return Mistake(f"{words} for {{whom}}", ABOUT_OTHERS, is_wrong=False)


def _sudden_stop(both: _Comparison) -> Mistake | None:
    party, hardest = both.party, float(both.recorded["accel"].min())
    is_behind = party.bearing.real < 0.0 and (not party.hit or party.type in IN_LINE)
    if not is_behind or hardest > HARD_BRAKING or both.instead["accel"].min() < hardest + 1.0:
        return None
    words = f"braked suddenly in front of {{whom}}, at {-hardest:.1f} m/s²"
    return Mistake(words, (*ABOUT_OTHERS, *ABOUT_SIGNS), is_wrong=False)


def _off_centre(both: _Comparison) -> Mistake | None:
    if not both.party.hit or both.party.type in IN_LINE or not STRAYED < abs(both.strayed) < SAME_LANE:
        return None
    return Mistake(straying_words(both.strayed), ABOUT_LANES, is_wrong=False)


def _still_meet(run: CounterfactualRun, fork: int, other: int) -> bool:
    rows = run.rows[run.rows["tick"] >= fork]
    theirs = rows[rows["id"] == other]
    own = rows[(rows["id"] == EGO_ID) & np.isin(rows["tick"], theirs["tick"])]
    return bool(len(theirs)) and bool(np.abs(positions(own) - positions(theirs)).min() < STILL_MEET)


def mistakes_removed(
    replay: CounterfactualReplay, party: Involvement, run: CounterfactualRun, fork: int
) -> list[RankedMistake]:
    """The mistakes of one driver that are gone in this counterfactual run, in order of rank."""
    did, actor = party.did, int(party.did.rows["id"][0])
    if actor not in run.rows["id"] or not _still_meet(run, fork, replay.other):
        return []
    would, start = track_of(replay.episode, run.rows, actor), max(fork - int(did.rows["tick"][0]), 0)
    if not start < len(did.rows) <= len(would.rows):
        return []
    checks = (_at_the_line, _not_giving_way, _backing, _out_of_lane, _too_late, _sudden_stop, _off_centre)
    mistakes = (check(_Comparison(party, would, start)) for check in checks)
    return [RankedMistake(rank, mistake, party) for rank, mistake in enumerate(mistakes) if mistake]
