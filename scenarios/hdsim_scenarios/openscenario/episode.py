"""Sets an OpenSCENARIO file up as an episode: who moves each entity, the ego's vehicle and route, and the traffic."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError, suggest
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim_drivers.perception.program import Program
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_drivers.styles.library import library_program, parse_style
from hdsim_drivers.styles.style import is_style_file, read_style
from hdsim_scenarios.base import under_flags
from hdsim_scenarios.openscenario.document import Document
from hdsim_scenarios.openscenario.entities import Entity
from hdsim_scenarios.openscenario.player import STACK, Player, Role
from hdsim_scenarios.openscenario.rehearsal import Intent, Rehearsal, along_its_lane, rehearse, route_of
from hdsim_scenarios.openscenario.stage import Stage
from hdsim_scenarios.openscenario.storyboard import Storyboard
from hdsim_scenarios.placement.actor_placement import background
from hdsim_sim.ego import ego_body
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.hooks import Hook, Lapses
from hdsim_sim.settings import SCRIPT, EgoSettings, EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.actor_sampler import FIRST_PARKED_ID
from hdsim_sim.traffic.parked import check_parking
from hdsim_sim.traffic.pedestrian_spawner import check_sidewalks
from hdsim_sim.traffic.vehicle_spawner import check_vehicle_capacity, vehicle_capacity

EGO_NAMES = ("ego", "hero", "ego_vehicle", "egovehicle", "vut")
ENDLESS = 120.0  # s of an episode whose storyboard does not end by itself
SLOWER, SPARE = 3.0, 60.0  # a stack may take so many times as long as the script does, plus these s
USUAL_VEHICLES = 30  # with --traffic alone
UNLIMITED = 12.0  # m/s² and above, with which a file says that a vehicle's pedals set no limit


def read_storyboard(document: Document, source: str, signals: str) -> Storyboard:
    network = document.root.child("RoadNetwork")
    scenery = network.optional("SceneGraphFile")
    network.ignore("SceneGraphFile", noted=bool(scenery and scenery.element.get("filepath")))
    network.ignore("LogicFile", "UsedArea")
    return Storyboard(Stage(document, load_map(source, signals)))


def _ego_of(stage: Stage, name: str | None) -> Entity:
    entities = stage.entities
    if name is not None:
        if name not in entities:
            raise InputError(f"--ego {name!r:.60} is not in '{stage.document.file.path}'. {suggest(name, entities)}")
        return entities[name]
    named = [each for each in entities.values() if each.name.lower() in EGO_NAMES]
    marked = [each for each in entities.values() if each.properties.get("type") == "ego_vehicle"]
    vehicles = [each for each in entities.values() if each.type == "Vehicle"]
    if not (found := named or marked or vehicles or list(entities.values())):
        raise stage.document.root.child("Entities").error("has no <ScenarioObject>")
    if len(found) > 1:
        stage.document.note(f"The ego is taken to be {found[0].name!r:.60}. --ego names another entity.")
    return found[0]


def _styles(stage: Stage, given: list[str]) -> dict[Entity, str]:
    """The style of each entity that `--driver` names."""
    styles = {}
    for entry in given:
        name, equals, style = map(str.strip, entry.rpartition("="))
        if not (equals and style):
            raise InputError(f"--driver {entry!r:.80}: should be ENTITY=STYLE, as in Target=distracted.")
        if name not in stage.entities:
            raise InputError(
                f"--driver {name!r:.60} is not in '{stage.document.file.path}'. {suggest(name, stage.entities)}"
            )
        styles[stage.entities[name]] = str(Path(style).resolve()) if is_style_file(style) else parse_style(style)
    return styles


def _vehicle_flags(ego: Entity) -> dict[str, float]:
    """The file's vehicle, as near as the flags' bounds allow."""
    body, values = ego.body, {}
    for name in ("length", "width", "wheelbase", "max_speed", "max_accel", "max_brake"):
        limits = [
            getattr(each, key)
            for each in EgoSettings.model_fields[name].metadata
            for key in ("ge", "gt", "le")
            if hasattr(each, key)
        ]
        if not (name in ("max_accel", "max_brake") and getattr(body, name) >= UNLIMITED):
            values[f"ego_{name}"] = min(max(getattr(body, name), min(limits), 0.1), max(limits))
    return values | {"ego_wheelbase": min(values["ego_wheelbase"], values["ego_length"])}


def settings_of(document: Document, flags: Mapping[str, Any]) -> EpisodeSettings:
    """The file's settings, overridden by flags, among which is the map."""
    signals = str(flags.get("signals", "map")).lower()
    storyboard = read_storyboard(document, flags["map"], signals)
    stage, given = storyboard.stage, settings_from_flags({name: flags.get(name) for name in ("ego", "driver")})
    ego = _ego_of(stage, given.ego_entity)
    own: dict[str, Any] = {"signals": signals, "vehicles": 0, **_vehicle_flags(ego)}
    if "traffic" in flags or "fleet" in flags:
        own["vehicles"] = min(
            USUAL_VEHICLES, vehicle_capacity(load_map(flags["map"], signals), len(stage.entities)) // 2
        )
    storyboard.start()
    if stage.environments:
        environment = stage.environments[-1][1]
        own["weather"] = environment.weather
        if "weather" not in flags and environment.is_more_slippery_than(environment.weather):
            raise environment.node.unsupported(
                f" with a friction of {environment.friction:g}, unless --weather picks a preset"
            )
    if ego in _styles(stage, given.driver):
        if flags.get("stack", "basic") not in ("basic", SCRIPT):
            raise InputError(f"--driver gives the ego, {ego.name!r:.60}, to a driver, so --stack has nobody to drive.")
        flags = {**flags, "stack": SCRIPT}
    if "ego_length" in flags and "ego_wheelbase" not in flags:
        del own["ego_wheelbase"]
    return under_flags(own, flags)


