"""Running the last seconds before a crash again, with some of the drivers' edits taken away."""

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
from hdsim_evaluation.verdicts.crash import HISTORY, impact_tick
from hdsim_evaluation.verdicts.hazard_onset import EARLIEST
from hdsim_evaluation.verdicts.paths import places
from hdsim_sim.forks import Forks, TraceCollector
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.record import CONTROL_COLUMNS, EpisodeRecord
from hdsim_sim.replay import blank_simulation
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import AssignDriver, Drive, Enter, Lapse, Revise
from hdsim_sim.user_stack import live_stack

FORKS = (2.0, 3.0, 5.0, EARLIEST)  # s before the impact
LATER = 3.0  # s after the recorded impact, within which a crash of the same two is the same crash

# These hide or falsify something outright, or do nothing at all. The others are matters of degree.
OUTRIGHT: tuple[EditKind, ...] = ("glance", "miss_object", "miss_sign", "light_colour")
BLINDING: tuple[EditKind, ...] = ("glance", "miss_object")  # to other road users


class Suspect(NamedTuple):
    """One edit of one driver."""

    actor: int
    layer: str
    place: int
    kind: EditKind


class Nudge(NamedTuple):
    metres: float  # onward
    speed: float  # m/s


class Counterfactual(NamedTuple):
    crashes: bool  # the same two
    rows: Table  # TRACE, from some seconds before the earliest fork
    collisions: list[Record]  # EVENT, from the fork on


class NotDeterministicError(Exception):
    def __init__(self, t: float) -> None:
        super().__init__(f"its controls differ from the recorded ones at {t:g} s")
        self.t = t


def _without(program: Program, removed: Iterable[Suspect]) -> Program:
    """Each edit keeps its place, and so the others keep their dice."""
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
    """It also catches drivers who enter after the fork, and programs that the record revises."""

    def __init__(self, removed: frozenset[Suspect]) -> None:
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


class Experiments:
    """On one crash. A run raises `StackError` if a user's stack fails, and `NotDeterministicError` if it strays."""

    def __init__(self, episode: EpisodeRecord, t: float, other: int, rule: str | None = None) -> None:
        """`rule` is the one that the stack broke."""
        self.rule = rule
        self.episode, self.other, self.impact = episode, other, impact_tick(episode, t)
        self.forks = sorted({max(self.impact - impact_tick(episode, back), 0) for back in FORKS}, reverse=True)
        self.playback, witness = Forks(episode, lambda: blank_simulation(episode)), TraceCollector()
        played = self.playback.go_to(max(self.impact - impact_tick(episode, HISTORY), 0), keep=True)
        self.playback.go_on(self.impact, witness)
        self.record = Counterfactual(True, witness.rows(), witness.collisions)
        self.dt, self.is_built_in = played.settings.dt, played.settings.stack in BUILTIN_STACKS
        self.suspects = self._suspects(played)
        self.is_scripted = self._is_scripted(played)
        self._commands: Table = played.ego_buffers.commands
        self._trials: dict[tuple[int, frozenset[Suspect], tuple[int, Nudge] | None], Counterfactual] = {}

    @property
    def runs(self) -> int:
        return len(self._trials)

    def _suspects(self, played: Simulation) -> dict[int, frozenset[Suspect]]:
        """The impaired drivers' edits that are at work after the earliest fork. Those near the crash come first."""
        rows = self.record.rows[self.record.rows["tick"] >= self.forks[-1]]
        distances = np.abs(places(rows) - places(rows[rows["id"] == EGO_ID])[-1]) * (rows["id"] != self.other)
        driving = dict.fromkeys(rows["id"][np.argsort(distances, kind="stable")].tolist())
        able = set(rows["id"][~rows["wrecked"]].tolist())
        able &= {done.actor for done in played.timeline if isinstance(done, Enter | AssignDriver) and done.style}
        able -= set(rows["id"][rows["kind"] == PEDESTRIAN].tolist())
        lapses = [done for done in played.timeline if isinstance(done, Lapse)]
        lapsing = {lapse.actor for lapse in lapses if lapse.tick + lapse.duration / self.dt > self.forks[-1]}
        suspects = {
            actor: frozenset(
                Suspect(actor, layer, place, edit.kind)
                for layer in LAYERS[1:]
                for place, edit in enumerate(getattr(played.program_of(actor), layer))
                if (edit.amount or edit.spread or edit.wobble) and (layer != "attention" or actor in lapsing)
            )
            for actor in driving
            if actor in able
        }
        return {actor: edits for actor, edits in suspects.items() if edits}

    def _is_scripted(self, played: Simulation) -> bool:
        """Whether the other has had no driver, or has been given its controls, since the earliest fork."""
        own = [
            done
            for done in played.timeline
            if isinstance(done, Enter | AssignDriver | Drive) and done.actor == self.other
        ]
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

    def run(self, fork: int, removed: frozenset[Suspect], nudged: tuple[int, Nudge] | None = None) -> Counterfactual:
        if (fork, removed, nudged) not in self._trials:
            witness = TraceCollector(lambda hit: hit["detail"] == self.other and hit["tick"] >= self._same_crash_from)
            self._live.go_to(fork, keep=True)
            self._check_controls(fork)
            hooks = [_Removal(removed), *([_Nudging(*nudged)] if nudged else []), witness]
            self._live.go_on(self.impact + round(LATER / self.dt), *hooks)
            if not removed and not nudged:
                self._check_controls(self.impact)
            before = self.record.rows[self.record.rows["tick"] < fork]
            trial = Counterfactual(witness.ending is not None, witness.rows(before), witness.collisions)
            self._trials[fork, removed, nudged] = trial
        return self._trials[fork, removed, nudged]

    @cached_property
    def _same_crash_from(self) -> int:
        """The same two may have crashed before."""
        ticks = [hit["tick"] for hit in self.record.collisions if (hit["actor"], hit["detail"]) == (EGO_ID, self.other)]
        return int(ticks[-2] + self.impact) // 2 if len(ticks) > 1 else 0


