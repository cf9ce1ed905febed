"""Forward compatibility: validates a JSON document without the keys that a later release may have added."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError

Result = TypeVar("Result")
KeyPath = tuple[str | int, ...]

_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")


def known_part(validate: Callable[[Any], object], content: Any) -> tuple[Any, list[KeyPath]]:
    """The content without the keys that `validate` does not know, at any depth, and where those were."""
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
    """Ignores unknown keys, so it is only for files that hdsim wrote. Any other fault raises `ValidationError`."""
    try:
        return validate(content)
    except ValidationError:
        return validate(known_part(validate, content)[0])
