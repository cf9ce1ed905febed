"""Fills in a speed limit everywhere, from speed records, signs, linked lanes and road types."""

import math
from collections import deque

import numpy as np

from hdsim.roads.build.lane_draft import LIMIT, USUAL_LIMIT, LaneDraft
from hdsim.roads.build.signal_assignment import LaneSignal
from hdsim.roads.build.speed_signs import apply_speed_signs
from hdsim.roads.opendrive.model import Values
from hdsim.roads.opendrive.notes import FOUND, Notebook
from hdsim.roads.opendrive.reader import TOWN_SPEED


def fill_speed_limits(lanes: list[LaneDraft], signals: dict[LaneDraft, list[LaneSignal]], notebook: Notebook) -> None:
    """Give every lane a limit: from the file's signs, else its records, else linked lanes, else the road's type."""
    signs = {
        lane: speeds
        for lane, found in signals.items()
        if (speeds := [each for each in found if each.signal.meaning == "speed"])
    }
    unknown = [lane for lane in lanes if np.isnan(lane.samples[:, LIMIT]).any()]
    if not signs and all(np.isnan(lane.samples[:, LIMIT]).all() for lane in lanes):
        notebook.add(FOUND, "The map gives no speed limits: 100 km/h holds on motorways and rural roads, 50 elsewhere")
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
