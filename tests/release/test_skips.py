"""The suite's own rules about skips, tried on a small suite that has the same conftest.py."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from support.models import download

TESTS = Path(__file__).parents[1]
SUITE = {
    "test_data.py": """
import pytest
from support.data import data_file

@pytest.mark.parametrize("name", ["a.xodr", "b.xodr"])
def test_map(name):
    data_file(name)
""",
    "test_extra.py": """
import pytest
pytest.importorskip("no_such_package", reason="needs an extra")
""",
    "test_expected.py": """
import pytest

def test_plain():
    pass

@pytest.mark.slow
def test_slow():
    pass

@pytest.mark.slow
@pytest.mark.skipif(True, reason="lacks a tool")
def test_slow_and_lacking():
    pass
""",
    "test_empty.py": """
import pytest

@pytest.mark.parametrize("path", [])
def test_each(path):
    pass
""",
}


@pytest.fixture
def run_suite(tmp_path):
    shutil.copy(TESTS / "conftest.py", tmp_path)
    (tmp_path / "pytest.ini").write_text(f'[pytest]\npythonpath = "{TESTS.as_posix()}"\n')
    for name, source in SUITE.items():
        (tmp_path / name).write_text(source)

    def run(*arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        environment |= {"CI": "", "HDSIM_SLOW_TESTS": "", "HDSIM_DATA": str(tmp_path / "absent"), **variables}
        environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        command = [sys.executable, "-m", "pytest", "-q", "-p", "xdist", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        return done.returncode, done.stdout.splitlines()

    return run


def test_a_run_ends_by_saying_what_it_left_out(run_suite):
    code, lines = run_suite("-n", "1", "--ignore", "test_empty.py")
    assert code == 0 and "left out" in lines[-5] and lines[-1].startswith("1 passed, 5 skipped")
    assert [line.strip() for line in lines[-4:-1]] == [
        "1 in test_extra.py (whole files count as one): needs an extra",
        "2 in test_expected.py: slow: `make test-slow` runs these, with HDSIM_SLOW_TESTS=1",
        "2 in test_data.py: the outside data is not in ../shared/data or $HDSIM_DATA",
    ]


@pytest.mark.parametrize(("file", "counts"), [("test_data.py", "2 failed"), ("test_extra.py", "1 error")])
def test_missing_data_or_a_skipped_file_fails_ci(run_suite, file, counts):
    code, lines = run_suite("-n", "1", file, "test_expected.py", CI="true")
    assert code == 1 and counts in lines[-1]
    assert any(line.startswith("CI does not allow this skip") for line in lines)


def test_ci_may_leave_out_the_slow_tests(run_suite):
    code, lines = run_suite("test_expected.py", CI="true")
    assert code == 0 and lines[-1].startswith("1 passed, 2 skipped")


def test_the_slow_tests_run_when_asked_for(run_suite):
    code, lines = run_suite("test_expected.py", "-m", "slow", HDSIM_SLOW_TESTS="1")
    assert code == 0 and lines[-1].startswith("1 passed, 1 skipped, 1 deselected") and "lacks a tool" in lines[-2]


def test_an_empty_list_of_cases_fails_everywhere(run_suite):
    code, lines = run_suite("test_empty.py")
    assert code == 1 and any(line.startswith("No case is tested") for line in lines)


@pytest.fixture
def download_from(tmp_path, monkeypatch):
    pytest.importorskip("huggingface_hub")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return lambda port: download("a/b", False, endpoint=f"http://127.0.0.1:{port}", cache_dir=tmp_path, token=False)


def test_a_download_gives_up_quietly_without_a_connection(download_from):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert download_from(closed.getsockname()[1]) is None


@pytest.mark.parametrize("status", [401, 404])
def test_a_download_that_the_hub_refuses_is_an_error(download_from, status):
    class Refuse(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Refuse) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with pytest.raises(OSError, match=str(status)):
                download_from(hub.server_port)
        finally:
            hub.shutdown()
