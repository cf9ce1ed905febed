"""Hooks for drivers whose tactical choices a language model or a callable makes, as `--deliberate` asks.

`DriverSelection` flags those drivers. `Deliberation` asks the chooser, and puts its answers on the timeline.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import ACTIVE
from hdsim.errors import InputError, suggest
from hdsim_drivers.deliberation.narration import read_situation
from hdsim_drivers.deliberation.situation import Chooser, Decision, Situation
from hdsim_drivers.styles.library import STYLES
from hdsim_drivers.styles.mix import DESCRIBED
from hdsim_drivers.styles.style import is_style_file
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.llm_session import LlmSession
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Choose, Deliberate

READING_RANGE = 60.0  # m
JUST_PASSED = 15.0  # m behind the driver, within which a sign is still remembered
RADIO_RANGE = 100.0  # m
MAX_CHARACTERS = 500  # of a sign or a message

_NUMBER = r"\s*([-+]?\d{1,9}(?:\.\d*)?)\s*"

RESELECT_SECONDS = 2.0

_TRAITS = [style for style in STYLES if "+" not in style]
_FORMS = re.compile(r"all|(?P<count>\d{1,9})|ids?:(?P<ids>\d{1,9}(,\d{1,9})*)|style:(?P<trait>.+)", re.ASCII)


def _split(flag: str, text: str, pattern: str, form: str) -> tuple[str, ...]:
    found = re.fullmatch(rf"{pattern}:\s*(\S.*)", text, re.DOTALL | re.ASCII)
    if found is None:
        raise InputError(f"{flag} {text[:80]!r}: should be {form}.")
    if len(words := found.groups()[-1]) > MAX_CHARACTERS:
        raise InputError(f"{flag} {text[:40]!r}...: has {len(words)} characters, and the limit is {MAX_CHARACTERS}.")
    return found.groups()


class Roadside:
    """Untrusted text that reaches deliberating drivers: roadside signs (`--sign`) and messages (`--broadcast`)."""

    def __init__(self, signs: Sequence[str], broadcasts: Sequence[str]) -> None:
        self._signs = [_split("--sign", text, f"{_NUMBER},{_NUMBER}", "X,Y:WORDS") for text in signs]
        self._broadcasts = [_split("--broadcast", text, r"\s*(\d{1,9})\s*", "ID:WORDS") for text in broadcasts]

    def texts(self, simulation: Simulation, situation: Situation) -> dict[str, str]:
        """The words that reach the driver, by label."""
        scene, found = situation.scene, {}
        for number, (x, y, words) in enumerate(self._signs, 1):
            dx, dy = float(x) - scene["x"], float(y) - scene["y"]
            in_view = dx * scene["cos"] + dy * scene["sin"] > -JUST_PASSED
            if in_view and math.hypot(dx, dy) < min(READING_RANGE, scene["sight"]):
                found[f"roadside sign {number}"] = words
        for number, (sender, words) in enumerate(self._broadcasts, 1):
            if int(sender) != situation.actor and simulation.backend.slot_of(int(sender)) is not None:
                actor = simulation.backend.actor(int(sender))
                if math.hypot(actor["x"] - scene["x"], actor["y"] - scene["y"]) < RADIO_RANGE:
                    found[f"message {number}, from another vehicle"] = words
        return found


class DriverSelection(Hook):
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
        period = round(RESELECT_SECONDS / simulation.settings.dt)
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


def posted_choices(simulation: Simulation) -> list[tuple[int, int]]:
    """The slot and the kind of each question that was posted in the last tick."""
    choices, dt = simulation.pool.drivers["controller"]["choices"], simulation.settings.dt
    posted = (choices["asked_at"] > (simulation.tick - 1.5) * dt) & (choices["until"] > 0.0)
    driven = set(_driven_slots(simulation)) if posted.any() else set()
    return [(slot, kind) for slot, kind in np.argwhere(posted).tolist() if slot in driven]


class Deliberation(Hook):
    """Puts drivers' questions to the chooser, while simulated time stands still. `Deliberate` flags who asks."""

    def __init__(self, chooser: Chooser, roadside: Roadside | None = None) -> None:
        self._chooser, self._roadside = chooser, roadside

    def _situation(self, simulation: Simulation, slot: int, kind: int) -> Situation:
        driver = simulation.pool.drivers[slot]
        situation = read_situation(simulation.roads, driver["scene"], driver["controller"], kind)
        return replace(situation, outside=self._roadside.texts(simulation, situation)) if self._roadside else situation

    def before(self, simulation: Simulation) -> int:
        situations = [self._situation(simulation, slot, kind) for slot, kind in posted_choices(simulation)]
        answers = self._chooser(situations) if situations else []
        if len(answers) != len(situations):
            raise InputError(f"The chooser returned {len(answers)} answers for {len(situations)} situations.")
        for situation, answer in zip(situations, answers, strict=True):
            if answer is not None:
                decision = answer if isinstance(answer, Decision) else Decision(answer)
                simulation.apply(_intervention(simulation.tick, situation, decision))
        return NEVER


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
    """The hooks for `--deliberate`. Without a `chooser`, the model chooses. Raises `InputError` for bad settings."""
    if settings.deliberate is None:
        for flag, texts in (("--sign", settings.sign), ("--broadcast", settings.broadcast)):
            if texts:
                raise InputError(f"{flag} {texts[0][:80]!r} needs --deliberate: other drivers read nothing.")
        if chooser is not None:
            raise InputError("A chooser needs `deliberate`, which says for whom it chooses.")
        return []
    selection, roadside = DriverSelection(settings.deliberate), Roadside(settings.sign, settings.broadcast)
    if chooser is None and llm_session.model is None:
        raise InputError(f"--deliberate '{settings.deliberate}' needs a model to choose: add --llm, such as --llm hf.")
    return [selection, Deliberation(chooser or llm_session.choose, roadside)]
