"""A scene in a few words, such as `2s road straight 14m/s ; left_lane merging -2m 16m/s :`."""

from collections.abc import Sequence
from typing import NamedTuple

from hdsim.jit import Record
from hdsim.roads.tables import LEFT, RIGHT, STRAIGHT
from hdsim_agents_lab.director.grammar import DEGREES, MOMENTS, NAMES, WAIT, Account
from hdsim_scenarios.encounters.encounter import LAPSES
from hdsim_scenarios.encounters.sites import Family

PLACES = ("road", "junction", "lights")
TURNS = {LEFT: "left", STRAIGHT: "straight", RIGHT: "right"}
INTENTS = ("merging", "yields", "has_priority", "other_phase", "cruising")
GAPS = (-40, -20, -10, -6, -4, -2, 0, 2, 4, 6, 10, 20, 40, 60, 80, 120)  # m ahead of the stack
SPEEDS = (0, 3, 6, 9, 12, 14, 16, 20, 25, 30)  # m/s

VOCABULARY = (
    *(";", ":", *WAIT, *NAMES, *LAPSES, *DEGREES, *PLACES, *TURNS.values(), *INTENTS),
    *(f"{value:g}{unit}" for unit, values in (("s", MOMENTS), ("m", GAPS), ("m/s", SPEEDS)) for value in values),
)


class Sighting(NamedTuple):
    name: str
    intent: str
    gap: float
    speed: float


def name_of(family: Family) -> str:
    if family.role in ("beside", "merging"):
        return f"{TURNS[family.side]}_lane"
    return family.role


def sighting(family: Family, stack: Record, actor: Record) -> Sighting:
    intent = family.duty if family.duty != "none" else "merging" if family.role == "merging" else "cruising"
    gap = (actor["x"] - stack["x"]) * stack["cos"] + (actor["y"] - stack["y"]) * stack["sin"]
    return Sighting(name_of(family), intent, float(gap), float(actor["speed"]))


def _nearest(marks: Sequence[int], value: float) -> int:
    return min(marks, key=lambda mark: abs(mark - value))


def account_of(moment: int, manoeuvre: tuple[str, int], speed: float, drivers: Sequence[Sighting]) -> Account:
    """Drivers come in the order of NAMES, so that the order says nothing of how the encounter was cast."""
    (place, turn), drivers = manoeuvre, sorted(drivers, key=lambda driver: NAMES.index(driver.name))
    side = TURNS[(turn > 0) - (turn < 0)]
    parts = [f"{MOMENTS[moment]:g}s {place} {side} {_nearest(SPEEDS, speed)}m/s"]
    parts += [f"{d.name} {d.intent} {_nearest(GAPS, d.gap)}m {_nearest(SPEEDS, d.speed)}m/s" for d in drivers]
    return Account(moment, " ; ".join(parts) + " :", tuple(driver.name for driver in drivers))
