"""Recording an episode: the hooks that log its events and trajectories, and make its record at the end."""

import json
import platform
import time
from collections import Counter, deque
from functools import cache
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim.engine.kinds import EGO_ID, KIND_NAMES
from hdsim.engine.state import COLLISION, EVENT_NAMES, LEAVE, LEAVE_REASONS, LIGHT_CHANGE, RED_LIGHT, TAIL_ON_RED
from hdsim.errors import WorldError
from hdsim.jit import Record, Table, joined, table
from hdsim.metrics.crash_types import LOOK_BACK, encounter_type
from hdsim.metrics.route_monitor import route_measures
from hdsim.metrics.scored_collisions import ScoredCollisions
from hdsim.recording import files
from hdsim.recording.documents import Summary, checked_summary
from hdsim.recording.parquet import TableSpool, arrow_table, named, seconds, trajectory_table
from hdsim.recording.trace import BUFFER_ROWS, TRACE
from hdsim.roads.tables import LIGHT_NAMES
from hdsim.routes.fit import misfit_notes
from hdsim.stack.errors import StackError, StackTimeout
from hdsim_drivers.controller.state import CAUSE_NAMES
from hdsim_sim.ego import ego_size
from hdsim_sim.hooks import NEVER, Hook, curves_table
from hdsim_sim.record import MemoryRecord
from hdsim_sim.recorded_world import readings_table
from hdsim_sim.review.drive import DriveLog
from hdsim_sim.review.summary import conclude_scenario, review_drive
from hdsim_sim.running import RunningEpisode
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import ScenarioEvaluator
from hdsim_sim.timeline import SCENERY, Alarm, Choose, Enter, Lapse, Leave

INFRACTIONS = ("collisions_pedestrian", "collisions_vehicle", "collisions_layout", "red_light", "stop_infraction")


class EventLog(Hook):
    """Logs the events of events.jsonl, after other hooks. It ends the episode at the stack's collision, if set to."""

    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self.infractions = Counter(dict.fromkeys(INFRACTIONS, 0))  # those that the score counts
        self.unscored_collisions = 0
        self.collided = False
        self._scored: ScoredCollisions | None = None
        self._run_red: tuple[int, dict[str, Any]] | None = None  # a lane, and its event until the tail has crossed
        self._lights: list[Table] = []
        self._recent = deque([(0, table(0, TRACE))])  # recent TRACE rows in parts, each with the tick after its last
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
            if self._scored:
                self._scored.follow(rows, EGO_ID)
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
            elif event["kind"] in (RED_LIGHT, TAIL_ON_RED):
                self._add_red_light(simulation, event, where)
            else:
                self.infractions[kind] += 1
                self._add(simulation, tick, kind, [actor], place=simulation.road_map.place(event["detail"]), **where)

    def _add_red_light(self, simulation: Simulation, event: Record, where: dict[str, float]) -> None:
        """One event for a crossing, whether traffic law charges it (by the nose), the score (by the tail), or both."""
        lane, by_tail = int(event["detail"]), event["kind"] == TAIL_ON_RED
        earlier, self._run_red = self._run_red, None
        self.infractions["red_light"] += int(by_tail)
        if by_tail and earlier and earlier[0] == lane:
            del earlier[1]["scored"]
            return
        details = {
            "place": simulation.road_map.place(lane),
            **where,
            **({"lawful": True} if by_tail else {"scored": False}),
        }
        self._add(simulation, int(event["tick"]), "red_light", [int(event["actor"])], **details)
        self._run_red = None if by_tail else (lane, self.events[-1])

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
            self._scored = self._scored or ScoredCollisions(simulation.settings.rules)
            before = own[-1] if len(own) else simulation.backend.actor(EGO_ID)
            t, state = event["tick"] * simulation.settings.dt, (float(before[name]) for name in ("x", "y", "speed"))
            if self._scored.counts(t, actors[1], *state):
                self.infractions[f"collisions_{what}"] += 1
            else:
                self.unscored_collisions += 1
                details["scored"] = False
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


