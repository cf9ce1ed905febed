"""Errors that are the user's to fix."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec


class InputError(ValueError):
    """Bad input. The message quotes the offending value; the command line prints it and exits with 2."""


class WorldError(ConnectionError):
    """Another simulator is gone, or has refused something that cannot be done without."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, and the full list."""
    known = list(choices)
    nearest = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    hint = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{hint}Known: {', '.join(known)}."


def require_extra(user: str, extra: str, *modules: str) -> None:
    """Raise unless every one of `modules` is installed. `user` is the command or flag that needs them."""
    if not all(map(find_spec, modules)):
        raise missing_extra(user, extra)


def missing_extra(user: str, extra: str) -> InputError:
    """For optional dependencies. The command names the source folder, since `hdsim` on PyPI is not this project."""
    return InputError(f"""{user} needs the extra hdsim[{extra}]. Run: pip install ".[{extra}]" in hdsim's checkout.""")
