"""Feeds damaged inputs to the readers, under caps on memory and time. Each input has a seed of its own, so one can be
tried again alone:

    PYTHONPATH=tests python -m fuzz.harness [READER...] [--times 20] [--seed 1] [--only NUMBER --keep FOLDER]

It prints a line of JSON for each reader. An input is taken, with sane results, or refused by name. All else is a fault.
"""

import argparse
import contextlib
import faulthandler
import io
import json
import os
import resource
import shutil
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

MEMORY = 1 << 30  # bytes of address space, beyond what the process holds once a reader has taken a sound input
SECONDS = 10.0  # of CPU time for one input
NEEDS = {
    "carla_messages": "msgpack",
    "openscenario": "scenariogeneration",
    "directors": "transformers",
    "director_weights": "transformers",
}
EXAMPLES = Path(__file__).parents[1] / "formats" / "format_1"


class OutOfTime(BaseException):
    pass


def _out_of_time(*_):
    raise OutOfTime(f"over {SECONDS:g} s")


@contextlib.contextmanager
def _caps(memory):
    """Compiled code does not hear a signal, so a timer of wall time ends the process there."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (memory, before[1]))
    signal.signal(signal.SIGPROF, _out_of_time)
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    faulthandler.dump_traceback_later(20 * SECONDS, exit=True, file=sys.__stderr__)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)  # an overflow, or NaN in the making
            yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        signal.setitimer(signal.ITIMER_PROF, 0.0)
        resource.setrlimit(resource.RLIMIT_AS, before)


def _describe(error):
    """Faults of one kind at one line count as one."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if "site-packages" not in each.filename]
    trail = " < ".join(f"{Path(each.filename).name}:{each.lineno}" for each in frames[:-5:-1])
    return f"{type(error).__name__} at {trail}", ascii(str(error))[:300]


def fuzz(name, attempt, numbers, seed, progress):
    """`attempt(random)` returns whether the input was taken. With None for `random`, it must take a sound input."""
    assert attempt(None), f"{name} refuses its sound input"
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    counts, faults, started = Counter(), {}, time.process_time()
    for number in numbers:
        progress.write_text(f"{name} --seed {seed} --only {number}")
        try:
            with _caps(held + MEMORY):
                counts["taken" if attempt(Random(f"{name} {seed} {number}")) else "refused"] += 1
        except (Exception, OutOfTime) as error:
            kind, message = _describe(error)
            faults.setdefault(kind, f"--only {number}: {message}")
            counts["faults"] += 1
    spent = round(time.process_time() - started, 1)
    return {"reader": name, "inputs": len(numbers), **counts, "cpu_s": spent, "kinds": faults}


def main():
    # Pools that reserve address space by the gigabyte would trip the cap.
    os.environ |= {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    from fuzz import files, messages
    from hdsim.process.garbage_collection import tune_garbage_collector

    readers = files.READERS | messages.READERS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("readers", nargs="*", help=", ".join(readers))
    parser.add_argument("--times", type=float, default=1.0, help="times the usual number of inputs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", help="the inputs with these numbers")
    parser.add_argument("--keep", type=Path, help="a folder for the files, which stay as the last input left them")
    parser.add_argument("--progress", type=Path, default=Path(os.devnull), help="names the input that is being tried")
    flags = parser.parse_args()
    tune_garbage_collector()
    faulthandler.enable()
    failed, progress, keep = False, flags.progress.absolute(), flags.keep and flags.keep.absolute()
    for name in flags.readers or readers:
        count, opened = readers[name]
        if not (numbers := flags.only or range(round(count * flags.times))) or not find_spec(NEEDS.get(name, "os")):
            continue
        with TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
            os.chdir(shutil.copytree(EXAMPLES, keep or scratch, dirs_exist_ok=True))
            with opened() as attempt:
                result = fuzz(name, attempt, numbers, flags.seed, progress)
            os.chdir(EXAMPLES.parent)
        print(json.dumps(result), flush=True)
        failed |= bool(result["kinds"])
    sys.exit(failed)


if __name__ == "__main__":
    main()
