"""What a driver did in the record that it does not do without some of its edits.

An edit that only brings a driver to the place at another time has no consequence here.
"""

from typing import NamedTuple

import numpy as np

from hdsim.jit import Table
from hdsim.measures.encounter import sideways_travel
from hdsim.roads.tables import LIGHT
from hdsim_drivers.controller.mind import GIVING_WAY, LIGHT_AHEAD, STOP_SIGN_AHEAD
from hdsim_drivers.perception.program import EditKind
from hdsim_evaluation.blame.conduct import Conduct
from hdsim_evaluation.blame.crash import conduct_of, name_in
from hdsim_evaluation.blame.experiments import Experiments, Trial
from hdsim_evaluation.blame.paths import first, places
from hdsim_scenarios.cockpit import EGO_ID

# The kinds of edit that can lead to each kind of mistake, the likeliest first.
ABOUT_SIGNS: tuple[EditKind, ...] = ("glance", "miss_sign", "light_colour", "delay")
ABOUT_LANES: tuple[EditKind, ...] = ("lane_offset", "lane_bend", "glance")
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
STRAYED = 0.2  # m farther to the side
HELD_BACK = 0.3  # m less far on
BRAKING, HARD_BRAKING = -1.0, -3.5  # m/s²


class Consequence(NamedTuple):
    deed: str
    explained_by: tuple[EditKind, ...]
    victim: str = "other traffic"  # whom it should have heeded
    sequel: str = ""  # a crash of its own that came before the stack's


class _Versions(NamedTuple):
    """One driver up to the impact, or to its own crash before that."""

    did: Conduct
    would: Conduct  # it goes on for longer
    fork: int  # as a row of both
    victim: int  # whom it hit, else the stack
    victim_name: str

    @property
    def meanwhile(self) -> Table:
        """The rows of `would` from the fork to the end of `did`."""
        return self.would.rows[self.fork : len(self.did.rows)]

    @property
    def held_back(self) -> bool:
        rows = self.did.rows[self.fork :]
        distance = (rows["speed"].sum() - self.meanwhile["speed"].sum()) * self.did.dt
        return bool(distance > HELD_BACK or rows["speed"][-1] > self.meanwhile["speed"][-1] + 1.0)


def _at_the_line(versions: _Versions) -> Consequence | None:
    if not np.isin(versions.meanwhile["cause"], (LIGHT_AHEAD, STOP_SIGN_AHEAD)).any() or not versions.held_back:
        return None
    ran_anyway = {line.lane for line in versions.would.lines if line.ran}
    for line in reversed(versions.did.lines):
        if line.crossed is not None and line.crossed >= versions.fork and line.lane not in ran_anyway:
            if line.ran:
                return Consequence("ran the red light" if line.control == LIGHT else "ran the stop sign", ABOUT_SIGNS)
            if line.control == LIGHT and (versions.meanwhile["cause"] == LIGHT_AHEAD).any():
                return Consequence("went on at an amber light", ABOUT_SIGNS)
    return None


def _sideways(versions: _Versions) -> Consequence | None:
    rows, departure = versions.did.rows[versions.fork :], versions.did.departure
    side = np.sign(departure.offset if departure else rows["d"][-1])
    if side * (sideways_travel(rows)[-1] - sideways_travel(versions.meanwhile)[-1]) < STRAYED:
        return None
    offset = abs(departure.offset if departure else rows["d"][-1])
    if departure and versions.did.rows["indicator"][departure.crossed] == side and offset > 1.0:
        in_junction = versions.did.roads.lanes["junction"][versions.did.rows["lane"][departure.began]] >= 0
        if not in_junction and (versions.meanwhile["indicator"][-1] != side or offset < 4.0):
            name = versions.victim_name
            return Consequence(f"moved over into the lane of {name}", (*ABOUT_OTHERS, *ABOUT_LANES), name)
    return Consequence(f"strayed {offset:.1f} m from the middle of its lane", ABOUT_LANES) if offset > 0.4 else None


def _too_late(versions: _Versions) -> Consequence | None:
    would, rows, name = versions.meanwhile, versions.did.rows[versions.fork :], versions.victim_name
    heeds = would["cause_actor"] == versions.victim
    if not heeds.any() or not versions.held_back:
        return None
    if (would["cause"][heeds] == GIVING_WAY).any():
        verb = "give way to" if not (rows["accel"][-3:] < HARD_BRAKING).all() else "stop in time for"
        return Consequence(f"did not {verb} {name}", (*ABOUT_OTHERS, "miss_sign"), name)
    braked, would_brake = first(rows["accel"] < BRAKING), first(heeds & (would["accel"] < BRAKING))
    if braked is None:
        return Consequence(f"did not brake for {name}", ABOUT_OTHERS, name)
    if would_brake is not None and (late := (braked - would_brake) * versions.did.dt) > 0.25:
        return Consequence(f"braked {late:.1f} s late for {name}", ABOUT_OTHERS, name)
    return Consequence(f"left itself too little room to stop for {name}", ABOUT_OTHERS, name)


def _sudden_stop(versions: _Versions) -> Consequence | None:
    hardest = float(versions.did.rows["accel"][versions.fork :].min())
    if hardest > HARD_BRAKING or versions.meanwhile["accel"].min() < hardest + 1.0:
        return None
    return Consequence(f"braked suddenly, at {-hardest:.1f} m/s²", (*ABOUT_OTHERS, *ABOUT_SIGNS))


def _still_meet(trial: Trial, fork: int, other: int) -> bool:
    rows = trial.rows[trial.rows["tick"] >= fork]
    theirs = rows[rows["id"] == other]
    own = rows[(rows["id"] == EGO_ID) & np.isin(rows["tick"], theirs["tick"])]
    return bool(len(theirs)) and bool(np.abs(places(own) - places(theirs)).min() < STILL_MEET)


def consequences(experiments: Experiments, trial: Trial, fork: int, actor: int) -> list[Consequence]:
    """The most telling first."""
    record, episode = experiments.record, experiments.episode
    hits = [hit for hit in record.collisions if actor in (hit["actor"], hit["detail"])]
    victim = int(hits[0]["actor"] + hits[0]["detail"]) - actor if hits else EGO_ID
    did = conduct_of(episode, record.rows[~record.rows["wrecked"]], actor)
    would = conduct_of(episode, trial.rows, actor)
    start = max(fork - int(did.rows["tick"][0]), 0)
    if not start < len(did.rows) <= len(would.rows) or not _still_meet(trial, fork, experiments.other):
        return []
    versions = _Versions(did, would, start, victim, name_in(record.rows, victim))
    found = [deed for look in (_at_the_line, _sideways, _too_late, _sudden_stop) if (deed := look(versions))]
    if victim == EGO_ID:
        return found
    name = versions.victim_name
    return [deed._replace(sequel=f", hitting {'it' if deed.victim == name else name}") for deed in found]
