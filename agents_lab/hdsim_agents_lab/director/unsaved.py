"""The harness's verdict on an episode that was never written to disk."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from hdsim.recording.episode import CONTROLS_FILE, LIGHTS_FILE, TIMELINE_FILE, Episode
from hdsim_sim.event_log import EventLog
from hdsim_sim.recorder import CONTROL_COLUMNS
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import intervention_to_json


class UnsavedEpisode(Episode):
    """As much of an episode's folder as `judge_collisions` reads, from a simulation that has ended."""

    def __init__(self, simulation: Simulation, event_log: EventLog) -> None:
        self.folder, self.events = Path("a rollout"), event_log.events
        self.road_map, self.route = simulation.road_map, simulation.route
        self.summary = {"settings": simulation.settings.model_dump(), "programs": simulation.programs}
        commands = simulation.ego_buffers.commands[: simulation.tick]
        self._documents = {TIMELINE_FILE: {"interventions": list(map(intervention_to_json, simulation.timeline))}}
        self._tables = {
            CONTROLS_FILE: pa.table({name: commands[name] for name in CONTROL_COLUMNS}),
            LIGHTS_FILE: event_log.light_table(simulation),
        }

    @property
    def version_note(self) -> str:
        return ""

    def require_recording(self) -> None:
        """It is all in memory."""

    def document(self, name: str) -> dict[str, Any]:
        return self._documents[name]

    def table(self, name: str, **options: Any) -> pa.Table:
        return self._tables[name]
