"""Puts the scenario together and saves it."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pyarrow.parquet import read_metadata
from scenariogeneration import xosc

from hdsim.errors import InputError
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim_sim.console import say
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.timeline import Enter
from hdsim_viewer.export.openscenario.entities import EGO_NAME, entity_of
from hdsim_viewer.export.openscenario.motion import COLUMNS, Cue, Motion, route_action
from hdsim_viewer.export.openscenario.surroundings import (
    environment_action,
    invented_lights,
    light_cues,
    map_file_name,
    write_map,
)

MINOR_VERSION = 3  # the first whose schema lets one of a vehicle's lights be named
MAX_ROWS = 1_000_000  # each is a vertex, and takes about 1.5 kB of memory
EARLY = 1e-6  # s by which a trigger leads, as a player's clock is a sum of rounded steps


def write_openscenario(episode: SavedEpisode, path: Path, free_ego: bool) -> None:
    """The map is saved in the same folder."""
    if free_ego and episode.route is None:
        raise InputError(f"--free-ego needs an episode with a stack, and '{episode.folder}' is of traffic alone.")
    root = _scenario(episode, free_ego).get_element()
    for action in root.iter("LightStateAction"):  # scenariogeneration 0.16 has its parts in the wrong order
        action[:] = sorted(action, key=lambda part: part.tag != "LightType")
    ElementTree.indent(root, " ")
    for vertex in root.iter("Vertex"):  # a line each
        vertex.text = vertex[0].text = vertex[0].tail = vertex[0][0].tail = None
    ElementTree.ElementTree(root).write(path, encoding="UTF-8", xml_declaration=True)
    write_map(episode.road_map, path.parent)
    if invented := invented_lights(episode.road_map):
        say(f"{len(invented)} of the episode's traffic lights are not in the map's file, so the scenario lacks them.")


def _scenario(episode: SavedEpisode, free_ego: bool) -> Any:
    settings, end = episode.settings, episode.summary["simulated_s"]
    entities, init, groups = xosc.Entities(), xosc.Init(), []
    init.add_global_action(environment_action(settings.weather))
    for motion in _motions(episode):
        entities.add_scenario_object(motion.name, entity_of(motion.entry))
        if motion.first == 0.0:
            init.add_init_action(motion.name, xosc.TeleportAction(motion.start()))
            if motion.entry.body.kind != "obstacle":
                init.add_init_action(motion.name, motion.initial_speed())
        if free_ego and motion.name == EGO_NAME and episode.route:
            init.add_init_action(motion.name, route_action(episode.road_map, episode.route))
        elif cues := list(motion.cues(end, settings.dt)):
            groups.append(_group(motion.name, cues, [motion.name]))
    lights = list(light_cues(episode))
    for action in (action for t, action in lights if t == 0.0):
        init.add_global_action(action)
    if changes := [(t, action) for t, action in lights if t > 0.0]:
        groups.append(_group("lights", changes, []))
    storyboard = xosc.StoryBoard(init, _from(end + 0.5 * settings.dt, "stop"))
    if groups:
        story, act = xosc.Story("episode"), xosc.Act("recording", _from(0.0))
        for group in groups:
            act.add_maneuver_group(group)
        storyboard.add_story(story.add_act(act))
    title, roads = f"An episode of hdsim with seed {settings.seed}", xosc.RoadNetwork(map_file_name(episode.road_map))
    return xosc.Scenario(
        title, "hdsim", xosc.ParameterDeclarations(), entities, storyboard, roads, xosc.Catalog(), MINOR_VERSION
    )


def _motions(episode: SavedEpisode) -> list[Motion]:
    with episode.reading(TRAJECTORIES_FILE):
        if (count := read_metadata(episode.folder / TRAJECTORIES_FILE).num_rows) > MAX_ROWS:
            raise InputError(
                f"'{episode.folder}' has {count:,} positions, and the limit for OpenSCENARIO is {MAX_ROWS:,}. "
                "Run a shorter episode, or use --format csv."
            )
        entries = {done.actor: done for done in episode.timeline if isinstance(done, Enter)}
        table = episode.trajectories().sort_by([("id", "ascending"), ("t", "ascending")])
        actors, starts = np.unique(table["id"].to_numpy(), return_index=True)
        if strangers := set(actors.tolist()) - entries.keys():
            raise ValueError(f"it has the actor {min(strangers)}, who never enters in the timeline")
        parts = {name: np.split(table[name].to_numpy(), starts[1:]) for name in COLUMNS}
        return [
            Motion(entries[actor], {name: parts[name][number] for name in COLUMNS})
            for number, actor in enumerate(actors.tolist())
        ]


def _from(t: float, point: str = "start") -> Any:
    condition = xosc.SimulationTimeCondition(round(max(t - EARLY, 0.0), 9), xosc.Rule.greaterOrEqual)
    return xosc.ValueTrigger(f"from_{t:.9g}", 0.0, xosc.ConditionEdge.none, condition, point)


def _group(name: str, cues: Iterable[Cue], actors: list[str]) -> Any:
    """An event for each time at which something starts."""
    by_time = defaultdict(list)
    for t, action in cues:
        by_time[t].append(action)
    maneuver, group = xosc.Maneuver(f"{name}_maneuver"), xosc.ManeuverGroup(f"{name}_group")
    for t, actions in sorted(by_time.items()):
        event = xosc.Event(f"{name}_at_{t:.9g}", xosc.Priority.parallel)
        for number, action in enumerate(actions):
            event.add_action(f"{event.name}_{number}", action)
        event.add_trigger(_from(t))
        maneuver.add_event(event)
    group.add_maneuver(maneuver)
    for actor in actors:
        group.add_actor(actor)
    return group
