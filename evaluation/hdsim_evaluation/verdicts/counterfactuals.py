"""Counterfactual replay of the last seconds before a crash, with some of the drivers' perception edits removed."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID, PEDESTRIAN
from hdsim.engine.state import ACTIVE
from hdsim.jit import Record, Table
from hdsim_drivers.perception.program import LAYERS, EditKind, Program
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_evaluation.verdicts.crash import HISTORY, followed_a_script, impact_tick
from hdsim_evaluation.verdicts.hazard_onset import EARLIEST
from hdsim_evaluation.verdicts.paths import positions
from hdsim_sim.hooks import NEVER, Hook, TraceCollector
from hdsim_sim.record import CONTROL_COLUMNS, EpisodeRecord
from hdsim_sim.replay import Forks, blank_simulation
from hdsim_sim.settings import SCRIPT
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import AssignDriver, Drive, Enter, Lapse, Revise
from hdsim_sim.user_stack import live_stack

FORKS = (2.0, 3.0, 5.0, EARLIEST)  # s before the impact at which a replay may fork from the record
LATER = 3.0  # s after the recorded impact, within which a crash of the same two is the same crash

# Edits that either hide or falsify something outright, or have no effect. The others are matters of degree.
OUTRIGHT: tuple[EditKind, ...] = ("glance", "miss_object", "miss_sign", "light_colour")
BLINDING: tuple[EditKind, ...] = ("glance", "miss_object")  # edits that hide other road users


class DriverEdit(NamedTuple):
    """One edit of one driver."""

    actor: int
    layer: str
    place: int
    kind: EditKind


Edits = frozenset[DriverEdit]


class Nudge(NamedTuple):
    """A small perturbation of one driver at the fork, to tell a cause from luck."""

    metres: float  # forwards
    speed: float  # m/s


class CounterfactualRun(NamedTuple):
    crashes: bool  # the same two still collide
    rows: Table  # TRACE, from some seconds before the earliest fork
    collisions: list[Record]  # EVENT, from the fork on


class NotDeterministicError(Exception):
    def __init__(self, t: float) -> None:
        super().__init__(f"its controls differ from the recorded ones at {t:g} s")
        self.t = t


def _without(program: Program, removed: Iterable[DriverEdit]) -> Program:
    """The program with these edits zeroed. Each keeps its place, so the others keep their random numbers."""
    gone, nothing = {(edit.layer, edit.place) for edit in removed}, dict.fromkeys(("amount", "spread", "wobble"), 0.0)
    layers = {
        layer: tuple(
            edit.model_copy(update=nothing) if (layer, place) in gone else edit
            for place, edit in enumerate(getattr(program, layer))
        )
        for layer in LAYERS
    }
    return program.model_copy(update=layers)


class _Removal(Hook):
    """Removes edits, also from drivers who enter after the fork and from programs that the record revises."""

    def __init__(self, removed: Edits) -> None:
        self._removed, self._read = removed, 0

    def before(self, simulation: Simulation) -> int:
        recent = simulation.timeline[self._read :]
        changed = {done.actor for done in recent if isinstance(done, Enter | AssignDriver) and done.style}
        changed |= {done.actor for done in recent if isinstance(done, Revise)}
        for actor in sorted(changed & {edit.actor for edit in self._removed}):
            own = [edit for edit in self._removed if edit.actor == actor]
            simulation.apply(Revise(simulation.tick, actor, _without(simulation.program_of(actor), own)))
        self._read = len(simulation.timeline)
        return NEVER


class _Nudging(Hook):
    def __init__(self, actor: int, nudge: Nudge) -> None:
        self._actor, self._nudge, self._done = actor, nudge, False

    def before(self, simulation: Simulation) -> int:
        if not self._done and simulation.backend.slot_of(self._actor) is not None:
            actor, self._done = simulation.backend.actor(self._actor), True
            actor["x"] += self._nudge.metres * actor["cos"]
            actor["y"] += self._nudge.metres * actor["sin"]
            actor["speed"] += self._nudge.speed if actor["speed"] > 1.0 else 0.0
        return NEVER


class CounterfactualReplay:
    """Replays of one crash. They raise `StackError` if a user's stack fails, `NotDeterministicError` if it strays."""

    def __init__(self, episode: EpisodeRecord, t: float, other: int, rule: str | None = None) -> None:
        """`rule` is the traffic rule that the stack broke."""
        self.rule = rule
        self.episode, self.other, self.impact = episode, other, impact_tick(episode, t)
        self.forks = sorted({max(self.impact - impact_tick(episode, back), 0) for back in FORKS}, reverse=True)
        self.playback, trace = Forks(episode, lambda: blank_simulation(episode)), TraceCollector()
        played = self.playback.go_to(max(self.impact - impact_tick(episode, HISTORY), 0), keep=True)
        self.playback.go_on(self.impact, trace)
        self.record = CounterfactualRun(True, trace.rows(), trace.collisions)
        self.dt, self.is_built_in = played.settings.dt, played.settings.stack in (*BUILTIN_STACKS, SCRIPT)
        self.edits_by_driver = self._edits_by_driver(played)
        self.is_scripted = self._is_scripted(played) or followed_a_script(episode, t, other)
        self._commands: Table = played.ego_buffers.commands
        self._runs: dict[tuple[int, Edits, tuple[int, Nudge] | None], CounterfactualRun] = {}

    @property
    def runs(self) -> int:
        return len(self._runs)

    def _edits_by_driver(self, played: Simulation) -> dict[int, Edits]:
        """The impaired drivers' edits that are active after the earliest fork. The nearest drivers come first."""
        rows = self.record.rows[self.record.rows["tick"] >= self.forks[-1]]
        distances = np.abs(positions(rows) - positions(rows[rows["id"] == EGO_ID])[-1]) * (rows["id"] != self.other)
        driving = dict.fromkeys(rows["id"][np.argsort(distances, kind="stable")].tolist())
        able = set(rows["id"][~rows["wrecked"]].tolist())
        able &= {done.actor for done in played.timeline if isinstance(done, Enter | AssignDriver) and done.style}
        able -= set(rows["id"][rows["kind"] == PEDESTRIAN].tolist())
        lapses = [done for done in played.timeline if isinstance(done, Lapse)]
        lapsing = {lapse.actor for lapse in lapses if lapse.tick + lapse.duration / self.dt > self.forks[-1]}
        edits_by_driver = {
            actor: frozenset(
                DriverEdit(actor, layer, place, edit.kind)
                for layer in LAYERS[1:]
                for place, edit in enumerate(getattr(played.program_of(actor), layer))
                if (edit.amount or edit.spread or edit.wobble) and (layer != "attention" or actor in lapsing)
            )
            for actor in driving
            if actor in able
        }
        return {actor: edits for actor, edits in edits_by_driver.items() if edits}

    def _is_scripted(self, played: Simulation) -> bool:
        """Whether the other has had no driver, or has been given its controls, since the earliest fork."""
        kinds = Enter, AssignDriver, Drive
        own = [done for done in played.timeline if isinstance(done, kinds) and done.actor == self.other]
        styles = [done.style for done in own if not isinstance(done, Drive)]
        return styles[-1:] == [None] or any(isinstance(done, Drive) and done.tick >= self.forks[-1] for done in own)

    @cached_property
    def _live(self) -> Forks:
        played = self.playback.simulation

        def start() -> Simulation:
            assert played.route is not None
            stack = live_stack(played.settings, played.road_map, played.route)
            return Simulation(played.road_map, played.settings, played.route, stack=stack, programs=played.programs)

        return Forks(self.episode, start, snapshots=self.is_built_in)

    def _check_controls(self, until: int) -> None:
        simulation = self._live.simulation
        count = min(until, simulation.tick)
        given, recorded = simulation.ego_buffers.commands[:count], self._commands[:count]
        differs = np.any([given[name] != recorded[name] for name in CONTROL_COLUMNS], axis=0)
        if differs.any():
            raise NotDeterministicError(round(int(differs.argmax()) * self.dt, 9))

    def run(self, fork: int, removed: Edits, nudged: tuple[int, Nudge] | None = None) -> CounterfactualRun:
        if (fork, removed, nudged) not in self._runs:
            trace = TraceCollector(lambda hit: hit["detail"] == self.other and hit["tick"] >= self._same_crash_from)
            self._live.go_to(fork, keep=True)
            self._check_controls(fork)
            hooks = [_Removal(removed), *([_Nudging(*nudged)] if nudged else []), trace]
            self._live.go_on(self.impact + round(LATER / self.dt), *hooks)
            if not removed and not nudged:
                self._check_controls(self.impact)
            before = self.record.rows[self.record.rows["tick"] < fork]
            run = CounterfactualRun(trace.ending is not None, trace.rows(before), trace.collisions)
            self._runs[fork, removed, nudged] = run
        return self._runs[fork, removed, nudged]

    @cached_property
    def _same_crash_from(self) -> int:
        """The tick from which a collision of the same two is this crash, and not an earlier one of theirs."""
        ticks = [hit["tick"] for hit in self.record.collisions if (hit["actor"], hit["detail"]) == (EGO_ID, self.other)]
        return int(ticks[-2] + self.impact) // 2 if len(ticks) > 1 else 0


