"""`hdsim bench`: benchmarks of the simulator's speed and memory."""

from typing import Any

from hdsim_cli.options import MAP_HELP, QUICK, Flag, with_flags
from hdsim_cli.output import print_study

PARTS_HELP = "peers (other simulators), scale, cores, episode, memory, start; campaign runs only if named."


@with_flags(
    Flag("map", str, None, f"{MAP_HELP} Without it: town.", "MAP"),
    Flag("stack", str, None, "For the part `episode`: your own stack, to time beside basic.", "FILE.py:NAME"),
    QUICK,
    argument=Flag("names", list[str], None, PARTS_HELP, "[PART]..."),
    only=("seed", "out", "overwrite"),
)
def bench(as_json: bool, **flags: Any) -> None:
    """Measure speed and memory, beside other simulators. Exit 1 if a target is missed."""
    from hdsim_validation.bench.api import run_bench

    print_study(run_bench(**flags), as_json)
