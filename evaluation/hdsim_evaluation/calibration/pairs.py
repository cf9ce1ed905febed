"""Files of car-following pairs: CSV with the columns pair, t, gap, v_follower and v_leader."""

import codecs
import csv
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path

import numpy as np

from hdsim.errors import InputError
from hdsim.io.files import read_at_most, write_text
from hdsim.jit import Floats
from hdsim_evaluation.calibration.columns import COLUMNS, UNITS, Column, Naming

DATA_SETS = ("ngsim", "openacc_human", "openacc_cruise_control")
MAX_BYTES = 64 * 2**20
MAX_SECONDS = 7200.0  # of one pair
MAX_TOTAL_SECONDS = 1e6
MAX_COLUMNS = 200  # among which the five are looked for
MAX_TITLE_LINES = 50  # above the header

_RANGES = {"t": (-1e10, 1e10), "gap": (-10.0, 1000.0), "v_follower": (-1.0, 70.0), "v_leader": (-1.0, 70.0)}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_MISSING = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True)
class Pair:
    """In order of time. After the first row, the follower's values are NaN where the file has none."""

    name: str
    rows: list[int]  # places in `PairFile.rows`
    t: Floats
    gap: Floats
    v_follower: Floats
    v_leader: Floats


@dataclass(frozen=True)
class PairFile:
    header: list[str]
    columns: Mapping[str, Column]
    rows: list[list[str]]  # with decimal points in those columns
    pairs: list[Pair]  # in order of first appearance


def shared_recordings() -> dict[str, list[Path]]:
    """The public data sets that are at hand, which are not part of the project."""
    folder = Path(os.environ.get("HDSIM_DATA") or "../shared/data") / "human"
    found = {name: sorted(folder.glob(f"{name}*.csv")) for name in DATA_SETS}
    return {name: paths for name, paths in found.items() if paths}


def read_pairs(path: Path, column_names: Iterable[str] = ()) -> PairFile:
    """`column_names` are as `--column` takes them. The pairs are in SI units, whatever the file is in."""
    naming = Naming(column_names)
    lines = _lines(path, naming)
    written = next(lines)[1]
    columns, header = naming.columns(written, f"'{path}'"), list(written)
    for column in columns.values():
        header[column.place] = column.heading
    places = [columns[name].place for name in COLUMNS]
    rows: list[list[str]] = []
    numbers: list[list[float]] = []  # the line, then t, gap and the two speeds
    groups: dict[str, list[int]] = {}
    for line, cells in lines:
        if len(cells) > len(header):
            raise InputError(f"'{path}', line {line}: '{cells[-1]}' is beyond the last column, '{header[-1]}'.")
        cells += [""] * (len(header) - len(cells))
        if cells[places[1]][:1].isalpha() and not naming.missing(cells):
            continue  # files were joined, each with its header
        if not cells[places[0]]:
            raise InputError(f"'{path}', line {line}: the column 'pair' is empty.")
        numbers.append([line])
        for name, place in zip(COLUMNS[1:], places[1:], strict=True):
            cells[place], value = _number(path, line, name, cells[place], columns[name].scale)
            numbers[-1].append(value)
        groups.setdefault(cells[places[0]], []).append(len(rows))
        rows.append(cells)
    if not rows:
        raise InputError(f"'{path}' has a header but no rows.")
    values = np.array(numbers)
    pairs = [_pair(path, name, members, values) for name, members in groups.items()]
    if (total := sum(pair.t[-1] - pair.t[0] for pair in pairs)) > MAX_TOTAL_SECONDS:
        raise InputError(f"'{path}' holds {total:,.0f} s of driving; the limit is {MAX_TOTAL_SECONDS:,.0f} s.")
    return PairFile(header, columns, rows, pairs)


def write_pairs(path: Path, original: PairFile, pairs: Sequence[Pair]) -> None:
    """The rows of `original`, with the followers of `pairs` after each first row."""
    rows = [list(row) for row in original.rows]
    gap, speed = original.columns["gap"], original.columns["v_follower"]
    for pair in pairs:
        for row, metres, pace in islice(zip(pair.rows, pair.gap, pair.v_follower, strict=True), 1, None):
            rows[row][gap.place], rows[row][speed.place] = f"{metres / gap.scale:.3f}", f"{pace / speed.scale:.3f}"
    page = StringIO()
    csv.writer(page, lineterminator="\n").writerows(map(_inert, row) for row in (original.header, *rows))
    write_text(path, page.getvalue())


def _inert(cell: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if cell[1:] and cell[0] in "=+-@" and not _NUMBER.fullmatch(cell) else cell


def _text(path: Path) -> str:
    content = read_at_most(path, MAX_BYTES)
    unmarked = "utf-16-be" if content[:1] == b"\0" else "utf-16-le" if content[1:2] == b"\0" else "utf-8"
    try:
        text = content.decode(next((name for mark, name in _MARKS if content.startswith(mark)), unmarked))
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    return text.replace("\ufeff", "").rstrip("\0\x1a")


def _lines(path: Path, naming: Naming) -> Iterator[tuple[int, list[str]]]:
    """The header and each row that holds anything, with its line number, less empty cells at its end."""
    text = StringIO(_text(path), newline=None)
    skipped, separator = _find_header(path, list(islice(text, MAX_TITLE_LINES + 1)), naming)
    text.seek(0)
    reader = csv.reader(islice(text, skipped, None), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (cells[0].startswith("#") and len(cells) < len(COLUMNS)):
                yield skipped + reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"'{path}', line {skipped + reader.line_num}: {error}.") from None


def _find_header(path: Path, lines: list[str], naming: Naming) -> tuple[int, str]:
    if not "".join(lines).strip():
        raise InputError(f"'{path}' is empty.")
    missing, place, separator = min(
        (
            (naming.missing(line[:10_000].split(separator)[:MAX_COLUMNS]), place, separator)
            for place, line in enumerate(lines)
            for separator in ",;\t| "
        ),
        key=lambda candidate: len(candidate[0]),
    )
    if missing:
        found = lines[place].strip()[:80]
        raise InputError(
            f"'{path}', line {place + 1}: {found!r} has no column '{missing[0]}'. Needed: {', '.join(COLUMNS)}. "
            f"If it has another name, give --column {missing[0]}=HEADING."
        )
    return place, separator


def _number(path: Path, line: int, column: str, cell: str, scale: float) -> tuple[str, float]:
    """The cell with a decimal point, and its value."""
    text = cell
    if not _NUMBER.fullmatch(text):
        if cell.lower() in _MISSING and column in ("gap", "v_follower"):
            return cell, math.nan
        text = re.sub(r"[\s'’]", "", cell).replace("−", "-")
        grouping = "." if text.rfind(",") > text.rfind(".") else ","
        text = text.replace(grouping, "").replace(",", ".")
    low, high = _RANGES[column]
    if not _NUMBER.fullmatch(text):
        raise InputError(f"'{path}', line {line}: {column} {cell[:40]!r} should be a number.")
    if not low <= scale * float(text) <= high:
        raise InputError(
            f"'{path}', line {line}: {column} {cell[:40]!r} is outside {low:g} to {high:g} {next(iter(UNITS[column]))}."
        )
    return text, scale * float(text)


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