def _movers(storyboard: Storyboard, ego: Entity, settings: EpisodeSettings) -> dict[Entity, str]:
    """Who moves each entity. The storyboard has been rehearsed, so that it knows the controllers that it assigns."""
    stage, movers = storyboard.stage, {}
    named = _styles(stage, settings.driver)
    activated = {own: node for own, is_on, node in stage.switches if is_on}
    for own in stage.entities.values():
        controller, style = own.controllers[-1] if own.controllers else None, named.get(own)
        if controller and controller.style and not style and (own is not ego or settings.stack == SCRIPT):
            path = controller.node.file.path.parent / controller.style
            try:
                style = str(path.resolve()) if is_style_file(controller.style) else parse_style(controller.style)
            except InputError as error:
                raise controller.node.error(f"has an unknown style: {error}") from None
        if stage.is_carla and own is not ego and storyboard.hands_over(own):
            style = style or "normal"  # ScenarioRunner switches CARLA's autopilot on
        if own is ego and settings.stack != SCRIPT:
            style = STACK
        elif style and own.body.kind == "obstacle":
            raise InputError(f"--driver {own.name!r:.60} is an object, which nobody can drive.")
        elif controller and controller.is_foreign and own in activated and not style:
            if own is not ego:
                hint = f". `--driver {own.name:.60}=normal` puts one of hdsim's drivers in its place"
                raise controller.node.error(f"{controller.name!r:.60} is a program that hdsim does not have{hint}")
            stage.document.note(f"The controller {controller.name!r:.60} is not run: the file's actions move the ego.")
        movers[own] = style or SCRIPT
    return movers


def _ego_route(ego: Entity, intent: Intent, settings: EpisodeSettings, started: Callable[[], Storyboard]) -> Route:
    road_map, source = load_map(settings.map, settings.signals), ego.node.file.path
    if (found := route_of(road_map, intent, source)) is None and settings.stack == SCRIPT:
        line = np.add(intent.path[0], [[0.0, 0.0, 0.0], [10.0, 0.0, 0.0]])  # nobody goes by it
        found = route_of(road_map, intent._replace(path=line), source)
    if found is None:
        raise ego.node.error(f"{ego.name!r:.60} has no road ahead of it, so a stack has no route")
    if found[1] or intent.speed < 0.0 or settings.stack not in BUILTIN_STACKS:
        return found[0]
    why = f"--stack {settings.stack} drives only along lanes"
    found = route_of(road_map, along_its_lane(started().stage.entities[ego.name], intent), source)
    if not (found and found[1]):
        raise ego.node.error(f"{ego.name!r:.60} starts off the lanes or against them, and {why}")
    return replace(
        found[0], notes=(f"The path of {ego.name!r:.60} leaves the lanes, and {why}, so it keeps to its own.",)
    )


def _roles(
    storyboard: Storyboard, ego: Entity, movers: dict[Entity, str], rehearsal: Rehearsal, settings: EpisodeSettings
) -> dict[str, Role]:
    roles, others = {}, [own for own in movers if own is not ego]
    for number, own in enumerate([ego, *others], EGO_ID):
        role = Role(number, own.body, movers[own], storyboard.hands_over(own))
        if role.by == STACK:
            role = role._replace(body=ego_body(settings.ego))
            if (
                own.type != "Vehicle"
                or _vehicle_flags(own)["ego_length"] != own.length
                or _vehicle_flags(own)["ego_width"] != own.width
            ):
                raise own.node.error(
                    f"{own.name!r:.60} cannot be the stack's: that is a vehicle of 2 to 12 by 0.8 to 2.6 m"
                )
        elif role.by != SCRIPT and own.type == "Vehicle":
            intent = rehearsal.intents[own.name]
            found = route_of(load_map(settings.map, settings.signals), intent, own.node.file.path)
            body = own.body._replace(max_speed=abs(intent.speed) or own.body.max_speed)
            role = role._replace(body=body, way=tuple(found[0].lanes.tolist()) if found and found[1] else ())
        roles[own.name] = (
            role._replace(body=role.body._replace(kind="ego")) if own is ego and own.type == "Vehicle" else role
        )
    return roles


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
    ego = _ego_of(stage, settings.ego_entity)
    may_drive = [
        own.name
        for own in stage.entities.values()
        if own is ego or own.controllers or settings.driver or stage.is_carla
    ]
    rehearsal = rehearse(rehearsed, may_drive, settings.duration)
    roles = _roles(rehearsed, ego, _movers(rehearsed, ego, settings), rehearsal, settings)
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
