"""A hook that updates written styles during an episode: periodic revisions, and the content of each lapse."""

import heapq
from collections.abc import Mapping
from functools import cache

from hdsim import rng
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.library import at_severity
from hdsim_drivers.styles.style import REVISION_SECONDS, Style
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Enter, Lapse, Revise

LAPSE_CONTENT = rng.LAPSE + 500  # the random stream that picks among a style's lapses


class StyleUpdates(Hook):
    """Applies styles' prewritten revisions and lapses. It goes after the hooks that add drivers and lapses."""

    def __init__(self, styles: Mapping[str, Style], revise_every: float = REVISION_SECONDS) -> None:
        self._styles, self._revise_every = styles, revise_every
        self._read = 0  # entries of the timeline already looked through
        self._due: list[tuple[int, int]] = []  # tick and actor of the coming revisions
        self._parts: dict[int, tuple[int, int]] = {}  # by actor, its revision and its lapse; -1 is the program's own
        self._entries: dict[int, tuple[str, float]] = {}  # by actor, its style and severity
        self._program = cache(self._compose)

    def _compose(self, name: str, severity: float, revision: int, lapse: int) -> Program:
        style = self._styles[name]
        layers = {"physiology": style.revisions[revision].edits} if revision >= 0 else {}
        layers |= {"attention": style.lapses[lapse].edits} if lapse >= 0 else {}
        return at_severity(style.program.model_copy(update=layers), severity)

    def _switch(self, simulation: Simulation, actor: int, parts: tuple[int, int]) -> bool:
        before, after = (self._program(*self._entries[actor], *held) for held in (self._parts[actor], parts))
        self._parts[actor] = parts
        return before == after or simulation.apply(Revise(simulation.tick, actor, after))

    def _draw_lapse(self, simulation: Simulation, lapse: Lapse) -> None:
        if count := len(self._styles[simulation.styles[lapse.actor]].lapses):
            drawn = int(count * rng.draw_uniform(simulation.settings.seed, lapse.actor, LAPSE_CONTENT, lapse.tick))
            self._switch(simulation, lapse.actor, (self._parts[lapse.actor][0], drawn))

    def before(self, simulation: Simulation) -> int:
        tick, period = simulation.tick, round(self._revise_every / simulation.settings.dt)
        for entry in simulation.timeline[self._read :]:
            if isinstance(entry, Enter) and entry.style in self._styles and entry.body.kind != "pedestrian":
                assert entry.style is not None
                self._entries[entry.actor], self._parts[entry.actor] = (entry.style, entry.severity), (-1, -1)
                if self._styles[entry.style].revisions:
                    heapq.heappush(self._due, (entry.tick + period, entry.actor))
            elif isinstance(entry, Lapse) and entry.actor in self._parts:
                self._draw_lapse(simulation, entry)
        while self._due and self._due[0][0] <= tick:
            _, actor = heapq.heappop(self._due)
            revision, lapse = self._parts[actor]
            more = revision + 2 < len(self._styles[simulation.styles[actor]].revisions)
            if self._switch(simulation, actor, (revision + 1, lapse)) and more:
                heapq.heappush(self._due, (tick + period, actor))
        self._read = len(simulation.timeline)
        has_lapses = any(style.lapses for style in self._styles.values())
        return min(self._due[0][0] if self._due else NEVER, simulation.next_lapse if has_lapses else NEVER)
