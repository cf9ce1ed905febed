"""Matches the headings of a CSV to the car-following columns and their units."""

import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from hdsim.errors import InputError, suggest

COLUMNS = ("pair", "t", "gap", "v_follower", "v_leader")

_SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "min": 60.0}
_METRES = {"m": 1.0, "metres": 1.0, "meters": 1.0, "cm": 0.01, "ft": 0.3048, "feet": 0.3048}
_SPEEDS = {"m/s": 1.0, "mps": 1.0, "mph": 0.44704, "ft/s": 0.3048, "fps": 0.3048}
_SPEEDS |= dict.fromkeys(("km/h", "kmh", "kph", "kmph"), 1.0 / 3.6)
UNITS = {"t": _SECONDS, "gap": _METRES, "v_follower": _SPEEDS, "v_leader": _SPEEDS}

# `spacing` and `headway` are left out on purpose: they usually run from front to front.
_OTHER_NAMES = {
    "pair": ("pair_id", "trajectory", "trajectory_id", "trajectory_number", "event", "event_id", "id"),
    "t": ("time", "timestamp"),
    "gap": ("net_gap", "gap_distance", "range", "clearance"),
    "v_follower": ("follower_speed", "speed_follower", "follower_v", "v_f", "v_ego", "ego_speed", "v_follow"),
    "v_leader": ("leader_speed", "speed_leader", "leader_v", "v_l", "v_lead", "lead_speed"),
}
_BRACKETED = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]])?", re.DOTALL)


class Column(NamedTuple):
    place: int
    scale: float  # to SI units
    heading: str  # as it is written out: ours if it was only spelled differently


def _letters(text: str) -> str:
    return re.sub(r"[\s_./-]", "", text.lower())


@lru_cache(maxsize=1024)
def _split(cell: str) -> tuple[str, str]:
    """A name, and the unit in its brackets."""
    parts = _BRACKETED.fullmatch(" ".join(cell.split()).strip("\"' ").lower()[:100])
    assert parts is not None
    return _letters(parts[1]), (parts[2] or "").replace(" ", "")


@cache
def _spellings(column: str, names: tuple[str, ...]) -> dict[str, str]:
    """The unit that each way of writing those names ends in, if any."""
    with_units = {_letters(name + unit): unit for name in names for unit in UNITS.get(column, ())}
    return with_units | {_letters(name): "" for name in names}


class HeaderMatcher:
    """`given` holds `COLUMN=HEADING` or `COLUMN=HEADING[UNIT]`, as `--column` takes them."""

    def __init__(self, given: Iterable[str] = ()) -> None:
        self._given: dict[str, tuple[str, str]] = {}
        for text in [given] if isinstance(given, str) else given:
            name, _, heading = (part.strip() for part in text.partition("="))
            if name.lower() not in COLUMNS or not _split(heading)[0]:
                raise InputError(f"--column '{text}': should be COLUMN=HEADING[UNIT]. {suggest(name, COLUMNS)}")
            self._given[name.lower()] = _split(heading)
            if (unit := _split(heading)[1]) and unit not in UNITS.get(name.lower(), ()):
                known = UNITS.get(name.lower(), ["none"])
                raise InputError(f"--column '{text}': the unit '{unit}' is not known. {suggest(unit, known)}")

    def matches(self, name: str, cells: list[str]) -> dict[int, str]:
        """The place and unit of each heading that names this column. Aliases count only if its own name is absent."""
        wanted, given_unit = self._given.get(name, ("", ""))
        split = list(map(_split, cells))
        for names in ((wanted,),) if wanted else ((name,), _OTHER_NAMES[name]):
            suffixes = _spellings(name, names)
            found = {
                place: given_unit or unit or suffixes[letters]
                for place, (letters, unit) in enumerate(split)
                if letters in suffixes
            }
            if found:
                return found
        return {}

    def missing(self, cells: list[str]) -> list[str]:
        return [name for name in COLUMNS if not self.matches(name, cells)]

    def columns(self, cells: list[str], where: str) -> Mapping[str, Column]:
        columns = {}
        for name in COLUMNS:
            found = self.matches(name, cells)
            if not found:
                raise InputError(
                    f"{where}: {', '.join(cells)[:80]!r} has no column '{name}'. Needed: {', '.join(COLUMNS)}. "
                    f"If it has another name, give --column {name}=HEADING."
                )
            if len(found) > 1:
                raise InputError(f"{where} has more than one column '{name}'.")
            [(place, unit)] = found.items()
            if unit and name in UNITS and unit not in UNITS[name]:
                raise InputError(f"{where}: the unit of '{cells[place]}' is not known. {suggest(unit, UNITS[name])}")
            scale = UNITS.get(name, {}).get(unit, 1.0)
            is_ours = scale == 1.0 and _split(cells[place])[0] == _letters(name)
            columns[name] = Column(place, scale, name if is_ours else cells[place])
        if len({column.place for column in columns.values()}) < len(COLUMNS):
            raise InputError(f"{where}: one heading is named as two of the columns.")
        return columns
