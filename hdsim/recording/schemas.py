"""The columns of an episode's Parquet files, and what each may hold.

The columns are listed apart from the engine's records, so that the records can change while the files stay as they are.
Columns that are not listed are ignored.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hdsim.engine.kinds import KIND_NAMES
from hdsim.recording import files
from hdsim.recording.documents import LARGEST
from hdsim.recording.parquet import to_numpy
from hdsim.roads.tables import LIGHT_NAMES


class Numbers(NamedTuple):
    low: float = -LARGEST
    high: float = LARGEST
    whole: bool = False


class Words(NamedTuple):
    known: tuple[str, ...] = ()  # empty for any text


Schema = Mapping[str, Numbers | Words | type[bool] | type[float]]

_TEXT = (pa.string(), pa.large_string())
_TIME, _ID, _SIDE = Numbers(0.0), Numbers(0, 2**31 - 1, True), Numbers(-1, 1, True)
_FINITE = Numbers(-float(np.finfo(float).max), float(np.finfo(float).max))  # a stack may ask for anything

TRAJECTORIES: Schema = {
    "t": _TIME,
    "id": _ID,
    "kind": Words(KIND_NAMES),
    **dict.fromkeys(("x", "y", "z", "heading", "speed"), Numbers()),
    **dict.fromkeys(("length", "width"), Numbers(0.0)),
    "style": Words(),
    **dict.fromkeys(("accel", "steer"), Numbers()),
    "indicator": _SIDE,
    "wrecked": bool,
    "cause_actor": Numbers(-1, 2**31 - 1, True),
    "cause": Words(),
}
LIGHTS: Schema = {"t": _TIME, "signal_id": Words(), "state": Words(LIGHT_NAMES)}
CONTROLS: Schema = {"t": _TIME, "accel": _FINITE, "steer": _FINITE, "indicator": _SIDE, "reverse": bool}
READINGS: Schema = {
    "tick": _ID,
    **dict.fromkeys(("x", "y", "z", "heading", "vx", "vy", "steer"), Numbers()),
    "id": _ID,
    "hit": Numbers(-2, 2**31 - 1, True),
    "indicator": _SIDE,
}
CURVES: Schema = {
    "t": _TIME,
    **dict.fromkeys(("chart", "unit", "curve", "tone"), Words()),
    "actor": Numbers(-1, 2**31 - 1, True),
    "value": float,  # NaN marks a gap in the curve
}
BY_FILE = {
    files.TRAJECTORIES_FILE: TRAJECTORIES,
    files.LIGHTS_FILE: LIGHTS,
    files.CONTROLS_FILE: CONTROLS,
    files.READINGS_FILE: READINGS,
    files.CURVES_FILE: CURVES,
}


def check_types(found: pa.Schema, schema: Schema) -> None:
    """Raise `ValueError` if a column is missing, repeated or of the wrong type."""
    for name, rule in schema.items():
        if (count := found.names.count(name)) != 1:
            raise ValueError(f"it has {'more than one' if count else 'no'} column '{name}'")
        kind = found.field(name).type
        if isinstance(rule, Words):
            wanted, fits = "text", (kind.value_type if pa.types.is_dictionary(kind) else kind) in _TEXT
        elif rule is bool:
            wanted, fits = "true or false", pa.types.is_boolean(kind)
        elif isinstance(rule, Numbers) and rule.whole:
            wanted, fits = "whole numbers", pa.types.is_signed_integer(kind)
        else:
            wanted, fits = "floating-point numbers", kind in (pa.float32(), pa.float64())
        if not fits:
            raise ValueError(f"its column '{name}' holds {kind}, and should hold {wanted}")


def check_tracks(table: pa.Table, dt: float) -> None:
    """Raise `ValueError` unless each actor has a row at every tick from its first to its last, in that order."""
    ids, t = to_numpy(table["id"]), to_numpy(table["t"])
    order = np.argsort(ids.astype(np.min_scalar_type(ids.max(initial=0))), kind="stable")  # small ints sort faster
    ids, t = ids[order], t[order]
    if len(breaks := np.flatnonzero((ids[1:] == ids[:-1]) & (np.abs(np.diff(t) - dt) > 1e-6))):
        at = breaks[0]
        raise ValueError(f"actor {ids[at]} goes from {t[at]:g} s to {t[at + 1]:g} s, in steps of {dt:g} s")


def check_values(table: pa.Table, schema: Schema) -> None:
    """Raise `ValueError` if a value is missing or not allowed. Only the columns that the table has are checked."""
    for name in filter(schema.__contains__, table.column_names):
        column, rule = table[name], schema[name]
        if column.null_count:
            raise ValueError(f"its column '{name}' has gaps")
        if isinstance(rule, Words):
            words = set(column.unique().to_pylist())  # it also finds bytes that are not UTF-8
            if rule.known and (unknown := words - set(rule.known)):
                raise ValueError(f"its column '{name}' holds {min(unknown)!r:.60}, not one of {', '.join(rule.known)}")
        elif isinstance(rule, Numbers) and len(values := to_numpy(column)):
            for value in (float(values.min()), float(values.max())):
                if not rule.low <= value <= rule.high:
                    wanted = f"from {rule.low:g} to {rule.high:g}" if math.isfinite(value) else "finite"
                    raise ValueError(f"its column '{name}' holds {value:g}, and should be {wanted}")