def _ids(scene: Record) -> set[int]:
    return set(scene["objects"]["id"][: scene["count"]].tolist())


class Misperceptions(Hook):
    """What some edits really did to their drivers' scenes before the crash."""

    def __init__(self, replay: CounterfactualReplay) -> None:
        self._replay = replay
        self._values: dict[DriverEdit, list[tuple[int, float]]] = {}  # (tick, value) whenever the edit had an effect
        self._overlooked: dict[int, dict[int, int]] = defaultdict(dict)  # the last tick, by driver and object
        self._reading: Edits = frozenset()

    def read(self, edits: Edits) -> None:
        """Replay the ticks from the earliest fork to the impact, so that these edits can be asked about."""
        self._reading = edits
        self._values |= {edit: [] for edit in edits}
        self._replay.playback.go_to(self._replay.forks[-1], keep=True)
        self._replay.playback.go_on(self._replay.impact, self)

    def before(self, simulation: Simulation) -> int:
        return simulation.tick + 1

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        for actor in set(rows["id"][~rows["wrecked"]].tolist()) & {edit.actor for edit in self._reading}:
            slot = simulation.backend.slot_of(actor)
            if slot is not None and simulation.world.actors["status"][slot] == ACTIVE:
                self._note(actor, simulation.pool.drivers[slot], simulation.tick - 1, simulation.settings.dt)
        return False

    def _note(self, actor: int, driver: Record, tick: int, dt: float) -> None:
        perception, scene = driver["perception"], driver["scene"]
        look, since = perception["looks"][perception["current"]], float(perception["eyes_off_since"])
        overlooked = _ids(look) - _ids(scene)
        self._overlooked[actor] |= dict.fromkeys(overlooked, tick)
        shown, seen = look["signs"][: look["sign_count"]], scene["signs"][: look["sign_count"]]
        active = {
            "glance": since >= 0.0,
            "miss_object": bool(overlooked),
            "miss_sign": (shown["control"] != seen["control"]).any(),
            "light_colour": (shown["state"] != seen["state"]).any(),
        }
        rows = perception["edits"][: perception["edit_count"]]
        layers, amounts = rows["layer"].tolist(), rows["value"].tolist()
        for edit in self._reading:
            layer = LAYERS.index(edit.layer)
            if edit.actor == actor and edit.place < layers.count(layer) and active.get(edit.kind, True):
                amount = amounts[layers.index(layer) + edit.place]
                if amount:
                    self._values[edit].append((tick, (tick + 1) * dt - since if edit.kind == "glance" else amount))

    def value(self, edit: DriverEdit, since: int) -> float:
        """An edit's largest value from a tick on; zero if it had no effect. A glance's is its length in seconds."""
        return max((value for tick, value in self._values[edit] if tick >= since), key=abs, default=0.0)

    def overlooked(self, actor: int, other: int, since: int) -> bool:
        return self._overlooked[actor].get(other, -1) >= since
