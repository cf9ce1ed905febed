"""The simulators that `hdsim bench peers` times: hdsim, SUMO, highway-env and Scenic's Newtonian simulator."""

import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from hdsim.errors import InputError
from hdsim.roads.load import map_text
from hdsim_drivers.perception.state import LOOK_SECONDS
from hdsim_scenarios.loaders import import_scenic
from hdsim_sim.episode import simulate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.bench.timing import TRAFFIC, Timing, timing_of

DT = 0.1  # s

ROUTE_SPEED = 40.0  # m/s; each route is long enough to last the whole run at this speed
REVIEW_STEPS = 10  # steps between counts of the vehicles; the counts are not timed
MOST_FILLING_STEPS = 3000

NEWTONIAN_MODEL = "scenic.simulators.newtonian.driving_model"
SCENIC_SPEED = 8.0  # m/s, at which the cars start and which they hold
SETTLING_STEPS = 2  # in which the behaviours start, and which are not timed

# Nothing collides in this simulator, so cars may start anywhere.
SCENIC_PROGRAM = """
import random
param render = False
model scenic.domains.driving.model

lanes = [lane for road in network.roads for lane in road.lanes if lane.maneuvers]
rng = random.Random(globalParameters.seed)
for lane in rng.choices(lanes, [lane.centerline.length for lane in lanes], k=globalParameters.cars):
    spot = lane.centerline.pointAlongBy(rng.uniform(0.1, 0.9), normalized=True)
    ego = new Car at spot, with speed {speed}, with behavior FollowLaneBehavior({speed}, lane),
        with allowCollisions True, with regionContainedIn None

monitor Stopwatch():
    while True:
        globalParameters.each_step(simulation().objects)
        wait

require monitor Stopwatch()
"""


class Work(NamedTuple):
    """What a simulator computes in a step, as it is set up here."""

    driving: str
    steering: str
    sensing: str
    occlusion: str
    perception: str
    collisions: str
    junctions: str
    lights: str
    timed: str


class Workload(NamedTuple):
    map: str
    vehicles: int
    seconds: float  # simulated
    seed: int
    scratch: Path


class Simulator(NamedTuple):
    name: str
    package: str
    modules: tuple[str, ...]  # the modules that it needs
    run: Callable[[Workload], Timing]  # raises `InputError` for a map that it cannot read
    seconds: tuple[float, float]  # simulated in a quick run and in a full one
    work: Work
    own_road: str | None = None  # the name of its fixed road, if it reads no map
    usual_vehicles: int | None = None  # a smaller number at which it is timed too, if that suits it better

    @property
    def is_installed(self) -> bool:
        return all(map(find_spec, self.modules))


def time_hdsim(workload: Workload) -> Timing:
    size: dict[str, Any] = {"vehicles": workload.vehicles, "duration": workload.seconds}
    settings = EpisodeSettings(map=workload.map, traffic=TRAFFIC, dt=DT, seed=workload.seed, record=False, **size)
    started = time.process_time()
    summary = simulate(EpisodeSpec(settings)).summary
    return timing_of(summary, time.process_time() - started)


HDSIM_WORK = Work(
    driving="Following, lane changes and giving way, on what is perceived",
    steering="Bicycle model, free of the lanes",
    sensing=f"Range and field of view, every {LOOK_SECONDS:g} s",
    occlusion="By other vehicles, at each look",
    perception="A program for each driver: delay, misjudgement, lapses",
    collisions="Swept boxes, everywhere, every step",
    junctions="Each driver judges the gaps that it sees",
    lights="Yes",
    timed="The whole episode, with placing and replacing",
)
HDSIM = Simulator("hdsim", "hdsim", (), time_hdsim, (60.0, 600.0), HDSIM_WORK)


