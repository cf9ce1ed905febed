"""Experiments on one crash: the episode is run again, with one thing changed in what the stack sees or commands."""

import cmath
import math
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hdsim.engine.kinds import CAR, EGO_ID
from hdsim.jit import Record, Table, table
from hdsim.stack.control import Control
from hdsim.stack.frame import OBJECT
from hdsim_evaluation.mechanisms.bench_tests import CAR_SIZE
from hdsim_evaluation.mechanisms.groups import AVOIDED, MILDER, SAME
from hdsim_evaluation.mechanisms.reruns import Change, ObjectEdit, edited_simulation, with_objects
from hdsim_evaluation.verdicts.counterfactuals import LATER, NotDeterministicError
from hdsim_evaluation.verdicts.crash import Crash, severity_of
from hdsim_evaluation.verdicts.hazard_onset import EARLIEST
from hdsim_evaluation.verdicts.paths import first_true, positions, velocities
from hdsim_sim.hooks import TraceCollector
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.replay import Forks
from hdsim_sim.simulation import Simulation

OTHER_ACCEL, OTHER_STEER = 0.5, 0.02  # m/s² and rad by which a command must differ to count
CREEPING = 1.5  # m/s
PART_IDS = 1 << 24  # added to an object's id for each further car that it is shown as
CROWD_SECONDS = 2.5  # before the impact; any earlier, and the stack would arrive at another time
SATURATED = 0.85  # share of its hardest braking, from which the stack asks for all that it has


class Trial(NamedTuple):
    outcome: str  # AVOIDED, MILDER or SAME
    differs: int | None  # the first tick at which a command differs from the record
    brakes: int | None  # likewise, for harder braking


