"""The hook behind `--deliberate`: puts drivers' tactical questions to a chooser, and its answers on the timeline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hdsim.engine.state import ACTIVE
from hdsim.errors import InputError
from hdsim_drivers.deliberation.model_chooser import ask_model
from hdsim_drivers.deliberation.narration import read_situation
from hdsim_drivers.deliberation.situation import Chooser, Decision, Situation
from hdsim_sim.deliberation.roadside import Roadside
from hdsim_sim.deliberation.selection import Selection
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.llm_session import LlmSession
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Choose

# Text that reaches a driver from outside, by label: the words on a sign, or a message from another vehicle.
TextSource = Callable[[Simulation, Situation], Mapping[str, str]]


def posted_choices(simulation: Simulation) -> list[tuple[int, int]]:
    """The slot and the kind of each question that was posted in the last tick."""
    drivers, actors, dt = simulation.pool.drivers, simulation.world.actors, simulation.settings.dt
    choices = drivers["controller"]["choices"]
    posted = (choices["asked_at"] > (simulation.tick - 1.5) * dt) & (choices["until"] > 0.0)
    return [
        (slot, kind)
        for slot, kind in np.argwhere(posted).tolist()
        if actors[slot]["status"] == ACTIVE and simulation.pool.driver_id[slot] == actors[slot]["id"]
    ]


def open_situations(simulation: Simulation) -> list[Situation]:
    roads, drivers = simulation.roads, simulation.pool.drivers
    return [
        read_situation(roads, drivers[slot]["scene"], drivers[slot]["controller"], kind)
        for slot, kind in posted_choices(simulation)
    ]


class Deliberation(Hook):
    """Simulated time stands still while the chooser thinks. Drivers are flagged by `Deliberate` interventions."""

    def __init__(self, chooser: Chooser, sources: Sequence[TextSource] = ()) -> None:
        self._chooser, self._sources = chooser, sources

    def before(self, simulation: Simulation) -> int:
        situations = [self._with_outside(simulation, situation) for situation in open_situations(simulation)]
        answers = self._chooser(situations) if situations else []
        if len(answers) != len(situations):
            raise InputError(f"The chooser returned {len(answers)} answers for {len(situations)} situations.")
        for situation, answer in zip(situations, answers, strict=True):
            if answer is not None:
                decision = answer if isinstance(answer, Decision) else Decision(answer)
                simulation.apply(_intervention(simulation.tick, situation, decision))
        return NEVER

    def _with_outside(self, simulation: Simulation, situation: Situation) -> Situation:
        outside = {label: text for source in self._sources for label, text in source(simulation, situation).items()}
        return replace(situation, outside=outside)


def _intervention(tick: int, situation: Situation, decision: Decision) -> Choose:
    option, options, choice = decision.option, situation.options, situation.choice
    if option is not None and option not in options:
        raise InputError(f"The chooser answered {option!r} for driver {situation.actor}, not {' or '.join(options)}.")
    probabilities = decision.probabilities and {name: float(share) for name, share in decision.probabilities.items()}
    details = {
        "options": list(options),
        "chosen": option,
        "probabilities": probabilities,
        "usual": situation.usual,
        "scene": situation.text,
        "outside": dict(situation.outside),
        "notes": dict(decision.notes),
    }
    proceed = None if option is None else option == options.proceed
    subject, other = int(choice["subject"]), int(choice["other"])
    return Choose(tick, situation.actor, situation.about, subject, other, proceed, details)


def deliberation_hooks(
    settings: EpisodeSettings, llm_session: LlmSession, chooser: Chooser | None = None
) -> list[Hook]:
    """Without a `chooser`, the model chooses. Raises `InputError` for settings that cannot work."""
    if settings.deliberate is None:
        for flag, texts in (("--sign", settings.sign), ("--broadcast", settings.broadcast)):
            if texts:
                raise InputError(f"{flag} {texts[0][:80]!r} needs --deliberate: other drivers read nothing.")
        if chooser is not None:
            raise InputError("A chooser needs `deliberate`, which says for whom it chooses.")
        return []
    selection, roadside = Selection(settings.deliberate), Roadside(settings.sign, settings.broadcast)
    if chooser is None and llm_session.model is None:
        raise InputError(f"--deliberate '{settings.deliberate}' needs a model to choose: add --llm, such as --llm hf.")

    def by_model(situations: Sequence[Situation]) -> list[Decision | None]:
        return llm_session.consult(lambda model: ask_model(model, situations), lambda: [None for _ in situations])

    return [selection, Deliberation(chooser or by_model, [roadside])]
