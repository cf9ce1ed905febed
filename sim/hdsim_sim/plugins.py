"""`--peers`, `--uncertainty`, `--monitor` and `--director`: of the agents lab, a layer above, so found by name."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Floats
from hdsim_sim.hooks import Hook
from hdsim_sim.llm_session import LlmSession
from hdsim_sim.settings import EpisodeSettings

PROVIDER = "hdsim_agents_lab.in_traffic.setup"
MONITOR_PROVIDER, MONITOR_FILE = "hdsim_agents_lab.monitor.live", "monitor.npz"
DIRECTOR_PROVIDER = "hdsim_agents_lab.director.search"


def lab_hooks(settings: EpisodeSettings, llm_session: LlmSession, features: Sequence[Floats | None] = ()) -> list[Hook]:
    """They go after the hooks that add drivers. Raises `InputError` for settings that cannot work."""
    hooks = []
    if settings.peers is not None or settings.uncertainty is not None:
        hooks += import_module(PROVIDER).hooks(settings, llm_session.model)
    if settings.monitor is not None:
        hooks += import_module(MONITOR_PROVIDER).hooks(settings, features)
    return hooks


def open_director(folder: str | os.PathLike[str] | None) -> Any:
    return import_module(DIRECTOR_PROVIDER).open_director(folder)


def monitor_file(given: str) -> Path:
    """People name either the folder or the file in it."""
    path = Path(given).expanduser()
    return path if path.is_file() else path / MONITOR_FILE


def monitor_summary(settings: EpisodeSettings, events: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """For episode.json: when the alarm and the stack's first collision came, if they did."""
    if settings.monitor is None:
        return {}
    firsts = {event["kind"]: event["t"] for event in reversed(events) if event["actors"][:1] == [EGO_ID]}
    return {"monitor": {"alarm_t": firsts.get("alarm"), "impact_t": firsts.get("collision")}}