class Experiments:
    """Each run raises `StackError` if the stack fails. The methods that return a `Change` run nothing."""

    def __init__(self, episode: EpisodeRecord, crash: Crash) -> None:
        self._episode, self._crash, self._other = episode, crash, crash.other_id
        self._since = max(crash.impact - crash.ticks(EARLIEST), 0)
        self.commands: Table = crash.forks.go_to(crash.impact).ego_buffers.commands[: crash.impact].copy()

    def run(self, change: Change, to_the_end: bool = True) -> Trial:
        episode, crash = self._episode, self._crash
        assert episode.route is not None
        start = partial(edited_simulation, episode.road_map, episode.settings, episode.route, episode.programs, change)
        forks = Forks(episode, start, snapshots=False)
        trace = TraceCollector(lambda hit: hit["detail"] == self._other and hit["tick"] > self._since)
        simulation = forks.go_to(self._since)
        forks.go_on(crash.impact + crash.ticks(LATER) * to_the_end, trace)
        given = simulation.ego_buffers.commands[: min(simulation.tick, crash.impact)]
        most, recorded = simulation.settings.ego, self.commands[: len(given)]
        accel, was = (np.clip(each["accel"], -most.max_brake, most.max_accel) for each in (given, recorded))
        differs = first_true((abs(accel - was) > OTHER_ACCEL) | (abs(given["steer"] - recorded["steer"]) > OTHER_STEER))
        outcome = SAME
        if trace.ending is None:
            outcome = SAME if any(hit["actor"] == EGO_ID for hit in trace.collisions) else AVOIDED
        elif severity_of(simulation, trace.rows(), trace.ending).is_much_milder_than(crash.severity):
            outcome = MILDER
        return Trial(outcome, differs, first_true(accel < was - OTHER_ACCEL))

    def check_repeatable(self) -> None:
        """The control experiment. Raises `NotDeterministicError` if the stack does otherwise with nothing changed."""
        if (differs := self.run(Change(0), to_the_end=False).differs) is not None:
            raise NotDeterministicError(differs * self._crash.dt)

    def _of_the_other(self, edit: ObjectEdit, since: int | None = None) -> Change:
        """`edit` is given the other party's row, in the ticks in which the sensors report it."""

        def objects(simulation: Simulation, ego: Record, seen: Table) -> Table:
            is_it = seen["id"] == self._other
            return with_objects(seen[~is_it], edit(simulation, ego, seen[is_it])) if is_it.any() else seen

        return Change(self._since if since is None else since, objects)

    @cached_property
    def responded(self) -> int | None:
        """The tick from which the other party makes a difference to the stack's commands."""
        return self.run(self._of_the_other(lambda simulation, ego, other: other[:0]), to_the_end=False).differs

    def as_cars(self, relabelled: bool) -> Change:
        """A long vehicle becomes a row of cars. A small road user gets a car's box, which grows away from the path."""

        def edit(simulation: Simulation, ego: Record, other: Table) -> Table:
            (length, width, heading), ahead = other[["length", "width", "heading"]][0], cmath.rect(1.0, ego["heading"])
            count, facing = max(round(length / CAR_SIZE[0]), 1), cmath.rect(1.0, heading)
            places = positions(other) + np.linspace(-0.5, 0.5, count) * (length - CAR_SIZE[0]) * facing * (count > 1)
            across = np.abs([(facing / ahead).imag, (facing / ahead).real]) / 2.0
            growth = across @ np.maximum(np.subtract(CAR_SIZE[:2], (length, width)), 0.0)
            aside = ((places - complex(ego["x"], ego["y"])) / ahead).imag / (
                ego["width"] / 2.0 + across @ (length, width)
            )
            places += 1j * ahead * growth * np.clip(aside, -1.0, 1.0) ** 3
            cars = with_objects(*[other] * count)
            cars["x"], cars["y"], cars["id"] = places.real, places.imag, cars["id"] + PART_IDS * np.arange(count)
            cars["length"], cars["width"], cars["height"] = CAR_SIZE[0], max(width, CAR_SIZE[1]), CAR_SIZE[2]
            if relabelled:
                cars["kind"], cars["hazards"] = CAR, False
            return cars

        return self._of_the_other(edit)

    def creeping(self) -> Change:
        def edit(simulation: Simulation, ego: Record, other: Table) -> Table:
            if math.hypot(other["vx"][0], other["vy"][0]) < CREEPING:
                other["vx"], other["vy"] = CREEPING * np.cos(other["heading"]), CREEPING * np.sin(other["heading"])
            return other

        return self._of_the_other(edit)

    def alone(self) -> Change:
        since = max(self._crash.impact - self._crash.ticks(CROWD_SECONDS), 0)
        return Change(since, lambda simulation, ego, seen: seen[seen["id"] == self._other])

    def mirrored(self) -> Change:
        """The other is reflected in the line along which the stack is heading."""

        def edit(simulation: Simulation, ego: Record, other: Table) -> Table:
            here, turn = complex(ego["x"], ego["y"]), cmath.rect(1.0, 2.0 * ego["heading"])
            place = here + turn * (positions(other) - here).conj()
            velocity = turn * (other["vx"] - 1j * other["vy"])
            other["x"], other["y"], other["vx"], other["vy"] = place.real, place.imag, velocity.real, velocity.imag
            other["heading"] = np.angle(turn * np.exp(-1j * other["heading"]))
            other["indicator"] *= -1
            return other

        return self._of_the_other(edit)

    def in_view(self) -> Change:
        """The other is reported wherever it is, though it is hidden or out of range."""

        def objects(simulation: Simulation, ego: Record, seen: Table) -> Table:
            if self._other in seen["id"] or simulation.backend.slot_of(self._other) is None:
                return seen
            actor, other = simulation.backend.actor(self._other), table(1, OBJECT)
            for name in ("x", "y", "z", "heading", "vx", "vy", "length", "width", "height", "id", "kind", "indicator"):
                other[name] = actor[name]
            return with_objects(seen, other)

        return Change(self._since, objects)

    def sooner(self, seconds: float, onwards: bool = False) -> Change:
        """The other is reported as it will be so much later. Unless `onwards`, it is no farther along the path."""
        crash, rows = self._crash, self._crash.other.rows
        places, speeds = positions(rows), velocities(rows, crash.dt)
        ways = crash.stack.path.locate(places)[2]

        def edit(simulation: Simulation, ego: Record, other: Table) -> Table:
            now = min(max(crash.index(simulation.tick), 0), crash.last)
            then = min(now + crash.ticks(seconds), crash.last)
            shift = places[then] + speeds[then] * (seconds - (then - now) * crash.dt) - places[now]
            place = positions(other) + (shift if onwards else 1j * ways[now] * (shift / ways[now]).imag)
            velocity = other["vx"] + 1j * other["vy"] + speeds[then] - speeds[now]
            other["x"], other["y"], other["vx"], other["vy"] = place.real, place.imag, velocity.real, velocity.imag
            other["heading"] += rows["heading"][then] - rows["heading"][now]
            return other

        return self._of_the_other(edit)

    def quicker(self, seconds: float) -> Change:
        """As `sooner`, and the stack's own recorded braking begins that much earlier too."""
        crash, lead = self._crash, self._crash.ticks(seconds)
        first = crash.impact if self.responded is None else self.responded

        def control(tick: int, given: Control) -> Control:
            if not first <= tick + lead < crash.impact + lead:
                return given
            recorded = float(self.commands["accel"][min(tick + lead, crash.impact - 1)])
            return replace(given, accel=min(given.accel, recorded))

        return replace(self.sooner(seconds, onwards=True), control=control)

    def fully_braked(self, hardest: float) -> Change:
        """Whenever the stack asks for about its `hardest` braking, it gets all that its vehicle has."""
        most = self._crash.hardest_brake

        def control(tick: int, given: Control) -> Control:
            return replace(given, accel=-most) if given.accel < -SATURATED * hardest else given

        return Change(self._since, control=control)

    def brake_held(self, since: int, accel: float) -> Change:
        """From the tick `since`, the stack brakes at least that hard."""
        return Change(since, control=lambda tick, given: replace(given, accel=min(given.accel, accel)))
