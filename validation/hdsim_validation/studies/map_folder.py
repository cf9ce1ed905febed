"""`--maps`: a folder of OpenDRIVE files for a study."""

from pathlib import Path

from hdsim.errors import InputError
from hdsim.roads.builtin import BUILTIN_NAMES
from hdsim_sim.episode import check_settings
from hdsim_sim.settings import EpisodeSettings


def map_files(folder: Path | None) -> list[Path]:
    if folder is None:
        return []
    if not folder.expanduser().is_dir():
        raise InputError(f"--maps '{folder}' is not a folder.")
    found = folder.expanduser().rglob("*")
    if not (files := [path for path in found if path.suffix.lower() == ".xodr" and path.name[0] != "."]):
        raise InputError(f"--maps '{folder}' holds no .xodr file.")
    return sorted(files, key=str)


def drivable_maps(folder: Path | None) -> list[str]:
    """The built-in maps and those of the folder. One on which no episode can start is refused."""
    sources = [*BUILTIN_NAMES, *map(str, map_files(folder))]
    for source in sources:
        check_settings(EpisodeSettings(map=source, vehicles=1))
    return sources
