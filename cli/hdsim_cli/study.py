"""`hdsim study`: runs one of the studies that validate the simulator itself."""

from pathlib import Path
from typing import Any

from hdsim_cli.options import MAP_HELP, QUICK, WORKERS, Flag, with_flags
from hdsim_cli.output import print_study

NAME = Flag("name", str, ..., "Such as traits, clean or search. validation/README.md describes each.", "NAME")
FLAGS = (
    Flag("pairs", list[Path], None, "For the study `following`: a CSV of recorded car following. Repeatable.", "FILE"),
    Flag("programs", list[Path], None, "For `scenic`: a Scenic file, or a folder of them. Repeatable.", "PATH"),
    Flag("maps", Path, None, "For a study of many maps: a folder of OpenDRIVE files.", "DIR"),
    Flag("alks", Path, None, "For `boundary`: the folder of the ALKS scenarios.", "DIR"),
    Flag("km", float, None, "For `clean`, `long-runs` and `everyday`: kilometres driven by all vehicles together."),
    Flag("map", str, None, f"{MAP_HELP} Without it: town.", "MAP"),
    Flag("bugs", str, None, "For `bugs`: only these planted bugs, or sets of them, with commas between.", "NAMES"),
    Flag("llm", str, None, "For `descriptions`, `ablation` and `sentences`: the language model to measure.", "MODEL"),
)


@with_flags(QUICK, WORKERS, *FLAGS, argument=NAME, only=("seed", "out", "overwrite"))
def study(as_json: bool, **flags: Any) -> None:
    """Run a study that validates the simulator itself. Exit 1 if one of its targets is missed."""
    from hdsim_validation.studies.registry import run_study

    print_study(run_study(**flags), as_json)
