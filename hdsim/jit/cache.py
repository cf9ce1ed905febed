"""Machine code on disk, under a hash of the sources that it was made from.

Numba's own key is the path and time of an entry's file. That misses an edit to a kernel in another file, and has every
new install of the same code compile again.
"""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching

from hdsim.io.files import cache_folder

_NOT_COMPILED = {"hdsim.errors", "hdsim.io.files"}  # no kernel uses them, so an edit to them keeps the cache
_IMPORT = re.compile(r"^from (hdsim[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        self._function, self._py_file = function, function.__code__.co_filename

    @classmethod
    def from_function(cls, function: Any, path: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        return str(cache_folder() / "kernels" / self.get_source_stamp())

    def get_source_stamp(self) -> str:
        return _digest(self._function.__module__)

    def get_disambiguator(self) -> str:
        return "checked" if caching.config.BOUNDSCHECK else "unchecked"


class _Format(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class Store(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Format

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that compiling would need."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@cache
def _digest(module: str) -> str:
    found, pending = set(), [module]
    while pending:
        name = pending.pop()
        if name not in found and name in sys.modules:
            found.add(name)
            pending += _imports(name)
    return hashlib.sha256(b"".join(_source(name).encode() for name in sorted(found - _NOT_COMPILED))).hexdigest()[:16]


@cache
def _source(module: str) -> str:
    return Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")


@cache
def _imports(module: str) -> list[str]:
    """Every name that may be one of our modules."""
    names = []
    for package, members in _IMPORT.findall(_source(module)):
        names += [package, *(f"{package}.{member}" for member in re.findall(r"\w+", members))]
    return names
