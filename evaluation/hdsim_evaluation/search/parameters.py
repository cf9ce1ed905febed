"""The parameters that a scenario's ranges vary, and their values as the features of a classifier."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from hdsim.errors import InputError, suggest
from hdsim.jit import Floats, Ints
from hdsim_evaluation.campaign_file import Parameter
from hdsim_evaluation.search.grid import Grid

Values = Mapping[str, Any]

MOST_PROBED = 2000  # levels of a range that are looked at
APART = 0.5**0.5  # a text's feature, so that two texts are as far apart as the ends of a range


def varied_parameters(grid: Grid) -> list[Parameter]:
    """The parameters that have more than one value, found by varying one range at a time."""
    first, seen = grid.quantiles(0), list[Values]()
    for axis, count in enumerate(grid.counts):
        steps = {step * (count - 1) // (MOST_PROBED - 1) for step in range(MOST_PROBED)}
        each = ((*first[:axis], grid.quantile(axis, step), *first[axis + 1 :]) for step in sorted(steps))
        seen += map(grid.scenario.values, each)
    parameters: list[Parameter] = []
    for name in dict.fromkeys(name for values in seen for name in values):
        found: list[Any] = list(dict.fromkeys(values.get(name, "") for values in seen))
        if any(isinstance(value, str) for value in found) and len(found) > 1:
            parameters.append({"name": name, "choices": list(dict.fromkeys(map(shown, found)))})
        elif len(found) > 1:
            parameters.append({"name": name, "low": min(found), "high": max(found)})
    return parameters


def shown(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, int | float) else str(value)


def features(parameters: Sequence[Parameter], points: Iterable[Values]) -> Floats:
    """(points, features): a number as its share of the way from `low` to `high`, and a text one-hot."""
    parts, rest = [np.zeros((0, len(owners(parameters))))], iter(points)
    while some := list(islice(rest, 1000)):
        parts.append(
            np.hstack([_columns(each, [values.get(each["name"], "") for values in some]) for each in parameters])
        )
    return np.concatenate(parts)


def _columns(parameter: Parameter, values: Sequence[Any]) -> Floats:
    if "choices" in parameter:
        return np.asarray(APART * (np.array([*map(shown, values)])[:, None] == np.array(parameter["choices"])))
    return (np.array(values, float)[:, None] - parameter["low"]) / (parameter["high"] - parameter["low"])


def owners(parameters: Sequence[Parameter]) -> Ints:
    """For each feature, the number of its parameter."""
    return np.repeat(np.arange(len(parameters)), [len(each.get("choices", [0])) for each in parameters])


def check_values(parameters: Sequence[Parameter], values: Values) -> None:
    for parameter in parameters:
        if (value := values.get(name := parameter["name"], "")) == "" and "" not in parameter.get("choices", ()):
            raise InputError(f"The point has no value of {name!r}.")
        if "choices" in parameter and shown(value) not in parameter["choices"]:
            raise InputError(f"{name!r} was never {value!r}. {suggest(shown(value), parameter['choices'])}")
        if "choices" not in parameter and (
            isinstance(value, str) or not parameter["low"] <= value <= parameter["high"]
        ):
            ends = f"{shown(parameter['low'])} to {shown(parameter['high'])}"
            raise InputError(f"{name!r} was searched from {ends}, which leaves out {value!r}.")
