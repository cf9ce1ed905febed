"""`hdsim bench`: runs the benchmarks of speed and memory that are named, and saves their results."""

import os
import platform
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim.process.cores import usable_cores
from hdsim_sim.console import say
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.user_stack import close_stack, handle_for
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_validation.bench import cores, episode, memory, peers, scale, start
from hdsim_validation.runner import SavedStudy, StudyOptions, StudyResult, Target, run_and_save

# Each part has a scratch folder as its `options.folder`. Its results may hold "notes", which are printed with it.
PARTS: dict[str, Callable[[StudyOptions], StudyResult]] = {
    "peers": peers.run,
    "scale": scale.run,
    "cores": cores.run,
    "episode": episode.run,
    "memory": memory.of_a_run,
    "start": start.run,
    "campaign": memory.of_a_campaign,
}
ONLY_BY_NAME = ("campaign",)
DEFAULT_STACK = "hdsim_validation.bench.stacks:Follower"


def run_bench(
    names: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    *,
    map: str | None = None,
    stack: str | None = None,
    seed: int = 0,
    quick: bool = False,
    overwrite: bool = False,
) -> SavedStudy:
    """Run the parts that are named, or the usual ones. Those that a stopped run finished in `out` are kept."""
    for name in names:
        if name.lower() not in PARTS:
            raise InputError(f"Unknown part '{name}'. {suggest(name, PARTS)}")
    chosen = [*dict.fromkeys(name.lower() for name in names)] or [name for name in PARTS if name not in ONLY_BY_NAME]
    if stack is not None and "episode" not in chosen:
        raise InputError(f"--stack '{stack}' goes only with the part 'episode'.")
    settings = settings_from_flags({"map": map, "seed": seed, "stack": stack or DEFAULT_STACK})
    if "episode" in chosen and handle_for(settings) is None:
        raise InputError(f"--stack '{stack}' is built in: name a Python stack, which is timed beside basic.")
    close_stack()
    options = StudyOptions(settings.seed, quick, overwrite=overwrite, map=settings.map, stack=str(settings.stack))
    return run_and_save("bench", partial(_run_parts, chosen), options, out, inputs={"machine": _machine()})


def _run_parts(names: list[str], options: StudyOptions) -> StudyResult:
    warm_up_aloud()
    parts = []
    for number, name in enumerate(names, 1):
        say(f"[{number}/{len(names)}] {name}")
        results, tables, targets = options.once(name, partial(_run_part, name, options))
        notes = "\n".join(results.get("notes", ()))
        parts.append(StudyResult(results, tables, [Target(*each) for each in targets], title=name, about=notes))
    results = {"map": options.map, "machine": _machine()} | {part.title: part.results for part in parts}
    return StudyResult(results, parts=parts)


def _run_part(name: str, options: StudyOptions) -> list[Any]:
    started = time.perf_counter()
    with TemporaryDirectory(prefix=".scratch-", dir=options.folder) as scratch:
        result = PARTS[name](replace(options, folder=Path(scratch).resolve()))
    return [result.results | {"took_s": time.perf_counter() - started}, result.tables, result.targets]


def _machine() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    versions = {"python": platform.python_version(), **{name: version(name) for name in ("hdsim", "numba")}}
    return {"processor": processor, "cores": usable_cores(), "system": platform.system(), **versions}
