"""What can be chosen about an encounter, and the human bounds on each choice."""

from dataclasses import dataclass

from hdsim_drivers.perception.program import Edit
from hdsim_scenarios.encounters.sites import Site, Way

ENCOUNTER_SECONDS = 20.0
MOST_DRIVERS = 5

SEVERITY = (0.5, 1.5)  # times a trait's usual edits
PACE = (0.6, 1.0)  # share of the road's speed at which a driver starts
LAPSE_END = (-5.0, 2.0)  # s after the driver is due at the meeting place
LIGHT_PHASE = (0.0, 1.0)

# Seconds by which a driver is behind the stack. In the stack's own lane, nobody starts at less than an ordinary gap.
OFFSETS = {"ahead": (-4.5, -1.8), "behind": (1.4, 3.5), "beside": (-2.5, 2.0), "merging": (-2.5, 2.0)}
OFFSET_ACROSS = (-3.5, 3.5)

# What a distracted driver may do, and for how many seconds.
_OVERLOOK = Edit(kind="miss_object", amount=1.0, where=("oncoming", "crossing", "beside", "behind"))
LAPSES = {
    "glance": ((Edit(kind="glance", amount=1.0),), (1.0, 4.0)),
    "overlook": ((_OVERLOOK,), (2.0, 10.0)),
    "tunnel_vision": ((_OVERLOOK, Edit(kind="miss_sign", amount=1.0)), (2.0, 10.0)),
    "drift_left": ((_OVERLOOK, Edit(kind="lane_offset", amount=2.0)), (1.0, 4.0)),
    "drift_right": ((_OVERLOOK, Edit(kind="lane_offset", amount=-2.0)), (1.0, 4.0)),
}


@dataclass(frozen=True)
class PlannedLapse:
    kind: str  # of LAPSES
    end: float
    duration: float


@dataclass(frozen=True)
class Driver:
    way: Way
    offset: float
    pace: float
    kind: str
    style: str
    severity: float
    lapse: PlannedLapse | None  # only a style with an attention layer has one


@dataclass(frozen=True)
class Encounter:
    site: Site
    light_phase: float  # share of its cycle for which the stack's light has run since green, when the stack is due
    seed: int  # of the drivers' own dice
    drivers: tuple[Driver, ...]  # the first has the id 1. One for whom there is no room is left out of the episode


def offset_bounds(way: Way) -> tuple[float, float]:
    return OFFSETS.get(way.family.role, OFFSET_ACROSS)
