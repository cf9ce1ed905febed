"""Workers on the nodes of a Ray cluster, which is joined, or else started so that only this machine can reach it."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import partial
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, services
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from hdsim.errors import InputError
from hdsim.process.cores import usable_cores
from hdsim.process.remote import ProcessDied, RemoteTraceback
from hdsim_evaluation.executors.executor import Executor, Result, Worker, WorkerLost
from hdsim_evaluation.executors.installation import describe_installation
from hdsim_evaluation.executors.local import CLOSING_GRACE
from hdsim_evaluation.executors.staged_files import StagedFiles, unpickled
from hdsim_sim.console import say

QUIET_WAIT = 30.0  # s without any worker, after which the wait is explained
POLL_SECONDS = 0.5

CONNECT_SECONDS = 10.0
NEW, LATEST = "local", "auto"  # Ray's words for a cluster of one's own, and for the one that runs on this machine


@contextmanager
def ray_executor(address: str | None, workers: int | None, most: int, staged_files: StagedFiles) -> Iterator[Executor]:
    with connection(address):
        size = min(workers or int(ray.cluster_resources().get("CPU", 0)), most)
        if not size:
            raise InputError("The Ray cluster has no CPU. Add a node, or give --workers to wait for that many.")
        with Executor(partial(_RayWorker, _Cluster(staged_files)), size) as executor:
            yield executor


def _actor_class() -> Any:
    """The Ray actor. It is defined in a function so that Ray sends its code, to a node with any hdsim or none."""

    class HdsimWorker:
        def hello(self) -> tuple[str, dict[str, str] | None]:
            import ray

            where = f"{ray.util.get_node_ip_address()} ({ray.get_runtime_context().get_node_id()[:8]})"
            try:
                from hdsim_evaluation.executors import installation

                return where, installation.describe_installation()
            except ImportError:
                return where, None

        def set_up(self, manifest: Any, stored: list[Any]) -> str:
            import ray

            from hdsim_evaluation.executors.node import Node

            self.node = Node()
            return self.node.set_up(manifest, lambda: ray.get(stored[0]))

        def ask(self, method: str, *args: Any) -> Any:
            return getattr(self.node, method)(*args)

    # The second thread takes an interruption.
    return ray.remote(num_cpus=1, max_concurrency=2, scheduling_strategy="SPREAD")(HdsimWorker)


class _Cluster:
    """What the workers of one run share."""

    def __init__(self, staged_files: StagedFiles) -> None:
        self.manifest, self.installation = staged_files.manifest, describe_installation()
        self.stored = [ray.put(staged_files)]  # in a list, so that Ray sends it only to a worker that asks
        self.running: set[Worker] = set()
        self._actor_class, self._lock = _actor_class(), threading.Lock()
        self._said: set[str] = set()

    def new_actor(self) -> Any:
        with self._lock:
            return self._actor_class.remote()

    def say_once(self, message: str) -> None:
        with self._lock:
            if message not in self._said:
                self._said.add(message)
                say(message)


class _RayWorker(Worker):
    shares_disk = False

    def __init__(self, cluster: _Cluster) -> None:
        self._cluster, self._actor = cluster, cluster.new_actor()
        self._node = self._root = ""
        self._interrupted = False
        self._unread: Any = None  # the reply that an interruption cut off

    def start(self) -> None:
        """Wait for a free CPU, check the node's hdsim, and set the node up. Only then does the worker take a task."""
        self._node, installation = self._get(self._actor.hello.remote())
        self._cluster.running.add(self)
        self._check(installation)
        self._root = self._get(self._actor.set_up.remote(self._cluster.manifest, self._cluster.stored))

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        request = self._cluster.manifest.pickle_for_node((function, args), self._root)
        result, trace = unpickled(self._get(self._actor.ask.remote("call", request)))
        if trace and isinstance(result, InputError | OSError):
            kind = type(result) if isinstance(result, InputError) else OSError
            raise kind(f"On the Ray node {self._node}: {result}")
        if trace:
            raise result from RemoteTraceback(trace)
        return result

    def renew(self) -> None:
        self._get(self._actor.ask.remote("renew"))

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        if self in self._cluster.running:
            self._cluster.running.discard(self)
            with suppress(RayError):
                for method in ["interrupt"] * self._interrupted + ["close"]:
                    ray.get(self._actor.ask.remote(method), timeout=CLOSING_GRACE)
        ray.kill(self._actor)
        if self._unread is not None:
            with suppress(RayError):  # Ray would print an error that nobody has fetched
                ray.get(self._unread, timeout=POLL_SECONDS)

    def _check(self, theirs: dict[str, str] | None) -> None:
        ours = self._cluster.installation
        if theirs is None or theirs["hdsim"] != ours["hdsim"]:
            raise InputError(
                f"The Ray node {self._node} has {'hdsim ' + theirs['hdsim'] if theirs else 'no hdsim'}, and this "
                f"machine has hdsim {ours['hdsim']}. Install the same one in the Python that runs Ray on every node."
            )
        for name in (name for name in ours if theirs[name] != ours[name]):
            self._cluster.say_once(
                f"Note: the Ray node {self._node} has {name} {theirs[name]}, and this machine has {ours[name]}. "
                "Results may differ from local ones."
            )

    def _get(self, reply: Any) -> Any:
        since = time.monotonic()
        while not self._interrupted:
            try:
                return ray.get(reply, timeout=POLL_SECONDS)
            except GetTimeoutError:
                if self._cluster.running:
                    since = time.monotonic()
                elif time.monotonic() > since + QUIET_WAIT:
                    self._cluster.say_once("Waiting for a free CPU on the Ray cluster.")
            except RayTaskError as error:
                if isinstance(error.cause, ProcessDied | RayError):  # the process died during set-up
                    raise WorkerLost(str(error.cause)) from None
                raise OSError(f"On the Ray node {self._node}: {error.cause}") from error
            except RayError as error:
                if self._node:
                    self._cluster.say_once(f"A worker on the Ray node {self._node} was lost. Its work is done again.")
                raise WorkerLost(str(error)) from None
        self._unread = reply
        raise WorkerLost