class Recorder(EventLog):
    """An `EventLog` that also keeps the trajectories and the stack's drive, and makes the record at the end."""

    def __init__(self, episode: RunningEpisode, review: bool, spool_in: Path | None = None) -> None:
        super().__init__()
        self._drive_log = DriveLog() if review and episode.spec.route else None
        self._spool = TableSpool(spool_in) if episode.simulation.settings.record else None
        self._rows: list[Table] = []  # TRACE rows that are not yet in the spool
        self._row_count = 0
        self._started = episode.started

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        self._keep(simulation, events, rows)
        if self._row_count >= BUFFER_ROWS // 2:  # so that two full buffers are never held at once
            self._flush(simulation)
        return super().after(simulation, events, rows)

    def _keep(self, simulation: Simulation, events: Table, rows: Table) -> None:
        if self._drive_log:
            self._drive_log.after(simulation, events, rows)
        if self._spool:
            self._rows.append(rows)
            self._row_count += len(rows)

    def _flush(self, simulation: Simulation) -> None:
        if self._spool:
            rows = joined(self._rows, TRACE)
            self._spool.append(trajectory_table(rows, simulation.settings.dt, simulation.styles, CAUSE_NAMES))
            self._rows, self._row_count = [], 0

    def finish(
        self, episode: RunningEpisode, fault: StackError | WorldError | None = None, lasted: bool = False
    ) -> MemoryRecord:
        """Make the record. `lasted`: a scripted episode ran its full time, which completes it barring a stall."""
        simulation, events = episode.simulation, episode.simulation.backend.take_events()
        super().after(simulation, events, simulation.trace.rows[:0])
        if not (isinstance(fault, WorldError) and simulation.trace.tally["row_count"][0]):  # else the last tick is in
            simulation.finish()
        self._keep(simulation, events, simulation.take_rows())
        self._flush(simulation)
        tables: dict[str, pa.Table | None] = {
            files.LIGHTS_FILE: self.light_table(simulation),
            files.CURVES_FILE: curves_table(episode.hooks),
            files.READINGS_FILE: readings_table(simulation.backend.readings),
        }
        attachments = {files.REPLIES_FILE: episode.llm_session.replies(), files.STYLES_FILE: episode.style_set.json()}
        return MemoryRecord(
            summary=self._summary(episode, fault, lasted),
            settings=simulation.settings,
            road_map=simulation.road_map,
            route=simulation.route,
            programs=dict(simulation.programs),
            timeline=tuple(simulation.timeline),
            events=self.events,
            commands=simulation.ego_buffers.commands[: simulation.tick].copy() if simulation.route else None,
            features=episode.features,
            spool=self._spool,
            tables={name: rows for name, rows in tables.items() if rows is not None},
            attachments={name: text for name, text in attachments.items() if text},
        )

    def _summary(self, episode: RunningEpisode, fault: StackError | WorldError | None, lasted: bool) -> Summary:
        simulation, events = episode.simulation, self.events
        summary: dict[str, Any] = {
            "format": files.FORMAT,
            "status": self._status(simulation, fault),
            "error": str(fault) if fault else None,
            "llm": episode.llm_session.summary(),
            "style_notes": [*episode.style_set.notes, *simulation.notes],
            "wall_s": round(time.perf_counter() - self._started, 4),
            **{key: value for hook in episode.hooks for key, value in hook.summary(events).items()},
            **episode.session.summary(),
        }
        if self._drive_log:
            summary["review"] = review = review_drive(simulation, self._drive_log, events, summary["status"])
            if lasted and summary["status"] == "timeout":
                summary["status"] = conclude_scenario(review)
        if episode.spec.scenario is not None:
            summary["scenario"] = dict(episode.spec.scenario)
            for hook in episode.hooks:
                if isinstance(hook, ScenarioEvaluator):
                    summary["scenario"] |= hook.findings(simulation, summary.get("review", {}))
        return checked_summary(summary | _facts(simulation, self))

    def _status(self, simulation: Simulation, fault: StackError | WorldError | None) -> str:
        if isinstance(fault, WorldError):
            return "simulator_error"
        if fault:
            return "stack_timeout" if isinstance(fault, StackTimeout) else "stack_error"
        if self.collided and simulation.settings.after_collision == "stop":
            return "collided"
        if simulation.status == "running":
            return "timeout" if simulation.route else "completed"
        return simulation.status


def _facts(simulation: Simulation, event_log: EventLog) -> dict[str, Any]:
    """The part of episode.json that says what was simulated."""
    settings, road_map, route = simulation.settings, simulation.road_map, simulation.route
    tally = simulation.trace.tally[0]
    facts = {
        "seed": settings.seed,
        "trace_hash": simulation.trace_hash,
        "ticks": simulation.tick,
        "simulated_s": float(seconds(simulation.tick, settings.dt)),
        "vehicle_steps": int(tally["vehicle_steps"]),
        "mean_speed": float(tally["speed_sum"] / max(tally["vehicle_steps"], 1)),
        "collisions": sum(event["kind"] == "collision" for event in event_log.events),
        "settings": json.loads(json.dumps(settings.model_dump(), default=repr)),
        "versions": _versions(),
        "map": {
            "name": road_map.name,
            "digest": road_map.digest,
            "file": None,  # until it is saved
            "notes": [note.text for note in road_map.notes],
            **({"unlit": list(road_map.unlit)} if road_map.unlit else {}),
        },
        "route": {"id": route.id, "length": route.length} if route else None,
        "programs": {style: program.model_dump(mode="json") for style, program in sorted(simulation.programs.items())},
    }
    if route is not None:
        notes = [*route.notes, *misfit_notes(road_map, route, ego_size(settings.ego))]
        facts["route"] |= {"notes": notes} if notes else {}
        facts["measures"] = route_measures(simulation.route_monitor) | {"infractions": dict(event_log.infractions)}
        if event_log.unscored_collisions:
            facts["measures"]["unscored_collisions"] = event_log.unscored_collisions
    return facts


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in ("hdsim", "numpy", "numba")}}
