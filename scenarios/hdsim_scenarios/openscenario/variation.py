"""Reads a variation file, <ParameterValueDistribution>: the scenario that it names, and the values to try."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from hdsim.jit import Floats
from hdsim_scenarios.openscenario.document import Document, Node
from hdsim_scenarios.openscenario.expressions import Value

MAX_DISTRIBUTIONS, MAX_VALUES = 64, 100_000  # in a file; in each of them
MAX_COMBINATIONS = 10**15
MOST_DRAWS = 1000  # rounds of drawing, to get enough values within a <Range>

Item = TypeVar("Item")


class Distribution(NamedTuple):
    name: str
    rows: tuple[dict[str, Value], ...]  # each sets one parameter, or several together
    where: str


def read_variation(document: Document) -> tuple[Path, list[Distribution]]:
    top = document.root.child("ParameterValueDistribution")
    kind = top.choice("Deterministic", "Stochastic")
    if len(kind.element) > MAX_DISTRIBUTIONS:
        raise kind.error(f"has more distributions than the limit of {MAX_DISTRIBUTIONS}")
    found = list(map(_deterministic, kind.children())) if kind.tag == "Deterministic" else [_stochastic(kind)]
    if math.prod(len(each.rows) for each in found) > MAX_COMBINATIONS:
        raise kind.error(f"has more combinations than the limit of {MAX_COMBINATIONS:.0e}")
    path = top.child("ScenarioFile").path("filepath")
    document.check_all_used()
    return path, found


def _deterministic(node: Node) -> Distribution:
    if node.tag == "DeterministicMultiParameterDistribution":
        rows = [each.assignments() for each in node.child("ValueSetDistribution").children("ParameterValueSet")]
        name = "+".join(dict.fromkeys(name for row in rows for name in row))
    elif node.tag == "DeterministicSingleParameterDistribution":
        name, kind = node.name("parameterName"), node.choice()
        if kind.tag not in ("DistributionSet", "DistributionRange"):
            raise kind.unsupported()
        values = (
            _steps(kind)
            if kind.tag == "DistributionRange"
            else [each.value("value") for each in kind.children("Element")]
        )
        rows = [{name: value} for value in values]
    else:
        raise node.unsupported()
    if not 0 < len(rows) <= MAX_VALUES:
        raise node.error(f"has {len(rows):,} values, where 1 to {MAX_VALUES:,} are allowed")
    return Distribution(name, tuple(rows), node.where)


def _limits(node: Node) -> tuple[float, float]:
    low = node.number("lowerLimit")
    return low, node.number("upperLimit", low=low)


def _steps(node: Node) -> list[Value]:
    (low, high), step = _limits(node.child("Range")), node.number("stepWidth", low=1e-9)
    if (count := math.floor((high - low) / step + 1e-6) + 1) > MAX_VALUES:  # the upper limit is included
        raise node.error(f"has {count:,} values, and the limit is {MAX_VALUES:,}")
    return [round(low + number * step, 9) for number in range(count)]


def _stochastic(node: Node) -> Distribution:
    """The runs are drawn here, by the file's seed, so that they are the same for every stack."""
    runs = node.whole("numberOfTestRuns", low=1, high=MAX_VALUES)
    random = np.random.default_rng(round(abs(node.number("randomSeed", 0.0, -math.inf, math.inf))))
    columns = {
        each.name("parameterName"): _draw(each.choice(), random, runs)
        for each in node.children("StochasticDistribution")
    }
    rows = tuple({name: values[run] for name, values in columns.items()} for run in range(runs))
    return Distribution("+".join(columns), rows, node.where)


def _weighted(node: Node, tag: str, read: Callable[[Node], Item], random: np.random.Generator, runs: int) -> list[Item]:
    parts = node.children(tag)
    if not (weights := np.array([each.number("weight", low=0.0) for each in parts])).any():
        raise node.error(f"has no <{tag}> with a weight above 0")
    items = list(map(read, parts))
    return [items[number] for number in random.choice(len(parts), runs, p=weights / weights.sum())]


def _draw(node: Node, random: np.random.Generator, runs: int) -> list[Value]:
    if node.tag == "ProbabilityDistributionSet":
        return _weighted(node, "Element", lambda each: each.value("value"), random, runs)
    if node.tag == "Histogram":
        bins = _weighted(node, "Bin", lambda each: _limits(each.child("Range")), random, runs)
        return [round(random.uniform(*limits), 6) for limits in bins]
    if node.tag == "UniformDistribution":
        return list(random.uniform(*_limits(node.child("Range")), runs).round(6).tolist())
    low, high = _limits(limits) if (limits := node.optional("Range")) else (-math.inf, math.inf)
    values: list[Value] = []
    for _ in range(MOST_DRAWS):
        drawn = _unbounded(node, random, runs)
        values += drawn[(low <= drawn) & (drawn <= high)].round(6).tolist()
        if len(values) >= runs:
            return values[:runs]
    raise node.error("has next to no values within its <Range>")


def _unbounded(node: Node, random: np.random.Generator, runs: int) -> Floats:
    if node.tag == "PoissonDistribution":
        return random.poisson(node.number("expectedValue", low=0.0), runs).astype(float)
    if node.tag not in ("NormalDistribution", "LogNormalDistribution"):
        raise node.unsupported()
    mean, variance = node.number("expectedValue"), node.number("variance", low=0.0)
    if node.tag == "NormalDistribution":
        return random.normal(mean, math.sqrt(variance), runs)
    spread = math.log1p(variance / node.number("expectedValue", low=1e-9) ** 2)
    return random.lognormal(math.log(mean) - spread / 2.0, math.sqrt(spread), runs)
