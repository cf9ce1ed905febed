"""Importance sampling over the onset and length of lapses: the weighted crashes of one episode.

A crash *belongs* to the longest lapse that the other driver began near the stack shortly before it. The expected number
of such crashes is a sum over every driver and tick: the chance that a lapse begins there, times the chance that it ends
in a crash that belongs to it. A few terms are drawn, mostly where a cheap screening expects a crash. Each is run as a
*branch*: a rerun with a long lapse forced there. Its weight is its natural (nominal) chance over its chance of being
drawn. Crashes that belong to no lapse are counted as they happen. So the weights add up to an unbiased count.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import gamma

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Floats, Ints, Record, Table
from hdsim_drivers.perception.program import Program
from hdsim_drivers.perception.self_pacing import mark_calm
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_drivers.styles.lapses import DURATION_SIGMA, LONGEST
from hdsim_evaluation.metrics.statistics import ERROR_RATE, share_bounds
from hdsim_evaluation.verdicts.crash import until_first_crash
from hdsim_sim.hooks import Hook, Lapses, TraceCollector
from hdsim_sim.running import Checkpoint, RunningEpisode
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Lapse

CHECKPOINT_SECONDS = 4.0

SHORTEST = 0.8  # s; no crash belongs to a shorter lapse
ANY_LENGTH = 0.1  # share of the branches whose length has the nominal distribution

# For the screening, `dangerous_lengths`. It only steers the sampling, so a mistake costs precision, never bias.
RESPONSE = 0.6  # s from looking at the road again to braking in earnest
BRAKE = 7.0  # m/s²
MARGIN = 0.4  # m
PULLING_AWAY, PULLING_SECONDS = 1.0, 1.0  # m/s² of a driver who speeds up unseeing, and s more that this takes
DRIFT_SECONDS, DRIFT_REACH = 3.0, 4.5  # after so many s of looking away, a driver may drift this many m sideways
LOOK_EVERY = 0.3  # s between the points of the screening's forecast
HORIZON = LONGEST + 2.0  # s

NEAR = 120.0  # m; no crash belongs to a lapse that begins farther from the stack
AFTERMATH = 3.5  # s after a lapse's end, within which a crash still belongs to it

SLACK = 0.4  # s by which the screening may overrate the length that is needed
UNLIKELY, UNFORESEEN = 0.02, 3e-4  # chance of a crash, given a lapse of the screening's second length, and given any
CLOSE = 30.0  # m from the stack, within which UNFORESEEN is ten times as high as beyond
MOST_BRANCHES, MOST_RERUNS = 40, 6  # branches of an episode: with snapshots, and if each must start from tick 0

MILLION = 1e6


class BranchableEpisode:
    """An episode that can go back to any tick: by a checkpoint for a built-in stack, else by running it again."""

    def __init__(self, spec: EpisodeSpec) -> None:
        self._spec, self._checkpoints = spec, dict[int, Checkpoint]()
        self.has_snapshots = spec.settings.stack in BUILTIN_STACKS
        self.metres = 0.0  # driven by the stack, reruns included
        self._begin()

    @property
    def lapses(self) -> Lapses:
        return next(hook for hook in self._episode.hooks if isinstance(hook, Lapses))

    def _begin(self) -> None:
        self._episode = RunningEpisode(self._spec)
        self._episode.enter_context(self._episode.driving())
        self.simulation = self._episode.simulation

    def go_on(self, until: int, collector: TraceCollector, *first: Hook) -> bool:
        """Simulate up to tick `until`. False if the episode has ended, by the stack's first collision or otherwise."""
        driven = self.simulation.route_monitor.progress["driven"]
        before = float(driven[0])
        going = self._episode.play(until, [collector], first)
        self.metres += float(driven[0]) - before
        return going and not self._episode.time_is_up

    def whole(self, to_return: bool, *first: Hook) -> TraceCollector:
        collector, stride = until_first_crash(), round(CHECKPOINT_SECONDS / self._spec.settings.dt)
        while True:
            if to_return and self.has_snapshots:
                self._checkpoints[self.simulation.tick] = self._episode.checkpoint()
            if not self.go_on(self.simulation.tick + stride, collector, *first):
                return collector

    def back_to(self, tick: int) -> bool:
        """Go back to before that tick's interventions. False if the episode ends sooner."""
        if self._checkpoints:
            self._episode.restore(self._checkpoints[max(kept for kept in self._checkpoints if kept <= tick)])
        else:
            self._begin()
        return self.go_on(tick, until_first_crash())


