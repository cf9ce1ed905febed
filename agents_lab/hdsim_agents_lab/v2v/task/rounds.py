"""Simulates one round, a driver's choice to go or wait at a blind spot, with the outcome of every possible action."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim_agents_lab.v2v.radio.observation import PASSING_SECONDS
from hdsim_agents_lab.v2v.radio.question import CAR_LENGTH, Report
from hdsim_agents_lab.v2v.task.fleet import WINDOWS, RoundSpec
from hdsim_agents_lab.v2v.task.scene import DT, SETTLING, TaskScene
from hdsim_sim.simulation import Snapshot
from hdsim_sim.spec import EpisodeSpec

TURN_SECONDS = 1.0  # the length of a turn, in which the driver looks, creeps or asks once
CREEPING_SECONDS = 0.8  # the part of a creeping turn for which the brake is off
CLEARING_SECONDS = 1.0  # simulated after the question's window, if the driver goes
MADE_TO_BRAKE, IN_PLAIN_VIEW = 2.5, 80.0  # the stack braked for the driver if harder (m/s²) and nearer the spot (m)

# What the driver has done with its time since the question: for each turn, whether it crept forward.
TurnHistory = tuple[bool, ...]


class RoundOutcome(NamedTuple):
    collided: bool
    met_traffic: bool  # within the question's window, a vehicle passed the spot or braked for the driver


class Round:
    """One go-or-wait choice. Each history is simulated from a snapshot when first asked for, and then cached."""

    def __init__(self, spec: RoundSpec) -> None:
        self.spec, self.actor = spec, spec.driver.actor
        self.question, self.peers = spec.site.place.layout.question, [each.actor for each, _ in spec.peers]
        self.waiting = round(WINDOWS * self.question.window, 1)  # s: a driver who waits sits out the round's traffic
        self._scene = TaskScene(spec.site.place, spec.due, spec.seed, spec.driver, spec.peers)
        self._start, self._lapses = self._scene.simulation.snapshot(), list(self._scene.lapses(spec.seed))
        self._snapshots: dict[TurnHistory, tuple[Snapshot, dict[int, Report]]] = {}
        self._outcomes: dict[tuple[TurnHistory, bool], RoundOutcome] = {}
        self._scene.run(SETTLING, False, self._lapses)
        self._keep(())

    def reports(self, path: TurnHistory = ()) -> dict[int, Report]:
        """The reports of the driver and of every peer, by id."""
        if path not in self._snapshots:
            now = self._go_to(path[:-1])
            if path[-1]:
                self._scene.choose(True)
                self._scene.run(now + round(CREEPING_SECONDS / DT), True, self._lapses)
                self._scene.choose(False)
            self._scene.run(now + round(TURN_SECONDS / DT), False, self._lapses)
            self._keep(path)
        return self._snapshots[path][1]

    def other_reports(self, count: int) -> Iterator[dict[int, Report]]:
        """The first reports again, with other seeds for what drivers overlook, misjudge and miss in a lapse."""
        for number in range(1, count + 1):
            self._scene.simulation.restore(self._start)
            self._scene.simulation.world.clock["seed"] = seed = self.spec.seed + number
            self._scene.run(SETTLING, False, list(self._scene.lapses(seed)))
            yield self._scene.reports()

    def outcome(self, path: TurnHistory, goes: bool) -> RoundOutcome:
        if (path, goes) not in self._outcomes:
            self._outcomes[path, goes] = self._play(path, goes)
        return self._outcomes[path, goes]

    def is_unsafe(self, path: TurnHistory = ()) -> bool:
        """The ground truth: left alone, the stack is at the spot while the driver would need the road."""
        return self.outcome(path, False).met_traffic

    def episode(self, path: TurnHistory, goes: bool, **details: object) -> EpisodeSpec:
        """An ordinary episode in which the driver takes these turns, then goes or waits. `details` go in its event."""
        scene, now = self._scene, self._go_to(path)
        scene.choose(goes, **details)
        scene.dismiss_peers()
        if not goes:
            scene.run(now := now + round(self.waiting / DT), False, self._lapses)
            scene.choose(True)
        scene.run(end := now + round((self.question.window + 3.0 * CLEARING_SECONDS) / DT), True, self._lapses)
        settings = scene.settings.model_copy(update={"duration": round(end * DT, 1)})
        return EpisodeSpec(settings, scene.route, tuple(scene.simulation.timeline))

    def _keep(self, path: TurnHistory) -> None:
        self._snapshots[path] = self._scene.simulation.snapshot(), self._scene.reports()

    def _go_to(self, path: TurnHistory) -> int:
        self.reports(path)
        self._scene.simulation.restore(self._snapshots[path][0])
        return self._scene.simulation.tick

    def _play(self, path: TurnHistory, goes: bool) -> RoundOutcome:
        scene, now, window = self._scene, self._go_to(path), round(self.question.window / DT)
        scene.choose(goes)
        scene.dismiss_peers()
        rows, crashed = scene.run(now + window + goes * round(CLEARING_SECONDS / DT), goes, self._lapses)
        stack = rows[np.flatnonzero(rows["id"] == EGO_ID)[:window]]
        dx, dy = self.question.spots[0, :, None] - (stack["x"], stack["y"])
        ahead = dx * np.cos(stack["heading"]) + dy * np.sin(stack["heading"]) - 0.5 * CAR_LENGTH  # m, from its front
        at_the_spot = (ahead <= 0.0) & (np.hypot(dx, dy) < np.maximum(PASSING_SECONDS * stack["speed"], CAR_LENGTH))
        braked = goes & (ahead > 0.0) & (stack["accel"] < -MADE_TO_BRAKE) & (np.hypot(dx, dy) < IN_PLAIN_VIEW)
        return RoundOutcome(crashed, crashed or bool(at_the_spot.any() or braked.any()))
