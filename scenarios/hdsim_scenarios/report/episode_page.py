"""report.html for an episode that is not part of a campaign."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from hdsim.recording.episode import TRAJECTORIES_FILE, Episode
from hdsim_scenarios.flags import flag_values
from hdsim_scenarios.report.collisions import all_collisions, picture_collision, picture_map, stack_collisions
from hdsim_scenarios.report.facts import episode_facts, episode_notes
from hdsim_scenarios.report.pages import replay_command, write_page
from hdsim_scenarios.settings import EpisodeSettings

MAX_TRAFFIC_PICTURES = 24  # every collision of the stack is drawn, and this many of the others
SPEED_SAMPLES = 600


def write_episode_report(folder: Path, path: Path) -> None:
    episode = Episode(folder)
    summary, collisions = episode.summary, all_collisions(episode)
    own = stack_collisions(episode)
    drawn = own + [event for event in collisions if event not in own][:MAX_TRAFFIC_PICTURES]
    context = {
        "summary": summary,
        "facts": episode_facts(summary),
        "notes": episode_notes([summary], episode.route),
        "flags": flag_values(EpisodeSettings(**summary["settings"])),
        "overview": picture_map(episode.road_map, [episode.route] if episode.route else [], dict(enumerate(drawn, 1))),
        "pictures": [picture_collision(episode, event) for event in drawn],
        "collision_count": len(collisions),
        "own_count": len(own),
        "event_counts": Counter(event["kind"] for event in episode.events),
        "speeds": _speeds(episode),
        "replay": replay_command(folder),
    }
    write_page(path, __package__, "episode.html", context)


def _speeds(episode: Episode) -> dict[str, Any]:
    """Mean speeds over equal stretches of time, and the ticks of a chart that holds them."""
    duration = max(episode.summary["simulated_s"], 1.0)
    sums, counts = np.zeros((2, 2 * SPEED_SAMPLES))
    for batch in ParquetFile(episode.folder / TRAJECTORIES_FILE).iter_batches(columns=["t", "kind", "speed"]):
        vehicles = batch.filter(pc.invert(pc.is_in(batch["kind"], pa.array(["pedestrian", "obstacle"]))))
        stretch = np.minimum(vehicles["t"].to_numpy() / duration * SPEED_SAMPLES, SPEED_SAMPLES - 1).astype(np.int64)
        bins = stretch + SPEED_SAMPLES * pc.equal(vehicles["kind"], "ego").to_numpy(zero_copy_only=False)
        sums += np.bincount(bins, np.abs(vehicles["speed"].to_numpy()), len(sums))
        counts += np.bincount(bins, minlength=len(sums))
    times = (np.arange(SPEED_SAMPLES) + 0.5) * duration / SPEED_SAMPLES
    means, filled = (sums / np.maximum(counts, 1)).reshape(2, -1), counts.reshape(2, -1) > 0
    lines = {
        role: np.column_stack([times, speeds])[kept].tolist()
        for role, speeds, kept in zip(("traffic", "stack"), means, filled, strict=True)
        if kept.any()
    }
    top = 5 * math.floor(means.max() / 5 + 1)
    return {"lines": lines, "duration": duration, "top": top, "times": _ticks(duration), "levels": _ticks(top)}


def _ticks(end: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(end / 4))
    step = min(power * factor for factor in (1, 2, 5, 10) if end / (power * factor) <= 7)
    return np.arange(0, end * 1.0001, step).tolist()
