"""Fills in a speed limit everywhere, from speed records, signs, linked lanes and road types."""

import math
from collections import defaultdict, deque

import numpy as np

from hdsim.roads.build.lane_draft import LIMIT, USUAL_LIMIT, LaneDraft
from hdsim.roads.build.signal_assignment import LaneSignal
from hdsim.roads.build.speed_signs import apply_speed_signs
from hdsim.roads.opendrive.model import Values
from hdsim.roads.opendrive.notes import FOUND, Notebook
from hdsim.roads.opendrive.reader import TOWN_SPEED

_PLAUSIBLE_KMH = (14.5, 170.0)  # of most of a map's lanes
_MOST_JUDGED = 2000  # lanes


def fill_speed_limits(lanes: list[LaneDraft], signals: dict[LaneDraft, list[LaneSignal]], notebook: Notebook) -> None:
    """Give every lane a limit: from the file's signs, else its records, else linked lanes, else the road's type."""
    signs = {
        lane: speeds
        for lane, found in signals.items()
        if (speeds := [each for each in found if each.signal.meaning == "speed"])
    }
    unknown = [lane for lane in lanes if np.isnan(lane.samples[:, LIMIT]).any()]
    if not signs and all(np.isnan(lane.samples[:, LIMIT]).all() for lane in lanes):
        notebook.add(FOUND, "The map gives no speed limits, so each road has that of its type, or else 50 km/h")
    unstated = [lane for lane in unknown if lane.junction is not None and np.isnan(lane.samples[:, LIMIT]).all()]
    for lane in unknown:
        _carry_forward(lane.samples)
    _inherit(unknown)
    for lane in unknown:
        limits = lane.samples[:, LIMIT]
        if lane.junction is None:
            np.copyto(limits, lane.samples[:, USUAL_LIMIT], where=np.isnan(limits))
            _carry_forward(lane.samples)
    _inherit(unknown)
    for lane in unknown:
        np.copyto(lane.samples[:, LIMIT], _usual(lane.samples), where=np.isnan(lane.samples[:, LIMIT]))
    for connector in unstated:
        if connector.previous:
            connector.samples[:, LIMIT] = max(before.samples[-1, LIMIT] for before in connector.previous)
    apply_speed_signs(lanes, signs)
    _note_wrong_unit(lanes, notebook)


def _note_wrong_unit(lanes: list[LaneDraft], notebook: Notebook) -> None:
    """Exporters write m/s and call it km/h, or write km/h and leave the unit to its default of m/s."""
    lengths = defaultdict[float, float](float)  # by km/h
    for lane in lanes[:: len(lanes) // _MOST_JUDGED + 1]:
        middle = lane.samples[len(lane.samples) // 2]
        stated = middle[LIMIT] != middle[USUAL_LIMIT]
        lengths[round(middle[LIMIT] * 3.6, 2) if stated else 50.0] += lane.distances()[-1]
    odd = {kmh: length for kmh, length in lengths.items() if not _is_plausible(kmh)}
    if sum(odd.values()) > sum(lengths.values()) / 2:
        kmh = max(odd, key=odd.__getitem__)
        meant = kmh / 3.6 if kmh > _PLAUSIBLE_KMH[1] else kmh * 3.6
        finding = f"A limit of {kmh:.0f} km/h suggests a wrong unit in the file, with {meant:.0f} km/h meant"
        notebook.add(FOUND, f"{finding}. Most of the map has such limits, and they were taken as given")


def _is_plausible(kmh: float) -> bool:
    def is_round(value: float, step: float) -> bool:
        return abs(math.remainder(value, step)) < 0.1

    in_metres = is_round(kmh * 3.6, 10) and not is_round(kmh, 1) and not is_round(kmh / 1.609344, 5) and kmh < 37
    return _PLAUSIBLE_KMH[0] <= kmh <= _PLAUSIBLE_KMH[1] and not in_metres


def _usual(samples: Values) -> Values:
    return np.where(np.isnan(samples[:, USUAL_LIMIT]), TOWN_SPEED, samples[:, USUAL_LIMIT])


def _carry_forward(samples: Values) -> None:
    """A known limit carries on over a stretch without one, while the type of road stays the same."""
    limits, usual = samples[:, LIMIT], samples[:, USUAL_LIMIT]
    source = np.maximum.accumulate(np.where(np.isnan(limits), 0, np.arange(len(limits))))
    np.copyto(limits, limits[source], where=np.isnan(usual) | (usual == usual[source]))


def _inherit(lanes: list[LaneDraft]) -> None:
    """Pass limits on to linked lanes: downstream first, then upstream into lanes that have none at all."""
    for downstream in (True, False):
        pending = deque(lanes)
        while pending:
            lane = pending.popleft()
            if not math.isnan(lane.samples[0 if downstream else -1, LIMIT]):
                continue
            sources = lane.previous if downstream else lane.next
            ends = [other.samples[-1 if downstream else 0] for other in sources]
            usual = math.nan if lane.junction is not None else lane.samples[0 if downstream else -1, USUAL_LIMIT]
            offered = [end[LIMIT] for end in ends if end[LIMIT] > 0 and not abs(end[USUAL_LIMIT] - usual) > 0]
            if not offered:
                continue
            if lane.junction is not None:  # it passes on the type of the road that it inherits from
                lane.samples[:, USUAL_LIMIT] = next(end[USUAL_LIMIT] for end in ends if end[LIMIT] == max(offered))
            for other in lane.bundle:
                samples = other.samples if downstream else other.samples[::-1]
                if math.isnan(samples[0, LIMIT]) and (downstream or np.isnan(samples[:, LIMIT]).all()):
                    samples[0, LIMIT] = max(offered)
                    _carry_forward(samples)
                    pending += other.next if downstream else other.previous
