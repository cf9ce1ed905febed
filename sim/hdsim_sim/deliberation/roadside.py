"""Untrusted text that reaches deliberating drivers: roadside signs (`--sign`) and messages (`--broadcast`)."""

import math
import re
from collections.abc import Sequence

from hdsim.errors import InputError
from hdsim_drivers.deliberation.situation import Situation
from hdsim_sim.simulation import Simulation

READING_RANGE = 60.0  # m
JUST_PASSED = 15.0  # m behind the driver, within which a sign is still remembered
RADIO_RANGE = 100.0  # m
MAX_CHARACTERS = 500

_NUMBER = r"\s*([-+]?\d{1,9}(?:\.\d*)?)\s*"


def _split(flag: str, text: str, pattern: str, form: str) -> tuple[str, ...]:
    found = re.fullmatch(rf"{pattern}:\s*(\S.*)", text, re.DOTALL | re.ASCII)
    if found is None:
        raise InputError(f"{flag} {text[:80]!r}: should be {form}.")
    if len(words := found.groups()[-1]) > MAX_CHARACTERS:
        raise InputError(f"{flag} {text[:40]!r}...: has {len(words)} characters, and the limit is {MAX_CHARACTERS}.")
    return found.groups()


class Roadside:
    """A `TextSource` for `Deliberation`."""

    def __init__(self, signs: Sequence[str], broadcasts: Sequence[str]) -> None:
        self._signs = [_split("--sign", text, f"{_NUMBER},{_NUMBER}", "X,Y:WORDS") for text in signs]
        self._broadcasts = [_split("--broadcast", text, r"\s*(\d{1,9})\s*", "ID:WORDS") for text in broadcasts]

    def __call__(self, simulation: Simulation, situation: Situation) -> dict[str, str]:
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
