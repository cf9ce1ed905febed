"""Car-following simulation: drivers behind leaders whose speeds are given or recorded, each on a straight road."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from hdsim.engine.backend import Backend, Pose
from hdsim.engine.bodies import Body
from hdsim.engine.embedded import EmbeddedBackend
from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim.roads.road_map import RoadMap
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.perception.edits import ARMS_LENGTH
from hdsim_drivers.perception.program import BOUNDS, Program
from hdsim_drivers.styles.population import DISTANCE_PLACE
from hdsim_evaluation.calibration.one_lane_roads import APART, straights
from hdsim_evaluation.calibration.pairs import Pair, read_pairs, write_pairs
from hdsim_sim.backends import open_session
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.hooks import Hook, Lapses, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Enter, Leave, Revise
from hdsim_sim.traffic.actor_sampler import ActorSampler
from hdsim_sim.written_styles.style_set import gather_styles

LEADER = Body(
    "car", 4.5, 1.8, 1.5, 2.7, max_speed=100.0, max_accel=100.0, max_brake=100.0, max_steer=0, max_steer_rate=0
)
FIRST_LEADER_ID = 1 << 24
START = 20.0  # m along its road, where a follower starts
RUN_OUT = 800.0  # m of road beyond the leader's last place, so that no driver slows for its end
ROAD_AT_ONCE = 1 << 19  # m in one map
MOST_AT_ONCE = 64  # roads in one map
CATCHING_UP = 2.0  # 1/s; the gain that corrects a leader's speed in another simulator
# A mix's shares hold exactly in each block of so many drivers; fixed, so that who drives does not depend on how many.
SAMPLER_BLOCK = 100
DT = 0.1  # s
LIMIT_KMH = 130  # the same for every pair, since a limit taken from the leader's speeds would foretell them

# How a recorded pair's first gap and speed pick its simulated driver (`suited_to_first_row`).
TRUST = 3.6  # the weight of the first gap, for each unit of the population's spread
CRAWL = 4.0  # m/s at which the first gap has about half its weight
SETTLING = 0.1  # s/m; a gap that is opening will end up longer
LEAST_GAP = 0.6  # m added to the usual gap


@dataclass(frozen=True)
class Overrides:
    """Controller constants, perception programs or a backend to use in place of the usual ones."""

    constants: Constants = field(default_factory=Constants)
    programs: Mapping[str, Program] = field(default_factory=dict)  # by style, in place of the library's
    backend: Mapping[str, Any] = field(default_factory=dict)  # settings of another backend, for following tests

    def simulation(
        self, road_map: RoadMap, settings: EpisodeSettings, backend: Callable[..., Backend] = EmbeddedBackend
    ) -> Simulation:
        return Simulation(road_map, settings, programs=self.programs, constants=self.constants, backend=backend)


NO_OVERRIDES = Overrides()


class FollowingTest(NamedTuple):
    gap: float  # m at the start, bumper to bumper
    speed: float  # the follower's at the start
    leader_speeds: Floats  # at each tick
    suit: Callable[[Program], Program] | None = None  # adapts the drawn driver's program to a recorded follower


class FollowingRun(NamedTuple):
    """The follower, at each tick."""

    gap: Floats  # zero or less in a collision, after which both drive on
    speed: Floats
    offset: Floats  # m left of the lane's centre


def run_following_tests(
    tests: Sequence[FollowingTest],
    traffic: str,
    kmh: int,
    seed: int,
    dt: float = 0.1,
    overrides: Overrides = NO_OVERRIDES,
) -> list[FollowingRun]:
    """Simulate each test. Its driver follows from the seed and the test's place in the list."""
    settings = EpisodeSettings(
        traffic=traffic, seed=seed, dt=dt, record=False, vehicles=2 * MOST_AT_ONCE, **overrides.backend
    )
    sampler = ActorSampler(settings.model_copy(update={"vehicles": SAMPLER_BLOCK}))
    runs: dict[int, FollowingRun] = {}
    for length, numbers in _batches(tests, dt):
        with open_session(settings, straights(_power_of_two(len(numbers)), length, kmh)) as session:
            simulation = overrides.simulation(session.road_map, settings, session.make_backend)
            leaders = _Leaders(simulation, sampler, {number: tests[number] for number in numbers})
            play(simulation, [*session.start(), leaders, Lapses()], len(leaders.speeds))
        runs |= leaders.runs()
    return [runs[number] for number in range(len(tests))]


