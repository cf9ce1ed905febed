"""Reads any action. Those that take effect at once are carried out here."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from hdsim.roads.tables import LEFT, RIGHT
from hdsim_scenarios.openscenario import lateral, longitudinal
from hdsim_scenarios.openscenario.document import Node
from hdsim_scenarios.openscenario.entities import Controller, Entity
from hdsim_scenarios.openscenario.environment import read_environment
from hdsim_scenarios.openscenario.following import follow_trajectory
from hdsim_scenarios.openscenario.positions import read_position, read_route, way_through
from hdsim_scenarios.openscenario.stage import Stage
from hdsim_scenarios.openscenario.transitions import Behaviour

SPEED, STEERING = "speed", "steering"  # the domains. An action stops the one that was running in its own

# Elements that only group others.
_GROUPS = {"PrivateAction", "GlobalAction", "LongitudinalAction", "LateralAction", "RoutingAction", "AppearanceAction"}
_GROUPS |= {"InfrastructureAction", "TrafficSignalAction"}
_INDICATORS = {"indicatorLeft": LEFT, "indicatorRight": RIGHT}


class PrivateAction(NamedTuple):
    node: Node
    behaviour: Behaviour
    domains: tuple[str, ...] = ()
    needs_script: bool = False  # it is left out for an entity that the stack or a driver moves
    activates: bool = False  # it hands the entity to its controller


GlobalAction = Callable[[], None]


def _innermost(node: Node) -> Node:
    while node.tag in _GROUPS:
        node = node.choice()
    return node


def _at_once(effect: Callable[[Entity], object]) -> Behaviour:
    def behaviour(own: Entity) -> Iterator[None]:
        effect(own)
        yield

    return behaviour


def read_private(stage: Stage, node: Node) -> PrivateAction:
    node = _innermost(node)
    if node.tag in _MOTIONS:
        reader, domain = _MOTIONS[node.tag]
        return PrivateAction(node, reader(stage, node), (domain,), needs_script=True)
    match node.tag:
        case "FollowTrajectoryAction":
            behaviour, is_timed = follow_trajectory(stage, node)
            return PrivateAction(node, behaviour, (STEERING, SPEED) if is_timed else (STEERING,))
        case "TeleportAction":
            position = read_position(stage, node.child("Position"))
            return PrivateAction(node, _at_once(lambda own: own.teleport(position())), needs_script=True)
        case "AssignRouteAction":
            route = read_route(stage, node.choice("Route"))
            return PrivateAction(node, _at_once(lambda own: own.take(route().legs)))
        case "AcquirePositionAction":
            goal = read_position(stage, node.child("Position"))
            return PrivateAction(
                node,
                _at_once(lambda own: own.take(way_through(stage, node, [stage.placed(own, node).spot, goal()]).legs)),
            )
        case "ControllerAction" | "ActivateControllerAction":
            return _controller(stage, node)
        case "LightStateAction" if (lamp := node.optional("LightType/VehicleLight")) and (
            side := _INDICATORS.get(lamp.text("vehicleLightType"))
        ):
            is_on = node.child("LightState").text("mode") != "off"
            node.ignore()
            return PrivateAction(node, _at_once(lambda own: own.indicate(side, is_on)))
        case "VisibilityAction" if not (node.flag("sensors") and node.flag("traffic")):
            raise node.unsupported(" where it hides somebody from sensors or traffic")
        case "LightStateAction" | "AnimationAction" | "VisibilityAction":
            node.ignore(noted=True)
            return PrivateAction(node, _at_once(lambda own: None))
    raise node.unsupported()


def _controller(stage: Stage, node: Node) -> PrivateAction:
    if override := node.optional("OverrideControllerValueAction"):
        for each in (each for each in override.children() if each.flag("active")):
            raise each.unsupported(" as an override of a controller's value")
        override.ignore()
    assigned = Controller(given.choice("Controller")) if (given := node.optional("AssignControllerAction")) else None
    domains = [given.flag(name) for name in ("activateLateral", "activateLongitudinal") if given and given.has(name)]
    if switch := node if node.tag == "ActivateControllerAction" else node.optional("ActivateControllerAction"):
        domains = [switch.flag(name) for name in ("lateral", "longitudinal") if switch.has(name)]
        switch.ignore()
    elif assigned and stage.is_carla:
        domains = [True]
    if any(domains) and not all(domains):
        stage.document.note(f"{node.where} hands over only the steering or the speed. Here both are handed over.")

    def switch_over(own: Entity) -> None:
        own.controllers += [assigned] if assigned else []
        if domains:
            stage.switches.append((own, any(domains)))

    return PrivateAction(node, _at_once(switch_over), activates=any(domains) and not (assigned and stage.is_carla))


def read_global(stage: Stage, node: Node) -> GlobalAction:
    node = _innermost(node)
    match node.tag:
        case "EnvironmentAction":
            environment = read_environment(node.choice("Environment"))
            return lambda: stage.environments.append((stage.t, environment))
        case "ParameterAction" | "VariableAction":
            return _assignment(stage, node)
        case "EntityAction" if inner := node.optional("AddEntityAction"):
            added, position = stage.entity(node), read_position(stage, inner.child("Position"))
            return lambda: added.teleport(position())
        case "EntityAction" if node.optional("DeleteEntityAction"):
            return stage.entity(node).delete
        case "TrafficSignalStateAction":
            setting = stage.signals.setting(node, "name")
            return lambda: stage.signals.show(setting)
        case "TrafficSignalControllerAction":
            controller, phase = stage.signals.phase(node)
            return lambda: stage.signals.go_to(controller, phase, stage.t)
        case "TrafficAction":
            raise node.error("is not supported. Leave it out, and surround the test with --vehicles and --traffic")
    raise node.unsupported()


def _assignment(stage: Stage, node: Node) -> GlobalAction:
    kind, inner = node.tag.removesuffix("Action"), node.choice()
    name, values = stage.declared(node, kind), stage.values[kind]
    if inner.tag == "SetAction":
        value = node.typed(inner.value("value"), stage.types[kind][name])
        return lambda: values.update({name: value})
    rule = inner.child("Rule").choice()
    amount, is_factor = rule.number("value"), rule.tag == "MultiplyByValue"
    if rule.tag not in ("AddValue", "MultiplyByValue") or not isinstance(values[name], float):
        raise rule.error("should add to a number, or multiply it")
    return lambda: values.update(
        {name: min(max(float(values[name]) * amount if is_factor else float(values[name]) + amount, -1e300), 1e300)}
    )


_MOTIONS: dict[str, tuple[Callable[[Stage, Node], Behaviour], str]] = {
    "SpeedAction": (longitudinal.speed, SPEED),
    "SpeedProfileAction": (longitudinal.speed_profile, SPEED),
    "LongitudinalDistanceAction": (longitudinal.keep_distance, SPEED),
    "SynchronizeAction": (longitudinal.synchronise, SPEED),
    "LaneChangeAction": (lateral.change_lane, STEERING),
    "LaneOffsetAction": (lateral.offset_in_lane, STEERING),
    "LateralDistanceAction": (lateral.keep_distance, STEERING),
}
