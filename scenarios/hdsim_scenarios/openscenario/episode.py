"""Sets an OpenSCENARIO file up as an episode: its first state, the ego's route, the traffic and the player."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.library import library_program
from hdsim_drivers.styles.style import is_style_file, read_style
from hdsim_scenarios.openscenario.document import Document
from hdsim_scenarios.openscenario.entities import Entity
from hdsim_scenarios.openscenario.player import Player
from hdsim_scenarios.openscenario.rehearsal import Intent, along_its_lane, rehearse, route_of
from hdsim_scenarios.openscenario.roles import STACK, ego_of, roles_of
from hdsim_scenarios.openscenario.storyboard import Storyboard, read_storyboard
from hdsim_scenarios.placement.actor_placement import background
from hdsim_sim.hooks import Hook, Lapses
from hdsim_sim.settings import SCRIPT, EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.actor_sampler import FIRST_PARKED_ID
from hdsim_sim.traffic.parked import check_parking
from hdsim_sim.traffic.pedestrian_spawner import check_sidewalks
from hdsim_sim.traffic.vehicle_spawner import check_vehicle_capacity
from hdsim_sim.user_stack import keeps_to_lanes

ENDLESS = 120.0  # s of an episode whose storyboard does not end by itself
SLOWER, SPARE = 3.0, 60.0  # a stack may take so many times as long as the script does, plus these s


def _ego_route(ego: Entity, intent: Intent, settings: EpisodeSettings, started: Callable[[], Storyboard]) -> Route:
    road_map, source = load_map(settings.map, settings.signals), ego.node.file.path
    if (found := route_of(road_map, intent, source)) is None and settings.stack == SCRIPT:
        line = np.add(intent.path[0], [[0.0, 0.0, 0.0], [10.0, 0.0, 0.0]])  # nobody goes by it
        found = route_of(road_map, intent._replace(path=line), source)
    if found is None:
        raise ego.node.error(f"{ego.name!r:.60} has no road ahead of it, so a stack has no route")
    if found[1] or intent.speed < 0.0 or not keeps_to_lanes(settings):
        return found[0]
    why = f"--stack {settings.stack} drives only along lanes"
    found = route_of(road_map, along_its_lane(started().stage.entities[ego.name], intent), source)
    if not (found and found[1]):
        raise ego.node.error(f"{ego.name!r:.60} starts off the lanes or against them, and {why}")
    note = f"The path of {ego.name!r:.60} leaves the lanes, and {why}, so it keeps to its own."
    return replace(found[0], notes=(note,))


def _programs(styles: set[str]) -> dict[str, Program]:
    return {
        each: read_style(Path(each)).program if is_style_file(each) else library_program(each)
        for each in sorted(styles)
    }


def episode_of(
    read: Callable[[], Document], settings: EpisodeSettings, about: Mapping[str, Any], notes: list[str]
) -> EpisodeSpec:
    """`read` reads the file anew, since playing a storyboard uses it up."""
    rehearsed = read_storyboard(read(), settings.map, settings.signals)
    stage = rehearsed.stage
    stage.document.check_all_used()
    ego = ego_of(stage, settings.ego_entity)
    may_drive = [
        own.name
        for own in stage.entities.values()
        if own is ego or own.controllers or settings.driver or stage.is_carla
    ]
    rehearsal = rehearse(rehearsed, may_drive, settings.duration)
    roles = roles_of(rehearsed, ego, rehearsal, settings)
    notes = [*notes, *stage.document.notes]
    if settings.weather != "clear" and stage.environments and stage.environments[0][1].weather == settings.weather:
        notes.append(f"An <Environment> is taken to be hdsim's `{settings.weather}`, with its visibility and grip.")

    def started() -> Storyboard:
        storyboard = read_storyboard(read(), settings.map, settings.signals)
        storyboard.stage.document.notes = dict.fromkeys(notes)
        storyboard.start()
        return storyboard

    unused = [started()]
    if not (entities := unused[0].stage.entities)[ego.name].is_present:
        raise ego.node.error(f"{ego.name!r:.60} is the ego, and has no position at the start")
    entries = [
        Enter(0, role.id, role.body, entities[name].pose, None)
        for name, role in roles.items()
        if entities[name].is_present
    ]
    route = _ego_route(ego, rehearsal.intents[ego.name], settings, started)
    traffic = _traffic(settings, route, entries, len(roles))
    styles = {role.by for role in roles.values()} - {STACK, SCRIPT} | {each.style for each in traffic if each.style}

    def hooks(simulation: Simulation) -> list[Hook]:
        player = Player(unused.pop() if unused else started(), roles, rehearsal.intents[ego.name].distance)
        player.start(simulation)
        return [player, Lapses()] if styles else [player]

    usual = max(ENDLESS, stage.stop_time + SPARE) if rehearsal.seconds is None else SLOWER * rehearsal.seconds + SPARE
    duration = settings.duration or usual
    settings = settings.model_copy(update={"vehicles": settings.vehicles + len(roles) - 1, "duration": duration})
    about = {**about, "entities": {name: role.by for name, role in roles.items()}}
    return EpisodeSpec(settings, route, (*entries, *traffic), _programs(styles), hooks, scenario=about)


def _traffic(settings: EpisodeSettings, route: Route, entries: list[Enter], first_id: int) -> list[Enter]:
    if not (settings.vehicles or settings.pedestrians or settings.parked):
        return []
    road_map = load_map(settings.map, settings.signals)
    check_sidewalks(road_map, settings)
    check_parking(road_map, settings, True)
    check_vehicle_capacity(road_map, settings)
    traffic, shift = background(road_map, route, settings, entries), first_id - len(entries)
    return [replace(each, actor=each.actor + shift * (each.actor < FIRST_PARKED_ID)) for each in traffic]
