"""Real Ray nodes on loopback, each with a raylet of its own. This file is also the script of one."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from functools import cache

from hdsim.process.guard import Guarded

UNSHARE = ["unshare", "--map-root-user", "--mount"]


@cache
def can_hide():
    try:
        return not subprocess.run([*UNSHARE, "mount", "-t", "tmpfs", "none", "/tmp"], capture_output=True).returncode
    except OSError:
        return False


@contextmanager
def ray_node(sockets, hidden, head=None, **variables):
    """Yields its process, whose `kill` ends all of the node at once, and the cluster's address.

    Where the system allows it, the node finds the folder `hidden` empty.
    """
    command = ["env", "-C", "/", *(f"{name}={value}" for name, value in variables.items())]
    command += [sys.executable, __file__, str(sockets), head or ""]
    if can_hide():
        command = [*UNSHARE, "sh", "-c", f"mount -t tmpfs none {shlex.quote(str(hidden))} && {shlex.join(command)}"]
    with Guarded(command) as process:
        try:
            address = process.stdout.readline().decode().strip()
            assert address, "the node did not start"
            yield process, address
        finally:
            process.kill()


if __name__ == "__main__":
    sys.path.pop(0)
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    from hdsim_evaluation.executors.ray_workers import loopback_only

    sockets, head = sys.argv[1:]
    options = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "resources": {"TPU": 0}, "temp_dir": sockets}
    options |= {
        "min_worker_port": 0,
        "max_worker_port": 0,
        "dashboard_agent_listen_port": 0,
        "include_log_monitor": False,
    }
    options |= {"gcs_address": head} if head else {"include_dashboard": False, "no_monitor": True}
    with loopback_only():
        node = Node(RayParams(node_ip_address="127.0.0.1", **options), head=not head, spawn_reaper=False)
    os.write(1, f"{node.gcs_address}\n".encode())
    sys.stdin.read()