def share_longer(program: Program, seconds: Floats) -> Floats:
    """The share of a driver's lapses that last longer than `seconds`, before they are capped at LONGEST."""
    return ndtr((math.log(program.lapse_seconds) - np.log(seconds)) / DURATION_SIGMA)


def _exceeded_by(program: Program, share: float) -> float:
    return min(program.lapse_seconds * math.exp(-DURATION_SIGMA * ndtri(share)), LONGEST)


def draw_length(program: Program, least: float, random: np.random.Generator) -> tuple[float, float]:
    """Draw a lapse's length, mostly above `least` and favouring the longest. Also returns its likelihood ratio.

    It is drawn as the share of lapses that are longer still, which nominally is uniform.
    """
    whole, tail, end = (float(share_longer(program, np.array(each))) for each in (SHORTEST, least, LONGEST))
    span, (part, draw) = 1.0 + math.log(tail / end), 1.0 - random.random(2)
    if part <= ANY_LENGTH:
        share = draw * whole
    elif part <= 0.5 * (1.0 + ANY_LENGTH):
        share = draw * tail
    else:  # evenly in the logarithm, with one more unit of it for those that are cut to the longest
        share = end * (draw * span if draw * span <= 1.0 else math.exp(draw * span - 1.0))
    in_tail = (share <= tail) * (1.0 / tail + 1.0 / (max(share, end) * span))
    density = ANY_LENGTH / whole + 0.5 * (1.0 - ANY_LENGTH) * in_tail
    return max(_exceeded_by(program, share), SHORTEST), 1.0 / density


def _at(rows: Table, along: Floats, distances: Floats) -> tuple[Floats, Floats]:
    """Places on a vehicle's own path, which goes straight on beyond its end."""
    beyond, heading = np.maximum(distances - along[-1], 0.0), rows["heading"][-1]
    x, y = np.interp(distances, along, rows["x"]), np.interp(distances, along, rows["y"])
    return x + beyond * np.cos(heading), y + beyond * np.sin(heading)


def dangerous_lengths(own: Table, stack: Table, dt: float) -> tuple[Floats, Floats]:
    """Screening: for each of a driver's rows, how long a lapse from then must last to hit the stack; or infinity.

    The first is for running into it from behind. The second is for any other way, which the stack mostly escapes.
    """
    steps = np.arange(1, round(HORIZON / LOOK_EVERY) + 1) * max(round(LOOK_EVERY / dt), 1)
    later = np.minimum(own["tick"][:, None] - stack["tick"][0] + steps, len(stack) - 1)
    x, y, heading, speed = (stack[name][later] for name in ("x", "y", "heading", "speed"))
    cos, sin, ahead = np.cos(heading), np.sin(heading), dt * steps
    along = np.cumsum(np.abs(own["speed"])) * dt + 1e-6 * np.arange(len(own))
    facing = np.cos(own["heading"][:, None] - heading)
    lengthwise, sidewise = np.abs(facing), np.sqrt(1.0 - facing**2)
    reach = 0.5 * (stack["length"][0] + own["length"][0] * lengthwise + own["width"][0] * sidewise) + MARGIN
    width = 0.5 * (stack["width"][0] + own["width"][0] * lengthwise + own["length"][0] * sidewise) + MARGIN
    behind = (facing > 0.7) & (own["speed"][:, None] > 0.3)
    likely, unlikely = np.full((2, *later.shape), np.inf)
    for accel, more in ((0.0, 0.0), (PULLING_AWAY, PULLING_SECONDS)):
        blind_x, blind_y = _at(own, along, along[:, None] + own["speed"][:, None] * ahead + 0.5 * accel * ahead**2)
        dx, dy = blind_x - x, blind_y - y
        closing = np.maximum(own["speed"][:, None] + accel * ahead - speed * facing, 0.0)
        abreast, aside = np.abs(dx * cos + dy * sin) < reach + 0.5 * closing * LOOK_EVERY, np.abs(dy * cos - dx * sin)
        needed = np.where(abreast & (aside < width), ahead - RESPONSE - 0.5 * closing / BRAKE + more, np.inf)
        drifting = abreast & (aside < DRIFT_REACH) & (own["speed"][:, None] > 3.0)
        likely = np.minimum(likely, np.where(behind, needed, np.inf))
        unlikely = np.minimum.reduce([unlikely, needed, np.where(drifting, np.maximum(ahead, DRIFT_SECONDS), np.inf)])
    return likely.min(axis=1), unlikely.min(axis=1)


