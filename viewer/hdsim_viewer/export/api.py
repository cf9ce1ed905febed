"""`hdsim export` as a Python call."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hdsim.errors import InputError, suggest
from hdsim.extras import require_extra
from hdsim.io.files import refuse_existing, replacing
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_viewer.export.animation import write_gif
from hdsim_viewer.export.table import write_csv

LEADERBOARD = "leaderboard"  # it needs scores, so `hdsim_evaluation` writes it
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
            write_gif(episode, scratch, at)
        elif name == "csv":
            write_csv(episode, scratch)
        else:
            from hdsim_viewer.export.openscenario.writer import write_openscenario

            write_openscenario(episode, scratch, free_ego)
    return path


def choose_format(
    given: str | None, out: str | Path | None, at: float | None, free_ego: bool, default: str = "gif"
) -> str:
    """It also refuses flags that are another format's."""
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
