"""Helpers for selecting rows and columns of Arrow tables, in `lab explore` and `lab uncertainty`."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

Tables = dict[str, pa.Table]


def where(table: pa.Table, **values: Any) -> pa.Table:
    """The rows that have these values. A list stands for any of its items."""
    for name, value in values.items():
        table = table.filter(pc.field(name).isin(value if isinstance(value, list) else [value]))
    return table


def column(table: pa.Table, name: str) -> Any:
    return table[name].to_numpy(zero_copy_only=False)


def distinct(table: pa.Table, name: str) -> list[Any]:
    """A column's distinct values, in order of first appearance."""
    return table[name].unique().to_pylist()
