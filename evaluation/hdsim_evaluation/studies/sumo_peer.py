"""SUMO on an OpenDRIVE map, for comparing speeds. It needs the `bench` extra, and a process of its own."""

import random
import subprocess
import time
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.errors import InputError

ROUTE_SPEED = 40.0  # m/s at which a route would last the whole run
REVIEW_STEPS = 10  # between counts of the vehicles, which are not timed
MOST_FILLING_STEPS = 3000


class Timing(NamedTuple):
    vehicle_steps: int
    cpu_s: float
    mean_speed: float  # m/s
    mean_vehicles: float


def netconvert_path() -> Path:
    specs = [find_spec(name) for name in ("sumo", "libsumo", "sumolib")]
    if not all(specs) or specs[0] is None or specs[0].origin is None:
        raise InputError("The study 'speed' needs SUMO: pip install 'hdsim[bench]'")
    return Path(specs[0].origin).parent / "bin" / "netconvert"


def convert(opendrive: str, name: str, folder: Path) -> Path:
    source, network = folder / "map.xodr", folder / "map.net.xml"
    source.write_text(opendrive, encoding="utf-8")
    flags = ["--tls.guess", "--no-turnarounds", "--no-warnings", "--xml-validation", "never"]
    command = [str(netconvert_path()), "--opendrive-files", str(source), "--output-file", str(network), *flags]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise InputError(f"SUMO's netconvert cannot read the map '{name}': {' '.join(done.stderr.split())[:300]}")
    return network


class SumoPeer:
    def run(self, network: Path, vehicles: int, seconds: float, dt: float, seed: int) -> Timing:
        """Only the steps are timed: not loading, routing, filling the roads or reading anything."""
        import libsumo
        import sumolib

        edges = [edge for edge in sumolib.net.readNet(str(network)).getEdges() if edge.allows("passenger")]
        dice, names = random.Random(seed), map(str, count())

        def top_up() -> None:
            for _ in range(vehicles - libsumo.vehicle.getIDCount() - len(libsumo.simulation.getPendingVehicles())):
                libsumo.route.add(name := next(names), _random_route(edges, dice, ROUTE_SPEED * seconds))
                libsumo.vehicle.add(name, name, departLane="best", departPos="random_free")

        flags = {"net-file": network, "step-length": dt, "seed": seed % 2**31, "xml-validation": "never"}
        libsumo.start(["sumo", "--no-step-log", "--no-warnings", *(f"--{key}={value}" for key, value in flags.items())])
        try:
            for _ in range(MOST_FILLING_STEPS):
                top_up()
                libsumo.simulationStep()
                if libsumo.vehicle.getIDCount() >= vehicles:
                    break
            speeds: list[float] = []
            cpu_s, reviews = 0.0, round(seconds / dt / REVIEW_STEPS)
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
