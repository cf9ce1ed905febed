"""Finds left-hand traffic in a map that states no `rule`, as OpenDRIVE 1.4 cannot, by how its junctions are entered."""

from collections.abc import Iterator
from dataclasses import replace

from hdsim.roads.opendrive.model import END, Network
from hdsim.roads.opendrive.notes import REPAIRED, Notebook

_MAJORITY = 0.9


def infer_rule(network: Network, notebook: Notebook) -> None:
    """Turn all lanes round if traffic enters the junctions on the left. One road alone may just be linked wrongly."""
    if any(road.states_rule for road in network.roads.values()):
        return
    entries = list(_entries(network))
    on_left = [road for road, left in entries if left]
    if len(set(on_left)) > 1 and len(on_left) > _MAJORITY * len(entries):
        notebook.add(REPAIRED, "The map states no rule, and enters its junctions on the left: it was read as left-hand")
        for road in network.roads.values():
            road.left_hand = road.states_rule = True
            for section in road.sections:
                section.lanes = [replace(lane, forward=not lane.forward) for lane in section.lanes]


def _entries(network: Network) -> Iterator[tuple[str, bool]]:
    """For each driving lane that a junction calls incoming: its road, and whether it would leave in right-hand traffic.

    Two-way connecting roads do not count, since files list their lanes from either end.
    """
    for junction in network.junctions.values():
        for connection in junction.connections:
            road, onward = network.roads.get(connection.incoming), network.roads.get(connection.onward)
            if road is None or onward is None or len({lane.forward for lane in onward.sections[0].driving_lanes()}) > 1:
                continue
            ends = [end for end, link in enumerate(road.links) if link and link[:2] == (True, junction.id)]
            incoming = {first for first, _ in connection.lanes}
            for lane in road.sections[-1 if ends == [END] else 0].driving_lanes() if len(ends) == 1 else ():
                if lane.id in incoming:
                    yield road.id, lane.forward != (ends == [END])
