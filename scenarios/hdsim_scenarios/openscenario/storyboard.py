"""The storyboard's state machine: stories, acts, maneuver groups, maneuvers, events and actions.

A step evaluates the triggers, runs the actions, and then moves whom no action has moved.
"""

from collections import Counter
from collections.abc import Generator, Iterator
from typing import cast

from hdsim.roads.load import load_map
from hdsim_scenarios.openscenario.actions import GlobalAction, PrivateAction, read_global, read_private
from hdsim_scenarios.openscenario.conditions import Trigger
from hdsim_scenarios.openscenario.document import Document, Node
from hdsim_scenarios.openscenario.entities import Entity
from hdsim_scenarios.openscenario.stage import Stage

MAX_ELEMENTS = 50_000

WAITING, STANDBY, RUNNING, COMPLETE = "", "standbyState", "runningState", "completeState"  # it waits for its parent
_PRIORITIES = ("override", "overwrite", "parallel", "skip")
_CHILDREN = {"Story": "Act", "Act": "ManeuverGroup", "Maneuver": "Event"}


class Element:
    def __init__(self, stage: Stage, node: Node, parent: "Element | None") -> None:
        self.stage, self.node, self.parent, self.name = stage, node, parent, node.text("name", "")
        self.full_name: str = f"{parent.full_name}::{self.name}" if parent else self.name
        self.state, self.transitions, self._runs = WAITING, Counter[str](), 0
        stage.elements.setdefault(node.tag[0].lower() + node.tag[1:], []).append(self)
        if sum(map(len, stage.elements.values())) > MAX_ELEMENTS:
            raise node.error(f"is past the limit of {MAX_ELEMENTS:,} elements in a storyboard")
        is_act, is_event, is_group = (node.tag == tag for tag in ("Act", "Event", "ManeuverGroup"))
        stage.reading = self.full_name
        self.start_trigger = Trigger(stage, node.optional("StartTrigger") if is_act or is_event else None)
        self._stop_trigger = Trigger(stage, node.optional("StopTrigger") if is_act else None)
        self._most_runs = node.whole("maximumExecutionCount", 1, 0, 2**32) if is_event or is_group else 1
        self._priority = node.word("priority", _PRIORITIES, "parallel") if is_event else "parallel"
        self._actors: list[Entity] = parent._actors if parent else []
        self._act: Element | None = self if is_act else parent and parent._act
        self._takes_triggering: bool = bool(parent and parent._takes_triggering)
        if is_group:
            actors = node.child("Actors")
            self._actors = list(map(stage.entity, actors.children("EntityRef")))
            self._takes_triggering = actors.flag("selectTriggeringEntities", False)
            inner = [each.followed("Maneuver") for each in node.children("CatalogReference", "Maneuver")]
        else:
            inner = node.children("Action" if is_event else _CHILDREN.get(node.tag, ""))
        self.children: list[Element] = [(Action if is_event else Element)(stage, each, self) for each in inner]

    def _pass(self, transition: str, state: str) -> None:
        self.transitions[transition] += 1
        self.state = state

    def awake(self) -> None:
        """Its parent has started."""
        self.state, self._runs = STANDBY, 0
        self.start_trigger.reset()
        if not self.start_trigger:
            self._start()

    def _start(self) -> None:
        others = [each for each in self.parent.children if each.state == RUNNING] if self.parent else []
        if self._priority == "skip" and others:
            self._pass("skipTransition", STANDBY)
            return
        self._pass("startTransition", RUNNING)
        self._runs += 1
        self._stop_trigger.reset()
        for each in others if self._priority.startswith("over") else ():
            each.end()
        for each in self.children:
            each.state = WAITING
        for each in self.children:
            each.awake()
        self._end_if_done()

    def evaluate(self) -> None:
        if self.state == RUNNING and self._stop_trigger.evaluate():
            self._stop()
            if self.parent:
                self.parent._end_if_done()
        if self.state == STANDBY and (not self.start_trigger or self.start_trigger.evaluate()):
            self._start()
        for each in self.children if self.state == RUNNING else ():
            if each.state != COMPLETE:
                each.evaluate()

    def step(self) -> None:
        for each in self.children:
            if each.state == RUNNING:
                each.step()

    def _halt(self) -> None:
        """Give up whatever it is doing."""

    def _stop(self) -> None:
        for each in self.children:
            each._stop()
        if self.state in (STANDBY, RUNNING):
            self._halt()
            self._pass("stopTransition", COMPLETE)

    def end(self, tells_parent: bool = True) -> None:
        if self.state != RUNNING:
            return
        self._halt()
        self._pass("endTransition", COMPLETE if self._runs >= self._most_runs else STANDBY)
        self.start_trigger.reset()
        for each in self.children:
            each.end(tells_parent=False)
        if self.parent and tells_parent:
            self.parent._end_if_done()

    def _end_if_done(self) -> None:
        if all(each.state == COMPLETE for each in self.children):
            self.end()


