"""What a driver did in the record that it does not do without some of its edits.

An edit that only brings a driver to the place at another time has no consequence here.
"""

from typing import NamedTuple

import numpy as np

from hdsim.jit import Table
from hdsim.roads.tables import AMBER, LIGHT
from hdsim_drivers.controller.mind import GIVING_WAY, LIGHT_AHEAD, STOP_SIGN_AHEAD
from hdsim_drivers.perception.program import EditKind
from hdsim_evaluation.blame.conduct import Conduct
from hdsim_evaluation.blame.crash import conduct_of
from hdsim_evaluation.blame.experiments import Experiments, Trial
from hdsim_evaluation.blame.paths import first, places
from hdsim_scenarios.cockpit import EGO_ID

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

STILL_MEET = 40.0  # m
SAME_LANE = 1.2  # m between centres
STRAYED, OUT_OF_LANE = 0.2, 0.9  # m farther to the side
HELD_BACK = 0.3  # m less far on
BRAKING, HARD_BRAKING = -1.0, -3.5  # m/s²

Deed = tuple[str, tuple[EditKind, ...]]


class Consequence(NamedTuple):
    rank: int  # the lower, the nearer to the root of what went wrong
    deed: str  # with places for the victim's name: {whom}, {whose}
    explained_by: tuple[EditKind, ...]
    victim: int  # whom it hit, else the stack
    hit: bool


class _Versions(NamedTuple):
    """One driver up to the impact, or to its own crash before that."""

    did: Conduct
    would: Conduct  # it goes on for longer
    fork: int  # as a row of both
    victim: int
    bearing: complex  # m ahead and to the left, of the victim at the end
    had_to_yield: bool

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


def _at_the_line(versions: _Versions) -> Deed | None:
    if not np.isin(versions.instead["cause"], (LIGHT_AHEAD, STOP_SIGN_AHEAD)).any() or not versions.held_back:
        return None
    ran_anyway = {line.lane for line in versions.would.lines if line.ran}
    for line in reversed(versions.did.lines):
        if line.crossed is not None and line.crossed >= versions.fork and line.lane not in ran_anyway:
            if line.ran:
                return "ran the red light" if line.control == LIGHT else "ran the stop sign", ABOUT_SIGNS
            if line.control == LIGHT and versions.did.light(line.signal, line.crossed) == AMBER:
                return "went on at an amber light", ABOUT_SIGNS
    return None


def _straying(metres: float) -> Deed:
    return f"strayed {abs(metres):.1f} m to the {'left' if metres > 0.0 else 'right'}", ABOUT_LANES


def _out_of_lane(versions: _Versions) -> Deed | None:
    did, departure, strayed = versions.did, versions.did.departure, versions.strayed
    if abs(strayed) < (STRAYED if departure and departure.offset * strayed > 0.0 else OUT_OF_LANE):
        return None
    offset = departure.offset if departure else strayed
    if versions.bearing.real > 0.0 and abs(versions.bearing.imag + offset) < SAME_LANE:
        return None  # it would have run into the victim in its own lane too
    if departure and did.rows["indicator"][departure.crossed] == np.sign(offset):
        in_junction = did.roads.lanes["junction"][did.rows["lane"][departure.began]] >= 0
        if not in_junction:
            return "moved over into {whose} path", (*ABOUT_OTHERS, *ABOUT_LANES)
    return _straying(max(offset, strayed, key=abs))


def _too_late(versions: _Versions) -> Deed | None:
    rows, instead = versions.recorded, versions.instead
    heeds = instead["cause_actor"] == versions.victim
    if not heeds.any() or not versions.held_back:
        return None
    if (instead["cause"][heeds] == GIVING_WAY).any():
        verb = "give way to" if versions.had_to_yield else "stop for"
        if (rows["accel"][-3:] < HARD_BRAKING).all():
            verb = "stop in time for"
        return f"did not {verb} {{whom}}", (*ABOUT_OTHERS, "miss_sign")
    braked, would_brake = first(rows["accel"] < BRAKING), first(heeds & (instead["accel"] < BRAKING))
    if braked is None:
        return "did not brake for {whom}", ABOUT_OTHERS
    late = (braked - would_brake) * versions.did.dt if would_brake is not None else 0.0
    return f"braked {late:.1f} s late for {{whom}}" if late > 0.25 else "braked too late for {whom}", ABOUT_OTHERS


def _sudden_stop(versions: _Versions) -> Deed | None:
    hardest = float(versions.recorded["accel"].min())
    if versions.bearing.real >= 0.0 or hardest > HARD_BRAKING or versions.instead["accel"].min() < hardest + 1.0:
        return None
    return f"braked suddenly in front of {{whom}}, at {-hardest:.1f} m/s²", (*ABOUT_OTHERS, *ABOUT_SIGNS)


def _off_centre(versions: _Versions) -> Deed | None:
    return _straying(versions.strayed) if abs(versions.strayed) > STRAYED else None


def _still_meet(trial: Trial, fork: int, other: int) -> bool:
    rows = trial.rows[trial.rows["tick"] >= fork]
    theirs = rows[rows["id"] == other]
    own = rows[(rows["id"] == EGO_ID) & np.isin(rows["tick"], theirs["tick"])]
    return bool(len(theirs)) and bool(np.abs(places(own) - places(theirs)).min() < STILL_MEET)


def consequences(experiments: Experiments, trial: Trial, fork: int, actor: int) -> list[Consequence]:
    """In order of rank."""
    rows, episode = experiments.record.rows, experiments.episode
    hits = [hit for hit in experiments.record.collisions if actor in (hit["actor"], hit["detail"])]
    victim = int(hits[0]["actor"] + hits[0]["detail"]) - actor if hits else EGO_ID
    if actor not in trial.rows["id"] or not _still_meet(trial, fork, experiments.other):
        return []
    did, would = conduct_of(episode, rows[~rows["wrecked"]], actor), conduct_of(episode, trial.rows, actor)
    start, end = max(fork - int(did.rows["tick"][0]), 0), did.rows[-1]
    if not start < len(did.rows) <= len(would.rows):
        return []
    meeting, bearing = None, 0j
    if victim in (until_then := rows[rows["tick"] <= end["tick"]])["id"]:
        theirs = conduct_of(episode, until_then, victim)
        meeting = did.meeting_with(theirs)
        bearing = complex((places(theirs.rows)[-1] - places(did.rows)[-1]) * np.exp(-1j * end["heading"]))
    versions = _Versions(did, would, start, victim, bearing, meeting is not None and not meeting[1]["has_priority"])
    deeds = (look(versions) for look in (_at_the_line, _out_of_lane, _too_late, _sudden_stop, _off_centre))
    return [Consequence(rank, *deed, victim, bool(hits)) for rank, deed in enumerate(deeds) if deed]
