"""What a driver did in the record that it does not do without some of its edits.

An edit that only brings a driver to the place at another time has no consequence here.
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
from hdsim_evaluation.verdicts.counterfactuals import Counterfactual, Experiments
from hdsim_evaluation.verdicts.crash import conduct_of
from hdsim_evaluation.verdicts.paths import first, places
from hdsim_evaluation.verdicts.road_user import OVER_THE_LINE, Conduct, Line

AT_A_JUNCTION = ("crossing_paths", "turn_across_path")
IN_LINE = ("struck_from_behind", "lead_stopped", "lead_slower", "lead_braking")
STACK_HAD_TO_WAIT = ("give way", "red light", "stop sign")  # rules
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

STILL_MEET = 40.0  # m
SAME_LANE = 1.2  # m between centres
STRAYED, OUT_OF_LANE = 0.2, 0.9  # m farther to the side
HELD_BACK = 0.3  # m less far on
BRAKING, HARD_BRAKING = -1.0, -3.5  # m/s²


@dataclass(frozen=True, eq=False)
class Involvement:
    """One road user up to its first collision or, if it had none, up to the stack's."""

    did: Conduct
    victim: int  # whom it hit, else the stack
    theirs: Conduct | None  # the victim's, if that was there
    hit: bool
    rule: str | None  # that the victim broke

    def _lately(self, conduct: Conduct) -> Table:
        return conduct.rows[-round(LOOK_BACK / conduct.dt) :]

    @cached_property
    def type(self) -> str | None:
        """Of its collision, as the victim met it."""
        if not (self.hit and self.theirs and self.theirs.drives and self.did.drives):
            return None
        return meeting_type(self.did.roads, self._lately(self.theirs), self._lately(self.did))

    @cached_property
    def bearing(self) -> complex:
        """Metres ahead and to the left, of the victim at the end."""
        if self.theirs is None:
            return 0j
        apart = places(self.theirs.rows)[-1] - places(self.did.rows)[-1]
        return complex(apart * np.exp(-1j * self.did.rows["heading"][-1]))

    @cached_property
    def _meeting(self) -> tuple[int, Record] | None:
        return self.did.meeting_with(self.theirs) if self.theirs else None

    def guards(self, line: Line) -> bool:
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
    def line(self) -> Line | None:
        """The last that it crossed, if that bears on the crash."""
        crossed = [line for line in self.did.lines if line.crossed is not None and self.guards(line)]
        return next((line for line in reversed(crossed) if line.ran), crossed[-1] if crossed else None)

    @property
    def sign(self) -> str:
        """What governed its way."""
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
        """Into the victim's path, and on purpose: it was signalling to that side."""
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


def involvement_of(experiments: Experiments, actor: int) -> Involvement | None:
    """None for one that was a wreck all along."""
    rows, episode = experiments.record.rows, experiments.episode
    if rows["wrecked"][rows["id"] == actor].all():
        return None
    hits = [hit for hit in experiments.record.collisions if actor in (hit["actor"], hit["detail"])]
    victim = int(hits[0]["actor"] + hits[0]["detail"]) - actor if hits else EGO_ID
    did = conduct_of(episode, rows[~rows["wrecked"]], actor)
    until_then = rows[rows["tick"] <= did.rows["tick"][-1]]
    theirs = conduct_of(episode, until_then, victim) if victim in until_then["id"] else None
    return Involvement(did, victim, theirs, bool(hits), experiments.rule if victim == EGO_ID else None)


class Deed(NamedTuple):
    words: str  # with places for the victim's name: {whom}, {whose}
    explained_by: tuple[EditKind, ...]
    is_wrong: bool = True  # in itself, and not only as a poor response to somebody else


class Consequence(NamedTuple):
    rank: int  # the lower, the nearer to the root of what went wrong
    deed: Deed
    part: Involvement


class _Versions(NamedTuple):
    """One driver up to the impact, or to its own crash before that."""

    part: Involvement
    would: Conduct  # it goes on for longer
    fork: int  # as a row of both

    @property
    def did(self) -> Conduct:
        return self.part.did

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
        return float(self.would.path.locate(places(self.did.rows[-1:]))[1][0])


def running(line: Line) -> str:
    return "ran the red light" if line.control == LIGHT else "ran the stop sign"


def straying(metres: float) -> str:
    return f"strayed {abs(metres):.1f} m to the {'left' if metres > 0.0 else 'right'}"


def _at_the_line(versions: _Versions) -> Deed | None:
    line, heeds = versions.part.line, np.isin(versions.instead["cause"], (LIGHT_AHEAD, STOP_SIGN_AHEAD)).any()
    if line is None or line.crossed is None or line.crossed < versions.fork or not (heeds and versions.held_back):
        return None
    if any(each.ran and each.lane == line.lane for each in versions.would.lines):
        return None
    if line.ran:
        return Deed(running(line), ABOUT_SIGNS)
    if line.control == LIGHT and versions.did.light(line.signal, line.crossed) == AMBER:
        return None if versions.part.had_to_yield else Deed("went on at an amber light", ABOUT_SIGNS, is_wrong=False)
    return None


