"""Counts a language model's calls and tokens across processes, and enforces the user's caps on them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from hdsim.errors import InputError
from hdsim_drivers.llm.interface import CapReached

LOCK_SECONDS = 60.0


class Usage(NamedTuple):
    calls: int = 0  # asking again after an invalid reply counts as another call
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached: int = 0  # replies that needed no call

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def plus(self, other: "Usage", times: int = 1) -> "Usage":
        return Usage(*(mine + times * theirs for mine, theirs in zip(self, other, strict=True)))

    def __str__(self) -> str:
        return f"calls {self.calls:,}, tokens {self.tokens:,}, replies from the cache {self.cached:,}"


class Ledger:
    """Ledgers with one `path` share their count, in any number of processes, so that a cap holds for all of them."""

    def __init__(self, max_calls: int | None = None, max_tokens: int | None = None, path: Path | None = None) -> None:
        self._max_calls, self._max_tokens, self._path = max_calls, max_tokens, path
        self._total = Usage()

    @property
    def total(self) -> Usage:
        with self._locked():
            return self._total

    def add(self, usage: Usage) -> None:
        with self._locked():
            self._total = self._total.plus(usage)

    def reserve(self, most: Usage) -> None:
        """Count the most that a call may take before it is made, or raise `CapReached`. `add` settles it."""
        with self._locked():
            after = self._total.plus(most)
            if self._max_calls is not None and after.calls > self._max_calls:
                raise self._cap_reached("--llm-max-calls", self._max_calls, "another call is needed")
            if self._max_tokens is not None and after.tokens > self._max_tokens:
                raise self._cap_reached("--llm-max-tokens", self._max_tokens, f"the next call may take {most.tokens:,}")
            self._total = after

    def _cap_reached(self, flag: str, cap: int, cause: str) -> CapReached:
        return CapReached(f"{flag} '{cap}' is reached ({self._total}), and {cause}. Raise it to go on.")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Bring `_total` up to date, and store it afterwards."""
        if self._path is None:
            yield
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._path, timeout=LOCK_SECONDS, isolation_level=None)) as database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute("BEGIN IMMEDIATE")
                database.execute(f"CREATE TABLE IF NOT EXISTS usage (id PRIMARY KEY, {', '.join(Usage._fields)})")
                row = database.execute("SELECT * FROM usage").fetchone()
                self._total = Usage(*row[1:]) if row else Usage()
                yield
                database.execute("REPLACE INTO usage VALUES (0, ?, ?, ?, ?)", self._total)
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise InputError(f"{self._path}: the count of model calls cannot be kept here ({error}).") from None
