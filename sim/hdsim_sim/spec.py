"""An episode that is laid down beforehand, in place of traffic that comes and goes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hdsim.routes.route import Route
from hdsim_drivers.perception.program import Program
from hdsim_sim.hooks import Hook
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Intervention


class Judge(Hook):
    def findings(self, simulation: Simulation, review: Mapping[str, Any]) -> dict[str, Any]:
        """Asked once the episode is over, for `scenario` in episode.json. `review` is that of the stack's drive.

        Campaigns go by `conditions`, a list of `{"text", "passed"}`, and `encountered`: whether what the scenario is
        about took place.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Staging:
    timeline: tuple[Intervention, ...]  # the stack's own entry among them
    programs: Mapping[str, Program] = field(default_factory=dict)  # of styles that are not the library's
    # Called once the first state is in place. What the hooks do joins the timeline, so a replay does not need them.
    hooks: Callable[[Simulation], Sequence[Hook]] | None = None
    # For a scenario that owns the clock. It is given the function that runs one tick, and says whether more may follow.
    # It returns True if the scenario came to its own end.
    conduct: Callable[[Simulation, Callable[[], bool]], bool | None] | None = None
    about: Mapping[str, Any] | None = None  # `scenario` in episode.json: its `name`, and the `values` that were drawn


class Restage(Exception):
    """Raised by `conduct` to have the episode thrown away, and this one run in its place."""

    def __init__(self, settings: EpisodeSettings, route: Route | None, staging: Staging) -> None:
        super().__init__()
        self.settings, self.route, self.staging = settings, route, staging
