"""The simulated scene at a blind spot: a waiting driver, other drivers pulled over, and the stack with priority."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body
from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import COLLISION
from hdsim.jit import Table
from hdsim.recording.trace import TRACE
from hdsim.roads.tables import LIGHT
from hdsim.routes.route import Route
from hdsim_agents_lab.v2v.radio.question import CAR_LENGTH, Report
from hdsim_agents_lab.v2v.task.layouts import TRUCK, Layout, distance_to, pose_on
from hdsim_drivers.controller.choices import CHOICE_NAMES, OWN
from hdsim_drivers.styles.lapses import nominal_lapse
from hdsim_drivers.styles.library import library_program
from hdsim_sim.ego import ego_body
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import SPARE_SLOTS, Simulation
from hdsim_sim.timeline import AssignDriver, Choose, Deliberate, Enter, Intervention, Lapse, SetLight

DT = 0.1
SETTLING = 15  # ticks before the question, in which drivers take their first looks
LONGEST = 40.0  # s that a scene lasts at most
CAR = Body("car", CAR_LENGTH, 1.8, 1.5, 2.7, 50.0, 3.3, 8.0, 0.75, 1.0)
PULLED_OVER = CAR._replace(max_speed=0.01)  # its driver looks as usual, and stays where it is
FIRST_TRUCK = 90  # the first truck's actor id
STACK = "basic"


class PeerPosition(NamedTuple):
    pose: Pose
    way: tuple[int, ...]
    body: Body = PULLED_OVER


class TaskDriver(NamedTuple):
    actor: int
    style: str
    severity: float = 1.0
    driven_for: float = 0.0


@dataclass(frozen=True, eq=False)
class TaskLocation:
    """A layout on its map."""

    task: str
    map: str
    layout: Layout

    @cached_property
    def spot(self) -> float:
        """The distance `s` of the conflict point along the path that has priority."""
        return distance_to(self.layout.priority, *self.layout.question.spots[0])

    @cached_property
    def _seconds(self) -> Table:
        """When a cruising car passes each point of the priority path, in s from its front's reaching the spot."""
        course = self.layout.priority
        seconds = np.concatenate([[0.0], np.cumsum(np.diff(course.s) / np.maximum(course.speeds[:-1], 1.0))])
        return seconds - np.interp(self.spot - 0.5 * CAR_LENGTH, course.s, seconds)

    @property
    def latest_due(self) -> float:
        """Seconds after the question at which a car from the far end of the priority path reaches the spot."""
        return float(-self._seconds[0] - SETTLING * DT)

    @cached_property
    def _lights(self) -> list[SetLight]:
        roads = self.layout.priority.road_map.roads
        lanes = roads.lanes[[*np.unique(self.layout.priority.lanes), *self.layout.way]]
        return [
            SetLight(0, int(each), "green", LONGEST) for each in np.unique(lanes["signal"][lanes["control"] == LIGHT])
        ]

    def setting(self, due: float) -> tuple[Route, list[Intervention]]:
        """The stack's route, and the set-up of lights, trucks and stack, which is `due` s away at the question."""
        course = self.layout.priority
        first = min(int(np.searchsorted(self._seconds, -due - SETTLING * DT)), len(course.s) - 2)
        rows, roads = course.rows[first:], course.road_map.roads
        lanes, points = course.lanes[first:], np.column_stack([roads.points[axis][rows] for axis in "xyz"])
        start_s, end_s = (
            float((rows[end] - roads.lanes["first_point"][lanes[end]]) * roads.lanes["step"][lanes[end]])
            for end in (0, -1)
        )
        driven, length = lanes[np.diff(lanes, prepend=-1) != 0], float(course.s[-1] - course.s[first])
        route = Route(
            f"{self.task} {course.road_map.place(self.layout.way[0])}", driven, start_s, end_s, points, lanes, length
        )
        stack = Enter(0, EGO_ID, _STACK_BODY, pose_on(course, course.s[first], 0.0, float(course.speeds[first])), None)
        trucks = (Enter(0, actor, TRUCK, pose, None) for actor, pose in enumerate(self.layout.trucks, FIRST_TRUCK))
        return route, [*self._lights, stack, *trucks]


_STACK_BODY = ego_body(EpisodeSettings().ego)


class TaskScene:
    """The simulation of one situation. The driver stays at its spot until it is told to proceed."""

    def __init__(
        self,
        place: TaskLocation,
        due: float,
        seed: int,
        driver: TaskDriver,
        peers: Sequence[tuple[TaskDriver, PeerPosition]],
    ):
        layout, (self.route, setting) = place.layout, place.setting(due)
        self.place, self.question, self.actor = place, layout.question, driver.actor
        self.settings = EpisodeSettings(
            map=place.map,
            vehicles=max(len(peers) + len(layout.trucks) + 2 - SPARE_SLOTS, 0),
            stack=STACK,
            seed=seed,
            dt=DT,
            duration=LONGEST,
            traffic="fleet",
        )
        self.simulation = Simulation(layout.priority.road_map, self.settings, self.route)
        participants = [(driver, PeerPosition(layout.start, layout.way, CAR)), *peers]
        entries = [
            Enter(0, each.actor, post.body, post.pose, each.style, "lab", each.severity, post.way, each.driven_for)
            for each, post in participants
        ]
        for intervention in (*setting, *entries, Deliberate(0, driver.actor)):
            self.simulation.apply(intervention)
        self.slots = {entry.actor: self.simulation.backend.slot_of(entry.actor) or 0 for entry in entries}
        self._drivers = [each for each, _ in participants]
        self._kind = CHOICE_NAMES.index(self.question.about)
        self._choice = self.simulation.pool.drivers["controller"]["choices"][self.slots[self.actor]][self._kind]
        self.choose(False)

    def lapses(self, seed: int) -> Iterator[Lapse]:
        """Each driver's first lapse under this seed."""
        for each in self._drivers:
            if (drawn := nominal_lapse(library_program(each.style), seed, each.actor, 0)) and each.severity:
                yield Lapse(round(drawn.wait / DT), each.actor, drawn.duration)

    def choose(self, proceed: bool, **details: object) -> None:
        other = int(self._choice["other"]) if self.simulation.tick else -1
        about, subject = self.question.about, self.question.subject
        self.simulation.apply(Choose(self.simulation.tick, self.actor, about, subject, other, proceed, details))

    def dismiss_peers(self) -> None:
        """Remove the peers' drivers: after the choice their view no longer matters, and would cost most of the time."""
        for each in self._drivers[1:]:
            self.simulation.apply(AssignDriver(self.simulation.tick, each.actor, None))

    def run(self, until: int, proceed: bool, lapses: Sequence[Lapse] = ()) -> tuple[Table, bool]:
        """Run to tick `until`, holding the driver to `proceed`. Returns the trace rows, and whether anybody crashed."""
        simulation, parts, crashed = self.simulation, [np.zeros(0, np.uint8)], False
        while not crashed and (tick := simulation.tick) < until and simulation.status == "running":
            for lapse in lapses:
                if lapse.tick == tick:
                    simulation.apply(lapse)
            if self._choice["answer"] == OWN and self._choice["subject"] == self.question.subject:
                self.choose(proceed)
            events = simulation.advance(min([until, *(lapse.tick for lapse in lapses if lapse.tick > tick)]))
            parts.append(simulation.take_rows().view(np.uint8))
            crashed = bool(len(events) and (events["kind"] == COLLISION).any())
        return np.concatenate(parts).view(TRACE), crashed

    def reports(self) -> dict[int, Report]:
        return {actor: self.question.report(self.simulation, slot) for actor, slot in self.slots.items()}
