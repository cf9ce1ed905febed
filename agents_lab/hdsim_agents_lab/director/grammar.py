"""The text interface of the learnt adversary: the scenes that it reads, and the lapses ("directions") that it writes.

A scene is such as `2s road straight 14m/s ; left_lane merging -2m 16m/s :`.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from hdsim.jit import Record
from hdsim.roads.tables import LEFT, RIGHT, STRAIGHT
from hdsim_evaluation.search.space import Random, pick
from hdsim_scenarios.encounters import LAPSES
from hdsim_scenarios.sites.site import ApproachType

DECISION_TIMES = (0.5, 2.0, 3.5, 5.0)  # s, as a scene states them. The stack reaches the site at about 6.5

# A driver is named after where it comes from, and an encounter has at most one of each.
NAMES = ("ahead", "behind", "left_lane", "right_lane", "oncoming", "from_left", "from_right")
DEGREES = {"brief": 0.0, "medium": 0.5, "long": 1.0}  # a lapse's length, from the shortest allowed to the longest
WAIT = ("wait",)

Direction = tuple[str, ...]  # WAIT, or a driver's name, a key of LAPSES and a key of DEGREES

PLACES = ("road", "junction", "lights")
TURNS = {LEFT: "left", STRAIGHT: "straight", RIGHT: "right"}
INTENTS = ("merging", "yields", "has_priority", "other_phase", "cruising")
GAPS = (-40, -20, -10, -6, -4, -2, 0, 2, 4, 6, 10, 20, 40, 60, 80, 120)  # m ahead of the stack
SPEEDS = (0, 3, 6, 9, 12, 14, 16, 20, 25, 30)  # m/s

VOCABULARY = (
    *(";", ":", *WAIT, *NAMES, *LAPSES, *DEGREES, *PLACES, *TURNS.values(), *INTENTS),
    *(f"{value:g}{unit}" for unit, values in (("s", DECISION_TIMES), ("m", GAPS), ("m/s", SPEEDS)) for value in values),
)


class SceneText(NamedTuple):
    decision: int  # an index into DECISION_TIMES
    text: str
    names: tuple[str, ...]  # the drivers who can be given a lapse now


class Step(NamedTuple):
    scene: SceneText
    direction: Direction


def directions_for(names: tuple[str, ...]) -> list[Direction]:
    return [WAIT, *product(names, LAPSES, DEGREES)]


class DriverView(NamedTuple):
    name: str
    intent: str
    gap: float
    speed: float


def name_of(family: ApproachType) -> str:
    if family.role in ("beside", "merging"):
        return f"{TURNS[family.side]}_lane"
    return family.role


def view_of(family: ApproachType, stack: Record, actor: Record) -> DriverView:
    intent = family.duty if family.duty != "none" else "merging" if family.role == "merging" else "cruising"
    gap = (actor["x"] - stack["x"]) * stack["cos"] + (actor["y"] - stack["y"]) * stack["sin"]
    return DriverView(name_of(family), intent, float(gap), float(actor["speed"]))


def _nearest(marks: Sequence[int], value: float) -> int:
    return min(marks, key=lambda mark: abs(mark - value))


def describe_scene(decision: int, manoeuvre: tuple[str, int], speed: float, drivers: Sequence[DriverView]) -> SceneText:
    """The scene as text. Drivers are sorted by NAMES, so that their order says nothing of how they were drawn."""
    (place, turn), drivers = manoeuvre, sorted(drivers, key=lambda driver: NAMES.index(driver.name))
    side = TURNS[(turn > 0) - (turn < 0)]
    parts = [f"{DECISION_TIMES[decision]:g}s {place} {side} {_nearest(SPEEDS, speed)}m/s"]
    parts += [f"{d.name} {d.intent} {_nearest(GAPS, d.gap)}m {_nearest(SPEEDS, d.speed)}m/s" for d in drivers]
    return SceneText(decision, " ; ".join(parts) + " :", tuple(driver.name for driver in drivers))


def made_up_step(random: Random) -> Step:
    names = random.choice(NAMES, random.integers(1, 4), replace=False).tolist()
    drivers = [DriverView(name, pick(random, INTENTS), pick(random, GAPS), pick(random, SPEEDS)) for name in names]
    manoeuvre = pick(random, PLACES), int(random.integers(-1, 2))
    scene = describe_scene(int(random.integers(len(DECISION_TIMES))), manoeuvre, pick(random, SPEEDS), drivers)
    return Step(scene, pick(random, directions_for(scene.names)))
