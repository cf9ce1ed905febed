"""Models for tests: a real small one, a real server for it, and scripted stand-ins that test plumbing only."""

import errno
import json
import os
import socket
import subprocess
import sys
import threading
import urllib.request
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import TemporaryFile

import pytest

from hdsim_drivers.llm.interface import Completion
from support.processes import wait_until

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "test-key-0123456789abcdef"


def _is_connection_error(error):
    """The hub's client and its HTTP library each wrap the socket's error in one of their own."""
    if error is None:
        return False
    return (
        isinstance(error, ConnectionError | TimeoutError | socket.gaierror)
        or getattr(error, "errno", None) in (errno.ENETUNREACH, errno.EHOSTUNREACH)
        or _is_connection_error(error.__cause__ or error.__context__)
    )


@cache
def download(name, weights, **options):
    """The model's folder, or None if the hub cannot be reached. Any other fault is raised."""
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.txt", "*.model", *["model.safetensors"] * weights]
    try:
        return snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"], **options)
    except Exception as error:
        if _is_connection_error(error):
            return None
        raise


def fetched(name=SMALL_MODEL, weights=True):
    """The model's folder. Skips the test if the hub cannot be reached."""
    for package in ("transformers", "llguidance"):
        pytest.importorskip(package)
    pytest.importorskip("torch").set_num_threads(1)
    return download(name, weights) or pytest.skip(f"{name} cannot be downloaded: no connection to the hub")


def point_at(monkeypatch, url):
    """Send `openai:` to a server of the test's own."""
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def keep_replies_in(monkeypatch, folder):
    """Give the test an empty cache of replies, and leave it the compiled kernels."""
    monkeypatch.setenv("HDSIM_REPLY_CACHE", str(folder))


@contextmanager
def transformers_serve():
    """A real `transformers serve` on loopback. Yields its base URL, and the `--llm` that names its model."""
    folder = fetched()
    for package in ("openai", "accelerate", "fastapi", "uvicorn"):
        pytest.importorskip(package)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", folder, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with TemporaryFile() as log, subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server:

        def is_up():
            if server.poll() is not None:
                log.seek(0)
                pytest.fail(f"transformers serve ended:\n{log.read().decode()[-2000:]}")
            try:
                return direct.open(f"http://127.0.0.1:{port}/health", timeout=5).status == 200
            except OSError:
                return False

        try:
            wait_until(is_up, 600.0)
            yield f"http://127.0.0.1:{port}/v1", f"openai:{folder}"
        finally:
            server.terminate()


def completion(content, finish_reason="stop", logprobs=None, **message):
    """The body of a chat completion."""
    choice = {"index": 0, "finish_reason": finish_reason, "logprobs": logprobs and {"content": logprobs}}
    choice["message"] = {"role": "assistant", "content": content, **message}
    return {"object": "chat.completion", "choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}


def failure(status, message, headers=None, code=None):
    return status, {"error": {"message": message, "type": "error", "code": code}}, headers or {}


@contextmanager
def scripted_server(monkeypatch, answer):
    """Points `openai:` at a loopback server, and yields the list of request bodies that it gets.

    `answer(body)` returns a reply's text, a response's body, `(status, body, headers)`, or None to hang up.
    """
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            response = answer(body)
            if response is None:
                return
            response = completion(response) if isinstance(response, str) else response
            status, document, headers = response if isinstance(response, tuple) else (200, response, {})
            data = document if isinstance(document, bytes) else json.dumps(document).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    pytest.importorskip("openai")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_at(monkeypatch, f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setattr("hdsim_drivers.llm.openai_client._rejected", {})  # a port may be used again
        try:
            yield bodies
        finally:
            server.shutdown()


class ScriptedClient:
    """For `Model("scripted", ScriptedClient(answer))`, where `answer(prompt)` is the text of a reply."""

    identity, constrains, batch_size = "scripted", False, 4

    def __init__(self, answer):
        self._answer, self.batches = answer, []

    @property
    def prompts(self):
        return [prompt for batch in self.batches for prompt in batch]

    def complete(self, prompts):
        self.batches.append(prompts)
        for index, prompt in enumerate(prompts):
            yield index, Completion(self._answer(prompt), 10, 2)
