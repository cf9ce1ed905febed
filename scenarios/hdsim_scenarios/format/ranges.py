"""The parameter ranges of a logical scenario: distributions that are sampled by quantile, from 0 to 1."""

from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from hdsim_scenarios.format.yaml_reader import KeyPath, SchemaModel, YamlDocument, checked, scalar

TAILS = 3.0  # standard deviations at which a normal distribution is cut off


class Drawn(float):
    """A sampled number. A count that is sampled is rounded; one that is written must be whole."""


class Distribution(SchemaModel):
    """Give `mean` and `sd`, or `min` and `max` alone, or `quantiles`, or `one_of`."""

    mean: float | None = None
    sd: float | None = Field(default=None, gt=0.0)
    min: float | None = None
    max: float | None = None
    quantiles: tuple[float, ...] = Field(default=(), max_length=101)
    """Evenly spaced in probability, from the least value to the greatest."""
    one_of: tuple[int | float | str, ...] = Field(default=(), max_length=32)

    @model_validator(mode="after")
    def _check(self) -> "Distribution":
        given = {name for name, value in self if value not in (None, ())}
        if given not in ({"min", "max"}, {"quantiles"}, {"one_of"}) and given - {"min", "max"} != {"mean", "sd"}:
            raise ValueError("a distribution has `mean` and `sd`, or `min` and `max`, or `quantiles`, or `one_of`")
        if not self.one_of and (ends := list(self.quantiles or self._ends())) != sorted(ends):
            raise ValueError(f"{ends} should go from the least to the greatest")
        return self

    def _ends(self) -> tuple[float, float]:
        mean, reach = self.mean or 0.0, TAILS * self.sd if self.sd else np.inf
        low, high = -np.inf if self.min is None else self.min, np.inf if self.max is None else self.max
        return max(low, mean - reach), min(high, mean + reach)

    def at(self, quantile: float) -> float | str:
        if self.one_of:
            return self.one_of[min(int(quantile * len(self.one_of)), len(self.one_of) - 1)]
        points = self.quantiles or self._ends()
        if self.mean is not None and self.sd is not None:
            normal = NormalDist(self.mean, self.sd)
            low, high = map(normal.cdf, points)
            value = normal.inv_cdf(min(max(low + quantile * (high - low), 1e-9), 1.0 - 1e-9))
        else:
            value = float(np.interp(quantile, np.linspace(0.0, 1.0, len(points)), points))
        return Drawn(min(max(round(value, 3), points[0]), points[-1]))

    def quantile_at(self, share: float) -> float:
        """The quantile of the value at that share of the way from the least to the greatest."""
        points = self.quantiles or self._ends()
        value = points[0] + share * (points[-1] - points[0])
        if self.mean is not None and self.sd is not None:
            low, here, high = map(NormalDist(self.mean, self.sd).cdf, (points[0], value, points[-1]))
            return (here - low) / (high - low) if high > low else share
        return float(np.interp(value, points, np.linspace(0.0, 1.0, len(points)))) if self.quantiles else share


def find_ranges(document: YamlDocument) -> dict[KeyPath, Distribution]:
    """A file's ranges, sorted by key, so that the order of its lines changes nothing."""
    found = sorted(_ranges(document.content, ()), key=lambda pair: str(pair[0]))
    return {key: checked(Distribution, value, document, key) for key, value in found}


def _is_number(value: Any) -> bool:
    return type(scalar(value) if isinstance(value, str) else value) in (int, float)


def _ranges(value: Any, key: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, list) and len(value) == 2 and all(map(_is_number, value)):
        yield key, {"min": value[0], "max": value[1]}
    elif isinstance(value, dict) and key not in ((), ("actors",)) and value.keys() & Distribution.model_fields.keys():
        yield key, value
    elif isinstance(value, dict | list):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _ranges(inner, (*key, part))


def filled(value: Any, values: Mapping[KeyPath, Any], key: KeyPath = ()) -> Any:
    """A copy of `value`, with `values` in the place of ranges."""
    if key in values:
        return values[key]
    if isinstance(value, dict):
        return {part: filled(inner, values, (*key, part)) for part, inner in value.items()}
    if isinstance(value, list):
        return [filled(inner, values, (*key, part)) for part, inner in enumerate(value)]
    return value
