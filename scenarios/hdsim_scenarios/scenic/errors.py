"""Running a user's Scenic program: its errors become one message with the file and the line."""

import sys
import sysconfig
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import scenic
from scenic.core import dynamics
from scenic.core.errors import ScenicSyntaxError

import hdsim
import hdsim_drivers
import hdsim_scenarios
import hdsim_sim
from hdsim.errors import InputError

_LIBRARIES = (
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
    *(Path(package.__path__[0]) for package in (scenic, hdsim, hdsim_drivers, hdsim_sim, hdsim_scenarios)),
)


class Passing(BaseException):
    """Gets out through Scenic and the program, neither of which is to blame for it."""


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """What the program prints goes to stderr. A behaviour that takes no action for Scenic's 10 s is an error."""
    patience = dynamics.stuckBehaviorWarningTimeout
    if threading.current_thread() is not threading.main_thread():
        dynamics.stuckBehaviorWarningTimeout = 0  # its alarm is a signal
    try:
        with redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.simplefilter("error", dynamics.StuckBehaviorWarning)
            yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{_place(error, path)}: {_cause(error)}") from None
    finally:
        dynamics.stuckBehaviorWarningTimeout = patience


def _is_of_syntax(error: BaseException) -> bool:
    return isinstance(error, SyntaxError | ScenicSyntaxError) and hasattr(error, "lineno")


def _place(error: Any, path: Path) -> str:
    if _is_of_syntax(error):
        places = [(error.filename if error.filename and error.filename[0] != "<" else path, error.lineno)]
    else:
        drawn_at = getattr(error, "_scenic_location", None)
        frames = [*traceback.extract_tb(error.__traceback__), *([drawn_at] if drawn_at else [])]
        places = [(frame.filename, frame.lineno) for frame in frames if _is_the_users(frame.filename, path)]
    if not places:
        return f"'{path}'"
    file, line = places[-1]
    return f"'{path if Path(file) == path.resolve() else file}', line {line}"


def _is_the_users(file: str, path: Path) -> bool:
    is_library = file.startswith("<") or any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)
    return Path(file) == path.resolve() or not is_library


def _cause(error: Any) -> str:
    if _is_of_syntax(error):
        text = error.msg
    elif isinstance(error, InputError | dynamics.StuckBehaviorWarning):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}".rstrip(": ")
    return text if text.endswith((".", "?", "!")) else f"{text}."
