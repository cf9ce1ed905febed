"""Scenario evaluators: a file's pass and fail criteria, and detection of the encounters that took place.

An encounter is judged from two trajectories, along and across the stack's route, whether or not it ends in a crash.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hdsim.engine.kinds import CYCLIST, EGO_ID, PEDESTRIAN
from hdsim.jit import Floats, Table
from hdsim.metrics.conditions import check_conditions, drive_measures
from hdsim.metrics.crash_types import HARD_BRAKING
from hdsim.metrics.margins import Margins, pose_margins
from hdsim.metrics.route_monitor import route_measures
from hdsim.metrics.tracks import COLUMNS, poses_of
from hdsim.routes.route import Route
from hdsim_scenarios.format.logical_schema import Common, EncounterType, LogicalFile
from hdsim_sim.hooks import TraceCollector
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import ScenarioEvaluator

MET_CLEARANCE = 8.0  # m; the stack has met the hazard if it came nearer than this
MET_SECONDS = 4.0  # or if its time to collision, or its post-encroachment time, fell below this

IN_THE_WAY = 0.5  # m from the strip that the stack's body would sweep, within which an actor is in its way
NEAR_SECONDS, NEAR_METRES = 3.0, 8.0  # an actor is near within these, summed, at the stack's recent top speed
LATELY = 5.0  # s over which that top speed is taken
CUT_IN_SECONDS = 2.0
JUST_PASSED = 2.0  # s; somebody who crosses where the stack was this recently still counts as met
FROM_BEHIND = 3.0  # s to a collision, below which a follower is a threat
SLOWER = 2.0  # m/s by which a leader must be slower, or have slowed
STANDING = 0.3  # m/s
ALIGNED, HEAD_ON = 0.7, 0.93  # cosines of the angle between two headings
SAME_ROAD = 9.0  # m to either side of the route, within which an actor is on the stack's road
JOINED = 2.0  # s in the stack's lane, after which an actor has joined it rather than crossed it
APPROACH = 30.0  # m before two paths meet, at which their directions are compared


class PassCriteria(TraceCollector, ScenarioEvaluator):
    """Keeps the trajectories, and checks a file's `pass` and `fail` conditions once the episode is over."""

    def __init__(self, scenario: Common) -> None:
        super().__init__()
        self._scenario = scenario

    @cached_property
    def _trace(self) -> Table:
        return self.rows()

    def rows_of(self, actor: int) -> Table:
        return self._trace[self._trace["id"] == actor]

    def margins(self, actor: int, dt: float, since: float = 0.0) -> Margins:
        own = _poses(self.rows_of(EGO_ID), dt)
        own = own[own["t"] >= min(since, own["t"].max(initial=0.0))]
        return pose_margins(own, _poses(self.rows_of(actor), dt), dt)

    def has_met(self, actor: int, dt: float, since: float = 0.0) -> bool:
        found = self.margins(actor, dt, since)
        return found.clearance < MET_CLEARANCE or min(found.ttc, math.fabs(found.pet)) < MET_SECONDS

    def findings(self, simulation: Simulation, review: Mapping[str, Any]) -> dict[str, Any]:
        if not (self._scenario.passes or self._scenario.fails):
            return {}
        dt, collisions = simulation.settings.dt, sum(int(each["actor"] == EGO_ID) for each in self.collisions)
        margins = [self.margins(actor, dt) for actor in simulation.styles if actor != EGO_ID]
        measured = drive_measures({**route_measures(simulation.route_monitor), **review}) | {
            "collisions": collisions,
            "clearance": 0.0 if collisions else min((each.clearance for each in margins), default=math.inf),
            "ttc": 0.0 if collisions else min((each.ttc for each in margins), default=math.inf),
        }
        return {"conditions": check_conditions(self._scenario.passes, self._scenario.fails, measured)}


class EncounterDetector(PassCriteria):
    """Checks the pass criteria, and finds each named actor's encounters. `route` includes the road behind the start."""

    def __init__(self, scenario: LogicalFile, route: Route, ids: Mapping[str, int]) -> None:
        super().__init__(scenario)
        self._route, self._ids, self._expect = route, ids, scenario.expect

    def findings(self, simulation: Simulation, review: Mapping[str, Any]) -> dict[str, Any]:
        own, dt = self.rows_of(EGO_ID), simulation.settings.dt
        seen = {
            name: sorted(detect_encounters(self._route, own, self.rows_of(actor), dt)) if len(own) else []
            for name, actor in self._ids.items()
        }
        met = {"encountered": self._expect.type in seen[self._expect.actor]} if self._expect else {}
        return super().findings(simulation, review) | {"happened": seen} | met


