"""`Recorder`: the hook that keeps what happens in an episode, and makes its record at the end."""

import json
import platform
import time
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa

from hdsim.errors import WorldError
from hdsim.jit import Table, joined
from hdsim.metrics.route_monitor import route_measures
from hdsim.recording import files
from hdsim.recording.documents import Summary, checked_summary
from hdsim.recording.parquet import TableSpool, seconds, trajectory_table
from hdsim.recording.trace import BUFFER_ROWS, TRACE
from hdsim.stack.errors import StackError, StackTimeout
from hdsim_drivers.controller.state import CAUSE_NAMES
from hdsim_sim.event_log import EventLog
from hdsim_sim.hooks import Hook, curves_table
from hdsim_sim.record import MemoryRecord
from hdsim_sim.recorded_world import readings_table
from hdsim_sim.review.drive import DriveLog
from hdsim_sim.review.summary import conclude_scenario, review_drive
from hdsim_sim.running import RunningEpisode
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import ScenarioEvaluator


class Recorder(Hook):
    """It goes after the episode's own hooks, and ends the episode at the stack's collision if the settings say so."""

    def __init__(self, episode: RunningEpisode, review: bool, spool_in: Path | None = None) -> None:
        self._event_log = EventLog()
        self._drive_log = DriveLog() if review and episode.spec.route else None
        self._spool = TableSpool(spool_in) if episode.simulation.settings.record else None
        self._rows: list[Table] = []  # TRACE rows that are not yet in the spool
        self._row_count = 0
        self._started = episode.started

    @property
    def collided(self) -> bool:
        """Whether the stack has."""
        return self._event_log.collided

    def before(self, simulation: Simulation) -> int:
        return self._event_log.before(simulation)

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        self._keep(simulation, events, rows)
        if self._row_count >= BUFFER_ROWS // 2:  # so that two full buffers are never held at once
            self._flush(simulation)
        return self._event_log.after(simulation, events, rows)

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
        """`lasted`: it is scripted, and ran for as long as it was meant to. Without a stall, that completes it."""
        simulation, events = episode.simulation, episode.simulation.backend.take_events()
        self._event_log.after(simulation, events, simulation.trace.rows[:0])
        if not (isinstance(fault, WorldError) and simulation.trace.tally["row_count"][0]):  # else it is there already
            simulation.finish()
        self._keep(simulation, events, simulation.take_rows())
        self._flush(simulation)
        tables: dict[str, pa.Table | None] = {
            files.LIGHTS_FILE: self._event_log.light_table(simulation),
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
            events=self._event_log.events,
            commands=simulation.ego_buffers.commands[: simulation.tick].copy() if simulation.route else None,
            features=episode.features,
            spool=self._spool,
            tables={name: rows for name, rows in tables.items() if rows is not None},
            attachments={name: text for name, text in attachments.items() if text},
        )

    def _summary(self, episode: RunningEpisode, fault: StackError | WorldError | None, lasted: bool) -> Summary:
        simulation, events = episode.simulation, self._event_log.events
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
        return checked_summary(summary | _facts(simulation, self._event_log))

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
        },
        "route": {"id": route.id, "length": route.length} if route else None,
        "programs": {style: program.model_dump(mode="json") for style, program in sorted(simulation.programs.items())},
    }
    if route is not None:
        facts["measures"] = route_measures(simulation.route_monitor) | {"infractions": dict(event_log.infractions)}
    return facts


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in ("hdsim", "numpy", "numba")}}
