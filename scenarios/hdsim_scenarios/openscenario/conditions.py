"""OpenSCENARIO's triggers: their conditions, with edges and delays."""

import cmath
import math
import operator
from collections import deque
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from hdsim.errors import suggest
from hdsim.roads.opendrive.coordinates import lane_beside
from hdsim.roads.opendrive.model import PAVED_TYPES
from hdsim_scenarios.openscenario import distances
from hdsim_scenarios.openscenario.distances import LONGITUDINAL, Metric, Target, distance, read_metric
from hdsim_scenarios.openscenario.document import RULES, TOLERANCE, Node, holds
from hdsim_scenarios.openscenario.entities import Entity
from hdsim_scenarios.openscenario.positions import read_position
from hdsim_scenarios.openscenario.shapes import turn
from hdsim_scenarios.openscenario.signals import normalised
from hdsim_scenarios.openscenario.stage import Stage

Test = Callable[[], bool]
EntityTest = Callable[[Entity], bool]

LONGEST_STOP = 3600.0  # s; a stop trigger that is later stands for "never"

STATES = ("standbyState", "runningState", "completeState")
TRANSITIONS = ("startTransition", "endTransition", "stopTransition", "skipTransition")
KINDS = ("story", "act", "maneuverGroup", "maneuver", "event", "action")

# By edge: the values, before and now, at which it is true.
_EDGES = {"none": (), "rising": ((False, True),), "falling": ((True, False),)}
_EDGES["risingOrFalling"] = _EDGES["rising"] + _EDGES["falling"]
_TYPES = {"vehicle": "Vehicle", "pedestrian": "Pedestrian", "miscellaneous": "MiscObject", "external": ""}
_CRITERION = "criteria_"  # how ScenarioRunner names a condition that is a criterion for passing, and stops nothing


class Condition:
    def __init__(self, stage: Stage, node: Node) -> None:
        self._stage, self._delay = stage, node.amount("delay", 0.0)
        edge = node.word("conditionEdge", _EDGES, "none")
        self._edges = () if stage.is_carla else _EDGES[edge]  # ScenarioRunner takes no notice of edges
        self.triggering: list[Entity] = []
        if (kind := node.choice()).tag == "ByEntityCondition":
            self._test = self._by_entity(kind)
        elif kind.tag == "ByValueCondition":
            self._test = _reader(inner := kind.choice(), _BY_VALUE)(stage, inner)
        else:
            raise kind.unsupported()
        self.reset()

    def _by_entity(self, node: Node) -> Test:
        who, inner = node.child("TriggeringEntities"), node.child("EntityCondition").choice()
        entities, needs_all = (
            list(map(self._stage.entity, who.children("EntityRef"))),
            who.word("triggeringEntitiesRule", ("any", "all")) == "all",
        )
        test = _reader(inner, _BY_ENTITY)(self._stage, inner)

        def by_entity() -> bool:
            found = [each for each in entities if each.is_present and test(each)]
            self.triggering = found or self.triggering
            return bool(found) and (len(found) == len(entities) or not needs_all)

        return by_entity

    def reset(self) -> None:
        self._last: bool | None = None
        self._changes = deque([(-math.inf, False)])  # the delay line: times, and the value from each on

    def evaluate(self) -> bool:
        now = bool(self._last and self._stage.is_carla) or self._test()  # in ScenarioRunner, what was true stays so
        value, self._last = (self._last, now) in self._edges if self._edges else now, now
        if not self._delay:
            return value
        if value != self._changes[-1][1]:
            self._changes.append((self._stage.t, value))
        while len(self._changes) > 1 and self._changes[1][0] <= self._stage.t - self._delay + TOLERANCE:
            self._changes.popleft()
        return self._changes[0][1]


