"""Reads and writes car-following recordings: CSV with the columns pair, t, gap, v_follower and v_leader."""

import csv
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hdsim.errors import InputError, suggest
from hdsim.io.files import write_text
from hdsim.io.text_input import read_text
from hdsim.jit import Floats

COLUMNS = ("pair", "t", "gap", "v_follower", "v_leader")

_SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "min": 60.0}
_METRES = {"m": 1.0, "metres": 1.0, "meters": 1.0, "cm": 0.01, "ft": 0.3048, "feet": 0.3048}
_SPEEDS = {"m/s": 1.0, "mps": 1.0, "mph": 0.44704, "ft/s": 0.3048, "fps": 0.3048}

DATA_SETS = ("ngsim", "openacc_human", "openacc_cruise_control")
MAX_BYTES = 64 * 2**20
MAX_SECONDS = 7200.0  # of one pair
MAX_TOTAL_SECONDS = 1e6
MAX_HEADER = 10_000  # characters
MAX_TITLE_LINES = 50  # above the header

_RANGES = {"t": (-1e10, 1e10), "gap": (-10.0, 1000.0), "v_follower": (-1.0, 70.0), "v_leader": (-1.0, 70.0)}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_MISSING = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_SEPARATORS = "\t;|, "  # in the order of preference: the last two also occur within headings
_GROUPING = re.compile(r"[\s'’](?=\d{3}\b)|,(?=\d{3}(,\d{3})?\.)|\.(?=\d{3}(\.\d{3})?,)")  # thousands separators
_AMBIGUOUS = re.compile(r"[+−-]?[1-9]\d{0,2}[.,]\d{3}")  # its mark may be a decimal mark, or may group thousands

CsvRow = tuple[int, list[str]]  # its number in the file, and its cells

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
    heading: str  # as it is written out: hdsim's own name, if the file only spelled that differently


def _letters(text: str) -> str:
    return re.sub(r"[\s_./-]", "", text.lower())


@lru_cache(maxsize=1024)
def _split(cell: str) -> tuple[str, str]:
    """A heading's name, and the unit in its brackets."""
    parts = _BRACKETED.fullmatch(" ".join(cell.split()).strip("\"' ").lower()[:100])
    assert parts is not None
    return _letters(parts[1]), (parts[2] or "").replace(" ", "")


@cache
def _spellings(column: str, names: tuple[str, ...]) -> dict[str, str]:
    """Each accepted spelling of those names, with the unit that it ends in, if any."""
    with_units = {_letters(name + unit): unit for name in names for unit in UNITS.get(column, ())}
    return with_units | {_letters(name): "" for name in names}


class HeaderMatcher:
    """Finds our columns and their units in a header. `given` holds `COLUMN=HEADING[UNIT]`, from `--column`."""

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


@dataclass(frozen=True)
class Pair:
    """One follower behind one leader, in order of time.

    After the first row, the follower's values are NaN where the file has none.
    """

    name: str
    rows: list[int]  # indices into `PairFile.rows`
    t: Floats
    gap: Floats
    v_follower: Floats
    v_leader: Floats


@dataclass(frozen=True)
class PairFile:
    header: list[str]
    columns: Mapping[str, Column]
    rows: list[list[str]]  # the cells, with decimal commas in `columns` turned into points
    pairs: list[Pair]  # in order of first appearance


def shared_recordings() -> dict[str, list[Path]]:
    """The files of the public data sets under $HDSIM_DATA/human, by name. They are not part of the project."""
    folder = Path(os.environ.get("HDSIM_DATA") or "../shared/data") / "human"
    found = {name: sorted(folder.glob(f"{name}*.csv")) for name in DATA_SETS}
    return {name: paths for name, paths in found.items() if paths}


def read_pairs(path: Path, column_names: Iterable[str] = ()) -> PairFile:
    """`column_names` are as `--column` takes them. The pairs are in SI units, whatever the file is in."""
    header, columns, lines = _read_table(path, HeaderMatcher(column_names))
    numeric = {name: columns[name] for name in COLUMNS[1:]}
    written = (cells[column.place] for _, cells in lines for column in numeric.values())
    has_decimal_commas = any(cell.rfind(",") > cell.rfind(".") and not _AMBIGUOUS.fullmatch(cell) for cell in written)
    numbers: list[list[float]] = []  # the line, then t, gap and the two speeds
    groups: dict[str, list[int]] = {}
    for row, (line, cells) in enumerate(lines):
        if not (pair := cells[columns["pair"].place]):
            raise InputError(f"'{path}', line {line}: the column 'pair' is empty.")
        groups.setdefault(pair, []).append(row)
        numbers.append([line])
        for name, (place, scale, _) in numeric.items():
            try:
                cells[place], value = _number(name, cells[place], scale, has_decimal_commas)
            except ValueError as error:
                raise InputError(f"'{path}', line {line}: {name} {cells[place][:40]!r} {error}.") from None
            numbers[-1].append(value)
    if len(groups) == len(lines) > 1 and (heading := columns["pair"].heading) != "pair":
        raise InputError(
            f"'{path}': the column {heading!r} differs in every row, so it numbers rows and not pairs. "
            "Name the column of pairs with --column pair=HEADING."
        )
    values = np.array(numbers)
    pairs = [_pair(path, name, members, values) for name, members in groups.items()]
    if (total := sum(pair.t[-1] - pair.t[0] for pair in pairs)) > MAX_TOTAL_SECONDS:
        raise InputError(f"'{path}' holds {total:,.0f} s of driving; the limit is {MAX_TOTAL_SECONDS:,.0f} s.")
    return PairFile(header, columns, [cells for _, cells in lines], pairs)


