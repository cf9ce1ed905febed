"""Route prediction: the lanes that other vehicles may take next, from their position and indicators alone."""

from hdsim.jit import Record, kernel
from hdsim.roads.tables import Roads
from hdsim_drivers.controller.state import MAX_PREDICTIONS
from hdsim_drivers.scene import likeliest_next

INDICATING_RANGE = 30.0  # m from a turn, within which an indicator is taken to mean that turn
UNDECIDED = 4.0  # m into a branch, before which the other branches are still open
CENTRED = 0.8  # m from its lane's centre, beyond which the indicator may mean a lane change
HORIZON, HORIZON_SECONDS = 15.0, 8.0  # how far ahead lanes are predicted: m, plus s of the vehicle's travel


@kernel
def _add(scratch: Record, number: int, lane: int, start: float, likely: bool) -> None:
    if scratch.prediction_count < MAX_PREDICTIONS:
        predicted = scratch.predictions[scratch.prediction_count]
        predicted.object, predicted.lane, predicted.start, predicted.likely = number, lane, start, likely
        scratch.prediction_count += 1


@kernel
def _add_branches(
    roads: Roads, scratch: Record, seen: Record, number: int, lane: Record, end: float, likely: bool
) -> None:
    """Predict the successors of a lane that ends `end` metres ahead of an object, except the one that it is on."""
    favourite = likeliest_next(roads, lane, seen.indicator)
    announced = seen.indicator != 0 and roads.lanes[favourite].turn == seen.indicator
    trusted = announced and end < INDICATING_RANGE and abs(seen.d) < CENTRED
    for link in range(lane.first_next, lane.first_next + lane.next_count):
        branch = roads.links[link]
        if branch != seen.lane and (not trusted or roads.lanes[branch].turn == seen.indicator):
            _add(scratch, number, branch, end, likely and roads.lanes[branch].turn == roads.lanes[favourite].turn)


@kernel
def predict_lanes(roads: Roads, scene: Record, scratch: Record) -> None:
    """Fill `scratch.predictions` for the vehicles that are not on the driver's own path."""
    scratch.prediction_count = 0
    for number in range(scene.count):
        seen = scene.objects[number]
        if seen.lane < 0 or scratch.placed[number].on_path:
            continue
        lane, first = roads.lanes[seen.lane], scratch.prediction_count
        _add(scratch, number, seen.lane, -seen.s, True)
        if lane.junction >= 0 and seen.s < UNDECIDED and lane.previous_count > 0:
            _add_branches(roads, scratch, seen, number, roads.lanes[roads.links[lane.first_previous]], -seen.s, False)
        horizon = HORIZON + HORIZON_SECONDS * seen.speed
        while first < scratch.prediction_count:
            predicted = scratch.predictions[first]
            lane = roads.lanes[predicted.lane]
            if lane.next_count > 0 and predicted.start + lane.length < horizon:
                _add_branches(roads, scratch, seen, number, lane, predicted.start + lane.length, predicted.likely)
            first += 1
