"""SUMO, through libsumo, on the same OpenDRIVE map."""

import random
import subprocess
import time
from functools import cache
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.roads.load import map_text
from hdsim_validation.bench.simulators.simulator import DT, Simulator, Work, Workload
from hdsim_validation.bench.timing import Timing

SUMO_MODULES = ("sumo", "libsumo", "sumolib")
ROUTE_SPEED = 40.0  # m/s at which a route would last the whole run
REVIEW_STEPS = 10  # between counts of the vehicles, which are not timed
MOST_FILLING_STEPS = 3000


def netconvert_path() -> Path:
    spec = find_spec("sumo")
    assert spec and spec.origin, "callers see to it that SUMO is installed"
    return Path(spec.origin).parent / "bin" / "netconvert"


@cache
def _convert(name: str, folder: Path) -> Path:
    source, network = folder / "map.xodr", folder / "map.net.xml"
    source.write_text(map_text(name)[1], encoding="utf-8")
    flags = ["--tls.guess", "--no-turnarounds", "--no-warnings", "--xml-validation", "never"]
    command = [str(netconvert_path()), "--opendrive-files", str(source), "--output-file", str(network), *flags]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise InputError(f"SUMO's netconvert cannot read the map '{name}': {' '.join(done.stderr.split())[:300]}")
    return network


def run(trial: Workload) -> Timing:
    """Only the steps are timed: not loading, routing, filling the roads or reading anything."""
    import libsumo
    import sumolib

    network, vehicles, seconds, seed = _convert(trial.map, trial.scratch), trial.vehicles, trial.seconds, trial.seed
    edges = [edge for edge in sumolib.net.readNet(str(network)).getEdges() if edge.allows("passenger")]
    if not edges:
        raise InputError(f"SUMO's netconvert finds no road for cars in the map '{trial.map}'.")
    dice, names = random.Random(seed), map(str, count())

    def top_up() -> None:
        for _ in range(vehicles - libsumo.vehicle.getIDCount() - len(libsumo.simulation.getPendingVehicles())):
            libsumo.route.add(name := next(names), _random_route(edges, dice, ROUTE_SPEED * seconds))
            libsumo.vehicle.add(name, name, departLane="best", departPos="random_free")

    flags = {"net-file": network, "step-length": DT, "seed": seed % 2**31, "xml-validation": "never"}
    libsumo.start(["sumo", "--no-step-log", "--no-warnings", *(f"--{key}={value}" for key, value in flags.items())])
    try:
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
    finally:
        libsumo.close()
    return Timing(len(speeds) * REVIEW_STEPS, cpu_s, sum(speeds) / max(len(speeds), 1), len(speeds) / reviews)


def _random_route(edges: list[Any], dice: random.Random, length: float) -> list[str]:
    """Random turns, as hdsim's drivers take, until it is long enough or meets a dead end."""
    route = dice.choices(edges, [edge.getLength() for edge in edges])
    while length > 0.0 and (onward := list(route[-1].getAllowedOutgoing("passenger"))):
        route.append(dice.choice(onward))
        length -= route[-1].getLength()
    return [edge.getID() for edge in route]


WORK = Work(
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
LIBSUMO = Simulator("libsumo", "libsumo", SUMO_MODULES, run, (60.0, 600.0), WORK)