class Branch(NamedTuple):
    tick: int
    actor: int
    seconds: float


class WeightedCrash(NamedTuple):
    weight: float
    branch: Branch | None  # the forced lapse that led to it; None if it happened in the natural episode


class Tally(NamedTuple):
    km: float  # driven in the natural episode, without forced lapses
    simulated_km: float  # also in its branches, and on the way to each
    crashed: bool  # the natural episode ended in a crash, as plain Monte Carlo would count it
    branches: int
    hits: list[WeightedCrash]


def _owner(simulation: Simulation, collision: Record, rows: Table) -> Lapse | None:
    """The lapse to which a collision belongs. `rows` must reach back to the start of any that could own it."""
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


class _CalmDrivers(Hook):
    """Notes, for each tick, the ids of the drivers who would let a lapse begin."""

    def __init__(self) -> None:
        self.ids: list[Ints] = []

    def before(self, simulation: Simulation) -> int:
        self.ids.append(np.empty(len(simulation.world.actors), np.int32))
        mark_calm(simulation.pool.drivers, simulation.world.actors, 0, self.ids[-1])
        return simulation.tick + 1


def _may_begin(own: Table, program: Program, lapses: list[Lapse], calm: Ints, dt: float) -> Table:
    """For each row, whether a lapse may begin. False only if it surely cannot, so that no branch is wasted there."""
    able = ~own["wrecked"]
    if program.self_paced:
        able &= (calm[own["tick"]] == own["id"][0]).any(axis=1)
    for lapse in lapses:
        able &= (own["tick"] <= lapse.tick) | (own["tick"] > lapse.tick + lapse.duration / dt - 1.0)
    return able


def _candidates(simulation: Simulation, rows: Table, calm: Ints) -> Floats:
    """Possible lapses, (n, 4): the tick, the driver, the crashes expected, and the least dangerous length."""
    dt, ids, found = simulation.settings.dt, rows["id"].copy(), [np.zeros((0, 4))]
    stack, order = rows[ids == EGO_ID], np.argsort(ids, kind="stable")
    lapses = defaultdict[int, list[Lapse]](list)
    for done in simulation.timeline:
        if isinstance(done, Lapse):
            lapses[done.actor].append(done)
    actors, starts = np.unique(ids[order], return_index=True)
    for actor, places in zip(actors.tolist(), np.split(order, starts[1:]), strict=True):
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


def play_branch(episode: BranchableEpisode, branch: Branch) -> tuple[float, TraceCollector]:
    """Force a branch's lapse. Returns the nominal chance that a lapse begins there, and the trace that follows."""
    trace = until_first_crash()
    if not episode.back_to(branch.tick) or not (chance := episode.lapses.chance_now(episode.simulation, branch.actor)):
        return 0.0, trace
    episode.lapses.impose(episode.simulation, branch.actor, branch.seconds)
    episode.go_on(_last_owned(branch.tick, branch.seconds, episode.simulation.settings.dt), trace)
    return chance, trace


