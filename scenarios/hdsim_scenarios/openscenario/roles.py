"""Decides who moves each entity: the stack, one of hdsim's drivers, or the storyboard."""

from pathlib import Path
from typing import NamedTuple

from hdsim.engine.bodies import Body
from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError, suggest
from hdsim.roads.load import load_map
from hdsim_drivers.styles.library import parse_style
from hdsim_drivers.styles.style import is_style_file
from hdsim_scenarios.openscenario.entities import Entity
from hdsim_scenarios.openscenario.rehearsal import Rehearsal, route_of
from hdsim_scenarios.openscenario.stage import Stage
from hdsim_scenarios.openscenario.storyboard import Storyboard
from hdsim_sim.ego import ego_body
from hdsim_sim.settings import SCRIPT, EpisodeSettings

STACK = "stack"
EGO_NAMES = ("ego", "hero", "ego_vehicle", "egovehicle", "vut")


class Role(NamedTuple):
    id: int
    body: Body
    by: str  # STACK, SCRIPT, or a driver's style
    waits: bool = False  # until the file activates its controller, it is scripted
    way: tuple[int, ...] = ()  # the lanes for its driver


def _named(stage: Stage, flag: str, name: str) -> Entity:
    if name not in stage.entities:
        raise InputError(f"{flag} {name!r:.60} is not in '{stage.document.file.path}'. {suggest(name, stage.entities)}")
    return stage.entities[name]


def ego_of(stage: Stage, name: str | None) -> Entity:
    if name is not None:
        return _named(stage, "--ego", name)
    entities = list(stage.entities.values())
    named = [each for each in entities if each.name.lower() in EGO_NAMES]
    marked = [each for each in entities if each.properties.get("type") == "ego_vehicle"]
    if not (found := named or marked or [each for each in entities if each.type == "Vehicle"] or entities):
        raise stage.document.root.child("Entities").error("has no <ScenarioObject>")
    if len(found) > 1:
        stage.document.note(f"The ego is taken to be {found[0].name!r:.60}. --ego names another entity.")
    return found[0]


def _style(given: str, folder: Path) -> str:
    return str((folder / given).resolve()) if is_style_file(given) else parse_style(given)


def named_styles(stage: Stage, given: list[str]) -> dict[Entity, str]:
    """The style of each entity that `--driver` names."""
    styles = {}
    for entry in given:
        name, equals, style = map(str.strip, entry.rpartition("="))
        if not (equals and style):
            raise InputError(f"--driver {entry!r:.80}: should be ENTITY=STYLE, as in Target=distracted.")
        styles[_named(stage, "--driver", name)] = _style(style, Path())
    return styles


def _by_its_controller(storyboard: Storyboard, own: Entity, is_ego: bool) -> str:
    """A driver's style, or SCRIPT."""
    stage, controller = storyboard.stage, own.controllers[-1] if own.controllers else None
    if controller and controller.style:
        try:
            return _style(controller.style, controller.node.file.path.parent)
        except InputError as error:
            raise controller.node.error(f"has an unknown style: {error}") from None
    if stage.is_carla and not is_ego and storyboard.hands_over(own):
        return "normal"  # ScenarioRunner switches CARLA's autopilot on
    is_activated = storyboard.hands_over(own) or (own, True) in stage.switches
    if controller and controller.is_foreign and is_activated:
        if not is_ego:
            hint = f"`--driver {own.name:.60}=normal` puts one of hdsim's drivers in its place"
            raise controller.node.error(f"{controller.name!r:.60} is a program that hdsim does not have. {hint}")
        stage.document.note(f"The controller {controller.name!r:.60} is not run: the file's actions move the ego.")
    return SCRIPT


def _for_a_driver(role: Role, own: Entity, rehearsal: Rehearsal, settings: EpisodeSettings) -> Role:
    if own.body.kind == "obstacle":
        raise own.node.error(f"{own.name!r:.60} is an object, which nobody can drive")
    if own.type != "Vehicle":
        return role
    intent = rehearsal.intents[own.name]
    found = route_of(load_map(settings.map, settings.signals), intent, own.node.file.path)
    body = role.body._replace(max_speed=abs(intent.speed) or role.body.max_speed)
    return role._replace(body=body, way=tuple(found[0].lanes.tolist()) if found and found[1] else ())


def roles_of(rehearsed: Storyboard, ego: Entity, rehearsal: Rehearsal, settings: EpisodeSettings) -> dict[str, Role]:
    """By name, the ego's first. After a rehearsal, a storyboard knows the controllers that its actions assign."""
    named, roles = named_styles(rehearsed.stage, settings.driver), {}
    for number, own in enumerate(dict.fromkeys([ego, *rehearsed.stage.entities.values()]), EGO_ID):
        body = own.body._replace(kind="ego") if own is ego and own.type == "Vehicle" else own.body
        if own is ego and settings.stack != SCRIPT:
            roles[own.name] = Role(number, ego_body(settings.ego), STACK, rehearsed.hands_over(own))
            continue
        by = named.get(own) or _by_its_controller(rehearsed, own, own is ego)
        role = Role(number, body, by, rehearsed.hands_over(own))
        roles[own.name] = role if by == SCRIPT else _for_a_driver(role, own, rehearsal, settings)
    return roles