@contextmanager
def connection(given: str | None) -> Iterator[None]:
    """Connect to Ray, by the first of: an open connection, `given`, RAY_ADDRESS, `ray start`'s cluster, a new one."""
    if ray.is_initialized() and given:
        raise InputError(f"--ray-address '{given}': this process is connected to Ray already. Leave it out.")
    with ExitStack() as held:
        held.enter_context(redirect_stdout(sys.stderr))  # where Ray passes on what the nodes print
        if not ray.is_initialized():
            held.callback(ray.shutdown)
            _connect(given)
        yield


@contextmanager
def loopback_only() -> Iterator[None]:
    """A node that is started in this block binds loopback, and contacts nothing else.

    Ray has no public switch for either. It swaps 127.0.0.1 for the address by which it would reach 8.8.8.8 unless
    clusters are off. Its API server asks the clouds' metadata services even with dashboard and usage statistics off.
    """
    variables = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, variables),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server"),
    ):
        yield


def _connect(given: str | None) -> None:
    named = (("--ray-address", given), ("RAY_ADDRESS", os.environ.get("RAY_ADDRESS", "").strip()))
    origin, address = next((pair for pair in named if pair[1]), ("The last `ray start`, at", None))
    address = address or services.find_bootstrap_address(None) or NEW
    options: dict[str, Any] = {}
    if address == NEW:
        say("No Ray cluster is named, so one is started on this machine. --ray-address or RAY_ADDRESS names one.")
        options = {"num_cpus": usable_cores(), "include_dashboard": False, "resources": {"TPU": 0}}
    elif address != LATEST:
        _check_reachable(origin, address)
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        with loopback_only():
            ray.init(address, logging_level=logging.ERROR, **options)
    except Exception as error:  # Ray raises many kinds, for another version of itself or of Python among them
        raise InputError(f"{origin if options == {} else 'Ray'} '{address}' cannot be used: {error}") from None
    finally:
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler would not say how to resume


def _check_reachable(origin: str, address: str) -> None:
    """Fail fast if nothing answers at the address. Ray itself would try for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.scheme not in ("", "ray"):
        raise InputError(f"{origin} '{address}': should be the head node's HOST:PORT, ray://HOST:PORT, auto or local.")
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"{origin} '{address}': no Ray cluster answers there ({error}).") from None
