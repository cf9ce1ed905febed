"""`hdsim bench` as a Python call."""

import json
import os
import platform
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from hdsim.errors import InputError, suggest
from hdsim.io.files import write_json
from hdsim.process.cores import usable_cores
from hdsim.roads.load import load_map
from hdsim_evaluation.resuming import refuse_finished, resumable
from hdsim_sim.console import say
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.own_files import refuse_foreign
from hdsim_sim.results_folder import results_folder
from hdsim_sim.user_stack import close_stack, handle_for
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_validation.bench import cores, episode, memory, peers, scale, start
from hdsim_validation.bench.options import BenchOptions
from hdsim_validation.runner import FORMAT, RESULTS_FILE, Gate, StudyResult

# Each is given a scratch folder. Its results may hold "notes", which are printed with it.
PARTS: dict[str, Callable[[BenchOptions, Path], StudyResult]] = {
    "peers": peers.run,
    "scale": scale.run,
    "cores": cores.run,
    "episode": episode.run,
    "memory": memory.of_a_run,
    "start": start.run,
    "campaign": memory.of_a_campaign,
}
ONLY_BY_NAME = ("campaign",)
UNFINISHED_FILE = "unfinished.json"


class BenchResult(NamedTuple):
    parts: dict[str, StudyResult]
    document: dict[str, Any]  # the content of results.json
    folder: Path

    def text(self) -> str:
        blocks = (
            (f"== {name} ==", findings.text(), "\n".join(findings.results.get("notes", ())))
            for name, findings in self.parts.items()
        )
        return "\n\n".join(part for block in blocks for part in block if part)


def run_bench(
    names: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    *,
    map: str | None = None,
    stack: str | None = None,
    seed: int = 0,
    quick: bool = False,
    overwrite: bool = False,
) -> BenchResult:
    """Run the parts that are named, or the usual ones. Those that a stopped run finished in `out` are kept."""
    chosen = _chosen(names)
    if stack is not None and "episode" not in chosen:
        raise InputError(f"--stack '{stack}' goes only with the part 'episode'.")
    settings = settings_from_flags({"map": map, "seed": seed, "stack": stack or BenchOptions.stack})
    if "episode" in chosen and handle_for(settings) is None:
        raise InputError(f"--stack '{stack}' is built in: name a Python stack, which is timed beside basic.")
    close_stack()
    digest = load_map(settings.map).digest
    options = BenchOptions(settings.seed, quick, map=settings.map, stack=str(settings.stack))
    asked = {"map": digest, "stack": options.stack, "seed": options.seed, "quick": quick, "machine": _machine()}
    with results_folder(out, "bench") as folder:
        refuse_foreign(folder, [UNFINISHED_FILE])
        refuse_finished(folder, [RESULTS_FILE], overwrite)
        parts = _run_parts(chosen, options, folder, asked, {} if overwrite else _finished(folder, asked))
        results = {"map": options.map, "machine": asked["machine"], **{n: part.results for n, part in parts.items()}}
        document = StudyResult(results, [], [gate for part in parts.values() for gate in part.gates]).save(
            folder, "bench", options
        )
        (folder / UNFINISHED_FILE).unlink(missing_ok=True)
        return BenchResult(parts, document, folder)


def _chosen(names: Sequence[str]) -> list[str]:
    for name in names:
        if name.lower() not in PARTS:
            raise InputError(f"Unknown part '{name}'. {suggest(name, PARTS)}")
    return list(dict.fromkeys(name.lower() for name in names)) or [name for name in PARTS if name not in ONLY_BY_NAME]


def _run_parts(
    chosen: list[str], options: BenchOptions, folder: Path, asked: dict[str, Any], parts: dict[str, StudyResult]
) -> dict[str, StudyResult]:
    warm_up_aloud()
    with resumable(folder):
        for number, name in enumerate(chosen, 1):
            say(f"[{number}/{len(chosen)}] {name}" + " is done already" * (name in parts))
            if name not in parts:
                started = time.perf_counter()
                with TemporaryDirectory(prefix=".scratch-", dir=folder) as scratch:
                    parts[name] = PARTS[name](options, Path(scratch).resolve())
                parts[name].results["took_s"] = time.perf_counter() - started
                saved = {name: asdict(findings) for name, findings in parts.items()}
                write_json(folder / UNFINISHED_FILE, {"format": FORMAT, "asked": asked, "parts": saved})
    return {name: parts[name] for name in chosen}


def _finished(folder: Path, asked: dict[str, Any]) -> dict[str, StudyResult]:
    """The parts that a stopped run of the same benchmarks left. A file that cannot be used costs only time."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        saved = json.loads((folder / UNFINISHED_FILE).read_bytes())
        if saved["format"] == FORMAT and saved["asked"] == asked:
            return {
                name: StudyResult(part["results"], part["tables"], [Gate(**gate) for gate in part["gates"]])
                for name, part in saved["parts"].items()
            }
    return {}


def _machine() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    versions = {"python": platform.python_version(), **{name: version(name) for name in ("hdsim", "numba")}}
    return {"processor": processor, "cores": usable_cores(), "system": platform.system(), **versions}
