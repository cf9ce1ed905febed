"""Packs clips and roads small enough for hundreds to go in one page. templates/unpack.js is the other half."""

import base64
import json
import zlib
from typing import Any

import numpy as np

PER_UNIT = 200  # numbers are kept to 5 mm, or 0.3 degrees


def pack(value: Any) -> str:
    """Dataclasses, arrays and whatever JSON holds, as deflated JSON in base 64."""
    text = json.dumps(value, default=_plain, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(text.encode(), 5)).decode()


def _plain(value: Any) -> Any:
    """An array's columns are stored as differences of differences, which are near zero for anything that moves."""
    if not isinstance(value, np.ndarray):
        return vars(value)
    rows, scale = value[:, None] if value.ndim == 1 else value, PER_UNIT if value.dtype.kind == "f" else 1
    holes = np.flatnonzero(np.isnan(rows).any(axis=1))
    whole = np.rint(np.delete(rows, holes, axis=0).T * np.float64(scale)).astype(np.int64)
    for _ in range(2):
        whole[:, 1:] = whole[:, 1:] - whole[:, :-1]
    return {"columns": whole.tolist(), "scale": scale, "flat": value.ndim == 1, "holes": holes.tolist()}