class Trigger:
    """True when all conditions of any group are. Every condition is evaluated in every step, to keep its history."""

    def __init__(self, stage: Stage, node: Node | None) -> None:
        groups = [group.children("Condition") for group in node.children("ConditionGroup")] if node else []
        kept = ([Condition(stage, each) for each in group if not _is_criterion(stage, each)] for group in groups)
        self.groups = list(filter(None, kept))

    def __bool__(self) -> bool:
        return bool(self.groups)

    @property
    def triggering(self) -> list[Entity]:
        return [entity for group in self.groups for each in group for entity in each.triggering]

    def evaluate(self) -> bool:
        return True in [False not in [each.evaluate() for each in group] for group in self.groups]

    def reset(self) -> None:
        for group in self.groups:
            for each in group:
                each.reset()


def _is_criterion(stage: Stage, node: Node) -> bool:
    if not (name := node.element.get("name", "")).startswith(_CRITERION) or not stage.is_carla:
        return False
    if name == f"{_CRITERION}CollisionTest":
        stage.criteria.append("collisions == 0")
    elif name == f"{_CRITERION}DrivenDistanceTest":
        stage.criteria.append(f"distance >= {node.child('ByValueCondition/ParameterCondition').number('value'):f}")
    else:
        stage.document.note(
            "Of ScenarioRunner's criteria, CollisionTest and DrivenDistanceTest are conditions for passing. "
            "For the others, see hdsim's own violations."
        )
    node.ignore()
    return True


def _reader(node: Node, readers: dict[str, Any]) -> Any:
    if node.tag not in readers:
        raise node.unsupported()
    return readers[node.tag]


def _rule(node: Node) -> Callable[[float], bool]:
    signs, limit = RULES[node.word("rule", RULES)], node.number("value", low=-math.inf, high=math.inf)
    return lambda value: (value > limit + TOLERANCE) - (value < limit - TOLERANCE) in signs


# By value.


def _time(stage: Stage, node: Node) -> Test:
    if not stage.reading:
        stage.stop_time = max(stage.stop_time, min(node.number("value", low=-math.inf, high=math.inf), LONGEST_STOP))
    rule, limit = _rule(node), node.amount("value") if node.text("rule") == "equalTo" else math.nan
    return lambda: rule(stage.t) or limit < stage.t < limit + stage.dt - TOLERANCE  # a step may not fall on it


def _value(stage: Stage, node: Node) -> Test:
    kind = node.tag.removesuffix("Condition")
    name, rule = stage.declared(node, kind), node.word("rule", RULES)
    limit = node.value("value") if stage.types[kind][name] != "boolean" else node.flag("value")
    return lambda: holds(stage.values[kind][name], rule, limit)


def _state(stage: Stage, node: Node) -> Test:
    kind, name = node.word("storyboardElementType", KINDS), node.text("storyboardElementRef")
    state, found, seen = node.word("state", STATES + TRANSITIONS), list[Any](), 0
    context = stage.reading.split("::")  # a name that is not unique means the nearest, as in a catalog's maneuver

    def shared(element: Any) -> int:
        return sum(takewhile(bool, map(operator.eq, element.full_name.split("::"), context)))

    def find() -> None:
        elements = stage.elements.get(kind, [])
        found.extend(each for each in elements if f"::{each.full_name}".endswith(f"::{name}"))
        if not found:
            known = suggest(name, dict.fromkeys(each.name for each in elements))
            raise node.error(f"names the {kind} {name!r:.60}, which is not there. {known:.600}")
        nearest = max(map(shared, found))
        found[:] = [each for each in found if shared(each) == nearest]
        if len(found) > 1:
            stage.document.note(
                f"{node.where} names {name!r:.60}, of which there are {len(found)}. Any of them counts."
            )

    def has_passed() -> bool:
        nonlocal seen
        before, seen = seen, sum(each.transitions[state] for each in found)
        return seen > before

    stage.when_read.append(find)
    return has_passed if state in TRANSITIONS else lambda: any(each.state == state for each in found)


