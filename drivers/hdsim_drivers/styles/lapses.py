"""Attention lapses: their distribution (exponential waits, lognormal lengths), and the clocks that begin them."""

import math
from typing import NamedTuple, Protocol

from hdsim import rng
from hdsim.engine.state import ACTIVE, World
from hdsim.jit import Ints, Record, Table, entry, kernel, record, table
from hdsim.jit.by_reference import by_reference
from hdsim.rng import normal, uniform
from hdsim_drivers.perception.program import Program
from hdsim_drivers.perception.self_pacing import is_calm
from hdsim_drivers.pool import DriverPool, begin_lapse

DURATION_SIGMA = 0.5  # standard deviation of log duration, as measured for off-road glances (Morando et al. 2019)
LONGEST = 6.0  # s

NEVER = 2**31 - 1  # a tick that is never reached

LAPSE_CLOCK = record(
    ("attentive_from", "f8"),  # s
    ("start", "f8"),  # s, of the next lapse
    ("duration", "f8"),
    ("log_density", "f8"),
    ("rate", "f8"),  # 1/s; with `median` (s) it draws later lapses in the loop. At 0 none is drawn there
    ("median", "f8"),
    ("count", "i8"),  # the number of the next lapse
    ("actor", "i4"),
    ("self_paced", "?"),
)
BEGUN = record(("tick", "i8"), ("actor", "i8"), ("duration", "f8"), ("log_density", "f8"))


class DrawnLapse(NamedTuple):
    wait: float  # s after the end of the last one
    duration: float  # s
    log_density: float  # of this draw under the sampler that made it


class LapseSampler(Protocol):
    def __call__(self, program: Program, seed: int, actor: int, count: int) -> DrawnLapse | None:
        """A driver's lapse number `count`, or None if it has no more."""


@kernel
def draw_lapse(rate: float, median: float, seed: int, actor: int, count: int) -> tuple[float, float, float]:
    """The fields of a `DrawnLapse`: an exponential wait and a lognormal duration."""
    wait = -math.log(uniform(seed, actor, rng.LAPSE, count)) / rate
    deviate = normal(seed, actor, rng.LAPSE + 1, count)
    duration = median * math.exp(DURATION_SIGMA * deviate)
    log_density = math.log(rate) - rate * wait
    log_density -= 0.5 * deviate**2 + math.log(duration * DURATION_SIGMA * math.sqrt(2.0 * math.pi))
    return wait, min(duration, LONGEST), log_density


@entry
def _draw_compiled(rate: float, median: float, seed: int, actor: int, count: int) -> tuple[float, float, float]:
    return draw_lapse(rate, median, seed, actor, count)


def nominal_lapse(program: Program, seed: int, actor: int, count: int) -> DrawnLapse | None:
    """A lapse from the nominal distribution, which the program states."""
    if program.lapse_rate == 0.0:
        return None
    return DrawnLapse(*_draw_compiled(float(program.lapse_rate), float(program.lapse_seconds), seed, actor, count))


class LapseClocks(NamedTuple):
    due: Ints  # by slot, the tick of the next lapse
    clocks: Table  # LAPSE_CLOCK, by slot


class LapseLog(NamedTuple):
    used: Ints  # one element: the number of rows in use
    rows: Table  # BEGUN, of the lapses that are not yet in the timeline


def new_lapse_clocks(capacity: int) -> LapseClocks:
    clocks = LapseClocks(table(capacity, "i4"), table(capacity, LAPSE_CLOCK))
    clocks.due[:], clocks.clocks["actor"] = NEVER, -1
    return clocks


def new_lapse_log(capacity: int) -> LapseLog:
    return LapseLog(table(1, "i4"), table(8 * capacity, BEGUN))


@kernel
def is_log_full(log: LapseLog) -> bool:
    return bool(2 * log.used[0] > len(log.rows))


@kernel
def tick_of(t: float, dt: float) -> int:
    return math.ceil(min(t / dt, NEVER))


@kernel
def _begin_and_resample(world: World, pool: DriverPool, slot: int, next_lapse: Record, log: LapseLog) -> int:
    """Begin a lapse that is due, unless its driver lets the moment pass. Returns the tick of the next."""
    clock, actor = world.clock[0], world.actors[slot]
    if actor.id != next_lapse.actor or actor.status != ACTIVE:
        return NEVER
    next_lapse.count += 1
    next_lapse.attentive_from = next_lapse.start
    if not next_lapse.self_paced or is_calm(pool.drivers[slot], actor, world.actors):
        begin_lapse(pool.drivers[slot].perception, clock.t, next_lapse.duration, 1.0)
        next_lapse.attentive_from += next_lapse.duration
        row = log.rows[log.used[0]]
        log.used[0] += 1
        row.tick, row.actor, row.duration = clock.tick, actor.id, next_lapse.duration
        row.log_density = next_lapse.log_density
    if next_lapse.rate == 0.0:
        return NEVER
    wait, next_lapse.duration, next_lapse.log_density = draw_lapse(
        next_lapse.rate, next_lapse.median, clock.seed, actor.id, next_lapse.count
    )
    next_lapse.start = next_lapse.attentive_from + wait
    return tick_of(next_lapse.start, clock.dt)


@kernel
def begin_due_lapses(world: World, pool: DriverPool, lapses: LapseClocks, log: LapseLog) -> None:
    tick = world.clock[0].tick
    for slot in range(len(lapses.due)):
        while lapses.due[slot] <= tick and log.used[0] < len(log.rows):
            lapses.due[slot] = _begin_and_resample(world, pool, slot, lapses.clocks[slot], log)


@entry
def begin_lapses_now(world: World, pool: DriverPool, lapses: LapseClocks, log: LapseLog) -> None:
    begin_due_lapses(by_reference(world), by_reference(pool), lapses, log)
