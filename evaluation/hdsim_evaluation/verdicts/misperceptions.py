"""What some edits really did to their drivers' scenes before a crash."""

from collections import defaultdict

from hdsim.engine.state import ACTIVE
from hdsim.jit import Record, Table
from hdsim_drivers.perception.program import LAYERS, EditKind
from hdsim_evaluation.verdicts.experiments import Experiments, Suspect
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation

# These hide or falsify something outright, or do nothing at all. The others are matters of degree.
OUTRIGHT: tuple[EditKind, ...] = ("glance", "miss_object", "miss_sign", "light_colour")
BLINDING: tuple[EditKind, ...] = ("glance", "miss_object")  # to other road users


def _ids(scene: Record) -> set[int]:
    return set(scene["objects"]["id"][: scene["count"]].tolist())


class Misperceptions(Hook):
    def __init__(self, experiments: Experiments) -> None:
        self._experiments = experiments
        self._values: dict[Suspect, list[tuple[int, float]]] = {}  # at the ticks at which it had an effect
        self._overlooked: dict[int, dict[int, int]] = defaultdict(dict)  # by driver and object, the last tick
        self._reading: frozenset[Suspect] = frozenset()

    def read(self, edits: frozenset[Suspect]) -> None:
        """Replay the ticks from the earliest fork to the impact, so that these can be asked about."""
        self._reading = edits
        self._values |= {edit: [] for edit in edits}
        self._experiments.playback.go_to(self._experiments.forks[-1], keep=True)
        self._experiments.playback.go_on(self._experiments.impact, self)

    def before(self, simulation: Simulation) -> int:
        return simulation.tick + 1

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        for actor in set(rows["id"][~rows["wrecked"]].tolist()) & {edit.actor for edit in self._reading}:
            slot = simulation.backend.slot_of(actor)
            if slot is not None and simulation.world.actors["status"][slot] == ACTIVE:
                self._note(actor, simulation.pool.drivers[slot], simulation.tick - 1, simulation.settings.dt)
        return False

    def _note(self, actor: int, driver: Record, tick: int, dt: float) -> None:
        perception, scene = driver["perception"], driver["scene"]
        look, since = perception["looks"][perception["current"]], float(perception["eyes_off_since"])
        overlooked = _ids(look) - _ids(scene)
        self._overlooked[actor] |= dict.fromkeys(overlooked, tick)
        shown, seen = look["signs"][: look["sign_count"]], scene["signs"][: look["sign_count"]]
        at_work = {
            "glance": since >= 0.0,
            "miss_object": bool(overlooked),
            "miss_sign": (shown["control"] != seen["control"]).any(),
            "light_colour": (shown["state"] != seen["state"]).any(),
        }
        rows = perception["edits"][: perception["edit_count"]]
        layers, amounts = rows["layer"].tolist(), rows["value"].tolist()
        for edit in self._reading:
            layer = LAYERS.index(edit.layer)
            if edit.actor == actor and edit.place < layers.count(layer) and at_work.get(edit.kind, True):
                amount = amounts[layers.index(layer) + edit.place]
                if amount:
                    self._values[edit].append((tick, (tick + 1) * dt - since if edit.kind == "glance" else amount))

    def value(self, edit: Suspect, since: int) -> float:
        """The largest from a tick on; zero if the edit had no effect. That of a glance is its length in seconds."""
        return max((value for tick, value in self._values[edit] if tick >= since), key=abs, default=0.0)

    def overlooked(self, actor: int, other: int, since: int) -> bool:
        return self._overlooked[actor].get(other, -1) >= since
