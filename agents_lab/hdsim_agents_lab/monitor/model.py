"""A trained crash monitor: its network in numpy, so that running it needs no torch, and its file."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from scipy.special import expit

from hdsim.errors import InputError
from hdsim.io.files import replacing
from hdsim.io.json_input import check_format
from hdsim.io.plain_text import one_line
from hdsim.jit import Floats
from hdsim_agents_lab.monitor.encoder import WIDTH
from hdsim_agents_lab.monitor.inputs import FEATURES, OBSERVATIONS
from hdsim_sim.settings import MONITOR_FILE, monitor_file

WIDEST = 8.0  # standard deviations at which an input is clipped
CHUNK = 256  # runs that are scored at once

RecurrentState = tuple[Floats, Floats]

FORMAT = 1  # of the file. Raise it too when the encoder's vector changes its meaning
MAX_BYTES = 64 * 2**20  # the limit on the file's unpacked size
LARGEST = 1e100  # the limit on any number in the file, so that no sum of products overflows


def standardised(inputs: Floats, mean: Floats, spread: Floats) -> Floats:
    """Clipped z-scores. A missing value becomes the mean."""
    return np.nan_to_num(np.clip((inputs - mean) / spread, -WIDEST, WIDEST))


def padded(sequences: Sequence[Floats]) -> Floats:
    """The sequences as one array (runs, steps, width), with zeros after each one's end."""
    batch = np.zeros((len(sequences), max(map(len, sequences)), sequences[0].shape[1]), np.float32)
    for row, sequence in zip(batch, sequences, strict=True):
        row[: len(sequence)] = sequence
    return batch  # type: ignore[return-value]


@dataclass(frozen=True)
class Network:
    """One LSTM layer and a sigmoid. Without `recurrent`, one ReLU layer and a sigmoid, summed over the steps so far."""

    mean: Floats  # (width,)
    spread: Floats
    weights: Floats  # (width, units); an LSTM has four units to a cell, in torch's order
    bias: Floats
    recurrent: Floats | None  # (cells, units)
    readout: Floats  # (cells + 1,), with the bias last

    def step(self, inputs: Floats, memory: RecurrentState | None) -> tuple[Floats, RecurrentState]:
        """The score and the next state of one run, or of many along the first axis."""
        units = standardised(inputs, self.mean, self.spread) @ self.weights + self.bias
        output, kept = memory or (np.zeros(len(self.readout) - 1), np.zeros(()))
        if self.recurrent is None:
            kept = kept + expit(np.maximum(units, 0.0) @ self.readout[:-1] + self.readout[-1])
            return kept, (output, kept)
        input_gate, forget_gate, candidate, output_gate = np.split(units + output @ self.recurrent, 4, axis=-1)
        kept = expit(forget_gate) * kept + expit(input_gate) * np.tanh(candidate)
        output = expit(output_gate) * np.tanh(kept)
        return expit(output @ self.readout[:-1] + self.readout[-1]), (output, kept)

    def scores(self, sequences: Sequence[Floats]) -> list[Floats]:
        """A score for each step of each run, which depends on no later step."""
        curves: list[Floats] = []
        for first in range(0, len(sequences), CHUNK):
            chunk, memory, steps = sequences[first : first + CHUNK], None, []
            for inputs in padded(chunk).swapaxes(0, 1):
                scores, memory = self.step(inputs, memory)
                steps.append(scores)
            curves += [curve[: len(own)] for curve, own in zip(np.transpose(steps), chunk, strict=True)]
        return curves


@dataclass(frozen=True)
class Monitor:
    network: Network
    threshold: float
    inputs: str  # OBSERVATIONS or FEATURES

    def save(self, folder: Path) -> None:
        with replacing(folder / MONITOR_FILE) as scratch:
            np.savez(scratch, format=FORMAT, threshold=self.threshold, inputs=self.inputs, **vars(self.network))


def load_monitor(given: str) -> Monitor:
    """Load a monitor from the folder that `hdsim lab monitor` wrote, or from the file in it."""
    path = monitor_file(given)
    if not path.is_file():
        raise InputError(f"--monitor '{given}' has no {MONITOR_FILE}. Name the --out of `hdsim lab monitor`.")
    try:
        return _read(path)
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and numpy, which parses a header as Python, have errors of their own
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