class Action(Element):
    """An <Action>, for all the actors of its group; or one of the <Init> section's."""

    def __init__(self, stage: Stage, node: Node, parent: Element | None, actor: Entity | None = None) -> None:
        super().__init__(stage, node, parent)
        self._actors = [actor] if actor else self._actors
        inner = node if parent is None else node.choice() if len(node.element) else None
        self.private: PrivateAction | None = None
        self._global: GlobalAction | None = None
        if inner and inner.tag == "PrivateAction":
            self.private = read_private(stage, inner)
        elif inner:
            self._global = read_global(stage, inner)
        self._running: dict[Entity, Iterator[None]] = {}

    @property
    def actors(self) -> list[Entity]:
        triggering = self._act.start_trigger.triggering if self._act and self._takes_triggering else []
        return list(dict.fromkeys([*self._actors, *triggering]))

    def _start(self) -> None:
        self._pass("startTransition", RUNNING)
        self._runs += 1
        if self._global:
            self._global()
        for own in self.actors if self.private else ():
            assert self.private
            if self.private.needs_script and not own.is_scripted:
                self.stage.left_out.setdefault(own, {})[self.private.node.tag] = None
                continue
            for domain in self.private.domains:
                if (last := own.actions.get(domain)) and last is not self:
                    last.drop(own)
                own.actions[domain] = self
            self._running[own] = self.private.behaviour(own)
            self._resume(own)

    def _resume(self, own: Entity) -> None:
        if next(self._running[own], self) is self:
            del self._running[own]

    def step(self) -> None:
        for own in list(self._running):
            if own.is_present:
                self._resume(own)
        if not self._running:
            self.end()

    def drop(self, own: Entity) -> None:
        """Stop acting on one entity."""
        if behaviour := self._running.pop(own, None):
            cast(Generator[None], behaviour).close()
            if not self._running:
                self.end()

    def _halt(self) -> None:
        while self._running:
            cast(Generator[None], self._running.popitem()[1]).close()


class Storyboard:
    def __init__(self, stage: Stage) -> None:
        self.stage, node = stage, stage.document.root.child("Storyboard")
        self._init: list[Action] = []
        for each in node.child("Init/Actions").children():
            if each.tag == "Private":
                self._init += (
                    Action(stage, inner, None, stage.entity(each)) for inner in each.children("PrivateAction")
                )
            else:
                self._init.append(Action(stage, each, None))
        self._stories = [Element(stage, each, None) for each in node.children("Story")]
        stage.reading = ""
        self._stop_trigger = Trigger(stage, node.optional("StopTrigger"))
        for check in stage.when_read:
            check()
        self.is_over = False

    def hands_over(self, entity: Entity) -> bool:
        """Whether a story activates the entity's controller, so that the file drives it until then."""

        def activates(actions: list[Action]) -> bool:
            return any(each.private and each.private.activates and entity in each.actors for each in actions)

        return activates(self.stage.elements.get("action", [])) and not activates(self._init)

    def still_waiting(self, ego: Entity) -> list[str]:
        """The events that would move the others, if none of them has started."""
        moves = [
            each
            for each in self.stage.elements.get("action", [])
            if each.parent and each.private and each.private.needs_script and set(each.actors) - {ego}
        ]
        if any(each.transitions["startTransition"] for each in moves):
            return []
        return list(dict.fromkeys(each.parent.name for each in moves if each.parent.state == STANDBY))

    def start(self) -> None:
        """Carry out <Init>, and take a step of no length, in which the stories' first actions take effect."""
        for action in _in_order(self._init):
            action.awake()
        for story in self._stories:
            story.awake()
        self.step(0.0)

    def evaluate(self, dt: float) -> None:
        """The first part of a step: triggers fire, and actions start."""
        stage = self.stage
        stage.dt = dt
        stage.signals.step(stage.t)
        has_finished = stage.is_carla and self._stories and all(each.state == COMPLETE for each in self._stories)
        self.is_over |= self._stop_trigger.evaluate() or bool(has_finished)
        for story in self._stories:
            story.evaluate()

    def move(self) -> None:
        """The rest of a step. It leaves those who are not scripted to the caller."""
        for element in (*self._init, *self._stories):
            if element.state == RUNNING:
                element.step()
        stage = self.stage
        stage.t = round(stage.t + stage.dt, 9)
        for own in stage.entities.values():
            if own.is_present and own.is_scripted:
                if own.speed and stage.dt and not own.has_moved:
                    own.go_on(own.speed * stage.dt)
                own.account(stage.dt)

    def step(self, dt: float) -> None:
        self.evaluate(dt)
        self.move()


def read_storyboard(document: Document, source: str, signals: str) -> Storyboard:
    network = document.root.child("RoadNetwork")
    scenery = network.optional("SceneGraphFile")
    network.ignore("SceneGraphFile", noted=bool(scenery and scenery.element.get("filepath")))
    network.ignore("LogicFile", "UsedArea")
    return Storyboard(Stage(document, load_map(source, signals)))


def _in_order(actions: list[Action]) -> Iterator[Action]:
    """The <Init> actions in the file's order, except that one waits for those of the entities that it refers to."""
    about = {each: {own.name for own in each.actors} or _named(each, "EntityAction") for each in actions}
    needs, waiting = {each: _named(each) - about[each] for each in actions}, actions
    while waiting:
        left, held, later = Counter(name for each in waiting for name in about[each]), set[str](), []
        for each in waiting:
            if about[each] & held or any(left[name] for name in needs[each]):
                held |= about[each]
                later.append(each)
            else:
                left.subtract(about[each])
                yield each
        if len(later) == len(waiting):  # they refer to each other
            yield later.pop(0)
        waiting = later


def _named(action: Action, tag: str | None = None) -> set[str]:
    """The entities that the elements of an action name."""
    pairs = (pair for each in action.node.element.iter(tag) for pair in each.items())
    return {value for name, value in pairs if name.lower().endswith("entityref")}
