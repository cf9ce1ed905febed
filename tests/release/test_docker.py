"""The compose file and the Dockerfile, as far as they can be checked without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import typer.main
import yaml

from hdsim_cli.main import app

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
JOBS = [name for name, service in SERVICES.items() if "build" in service]


def test_only_the_embedded_job_runs_by_default_and_it_needs_nothing_else():
    assert [name for name, service in SERVICES.items() if "profiles" not in service] == ["hdsim"]
    assert not {"depends_on", "deploy", "ports"} & set(SERVICES["hdsim"])


def test_published_ports_bind_loopback():
    hosts = [port.split(":")[0] for service in SERVICES.values() for port in service.get("ports", [])]
    assert hosts == ["127.0.0.1", "127.0.0.1"]
    assert not any("network_mode" in service for service in SERVICES.values())


@pytest.mark.parametrize("job", JOBS)
def test_a_job_has_flags_and_extras_that_exist(job):
    name, *flags = SERVICES[job]["command"]
    typer.main.get_command(app).commands[name].make_context(name, flags)
    if isinstance(build := SERVICES[job]["build"], dict):
        assert re.search(rf"^{build['args']['EXTRAS']} = \[", (ROOT / "pyproject.toml").read_text(), re.MULTILINE)


def test_the_build_is_given_every_package():
    given = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert {"hdsim", *(path.parent.name for path in ROOT.glob("*/hdsim_*"))} <= given


def test_the_entry_point_passes_its_arguments_on_and_runs_as_the_owner_of_the_folder(tmp_path):
    if not shutil.which("setpriv"):
        pytest.skip("setpriv is not installed")
    entry_point = json.loads(re.search(r"^ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1])
    owner = os.getuid() or 4321
    (tmp_path / "hdsim").write_text('#!/bin/sh\nid -u; printf "%s\\n" "$@"\n')
    (tmp_path / "hdsim").chmod(0o755)
    os.chown(tmp_path, owner, -1)
    done = subprocess.run(
        [*entry_point, "run", "--describe", "it's $HOME"],
        cwd=tmp_path,
        env={"PATH": f".:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=30,
    )
    assert done.stdout.splitlines() == [str(owner), "run", "--describe", "it's $HOME"], done.stderr


def test_compose_accepts_the_file():
    for command in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(command[0]) and not subprocess.run([*command, "version"], capture_output=True).returncode:
            break
    else:
        pytest.skip("Docker Compose is not installed")
    arguments = ["--profile", "carla", "--profile", "llm", "config", "--services"]
    done = subprocess.run([*command, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert sorted(done.stdout.split()) == sorted(SERVICES), done.stderr
