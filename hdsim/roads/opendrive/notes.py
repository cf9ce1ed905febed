"""Diagnostics for the user about a map: what was found, repaired or ignored."""

from typing import NamedTuple

FOUND, REPAIRED, IGNORED = LEVELS = ("found", "repaired", "ignored")

_PLACES_NAMED = 6


class Note(NamedTuple):
    level: str  # one of LEVELS
    text: str


class Notebook:
    """Gathers findings, so that a flaw that recurs is one note with a list of places."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], dict[str, None]] = {}

    def add(self, level: str, finding: str, place: str = "") -> None:
        places = self._places.setdefault((level, finding), {})
        if place:
            places[place] = None

    def notes(self) -> list[Note]:
        notes = []
        for (level, finding), places in self._places.items():
            named = "; ".join(list(places)[:_PLACES_NAMED])
            rest = f"; and {len(places) - _PLACES_NAMED} more" if len(places) > _PLACES_NAMED else ""
            notes.append(Note(level, f"{finding}: {named}{rest}." if places else f"{finding}."))
        return sorted(notes, key=lambda note: LEVELS.index(note.level))
