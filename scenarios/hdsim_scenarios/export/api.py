"""`hdsim export` as a Python call."""

from collections.abc import Callable
from pathlib import Path

from hdsim.errors import InputError, suggest
from hdsim.files import replacing
from hdsim.recording.episode import Episode
from hdsim_scenarios.export.animation import write_gif
from hdsim_scenarios.export.table import write_csv

# Each format's suffix, and what writes it, given the episode, a path and `--at`.
FORMATS: dict[str, tuple[str, Callable[[Episode, Path, float | None], None]]] = {
    "gif": (".gif", write_gif),
    "csv": (".csv", lambda episode, path, _: write_csv(episode, path)),
}


def export(
    folder: str | Path, format_name: str | None = None, out: str | Path | None = None, at: float | None = None
) -> Path:
    """Returns the file written. Without a format, the suffix of `out` decides. Bad input raises `InputError`."""
    episode = Episode(folder)
    name = format_name.lower() if format_name is not None else _format_of(out)
    if name not in FORMATS:
        raise InputError(f"--format '{format_name}' is not known. {suggest(name, FORMATS)}")
    if at is not None and name != "gif":
        raise InputError(f"--at '{at:g}' picks the moment of an animation, and means nothing to --format {name}.")
    suffix, write = FORMATS[name]
    path = Path(out).expanduser() if out is not None else Path(episode.folder.resolve().name + suffix)
    if path.is_dir():
        raise InputError(f"--out '{out}' is a folder, and should name a file.")
    try:
        with replacing(path) as scratch:
            write(episode, scratch, at)
    except OSError as error:
        raise InputError(f"--out '{path}' cannot be written: {error.strerror or error}.") from None
    return path


def _format_of(out: str | Path | None) -> str:
    wanted = Path(out).suffix.lower() if out is not None else ".gif"
    for name, (suffix, _) in FORMATS.items():
        if suffix == wanted:
            return name
    raise InputError(f"--out '{out}' does not tell the format: add --format {' or '.join(FORMATS)}.")
