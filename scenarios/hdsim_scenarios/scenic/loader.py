"""Opening a `.scenic` file for `run` and `stress`."""

import sys
import warnings
from importlib import import_module
from pathlib import Path

from hdsim.errors import InputError
from hdsim.extras import missing_extra
from hdsim.io.text_input import read_text
from hdsim_scenarios.base import Scenario
from hdsim_scenarios.format.yaml_reader import MAX_BYTES


def load(path: Path) -> Scenario:
    text = read_text(path, MAX_BYTES)
    import_scenic(f"'{path}'")
    from hdsim_scenarios.scenic.scenario import ScenicScenario

    return ScenicScenario(path, text)


def import_scenic(user: str) -> None:
    """Without its taking over the printing of every traceback."""
    excepthook = sys.excepthook
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "unable to install sys.excepthook")
            import_module("scenic")
    except ImportError as error:
        if error.name == "scenic":
            raise missing_extra(user, "scenic") from None
        raise InputError(f"{user} needs Scenic, which is installed but cannot be imported: {error}.") from None
    sys.excepthook = excepthook
