"""The interface of a chooser, which makes a driver's tactical choices: `Situation` in, `Decision` out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hdsim.jit import Record


class Options(NamedTuple):
    proceed: str
    hold: str


OPTIONS = {
    "gap": Options("go", "wait"),
    "lane_change": Options("change", "stay"),
    "overtake": Options("overtake", "wait"),
    "amber": Options("go", "stop"),
}


@dataclass(frozen=True)
class Situation:
    """A choice, as one driver perceives it. Nothing in it comes from the truth, or names the driver's style."""

    t: float
    actor: int
    about: str  # a key of OPTIONS
    usual: str  # the option that the controller would take by itself
    text: str  # the scene in words
    question: str
    scene: Record = field(repr=False)  # SCENE, a copy
    choice: Record = field(repr=False)  # CHOICE, a copy
    outside: Mapping[str, str] = field(default_factory=dict)  # signs and messages, by label: not to be trusted

    @property
    def options(self) -> Options:
        return OPTIONS[self.about]

    @property
    def is_clear_road(self) -> bool:
        """Whether the choice is about a gap, with a full view and nothing coming."""
        return bool(self.about == "gap" and self.choice["other"] < 0 and not self.choice["blind"])


@dataclass(frozen=True)
class Decision:
    option: str | None  # None leaves it to the controller, but is recorded
    probabilities: Mapping[str, float] | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)  # JSON, added to the event


# A chooser gets all the situations of a tick. For each it returns a decision, just an option, or None to abstain.
Chooser = Callable[[Sequence[Situation]], Sequence[Decision | str | None]]
