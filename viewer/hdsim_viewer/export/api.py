"""`export`: chooses a format and writes a saved episode in it. It is `hdsim export` as a Python call."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import CSVWriter, WriteOptions

from hdsim.errors import InputError, require_extra, suggest
from hdsim.io.files import refuse_existing, replacing
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim_sim.saved_episode import SavedEpisode

LEADERBOARD = "leaderboard"  # this format needs scores, so `hdsim_evaluation` writes it
SUFFIXES = {"gif": ".gif", "csv": ".csv", "openscenario": ".xosc", LEADERBOARD: ".json"}


def export(
    folder: str | Path,
    format_name: str | None = None,
    out: str | Path | None = None,
    at: float | None = None,
    free_ego: bool = False,
    overwrite: bool = False,
) -> Path:
    """Returns the file written. Without a format, the suffix of `out` decides. Bad input raises `InputError`."""
    episode, name = SavedEpisode(folder), choose_format(format_name, out, at, free_ego)
    if name == LEADERBOARD:
        raise InputError(f"The format '{name}' is written by hdsim_evaluation.report.leaderboard.export_results.")
    if name == "openscenario":
        require_extra(f"--format '{name}'", "export", "scenariogeneration")
    episode.require_recording()
    path = output_path(episode.folder, name, out)
    refuse_existing(path, overwrite)
    with saving(path) as scratch:
        if name == "gif":
            from hdsim_viewer.export.animation import write_gif  # matplotlib is slow to import

            write_gif(episode, scratch, at)
        elif name == "csv":
            _write_csv(episode, scratch)
        else:
            from hdsim_viewer.export.openscenario import write_openscenario

            write_openscenario(episode, scratch, free_ego)
    return path


def choose_format(
    given: str | None, out: str | Path | None, at: float | None, free_ego: bool, default: str = "gif"
) -> str:
    """The format's name, from --format or the suffix of --out. Refuses flags that belong to another format."""
    name = given.lower() if given is not None else default if out is None else _format_of(out)
    if name not in SUFFIXES:
        raise InputError(f"--format '{given}' is not known. {suggest(name, SUFFIXES)}")
    if at is not None and name != "gif":
        raise InputError(f"--at '{at:g}' picks the moment of an animation, and means nothing to --format {name}.")
    if free_ego and name != "openscenario":
        raise InputError(f"--free-ego is for --format openscenario, and means nothing to --format {name}.")
    return name


def output_path(folder: Path, format_name: str, out: str | Path | None) -> Path:
    path = Path(out).expanduser() if out is not None else Path(folder.resolve().name + SUFFIXES[format_name])
    if path.is_dir():
        raise InputError(f"--out '{path}' is a folder, and should name a file.")
    return path


@contextmanager
def saving(path: Path) -> Iterator[Path]:
    """Yields the scratch file to write."""
    try:
        with replacing(path) as scratch:
            yield scratch
    except OSError as error:
        raise InputError(f"--out '{path}' cannot be written: {error.strerror or error}.") from None


def _format_of(out: str | Path) -> str:
    for name, suffix in SUFFIXES.items():
        if suffix == Path(out).suffix.lower():
            return name
    raise InputError(f"--out '{out}' does not tell the format: add --format {' or '.join(SUFFIXES)}.")


def _write_csv(episode: SavedEpisode, path: Path) -> None:
    batches = episode.batches(TRAJECTORIES_FILE)
    schema = next(batches).schema
    with path.open("wb") as out:
        out.write((",".join(schema.names) + "\n").encode())
        with CSVWriter(out, schema, write_options=WriteOptions(include_header=False)) as writer:
            for batch in batches:
                writer.write(pa.Table.from_arrays([_as_text(column) for column in batch.columns], schema=schema))


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Escape text that a spreadsheet would run as a formula: users choose the names of styles."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_boolean(column.type):
        return column
    return pc.replace_substring_regex(column.cast(pa.string()), r"^([=+\-@\t\r])", r"'\1").cast(column.type)
