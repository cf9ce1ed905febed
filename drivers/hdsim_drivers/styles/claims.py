"""Testable claims about a written style: which measure of driving it should move, and which way."""

from typing import Literal, NamedTuple, get_args

from hdsim_drivers.perception.program import RoadUser, Strict

MeasureName = Literal[
    "speed",
    "speed_spread",
    "lane_position",
    "lane_spread",
    "time_gap",
    "gap_spread",
    "reaction",
    "slowest_reaction",
    "warning_time",
    "side_clearance",
    "amber_passes",
    "red_lights_run",
    "crossing_margin",
    "turning_margin",
    "lane_change_margin",
]
LayerName = Literal["personality", "physiology", "attention"]
LAYER_NAMES: tuple[LayerName, ...] = get_args(LayerName)


class Measure(NamedTuple):
    label: str
    unit: str
    least_change: float  # a smaller one does not count, however certain it is


MEASURES: dict[MeasureName, Measure] = {
    "speed": Measure("speed on an empty road", "m/s", 0.3),
    "speed_spread": Measure("unevenness of speed", "m/s", 0.05),
    "lane_position": Measure("position left of the lane's centre", "m", 0.05),
    "lane_spread": Measure("wandering within the lane", "m", 0.01),
    "time_gap": Measure("time gap to a leader", "s", 0.05),
    "gap_spread": Measure("unevenness of the gap to a leader", "s", 0.02),
    "reaction": Measure("mean brake reaction", "s", 0.05),
    "slowest_reaction": Measure("slowest brake reaction", "s", 0.1),
    "warning_time": Measure("time in hand on braking for something ahead", "s", 0.1),
    "side_clearance": Measure("clearance when passing", "m", 0.03),
    "amber_passes": Measure("changing lights driven through", "share", 0.05),
    "red_lights_run": Measure("red lights run", "share", 0.05),
    "crossing_margin": Measure("margin left to crossing traffic", "s", 0.1),
    "turning_margin": Measure("margin left to oncoming traffic on turning", "s", 0.1),
    "lane_change_margin": Measure("margin left on changing lane", "s", 0.1),
}


class Claim(Strict):
    """Says that one layer moves a measure away from a normal driver's. It is made before the program is written."""

    layer: LayerName
    measure: MeasureName
    change: Literal["up", "down"]
    who: RoadUser = "car"  # the other road users in the scene

    def __str__(self) -> str:
        among = "" if self.who == "car" else f" ({self.who})"
        return f"{MEASURES[self.measure].label}{among} goes {self.change}"
