"""Signal timing plans: groups a junction's traffic lights into phases, and sets when each is green."""

import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations, compress

import numpy as np

from hdsim.jit import Table, table
from hdsim.roads.build.graph import LaneGraph
from hdsim.roads.build.junctions import Approach, aligned, opposed
from hdsim.roads.opendrive.model import Network
from hdsim.roads.opendrive.notes import FOUND, IGNORED, REPAIRED, Notebook
from hdsim.roads.tables import CROSS, FORK, LIGHT, SIGNAL, STOP_SIGN, STRAIGHT, UNCONTROLLED, YIELD_SIGN

GREEN_ALONE, GREEN_SHARED = 10.0, 20.0  # s of green: if the file's plan serves one approach at a time, and otherwise
AMBER_TIME = 4.0  # s
LEAST_ALL_RED, MOST_ALL_RED = 2.0, 6.0  # s
MOST_GREEN_A_CYCLE, LEAST_GREEN = 60.0, 6.0  # s; with many phases, each gets less
CROSSING_GREEN, CROSSING_RED = 30.0, 12.0  # s, for a light that stops traffic only for pedestrians

_CLEARING_SPEED = 10.0  # m/s


@dataclass(eq=False)
class _Group:
    """A signal group: connectors of one approach that always show the same colour."""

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
        """Build the SIGNAL table. With `invent`, the large junctions of a map without any light are given some."""
        for junction, arms in enumerate(approaches):
            self._spread_stop_signs(arms)
            name = self._graph.junction_ids[junction]
            if groups := self._groups_in_file(arms):
                phases = self._phases_in_file(name, groups)
                one_at_a_time = phases and all(len({group.approach for group in phase}) == 1 for phase in phases)
                phases = phases or _opposite_phases(groups)
                self._admit_unlit(name, arms, phases)
                self._schedule(name, phases, GREEN_ALONE if one_at_a_time else GREEN_SHARED)
            elif invent and not self._signal_ids and junction not in roundabouts and self._is_large(arms):
                self._note(FOUND, "The map has no lights, so its large junctions were given some", name)
                groups = [_Group(f"auto:{name}:{n}", arm, None, arm.connectors) for n, arm in enumerate(arms)]
                self._schedule(name, _opposite_phases(groups), GREEN_SHARED)
        self._schedule_along_roads()
        return self._table()

    def leave_out(self, unlit: list[bool]) -> Table:
        """The SIGNAL table without some of its rows. Their lanes give way to any traffic that still has a light."""
        lanes, rows, ids = self._graph.lanes, self._rows, self.ids
        self._rows, self.ids = [], []
        for row, signal_id, is_unlit in zip(rows, ids, unlit, strict=True):
            if is_unlit:
                lanes["control"][row[0]], lanes["signal"][row[0]] = UNCONTROLLED, -1
                finding = (
                    "The simulator has no working light for a signal, so its lanes give way to those that have one"
                )
                self._notebook.add(IGNORED, finding, f"signal {signal_id}")
            else:
                self._add(signal_id, *row)
        for lane in (lane for row in compress(rows, unlit) for lane in row[0]):
            if any(lanes["control"][other] == LIGHT for other in self._meets[lane]):
                lanes["control"][lane] = YIELD_SIGN
        return self._table()

    def _note(self, level: str, finding: str, junction: str) -> None:
        self._notebook.add(level, finding, f"junction {junction}")

    def _spread_stop_signs(self, arms: list[Approach]) -> None:
        """A stop sign on one connector applies to every connector from the same entry lane."""
        control = self._graph.lanes["control"]
        for arm in arms:
            signed = [lane for lane in arm.connectors if control[lane] == STOP_SIGN]
            for entry in {before for lane in signed for before in self._graph.previous[lane]}:
                control[[lane for lane in self._graph.next[entry] if control[lane] == UNCONTROLLED]] = STOP_SIGN

    def _groups_in_file(self, arms: list[Approach]) -> list[_Group]:
        lanes = self._graph.lanes
        groups: list[_Group] = []
        for arm in arms:
            found: dict[str | None, _Group] = {}
            for lane in (lane for lane in arm.connectors if lane in self._signal_ids):
                controller = self._controllers.get(self._signal_ids[lane])
                key = controller.id if controller else None
                found.setdefault(key, _Group(self._signal_ids[lane], arm, key)).lanes.append(lane)
            if found:
                main = max(found.values(), key=lambda group: (STRAIGHT in lanes["turn"][group.lanes], len(group.lanes)))
                main.lanes += [lane for lane in arm.connectors if lanes["control"][lane] == UNCONTROLLED]
            groups += found.values()
        return groups

    def _phases_in_file(self, name: str, groups: list[_Group]) -> list[list[_Group]]:
        """The phases that the file's controllers give. Empty where it has no usable plan."""
        if not any(group.controller for group in groups):
            return []
        junction = self._network.junctions.get(name)
        listed = junction.controllers if junction else {}
        order = {controller: place for place, controller in enumerate(listed)}
        stages = defaultdict[tuple[float, int, str], list[_Group]](list)
        for group in groups:
            controller = group.controller or ""
            stated = listed.get(controller), self._sequences.get(controller)
            sequence = next((number for number in stated if number is not None), np.inf)
            stages[sequence, order.get(controller, len(order)), controller or group.id].append(group)
        phases: list[list[_Group]] = []
        last = np.inf
        for (sequence, _, _), stage in sorted(stages.items(), key=lambda item: item[0]):
            if self._clash(stage):
                finding = "A controller would show green to crossing traffic, so phases were planned anew"
                self._note(IGNORED, finding, name)
                return []
            if sequence == last < np.inf and not self._clash(phases[-1] + stage):
                phases[-1] += stage
            else:
                phases.append(stage)
            last = sequence
        return phases

    def _cross(self, one: list[int], two: list[int]) -> bool:
        return any(self._meets[lane].get(other) == CROSS for lane in one for other in two)

    def _clash(self, groups: list[_Group]) -> bool:
        return any(
            _transverse(one.approach, two.approach) and self._cross(one.lanes, two.lanes)
            for one, two in combinations(groups, 2)
        )

    def _admit_unlit(self, name: str, arms: list[Approach], phases: list[list[_Group]]) -> None:
        """An approach without a light gets one if it crosses lit traffic, and gives way if it only joins it."""
        control = self._graph.lanes["control"]
        lit = [lane for phase in phases for group in phase for lane in group.lanes]
        control[lit] = LIGHT
        for number, arm in enumerate(arms):
            unlit = [lane for lane in arm.connectors if control[lane] == UNCONTROLLED]
            if self._cross(unlit, lit):
                self._note(REPAIRED, "An approach without a light at a junction with lights was given one", name)
                _join_phase(phases, _Group(f"auto:{name}:{number}", arm, None, unlit))
            elif joining := [lane for lane in unlit if not self._meets[lane].keys().isdisjoint(lit)]:
                self._note(REPAIRED, "A lane without a light at a junction with lights gives way", name)
                control[joining] = YIELD_SIGN

    def _is_large(self, arms: list[Approach]) -> bool:
        if any(self._graph.lanes["control"][arm.connectors].any() for arm in arms):
            return False
        wide = [arm for arm in arms if arm.width > 1]
        return any(
            _transverse(one, two) and self._cross(one.connectors, two.connectors) for one, two in combinations(wide, 2)
        )

    def _schedule(self, name: str, phases: list[list[_Group]], green: float) -> None:
        if len(phases) == 1:
            cycle, start = _crossing_times(name)
            for group in phases[0]:
                self._add(group.id, group.lanes, cycle, start, CROSSING_GREEN)
            return
        green = float(np.clip(np.floor(MOST_GREEN_A_CYCLE / len(phases)), LEAST_GREEN, green))
        spans = []
        for phase in phases:
            longest = max(self._graph.lanes["length"][group.lanes].max() for group in phase)
            # Vehicles that set off need about a second to reach the first crossing point.
            all_red = float(np.clip(np.ceil(longest / _CLEARING_SPEED) - 1, LEAST_ALL_RED, MOST_ALL_RED))
            spans.append(green + AMBER_TIME + all_red)
        cycle = sum(spans)
        for phase, start in zip(phases, np.cumsum([_cycle_offset(name, cycle), *spans]), strict=False):
            for group in phase:
                self._add(group.id, group.lanes, cycle, start % cycle, green)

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
            lit = lanes[members]
            rows = lit["first_point"] + np.rint(lit["stop_s"] / lit["step"]).astype(int)
            for axis in "xyz":
                line = self._graph.points[axis][rows]
                signal[axis] = (line.min() + line.max()) / 2
            signal["cycle"], signal["green_start"], signal["green"], signal["amber"] = cycle, start, green, AMBER_TIME
            signal["junction"] = lanes["junction"][members[0]]
        return signals


def _transverse(one: Approach, two: Approach) -> bool:
    angle = one.angle_to(two)
    return not opposed(angle) and not aligned(angle)


def _join_phase(phases: list[list[_Group]], group: _Group) -> None:
    for phase in phases:
        if not any(_transverse(group.approach, other.approach) for other in phase):
            phase.append(group)
            return
    phases.append([group])


def _opposite_phases(groups: list[_Group]) -> list[list[_Group]]:
    phases: list[list[_Group]] = []
    for group in groups:
        _join_phase(phases, group)
    return phases


def _cycle_offset(name: str, cycle: float) -> float:
    return zlib.crc32(name.encode()) % int(cycle)


def _crossing_times(name: str) -> tuple[float, float]:
    cycle = CROSSING_GREEN + AMBER_TIME + CROSSING_RED
    return cycle, _cycle_offset(name, cycle)
