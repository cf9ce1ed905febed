"""Which lanes have lights, and when each is green."""

import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from hdsim.jit import Table, table
from hdsim.roads.build.graph import LaneGraph
from hdsim.roads.build.junctions import Approach, aligned, opposed
from hdsim.roads.opendrive.model import Network
from hdsim.roads.opendrive.notes import FOUND, IGNORED, REPAIRED, Notebook
from hdsim.roads.tables import CROSS, FORK, LIGHT, SIGNAL, STOP_SIGN, STRAIGHT, UNCONTROLLED, YIELD_SIGN

GREEN_ALONE, GREEN_SHARED = 10.0, 20.0  # s, for a phase of one approach in the file's plan, and for any other
AMBER_TIME = 4.0  # s
LEAST_ALL_RED, MOST_ALL_RED = 2.0, 6.0  # s
MOST_GREEN_A_CYCLE, LEAST_GREEN = 60.0, 6.0  # s; with many phases, each gets less
CROSSING_GREEN, CROSSING_RED = 30.0, 12.0  # s, for a light that stops traffic only for people on foot

_CLEARING_SPEED = 10.0  # m/s


@dataclass(eq=False)
class _Head:
    """Connectors of one approach that always show the same colour."""

    id: str
    approach: Approach
    controller: str | None = None
    lanes: list[int] = field(default_factory=list)


