"""Cuts some seconds and some actors out of a recorded episode, as the specification of a shorter one."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import ACTIVE
from hdsim.jit import Record
from hdsim.roads.locate import neighbour
from hdsim.roads.tables import Roads
from hdsim_drivers.styles.library import at_severity, library_program
from hdsim_sim.hooks import TraceCollector
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.replay import Forks, blank_simulation
from hdsim_sim.settings import SCRIPT
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import (
    Alarm,
    AssignDriver,
    Deliberate,
    Drive,
    Enter,
    Follow,
    Intervention,
    Lapse,
    Leave,
    OfLights,
    Place,
    Revise,
    SetLight,
    ShiftLights,
)

LEGS_KEPT = 6
COASTING = -1.0  # m/s², for a scripted actor whose record has run out


class Cutter:
    """Cuts shorter episodes from the run-up to one impact. Ticks are those of the recorded episode.

    Cuts end at tick `last`. They are quickest from the ticks `likely` on.
    """

    def __init__(self, episode: EpisodeRecord, impact: int, last: int, likely: Iterable[int] = ()) -> None:
        self._episode, self._forks, self._last = episode, Forks(episode, lambda: blank_simulation(episode)), last
        # Alarms are dropped: a cut tests the stack alone, without a monitor.
        self._timeline = [done for done in episode.timeline if not isinstance(done, Alarm)]
        self._entries = {done.actor: done for done in self._timeline if isinstance(done, Enter)}
        trace = TraceCollector()
        for tick in sorted(min(each, impact) for each in likely):
            self._forks.go_on(tick, trace)
            self._forks.keep()
        self._forks.go_on(impact, trace)
        self.rows = trace.rows()  # TRACE, up to the impact
        self.impact_point = int(self._forks.simulation.route_monitor.progress[0]["passed"])  # of the route

    def everybody(self) -> list[int]:
        """All the other actors, the nearest first."""
        entered = (actor for actor, entry in self._entries.items() if actor != EGO_ID and entry.tick <= self._last)
        return list(dict.fromkeys([*self.by_nearness(0, math.inf), *entered]))

    def by_nearness(self, first: int, within: float) -> list[int]:
        """The other actors that came `within` metres of the stack from tick `first` on, the nearest first."""
        rows = self.rows[self.rows["tick"] >= first]
        own = rows[rows["id"] == EGO_ID][rows["tick"] - first]
        distances = np.hypot(rows["x"] - own["x"], rows["y"] - own["y"])
        order = np.argsort(distances, kind="stable")
        return [actor for actor in dict.fromkeys(rows["id"][order][distances[order] <= within].tolist()) if actor]

    def exactly(self, actors: Collection[int]) -> EpisodeSpec:
        """The episode from its start, with all that was done to the stack's vehicle and to these actors."""
        episode, kept = self._episode, {EGO_ID, *actors}

        def is_kept(done: Intervention) -> bool:
            if isinstance(done, OfLights | Alarm):
                return not isinstance(done, Alarm) or done.hand_over
            was_the_driver = done.actor == EGO_ID and episode.settings.stack == SCRIPT and not isinstance(done, Enter)
            return done.actor in kept and not was_the_driver

        timeline = [done for done in episode.timeline if done.tick <= self._last and is_kept(done)]
        return _spec_of(self._forks.simulation, timeline)

    def cut(self, first: int, actors: Collection[int], scripted: bool) -> tuple[int, EpisodeSpec]:
        """The point of the route at which the stack starts, and the timeline from tick `first` on.

        A driver starts with its style, its way and its lapses, but not its memory. A `scripted` actor repeats its
        recorded controls instead, as a pedestrian in mid-stride always does.
        """
        simulation, kept = self._forks.go_to(first, keep=True), {EGO_ID, *actors}
        shift = round(first * simulation.settings.dt + float(simulation.world.clock[0]["light_shift"]), 6)
        timeline: list[Intervention] = [ShiftLights(0, shift)] if shift else []
        timeline += self._lights_held(first, simulation.settings.dt)
        scripted_actors = {
            actor for actor in actors if scripted or (first and self._entries[actor].body.kind == "pedestrian")
        }
        followed = [done for done in self._timeline if isinstance(done, Follow) and done.actor in actors]
        scripted_actors -= {done.actor for done in followed if self._as_assigned(done.actor, first).style is None}
        for actor in sorted(kept):
            if simulation.backend.slot_of(actor) is not None:
                timeline += self._entry_from_state(
                    simulation, self._as_assigned(actor, first), actor in scripted_actors
                )
        for done in self._timeline:
            if isinstance(done, Follow):  # the ego's is left out: in a case, the stack drives from the start
                rest = done.since(first)
                is_kept = done.actor in kept - scripted_actors - {EGO_ID} and done.tick <= self._last
                is_over = done.tick < first and not rest.poses
                timeline += [replace(rest, poses=rest.poses[: self._last - first])] * (is_kept and not is_over)
            elif first <= done.tick <= self._last and (isinstance(done, OfLights) or done.actor in kept):
                if isinstance(done, OfLights | Leave | Place) or done.actor not in scripted_actors:
                    timeline.append(replace(done, tick=done.tick - first))
                elif isinstance(done, Enter):
                    timeline.append(Enter(done.tick - first, done.actor, done.body, done.pose, None, done.reason))
        for actor in sorted(scripted_actors):
            timeline += self._controls(actor, first, simulation.settings.dt)
        return int(simulation.route_monitor.progress[0]["passed"]), _spec_of(simulation, timeline)

    def _lights_held(self, first: int, dt: float) -> list[SetLight]:
        held: dict[int, SetLight] = {}
        for done in self._timeline:
            if isinstance(done, ShiftLights) and done.tick < first:
                held.clear()
            elif isinstance(done, SetLight) and done.tick < first:
                held[done.signal] = replace(done, tick=0, seconds=round(done.seconds - (first - done.tick) * dt, 6))
        return [done for done in held.values() if done.seconds > 0.0]

    def _as_assigned(self, actor: int, first: int) -> Enter:
        """An actor's entry, with the driver that it has at tick `first`."""
        entry = self._entries[actor]
        for done in self._timeline:
            if isinstance(done, AssignDriver) and done.actor == actor and done.tick < first:
                entry = replace(entry, style=done.style, severity=done.severity, driven_for=done.driven_for)
        return entry

    def _entry_from_state(self, simulation: Simulation, entry: Enter, scripted: bool) -> Iterator[Intervention]:
        slot, dt = simulation.backend.slot_of(entry.actor), simulation.settings.dt
        state, driver = simulation.world.actors[slot], simulation.pool.drivers[slot]
        pose = Pose(*(round(float(state[name]), 4) for name in Pose._fields))
        if state["status"] != ACTIVE:
            yield Enter(0, entry.actor, entry.body, pose, None)
            yield Drive(0, entry.actor, -entry.body.max_brake)
        elif scripted or entry.style is None:
            yield Enter(0, entry.actor, entry.body, pose, None)
            accel, steer, reverse = (state["command"][name].item() for name in ("accel", "steer", "reverse"))
            indicator = int(state["indicator"])
            if entry.actor != EGO_ID and not scripted and (accel or steer or indicator):
                yield Drive(0, entry.actor, accel, steer, indicator, reverse)
        else:
            driven_for = round(entry.driven_for + simulation.tick * dt, 6)
            way = _way_of(simulation.roads, driver["controller"])
            yield replace(entry, tick=0, pose=pose, reason="start", way=way, driven_for=driven_for)
            program = simulation.program_of(entry.actor)
            if program != at_severity(simulation.programs[entry.style], entry.severity):
                yield Revise(0, entry.actor, program)
            if driver["controller"]["deliberates"]:
                yield Deliberate(0, entry.actor)
            left = float(driver["perception"]["lapse_end"]) - simulation.tick * dt
            if left > dt:
                yield Lapse(0, entry.actor, round(left, 3), float(driver["perception"]["lapse_strength"]))

    def _controls(self, actor: int, first: int, dt: float) -> Iterator[Drive]:
        rows = self.rows[(self.rows["id"] == actor) & (self.rows["tick"] >= first) & ~self.rows["wrecked"]]
        on_foot, given = self._entries[actor].body.kind == "pedestrian", (0.0, 0.0, 0)
        for row, following in pairwise(rows):
            turn = math.remainder(following["heading"] - row["heading"], math.tau)
            accel, steer = (following["speed"] - row["speed"]) / dt, turn if on_foot else following["steer"]
            controls = round(float(accel), 3), round(float(steer), 5), int(following["indicator"])
            if controls != given:
                yield Drive(int(row["tick"]) - first, actor, *(given := controls))
        if len(rows) and self._entries[actor].body.kind != "obstacle":
            yield Drive(int(rows["tick"][-1]) - first + round(0.5 / dt), actor, 0.0 if on_foot else COASTING)


def _spec_of(simulation: Simulation, timeline: list[Intervention]) -> EpisodeSpec:
    styles = {done.style for done in timeline if isinstance(done, Enter | AssignDriver) and done.style}
    programs = {style: simulation.programs.get(style) or library_program(style) for style in sorted(styles)}
    ordered = sorted(timeline, key=lambda done: done.tick)
    return EpisodeSpec(simulation.settings, simulation.route, tuple(ordered), programs)


def _way_of(roads: Roads, controller: Record) -> tuple[int, ...]:
    if not controller["path"]["count"]:
        return ()
    way = [int(controller["path"]["lanes"][0])]
    legs = controller["legs"][: min(controller["leg_count"], LEGS_KEPT)].tolist()
    while ranks := int(roads.lanes["rank"][legs[0]] - roads.lanes["rank"][way[-1]]):
        if (beside := int(neighbour(roads.lanes[way[-1]], int(np.sign(ranks))))) < 0:
            break
        way.append(beside)
    return (*way, *legs[1:])
