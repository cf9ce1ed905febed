"""The disk cache of machine code: numba's own, in a folder named for a hash of the sources that it was made from.

Numba caches a function beside its file, and checks only that file. That would miss an edit to a kernel in another
file, and have every install of the same code compile again. So numba is shown a copy of the file, in that folder.
"""

import ast
import hashlib
import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from hdsim.io.files import cache_folder, replacing

_NOT_COMPILED = {"hdsim.errors", "hdsim.io.files"}  # no kernel uses them, so an edit to them keeps the cache
_COPY_TIME = 1e9  # a fixed modification time for all copies, since older versions of numba take a new time for an edit


@cache
def source_of(path: Path) -> bytes:
    """A file's bytes as first read, so that an edit while the process runs does not give old code a new hash."""
    return path.read_bytes()


def cached_copy(path: Path, module: str, compiler: str) -> Path:
    """The copy of a module's file beside which its machine code is kept. `compiler` names the version and options."""
    copy = cache_folder() / "kernels" / f"{compiler}-{_digest(path)}" / f"{module}.py"
    if not copy.exists():
        with replacing(copy) as scratch:
            scratch.write_bytes(source_of(path))
            os.utime(scratch, (_COPY_TIME, _COPY_TIME))
    return copy


@cache
def _digest(path: Path) -> str:
    """A hash of a file and of all that it imports from hdsim, directly or not."""
    found = [path]
    for each in found:  # the list grows during the loop
        found += _imported_files(each).difference(found)
    return hashlib.sha256(b"".join(sorted(map(source_of, found)))).hexdigest()[:16]


@cache
def _imported_files(path: Path) -> set[Path]:
    files = set()
    for statement in ast.walk(_parse_head(source_of(path))):
        if isinstance(statement, ast.Import):
            files |= {_file_of(alias.name) for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            module, root = statement.module or "", path.parents[statement.level - 1] if statement.level else None
            files |= {_file_of(f"{module}.{alias.name}", root) or _file_of(module, root) for alias in statement.names}
    return set(filter(None, files))


def _parse_head(source: bytes) -> ast.Module:
    """Parse the source only as far as its last import, if it can be cut there. Parsing it all would slow each start."""
    try:
        return ast.parse(source[: source.index(b"\n\n", source.rindex(b"import"))])
    except (ValueError, SyntaxError):
        return ast.parse(source)


@cache
def _file_of(module: str, root: Path | None = None) -> Path | None:
    """A module's source file, if it is part of hdsim or lies below the `root` of a relative import. Otherwise None."""
    parts = module.split(".")
    if root is None:
        spec = find_spec(parts[0]) if module.startswith("hdsim") and module not in _NOT_COMPILED else None
        if not (spec and spec.origin):
            return None
        root = Path(spec.origin).parents[1]
    base = root.joinpath(*parts)
    return next(filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py"))), None)
