"""Finds and hashes the user's source files that make up a stack, to tell when the stack has changed."""

import ast
import hashlib
import importlib.util
import os
import shutil
import sys
import sysconfig
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.machinery import all_suffixes
from itertools import product
from pathlib import Path
from typing import Any

from hdsim.packages import PACKAGES
from hdsim.stack.loading import BUILT_IN_STACKS, agent_file, import_folders, is_program, split_command

MISSING = "missing"  # in place of a digest

_INSTALLED = {"site-packages", "dist-packages"}
_STANDARD = Path(sysconfig.get_path("stdlib"))
_OUTPUT = (".log", ".out", ".jsonl")  # a stack that is given such a file writes to it
_MAY_BE_OUTPUT = (*_OUTPUT, ".csv", ".txt", "")  # likewise, but only when the file is a keyword's value
_LARGEST_SCRIPT = 2**16  # bytes of a shell script whose words are looked at


def stack_digests(spec: str, args: Mapping[str, Any]) -> dict[str, str]:
    """Digests of the files that `--stack` and its arguments name, and of the user's modules that those import.

    Nothing is run, so a module whose name is worked out at run time is missed. `ImportWatcher` finds those.
    """
    if spec in BUILT_IN_STACKS:
        return {}
    finder = _SourceFinder()
    if agent := agent_file(spec):
        paths = args.get("path", [])
        finder.folders += map(_full, map(str, paths if isinstance(paths, list) else str(paths).split(os.pathsep)))
        finder.add_word(agent)
        finder.add_word(str(args.get("config", "")))
    elif is_program(spec):
        finder.add_command(split_command(spec))
    else:
        finder.add_word(spec.strip())
    for text in texts_in(dict(args)):
        if ":" in text or Path(text).suffix.lower() not in _MAY_BE_OUTPUT:
            finder.add_word(text, even_if_installed=False)
    return digests_of(finder.finish())


class ImportWatcher:
    """Watches what this process imports from now on."""

    def __init__(self) -> None:
        self._known, self._count, self._since = set(sys.modules), len(sys.modules), time.time()

    def new(self) -> dict[str, str]:
        """Digests of the user's modules that have been imported since the last call."""
        if len(sys.modules) == self._count:
            return {}
        names = set(sys.modules) - self._known
        self._known, self._count, files = self._known | names, len(sys.modules), []
        for name in (name for name in names if name.partition(".")[0] not in PACKAGES):
            with suppress(AttributeError, TypeError):  # `getattr` would load a lazy module
                files.append(_full(object.__getattribute__(sys.modules.get(name), "__dict__").get("__file__")))
        return digests_of(
            path for path in files if is_the_users(path) and path.is_file() and not self._is_generated(path)
        )

    def _is_generated(self, path: Path) -> bool:
        """Whether a module was written during this run, as by torch. Such modules are gone by the next run."""
        return path.is_relative_to(tempfile.gettempdir()) and path.stat().st_mtime > self._since


def digests_of(paths: Iterable[Path]) -> dict[str, str]:
    """Each file's digest, by path. Paths under the working folder are relative, so that the folder may be moved."""
    here = Path.cwd()
    names = {(path.relative_to(here) if path.is_relative_to(here) else path).as_posix() for path in map(_full, paths)}
    return {name: _digest(name) for name in sorted(names)}


def changed_file(before: Mapping[str, Any], now: Mapping[str, str] | None = None) -> str | None:
    """The first file that has changed or gone since `before`, or else a module that only `now` has."""
    now = now or {}
    changed = (name for name, digest in before.items() if (now.get(name) or _digest(name)) != digest)
    return next(changed, None) or next((name for name in now if name not in before and name.endswith(".py")), None)


def is_the_users(path: Path) -> bool:
    return not _INSTALLED.intersection(path.parts) and not path.is_relative_to(_STANDARD)


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def _digest(name: str) -> str:
    digest = hashlib.sha256()
    try:
        with Path(name).open("rb") as file:
            for part in iter(partial(file.read, 2**20), b""):
                digest.update(part)
    except (OSError, ValueError):
        return MISSING
    return digest.hexdigest()[:16]


