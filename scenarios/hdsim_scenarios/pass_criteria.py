"""Measuring a scenario's episode as it runs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import COLLISION
from hdsim.jit import Table, table
from hdsim.metrics.conditions import check_conditions, drive_measures
from hdsim.metrics.margins import Margins, pose_margins
from hdsim.metrics.route_monitor import route_measures
from hdsim.metrics.tracks import COLUMNS, poses_of
from hdsim.recording.trace import TRACE
from hdsim.routes.route import Route
from hdsim_scenarios.encounter_detection import happenings
from hdsim_scenarios.format.logical_schema import Common, Expect
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import ScenarioEvaluator


class Tracks(ScenarioEvaluator):
    """Keeps the trajectories, and holds the stack to a file's conditions."""

    def __init__(self, scenario: Common) -> None:
        self._scenario, self._parts, self._collisions = scenario, [table(0, TRACE)], 0

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        self._parts.append(rows)
        self._collisions += int(((events["kind"] == COLLISION) & (events["actor"] == EGO_ID)).sum())
        return False

    def rows_of(self, actor: int) -> Table:
        if len(self._parts) > 1:
            self._parts = [np.concatenate([part.view(np.uint8) for part in self._parts]).view(TRACE)]
        return self._parts[0][self._parts[0]["id"] == actor]

    def margins(self, actor: int, dt: float, since: float = 0.0) -> Margins:
        own = _poses(self.rows_of(EGO_ID), dt)
        own = own[own["t"] >= min(since, own["t"].max(initial=0.0))]
        return pose_margins(own, _poses(self.rows_of(actor), dt), dt)

    def findings(self, simulation: Simulation, review: Mapping[str, Any]) -> dict[str, Any]:
        if not (self._scenario.passes or self._scenario.fails):
            return {}
        dt, collisions = simulation.settings.dt, self._collisions
        margins = [self.margins(actor, dt) for actor in simulation.styles if actor != EGO_ID]
        measured = drive_measures({**route_measures(simulation.route_monitor), **review}) | {
            "collisions": collisions,
            "clearance": 0.0 if collisions else min((each.clearance for each in margins), default=math.inf),
            "ttc": 0.0 if collisions else min((each.ttc for each in margins), default=math.inf),
        }
        return {"conditions": check_conditions(self._scenario.passes, self._scenario.fails, measured)}


class Encounters(Tracks):
    """Also says what each named actor did to the stack. `route` is the stack's, with the road behind its start."""

    def __init__(self, scenario: Common, route: Route, ids: Mapping[str, int], expect: Expect | None) -> None:
        super().__init__(scenario)
        self._route, self._ids, self._expect = route, ids, expect

    def findings(self, simulation: Simulation, review: Mapping[str, Any]) -> dict[str, Any]:
        own, dt = self.rows_of(EGO_ID), simulation.settings.dt
        seen = {
            name: sorted(happenings(self._route, own, self.rows_of(actor), dt)) if len(own) else []
            for name, actor in self._ids.items()
        }
        met = {"encountered": self._expect.type in seen[self._expect.actor]} if self._expect else {}
        return super().findings(simulation, review) | {"happened": seen} | met


def _poses(rows: Table, dt: float) -> Table:
    return poses_of({name: rows["tick"] * dt if name == "t" else rows[name] for name in COLUMNS}, dt)
