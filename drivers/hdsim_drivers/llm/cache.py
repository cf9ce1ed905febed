"""The cache of a language model's replies: one file for each request. If it cannot be used, only calls are lost."""

import json
import math
import os
import uuid
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from hdsim.io.files import cache_folder
from hdsim.io.json_input import read_own_json
from hdsim_drivers.llm.interface import Reply

FORMAT = 1
MAX_BYTES = 16 * 2**20

_REPLY = TypeAdapter(Reply)


def _is_sound(reply: Reply) -> bool:
    counts, shares = (reply.calls, reply.prompt_tokens, reply.completion_tokens), (reply.probabilities or {}).values()
    return (
        all(0 <= count < 2**40 for count in counts)
        and all(map(math.isfinite, reply.token_logprobs or ()))
        and (reply.probabilities is None or (min(shares, default=0.0) >= 0.0 and abs(sum(shares) - 1.0) < 1e-4))
    )


class ReplyCache:
    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder or Path(os.environ.get("HDSIM_REPLY_CACHE") or cache_folder() / "replies")

    def read(self, key: str) -> Reply | None:
        """The reply without its `value`, since the caller validates the text again."""
        try:
            reply = _REPLY.validate_python(read_own_json(self._path(key), MAX_BYTES, FORMAT))
        except ValueError:
            return None
        return replace(reply, value=None, cached=True) if _is_sound(reply) else None

    def discard(self, key: str) -> None:
        with suppress(OSError):
            self._path(key).unlink()

    def add(self, key: str, reply: Reply) -> bool:
        """Store a reply. False if another process stored one first; that one stands, so that all agree with a rerun."""
        path = self._path(key)
        scratch = path.with_name(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch.write_text(json.dumps({"format": FORMAT, **asdict(replace(reply, value=None))}), encoding="ascii")
            os.link(scratch, path)
        except OSError:
            if self.read(key):
                return False
            with suppress(OSError):  # a damaged file, or a file system without links
                scratch.replace(path)
        finally:
            with suppress(OSError):
                scratch.unlink()
        return True

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.json"
