"""Benchmark: start-up time, until the command answers, until the first step, and with an empty cache."""

import os
import shutil
import subprocess
import sysconfig
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from hdsim.errors import InputError
from hdsim.process.guard import describe_exit
from hdsim.recording.files import SUMMARY_FILE
from hdsim_sim.console import say
from hdsim_sim.settings import EpisodeSettings
from hdsim_validation.bench.timing import at_most
from hdsim_validation.runner import StudyOptions, StudyResult, Target

WAITS = {  # by name: the label, and the most seconds that it may take
    "help": ("hdsim --help", 0.3),
    "traffic": ("the wait for the first step of a warm hdsim run", 2.0),
    "stack": ("the same with --stack basic", 2.0),
    "compile": ("the same with an empty cache", 60.0),
}


class Launch(NamedTuple):
    seconds: float
    said: str  # its stderr


def run(options: StudyOptions) -> StudyResult:
    flags, scratch = ["--map", options.map, "--seed", str(options.seed)], options.folder
    with_stack = [*flags, "--stack", "basic"]
    say("start: warm launches")
    first_step(with_stack, scratch)  # fills the caches
    waits: dict[str, list[float]] = {"help": [], "traffic": [], "stack": []}
    for _ in range(1 if options.quick else 5):
        waits["help"].append(launch(["--help"]).seconds)
        waits["traffic"].append(first_step(flags, scratch).seconds)
        waits["stack"].append(first_step(with_stack, scratch).seconds)
    targets = []
    if not options.quick:
        say("start: compiling in an empty cache")
        cold = first_step(with_stack, scratch, HDSIM_CACHE=str(scratch / "cache"))
        waits["compile"] = [cold.seconds]
        notice = next((line.strip() for line in cold.said.splitlines() if "compiling" in line.lower()), None)
        targets.append(Target("it says that it is compiling", notice or "it does not", notice is not None))
    targets[:0] = (at_most(WAITS[name][0], found, WAITS[name][1], "s") for name, found in waits.items())
    return StudyResult({name: {"wall_s": median(found), "runs": found} for name, found in waits.items()}, [], targets)


def launch(words: list[str], **variables: str) -> Launch:
    """The installed command, from its launch to its exit."""
    program = shutil.which("hdsim", path=sysconfig.get_path("scripts")) or shutil.which("hdsim")
    if program is None:
        raise InputError("The part 'start' times the command 'hdsim', which is neither beside this Python nor on PATH.")
    started = time.perf_counter()
    done = subprocess.run([program, *words], env=os.environ | variables, capture_output=True, check=False)
    seconds, said = time.perf_counter() - started, done.stderr.decode(errors="replace")
    if done.returncode:
        raise InputError(f"'hdsim {' '.join(words)}' {describe_exit(done.returncode)}: {said.strip()[-500:]}")
    return Launch(seconds, said)


def first_step(flags: list[str], scratch: Path, **variables: str) -> Launch:
    """From the launch of a recorded run of one step until that step is saved, which is a little after it began."""
    with TemporaryDirectory(dir=scratch) as out:
        (mark := scratch / "launched").touch()  # so that both times are by the file system's clock
        said = launch(["run", *flags, "--duration", str(EpisodeSettings().dt), "--out", out], **variables).said
        return Launch(Path(out, SUMMARY_FILE).stat().st_mtime - mark.stat().st_mtime, said)
