"""`Stage`: the state that a storyboard's actions change and its conditions read."""

from collections.abc import Callable
from typing import Any

from hdsim.errors import suggest
from hdsim.roads.opendrive.coordinates import RoadCoordinates
from hdsim.roads.road_map import RoadMap
from hdsim_scenarios.openscenario.document import Document, Node
from hdsim_scenarios.openscenario.entities import Entity
from hdsim_scenarios.openscenario.environment import Environment
from hdsim_scenarios.openscenario.expressions import Value
from hdsim_scenarios.openscenario.signals import Signals

MAX_ENTITIES = 2000


class Stage:
    def __init__(self, document: Document, road_map: RoadMap) -> None:
        self.document, self.is_carla = document, document.is_carla
        self.roads: RoadCoordinates = road_map.coordinates
        self.t = self.dt = 0.0  # s: the time, and the length of the step from it
        root, self.entities = document.root, dict[str, Entity]()
        if len(objects := root.child("Entities").children("ScenarioObject")) > MAX_ENTITIES:
            raise root.child("Entities").error(f"has more entities than the limit of {MAX_ENTITIES:,}")
        for node in objects:
            if node.text("name") in self.entities:
                raise node.error(f"is the second with the name {node.text('name')!r:.60}")
            self.entities[node.text("name")] = Entity(node, self.roads)
        self.signals = Signals(root.child("RoadNetwork"), road_map)
        self.values: dict[str, dict[str, Value]] = {"Parameter": dict(root.scope), "Variable": {}}
        self.types = {kind: {name: typed for name, typed, _ in root.declarations(kind)} for kind in self.values}
        for name, typed, node in root.declarations("Variable"):
            self.values["Variable"][name] = node.typed(node.value("value"), typed)
        self.elements: dict[str, list[Any]] = {}  # the storyboard's, by kind
        self.reading = ""  # the full name of the element that is being read
        self.stop_time = 0.0  # s, the latest that the storyboard's stop trigger names
        self.when_read: list[Callable[[], None]] = []  # checks that need the whole storyboard
        self.criteria: list[str] = []  # for passing, as `hdsim.metrics.conditions` has them
        self.environments: list[tuple[float, Environment]] = []  # each with the time at which it was set
        self.switches: list[tuple[Entity, bool]] = []  # controllers that were activated or the reverse, just now
        self.left_out: dict[Entity, dict[str, None]] = {}  # the tags of actions on those who are not scripted

    def entity(self, node: Node, attribute: str = "entityRef") -> Entity:
        if (name := node.text(attribute)) not in self.entities:
            raise node.error(f"names the entity {name!r:.60}, which is not there. {suggest(name, self.entities):.600}")
        return self.entities[name]

    def placed(self, entity: Entity, node: Node) -> Entity:
        """An entity from which `node` is measured."""
        if not entity.is_present:
            raise node.error(f"is measured from {entity.name!r:.60}, which has no position at {self.t:g} s")
        return entity

    def declared(self, node: Node, kind: str) -> str:
        """The name of the `Parameter` or `Variable` that a node refers to."""
        if (name := node.name(f"{kind.lower()}Ref")) not in self.values[kind]:
            raise node.error(f"names {name!r:.60}, which is not declared. {suggest(name, self.values[kind]):.600}")
        return name
