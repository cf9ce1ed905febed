"""An episode in which everything but the stack's driving is laid down beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hdsim_drivers.perception.program import Program
from hdsim_scenarios.timeline import Intervention


@dataclass(frozen=True)
class Staging:
    timeline: tuple[Intervention, ...]  # the stack's own entry among them
    programs: Mapping[str, Program] = field(default_factory=dict)  # of styles that are not the library's
