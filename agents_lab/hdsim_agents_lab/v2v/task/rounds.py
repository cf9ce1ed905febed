"""A round: one situation, and what comes of each thing that the driver may do in it. Methods share all of this."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.routes.route import Route
from hdsim_agents_lab.v2v.radio.question import CAR_LENGTH, Report
from hdsim_agents_lab.v2v.radio.reading import PASSING_SECONDS
from hdsim_agents_lab.v2v.task.fleet import WINDOWS, Situation
from hdsim_agents_lab.v2v.task.scene import DT, SETTLING, TaskScene
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Snapshot
from hdsim_sim.timeline import Intervention

TURN_SECONDS = 1.0  # that gathering evidence takes, each time
CREEPING_SECONDS = 0.8  # of those, with the brake off
CLEARING_SECONDS = 1.0  # after the window, until a round ends
MADE_TO_BRAKE, IN_PLAIN_VIEW = 2.5, 80.0  # m/s², and m from the spot

# What the driver has done with its time since the question: for each turn, whether it crept forward.
Path = tuple[bool, ...]


class RoundOutcome(NamedTuple):
    collided: bool
    met_traffic: bool  # what the driver finds out at the spot: within the window a vehicle came by, or braked for it


class Round:
    """Everything is simulated when first asked for, from snapshots, and then kept."""

    def __init__(self, situation: Situation) -> None:
        self.situation, self.actor = situation, situation.driver.actor
        self.question, self.peers = situation.site.place.layout.question, [each.actor for each, _ in situation.peers]
        self.waiting = round(WINDOWS * self.question.window, 1)  # s: a driver who waits sits out the round's traffic
        self._stage = TaskScene(situation.site.place, situation.due, situation.seed, situation.driver, situation.peers)
        self._start, self._lapses = self._stage.simulation.snapshot(), list(self._stage.lapses(situation.seed))
        self._moments: dict[Path, tuple[Snapshot, dict[int, Report]]] = {}
        self._outcomes: dict[tuple[Path, bool], RoundOutcome] = {}
        self._stage.run(SETTLING, False, self._lapses)
        self._keep(())

    def reports(self, path: Path = ()) -> dict[int, Report]:
        """Of the driver and of every peer, by id."""
        if path not in self._moments:
            now = self._go_to(path[:-1])
            if path[-1]:
                self._stage.choose(True)
                self._stage.run(now + round(CREEPING_SECONDS / DT), True, self._lapses)
                self._stage.choose(False)
            self._stage.run(now + round(TURN_SECONDS / DT), False, self._lapses)
            self._keep(path)
        return self._moments[path][1]

    def other_reports(self, count: int) -> Iterator[dict[int, Report]]:
        """The same situation with other dice for what drivers overlook, misjudge and miss in a lapse."""
        for number in range(1, count + 1):
            self._stage.simulation.restore(self._start)
            self._stage.simulation.world.clock["seed"] = seed = self.situation.seed + number
            self._stage.run(SETTLING, False, list(self._stage.lapses(seed)))
            yield self._stage.reports()

    def outcome(self, path: Path, goes: bool) -> RoundOutcome:
        if (path, goes) not in self._outcomes:
            self._outcomes[path, goes] = self._play(path, goes)
        return self._outcomes[path, goes]

    def is_unsafe(self, path: Path = ()) -> bool:
        """The truth: left alone, the stack is at the spot while the driver would need the road."""
        return self.outcome(path, False).met_traffic

    def record(
        self, path: Path, goes: bool, **details: object
    ) -> tuple[EpisodeSettings, Route, tuple[Intervention, ...]]:
        """What makes an ordinary episode in which this happens. `details` go in its event."""
        stage, now = self._stage, self._go_to(path)
        stage.choose(goes, **details)
        stage.dismiss_peers()
        if not goes:
            stage.run(now := now + round(self.waiting / DT), False, self._lapses)
            stage.choose(True)
        stage.run(end := now + round((self.question.window + 3.0 * CLEARING_SECONDS) / DT), True, self._lapses)
        settings = stage.settings.model_copy(update={"duration": round(end * DT, 1)})
        return settings, stage.route, tuple(stage.simulation.timeline)

    def _keep(self, path: Path) -> None:
        self._moments[path] = self._stage.simulation.snapshot(), self._stage.reports()

    def _go_to(self, path: Path) -> int:
        self.reports(path)
        self._stage.simulation.restore(self._moments[path][0])
        return self._stage.simulation.tick

    def _play(self, path: Path, goes: bool) -> RoundOutcome:
        stage, now, window = self._stage, self._go_to(path), round(self.question.window / DT)
        stage.choose(goes)
        stage.dismiss_peers()
        rows, crashed = stage.run(now + window + goes * round(CLEARING_SECONDS / DT), goes, self._lapses)
        stack = rows[np.flatnonzero(rows["id"] == EGO_ID)[:window]]
        dx, dy = self.question.spots[0, :, None] - (stack["x"], stack["y"])
        ahead = dx * np.cos(stack["heading"]) + dy * np.sin(stack["heading"]) - 0.5 * CAR_LENGTH  # m, from its front
        at_the_spot = (ahead <= 0.0) & (np.hypot(dx, dy) < np.maximum(PASSING_SECONDS * stack["speed"], CAR_LENGTH))
        braked = goes & (ahead > 0.0) & (stack["accel"] < -MADE_TO_BRAKE) & (np.hypot(dx, dy) < IN_PLAIN_VIEW)
        return RoundOutcome(crashed, crashed or bool(at_the_spot.any() or braked.any()))