def _power_of_two(least: float) -> int:
    """Round up to a power of two, so that there are few sizes of map and they stay cached."""
    return 1 << math.ceil(math.log2(least))


def _batches(tests: Sequence[FollowingTest], dt: float) -> Iterator[tuple[float, list[int]]]:
    """Yield a length of road, and the numbers of the tests that share a map of that length."""
    needs = [START + test.gap + test.leader_speeds.sum() * dt + RUN_OUT for test in tests]
    waiting = sorted(range(len(tests)), key=lambda number: -needs[number])
    while waiting:
        length = _power_of_two(needs[waiting[0]])
        count = min(max(ROAD_AT_ONCE // length, 1), MOST_AT_ONCE)
        yield float(length), waiting[:count]
        waiting = waiting[count:]


class _Leaders(Hook):
    """Holds each leader to its speeds, and notes where each follower is. Arrays are (tick, test).

    In another simulator a leader is driven to its speeds, and is wherever that takes it.
    """

    def __init__(self, simulation: Simulation, sampler: ActorSampler, tests: dict[int, FollowingTest]) -> None:
        dt = simulation.settings.dt
        self._lengths = {number: len(test.leader_speeds) for number, test in tests.items()}
        ticks = max(self._lengths.values())
        self.speeds = np.column_stack(
            [np.pad(test.leader_speeds, (0, ticks - len(test.leader_speeds)), "edge") for test in tests.values()]
        )
        self._accels = np.diff(self.speeds, axis=0, append=self.speeds[-1:]) / dt
        fit = simulation.backend.fit
        self._bumpers = np.array(
            [(fit(1, sampler.body(number + 1)).length + fit(1, LEADER).length) / 2 for number in tests]
        )
        self._places = START + self._bumpers + [test.gap for test in tests.values()]
        self._places = self._places + cumulative_trapezoid(self.speeds, dx=dt, axis=0, initial=0)
        self._endings: dict[int, list[int]] = {}
        for road, (number, test) in enumerate(tests.items()):
            follower, leader = number + 1, FIRST_LEADER_ID + number
            start = Pose(START, road * APART, 0.0, 0.0, test.speed)
            ahead = start._replace(x=self._places[0, road], speed=self.speeds[0, road])
            simulation.apply(Enter(0, follower, sampler.body(follower), start, sampler.style(follower)))
            if test.suit:
                simulation.apply(Revise(0, follower, test.suit(simulation.program_of(follower))))
            simulation.apply(Enter(0, leader, LEADER, ahead, None))
            self._endings.setdefault(self._lengths[number], []).extend((follower, leader))
        actors = simulation.world.actors[: 2 * len(tests)]  # slots were filled in the order of entry
        actors["drives_on"] = True
        self._followers = [actors[name][::2] for name in ("x", "y", "speed")]
        self._leaders = [column[1::2] for column in (actors["x"], actors["speed"], actors["command"]["accel"])]
        self._noted = np.zeros((ticks, 3, len(tests)))

    def before(self, simulation: Simulation) -> int:
        tick = simulation.tick
        self._noted[tick] = self._followers
        if simulation.backend.in_the_loop:
            self._place(tick)
        else:
            x, speed, accel = self._leaders
            self._places[tick], accel[:] = x, self._accels[tick] + CATCHING_UP * (self.speeds[tick] - speed)
        for actor in self._endings.get(tick, ()):
            simulation.apply(Leave(tick, actor, "finished"))
        return tick + 1

    def _place(self, tick: int) -> None:
        own_x, _, own_speed = self._followers
        bumper_to_bumper = self._places[tick] - self._bumpers
        if (crashed := own_x > bumper_to_bumper).any():  # a leader that cannot be pushed must not be driven through
            own_x[crashed] = bumper_to_bumper[crashed]
            own_speed[crashed] = np.minimum(own_speed, self.speeds[tick])[crashed]
        # A driver sees only what the leader has done, never the command for the coming step.
        x, speed, accel = self._leaders
        x[:], speed[:], accel[:] = self._places[tick], self.speeds[tick], self._accels[tick]

    def runs(self) -> dict[int, FollowingRun]:
        x, y, speed = self._noted.transpose(1, 0, 2)
        gap = self._places - x - self._bumpers
        return {
            number: FollowingRun(gap[:ticks, road], speed[:ticks, road], y[:ticks, road] - road * APART)
            for road, (number, ticks) in enumerate(self._lengths.items())
        }


def suited_to_first_row(pair: Pair, program: Program) -> Program:
    """The program, with its error in distance set from the pair's first gap instead of drawn at random.

    A follower who starts far behind probably sees gaps as shorter than they are. At a crawl, the gap says little.
    """
    edits = list(program.baseline)
    if len(edits) <= DISTANCE_PLACE or (edit := edits[DISTANCE_PLACE]).kind != "distance":
        return program
    speed, (low, high) = max(float(pair.v_follower[0]), 0.0), BOUNDS["distance"]
    usual = Constants.standstill_gap + Constants.time_gap * speed - ARMS_LENGTH + LEAST_GAP
    implied = math.log(usual / max(pair.gap[0] - ARMS_LENGTH, 1.0)) - SETTLING * (pair.v_leader[0] - speed)
    trust = TRUST * edit.spread * (speed + 1.0) / (speed + 1.0 + CRAWL)
    amount = (1.0 + edit.amount) * math.exp(trust * implied) - 1.0
    edits[DISTANCE_PLACE] = edit.model_copy(update={"amount": min(max(amount, low), high), "spread": 0.0})
    return program.model_copy(update={"baseline": tuple(edits)})


def replace_followers(
    pairs: Sequence[Pair], traffic: str, seed: int, overrides: Overrides = NO_OVERRIDES, suited: bool = True
) -> list[Pair]:
    """The pairs with simulated followers. A first row gives the start and, if `suited`, also picks the driver."""
    times = [np.round(pair.t - pair.t[0], 6) for pair in pairs]
    ticks = [np.round(DT * np.arange(math.ceil(round(t[-1] / DT, 6)) + 1), 6) for t in times]
    tests = [
        FollowingTest(
            pair.gap[0],
            max(pair.v_follower[0], 0.0),
            np.maximum(np.interp(at, t, pair.v_leader), 0.0),
            partial(suited_to_first_row, pair) if suited else None,
        )
        for pair, t, at in zip(pairs, times, ticks, strict=True)
    ]
    runs = run_following_tests(tests, traffic, LIMIT_KMH, seed, DT, overrides)
    return [
        replace(pair, gap=np.interp(t, at, run.gap), v_follower=np.interp(t, at, run.speed))
        for pair, t, at, run in zip(pairs, times, ticks, runs, strict=True)
    ]


def refuse_overwriting(out: Path, sources: Iterable[Path], overwrite: bool) -> None:
    if out.is_dir():
        raise InputError(f"--out '{out}' is a folder; it should name a file.")
    if out.exists() and any(map(out.samefile, sources)):
        raise InputError(f"--out '{out}' is the file that is read. Choose another.")
    if out.is_file() and out.stat().st_size and not overwrite:
        raise InputError(f"--out '{out}' already exists. Choose another file, or add --overwrite.")


def follow_file(
    source: Path,
    out: Path,
    traffic: str = "everyday",
    seed: int = 0,
    overwrite: bool = False,
    columns: Iterable[str] = (),
) -> list[Pair]:
    """Write a copy of a file of pairs, with a simulated driver in the place of each follower."""
    style_set = gather_styles(settings_from_flags({"traffic": traffic, "seed": seed}))
    recorded = read_pairs(source, columns)
    refuse_overwriting(out, [source], overwrite)
    simulated = replace_followers(recorded.pairs, traffic, seed, Overrides(programs=style_set.programs))
    write_pairs(out, recorded, simulated)
    return simulated