class LightPlanner:
    """Fills in `control` and `signal` for lanes with lights, and builds the table of signals."""

    def __init__(
        self, network: Network, graph: LaneGraph, overlaps: Table, signal_ids: dict[int, str], notebook: Notebook
    ) -> None:
        """`signal_ids` holds the file's signal for each lane that it gives a light."""
        self._network, self._graph, self._signal_ids, self._notebook = network, graph, signal_ids, notebook
        self._controllers = {signal: controller for controller in network.controllers for signal in controller.signals}
        self._sequences = {controller.id: controller.sequence for controller in network.controllers}
        self._meets = defaultdict[int, dict[int, int]](dict)
        small = overlaps[~overlaps["large"] & (overlaps["kind"] != FORK)]
        for (one, two), kind in zip(small["lanes"].tolist(), small["kind"].tolist(), strict=True):
            self._meets[one][two] = self._meets[two][one] = kind
        self._rows: list[tuple[list[int], float, float, float]] = []  # lanes, cycle, green_start, green
        self.ids: list[str] = []

    def plan(self, approaches: list[list[Approach]], roundabouts: set[int], invent: bool) -> Table:
        """With `invent`, the large junctions of a map without any light are given some."""
        for junction, arms in enumerate(approaches):
            self._spread_stop_signs(arms)
            name = self._graph.junction_ids[junction]
            if heads := self._heads_in_file(arms):
                phases = self._phases_in_file(name, heads)
                green = (
                    GREEN_ALONE
                    if phases and all(len({head.approach for head in phase}) == 1 for phase in phases)
                    else GREEN_SHARED
                )
                phases = phases or _opposite_phases(heads)
                self._admit_unlit(name, arms, phases)
                self._schedule(name, phases, green)
            elif invent and not self._signal_ids and junction not in roundabouts and self._is_large(arms):
                self._notebook.add(
                    FOUND, "The map has no lights, so its large junctions were given some", f"junction {name}"
                )
                heads = [_Head(f"auto:{name}:{n}", arm, None, arm.connectors) for n, arm in enumerate(arms)]
                self._schedule(name, _opposite_phases(heads), GREEN_SHARED)
        self._schedule_along_roads()
        return self._table()

    def _spread_stop_signs(self, arms: list[Approach]) -> None:
        """Whoever stands at a stop sign stops, whichever way they go on."""
        control = self._graph.lanes["control"]
        for arm in arms:
            for entry in {
                before for lane in arm.connectors if control[lane] == STOP_SIGN for before in self._graph.previous[lane]
            }:
                control[[lane for lane in self._graph.next[entry] if control[lane] == UNCONTROLLED]] = STOP_SIGN

    def _heads_in_file(self, arms: list[Approach]) -> list[_Head]:
        heads: list[_Head] = []
        for arm in arms:
            found: dict[str | None, _Head] = {}
            for lane in (lane for lane in arm.connectors if lane in self._signal_ids):
                controller = self._controllers.get(self._signal_ids[lane])
                key = controller.id if controller else None
                found.setdefault(key, _Head(self._signal_ids[lane], arm, key)).lanes.append(lane)
            if found:
                main = max(
                    found.values(),
                    key=lambda head: (STRAIGHT in self._graph.lanes["turn"][head.lanes], len(head.lanes)),
                )
                main.lanes += [lane for lane in arm.connectors if self._graph.lanes["control"][lane] == UNCONTROLLED]
            heads += found.values()
        return heads

    def _phases_in_file(self, name: str, heads: list[_Head]) -> list[list[_Head]]:
        """Empty where the file has no usable plan."""
        if not any(head.controller for head in heads):
            return []
        junction = self._network.junctions.get(name)
        listed = junction.controllers if junction else {}
        order = {controller: place for place, controller in enumerate(listed)}
        stages = defaultdict[tuple[float, int, str], list[_Head]](list)
        for head in heads:
            controller = head.controller or ""
            sequence = next(
                (n for n in (listed.get(controller), self._sequences.get(controller)) if n is not None), np.inf
            )
            stages[sequence, order.get(controller, len(order)), controller or head.id].append(head)
        phases: list[list[_Head]] = []
        last = np.inf
        for (sequence, _, _), stage in sorted(stages.items(), key=lambda item: item[0]):
            if self._clash(stage):
                self._notebook.add(
                    IGNORED,
                    "A controller would show green to crossing traffic, so phases were planned anew",
                    f"junction {name}",
                )
                return []
            if sequence == last < np.inf and not self._clash(phases[-1] + stage):
                phases[-1] += stage
            else:
                phases.append(stage)
            last = sequence
        return phases

    def _cross(self, one: list[int], two: list[int]) -> bool:
        return any(self._meets[lane].get(other) == CROSS for lane in one for other in two)

    def _clash(self, heads: list[_Head]) -> bool:
        return any(
            _transverse(one.approach, two.approach) and self._cross(one.lanes, two.lanes)
            for one, two in combinations(heads, 2)
        )

    def _admit_unlit(self, name: str, arms: list[Approach], phases: list[list[_Head]]) -> None:
        """An approach without a light gets one if it crosses lit traffic, and gives way if it only joins it."""
        control = self._graph.lanes["control"]
        lit = [lane for phase in phases for head in phase for lane in head.lanes]
        control[lit] = LIGHT
        for number, arm in enumerate(arms):
            unlit = [lane for lane in arm.connectors if control[lane] == UNCONTROLLED]
            if self._cross(unlit, lit):
                self._notebook.add(
                    REPAIRED, "An approach without a light at a junction with lights was given one", f"junction {name}"
                )
                _join_phase(phases, _Head(f"auto:{name}:{number}", arm, None, unlit))
            elif joining := [lane for lane in unlit if not self._meets[lane].keys().isdisjoint(lit)]:
                self._notebook.add(
                    REPAIRED, "A lane without a light at a junction with lights gives way", f"junction {name}"
                )
                control[joining] = YIELD_SIGN

    def _is_large(self, arms: list[Approach]) -> bool:
        if any(self._graph.lanes["control"][arm.connectors].any() for arm in arms):
            return False
        wide = [arm for arm in arms if arm.width > 1]
        return any(
            _transverse(one, two) and self._cross(one.connectors, two.connectors) for one, two in combinations(wide, 2)
        )

    def _schedule(self, name: str, phases: list[list[_Head]], green: float) -> None:
        if len(phases) == 1:
            cycle, start = _crossing_times(name)
            for head in phases[0]:
                self._add(head.id, head.lanes, cycle, start, CROSSING_GREEN)
            return
        green = float(np.clip(np.floor(MOST_GREEN_A_CYCLE / len(phases)), LEAST_GREEN, green))
        spans = []
        for phase in phases:
            longest = max(self._graph.lanes["length"][head.lanes].max() for head in phase)
            # Those who set off need about a second to reach the first crossing point.
            spans.append(
                green + AMBER_TIME + float(np.clip(np.ceil(longest / _CLEARING_SPEED) - 1, LEAST_ALL_RED, MOST_ALL_RED))
            )
        cycle = sum(spans)
        for phase, start in zip(phases, np.cumsum([_stagger(name, cycle), *spans]), strict=False):
            for head in phase:
                self._add(head.id, head.lanes, cycle, start % cycle, green)

    def _schedule_along_roads(self) -> None:
        """Lights of one road that stand near each other guard one crossing, and change together."""
        lanes = self._graph.lanes
        bundles = defaultdict[int, list[int]](list)
        for lane in sorted(lane for lane in self._signal_ids if lanes["junction"][lane] < 0):
            bundles[lanes["bundle"][lane]].append(lane)
        sites: list[tuple[complex, str]] = []
        for members in bundles.values():
            signal = self._signal_ids[members[0]]
            place = self._graph.pose(members[0], lanes["stop_s"][members[0]])[0]
            site = next((name for other, name in sites if abs(other - place) < 30), signal)
            sites.append((place, site))
            self._add(signal, members, *_crossing_times(site), CROSSING_GREEN)

    def _add(self, signal_id: str, lanes: list[int], cycle: float, start: float, green: float) -> None:
        self._graph.lanes["control"][lanes], self._graph.lanes["signal"][lanes] = LIGHT, len(self._rows)
        self._rows.append((lanes, cycle, start, green))
        self.ids.append(signal_id)

    def _table(self) -> Table:
        lanes, signals = self._graph.lanes, table(len(self._rows), SIGNAL)
        for signal, (members, cycle, start, green) in zip(signals, self._rows, strict=True):
            rows = lanes["first_point"][members] + np.rint(lanes["stop_s"][members] / lanes["step"][members]).astype(
                int
            )
            for axis in "xyz":
                line = self._graph.points[axis][rows]
                signal[axis] = (line.min() + line.max()) / 2
            signal["cycle"], signal["green_start"], signal["green"], signal["amber"] = cycle, start, green, AMBER_TIME
            signal["junction"] = lanes["junction"][members[0]]
        return signals


def _transverse(one: Approach, two: Approach) -> bool:
    angle = one.angle_to(two)
    return not opposed(angle) and not aligned(angle)


def _join_phase(phases: list[list[_Head]], head: _Head) -> None:
    for phase in phases:
        if not any(_transverse(head.approach, other.approach) for other in phase):
            phase.append(head)
            return
    phases.append([head])


def _opposite_phases(heads: list[_Head]) -> list[list[_Head]]:
    phases: list[list[_Head]] = []
    for head in heads:
        _join_phase(phases, head)
    return phases


def _stagger(name: str, cycle: float) -> float:
    return zlib.crc32(name.encode()) % int(cycle)


def _crossing_times(name: str) -> tuple[float, float]:
    cycle = CROSSING_GREEN + AMBER_TIME + CROSSING_RED
    return cycle, _stagger(name, cycle)
