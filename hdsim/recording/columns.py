"""Converts columns between numpy and Arrow, and reads Parquet, without importing pandas.

Where pandas is installed, `pa.array`, `to_numpy` and `pq.read_table` each import it, which takes longer than many
episodes do, in every process.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hdsim.jit import Table

RowFilter = tuple[str, Callable[[Table], Table]]  # a column's name, and which of its values are wanted

BATCH_ROWS = 8192

_NUMBERS = {pa.from_numpy_dtype(np.dtype(code)): np.dtype(code) for code in "bhiqBHIQfd"}


def arrow_table(columns: Mapping[str, Table | pa.Array]) -> pa.Table:
    return pa.table({name: each if isinstance(each, pa.Array) else _to_arrow(each) for name, each in columns.items()})


def named(codes: Table, names: Sequence[str]) -> pa.Array:
    """A column of text: `names[code]` for each code."""
    encoded = [name.encode() for name in names]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    texts = pa.StringArray.from_buffers(len(names), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    return texts.take(_to_arrow(codes))


def to_numpy(column: pa.ChunkedArray) -> Table:
    """As `column.to_numpy()`. The result may be read-only."""
    if pa.types.is_string(column.type):
        return np.array(column.to_pylist(), object)
    if pa.types.is_boolean(column.type) and not column.null_count:
        return to_numpy(column.cast(pa.uint8())).view(bool)
    if column.null_count or (dtype := _NUMBERS.get(column.type)) is None:
        return column.to_numpy()
    filled = (chunk for chunk in column.chunks if len(chunk))
    parts = [np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize) for chunk in filled]
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])


def select(rows: pa.Table, columns: Sequence[str] | None = None, where: RowFilter | None = None) -> pa.Table:
    wanted = rows.select(list(columns or rows.column_names))
    return wanted if where is None else wanted.filter(_to_arrow(where[1](to_numpy(rows[where[0]]))))


def read_parquet(
    source: Path | IO[bytes],
    columns: Sequence[str] | None = None,
    where: RowFilter | None = None,
    check: Callable[[pa.Schema], None] = lambda schema: None,
) -> pa.Table:
    """With `where`, only one batch of rows is in memory at a time, besides those that are wanted."""
    with pq.ParquetFile(source, page_checksum_verification=True) as file:
        check(file.schema_arrow)
        names = list(columns or file.schema_arrow.names)
        if where is None:
            return file.read(names).select(names)  # `read` passes over a name that the file lacks
        (key, wanted), parts = where, [file.read_row_groups([], names)]
        for group in range(file.num_row_groups):
            if wanted(to_numpy(file.read_row_group(group, [key], use_threads=False)[key])).any():
                for batch in file.iter_batches(BATCH_ROWS, [group], list({*names, key}), use_threads=False):
                    if len(part := select(pa.Table.from_batches([batch]), names, where)):
                        parts.append(part)
        return pa.concat_tables(parts).select(names)


def _to_arrow(values: Table) -> pa.Array:
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])
