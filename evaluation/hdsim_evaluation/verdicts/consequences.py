"""What a driver did in the record that it does not do without some of its edits.

An edit that only brings a driver to the place at another time has no consequence here.
"""

from typing import NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Table
from hdsim.metrics.crash_types import BACKING
from hdsim.roads.tables import AMBER, LIGHT
from hdsim_drivers.controller.state import GIVING_WAY, LIGHT_AHEAD, STOP_SIGN_AHEAD
from hdsim_drivers.perception.program import EditKind
from hdsim_evaluation.verdicts.conduct import Conduct, Line
from hdsim_evaluation.verdicts.crash import conduct_of
from hdsim_evaluation.verdicts.experiments import Counterfactual, Experiments
from hdsim_evaluation.verdicts.involvement import IN_LINE, Involvement
from hdsim_evaluation.verdicts.paths import first, places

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
