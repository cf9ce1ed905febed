"""The hook that logs an episode's events (collisions, infractions, lapses, entries) as events.jsonl holds them."""

from collections import Counter, deque
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim.engine.kinds import EGO_ID, KIND_NAMES
from hdsim.engine.state import COLLISION, EVENT_NAMES, LEAVE, LEAVE_REASONS, LIGHT_CHANGE
from hdsim.jit import Record, Table, table
from hdsim.metrics.crash_types import LOOK_BACK, encounter_type
from hdsim.recording.parquet import arrow_table, named, seconds
from hdsim.recording.trace import TRACE
from hdsim.roads.tables import LIGHT_NAMES
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import SCENERY, Alarm, Choose, Enter, Lapse, Leave

INFRACTIONS = ("collisions_pedestrian", "collisions_vehicle", "collisions_layout", "red_light", "stop_infraction")


class EventLog(Hook):
    """It also ends the episode at the stack's first collision, if the settings say so. It goes after other hooks."""

    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self.infractions = Counter(dict.fromkeys(INFRACTIONS, 0))
        self.collided = False
        self._lights: list[Table] = []
        self._recent = deque([(0, table(0, TRACE))])  # rows, each with the tick after its last
        self._scenery: set[int] = set()
        self._read = 0

    def _add(self, simulation: Simulation, tick: int, kind: str, actors: list[int], **details: Any) -> None:
        self.events.append({"t": round(tick * simulation.settings.dt, 9), "kind": kind, "actors": actors, **details})

    def before(self, simulation: Simulation) -> int:
        for done in simulation.timeline[self._read :]:
            if isinstance(done, Lapse):
                self._add(simulation, done.tick, "lapse", [done.actor], duration=round(done.duration, 3))
            elif isinstance(done, Enter) and done.tick > 0:
                self._scenery |= {done.actor} if done.reason == SCENERY else set()
                self._add(
                    simulation, done.tick, "enter", [done.actor], reason=done.reason, x=done.pose.x, y=done.pose.y
                )
            elif isinstance(done, Leave):
                self._add(simulation, done.tick, "leave", [done.actor], reason=done.reason)
            elif isinstance(done, Choose):
                self._add(simulation, done.tick, "choice", [done.actor], about=done.about, **done.details)
            elif isinstance(done, Alarm):
                self._add(simulation, done.tick, "alarm", [done.actor], hand_over=done.hand_over)
        self._read = len(simulation.timeline)
        return NEVER

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        first = len(self.events)
        self._add_events(simulation, events, rows)
        self.before(simulation)  # lapses have begun meanwhile
        self.events[first:] = sorted(self.events[first:], key=itemgetter("t"))
        return bool(len(events)) and self.collided and simulation.settings.after_collision == "stop"

    def _add_events(self, simulation: Simulation, events: Table, rows: Table) -> None:
        first_tick = simulation.tick - round(LOOK_BACK / simulation.settings.dt)
        if simulation.route is not None and len(rows):
            self._recent.append((simulation.tick, rows))
            while self._recent[0][0] <= first_tick:
                self._recent.popleft()
        if not len(events):
            return
        is_light = events["kind"] == LIGHT_CHANGE
        self._lights.append(events[is_light])
        for event in events[~is_light]:
            tick, kind, actor = int(event["tick"]), EVENT_NAMES[event["kind"]], int(event["actor"])
            where = {"x": float(event["x"]), "y": float(event["y"])}
            if event["kind"] == COLLISION:
                self._add_collision(simulation, event, first_tick, where)
            elif event["kind"] == LEAVE:
                self._add(simulation, tick, kind, [actor], reason=LEAVE_REASONS[event["detail"]], **where)
            else:
                self.infractions[kind] += 1
                self._add(simulation, tick, kind, [actor], place=simulation.road_map.place(event["detail"]), **where)

    def _add_collision(self, simulation: Simulation, event: Record, first_tick: int, where: dict[str, float]) -> None:
        actors = [int(event["actor"]), int(event["detail"])]
        details: dict[str, Any] = {
            "place": simulation.road_map.place(event["lane"]) if event["lane"] >= 0 else None,
            "closing_speed": round(float(event["value"]), 3),
            "styles": [simulation.styles[actor] for actor in actors],
        }
        if simulation.route is not None and actors[0] == EGO_ID:
            self.collided, rows = True, np.concatenate([part for _, part in self._recent])
            own, other = (rows[(rows["id"] == actor) & (rows["tick"] >= first_tick)] for actor in actors)
            details["type"] = encounter_type(simulation.roads, own, other)
            on_foot = KIND_NAMES[simulation.backend.actor(actors[1])["kind"]] == "pedestrian"
            what = "layout" if actors[1] in self._scenery else "pedestrian" if on_foot else "vehicle"
            self.infractions[f"collisions_{what}"] += 1
            details |= {"type": "obstacle", "scenery": True} if what == "layout" else {}
        self._add(simulation, int(event["tick"]), "collision", actors, **where, **details)

    def light_table(self, simulation: Simulation) -> pa.Table:
        """A row for each change of a light."""
        changes = np.concatenate([simulation.world.events[:0], *self._lights])
        return arrow_table(
            {
                "t": seconds(changes["tick"], simulation.settings.dt),
                "signal": changes["actor"],
                "signal_id": named(changes["actor"], simulation.road_map.signal_ids),
                "state": named(changes["detail"], LIGHT_NAMES),
            }
        )