def _signal(stage: Stage, node: Node) -> Test:
    signal, state = stage.signals.signal(node, "name"), normalised(node.text("state"))

    def check() -> None:
        if signal not in stage.signals.set_by_the_file:
            raise node.unsupported(" for a signal that the file never sets")

    stage.when_read.append(check)
    return lambda: stage.signals.states.get(signal) == state


def _phase(stage: Stage, node: Node) -> Test:
    controller, phase = stage.signals.phase(node)
    return lambda: controller.phase is phase


# By entity.


def _target(stage: Stage, node: Node) -> Callable[[], Target | None]:
    """The entity or the position that a condition is about; None while that entity is absent."""
    inner = node.optional("TimeToCollisionConditionTarget")
    if position := (inner or node).optional("Position"):
        return read_position(stage, position)
    other = stage.entity(inner.child("EntityRef") if inner else node)
    return lambda: other if other.is_present else None


def _distance(stage: Stage, node: Node) -> EntityTest:
    target, metric, rule = _target(stage, node), read_metric(node), _rule(node)
    return lambda own: (other := target()) is not None and rule(abs(distance(stage, own, other, metric)))


def _seconds(stage: Stage, node: Node) -> EntityTest:
    target, metric, rule = _target(stage, node), read_metric(node), _rule(node)

    def test(own: Entity) -> bool:
        if (other := target()) is None:
            return False
        speed = own.speed if node.tag == "TimeHeadwayCondition" else distances.closing_speed(stage, own, other, metric)
        seconds = distance(stage, own, other, metric) / speed if abs(speed) > TOLERANCE else -1.0
        return seconds >= 0.0 and rule(seconds)

    return test


def _reached(stage: Stage, node: Node) -> EntityTest:
    position, tolerance = read_position(stage, node.child("Position")), node.amount("tolerance")
    return lambda own: abs(own.position - position().position) < tolerance


def _component(node: Node, whole: Callable[[Entity], float]) -> Callable[[Entity, complex], float]:
    """Picks the `direction` of a vector in an entity's frame, if the condition names one."""
    direction = node.word("direction", (LONGITUDINAL, "lateral", "vertical"), "")
    axis = {LONGITUDINAL: 1.0, "lateral": -1j}.get(direction, 0.0)
    return lambda own, vector: (vector / own.facing * axis).real if direction else whole(own)


def _speed(stage: Stage, node: Node) -> EntityTest:
    rule, component = _rule(node), _component(node, lambda own: own.speed)
    return lambda own: rule(component(own, own.velocity))


def _acceleration(stage: Stage, node: Node) -> EntityTest:
    rule, component = _rule(node), _component(node, lambda own: abs(own.accel))
    return lambda own: rule(component(own, own.accel))


def _relative_speed(stage: Stage, node: Node) -> EntityTest:
    other, rule = stage.entity(node), _rule(node)
    component = _component(node, lambda own: own.speed - other.speed)
    return lambda own: other.is_present and rule(component(own, own.velocity - other.velocity))


def _collision(stage: Stage, node: Node) -> EntityTest:
    if (inner := node.choice()).tag == "ByType":
        kind = _TYPES[inner.word("type" if inner.has("type") else "objectType", _TYPES)]
        others = [each for each in stage.entities.values() if each.type == kind]
    else:
        others = [stage.entity(inner)]
    return lambda own: any(each is not own and each.is_present and distances.touch(own, each) for each in others)


def _angle(stage: Stage, node: Node) -> EntityTest:
    if node.word("angleType", ("heading", "pitch", "roll")) != "heading":
        raise node.unsupported(" for pitch or roll")
    angle, tolerance = node.number("angle"), node.amount("angleTolerance")
    other = stage.entity(node) if node.tag == "RelativeAngleCondition" else None
    system = node.word("coordinateSystem", distances.SYSTEMS, "world")

    def test(own: Entity) -> bool:
        origin = other.heading if other else own.place.pose()[2] if system in ("road", "lane", "trajectory") else 0.0
        return abs(turn(own.heading - origin - angle)) <= tolerance

    return test


