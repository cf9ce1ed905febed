"""Parses `--param NAME=VALUE` and `--param NAME=LOW..HIGH`, for every scenario format."""

import math
import re
from collections.abc import Sequence

from hdsim.errors import InputError

_NUMBER = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\s*\.\.\s*({_NUMBER})")
_LIKE_A_RANGE = re.compile(rf"{_NUMBER}\s*\.\..*|\.\.\s*{_NUMBER}")  # a path such as ../roads/a.xodr is not


def parse_params(given: Sequence[str]) -> dict[str, str | tuple[float, float]]:
    """Each parameter's value as text, or the two ends of its range."""
    params: dict[str, str | tuple[float, float]] = {}
    for entry in given:
        name, equals, value = map(str.strip, entry.partition("="))
        if not (name and equals):
            raise InputError(f"--param {entry!r}: should be NAME=VALUE or NAME=LOW..HIGH.")
        if name in params:
            raise InputError(f"--param {name!r} is given twice.")
        params[name] = _range(entry, value) if _LIKE_A_RANGE.fullmatch(value) else value
    return params


def _range(entry: str, text: str) -> tuple[float, float]:
    if not (ends := _RANGE.fullmatch(text)) or "..." in text:
        raise InputError(f"--param {entry!r}: a range is two numbers, as in 10..30.")
    low, high = float(ends[1]), float(ends[2])
    if not (low < high and math.isfinite(high - low)):
        raise InputError(f"--param {entry!r}: a range goes from a lower number to a higher one.")
    return low, high
