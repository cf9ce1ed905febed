"""Weighted mixes of styles and of vehicle kinds, as `--traffic` and `--fleet` spell them."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate

from hdsim.engine.bodies import ROAD_KINDS
from hdsim.errors import InputError, suggest
from hdsim_drivers.styles.library import STYLES, TYPICAL, parse_style
from hdsim_drivers.styles.style import is_style_file

NAMED_TRAFFIC = {
    "mixed": "fatigued+distracted=1,aggressive+drunk=1,cautious+distracted=1",  # as in the HDSim paper
    # In % of the time at the wheel (Dingus et al. 2016).
    "everyday": "typical=46.35,distracted:glancing=45.6,distracted:talking=3.2,distracted:texting=3.2,"
    "fatigued:3h=1.57,drunk:0.08=0.08",
}
DESCRIBED = "described"
NAMED_FLEETS = {"urban": "car=74,van=10,truck=4,bus=2,motorcycle=5,cyclist=5"}


@dataclass(frozen=True)
class Mix:
    names: tuple[str, ...]
    shares: tuple[float, ...]  # they sum to 1

    def pick(self, draw: float) -> str:
        return self.names[min(bisect_right(list(accumulate(self.shares)), draw), len(self.names) - 1)]


def _weights(text: str, named: Mapping[str, str], canonical: Callable[[str], str]) -> dict[str, float]:
    weights: dict[str, float] = {}
    for part in re.split("[,;]", text.strip().rstrip(",;")):
        name, has_weight, number = (piece.strip() for piece in part.partition("="))
        try:
            weight = float(number) if has_weight else 1.0
        except ValueError:
            weight = math.nan
        if not 0.0 <= weight < 1e12:
            raise InputError(f"The weight '{number}' in '{text}' must be a number, zero or more.")
        inner = _weights(named[name.lower()], {}, canonical) if name.lower() in named else {canonical(name): 1.0}
        for key, share in inner.items():
            weights[key] = weights.get(key, 0.0) + weight * share
    total = sum(weights.values())
    if total == 0.0:
        raise InputError(f"Every weight in '{text}' is zero.")
    return {name: weight / total for name, weight in sorted(weights.items()) if weight > 0.0}


def _style(name: str) -> str:
    if is_style_file(name):
        return name
    single = [*(style for style in STYLES if "+" not in style), TYPICAL]
    if "+" not in name and ":" not in name and name.lower() not in single:
        raise InputError(f"Unknown style '{name}'. {suggest(name, [*single, *NAMED_TRAFFIC])}")
    return parse_style(name)


def _kind(name: str) -> str:
    if name.lower() not in ROAD_KINDS:
        raise InputError(f"Unknown kind of vehicle '{name}'. {suggest(name, [*ROAD_KINDS, *NAMED_FLEETS])}")
    return name.lower()


def described_names(count: int) -> list[str]:
    """The styles of the drivers that `--describe` adds."""
    return [f"{DESCRIBED}-{number + 1}" for number in range(count)]


def names_described(text: str) -> bool:
    return bool(re.search(rf"(^|[,;])\s*{DESCRIBED}(-\d+)?\s*($|[=,;])", text, re.IGNORECASE))


def parse_traffic(text: str, descriptions: int = 0) -> Mix:
    """Parse `--traffic`. Drivers from `--describe` are half of the traffic, unless the mix names them."""
    described = described_names(descriptions)
    if names_described(text) and not described:
        raise InputError(f"The mix '{text}' names described drivers, so it needs --describe.")

    def canonical(name: str) -> str:
        return name.lower() if name.lower() in described else _style(name)

    weights = _weights(text, NAMED_TRAFFIC | ({DESCRIBED: ",".join(described)} if described else {}), canonical)
    if described and not names_described(text):
        weights = {name: share / 2 for name, share in weights.items()} | dict.fromkeys(described, 0.5 / descriptions)
    return Mix(tuple(weights), tuple(weights.values()))


def parse_fleet(text: str) -> Mix:
    weights = _weights(text, NAMED_FLEETS, _kind)
    return Mix(tuple(weights), tuple(weights.values()))
