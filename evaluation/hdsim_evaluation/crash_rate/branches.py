"""The weighted crashes of one episode.

A crash *belongs* to the longest lapse that the other driver began near the stack shortly before it. The expected number
of such crashes is a sum over every driver and tick: the chance that a lapse begins there, times the chance that it
ends in a crash that belongs to it. A few terms of that sum are drawn, mostly where the screening expects a crash, and
each is played out as a branch with a length from the tail. Its weight is its chance in nature over its chance of being
drawn. Crashes that belong to no lapse are counted as they happen. So the weights add up to an unbiased count.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Floats, Ints, Record, Table
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.self_pacing import mark_calm
from hdsim_evaluation.crash_rate.branchable import BranchableEpisode, first_crash
from hdsim_evaluation.crash_rate.lapse_lengths import SHORTEST, draw_length, share_longer
from hdsim_evaluation.crash_rate.screening import dangerous_lengths
from hdsim_sim.forks import TraceCollector
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Lapse

NEAR = 120.0  # m from the stack, beyond which a lapse that begins owns none
AFTERMATH = 3.5  # s after its end for which a lapse owns one

SLACK = 0.4  # s by which the screening may overrate the length that is needed
UNLIKELY, UNFORESEEN = 0.02, 3e-4  # chances of a crash, given a lapse as long as the second guess, and given any lapse
CLOSE = 30.0  # m within which the unforeseen is ten times likelier
MOST_BRANCHES, MOST_RERUNS = 40, 6  # for an episode: from snapshots, and where each starts from the beginning


class Branch(NamedTuple):
    tick: int
    actor: int
    seconds: float


class Hit(NamedTuple):
    weight: float
    branch: Branch | None  # None if it happened in the episode itself


class Tally(NamedTuple):
    km: float  # of the episode itself
    simulated_km: float  # with its branches, and the way back to each
    crashed: bool  # the episode itself did, as plain Monte Carlo would count it
    branches: int
    hits: list[Hit]


def _owner(simulation: Simulation, collision: Record, rows: Table) -> Lapse | None:
    """`rows` must reach back to the start of any lapse that could own it."""
    dt, other = simulation.settings.dt, int(collision["detail"])

    def was_near(tick: int) -> bool:
        pair = rows[(rows["tick"] == tick) & np.isin(rows["id"], (EGO_ID, other))]
        return len(pair) == 2 and math.hypot(np.ptp(pair["x"]), np.ptp(pair["y"])) < NEAR

    lapses = (done for done in simulation.timeline if isinstance(done, Lapse) and done.actor == other)
    recent = (each for each in lapses if collision["tick"] <= _last_owned(each.tick, each.duration, dt))
    owners = [each for each in recent if each.duration >= SHORTEST and was_near(each.tick)]
    return max(owners, key=lambda each: each.duration, default=None)


def _last_owned(tick: int, seconds: float, dt: float) -> int:
    return tick + math.ceil((seconds + AFTERMATH) / dt)


class _Calm(Hook):
    """Notes, for each tick, the ids of the drivers who would let a lapse begin."""

    def __init__(self) -> None:
        self.ids: list[Ints] = []

    def before(self, simulation: Simulation) -> int:
        self.ids.append(np.empty(len(simulation.world.actors), np.int32))
        mark_calm(simulation.pool.drivers, simulation.world.actors, 0, self.ids[-1])
        return simulation.tick + 1


def _may_begin(own: Table, program: Program, lapses: list[Lapse], calm: Ints, dt: float) -> Table:
    """False only for rows at which a lapse surely cannot, so that no branch is spent on finding that out."""
    able = ~own["wrecked"]
    if program.self_paced:
        able &= (calm[own["tick"]] == own["id"][0]).any(axis=1)
    for lapse in lapses:
        able &= (own["tick"] <= lapse.tick) | (own["tick"] > lapse.tick + lapse.duration / dt - 1.0)
    return able


def _candidates(simulation: Simulation, rows: Table, calm: Ints) -> Floats:
    """(n, 4): the tick, the driver, the crashes expected of a lapse there, and the length from which they are."""
    dt, ids, found = simulation.settings.dt, rows["id"].copy(), [np.zeros((0, 4))]
    stack, order = rows[ids == EGO_ID], np.argsort(ids, kind="stable")
    lapses = defaultdict[int, list[Lapse]](list)
    for done in simulation.timeline:
        if isinstance(done, Lapse):
            lapses[done.actor].append(done)
    for actor, places in zip(*_groups(ids, order), strict=True):
        program = simulation.programs.get(simulation.styles[actor])
        if program is None or program.lapse_rate == 0.0:
            continue
        own = rows[places]
        then = stack[own["tick"] - stack["tick"][0]]
        apart = np.hypot(own["x"] - then["x"], own["y"] - then["y"])
        if not (able := (apart < NEAR) & _may_begin(own, program, lapses[actor], calm, dt)).any():
            continue
        never = np.full(len(own), np.inf)
        likely, unlikely = dangerous_lengths(own, stack, dt) if apart.min() < CLOSE else (never, never)
        likely, unlikely = (np.maximum(each, SHORTEST) for each in (likely, unlikely))
        chances = share_longer(program, likely) + UNLIKELY * share_longer(program, unlikely)
        chances += UNFORESEEN * np.where(apart < CLOSE, 1.0, 0.1) * share_longer(program, np.array(2.0))
        lengths = np.clip(np.minimum(likely, unlikely + 1.0) - SLACK, SHORTEST, 3.0)
        columns = own["tick"], np.full(len(own), actor), program.lapse_rate * dt * chances, lengths
        found.append(np.column_stack(columns)[able])
    return np.concatenate(found)


def _groups(ids: Table, order: Table) -> tuple[list[int], list[Table]]:
    actors, starts = np.unique(ids[order], return_index=True)
    return actors.tolist(), np.split(order, starts[1:])


def play_branch(drive: BranchableEpisode, branch: Branch) -> tuple[float, TraceCollector]:
    """The natural chance that a lapse begins there, and what follows from it."""
    witness = first_crash()
    if not drive.back_to(branch.tick) or not (chance := drive.lapses.chance_now(drive.simulation, branch.actor)):
        return 0.0, witness
    drive.lapses.impose(drive.simulation, branch.actor, branch.seconds)
    drive.go_on(_last_owned(branch.tick, branch.seconds, drive.simulation.settings.dt), witness)
    return chance, witness


def tally_trip(trip: EpisodeSpec, grain: float | None) -> Tally:
    """`grain` is about the weight that a branch's crash should have. Without it, this is plain Monte Carlo."""
    drive, random = BranchableEpisode(trip), np.random.default_rng([trip.settings.seed, 1])
    calm = _Calm()
    trunk = drive.whole(False) if grain is None else drive.whole(True, calm)
    km, crashed, simulation = drive.metres / 1000.0, trunk.ending is not None, drive.simulation
    if grain is None:
        return Tally(km, km, crashed, 0, [Hit(1.0, None)] * crashed)
    rows = trunk.rows()
    hits = [Hit(1.0, None)] * (trunk.ending is not None and _owner(simulation, trunk.ending, rows) is None)
    candidates, programs = _candidates(simulation, rows, np.array(calm.ids)), dict(simulation.programs)
    styles, most = dict(simulation.styles), MOST_BRANCHES if drive.has_snapshots else MOST_RERUNS
    odds = np.minimum(candidates[:, 2] / max(grain, candidates[:, 2].sum() / most), 1.0)
    # Systematic sampling gives each its own chance, and spreads the branches over the dangerous moments.
    chosen = np.flatnonzero(np.diff(np.floor(random.random() + np.cumsum(odds)), prepend=0.0))
    for (tick, actor, _, least), chosen_with in zip(candidates[chosen].tolist(), odds[chosen].tolist(), strict=True):
        seconds, ratio = draw_length(programs[styles[int(actor)]], least, random)
        branch = Branch(int(tick), int(actor), seconds)
        chance, witness = play_branch(drive, branch)
        if witness.ending is not None and witness.ending["detail"] == branch.actor:
            owner = _owner(drive.simulation, witness.ending, witness.rows(rows[rows["tick"] < branch.tick]))
            if owner and owner.tick == branch.tick:
                hits.append(Hit(float(chance * ratio / chosen_with), branch))
    return Tally(km, drive.metres / 1000.0, crashed, len(chosen), hits)
