"""Finds left-hand traffic in a map that states no rule, by the side on which oncoming lanes lie."""

import numpy as np
from scipy.spatial import KDTree

from hdsim.roads.build.lane_draft import HEADING, LaneDraft, X, Y, Z
from hdsim.roads.opendrive.model import Network
from hdsim.roads.opendrive.notes import REPAIRED, Notebook

_REACH = 20.0  # m across which a lane's oncoming lane is sought
_MAJORITY = 3.0  # times as much lane must keep left as keeps right
_MOST_ASKED = 1000  # lanes


def infer_traffic_side(network: Network, pieces: list[LaneDraft], notebook: Notebook) -> None:
    """netconvert lays each direction as a road of its own, with lanes on its right, whichever side traffic keeps to."""
    if any(road.states_rule for road in network.roads.values()):
        return
    lanes = [lane for lane in pieces if lane.junction is None]
    unusual = [
        lane for lane in lanes if not lane.pieces[0].two_way or lane.pieces[0].forward != (lane.pieces[0].lane < 0)
    ]
    if not unusual:
        return
    samples = np.concatenate([lane.samples[:, : HEADING + 1] for lane in unusual])
    tree = KDTree(samples[:, :Z], balanced_tree=False)
    left, right = 0.0, _length(lanes) - _length(unusual)
    stride = len(unusual) // _MOST_ASKED + 1
    for lane in unusual[::stride]:
        own = lane.samples[len(lane.samples) // 2]
        near = samples[tree.query_ball_point(own[:Z], _REACH)]
        near = near[(np.cos(near[:, HEADING] - own[HEADING]) < -0.95) & (np.abs(near[:, Z] - own[Z]) < 2)]
        across = ((near[:, X] - own[X] + 1j * (near[:, Y] - own[Y])) * np.exp(-1j * own[HEADING])).imag
        if len(across) and abs(nearest := across[np.abs(across).argmin()]) > 1:
            left += _length([lane]) * stride * (nearest < 0)
            right += _length([lane]) * stride * (nearest > 0)
    if left > _MAJORITY * max(right, 0.0):
        notebook.add(
            REPAIRED, "The map states no rule, and has oncoming traffic on the right: it was read as left-hand"
        )
        for road in network.roads.values():
            road.left_hand = True


def _length(lanes: list[LaneDraft]) -> float:
    return sum(lane.pieces[0].section.length for lane in lanes)
