"""Timed runs, and the figures that are made of them."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from hdsim_validation.studies.findings import Gate

LEAST_MEAN_SPEED = 4.0  # m/s; standing traffic is cheaper to simulate


class Timing(NamedTuple):
    vehicle_steps: int
    cpu_s: float
    mean_speed: float  # m/s
    mean_vehicles: float

    @property
    def rate(self) -> float:
        return self.vehicle_steps / self.cpu_s


def pooled(timings: Sequence[Timing]) -> Timing:
    """As if they were one run."""
    steps = sum(each.vehicle_steps for each in timings)
    speeds = sum(each.mean_speed * each.vehicle_steps for each in timings)
    ticks = sum(each.vehicle_steps / each.mean_vehicles for each in timings)
    return Timing(steps, sum(each.cpu_s for each in timings), speeds / steps, steps / ticks)


def paired_ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    """Of runs that took turns, so that a change in the machine's pace falls on both."""
    return [one / other for one, other in zip(above, below, strict=True)]


def spread(values: Sequence[float], style: str) -> str:
    """The median, and the range if there is one."""
    middle = f"{median(values):{style}}"
    return f"{middle} ({min(values):{style}} to {max(values):{style}})" if len(values) > 1 else middle


def at_least(what: str, values: Sequence[float], target: float, unit: str, style: str = ".2f") -> Gate:
    return Gate(f"{what} is at least {target:,g} {unit}", spread(values, style), median(values) >= target)


def at_most(what: str, values: Sequence[float], target: float, unit: str, style: str = ".2f") -> Gate:
    return Gate(f"{what} is at most {target:,g} {unit}", spread(values, style), median(values) <= target)


def flowing(what: str, mean_speed: float) -> Gate:
    return at_least(f"the mean speed of {what}", [mean_speed], LEAST_MEAN_SPEED, "m/s", ".1f")