def write_pairs(path: Path, original: PairFile, pairs: Sequence[Pair]) -> None:
    """The rows of `original`, with the followers of `pairs` after each first row."""
    rows = [list(row) for row in original.rows]
    gap, speed = original.columns["gap"], original.columns["v_follower"]
    for pair in pairs:
        for row, metres, mps in islice(zip(pair.rows, pair.gap, pair.v_follower, strict=True), 1, None):
            rows[row][gap.place] = f"{metres / gap.scale:.3f}"
            rows[row][speed.place] = f"{mps / speed.scale:.3f}"
    page = StringIO()
    csv.writer(page, lineterminator="\n").writerows(map(_escape_formula, row) for row in (original.header, *rows))
    write_text(path, page.getvalue())


def _escape_formula(cell: str) -> str:
    """Escape text that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell[1:] and cell[0] in "=+-@" and not _NUMBER.fullmatch(cell) else cell


def _read_table(path: Path, matcher: HeaderMatcher) -> tuple[list[str], Mapping[str, Column], list[CsvRow]]:
    """The header as it is written out, our columns in it, and the rows of data, each as long as the header."""
    text = read_text(path, MAX_BYTES).replace("\ufeff", "")  # joined files each have a byte-order mark
    if not text.strip():
        raise InputError(f"'{path}' is empty.")
    # The header is the first line that lacks the fewest columns.
    top = [line[:MAX_HEADER] for line in islice(StringIO(text), MAX_TITLE_LINES + 1)]
    skipped = min(range(len(top)), key=lambda at: len(matcher.missing(top[at].split(_separator(top[at])))))
    lines = _lines(path, text, skipped, _separator(top[skipped]))
    line, header = next(lines, (1, []))
    columns = matcher.columns(header, f"'{path}', line {line}")
    for column in columns.values():
        header[column.place] = column.heading
    rows = []
    for line, cells in lines:
        if len(cells) > len(header):
            raise InputError(f"'{path}', line {line}: '{cells[-1]}' is beyond the last column, '{header[-1]}'.")
        cells += [""] * (len(header) - len(cells))
        is_header = cells[columns["t"].place][:1].isalpha() and not matcher.missing(cells)  # in joined files
        if not is_header:
            rows.append((line, cells))
    if not rows:
        raise InputError(f"'{path}' has a header but no rows.")
    return header, columns, rows


def _separator(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    with suppress(csv.Error):  # a line with one cell
        return sniffer.sniff(line.replace('"', "").replace("'", ""), _SEPARATORS).delimiter
    return ","


def _lines(path: Path, text: str, skipped: int, separator: str) -> Iterator[CsvRow]:
    """Each row that holds anything and is no comment, less the empty cells at its end."""
    reader = csv.reader(islice(StringIO(text), skipped, None), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (cells[0].startswith("#") and len(cells) < len(COLUMNS)):
                yield skipped + reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"'{path}', line {skipped + reader.line_num}: {error}.") from None


def _number(column: str, cell: str, scale: float, has_decimal_commas: bool) -> tuple[str, float]:
    """The cell with a decimal point, and its value in SI units. A `ValueError` says what is wrong with it."""
    if cell.lower() in _MISSING and column in ("gap", "v_follower"):
        return cell, math.nan
    if ("." if has_decimal_commas else ",") in cell and _AMBIGUOUS.fullmatch(cell):
        raise ValueError("is ambiguous. Save the file with decimal points, and no separator of thousands")
    text = cell if _NUMBER.fullmatch(cell) else _GROUPING.sub("", cell).replace(",", ".").replace("−", "-")
    if not _NUMBER.fullmatch(text):
        raise ValueError("should be a number")
    low, high = _RANGES[column]
    if not low <= (value := scale * float(text)) <= high:
        raise ValueError(f"is outside {low:g} to {high:g} {next(iter(UNITS[column]))}")
    return text, value


def _pair(path: Path, name: str, members: list[int], values: Floats) -> Pair:
    rows = sorted(members, key=lambda row: values[row, 1])
    lines, t, gap, v_follower, v_leader = values[rows].T
    if len(repeats := np.flatnonzero(np.diff(t) == 0.0) + 1):
        raise InputError(f"'{path}', line {lines[repeats[0]]:.0f}: pair '{name}' already has t '{t[repeats[0]]:g}'.")
    if not gap[0] >= 0.0 or math.isnan(v_follower[0]):
        raise InputError(
            f"'{path}', line {lines[0]:.0f}: the first row of pair '{name}' has gap '{gap[0]:g}' and v_follower "
            f"'{v_follower[0]:g}'. It needs a gap of zero or more, and a speed."
        )
    if t[-1] - t[0] > MAX_SECONDS:
        raise InputError(
            f"'{path}', line {lines[-1]:.0f}: pair '{name}' lasts {t[-1] - t[0]:g} s; the limit is {MAX_SECONDS:g} s."
        )
    return Pair(name, rows, t, gap, v_follower, v_leader)
