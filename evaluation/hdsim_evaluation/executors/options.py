"""Checks `--executor`, `--workers`, `--ray-address` and `--ship`, and opens the pool. Results never depend on them."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec

from hdsim.errors import InputError, require_extra, suggest
from hdsim.process.cores import usable_cores
from hdsim_evaluation.executors.executor import Executor
from hdsim_evaluation.executors.file_selection import FileSelection
from hdsim_evaluation.executors.local import LocalWorker
from hdsim_scenarios.base import refuse_flags
from hdsim_sim.flags import checked_count
from hdsim_sim.warm_up import warm_up_aloud

LOCAL, RAY = EXECUTORS = ("local", "ray")

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class ExecutorOptions:
    executor: str = LOCAL
    workers: int | None = None  # without it, one for each core of this machine or of the cluster
    ray_address: str | None = None
    ship: tuple[str, ...] = ()

    @contextmanager
    def open(self, most: int, select_files: Callable[[FileSelection], None]) -> Iterator[Executor]:
        """Open a pool of at most `most` workers. If they have other disks, `select_files` names what they read."""
        if self.executor == LOCAL:
            with Executor(LocalWorker, min(self.workers or usable_cores(), most)) as executor:
                yield executor
            return
        from hdsim_evaluation.executors.ray_workers import ray_executor

        selection = FileSelection()
        for given in self.ship:
            selection.add(given)
        select_files(selection)
        warm_up_aloud()  # first, since a node may share this machine's cache
        with ray_executor(self.ray_address, self.workers, most, selection.staged_files()) as executor:
            yield executor


def checked_executor_options(
    executor: object, workers: object, ray_address: object, ship: PathLike | Iterable[PathLike] | None
) -> ExecutorOptions:
    name = str(executor).strip().lower()
    if name not in EXECUTORS:
        raise InputError(f"--executor '{executor}' is not known. {suggest(name, EXECUTORS)}")
    paths = tuple(os.fspath(path) for path in ([ship] if isinstance(ship, str | os.PathLike) else ship or ()))
    address = None if ray_address is None else str(ray_address).strip()
    if name == LOCAL:
        refuse_flags({"ray_address": address, "ship": next(iter(paths), None)}, "needs --executor ray")
    else:
        if sys.platform == "win32":
            raise InputError(f"--executor '{executor}' needs Linux or macOS. On Windows, use WSL.")
        if not (3, 11) <= sys.version_info < (3, 15) and not find_spec("ray"):  # the extra would install nothing
            raise InputError("--executor ray needs the extra hdsim[ray], and Ray needs Python 3.11 to 3.14.")
        require_extra("--executor ray", "ray", "ray")
    for path in paths:
        if not path or not os.path.exists(os.path.expanduser(path)):  # noqa: PTH110, PTH111, since Path may raise
            raise InputError(f"--ship '{path}': there is no such file or folder.")
    return ExecutorOptions(name, None if workers is None else checked_count("workers", workers), address, paths)