def netconvert(folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
    """Run SUMO's network converter in the folder."""
    spec = find_spec("sumo")
    assert spec and spec.origin, "callers see to it that SUMO is installed"
    command = [str(Path(spec.origin).parent / "bin" / "netconvert"), *words, "--xml-validation", "never"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)


@contextmanager
def running_sumo(network: Path, dt: float, seed: int, *flags: str) -> Iterator[Any]:
    """Yields the module libsumo, started on the network."""
    with redirect_stdout(sys.stderr):  # it warns there about other libraries
        import libsumo

    own = f"--net-file={network}", f"--step-length={dt}", f"--seed={seed % 2**31}", "--xml-validation=never"
    libsumo.start(["sumo", "--no-step-log", "--no-warnings", *own, *flags])
    try:
        yield libsumo
    finally:
        libsumo.close()


@cache
def _sumo_network(name: str, folder: Path) -> Path:
    (folder / "map.xodr").write_text(map_text(name)[1], encoding="utf-8")
    flags = "--tls.guess", "--no-turnarounds", "--no-warnings"
    done = netconvert(folder, "--opendrive-files", "map.xodr", "--output-file", "map.net.xml", *flags)
    if done.returncode:
        raise InputError(f"SUMO's netconvert cannot read the map '{name}': {' '.join(done.stderr.split())[:300]}")
    return folder / "map.net.xml"


def time_sumo(workload: Workload) -> Timing:
    """Only the steps are timed: not loading, routing, filling the roads or reading anything."""
    import sumolib

    network, vehicles, seconds = _sumo_network(workload.map, workload.scratch), workload.vehicles, workload.seconds
    edges = [edge for edge in sumolib.net.readNet(str(network)).getEdges() if edge.allows("passenger")]
    if not edges:
        raise InputError(f"SUMO's netconvert finds no road for cars in the map '{workload.map}'.")
    rng, names = random.Random(workload.seed), map(str, count())

    def top_up() -> None:
        for _ in range(vehicles - libsumo.vehicle.getIDCount() - len(libsumo.simulation.getPendingVehicles())):
            libsumo.route.add(name := next(names), _random_route(edges, rng, ROUTE_SPEED * seconds))
            libsumo.vehicle.add(name, name, departLane="best", departPos="random_free")

    with running_sumo(network, DT, workload.seed) as libsumo:
        for _ in range(MOST_FILLING_STEPS):
            top_up()
            libsumo.simulationStep()
            if libsumo.vehicle.getIDCount() >= vehicles:
                break
        speeds: list[float] = []
        cpu_s, reviews = 0.0, round(seconds / DT / REVIEW_STEPS)
        for _ in range(reviews):
            top_up()
            started = time.process_time()
            for _ in range(REVIEW_STEPS):
                libsumo.simulationStep()
            cpu_s += time.process_time() - started
            speeds += map(libsumo.vehicle.getSpeed, libsumo.vehicle.getIDList())
    return Timing(len(speeds) * REVIEW_STEPS, cpu_s, sum(speeds) / max(len(speeds), 1), len(speeds) / reviews)


def _random_route(edges: list[Any], rng: random.Random, length: float) -> list[str]:
    """Random turns, as hdsim's drivers take, until it is long enough or meets a dead end."""
    route = rng.choices(edges, [edge.getLength() for edge in edges])
    while length > 0.0 and (onward := list(route[-1].getAllowedOutgoing("passenger"))):
        route.append(rng.choice(onward))
        length -= route[-1].getLength()
    return [edge.getID() for edge in route]


SUMO_WORK = Work(
    driving="Krauss following and LC2013 lane changes, every step",
    steering="No: a position along a lane, and instant lane changes",
    sensing="The true leaders, followers and foes, along the lanes",
    occlusion="No; a minor road has a fixed sight distance",
    perception="No; drivers dawdle at random",
    collisions="Gaps within a lane, every step; not across a junction",
    junctions="Right of way, from each foe's announced arrival",
    lights="Yes",
    timed="simulationStep, with no reads",
)
LIBSUMO = Simulator("libsumo", "libsumo", ("sumo", "libsumo", "sumolib"), time_sumo, (60.0, 600.0), SUMO_WORK)


def highway_env(name: str, vehicles: int, **config: Any) -> Any:
    import gymnasium

    return gymnasium.make(f"highway_env:{name}", config={"vehicles_count": vehicles, **config})


def time_highway_env(workload: Workload) -> Timing:
    """The road alone, which is highway-env's fastest mode: there is no agent, observation or reward."""
    env = highway_env("highway-v0", workload.vehicles)
    env.reset(seed=workload.seed)
    road = env.unwrapped.road
    road.vehicles.remove(env.unwrapped.vehicle)
    speeds: list[float] = []
    cpu_s = 0.0
    for _ in range(round(workload.seconds / DT)):
        started = time.process_time()
        road.act()
        road.step(DT)
        cpu_s += time.process_time() - started
        speeds += (vehicle.speed for vehicle in road.vehicles)
    return Timing(len(speeds), cpu_s, fmean(speeds), len(road.vehicles))


HIGHWAY_ENV_WORK = Work(
    driving="IDM every step, and MOBIL lane changes every second",
    steering="Bicycle model, steered to a lane",
    sensing="The true leader and follower in a lane",
    occlusion="No",
    perception="No",
    collisions="Swept boxes, all pairs, every step",
    junctions="None on this road",
    lights="No",
    timed="Road.act and Road.step",
)
HIGHWAY_ENV = Simulator(
    "highway-env",
    "highway-env",
    ("highway_env",),
    time_highway_env,
    (0.3, 2.0),
    HIGHWAY_ENV_WORK,
    own_road="its motorway",
    usual_vehicles=50,
)


def compile_program(text: str, model: str, params: dict[str, Any] | None = None) -> Any:
    """Compile a Scenic program, on any map that hdsim takes, without Scenic's strictness about outlines."""
    import_scenic("Timing Scenic")
    from hdsim_scenarios.scenic.maps import own_map_loading

    with own_map_loading(), redirect_stdout(sys.stderr):  # pygame prints a greeting
        return import_module("scenic").scenarioFromString(text, params or {}, model=model, mode2D=True)


def time_newtonian(workload: Workload) -> Timing:
    ends: list[float] = []
    starts: list[float] = []
    speeds: list[float] = []

    def each_step(cars: list[Any]) -> None:
        ends.append(time.process_time())
        speeds.append(fmean(car.speed for car in cars))
        starts.append(time.process_time())

    params = {"map": workload.map, "cars": workload.vehicles, "seed": workload.seed, "each_step": each_step}
    random.seed(workload.seed)
    try:
        scenario = compile_program(SCENIC_PROGRAM.format(speed=SCENIC_SPEED), NEWTONIAN_MODEL, params)
        steps = SETTLING_STEPS + round(workload.seconds / DT)
        finished = scenario.getSimulator().simulate(scenario.generate()[0], maxSteps=steps, timestep=DT)
    except (IndexError, AssertionError) as error:  # from lanes that its reader left unusable
        raise InputError(f"Scenic cannot drive on the map '{workload.map}' ({type(error).__name__}).") from error
    if finished is None:
        raise InputError(f"Scenic rejects its own simulation on the map '{workload.map}'.")
    timed = [end - start for start, end in zip(starts[SETTLING_STEPS:], ends[SETTLING_STEPS + 1 :], strict=False)]
    return Timing(len(timed) * workload.vehicles, sum(timed), fmean(speeds[SETTLING_STEPS + 1 :]), workload.vehicles)


NEWTONIAN_WORK = Work(
    driving="FollowLaneBehavior: a set speed, whoever is ahead",
    steering="A turning circle, steered to a lane",
    sensing="No",
    occlusion="No",
    perception="No",
    collisions="No",
    junctions="Driven through, with no giving way",
    lights="No",
    timed="Steps, with behaviours and no drawing",
)
NEWTONIAN = Simulator("Scenic's Newtonian", "scenic", ("scenic",), time_newtonian, (0.3, 2.0), NEWTONIAN_WORK)
