"""`EpisodeSpec`: the specification of one episode, which `simulate` runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hdsim.routes.route import Route
from hdsim_drivers.deliberation.situation import Chooser
from hdsim_drivers.perception.program import Program
from hdsim_sim.hooks import Hook
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Intervention
from hdsim_sim.written_styles.style_set import StyleSet

# For a scenario that owns the clock, as Scenic does. It is given a function that runs one tick and says whether more
# may follow. It returns whether the scenario came to its own end, or another episode to be run in this one's place.
RunLoop = Callable[[Simulation, Callable[[], bool]], "bool | EpisodeSpec"]


class ScenarioEvaluator(Hook):
    """A hook that says how a scenario went."""

    is_over = False  # the scenario has come to its own end, before the episode's time was up

    def findings(self, simulation: Simulation, review: Mapping[str, Any]) -> dict[str, Any]:
        """Asked once the episode is over, for `scenario` in episode.json. `review` is that of the stack's drive.

        Campaigns go by `conditions`, a list of `{"text", "passed"}`, and `encountered`: whether what the scenario is
        about took place.
        """
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class EpisodeSpec:
    """One episode. Without a `timeline`, traffic is spawned as the settings say; with one, only it and `hooks` act."""

    settings: EpisodeSettings
    route: Route | None = None  # the stack's route
    timeline: tuple[Intervention, ...] | None = None  # it includes the ego's own `Enter`
    programs: Mapping[str, Program] = field(default_factory=dict)  # of the timeline's styles that are not built in
    # Called once the first state is in place. What the hooks do joins the timeline, so a replay does not need them.
    hooks: Callable[[Simulation], Sequence[Hook]] | None = None
    run_loop: RunLoop | None = None
    scenario: Mapping[str, Any] | None = None  # for episode.json: its `name`, and the `values` that were drawn
    style_set: StyleSet | None = None  # the traffic's written styles; made from the settings unless given
    chooser: Chooser | None = None  # answers deliberating drivers, in the model's place

    @property
    def is_scripted(self) -> bool:
        return self.timeline is not None

    def with_settings(self, **changes: Any) -> "EpisodeSpec":
        return replace(self, settings=self.settings.model_copy(update=changes))