def tally_episode(spec: EpisodeSpec, target_weight: float | None) -> Tally:
    """Run an episode and its branches, whose crashes should weigh about `target_weight`. None: plain Monte Carlo."""
    episode, random = BranchableEpisode(spec), np.random.default_rng([spec.settings.seed, 1])
    calm = _CalmDrivers()
    nominal = episode.whole(False) if target_weight is None else episode.whole(True, calm)
    km, crashed, simulation = episode.metres / 1000.0, nominal.ending is not None, episode.simulation
    if target_weight is None:
        return Tally(km, km, crashed, 0, [WeightedCrash(1.0, None)] * crashed)
    rows = nominal.rows()
    is_unowned = nominal.ending is not None and _owner(simulation, nominal.ending, rows) is None
    hits = [WeightedCrash(1.0, None)] * is_unowned
    candidates, programs = _candidates(simulation, rows, np.array(calm.ids)), dict(simulation.programs)
    styles, most = dict(simulation.styles), MOST_BRANCHES if episode.has_snapshots else MOST_RERUNS
    inclusion = np.minimum(candidates[:, 2] / max(target_weight, candidates[:, 2].sum() / most), 1.0)
    # Systematic sampling gives each candidate its own chance, and spreads the branches over the dangerous moments.
    chosen = np.flatnonzero(np.diff(np.floor(random.random() + np.cumsum(inclusion)), prepend=0.0))
    for (tick, actor, _, least), chosen_with in zip(
        candidates[chosen].tolist(), inclusion[chosen].tolist(), strict=True
    ):
        seconds, ratio = draw_length(programs[styles[int(actor)]], least, random)
        branch = Branch(int(tick), int(actor), seconds)
        chance, trace = play_branch(episode, branch)
        if trace.ending is not None and trace.ending["detail"] == branch.actor:
            owner = _owner(episode.simulation, trace.ending, trace.rows(rows[rows["tick"] < branch.tick]))
            if owner and owner.tick == branch.tick:
                hits.append(WeightedCrash(float(chance * ratio / chosen_with), branch))
    return Tally(km, episode.metres / 1000.0, crashed, len(chosen), hits)


class Rate(NamedTuple):
    """Collisions per million km."""

    mean: float
    low: float
    high: float


class Efficiency(NamedTuple):
    effective_crashes: float  # as many unweighted crashes would give the same precision
    gain: float | None  # km that plain Monte Carlo would need for that precision, over the km simulated


def _totals(tallies: Sequence[Tally]) -> tuple[float, float, float]:
    """The sum of the episodes' weights, that of their squares, and the largest."""
    weights = np.array([sum(hit.weight for hit in tally.hits) for tally in tallies])
    return float(weights.sum()), float(weights @ weights), float(weights.max(initial=0.0))


def crash_rate(tallies: Sequence[Tally]) -> Rate:
    """The rate, with Fay and Feuer's interval for a weighted count: it allows for one more heaviest episode."""
    (total, squares, heaviest), scale = _totals(tallies), MILLION / max(sum(tally.km for tally in tallies), 1e-9)
    low = gamma.ppf(ERROR_RATE / 2, total**2 / squares, scale=squares / total) if total else 0.0
    more, more_squares = total + (heaviest or 1.0), squares + (heaviest or 1.0) ** 2
    high = gamma.ppf(1 - ERROR_RATE / 2, more**2 / more_squares, scale=more_squares / more)
    return Rate(scale * total, scale * float(low), scale * float(high))


def efficiency(tallies: Sequence[Tally]) -> Efficiency:
    total, squares, _ = _totals(tallies)
    if not total:
        return Efficiency(0.0, None)
    km, simulated = sum(tally.km for tally in tallies), sum(tally.simulated_km for tally in tallies)
    return Efficiency(total**2 / squares, total / squares * km / simulated)


def part_of(rate: Rate, count: int, judged: int) -> Rate:
    """The rate of a verdict that `count` of `judged` crashes had. Its interval is wide: it takes both ends at once."""
    low, high = share_bounds(count, judged)
    return Rate(rate.mean * count / max(judged, 1), rate.low * low, rate.high * high)