def _full(name: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111, since links are to be kept


class _SourceFinder:
    """Collects a stack's source files. It tries every folder that Python might, since their order is not known."""

    def __init__(self) -> None:
        self.folders = [Path.cwd()]
        self._files: set[Path] = set()
        self._names: set[str] = set()  # names of the modules that are imported
        self._own: set[str] = set()  # packages that count even if they are installed

    def add_command(self, words: list[str]) -> None:
        program = shutil.which(words[0])
        for before, word in zip(["", *words], [program or words[0], *words[1:]], strict=False):
            if before == "-m":
                self._add_own_module(f"{word}.__main__")
            name, _, value = word.partition("=")
            if name == "PYTHONPATH":
                self.folders += map(_full, value.split(os.pathsep))
            if before == "-c" and len(inner := [each.strip("\"';") for each in word.split()]) > 1:
                self.add_command(inner)
            if before not in (">", ">>", "2>") and not word.lower().endswith(_OUTPUT):
                self.add_word(word)
                self.add_word(value)

    def add_word(self, word: str, even_if_installed: bool = True) -> None:
        """Add the source that a word names: a file, `file.py:Name` or `package.module:Name`. Ignore other words."""
        source, _, name = word.rpartition(":")
        for path in map(_full, filter(None, (word, source))):
            if os.path.isfile(path):  # noqa: PTH113, since a word may be too long a name
                self.folders += import_folders(path.resolve())
                self._add_file(path)
                return
        if all(part.isidentifier() for part in f"{source}.{name}".split(".")):
            (self._add_own_module if even_if_installed else self._names.add)(source)

    def finish(self) -> set[Path]:
        """Resolve the module names, and return all files. The stack's folders go before this process's path."""
        tried: set[tuple[str, Path | None]] = set()
        found: set[str] = set()
        while pending := (
            set(product(self._names, self.folders)) - tried or set(product(self._names - found, [None])) - tried
        ):
            tried |= pending
            for name, folder in pending:
                top, *inner = name.split(".")
                for place in [folder / top] if folder else self._on_the_path(top):
                    if (top in self._own or is_the_users(place)) and self._add_module(place, inner):
                        found.add(name)
        return self._files

    def _add_own_module(self, name: str) -> None:
        self._names.add(name)
        self._own.add(name.partition(".")[0])

    def _on_the_path(self, top: str) -> list[Path]:
        with suppress(ImportError, ValueError, AttributeError):
            if top not in PACKAGES and (spec := importlib.util.find_spec(top)):
                alone = [Path(str(spec.origin)).with_name(top)] if spec.has_location else []
                return [_full(place) for place in spec.submodule_search_locations or alone]
        return []

    def _add_module(self, place: Path, inner: list[str]) -> bool:
        """Add a module and the packages that lead to it, and say whether any exists. `place` has no suffix."""
        names = [f"{stem}{suffix}" for stem in (place, place / "__init__") for suffix in all_suffixes()]
        files = list(filter(os.path.isfile, names))
        for name in files:
            self._add_file(Path(name))
        further = bool(inner) and os.path.isdir(place) and self._add_module(place / inner[0], inner[1:])  # noqa: PTH112
        return further or bool(files)

    def _add_file(self, path: Path) -> None:
        if path in self._files or not os.access(path, os.R_OK):
            return
        self._files.add(path)
        with path.open("rb") as file:
            head = file.read(_LARGEST_SCRIPT)
        first_line = head.partition(b"\n")[0] if head.startswith(b"#!") else b""
        if path.suffix == ".py" or b"python" in first_line:
            with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._add_imports(ast.parse(path.read_bytes()), path)
        elif path.suffix == ".sh" or first_line:
            for word in (word.strip("\"';") for word in head.decode(errors="replace").split()):
                for name in (word, path.parent / Path(word).name) if word.endswith((".py", ".sh")) else ():
                    self.add_word(str(name))

    def _add_imports(self, tree: ast.AST, path: Path) -> None:
        for node in ast.walk(tree):
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                names = [".".join(filter(None, (node.module, alias.name))) for alias in node.names]
                if node.level:
                    package = _full(path.joinpath(*[".."] * node.level))
                    for name in names:
                        self._add_module(package, name.split("."))
                    continue
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute | ast.Name):
                names = self._named_by(node, path)
            self._names.update(name for name in names if name.partition(".")[0] not in (*PACKAGES, ""))

    def _named_by(self, call: ast.Call, path: Path) -> list[str]:
        """The module that `import_module("name")` names. For `sys.path.insert`, the folders it may mean are noted."""
        called = ast.unparse(call.func)
        if not called.endswith(("import_module", "__import__", "path.insert", "path.append", "addsitedir")):
            return []
        constants = [node for node in ast.walk(call) if isinstance(node, ast.Constant)]
        constants.sort(key=lambda node: (node.lineno, node.col_offset))
        texts = [node.value for node in constants if isinstance(node.value, str)]
        if "import" in called:
            return texts[:1]
        starts = (Path.cwd(), *path.parents[:3])
        self.folders += (_full(start.joinpath(*texts)) for start in starts)
        return []
