"""The collisions among an episode's events."""

from typing import Any

from hdsim.engine.kinds import EGO_ID
from hdsim_sim.record import EpisodeRecord

Event = dict[str, Any]


def all_collisions(episode: EpisodeRecord) -> list[Event]:
    return [event for event in episode.events if event["kind"] == "collision"]


def stack_collisions(episode: EpisodeRecord) -> list[Event]:
    return [event for event in all_collisions(episode) if episode.route and EGO_ID in event["actors"]]
