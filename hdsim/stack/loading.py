"""Parses `--stack`, and imports the class or factory that it names."""

import importlib
import importlib.util
import os
import shlex
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim.packages import PACKAGES
from hdsim.secrets import revealed
from hdsim.stack.errors import sanitised_message

BUILT_IN_STACKS = ("basic", "careful")

PROGRAM, AGENT = "exec:", "leaderboard:"
AGENT_STEP = 0.05  # s: agents' controllers and the Leaderboard's lidar are made for 20 Hz

_FORMS = (
    "A stack of your own is given as package.module:Name, path/to/file.py:Name, exec:COMMAND or "
    "leaderboard:path/to/agent.py."
)
_SHELL_OPERATORS = ("|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1")
_NOT_THE_USERS = ("importlib", *PACKAGES)
_importing = ContextVar("importing", default=False)
_added_to_path: set[str] = set()  # by loading stacks in this process


def is_program(spec: str) -> bool:
    return spec.lstrip().startswith(PROGRAM)


def is_importable(spec: str) -> bool:
    """Whether another process could import the stack. It cannot if that is defined in `__main__` or in a function."""
    return not spec.startswith("__main__:") and "<locals>" not in spec


def agent_file(spec: str | None) -> str | None:
    """The file of `leaderboard:FILE`, or None for any other stack."""
    if spec is None or not spec.lstrip().startswith(AGENT):
        return None
    if not (name := spec.strip().removeprefix(AGENT).strip()):
        raise InputError(f"Stack '{spec}' names no file. {_FORMS}")
    return os.path.expanduser(name)  # noqa: PTH111, since Path raises for an unknown user


def split_command(spec: str) -> list[str]:
    """The words of `exec:COMMAND`, as a shell would split them. Of what else a shell does, only `~` is expanded."""
    command = revealed(spec).lstrip().removeprefix(PROGRAM)
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"Stack '{spec}' cannot be split into words: {error}.") from None
    if not words:
        raise InputError(f"Stack '{spec}' names no command. {_FORMS}")
    if operator := next((word for word in words if word in _SHELL_OPERATORS), None):
        raise InputError(f"Stack '{spec}' runs without a shell, so '{operator}' has no effect. Use exec:sh -c '...'.")
    return [os.path.expanduser(word) for word in words]  # noqa: PTH111, since Path would also drop a leading ./


def split_spec(spec: str) -> tuple[str, str]:
    """The module or file, and the name in it."""
    source, colon, name = spec.strip().rpartition(":")
    if not colon and not any(mark in spec for mark in "./\\"):
        raise InputError(f"Unknown stack '{spec}'. {suggest(spec, BUILT_IN_STACKS)} {_FORMS}")
    if not source or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"Stack '{spec}' does not name a class or factory. {_FORMS}")
    return source, name


def load_factory(spec: str) -> Callable[..., Any]:
    source, name = split_spec(spec)
    is_file = source.lower().endswith(".py") or "/" in source or "\\" in source
    path = Path(source).expanduser().resolve()
    if is_file and not path.is_file():
        raise InputError(f"Stack '{spec}' cannot be imported: there is no file '{path}'.")
    before, first = list(sys.path), list(map(str, import_folders(path))) if is_file else []
    here = [str(Path.cwd())] * (str(Path.cwd()) not in before)
    sys.path[:] = dict.fromkeys([*first, *here, *before])
    importlib.invalidate_caches()
    token = _importing.set(True)
    try:
        module = _import_file(path) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"Stack '{spec}' cannot be imported: {one_line(error)}") from sanitised_cause(error)
    finally:
        _importing.reset(token)
        _added_to_path.update(set(sys.path).difference(before, here))
    try:
        factory: Any = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"Stack '{spec}': '{source}' has no '{name}'. {_hint(module, name)}".strip()) from None
    if not callable(factory):
        raise InputError(f"Stack '{spec}': '{name}' is a {type(factory).__name__}, not a class or factory.")
    return factory


def import_folders(file: Path) -> list[Path]:
    """Where a stack's file finds its own modules first, so that it never takes those of another version.

    These are its folder, the folder that holds its package, and the root of its checkout, if it has a namesake in
    another: `old/` for `old/stacks/planner.py`, if there is a `stacks/planner.py` here or on Python's path.
    """
    package = next((folder for folder in file.parents if not (folder / "__init__.py").is_file()), file.parent)
    known = [Path.cwd(), *map(Path, sys.path)]
    namesakes = ((root, each / file.relative_to(root)) for root in file.parents[:-1] for each in known if each != root)
    roots = [root for root, namesake in namesakes if os.path.isfile(namesake)]  # noqa: PTH113, since Path may raise
    return list(dict.fromkeys([file.parent, package, *roots[-1:]]))


@contextmanager
def without_loaded_stacks() -> Iterator[None]:
    """A process that is started in this block does not find the modules of the stacks that this one has loaded."""
    before = list(sys.path)
    sys.path[:] = (folder for folder in before if folder not in _added_to_path)
    try:
        yield
    finally:
        sys.path[:] = before


def refuse_during_import() -> None:
    """Raise if a stack is being imported. A script that defines and runs a stack would otherwise loop without end."""
    if _importing.get():
        raise InputError('importing it starts a run. Put that call under `if __name__ == "__main__":`')


def one_line(error: BaseException) -> str:
    """An exception as one line, with the last place in the user's code that it passed through."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS:
            place = f" ({frame.f_code.co_filename}, line {line})"
    return sanitised_message(f"{type(error).__name__}: {error}{place}")


def sanitised_cause(error: BaseException) -> BaseException | None:
    """The error, as a cause for `raise ... from`, or None if its traceback shows what `sanitised_message` hides."""
    trace = "".join(traceback.format_exception(error))
    return error if sanitised_message(trace) == trace else None


def _hint(module: ModuleType, name: str) -> str:
    if module.__name__ == "__main__":
        return "Another process cannot see a stack that is defined in a script or notebook: move it to a file."
    known = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    return suggest(name, known) if known else ""


def _import_file(path: Path) -> ModuleType:
    name = path.stem.replace(".", "_")
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(path):
        name = f"_hdsim_stack_{name}"
    package = takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents)
    if packages := [folder.name for folder in package][::-1]:  # so that its relative imports work
        name = ".".join([*packages, f"_hdsim_stack_{path.stem.replace('.', '_')}"])
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
