"""Samples a fleet of drivers, and each round's set-up: who must go or wait at which blind spot, and who looks on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from hdsim_agents_lab.v2v.task.scene import PeerPosition, TaskDriver
from hdsim_agents_lab.v2v.task.survey import CLEAR_VIEW, TaskSite

TUNING_SEED = 1_000_000  # the algorithms were tuned on seeds from here on. All lower ones are for tests

STYLES = ("normal", "drunk", "aggressive", "cautious+distracted", "aggressive+drunk", "fatigued+distracted")
SEVERITY = 1.5  # of the styles at full diversity: the gravest that a search allows
POSITION_SPREAD = 0.25  # standard deviation of where a driver pulls over, on a scale from the best view to the worst
EARLIEST_DUE, WINDOWS = 0.5, 2.4  # the stack's arrival is uniform, from so many s to so many question windows
MARGINAL = (-0.5, 2.0)  # s around the end of the window, within which an arrival leaves neither answer clearly right
RISKS = (0.2, 0.5)  # the chance of traffic that a driver accepts depends on its hurry, which is drawn for each round
LONGEST_SHIFT = 600.0  # the most seconds that a driver has already been at the wheel


class Member(NamedTuple):
    """A driver's traits, which no selector is shown."""

    actor: int
    style: str
    severity: float
    haunt: float | None  # its usual place to pull over, from 0 (the best view) to 1 (the worst); None for a clear view


class Diversity(NamedTuple):
    """How much peers differ in style, and in view: each from 0, for identical peers, to 1."""

    parametric: float = 0.0
    contextual: float = 0.0


SETTINGS = {"parametric": Diversity(parametric=1.0), "contextual": Diversity(contextual=1.0)}


@dataclass(frozen=True, eq=False)
class RoundSpec:
    site: TaskSite
    due: float  # s from the question until the stack reaches the spot
    risk: float
    seed: int
    driver: TaskDriver
    peers: tuple[tuple[TaskDriver, PeerPosition], ...]


def draw_fleet(seed: int, agents: int, diversity: Diversity) -> list[Member]:
    """Draw the fleet's members. Which id has which style, and which view, changes with the seed."""
    rng = np.random.default_rng([seed, 0])
    styles = rng.permutation(list(islice(cycle(STYLES), agents))).tolist()
    haunts = rng.permutation(np.linspace(0.0, 1.0, agents)).tolist()
    return [
        Member(
            actor,
            style if diversity.parametric else "normal",
            SEVERITY * diversity.parametric if diversity.parametric else 1.0,
            diversity.contextual * haunt if diversity.contextual else None,
        )
        for actor, (style, haunt) in enumerate(zip(styles, haunts, strict=True), 1)
    ]


def draw_round(
    sites: Mapping[str, Sequence[TaskSite]], fleet: Sequence[Member], seed: int, number: int, clear_cut: bool = True
) -> RoundSpec:
    """Draw a round. Members take turns to drive. Any fleet of one size meets the same traffic under one seed.

    `clear_cut` leaves out MARGINAL arrivals, for a choice that is made at once.
    """
    rng = np.random.default_rng([seed, 1, number])
    of_task = list(sites.values())[rng.integers(len(sites))]
    site, risk = of_task[int(rng.integers(len(of_task)))], round(rng.uniform(*RISKS), 2)
    window, skipped = site.place.layout.question.window, (MARGINAL[1] - MARGINAL[0]) * clear_cut
    due = rng.uniform(EARLIEST_DUE, WINDOWS * window - skipped)
    due += skipped * (due > window + MARGINAL[0])
    own_seed, shifts = int(rng.integers(2**62)), rng.uniform(0.0, LONGEST_SHIFT, len(fleet)).round().tolist()
    drivers = [
        TaskDriver(each.actor, each.style, each.severity, shift) for each, shift in zip(fleet, shifts, strict=True)
    ]
    asker, free, peers = number % len(fleet), list(range(len(site.posts))), []
    for index in rng.permutation(len(fleet)).tolist():
        haunt, jitter, pick = fleet[index].haunt, rng.normal(0.0, POSITION_SPREAD), rng.random()
        if index != asker:
            clear = [post for post in free if site.views[post] >= CLEAR_VIEW] or free[:1]
            wanted = clear[int(pick * len(clear))] if haunt is None else (haunt + jitter) * (len(site.posts) - 1)
            post = min(free, key=lambda each: abs(each - wanted))
            free.remove(post)
            peers.append((drivers[index], site.posts[post]))
    return RoundSpec(site, min(due, site.place.latest_due), risk, own_seed, drivers[asker], tuple(sorted(peers)))
