"""What the benchmark knows of a simulator."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hdsim_validation.bench.timing import Timing

DT = 0.1  # s


class Work(NamedTuple):
    """What it computes in a step, as it is set up here."""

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
    modules: tuple[str, ...]  # that it needs
    run: Callable[[Workload], Timing]  # raises `InputError` for a map that it cannot read
    seconds: tuple[float, float]  # of a quick run and of a full one
    work: Work
    own_road: str | None = None  # if it reads no map
    usual_vehicles: int | None = None  # a smaller number at which it is timed too, if that suits it better