def _poses(rows: Table, dt: float) -> Table:
    return poses_of({name: rows["tick"] * dt if name == "t" else rows[name] for name in COLUMNS}, dt)


class _Frenet(NamedTuple):
    s: Floats
    d: Floats
    facing: Floats  # cosine of the angle to the route
    half_along: Floats
    half_across: Floats


def _frenet(route: Route, rows: Table) -> _Frenet:
    xy = route.points[:, :2]
    nearest = KDTree(xy).query(np.column_stack([rows["x"], rows["y"]]))[1]
    line = xy[:, 0] + 1j * xy[:, 1]
    way = np.exp(1j * np.angle(np.gradient(line)))[nearest]
    offset, turned = (rows["x"] + 1j * rows["y"] - line[nearest]) / way, np.exp(1j * rows["heading"]) / way
    cos, sin, length, width = np.abs(turned.real), np.abs(turned.imag), rows["length"] / 2, rows["width"] / 2
    s = route.distances()[nearest] + offset.real
    return _Frenet(s, offset.imag, turned.real, length * cos + width * sin, length * sin + width * cos)


def detect_encounters(route: Route, own: Table, other: Table, dt: float) -> set[EncounterType]:
    """The types of encounter, named as collisions are. `own` and `other` are the stack's and an actor's TRACE rows."""
    window = max(round(LATELY / dt), 1)
    padded = np.concatenate([np.zeros(window - 1), own["speed"]])
    lately = np.lib.stride_tricks.sliding_window_view(padded, window).max(axis=1)
    _, mine, theirs = np.intersect1d(own["tick"], other["tick"], return_indices=True)
    if not len(mine):
        return set()
    own, other, lately = own[mine], other[theirs], lately[mine]
    me, it = _frenet(route, own), _frenet(route, other)
    gap, reach = it.s - me.s - me.half_along - it.half_along, 2.0 * (me.half_along + it.half_along)
    in_way = np.abs(it.d) - it.half_across - own["width"] / 2 < IN_THE_WAY
    in_way |= np.abs(it.d - me.d) - it.half_across - me.half_across < IN_THE_WAY
    closing = lately - np.minimum(other["speed"] * it.facing, 0.0)
    near = in_way & (gap > -reach) & (gap < NEAR_METRES + NEAR_SECONDS * closing)
    earlier = np.maximum(np.arange(len(own)) - round(JUST_PASSED / dt), 0)
    meets = near | (in_way & (gap < 0.0) & (it.s > me.s[earlier]))
    if other["kind"][0] == PEDESTRIAN:
        return {"pedestrian"} if meets.any() else set()
    if other["kind"][0] == CYCLIST:
        return {"cyclist"} if meets.any() else set()

    aligned, first = it.facing > ALIGNED, int(meets.argmax())
    shown: dict[EncounterType, bool] = {}
    if aligned[0] and it.s[0] < me.s[0] and in_way[0]:
        behind = -gap - reach < np.maximum(FROM_BEHIND * (other["speed"] - own["speed"]), 0.5)
        shown["struck_from_behind"] = (in_way & behind).any()
    elif not meets.any():
        return set()
    elif (in_way & aligned)[: first + 1].all():
        leads, moving = near & aligned & (gap > -1.0), other["speed"] > STANDING
        braked = (other["accel"] < HARD_BRAKING) & (np.maximum.accumulate(other["speed"]) - other["speed"] > SLOWER)
        shown["lead_braking"] = (leads & braked).any()
        shown["lead_stopped"] = (leads & ~moving).any()
        shown["lead_slower"] = (leads & moving & ~braked & (other["speed"] < lately - SLOWER)).any()
    elif (aligned & (np.abs(it.d) < SAME_ROAD))[: first + 1].all():
        shown["cut_in"] = (near & aligned & (gap < 2.0 + CUT_IN_SECONDS * lately)).any()
    else:
        travelled = np.cumsum(np.abs(other["speed"][: first + 1])) * dt
        came = other["heading"][np.searchsorted(travelled, travelled[-1] - APPROACH)]
        went = own["heading"][min(np.searchsorted(np.maximum.accumulate(me.s), it.s[first] - APPROACH), len(own) - 1)]
        joins = (in_way & aligned)[first:].sum() * dt > JOINED
        opposed, head_on = np.cos(came - went) < -ALIGNED and not joins, (it.facing[meets] < -HEAD_ON).all()
        shown = {"crossing_paths": not opposed, "turn_across_path": opposed and not head_on, "oncoming": head_on}
    return {name for name, did in shown.items() if did}