def _not_giving_way(versions: _Versions) -> Deed | None:
    part = versions.part
    if not (part.had_to_yield and versions.held_back) or part.type in IN_LINE:
        return None
    if not part.hit and not (versions.instead["cause_actor"] == part.victim).any():
        return None
    return Deed("did not give way to {whom}", (*ABOUT_OTHERS[:2], "miss_sign", *ABOUT_OTHERS[2:]))


def _backing(versions: _Versions) -> Deed | None:
    is_gone = versions.instead["speed"][-1] > versions.recorded["speed"][-1] + BACKING
    return Deed("reversed into {whom}", ABOUT_OTHERS) if versions.part.reversed_into and is_gone else None


def _out_of_lane(versions: _Versions) -> Deed | None:
    part, departure, strayed = versions.part, versions.did.departure, versions.strayed
    offset = part.offset
    if part.type in IN_LINE or part.type == "own_lane_change":
        return None
    if part.changed_lane and (abs(strayed) > STRAYED or (part.type == "cut_in" and versions.held_back)):
        return Deed(MOVED_OVER, (*ABOUT_OTHERS, *ABOUT_LANES))
    is_plain = departure is not None or part.type in ("cut_in", "oncoming")
    if offset * strayed <= 0.0 or min(abs(offset), abs(strayed)) < (STRAYED if is_plain else OUT_OF_LANE):
        return None
    if part.bearing.real > 0.0 and abs(part.bearing.imag + offset) < SAME_LANE and part.type != "oncoming":
        return None  # it would have run into the victim in its own lane too
    return Deed(straying(offset), ABOUT_LANES)


def _too_late(versions: _Versions) -> Deed | None:
    rows, instead = versions.recorded, versions.instead
    heeds = instead["cause_actor"] == versions.part.victim
    if not heeds.any() or not versions.held_back:
        return None
    if (instead["cause"][heeds] == GIVING_WAY).any():
        verb = "stop in time" if (rows["accel"][-3:] < HARD_BRAKING).all() else "stop"
        return Deed(f"did not {verb} for {{whom}}", ABOUT_OTHERS, is_wrong=False)
    braked, would_brake = first(rows["accel"] < BRAKING), first(heeds & (instead["accel"] < BRAKING))
    late = 0.0 if braked is None or would_brake is None else (braked - would_brake) * versions.did.dt
    words = "did not brake" if braked is None else f"braked {late:.1f} s late" if late > 0.25 else "braked too late"
    return Deed(f"{words} for {{whom}}", ABOUT_OTHERS, is_wrong=False)


def _sudden_stop(versions: _Versions) -> Deed | None:
    part, hardest = versions.part, float(versions.recorded["accel"].min())
    is_behind = part.bearing.real < 0.0 and (not part.hit or part.type in IN_LINE)
    if not is_behind or hardest > HARD_BRAKING or versions.instead["accel"].min() < hardest + 1.0:
        return None
    words = f"braked suddenly in front of {{whom}}, at {-hardest:.1f} m/s²"
    return Deed(words, (*ABOUT_OTHERS, *ABOUT_SIGNS), is_wrong=False)


def _off_centre(versions: _Versions) -> Deed | None:
    if not versions.part.hit or versions.part.type in IN_LINE or not STRAYED < abs(versions.strayed) < SAME_LANE:
        return None
    return Deed(straying(versions.strayed), ABOUT_LANES, is_wrong=False)


def _still_meet(trial: Counterfactual, fork: int, other: int) -> bool:
    rows = trial.rows[trial.rows["tick"] >= fork]
    theirs = rows[rows["id"] == other]
    own = rows[(rows["id"] == EGO_ID) & np.isin(rows["tick"], theirs["tick"])]
    return bool(len(theirs)) and bool(np.abs(places(own) - places(theirs)).min() < STILL_MEET)


def consequences(experiments: Experiments, part: Involvement, trial: Counterfactual, fork: int) -> list[Consequence]:
    """In order of rank."""
    did, actor = part.did, int(part.did.rows["id"][0])
    if actor not in trial.rows["id"] or not _still_meet(trial, fork, experiments.other):
        return []
    would, start = conduct_of(experiments.episode, trial.rows, actor), max(fork - int(did.rows["tick"][0]), 0)
    if not start < len(did.rows) <= len(would.rows):
        return []
    looks = (_at_the_line, _not_giving_way, _backing, _out_of_lane, _too_late, _sudden_stop, _off_centre)
    deeds = (look(_Versions(part, would, start)) for look in looks)
    return [Consequence(rank, deed, part) for rank, deed in enumerate(deeds) if deed]
