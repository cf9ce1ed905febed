"""`--param` for a YAML scenario: sets a value, or a range in its place, by its dotted key."""

import copy
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim_scenarios.format.yaml_reader import MAX_DEPTH, KeyPath, YamlDocument, parse_document, plain_word, scalar


def key_path(name: str) -> KeyPath:
    """The key that `actors.van.do[1].brake` or `actors.van.do.1.brake` names."""
    parts = [plain_word(part) for part in re.sub(r"\[(\d+)\]", r".\1", name).split(".")]
    if not all(parts) or len(parts) > MAX_DEPTH:
        raise InputError(f"--param {name!r:.80}: should be a key, such as ego.speed or actors.van.do[0].for.")
    # An actor's name may be a number.
    return tuple(
        int(part) if re.fullmatch("[0-9]{1,9}", part) and parts[:place] != ["actors"] else part
        for place, part in enumerate(parts)
    )


def overridden(document: YamlDocument, params: Mapping[str, str | tuple[float, float]]) -> YamlDocument:
    """A copy of the document with these values. Whether the keys and values fit is left to its schema."""
    content, done = document.content, set[KeyPath]()
    for name, value in params.items():
        if (key := key_path(name)) in done:
            raise InputError(f"--param {name!r} is given twice.")
        done.add(key)
        try:
            content = _with_value(content, key, 0, _value(name, value))
        except LookupError as error:
            raise InputError(f"--param {name!r}: in '{document.label}', {error.args[0]}") from None
    return replace(document, content=content)


def _value(name: str, given: str | tuple[float, float]) -> Any:
    if isinstance(given, tuple):
        return list(given)
    if not given:
        raise InputError(f"--param {name!r} has no value.")
    if given[0] in "[{":
        return parse_document(f"value: {given}", f"--param {name}").content["value"]
    return scalar(given)


def _with_value(outer: Any, key: KeyPath, depth: int, value: Any) -> Any:
    if depth == len(key):
        return value
    part, outer = key[depth], {} if outer is None else copy.copy(outer)
    if isinstance(part, int):
        if not isinstance(outer, list) or part >= len(outer):
            raise LookupError(f"'{key[depth - 1] if depth else part}' has no item {part}. Items count from 0.")
        inner = outer[part]
    elif not isinstance(outer, dict):
        raise LookupError(f"'{key[depth - 1]}' has no key '{part}'.")
    elif key[:depth] == ("actors",) and part not in outer:
        raise LookupError(f"there is no actor '{part}'. {suggest(part, outer)}")
    else:
        inner = outer.get(part)
    outer[part] = _with_value(inner, key, depth + 1, value)
    return outer
