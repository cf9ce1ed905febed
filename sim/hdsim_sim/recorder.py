"""Saving a simulation as an episode folder."""

import json
import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim.io.files import write_json, write_text
from hdsim.jit import Floats, Table
from hdsim.metrics.route_monitor import route_measures
from hdsim.recording import episode as files
from hdsim.recording.columns import arrow_table
from hdsim.recording.trace import BUFFER_ROWS
from hdsim.recording.writer import TableStream, seconds, trajectory_table, write_table
from hdsim_drivers.controller.state import CAUSE_NAMES
from hdsim_sim.event_log import EventLog
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import intervention_to_json

CONTROL_COLUMNS = ("accel", "steer", "indicator", "reverse")


class TrajectoryRecorder(Hook):
    def __init__(self, stream: TableStream) -> None:
        self._stream = stream
        self._parts: list[Table] = []
        self._row_count = 0

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        self._parts.append(rows)
        self._row_count += len(rows)
        if self._row_count >= BUFFER_ROWS // 2:  # so that two full buffers are never held at once
            self.flush(simulation)
        return False

    def flush(self, simulation: Simulation) -> None:
        last = simulation.take_rows()
        rows = np.concatenate([part.view(np.uint8) for part in (*self._parts, last)]).view(last.dtype)
        self._stream.append(trajectory_table(rows, simulation.settings.dt, simulation.styles, CAUSE_NAMES))
        self._parts, self._row_count = [], 0


def save_details(folder: Path, simulation: Simulation, event_log: EventLog, features: list[Floats | None]) -> None:
    """Everything but the trajectories, the map and the summary."""
    write_text(folder / files.EVENTS_FILE, "".join(json.dumps(event) + "\n" for event in event_log.events))
    timeline = {"format": files.FORMAT, "interventions": [intervention_to_json(done) for done in simulation.timeline]}
    write_text(folder / files.TIMELINE_FILE, json.dumps(timeline) + "\n")
    write_table(folder / files.LIGHTS_FILE, event_log.light_table(simulation))
    if simulation.route is not None:
        write_text(folder / files.ROUTE_FILE, json.dumps(simulation.route.to_json()) + "\n")
        commands = simulation.ego_buffers.commands[: simulation.tick]
        columns = {"t": seconds(np.arange(len(commands)), simulation.settings.dt)}
        columns |= {name: commands[name] for name in CONTROL_COLUMNS}
        if any(vector is not None for vector in features):
            given = features[: len(commands)] + [None] * (len(commands) - len(features))  # none after a handover
            columns["features"] = pa.array(given, pa.list_(pa.float64()))
        write_table(folder / files.CONTROLS_FILE, arrow_table(columns))


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in ("hdsim", "numpy", "numba")}}


def save_summary(
    folder: Path, simulation: Simulation, event_log: EventLog, map_file: Path | None, outcome: dict[str, Any]
) -> dict[str, Any]:
    settings, road_map, route = simulation.settings, simulation.road_map, simulation.route
    tally = simulation.trace.tally[0]
    summary = {
        "format": files.FORMAT,
        **outcome,
        "style_notes": [*outcome.get("style_notes", ()), *simulation.notes],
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
            "file": Path(os.path.relpath(map_file, folder)).as_posix() if map_file else None,
            "notes": [note.text for note in road_map.notes],
        },
        "route": {"id": route.id, "length": route.length} if route else None,
        "programs": {style: program.model_dump(mode="json") for style, program in sorted(simulation.programs.items())},
    }
    if route is not None:
        summary["measures"] = route_measures(simulation.route_monitor) | {"infractions": dict(event_log.infractions)}
    write_json(folder / files.SUMMARY_FILE, summary)
    return summary
