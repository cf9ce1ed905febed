"""A pool of workers, local or remote, that runs tasks in order and replaces a worker that is lost."""

import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import count
from queue import PriorityQueue
from types import TracebackType
from typing import Any, TypeVar

from hdsim.process.remote import ProcessDied
from hdsim.stack.errors import StackError

MOST_LOSSES = 5  # workers lost in a row, with no task done between them, before giving up

Result = TypeVar("Result")


class WorkerLost(Exception):
    """The worker is gone through no fault of its task, which another will do."""


class DiedInStack(ProcessDied):
    """The worker's process ended, or was killed for hanging, in the code of a stack that ran in it."""

    def __init__(self, how: str, fault: StackError, steps: int) -> None:
        super().__init__(how, fault, steps)
        self.fault, self.steps = fault, steps  # the steps that the stack had answered in its episode

    def __str__(self) -> str:
        return str(self.args[0])


class Worker(ABC):
    """A Python process that calls functions. Only `interrupt` may be called from another thread."""

    shares_disk: bool

    @abstractmethod
    def start(self) -> None:
        """Start the process, and return once it can take a task."""

    @abstractmethod
    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        """Call the function in the process. If that dies, raise `ProcessDied`; the next call gets a new process."""

    @abstractmethod
    def renew(self) -> None:
        """Have a new process take the next call."""

    @abstractmethod
    def interrupt(self) -> None:
        """Make `start` and `call` raise `WorkerLost`, now and from now on."""

    @abstractmethod
    def close(self) -> None: ...


Task = Callable[[Worker], Result]  # it runs in a thread of this process, and again if its worker is lost


class Executor:
    """A pool of `size` workers, each fed by one thread. However the `with` block ends, no worker is left."""

    def __init__(self, new_worker: Callable[[], Worker], size: int) -> None:
        self.size, self._new_worker = size, new_worker
        self._threads = [threading.Thread(target=self._keep_a_worker, daemon=True) for _ in range(size)]
        self._queue: PriorityQueue[tuple[float, Any]] = PriorityQueue()  # (number, (task, future))
        self._numbers = count()
        self._failure: Future[Any] = Future()
        self._lock = threading.Lock()
        self._working: set[Worker] = set()  # starting, or at a task
        self._stopping = False

    def __enter__(self) -> "Executor":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        with self._lock:
            self._stopping = True
            working = list(self._working)
        for worker in working:
            worker.interrupt()
        for _ in self._threads:
            self._queue.put((-math.inf, ()))
        for thread in self._threads:
            thread.join()

    def map(self, tasks: Iterable[Task[Result]], ahead: int) -> Iterator[Result]:
        """The results in order. At most `ahead` tasks for each worker are under way, waiting, or done and unread."""
        pending: deque[Future[Result]] = deque()
        for task in tasks:
            pending.append(Future())
            self._queue.put((next(self._numbers), (task, pending[-1])))
            while pending and (pending[0].done() or len(pending) >= ahead * self.size):
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def _result(self, future: Future[Result]) -> Result:
        wait([future, self._failure], return_when=FIRST_COMPLETED)
        return (future if future.done() else self._failure).result()

    def _keep_a_worker(self) -> None:
        losses = 0
        try:
            while not self._stopping:
                worker = self._new_worker()
                try:
                    self._begin(worker)
                    worker.start()
                    self._working.discard(worker)
                    while self._do_next(worker):
                        losses = 0
                except WorkerLost as loss:
                    if (losses := losses + 1) == MOST_LOSSES:
                        raise ConnectionError(f"{losses} workers in a row were lost. The last: {loss}") from None
                finally:
                    self._working.discard(worker)
                    worker.close()
        except BaseException as error:
            with self._lock:
                if not self._failure.done():
                    self._failure.set_exception(error)

    def _begin(self, worker: Worker) -> None:
        with self._lock:
            if self._stopping:
                raise WorkerLost
            self._working.add(worker)

    def _do_next(self, worker: Worker) -> bool:
        """Run the next task on the worker. False when it is time to stop."""
        number, item = self._queue.get()
        if not item:
            return False
        task, future = item
        try:
            self._begin(worker)
            result = task(worker)
        except WorkerLost:
            self._queue.put((number, item))
            raise
        self._working.discard(worker)
        future.set_result(result)
        return True


def calling(function: Callable[..., Result], *args: Any) -> Task[Result]:
    return lambda worker: worker.call(function, *args)
