"""What CARLA makes of an OpenDRIVE file: which signals become light actors, and what a generated world is like."""

from functools import lru_cache
from typing import NamedTuple

from hdsim.io.xml_input import iterate_xml
from hdsim.roads.builtin import is_builtin
from hdsim.roads.opendrive.attributes import identifier
from hdsim.roads.road_map import RoadMap

SENT_MAP = "OpenDriveMap"  # the name of a world that was generated from OpenDRIVE
KERB_HEIGHT = 0.1524  # m, of every sidewalk there
UNTAGGED = "static.unknown"  # the name of its roads and sidewalks in a collision

# Lights for pedestrians, cyclists and trams are among these, and CARLA makes the same actor for all.
_LIGHT_TYPES = frozenset({"1000001", "1000002", *map(str, range(1000007, 1000021)), "F", "W", "A"})


class FileLight(NamedTuple):
    """A signal that gets an actor. Without a junction that lists its controller, it has no group."""

    id: str
    junction: str | None
    turn: int  # its controller's place among that junction's


def is_generated(map_name: str) -> bool:
    """Whether a world is bare roads, and not a level. No level has the name of a built-in map."""
    return map_name == SENT_MAP or is_builtin(map_name)


def file_id(signal_id: str) -> str:
    """The id in the file. One signal there may make several of hdsim's, such as `7` and `7#2`."""
    return signal_id.partition("#")[0]


@lru_cache(maxsize=4)
def file_lights(road_map: RoadMap) -> list[FileLight]:
    """Every light in the file, except those that stand on a junction's road and are in no controller."""
    road_of: dict[str, str] = {}
    for element in iterate_xml(road_map.opendrive, road_map.name):
        lights = (signal for signal in element.iterfind("signals/signal") if signal.get("type") in _LIGHT_TYPES)
        road_of |= dict.fromkeys(map(identifier, lights), identifier(element))
        element.clear()
    network = road_map.network
    controller_of = {signal: controller.id for controller in network.controllers for signal in controller.signals}
    turns = {
        controller: (junction.id, turn)
        for junction in network.junctions.values()
        for turn, controller in enumerate(junction.controllers)
    }
    return [
        FileLight(name, *turns.get(controller_of.get(name, ""), (None, 0)))
        for name, road in road_of.items()
        if road in network.roads and (name in controller_of or network.roads[road].junction is None)
    ]
