"""What the director reads, and what it may write."""

from itertools import product
from typing import NamedTuple

from hdsim_scenarios.encounters.encounter import LAPSES

MOMENTS = (0.5, 2.0, 3.5, 5.0)  # s on the director's clock. The stack is due at the place at about 6.5

# A driver is known by where it comes from, and an encounter has at most one of each.
NAMES = ("ahead", "behind", "left_lane", "right_lane", "oncoming", "from_left", "from_right")
DEGREES = {"brief": 0.0, "medium": 0.5, "long": 1.0}  # from the shortest that a lapse may last to the longest
WAIT = ("wait",)

Direction = tuple[str, ...]  # WAIT, or a name, one of LAPSES and a degree


class Account(NamedTuple):
    moment: int  # of MOMENTS
    text: str
    names: tuple[str, ...]  # of those who can be given a lapse now


class Step(NamedTuple):
    account: Account
    direction: Direction


def directions_for(names: tuple[str, ...]) -> list[Direction]:
    return [WAIT, *product(names, LAPSES, DEGREES)]
