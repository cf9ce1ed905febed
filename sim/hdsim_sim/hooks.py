"""Hooks: how Python code acts on an episode or measures it, between calls of the compiled loop."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hdsim import rng
from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import ACTIVE, COLLISION, RED_LIGHT, STOP_INFRACTION
from hdsim.jit import Record, Table, joined
from hdsim.recording.trace import TRACE
from hdsim_drivers.perception.self_pacing import mark_calm
from hdsim_drivers.styles.lapses import NEVER as NEVER
from hdsim_drivers.styles.lapses import LapseSampler, new_lapse_clocks, nominal_lapse, tick_of
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import AssignsDriver, Intervention, Lapse

Guard = Callable[[], AbstractContextManager[None]]
FRESH_STREAM = 1 << 20  # stride between the draw counts of imposed lapses: more than a driver ever has

EVERYBODY = -1  # a `Point.actor` that every replay shows


class Hook:
    def before(self, simulation: Simulation) -> int:
        """Intervene at the present tick, if at all. Returns the next tick at which to be asked, at the latest."""
        return NEVER

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        """Receive the EVENT and TRACE rows of the ticks just run. Returns True to end the episode."""
        return False

    def summary(self, events: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Keys to add to episode.json, once the episode is over."""
        return {}


def play(simulation: Simulation, hooks: Sequence[Hook], until: int) -> bool:
    """Run to tick `until`, the end of the stack's route, or until a hook says to stop. True if it could go on."""
    while simulation.tick < until and simulation.status == "running":
        pause = min((hook.before(simulation) for hook in hooks), default=until)
        events = simulation.advance(min(max(pause, simulation.tick + 1), until, simulation.tick + 10_000))
        rows = simulation.take_rows()
        if any([hook.after(simulation, events, rows) for hook in hooks]):  # noqa: C419 (every hook is told)
            return False
    return simulation.status == "running"


class Script(Hook):
    """Applies interventions that are known beforehand, such as a recorded timeline, each inside `guard()`."""

    def __init__(self, timeline: Iterable[Intervention], guard: Guard = nullcontext) -> None:
        self._pending, self._guard = deque(sorted(timeline, key=lambda intervention: intervention.tick)), guard

    def can_apply(self, simulation: Simulation, due: Intervention) -> bool:
        return True

    def before(self, simulation: Simulation) -> int:
        while self._pending and self._pending[0].tick <= simulation.tick:
            if self.can_apply(simulation, due := self._pending.popleft()):
                with self._guard():
                    simulation.apply(due)
        return self._pending[0].tick if self._pending else NEVER


class TraceCollector(Hook):
    """Collects collisions and TRACE rows (or `only` one actor's). An ego collision that `ends` accepts stops it."""

    def __init__(self, ends: Callable[[Record], bool] = lambda collision: False, only: int | None = None) -> None:
        self.collisions: list[Record] = []  # EVENT
        self.ending: Record | None = None
        self.ran_a_line = False  # whether the stack ran a red light or a stop sign
        self._ends, self._only, self._parts = ends, only, list[Table]()

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        self._parts.append(rows if self._only is None else rows.take(np.flatnonzero(rows["id"] == self._only)))
        self.ran_a_line |= any(kind in (RED_LIGHT, STOP_INFRACTION) for kind in events["kind"].tolist())
        for collision in events[events["kind"] == COLLISION] if len(events) else ():
            self.collisions.append(collision)
            if self.ending is None and collision["actor"] == EGO_ID and self._ends(collision):
                self.ending = collision
        return self.ending is not None

    def rows(self, *earlier: Table) -> Table:
        """The TRACE rows collected, after those of `earlier`."""
        return joined([*earlier, *self._parts], TRACE)


