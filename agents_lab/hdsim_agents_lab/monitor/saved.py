"""A trained monitor, and its file."""

import zipfile
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from tokenize import TokenError

import numpy as np

from hdsim.errors import InputError
from hdsim.io.files import replacing
from hdsim.io.json_input import check_format
from hdsim_agents_lab.monitor.digest import WIDTH
from hdsim_agents_lab.monitor.inputs import FEATURES, OBSERVATIONS
from hdsim_agents_lab.monitor.networks import Network
from hdsim_drivers.styles.style import one_line
from hdsim_sim.settings import MONITOR_FILE, monitor_file

FORMAT = 1  # it also changes with the meaning of the digest
MAX_BYTES = 64 * 2**20  # unpacked
LARGEST = 1e100  # of any number in it, so that no sum of products overflows
_DAMAGE: tuple[type[Exception], ...] = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    MemoryError,
)
_DAMAGE += (zipfile.BadZipFile, zlib.error, SyntaxError, TokenError)  # numpy parses an array's header as Python


@dataclass(frozen=True)
class Monitor:
    network: Network
    threshold: float
    inputs: str  # OBSERVATIONS or FEATURES

    def save(self, folder: Path) -> None:
        with replacing(folder / MONITOR_FILE) as scratch:
            np.savez(scratch, format=FORMAT, threshold=self.threshold, inputs=self.inputs, **vars(self.network))


def load_monitor(given: str) -> Monitor:
    """From the folder of `hdsim lab monitor`, or the file in it."""
    path = monitor_file(given)
    if not path.is_file():
        raise InputError(f"--monitor '{given}' has no {MONITOR_FILE}. Name the --out of `hdsim lab monitor`.")
    try:
        return _read(path)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"--monitor '{path}' cannot be used: {one_line(str(error)).strip('.'):.300}. Train it again."
        ) from None


def _read(path: Path) -> Monitor:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it holds more than the limit of {MAX_BYTES // 2**20} MB")
    with np.load(path, allow_pickle=False) as saved:
        check_format(saved["format"].item(), FORMAT, f"--monitor '{path}'")
        arrays = {each.name: saved[each.name].astype(float, casting="same_kind") for each in fields(Network)}
        threshold, inputs = saved["threshold"].astype(float, casting="same_kind").item(), saved["inputs"].item()
    if inputs not in (OBSERVATIONS, FEATURES):
        raise ValueError(f"its inputs are {inputs!r:.40}")
    width, cells = WIDTH if inputs == OBSERVATIONS else arrays["mean"].size, arrays["readout"].size - 1
    shapes = (width,), (width,), (width, 4 * cells), (4 * cells,), (cells, 4 * cells), (cells + 1,)
    for (name, array), shape in zip(arrays.items(), shapes, strict=True):
        if array.shape != shape or not (np.abs(array) <= LARGEST).all():
            raise ValueError(f"'{name}' should be finite numbers of shape {shape}, up to {LARGEST:g}")
    if not (0.0 <= threshold <= 1.0 and (arrays["spread"] >= 1.0 / LARGEST).all()):
        raise ValueError(f"its threshold, {threshold:g}, should be from 0 to 1, and its spreads above 0")
    return Monitor(Network(**arrays), threshold, inputs)
