"""Joins a Ray cluster, or starts one that only this machine can reach."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, services

from hdsim.errors import InputError
from hdsim.process.cores import usable_cores
from hdsim_sim.console import say

CONNECT_SECONDS = 10.0
NEW, LATEST = "local", "auto"  # Ray's words for a cluster of one's own, and for the one that runs on this machine


@contextmanager
def connection(given: str | None) -> Iterator[None]:
    """In Ray's order: the script's own connection, the address, RAY_ADDRESS, what `ray start` began, or a new one."""
    if ray.is_initialized() and given:
        raise InputError(f"--ray-address '{given}': this process is connected to Ray already. Leave it out.")
    with ExitStack() as held:
        held.enter_context(redirect_stdout(sys.stderr))  # where Ray passes on what the nodes print
        if not ray.is_initialized():
            held.callback(ray.shutdown)
            _connect(given)
        yield


@contextmanager
def keeping_to_itself() -> Iterator[None]:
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
        _knock(origin, address)
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        with keeping_to_itself():
            ray.init(address, logging_level=logging.ERROR, **options)
    except Exception as error:  # Ray raises many kinds, for another version of itself or of Python among them
        raise InputError(f"{origin if options == {} else 'Ray'} '{address}' cannot be used: {error}") from None
    finally:
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray's own would not say how to resume


def _knock(origin: str, address: str) -> None:
    """Ray itself tries for minutes."""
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
