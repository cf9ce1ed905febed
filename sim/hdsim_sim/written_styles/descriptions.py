"""Reading the file of descriptions that `hdsim style --file` takes."""

import re
from pathlib import Path

from hdsim.errors import InputError
from hdsim.io.text_input import read_text
from hdsim_drivers.styles.from_text.author import DriverDescription
from hdsim_drivers.styles.style import LARGEST_FILE
from hdsim_sim.written_styles.pipeline import checked_brief

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # in text that was saved from a terminal


def read_descriptions(path: Path) -> list[DriverDescription]:
    """One description on each line. Blank lines, and those that start with #, are skipped."""
    text = read_text(path, LARGEST_FILE)
    briefs = []
    for number, line in enumerate(_COLOUR.sub("", text).splitlines(), 1):
        if "\0" in line:
            raise InputError(f"--file '{path}', line {number}: this is not text. Save it as UTF-8.")
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                briefs.append(checked_brief(DriverDescription(line, outside=True)))
            except InputError as error:
                raise InputError(f"--file '{path}', line {number}: {error}") from None
    if not briefs:
        raise InputError(f"--file '{path}' holds no description.")
    return briefs
