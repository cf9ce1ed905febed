"""A researcher's own selectors, estimators, prompts and tasks, each named as `file.py:Class`."""

import inspect
import re
from collections.abc import Iterable, Sequence
from typing import Any

from hdsim.errors import InputError
from hdsim.stack.loading import load_factory


def load_class(flag: str, spec: str, kinds: Sequence[type]) -> type[Any]:
    """It must be a subclass of one of `kinds`, with nothing left abstract."""
    if not re.fullmatch(r".+:\w+", spec.strip()):
        raise InputError(f"{flag} '{spec}': should be path/to/file.py:Class or package.module:Class.")
    try:
        found = load_factory(spec)
    except InputError as error:
        raise InputError(str(error).replace("Stack", flag, 1)) from None
    if not (isinstance(found, type) and issubclass(found, tuple(kinds))):
        names = " or ".join(f"{kind.__module__}.{kind.__name__}" for kind in kinds)
        raise InputError(f"{flag} '{spec}': should be a subclass of {names}.")
    if inspect.isabstract(found):
        raise InputError(f"{flag} '{spec}': it lacks {', '.join(sorted(found.__abstractmethods__))}.")  # type: ignore[attr-defined]
    return found


def named(classes: Iterable[type[Any]], kind: type, taken: Iterable[str] = ()) -> dict[str, type[Any]]:
    """Those of one kind, by their names in snake case."""
    found: dict[str, type[Any]] = {}
    for each in (each for each in classes if issubclass(each, kind)):
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", each.__name__).lower()
        if name in (*taken, *found):
            raise InputError(f"--method: the name '{name}', of the class {each.__name__}, is taken. Rename the class.")
        found[name] = each
    return found