def _off_road(stage: Stage, node: Node) -> EntityTest:
    duration, since = node.amount("duration"), dict[Entity, float]()

    def test(own: Entity) -> bool:
        place = own.place
        lane, outside = place.frame.lane_at(place.s, place.t)
        if lane.type in PAVED_TYPES and not outside and cmath.isclose(place.pose()[0], own.position, abs_tol=0.1):
            since.pop(own, None)
            return False
        return stage.t - since.setdefault(own, stage.t) > duration - TOLERANCE

    return test


def _clearance(stage: Stage, node: Node) -> EntityTest:
    ahead, behind = node.amount("distanceForward", 0.0), node.amount("distanceBackward", 0.0)
    metric, opposite = Metric(LONGITUDINAL, "road", node.flag("freeSpace", False)), node.flag("oppositeLanes", False)
    others = list(map(stage.entity, node.children("EntityRef"))) or list(stage.entities.values())
    ranges = [
        (each.whole("from", -20, -20, 20), each.whole("to", 20, -20, 20)) for each in node.children("RelativeLaneRange")
    ]
    counts = [count for low, high in ranges or [(-20, 20)] for count in range(min(low, high), max(low, high) + 1)]

    def is_in_the_way(own: Entity, other: Entity) -> bool:
        if (
            other is own
            or not other.is_present
            or not (found := stage.roads.between(own.place, own.direction, other.place))
        ):
            return False
        lane = other.lane * found[1] * own.direction  # as it would be numbered on the entity's own road
        is_beside = any(lane_beside(own.lane, count * own.direction) == lane for count in counts)
        return (
            is_beside and (opposite or lane * own.lane > 0) and -behind <= distance(stage, own, other, metric) <= ahead
        )

    def has_lanes(own: Entity) -> bool:
        wanted = [lane_beside(own.lane, count * own.direction) for count in counts] if ranges else []
        return all(own.place.frame.lane(own.place.s, lane) and (opposite or lane * own.lane > 0) for lane in wanted)

    return lambda own: has_lanes(own) and not any(is_in_the_way(own, other) for other in others)


def _at_least(
    name: str, measure: Callable[[Entity], float], margin: float = -TOLERANCE
) -> Callable[[Stage, Node], EntityTest]:
    def read(stage: Stage, node: Node) -> EntityTest:
        least = node.amount(name) + margin
        return lambda own: measure(own) > least

    return read


_BY_VALUE: dict[str, Callable[[Stage, Node], Test]] = {
    "SimulationTimeCondition": _time,
    "ParameterCondition": _value,
    "VariableCondition": _value,
    "StoryboardElementStateCondition": _state,
    "TrafficSignalCondition": _signal,
    "TrafficSignalControllerCondition": _phase,
}
_BY_ENTITY: dict[str, Callable[[Stage, Node], EntityTest]] = {
    "DistanceCondition": _distance,
    "RelativeDistanceCondition": _distance,
    "TimeHeadwayCondition": _seconds,
    "TimeToCollisionCondition": _seconds,
    "ReachPositionCondition": _reached,
    "SpeedCondition": _speed,
    "RelativeSpeedCondition": _relative_speed,
    "AccelerationCondition": _acceleration,
    "CollisionCondition": _collision,
    "AngleCondition": _angle,
    "RelativeAngleCondition": _angle,
    "OffroadCondition": _off_road,
    "RelativeClearanceCondition": _clearance,
    "StandStillCondition": _at_least("duration", lambda own: own.standing, TOLERANCE),
    "EndOfRoadCondition": _at_least("duration", lambda own: own.at_the_end),
    "TraveledDistanceCondition": _at_least("value", lambda own: own.travelled),
}
