"""Reads and validates JSON files: their format version, their unknown keys, and one-line messages for faults."""

import copy
import json
import math
import re
import reprlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hdsim.errors import InputError
from hdsim.io.text_input import read_text

Model = TypeVar("Model", bound=BaseModel)
Result = TypeVar("Result")
KeyPath = tuple[str | int, ...]

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")


def quoted(value: object) -> str:
    """A value's repr for a message: at most 80 characters, and without terminal control codes."""
    text = reprlib.repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def read_json(path: Path, limit: int, **options: Any) -> Any:
    """Read a JSON file of up to `limit` bytes. The options are those of `json.loads`."""
    return parse_json(read_text(path, limit), f"'{path}'", **options)


def parse_json(text: str, name: str, **options: Any) -> Any:
    """Parse JSON text, which error messages call `name`."""
    try:
        value = json.loads(text, **options)
        if _SURROGATE.search(text):  # a lone UTF-16 surrogate could be neither printed nor saved
            return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        return value
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from None
    except RecursionError:
        raise InputError(f"{name} is not valid JSON: it is nested too deeply.") from None


def read_own_json(path: Path, limit: int, version: int) -> dict[str, Any]:
    """Read a JSON file that hdsim wrote: an object whose `format` is `version` and whose numbers are all finite."""
    document = read_json(path, limit, parse_float=_finite, parse_constant=_finite)
    if not isinstance(document, dict):
        raise InputError(f"'{path}' holds {quoted(document)}, where hdsim writes an object with a 'format'.")
    check_format(document.get("format"), version, f"'{path}'")
    return document


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.40} is not a finite number")
    return number


def check_format(found: object, version: int, name: str) -> None:
    """Raise unless the format is `version`. Call it before validating, as a newer format explains other faults."""
    if type(found) is int and found > version:
        raise InputError(
            f"{name} has format {quoted(found)}, and this version of hdsim reads format {version}. "
            "A newer hdsim wrote it: upgrade to open it."
        )
    if found is None:
        raise InputError(f"{name} has no 'format', so it is not a file that hdsim wrote.")
    if found != version or isinstance(found, bool):
        raise InputError(f"{name} has format {quoted(found)}, and this version of hdsim reads format {version}.")


def validated(model: type[Model], content: object, name: str, context: object = None) -> Model:
    try:
        return model.model_validate(content, context=context)
    except ValidationError as error:
        raise InputError(describe_invalid(error, name)) from None


def describe_invalid(error: ValidationError, name: str, *within: str | int) -> str:
    """A message for the first fault, with its key path and value. `within` is the path of the part validated."""
    fault = error.errors(include_url=False)[0]
    place = ".".join(f"{part!s:.60}" for part in (*within, *fault["loc"])) or "its top"
    problem = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if fault["type"].startswith("missing"):
        message = f"{name} has no {place}."
    elif isinstance(fault["input"], dict):
        message = f"{name}, at {place}: {problem:.300}."
    else:
        message = f"{name}: {place} is {quoted(fault['input'])}. {problem[:1].upper()}{problem[1:300]}."
    return "".join(letter if letter.isprintable() else " " for letter in message)


def known_part(validate: Callable[[Any], object], content: Any) -> tuple[Any, list[KeyPath]]:
    """The content without the keys that `validate` does not know, at any depth, and the paths of those keys."""
    try:
        validate(content)
    except ValidationError as error:
        faults = error.errors(include_url=False)
    else:
        return content, []
    places = [fault["loc"] for fault in faults if fault["type"] in _UNKNOWN]
    places += [fault["loc"][:-1] for fault in faults if fault["loc"][-1:] == ("[key]",)]
    content, removed = copy.copy(content), []
    for place in places:
        holder = content
        for step in place[:-1]:
            holder[step] = copy.copy(holder[step])
            holder = holder[step]
        if isinstance(holder, dict) and place[-1] in holder:
            del holder[place[-1]]
            removed.append(place)
    return content, removed


def read_known(validate: Callable[[Any], Result], content: Any) -> Result:
    """Validate, ignoring unknown keys, so only for files that hdsim wrote. Other faults raise `ValidationError`."""
    try:
        return validate(content)
    except ValidationError:
        return validate(known_part(validate, content)[0])