class Lapses(Hook):
    """Gives every driver the lapses that a sampler draws for it. It goes after the hooks that add drivers.

    Lapses from the nominal distribution are sampled in the compiled loop, which then need not return for each.
    """

    def __init__(self, sampler: LapseSampler = nominal_lapse) -> None:
        self._sampler = sampler
        self._read = 0  # entries of the timeline already looked through
        self._lapses = new_lapse_clocks(0)

    def _draw(self, simulation: Simulation, slot: int, actor: int, count: int, after: float) -> None:
        program, clock = simulation.programs[simulation.styles[actor]], self._lapses.clocks[slot]
        self._lapses.due[slot] = NEVER
        if drawn := self._sampler(program, simulation.settings.seed, actor, count):
            clock["actor"], clock["count"], clock["attentive_from"] = actor, count, after
            clock["start"], clock["duration"], clock["log_density"] = after + drawn.wait, *drawn[1:]
            self._lapses.due[slot] = tick_of(after + drawn.wait, simulation.settings.dt)

    def _enrol(self, simulation: Simulation, entry: AssignsDriver) -> None:
        slot = simulation.backend.slot_of(entry.actor)
        if slot is None or entry.style is None:
            return
        program, clock = simulation.programs[simulation.styles[entry.actor]], self._lapses.clocks[slot]
        clock["rate"] = program.lapse_rate if self._sampler is nominal_lapse else 0.0
        clock["median"], clock["self_paced"] = program.lapse_seconds, program.self_paced
        if clock["actor"] != entry.actor:
            self._draw(simulation, slot, entry.actor, 0, entry.tick * simulation.settings.dt)

    def before(self, simulation: Simulation) -> int:
        if not len(self._lapses.due):
            self._lapses = new_lapse_clocks(len(simulation.world.actors))
        for entry in simulation.timeline[self._read :]:
            if isinstance(entry, AssignsDriver):
                self._enrol(simulation, entry)
        due, clocks = self._lapses
        while due.min() <= simulation.tick:
            slots, counts = np.flatnonzero(due <= simulation.tick), clocks["count"].copy()
            simulation.begin_lapses(self._lapses)
            for slot in slots.tolist() if self._sampler is not nominal_lapse else ():
                actor, count, after = clocks[["actor", "count", "attentive_from"]][slot].tolist()
                if count > counts[slot]:  # else the driver has gone
                    self._draw(simulation, slot, actor, count, after)
        self._read = len(simulation.timeline)
        if self._sampler is not nominal_lapse or not simulation.backend.in_the_loop:
            return int(due.min())
        simulation.schedule_lapses(self._lapses)
        return NEVER

    def chance_now(self, simulation: Simulation, actor: int) -> float:
        """The nominal probability that this driver's lapse begins in the present tick. Ask before hooks act in it."""
        slot, dt, actors = simulation.backend.slot_of(actor), simulation.settings.dt, simulation.world.actors
        if slot is None or slot >= len(self._lapses.due) or (clock := self._lapses.clocks[slot])["actor"] != actor:
            return 0.0
        if clock["self_paced"] and actors["status"][slot] == ACTIVE:
            mark_calm(simulation.pool.drivers, actors, slot, calm := np.empty(1, np.int32))
            if calm[0] < 0:
                return 0.0
        exposed = min(max(simulation.tick * dt - clock["attentive_from"], 0.0), dt)
        return -math.expm1(-simulation.programs[simulation.styles[actor]].lapse_rate * exposed)

    def impose(self, simulation: Simulation, actor: int, duration: float) -> None:
        """Begin a lapse now, as if it had been drawn. Later lapses are drawn afresh."""
        slot = simulation.backend.slot_of(actor)
        if slot is not None and simulation.apply(Lapse(simulation.tick, actor, duration)):
            count = FRESH_STREAM * (1 + simulation.tick)
            start = simulation.tick - rng.draw_uniform(simulation.settings.seed, actor, rng.LAPSE, count)
            self._draw(simulation, slot, actor, count + 1, start * simulation.settings.dt + duration)


class Point(NamedTuple):
    t: float
    chart: str
    unit: str
    curve: str
    tone: str  # as in the viewer's `Curve`
    actor: int  # whom it is about: only replays that follow this actor show it
    value: float


class Probe(Hook):
    """A hook that collects `Point`s of curves over time, which are saved as curves.parquet for the viewer."""

    def __init__(self) -> None:
        self.points: list[Point] = []


def curves_table(hooks: Sequence[Hook]) -> pa.Table | None:
    points = [point for hook in hooks if isinstance(hook, Probe) for point in hook.points]
    return pa.table(dict(zip(Point._fields, zip(*points, strict=True), strict=True))) if points else None
