"""Which drivers deliberate, as `--deliberate` spells it."""

import re

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import ACTIVE
from hdsim.errors import InputError, suggest
from hdsim_drivers.styles.library import STYLES
from hdsim_drivers.styles.mix import DESCRIBED
from hdsim_drivers.styles.style import is_style_file
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Deliberate

REVIEW_SECONDS = 2.0

_TRAITS = [style for style in STYLES if "+" not in style]
_FORMS = re.compile(r"all|(?P<count>\d{1,9})|ids?:(?P<ids>\d{1,9}(,\d{1,9})*)|style:(?P<trait>.+)", re.ASCII)


class Selection(Hook):
    """Flags the chosen drivers, looking again every few seconds. It goes after the hooks that add drivers."""

    def __init__(self, text: str, flag: str = "--deliberate") -> None:
        form = _FORMS.fullmatch(re.sub(r"\s*([:,+])\s*", r"\1", text.strip().lower()))
        if form is None:
            raise InputError(f"{flag} '{text}': should be all, a count such as 3, id:4,7 or style:drunk.")
        self._count = int(form["count"]) if form["count"] else None
        self._ids = set(map(int, form["ids"].split(","))) if form["ids"] else None
        self._traits = set(form["trait"].split("+")) if form["trait"] else set()
        for trait in sorted(self._traits - set(_TRAITS)):
            if not (trait.startswith(f"{DESCRIBED}-") or is_style_file(trait)):
                raise InputError(f"{flag} '{text}': '{trait}' is no trait. {suggest(trait, _TRAITS)}")

    def before(self, simulation: Simulation) -> int:
        period = round(REVIEW_SECONDS / simulation.settings.dt)
        if simulation.tick % period == 0:
            actors, flagged = simulation.world.actors, simulation.pool.drivers["controller"]["deliberates"]
            wanted = self.chosen(simulation)
            for slot in _driven_slots(simulation):
                if (slot in wanted) != flagged[slot]:
                    simulation.apply(Deliberate(simulation.tick, int(actors["id"][slot]), slot in wanted))
        return (simulation.tick // period + 1) * period

    def chosen(self, simulation: Simulation) -> set[int]:
        """The chosen slots. A count takes those nearest to the ego, or without one, those longest on the road."""
        actors = simulation.world.actors
        rank = ids = actors["id"]
        if simulation.route is not None:
            ego = simulation.backend.actor(EGO_ID)
            rank = np.hypot(actors["x"] - ego["x"], actors["y"] - ego["y"])
        eligible = [
            slot
            for slot in _driven_slots(simulation)
            if (self._ids is None or ids[slot] in self._ids)
            and self._traits <= set(re.split("[+:]", simulation.styles[ids[slot]].lower()))
        ]
        return set(sorted(eligible, key=lambda slot: rank[slot])[: self._count])


def _driven_slots(simulation: Simulation) -> list[int]:
    actors = simulation.world.actors
    return np.flatnonzero((actors["status"] == ACTIVE) & (simulation.pool.driver_id == actors["id"])).tolist()
