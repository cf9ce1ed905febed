"""The referee, for a step that the compiled loop did not take."""

from hdsim.compiler.reference import by_reference
from hdsim.engine.state import World
from hdsim.jit import entry
from hdsim.measures.referee import Referee, watch
from hdsim.roads.tables import Roads


@entry
def watch_stack(roads: Roads, world: World, referee: Referee, slot: int) -> None:
    watch(by_reference(roads), by_reference(world), by_reference(referee), world.actors[slot])
