"""What the benchmarks are asked to do."""

from dataclasses import dataclass

from hdsim_validation.runner import Options

TRAFFIC = "mixed"


@dataclass(frozen=True)
class BenchOptions(Options):
    stack: str = "hdsim_validation.bench.stacks:Follower"  # the Python stack that `episode` times
