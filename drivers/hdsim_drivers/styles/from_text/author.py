"""The protocol of an author, which turns descriptions of drivers into styles."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.styles.style import Claim, Style


class DriverDescription(NamedTuple):
    """A description of a driver, as an author is given it."""

    text: str
    outside: bool = False  # from a file, so untrusted: a chat model gets it as a `Request`'s outside text
    traits: tuple[str, ...] = ()  # given by name, so not for the author to decide


class ValidationFaults(NamedTuple):
    """What a test drive found."""

    unmet: tuple[Claim, ...]
    cannot_drive: bool

    def __str__(self) -> str:
        faults = [f"it does not show that {claim}" for claim in self.unmet]
        return "; ".join([*faults, *["the driver crashes or stalls too often"] * self.cannot_drive])


class Author(Protocol):
    name: str
    model: LanguageModel | None

    def write(self, drivers: Sequence[DriverDescription]) -> list[Style]:
        """Styles with their prose, their misperceptions and their program."""
        ...

    def repair(self, driver: DriverDescription, style: Style, faults: ValidationFaults) -> Style:
        """Write the style again, after its test drive has found faults."""
        ...

    def elaborate(self, drivers: Sequence[DriverDescription], styles: Sequence[Style]) -> list[Style]:
        """Add the revisions of physiology, and the repertoire of lapses."""
        ...