def _ids(scene: Record) -> set[int]:
    return set(scene["objects"]["id"][: scene["count"]].tolist())


class Misperceptions(Hook):
    def __init__(self, experiments: Experiments) -> None:
        self._experiments = experiments
        self._values: dict[Suspect, list[tuple[int, float]]] = {}  # at the ticks at which it had an effect
        self._overlooked: dict[int, dict[int, int]] = defaultdict(dict)  # by driver and object, the last tick
        self._reading: frozenset[Suspect] = frozenset()

    def read(self, edits: frozenset[Suspect]) -> None:
        """Replay the ticks from the earliest fork to the impact, so that these can be asked about."""
        self._reading = edits
        self._values |= {edit: [] for edit in edits}
        self._experiments.playback.go_to(self._experiments.forks[-1], keep=True)
        self._experiments.playback.go_on(self._experiments.impact, self)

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
        at_work = {
            "glance": since >= 0.0,
            "miss_object": bool(overlooked),
            "miss_sign": (shown["control"] != seen["control"]).any(),
            "light_colour": (shown["state"] != seen["state"]).any(),
        }
        rows = perception["edits"][: perception["edit_count"]]
        layers, amounts = rows["layer"].tolist(), rows["value"].tolist()
        for edit in self._reading:
            layer = LAYERS.index(edit.layer)
            if edit.actor == actor and edit.place < layers.count(layer) and at_work.get(edit.kind, True):
                amount = amounts[layers.index(layer) + edit.place]
                if amount:
                    self._values[edit].append((tick, (tick + 1) * dt - since if edit.kind == "glance" else amount))

    def value(self, edit: Suspect, since: int) -> float:
        """The largest from a tick on; zero if the edit had no effect. That of a glance is its length in seconds."""
        return max((value for tick, value in self._values[edit] if tick >= since), key=abs, default=0.0)

    def overlooked(self, actor: int, other: int, since: int) -> bool:
        return self._overlooked[actor].get(other, -1) >= since
