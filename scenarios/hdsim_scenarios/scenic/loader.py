"""Opening a `.scenic` file for `run` and `stress`."""

import codecs
import sys
import warnings
from importlib import import_module
from pathlib import Path

from hdsim.errors import InputError
from hdsim_scenarios.scenario.source import Source

MAX_BYTES = 1 << 20


def load(path: Path) -> Source:
    text = _read(path)
    import_scenic(f"'{path}'")
    from hdsim_scenarios.scenic.source import ScenicSource

    return ScenicSource(path, text)


def import_scenic(user: str) -> None:
    """Without its taking over the printing of every traceback."""
    excepthook = sys.excepthook
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "unable to install sys.excepthook")
            import_module("scenic")
    except ImportError as error:
        if error.name == "scenic":
            raise InputError(f"{user} needs Scenic. In hdsim's folder, run: pip install '.[scenic]'") from None
        raise InputError(f"{user} needs Scenic, which is installed but cannot be imported: {error}.") from None
    sys.excepthook = excepthook


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"'{path}' cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"'{path}' is larger than the limit of {MAX_BYTES >> 20} MB.")
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
