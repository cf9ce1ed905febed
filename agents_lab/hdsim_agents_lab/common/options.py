"""Reading a study's options from flags or a file, and loading the user's classes that `--method` names."""

import inspect
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ValidationError

from hdsim.errors import InputError, suggest
from hdsim.stack.loading import load_factory
from hdsim_scenarios.format.yaml_reader import YamlDocument, read_document
from hdsim_sim.flags import spelled
from hdsim_sim.settings import Settings

Options = TypeVar("Options", bound=Settings)


def _as_list(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in value]
    return [value] if isinstance(value, str) else value


Texts = Annotated[list[str], BeforeValidator(_as_list)]  # the values of a repeatable flag


def read_options(kind: type[Options], config: str | os.PathLike[str] | None, flags: Mapping[str, Any]) -> Options:
    """Read the options from the `config` file and from `flags`. Flags that are not None override the file."""
    document = _document(Path(config).expanduser()) if config is not None else YamlDocument("", {})
    keys = {key.strip("-").replace("-", "_"): key for key, value in document.content.items() if value is not None}
    given = {flag: os.fspath(v) if isinstance(v, os.PathLike) else v for flag, v in flags.items() if v is not None}
    values = {flag: document.content[key] for flag, key in keys.items()} | given
    try:
        return kind(**values)
    except ValidationError as error:
        first = error.errors()[0]
        flag = str(first["loc"][0])
        problem = f"{first['input']!r:.80}: {first['msg'].removeprefix('Input ')}."
        if first["type"] == "extra_forbidden":
            problem = f"is not a setting. {suggest(flag, kind.model_fields)}"
        if flag in given:
            raise InputError(f"{spelled(flag)} {problem}") from None
        raise document.error((keys[flag],), problem) from None


def _document(path: Path) -> YamlDocument:
    try:
        return read_document(path)
    except InputError as error:
        reworded = str(error).replace("hold one scenario", "hold settings").replace("a scenario", "a file of settings")
        raise InputError(f"--config {reworded}") from None


def load_class(flag: str, spec: str, kinds: Sequence[type]) -> type[Any]:
    """The class that `file.py:Class` names. It must subclass one of `kinds`, with nothing left abstract."""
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
    """The subclasses of `kind`, by their names in snake case."""
    found: dict[str, type[Any]] = {}
    for each in (each for each in classes if issubclass(each, kind)):
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", each.__name__).lower()
        if name in (*taken, *found):
            raise InputError(f"--method: the name '{name}', of the class {each.__name__}, is taken. Rename the class.")
        found[name] = each
    return found
